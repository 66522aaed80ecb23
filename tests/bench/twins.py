"""Histories, each played with and without Ballast on the real control plane.

    python -m tests.bench.twins [--histories 200] [--first-seed 0] [--directed [NAME ...]]
                                [--at-once 4] [--best] [--shrink] [--rebalance] [--surge]
                                [-- SERVE FLAGS]

Prints each fault, each suspicion that replays put down to chance, and the totals of each kind.
A history that has a fault is not replayed, so its other suspicions stay suspect.
Exits 1 if there is a fault.
"""

import argparse
import sys
from collections import Counter
from itertools import chain
from statistics import median
from time import monotonic

from tests.twins import timers
from tests.twins.directed import DIRECTED
from tests.twins.history import history_of
from tests.twins.judge import Kind, Verdict
from tests.twins.play import play, play_all, shrink
from tests.twins.stage import stage
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--histories", type=int, help="seeded ones: 200, or none with --directed")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--directed", nargs="*", choices=DIRECTED, help="these, or all of them")
    parser.add_argument("--at-once", type=int, default=4, help="pairs of twins")
    parser.add_argument("--best", action="store_true", help="all at stock's best settings")
    parser.add_argument("--shrink", action="store_true")
    parser.add_argument("--rebalance", action="store_true", help="move running pods too")
    parser.add_argument("--surge", action="store_true", help="drain by evictions, which are held")
    parser.add_argument("flags", nargs="*")
    args = parser.parse_args(argv)

    (directed, seeded), outcomes = _chosen(args), []
    args.flags += timers.SURGE_FLAGS if args.surge else ()
    with (
        Sandbox() as sandbox,
        stage(
            sandbox, launcher.install(sandbox), *args.flags, at_once=args.at_once, makes_moves=True
        ) as built,
    ):
        began = monotonic()
        # One at a time, or one play's frozen leader or queued pods would cost another its pins.
        alone = (play(built, history, replays_at_once=1) for history in directed.values())
        names = {id(history): name for name, history in (directed | seeded).items()}
        for outcome in chain(alone, play_all(built, seeded.values())):
            outcomes.append(outcome)
            _print_findings(names[id(outcome.history)], outcome)
        seconds = monotonic() - began
        for outcome in outcomes:
            if args.shrink and outcome.faults:
                print(f"shrunk: {shrink(built, outcome.history)}", flush=True)
    _print_totals(outcomes, seconds)
    return int(any(outcome.faults for outcome in outcomes))


def _chosen(args):
    is_directed = args.directed is not None
    count = (0 if is_directed else 200) if args.histories is None else args.histories
    names = (args.directed or DIRECTED) if is_directed else ()
    seeds = range(args.first_seed, args.first_seed + count)

    def adjusted(history):
        history = history._replace(rebalanced=args.rebalance, evicts=args.surge)
        return history.at_stocks_best() if args.best else history

    directed = {name: adjusted(DIRECTED[name]) for name in names}
    return directed, {f"seed {seed}": adjusted(history_of(seed)) for seed in seeds}


def _firsts(outcome):
    """A suspicion often lasts for many steps."""
    firsts = {}
    for finding in outcome.findings:
        firsts.setdefault((finding.subject, finding.verdict), finding)
    return firsts.values()


def _print_findings(name, outcome):
    took = f"{outcome.seconds:.0f} s, {len(outcome.replays)} replays"
    pins = f"{outcome.ballast['pinned']} of {outcome.ballast['pods']} pods pinned"
    print(f"{name}: {len(outcome.faults)} faults, {took}, {pins}")
    for finding in _firsts(outcome):
        print(f"  {finding.verdict}: {outcome.describe(finding)}")
    if broken := outcome.stock["standards broken"]:
        print(f"  stock broke {broken} of the judge's standards, so one of those may be wrong")
    if outcome.faults or broken:
        print(f"  {outcome.history}")
    sys.stdout.flush()


def _print_totals(outcomes, seconds):
    failed = sum(bool(outcome.faults) for outcome in outcomes)
    print(f"\n{len(outcomes)} histories, {failed} with a fault, in {seconds:.0f} s")
    if outcomes:
        print(f"median time of a first play: {median(o.seconds for o in outcomes):.0f} s")
    totals = Counter((f.subject.kind, f.verdict) for o in outcomes for f in _firsts(o))
    for kind in Kind:
        print(f"{kind}: " + ", ".join(f"{totals[kind, each]} {each}" for each in Verdict))
    ballast, stock = Counter(), Counter()
    for outcome in outcomes:
        ballast.update(outcome.ballast)
        stock.update(outcome.stock)
    for figure in ballast:
        print(f"{figure}: {ballast[figure]} with Ballast, {stock[figure]} without")


if __name__ == "__main__":
    sys.exit(main())
