"""Bounds that use the fact that nodes are bought whole, which matters for small fleets.

One program chooses the cheapest fleet with enough room in total, as if a pod could be split between
nodes. A second program tries to place whole pods on that fleet. If they fit, the fleet is optimal.
If they cannot fit, the fleet is ruled out, and the next cheapest fleet raises the bound.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf

import numpy as np

from webhook.planner.solver.budget import Budget
from webhook.planner.solver.columns import Cut
from webhook.planner.solver.problem import Load, Packing, Problem
from webhook.planner.solver.program import Ints, Program

# With more variables than these, HiGHS does not finish its program within the default time limit.
_MAX_FLOWS = 30_000
_MAX_PLACES = 3_000


def pooled_bound(problem: Problem, budget: Budget) -> float:
    """A bound that allows fractions of both pods and nodes.

    It is quick to find, and it is close to the optimum when pods are much smaller than nodes.
    """
    if np.count_nonzero(problem.limit[problem.bins]) > _MAX_FLOWS:
        return 0.0
    program = Program(integer=False)
    _pool(program, problem, ())
    return program.solve(budget.seconds).bound


def cheapest_fleets(
    problem: Problem, cuts: Iterable[Cut], budget: Budget
) -> Iterator[tuple[Packing | None, float]]:
    """Yield rising bounds, and at last a packing if the pods fit on one of the fleets."""
    if np.count_nonzero(problem.limit[problem.bins]) > _MAX_FLOWS:
        return
    program = Program(integer=True)
    nodes = _pool(program, problem, cuts)
    proven = True  # True while every fleet that was ruled out is proven to be too small.
    while budget.seconds:
        solution = program.solve(budget.seconds * 0.6, budget.gap / 2)
        yield None, solution.bound if proven else 0.0
        if solution.values is None:
            return
        fleet = solution.whole(nodes)
        if fleet.sum() * len(problem.counts) > _MAX_PLACES:
            return
        packing, impossible = _place(problem, np.repeat(problem.bins, fleet), budget.share(0.3))
        if packing:
            yield packing, 0.0
            return
        proven = proven and impossible
        _require_more_than(program, nodes, fleet)


def _pool(program: Program, problem: Problem, cuts: Iterable[Cut]) -> Ints:
    counts = problem.count_variables(program)
    nodes = program.variables(problem.price[problem.bins])
    limit = problem.limit[problem.bins]
    flows = program.variables(0, np.where(limit > 0, inf, 0), whole=False)
    for item, count in enumerate(counts):
        program.row([count, *flows[:, item]], [-1, *np.ones(len(nodes))], least=0)
    for at, bin_ in enumerate(problem.bins):
        for room, sizes in zip(problem.room[bin_], problem.size.T, strict=True):
            if room:
                program.row([nodes[at], *flows[at]], [-1, *(sizes / room)], most=0)
        for item in np.flatnonzero(limit[at]).tolist():
            program.row([nodes[at], flows[at, item]], [-limit[at, item], 1], most=0)
    for cut in cuts:
        program.row(nodes, cut.capacity[problem.bins] / cut.need, least=1 - 1e-6)
    return nodes


def _place(problem: Problem, fleet: Ints, budget: Budget) -> tuple[Packing | None, bool]:
    """A packing on these nodes if one is found, and whether it is proven that there is none."""
    program = Program(integer=True)
    counts = problem.count_variables(program)
    items = np.arange(len(counts))
    held = np.array(
        [problem.load_variables(program, bin_, items, np.zeros(len(items))) for bin_ in fleet]
    )
    for item, count in enumerate(counts):
        program.row([count, *held[:, item]], [-1, *np.ones(len(fleet))], 0, 0)
    solution = program.solve(budget.seconds)
    if solution.values is None:
        return None, solution.bound == inf
    loads = Counter(map(Load.of, fleet, solution.whole(held)))
    if not all(problem.holders(load, np.array([load.bin]))[0] for load in loads):
        return None, False
    return problem.packing(loads, solution.whole(counts)), False


def _require_more_than(program: Program, nodes: Ints, fleet: Ints) -> None:
    """Rule out a fleet and all its subsets, by requiring more nodes of at least one bin."""
    (used,) = np.nonzero(fleet)
    grown = program.variables(np.zeros(len(used)), 1)
    for at, flag in zip(used, grown, strict=True):
        program.row([nodes[at], flag], [1, -(fleet[at] + 1)], least=0)
    program.row([*grown, *nodes[fleet == 0]], 1, least=1)
