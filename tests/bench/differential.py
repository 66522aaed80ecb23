"""Ballast's verdicts, counts and pins against the stock scheduler's, on seeded random clusters.

    python -m tests.bench.differential [--cases 2000] [--first-seed 0]

Prints each disagreement with its seed, and exits 1 if there is one.
"""

import argparse
import sys

from tests.support.differential import compare
from webhook.sandbox.control_plane import Sandbox

BATCH = 40  # The scheduler looks at the nodes of every case for each pod.


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args(argv)

    seeds, results = range(args.first_seed, args.first_seed + args.cases), []
    with Sandbox() as sandbox:
        sandbox.add_namespace("neighbours")
        for start in range(0, len(seeds), BATCH):
            batch = compare(sandbox, "default", "neighbours", seeds[start : start + BATCH])
            for each in batch:
                if not each.agrees:
                    print(
                        f"{each.case.name}: Ballast {each.predicted}, scheduler {each.observed}",
                        flush=True,
                    )
            results += batch
            print(f"{len(results)} cases", file=sys.stderr, flush=True)

    bound = [each.observed["pods"].total() for each in results]
    pins, unpinned = (
        sum(check in each.observed for each in results)
        for check in ("pin is bound", "allowed with no pin")
    )
    wrong = sum(not each.agrees for each in results)
    print(
        f"{len(results)} cases, {sum(bool(each.case.keys) for each in results)} with a spread "
        f"constraint or anti-affinity, {bound.count(0)} where nothing fits, "
        f"{sum(bound)} pods bound, {pins} pins, {unpinned} of them also tried with no pin: "
        f"{wrong} disagreements"
    )
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
