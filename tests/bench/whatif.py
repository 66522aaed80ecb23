"""What each what-if question costs, beside `ballast workloads -A` on the same cluster.

    python -m tests.bench.whatif [--sizes 50 500] [--largest 5000] [--cpu 32]

Each command is a process of its own that reads the cluster from a file, and its CPU time includes
the remedies. Exits 1 if a question takes over 3 times the CPU of `workloads`, or if the loss of
every zone of the largest cluster takes over 10 s after loading.
"""

import argparse
import gc
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from tests.bench.whatif_cluster import manifests
from tests.support.commands import run_ballast
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.feeds import feeds_of
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.assessment import assess
from webhook.reports.whatif.disruptions import losses

RATIO, SECONDS = 3, 10
QUESTIONS = {
    "each zone": ("lose", ZONE),
    "each node": ("lose", HOSTNAME),
    "an upgrade": ("drain", "-l", HOSTNAME, "--max-surge=1"),
}
SIDES = {"with Ballast": ("--with-ballast",), "with none installed": ()}


def cpu_of(*arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, done = used(), run_ballast(*arguments, timeout=1800)
    assert done.returncode == 0, done.stderr
    return used() - before


def ratios(nodes, cpu):
    with tempfile.TemporaryDirectory() as folder:
        items, path = list(manifests(nodes, cpu)), Path(folder) / "cluster.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        source = f"--snapshot={path}"
        plain = min(cpu_of("workloads", "-A", source) for _ in range(2))
        print(f"{nodes} nodes: `workloads -A` takes {plain:.1f} s of CPU", flush=True)
        for question, arguments in QUESTIONS.items():
            found = {s: cpu_of("whatif", *arguments, *f, source) / plain for s, f in SIDES.items()}
            shown = ", ".join(f"{ratio:.1f} times that {side}" for side, ratio in found.items())
            print(f"  {question}: {shown}", flush=True)
            yield from found.values()


def load(nodes, cpu):
    view = ClusterView()
    feeds = {feed.resource.kind: feed for feed in feeds_of(view).values()}
    for manifest in manifests(nodes, cpu):
        feed = feeds[manifest["kind"]]
        feed.put(msgspec.convert(manifest, feed.decoded_as))
    return view


def every_zone(nodes, cpu):
    def peak_mib():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    gc.disable()  # As the command does.
    view = load(nodes, cpu)
    loaded, began = peak_mib(), time.process_time()
    scenarios = assess(view, losses(view.nodes, ZONE), DEFAULTS).scenarios
    seconds, mib = time.process_time() - began, peak_mib() - loaded
    lost, pending = (sum(getattr(s.totals, n) for s in scenarios) for n in ("lost", "pending"))
    print(
        f"Every zone of {nodes} nodes and {len(view.pods)} pods: {seconds:.1f} s, {mib:.0f} MiB "
        f"over {loaded:.0f}. {lost} pods lost, {pending} Pending, "
        f"{sum(s.stock.pending for s in scenarios)} under stock"
    )
    return seconds


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="*", default=[50, 500], help="in nodes")
    parser.add_argument("--largest", type=int, default=5000, help="in nodes, or 0 for none")
    parser.add_argument("--cpu", type=int, default=32, help="of a node; its pods ask for about 11")
    args = parser.parse_args(argv)

    found = [ratio for nodes in args.sizes for ratio in ratios(nodes, args.cpu)]
    seconds = every_zone(args.largest, args.cpu) if args.largest else 0
    return int(max(found, default=0) > RATIO or seconds > SECONDS)


if __name__ == "__main__":
    sys.exit(main())
