"""Uses the solver to find either a mixed fleet or a fleet of one instance type."""

from collections.abc import Callable
from heapq import heappop, heappush
from math import ceil, inf

import numpy as np

from webhook.api.errors import InvalidInput
from webhook.planner.formulation import Formulation
from webhook.planner.solver.budget import EPSILON, Budget
from webhook.planner.solver.greedy import first_fit, simple_bound
from webhook.planner.solver.problem import Packing, Problem
from webhook.planner.solver.resource_prices import lowest_costs
from webhook.planner.solver.search import Result, solve

# It is called with the best cost and the bound so far, in dollars an hour. The bound is zero until
# both are known.
Progress = Callable[[float, float], None]

# This many types get a quick packing. Those packings start the search, and serve as alternatives.
_SHORTLIST = 12


def cheapest(
    form: Formulation, problem: Problem, single_type: bool, budget: Budget, progress: Progress
) -> tuple[list[Packing], float]:
    """The best packing and some alternatives, in no order, and a lower bound in dollars an hour."""
    types = by_type(form, problem)
    if single_type:
        return _best_type(form, types, budget, progress)

    def report(result: Result) -> None:
        progress(result.packing.cost * form.unit, result.bound * form.unit)

    shortlist = _quick(types, budget)
    start = min(shortlist, key=lambda packing: packing.cost, default=None)
    packing, bound = solve(problem, budget, start, report)
    return [packing, *shortlist, *_without_main_type(form, problem, packing)], bound * form.unit


def by_type(form: Formulation, problem: Problem) -> list[tuple[float, Problem]]:
    """For each type that can run every pod, a lower bound and the problem with only that type.

    The type with the lowest bound comes first.
    """
    bins: dict[str, list[int]] = {}
    for each in problem.bins.tolist():
        bins.setdefault(form.offers[each].instance.name, []).append(each)
    narrowed = (problem.narrowed(np.array(each)) for each in bins.values())
    types = [(simple_bound(each), each) for each in narrowed if each]
    return sorted(types, key=lambda entry: entry[0])


def _quick(types: list[tuple[float, Problem]], budget: Budget) -> list[Packing]:
    budget, packings = budget.share(0.1), list[Packing]()
    for _, problem in types[:_SHORTLIST]:
        if packings and not budget.seconds:
            break
        packings.append(first_fit(problem))
    return packings


def _best_type(
    form: Formulation, types: list[tuple[float, Problem]], budget: Budget, progress: Progress
) -> tuple[list[Packing], float]:
    """Find the cheapest fleet of a single type.

    Each round takes the type with the lowest bound. The first time, it only improves that type's
    bound, and the second time it solves the type in full. The search ends when no type has a bound
    below the best cost so far.
    """
    if not types:
        raise InvalidInput(
            "no one instance type can run all of these pods; leave out --single-type"
        )
    packings = _quick(types, budget)
    waiting = [(bound, at, False) for at, (bound, _) in enumerate(types)]
    seen: list[Problem] = []
    settled = inf
    while True:
        best = min(packing.cost for packing in packings)
        lowest = waiting[0][0] if waiting else inf
        progress(best * form.unit, min(settled, lowest) * form.unit)
        if best <= lowest * (1 + EPSILON) or not budget.seconds:
            return packings, min(settled, lowest) * form.unit
        bound, at, has_bound = heappop(waiting)
        problem = types[at][1]
        if has_bound:
            rivals = sum(entry[0] < best for entry in waiting)
            packing, proven = solve(problem, budget.share(1 / min(rivals + 1, 4)), give_up_at=best)
            packings.append(packing)
            settled = min(settled, max(bound, proven))
        elif not any(_replaces(other, problem) for other in seen):
            seen.append(problem)
            packings.append(first_fit(problem))
            prices, least = problem.price[problem.bins], lowest_costs(problem, budget)[1]
            # The prices differ if the type has both spot and on-demand offers.
            if prices.min() == prices.max():
                least = ceil(least / prices[0] * (1 - EPSILON)) * float(prices[0])
            heappush(waiting, (max(bound, least), at, True))


def _replaces(one: Problem, other: Problem) -> bool:
    """Whether each bin of one type is at least as good as its counterpart in the other."""
    return (
        len(one.bins) == len(other.bins)
        and bool((one.price[one.bins] <= other.price[other.bins]).all())
        and bool((one.room[one.bins] >= other.room[other.bins]).all())
        and bool((one.limit[one.bins] >= other.limit[other.bins]).all())
    )


def _without_main_type(form: Formulation, problem: Problem, packing: Packing) -> list[Packing]:
    """An alternative without the type that costs most in `packing`, in case that type sells out."""
    spent: dict[str, float] = {}
    for load, nodes in packing.loads.items():
        offer = form.offers[load.bin]
        spent[offer.instance.name] = spent.get(offer.instance.name, 0) + nodes * offer.price
    main = max(spent, key=spent.__getitem__)
    others = [each for each in problem.bins.tolist() if form.offers[each].instance.name != main]
    rest = problem.narrowed(np.array(others, np.int64))
    return [first_fit(rest)] if rest else []
