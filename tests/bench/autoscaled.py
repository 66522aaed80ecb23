"""Histories of a full cluster beside an autoscaler's stand-in, with and without Ballast.

    python -m tests.bench autoscaled [--histories 20] [--first-seed 0]

Prints each fault, each step in which pods waited longer with Ballast, and the totals.
Exits 1 if there is a fault.
"""

import argparse
import sys
from collections import Counter
from statistics import median

from tests.twins import autoscaled, timers
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args(argv)

    totals, delays, failed = (Counter(), Counter()), [], 0
    with Sandbox() as sandbox:
        sandbox.configure_scheduler({"podMaxBackoffSeconds": 1})
        ballast = launcher.install(sandbox)
        ballast.start(*timers.FLAGS)
        launcher.connect(ballast)
        for seed in range(args.first_seed, args.first_seed + args.histories):
            history = autoscaled.autoscaled_history(seed)
            twins = [autoscaled.play(sandbox, ballast, history, each) for each in (True, False)]
            found = autoscaled.faults(history, *twins)
            failed += bool(found)
            print(f"seed {seed}: {len(found)} faults in {history}", *found, sep="\n  ")
            for event, delay in autoscaled.delays(history, *twins):
                delays.append(delay)
                if delay > autoscaled.ALLOWANCE:
                    print(f"  after {event}: pods waited {delay:.0f} s longer")
            for total, steps in zip(totals, twins, strict=True):
                print("   ", *(f"{s.at_rest} run, skew {s.skew}, {s.nodes} nodes;" for s in steps))
                total["pods running"] += sum(step.at_rest for step in steps)
                total["skew"] += sum(step.skew for step in steps)
                total["nodes bought"] += steps[-1].bought
                total["nodes kept"] += steps[-1].nodes
            sys.stdout.flush()
    late = sum(delay > autoscaled.ALLOWANCE for delay in delays)
    print(f"\n{args.histories} histories, {failed} with a fault")
    print(f"pods waited longer in {late} of {len(delays)} steps; median {median(delays):+.1f} s")
    for figure in totals[0]:
        print(f"{figure}: {totals[0][figure]} with Ballast, {totals[1][figure]} without")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
