"""Tries the solver's methods in turn, quickest first, until the gap closes or time is up."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil, inf
from typing import NamedTuple

from webhook.planner.solver.budget import EPSILON, Budget
from webhook.planner.solver.columns import Cut, Relaxation, best_of, round_off
from webhook.planner.solver.greedy import first_fit, simple_bound
from webhook.planner.solver.parts import PART_SIZE, pack_in_parts
from webhook.planner.solver.patterns import all_loads
from webhook.planner.solver.problem import Packing, Problem
from webhook.planner.solver.resource_prices import lowest_costs
from webhook.planner.solver.whole_nodes import cheapest_fleets, pooled_bound

# A packing, if one was found, and a bound, which is zero if none was proven.
_Finding = tuple[Packing | None, float]

# These limit the size of HiGHS's search tree. The first takes about a second, and the second is
# more than any time limit allows.
_BRIEF_SEARCH, _FULL_SEARCH = 500, 10**9


class Result(NamedTuple):
    packing: Packing
    bound: float


def solve(
    problem: Problem,
    budget: Budget,
    start: Packing | None = None,
    report: Callable[[Result], None] = lambda _: None,
    give_up_at: float = inf,
) -> Result:
    """The cheapest packing found, and a lower bound on the cost of any packing.

    `give_up_at` is the cost of an answer that the caller already has. The search ends once it is
    clear that it cannot beat that answer.
    """
    search = _Search(problem.undominated(), budget, start)
    if budget.seconds and min(search.packing.cost, give_up_at) > search.bound * (1 + EPSILON):
        search.try_every_load()
    findings = search.findings()
    while True:
        report(search.result)
        if budget.accepts(min(search.packing.cost, give_up_at), search.bound) or not budget.seconds:
            return search.result
        if (finding := next(findings, None)) is None:
            return search.result
        search.record(*finding)


class _Search:
    def __init__(self, problem: Problem, budget: Budget, start: Packing | None) -> None:
        self._problem, self._budget = problem, budget
        self._cuts: list[Cut] = []
        self.packing, self.bound = first_fit(problem), 0.0
        self.record(start, simple_bound(problem))

    @property
    def result(self) -> Result:
        return Result(self.packing, self.bound)

    def record(self, packing: Packing | None, bound: float) -> None:
        if packing and packing.cost < self.packing.cost - EPSILON:
            self.packing = packing
        # A bound above the cost of a known packing must be a rounding error, so it is ignored.
        if not 0 < bound <= self.packing.cost * (1 + 10 * EPSILON):
            return
        prices = self._problem.price[self._problem.bins]
        if prices.min() == prices.max():
            bound = ceil(bound / prices[0] * (1 - EPSILON)) * float(prices[0])
        self.bound = min(max(self.bound, bound), self.packing.cost)

    def try_every_load(self) -> None:
        """If all loads can be listed, look for the exact optimum whatever the gap, since that is
        quick.
        """
        if (loads := all_loads(self._affordable())) is not None:
            exactly = replace(self._budget.share(0.5), gap=0.0)
            max_nodes = _BRIEF_SEARCH if self._budget.gap else _FULL_SEARCH
            self.record(*best_of(self._problem, loads, exactly, max_nodes))

    def findings(self) -> Iterator[_Finding]:
        budget = self._budget
        item_costs, bound = lowest_costs(self._affordable(), budget.share(0.1))
        yield None, bound
        if len(self._problem.counts) > 2 * PART_SIZE:
            for packing in pack_in_parts(self._affordable(), item_costs, budget.share(0.8)):
                yield packing, 0.0
        root = Relaxation(self._affordable(), self.packing.loads)
        root.lower_cost(budget.share(0.3), patience=6)
        yield round_off(root, budget.share(0.7), seed=0), 0.0
        yield None, pooled_bound(self._affordable(), budget.share(0.2))
        yield from self._tighten(root, budget.share(0.5))
        yield round_off(root, budget.share(0.4), seed=1), 0.0
        yield from cheapest_fleets(self._affordable(), self._cuts[-5:], budget.share(0.7))
        loads = [*self.packing.loads, *root.promising(1000)]
        yield best_of(self._problem, loads, budget.share(0.5), _BRIEF_SEARCH)[0], 0.0
        for seed in range(2, 6):
            yield round_off(root, budget, seed), 0.0

    def _tighten(self, root: Relaxation, budget: Budget) -> Iterator[_Finding]:
        """Alternate HiGHS's loads with greedy ones until the relaxation is solved."""
        while budget.seconds:
            root.converge_duals(budget.share(0.5))
            cut, added = root.prove(budget)
            if cut:
                self._cuts.append(cut)
                yield None, cut.bound(root.problem)
            if not added or self.bound >= root.cost * (1 - budget.gap / 3 - 0.001):
                return

    def _affordable(self) -> Problem:
        """The problem without the bins that alone cost more than the best packing so far."""
        problem, most = self._problem, self.packing.cost + EPSILON
        affordable = problem.only(problem.bins[problem.price[problem.bins] <= most])
        return affordable if affordable.solvable else problem
