"""Predicts a loss or a drain on seeded clusters, does it for real, and compares.

    python -m tests.bench.whatif_proof [--first 0] [--clusters 300] [--together 50] [--only stock]

Each cluster is played once under stock Kubernetes and once with Ballast. Exits 1 if a count or a
verdict that was called exact is not, or if any was too hopeful.
"""

import argparse
import sys
from collections import Counter

from tests.reports.whatif.rehearsal import SERVE_FLAGS, Rehearsal
from tests.reports.whatif.seeded import SeededCluster
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox


def play(seeds, side):
    with Sandbox() as sandbox:
        replica = launcher.install(sandbox)
        if side == "ballast":
            replica.start(*SERVE_FLAGS)
            launcher.connect(replica)
        clusters = [SeededCluster(seed) for seed in seeds]
        rehearsal = Rehearsal(sandbox, clusters, replica if side == "ballast" else None)
        found = rehearsal.run()
        for each in found:
            if not each.agrees:
                print(side, each, rehearsal.explain(each), sep="\n  ", flush=True)
        return found


def summary(found):
    exact = [each for each in found if not each.depends_on_order]
    bounded = [each for each in found if each.depends_on_order]
    verdicts = Counter((each.passes, each.passed) for each in found)
    return (
        f"{len(found)} workloads. "
        f"Called exact {len(exact)} ({sum(each.observed > 0 for each in exact)} with Pending "
        f"pods), wrong {sum(not each.agrees for each in exact)}. "
        f"Depending on order {len(bounded)}: "
        f"worst case met {sum(each.observed == each.predicted for each in bounded)}, "
        f"likely count met {sum(each.observed == each.likely for each in bounded)}, "
        f"too hopeful {sum(not each.agrees for each in bounded)}. "
        f"Verdicts: {verdicts[True, True]} passed and {verdicts[False, False]} failed as said, "
        f"{verdicts[False, True]} got by in this order, {verdicts[True, False]} failed unforeseen."
    )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=300)
    parser.add_argument("--together", type=int, default=50, help="clusters on one control plane")
    parser.add_argument("--only", choices=["stock", "ballast"])
    args = parser.parse_args(argv)

    seeds = range(args.first, args.first + args.clusters)
    found = {side: [] for side in ([args.only] if args.only else ["stock", "ballast"])}
    for at in range(0, len(seeds), args.together):
        for side, so_far in found.items():
            so_far += play(part := seeds[at : at + args.together], side)
            print(f"{side}, seeds {seeds[0]} to {part[-1]}: {summary(so_far)}", flush=True)
    return int(not all(each.agrees for side in found.values() for each in side))


if __name__ == "__main__":
    sys.exit(main())
