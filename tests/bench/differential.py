"""Ballast's verdicts, counts and pins against the stock scheduler's, on seeded random clusters.

    python -m tests.bench.differential [--cases 2000] [--first-seed 0] [--newer]

`--newer` adds the fields of Kubernetes 1.35 and later, and so needs BALLAST_SANDBOX_ASSETS.
Prints each disagreement with its seed, and exits 1 if there is one.
"""

import argparse
import sys

from tests.support.differential import compare
from tests.support.newer_cases import GATES, NewerCase, serving_class
from tests.support.random_cases import Case
from webhook.kube.resources import DEVICE_CLASSES
from webhook.sandbox.control_plane import Sandbox

BATCH = 40  # The scheduler looks at the nodes of every case for each pod.


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--newer", action="store_true")
    args = parser.parse_args(argv)

    seeds, results = range(args.first_seed, args.first_seed + args.cases), []
    case_of = NewerCase if args.newer else Case
    with Sandbox(feature_gates=GATES if args.newer else ()) as sandbox:
        if args.newer:
            sandbox.client.create(DEVICE_CLASSES, serving_class())
        sandbox.add_namespace("neighbours")
        for start in range(0, len(seeds), BATCH):
            batch = compare(sandbox, "default", "neighbours", seeds[start : start + BATCH], case_of)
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
