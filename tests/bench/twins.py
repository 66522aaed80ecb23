"""Seeded histories, each played with and without Ballast on the real control plane.

    python -m tests.bench.twins [--histories 200] [--first-seed 0] [--shrink] [--rebalance]
                                [-- SERVE FLAGS]

Prints each history in which Ballast did worse, and exits 1 if there is one.
"""

import argparse
import sys
from collections import Counter

from tests.twins.history import history_of
from tests.twins.play import play_all, shrink
from tests.twins.stage import stage
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--rebalance", action="store_true", help="move running pods too")
    parser.add_argument("flags", nargs="*")
    args = parser.parse_args(argv)

    seeds = range(args.first_seed, args.first_seed + args.histories)
    histories = (history_of(seed)._replace(rebalanced=args.rebalance) for seed in seeds)
    at_once = 1 if args.rebalance else 4  # One twin's outage would halt the moves of all.
    ballast, stock, failed = Counter(), Counter(), []
    with Sandbox() as sandbox, stage(sandbox, launcher.install(sandbox), *args.flags) as built:
        for seed, outcome in zip(seeds, play_all(built, histories, at_once), strict=True):
            ballast.update(outcome.ballast)
            stock.update(outcome.stock)
            print(seed, dict(outcome.ballast), dict(outcome.stock), file=sys.stderr, flush=True)
            if outcome.faults:
                failed.append(outcome.history)
                print(f"seed {seed}: {outcome.faults[0]}\n  {outcome.history}", flush=True)
        for history in failed if args.shrink else ():
            print(f"shrunk: {shrink(built, history)}", flush=True)
    print(f"{len(seeds)} histories, {len(failed)} with a fault")
    for figure in stock:
        print(f"{figure}: {ballast[figure]} with Ballast, {stock[figure]} without")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
