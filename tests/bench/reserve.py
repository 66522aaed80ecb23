"""What one pass of a ReservePolicy costs, and how long it holds up an admission meanwhile.

    python -m tests.bench.reserve [--nodes 5000] [--cpu 32]

Pods are admitted in the same process throughout, as in `ballast serve`, but with no HTTP. A delay
leaves out the time that the process spent waiting for a core. Exits 1 if the pass takes over 30 s
of CPU or 100 MiB more, or if it holds up an admission for over 50 ms.
"""

import argparse
import json
import resource
import sys
import threading
import time

from tests.bench.whatif import load
from tests.support.builders import replica, review_of
from tests.support.cluster import by_zone
from webhook.api.reserve_policy import ReservePolicy
from webhook.api.selectors import ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.live import LiveView
from webhook.reports.reserve.passes import size_policy
from webhook.reports.whatif.assessment import at_rest
from webhook.runtime.interpreter import tune_interpreter
from webhook.server.mutate import Mutator

SECONDS, MIB, DELAY = 30, 100, 0.05
_BETWEEN_ADMISSIONS = 0.005


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def admit_until(stop, live, delays):
    """Each delay is in the process's CPU time, and includes the wait to be woken."""
    mutator, pod = Mutator(live, DEFAULTS, patience=0), replica(spread=by_zone())
    pod["metadata"]["namespace"] = "team-0"
    body = json.dumps(review_of(pod, dry_run=True)).encode()
    while not stop.is_set():
        began, wall = time.process_time(), time.perf_counter()
        time.sleep(_BETWEEN_ADMISSIONS)
        mutator.handle(body)
        delays.append((time.process_time() - began, time.perf_counter() - wall))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--cpu", type=int, default=32, help="of a node; its pods ask for about 11")
    args = parser.parse_args(argv)

    live, stop, delays = LiveView(load(args.nodes, args.cpu)), threading.Event(), []
    tune_interpreter()
    admissions = threading.Thread(target=admit_until, args=(stop, live, delays))
    admissions.start()
    loaded, began = peak_mib(), time.thread_time()
    try:
        sized = size_policy(at_rest(live.fork()), ReservePolicy("zones", "uid", 1, ZONE), DEFAULTS)
    finally:
        stop.set()
    seconds, mib, answer = time.thread_time() - began, peak_mib() - loaded, sized.answer
    admissions.join()
    delay, by_the_clock = (max(each) - _BETWEEN_ADMISSIONS for each in zip(*delays, strict=True))
    print(
        f"{args.nodes} nodes: {seconds:.1f} s of CPU, {mib:.0f} MiB over {loaded:.0f}. The longest "
        f"of {len(delays)} admissions took {1000 * delay:.0f} ms ({1000 * by_the_clock:.0f} ms by "
        f"the clock). The reserve is {answer.reserve['cpu'] / 1000:.0f} CPUs, on "
        f"{len(sized.rooms.on_nodes)} of today's nodes and {answer.nodes_to_add} new ones."
    )
    return int(seconds > SECONDS or mib > MIB or delay > DELAY)


if __name__ == "__main__":
    sys.exit(main())
