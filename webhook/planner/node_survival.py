"""Plans fleets that still hold every pod after the loss of any one node.

Spare room is cheaper with small nodes, but packing is tighter with large ones. So the problem
without spares is solved several times, each time with a lower cap on the price of a node. Each
answer is then given the spare nodes that it needs.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from webhook.planner.fleet import Fleet, FleetSpec
from webhook.planner.formulation import Formulation, formulate
from webhook.planner.solver.budget import Budget
from webhook.planner.solver.problem import Load, Packing, Problem
from webhook.planner.solver.program import Program
from webhook.planner.strategies import Progress, by_type, cheapest

# Each cap is this share of the price of the last answer's most expensive node. The sizes in an
# instance family double, so this drops one size.
_STEP = 0.7


def survive_node_loss(
    spec: FleetSpec, budget: Budget, progress: Progress
) -> tuple[list[Fleet], float]:
    """Add empty nodes, so that the pods of any one node can move to one of them.

    The lower bound rests on this: without its most expensive node, such a fleet must still solve
    the problem without spares.
    """
    form = formulate(replace(spec, min_nodes=spec.min_nodes - 1))
    fleets: list[Fleet] = []
    settled = inf  # A lower bound for the fleets that have a node above the current price cap.
    best, proven = inf, 0.0
    rounds = solve_under_price_caps(
        form, spec.single_type, budget, lambda *_: progress(best, proven)
    )
    for problem, packings, bound, dropped in rounds:
        fleets += (
            Fleet(form.batches(_with_spares(form, problem, packing, spec.single_type)))
            for packing in packings
        )
        best = min(fleet.cost for fleet in fleets)
        needed = _least_top_price(problem) * form.unit
        remaining = bound + needed
        proven = min(settled, remaining)
        progress(best, proven)
        if budget.accepts(best, remaining) or not budget.seconds:
            return fleets, proven
        settled = min(settled, bound + max(dropped, needed))
    return fleets, settled


def solve_under_price_caps(
    form: Formulation, single_type: bool, budget: Budget, progress: Progress
) -> Iterator[tuple[Problem, list[Packing], float, float]]:
    """Solve the problem again and again, with a falling cap on the price of a node.

    Each round yields its problem, its packings, its lower bound, and the lowest price that the next
    round's cap excludes.
    """
    problem, bound = form.problem, 0.0
    while True:
        packings, proven = cheapest(form, problem, single_type, budget.share(0.4), progress)
        bound = max(bound, proven)  # Fewer offers never make a fleet cheaper.
        best = min(packings, key=lambda packing: packing.cost)
        cap = max(problem.price[load.bin] for load in best.loads) * _STEP
        price = problem.price[problem.bins]
        smaller = problem.narrowed(problem.bins[price <= cap])
        if smaller is None or (single_type and not by_type(form, smaller)):
            yield problem, packings, bound, float(price.min() * form.unit)
            return
        yield problem, packings, bound, float(price[price > cap].min() * form.unit)
        problem = smaller


def _least_top_price(problem: Problem) -> float:
    """A price that the most expensive node of any fleet must reach."""
    price = np.where(problem.limit[problem.bins] > 0, problem.price[problem.bins, None], inf)
    return float(price.min(axis=0)[problem.fewest > 0].max(initial=price.min()))


def _with_spares(form: Formulation, problem: Problem, packing: Packing, same_type: bool) -> Packing:
    """Add the cheapest set of empty nodes such that every load fits on one of them."""
    bins = problem.bins
    if same_type:
        kind = form.offers[next(iter(packing.loads)).bin].instance
        bins = bins[[form.offers[each].instance is kind for each in bins]]
    else:
        bins = bins[problem.price[bins] <= max(problem.price[load.bin] for load in packing.loads)]
    program = Program(integer=True, light=True)
    bought = program.variables(problem.price[bins], 1)
    for holders in np.unique([problem.holders(load, bins) for load in packing.loads], axis=0):
        program.row(bought, holders, least=1)
    spares = bins[program.solve(inf, gap=0.01).whole(bought) > 0]
    empty = Counter(Load(each, ()) for each in spares.tolist())
    return problem.packing(packing.loads + empty, packing.counts)
