"""Column generation: choose how many nodes get each load, and invent loads as they are needed.

The linear program has a row for each item and a column for each load, so its size depends on the
number of pod shapes and not on the number of pods. Its duals say what each item is worth, and a
load that is worth more than its node costs is a new column.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from webhook.planner.solver import knapsack
from webhook.planner.solver.budget import EPSILON, Budget
from webhook.planner.solver.greedy import first_fit
from webhook.planner.solver.problem import Load, Packing, Problem
from webhook.planner.solver.program import Floats, Ints, Program

# Each round tries this many variations of the loads in use, and keeps at most this many new loads.
# With fewer, NumPy's overhead takes most of the time. With more, the linear program slows down.
_VARIATIONS = 600
_NEW_LOADS = 60
# A relaxation buys fractions of nodes. One step of `round_off` may round up this share of those
# fractions, measured by cost.
_STEP = 0.2


class Cut(NamedTuple):
    """In every fleet, the sum of `capacity[bin]` over its nodes is at least `need`."""

    capacity: Floats
    need: float

    def bound(self, problem: Problem) -> float:
        """Farley's bound: the cost of the whole need at the best rate that any bin offers."""
        return self.need / float((self.capacity / problem.price)[problem.bins].max())


class Cover:
    """The program that covers every item with nodes of known loads."""

    def __init__(self, problem: Problem, loads: Iterable[Load], *, integer: bool) -> None:
        self.problem = problem
        self.program = Program(integer=integer)
        self.counts = problem.count_variables(self.program)
        self.rows = [self.program.row([count], -1, least=0) for count in self.counts]
        self.variables: dict[Load, int] = {}
        self.add(loads)

    def add(self, loads: Iterable[Load]) -> int:
        new = [load for load in dict.fromkeys(loads) if load not in self.variables]
        added = self.program.columns(
            (self.problem.price[load.bin], {self.rows[item]: count for item, count in load.items})
            for load in new
        )
        self.variables.update(zip(new, added.tolist(), strict=True))
        return len(new)


def best_of(
    problem: Problem, loads: Iterable[Load], budget: Budget, max_nodes: int
) -> tuple[Packing | None, float]:
    """The cheapest fleet made of these loads, and a bound on the cost of any such fleet."""
    cover = Cover(problem, loads, integer=True)
    solution = cover.program.solve(budget.seconds, budget.gap / (1 + budget.gap), max_nodes)
    if solution.values is None:
        return None, solution.bound
    nodes = solution.whole(np.array(list(cover.variables.values()))).tolist()
    chosen = Counter(dict(zip(cover.variables, nodes, strict=True)))
    return problem.packing(chosen, solution.whole(cover.counts)), solution.bound


class Relaxation:
    """The cheapest fleet if fractions of nodes could be bought, using the loads found so far."""

    def __init__(self, problem: Problem, loads: Iterable[Load], seed: int = 0) -> None:
        self.problem = problem
        start = first_fit(problem)
        self._cover = Cover(problem, (*start.loads, *loads), integer=False)
        self._random = np.random.default_rng(seed)
        self.cost = start.cost
        self.nodes = {load: float(nodes) for load, nodes in start.loads.items()}
        self._worth = np.zeros(len(problem.counts))
        self._need = 0.0
        self._reduced_costs = dict.fromkeys(start.loads, 0.0)

    def lower_cost(self, budget: Budget, patience: int) -> None:
        """Add greedy loads until the last `patience` rounds have barely lowered the cost."""
        costs = []
        for _ in self._rounds(budget):
            costs.append(self.cost)
            if len(costs) > patience and costs[-1 - patience] < self.cost * 1.0003:
                return

    def converge_duals(self, budget: Budget) -> None:
        """Add greedy loads until no load is worth noticeably more than its node costs.

        The cost stops falling long before that. But one item whose worth is too high, however cheap
        the item is, lowers the whole bound.
        """
        calm = 0
        for gain in self._rounds(budget):
            calm = calm + 1 if gain <= 1.001 + budget.gap / 4 else 0
            if calm == 2:
                return

    def _rounds(self, budget: Budget) -> Iterator[float]:
        """In each round, solve and look for new loads. Yields the best ratio of worth to price."""
        problem, random = self.problem, self._random
        while self._solve(budget):
            # A load in use is worth exactly its price, so any improvement of it is a new column.
            in_use = list(self.nodes)
            known = np.zeros((len(in_use), len(problem.counts)), np.int64)
            for at, load in enumerate(in_use):
                for item, count in load.items:
                    known[at, item] = count
            picked = random.integers(len(in_use), size=_VARIATIONS)
            bins = np.concatenate([np.array([load.bin for load in in_use])[picked], problem.bins])
            start = np.zeros((len(bins), len(problem.counts)), np.int64)
            start[:_VARIATIONS] = knapsack.thinned(known[picked], random)

            held, values = knapsack.good_loads(problem, bins, start, self._worth, random)
            gain = values / problem.price[bins]
            order = np.argsort(-gain)
            winners = order[gain[order] > 1 + EPSILON][:_NEW_LOADS]
            self._cover.add(Load.of(bins[each], held[each]) for each in winners)
            yield float(gain.max())

    def prove(self, budget: Budget) -> tuple[Cut | None, int]:
        """Find the most that a node of each bin can be worth.

        Returns those values as a Cut, and the number of new loads that were found on the way.
        """
        problem, worth = self.problem, self._worth
        if not self._need:
            return None, 0
        capacity = np.zeros(len(problem.price))
        for each in problem.bins:
            capacity[each] = knapsack.relaxed_value(problem, each, worth, budget)
        rate = capacity / problem.price
        added, best_rate = 0, 1 + budget.gap / 4 + EPSILON
        for each in np.argsort(-rate).tolist():
            if rate[each] <= best_rate or not budget.seconds:
                break
            load, ceiling = knapsack.best_load(problem, each, worth, budget)
            capacity[each] = min(capacity[each], ceiling)
            price = problem.price[each]
            if load and sum(worth[item] * n for item, n in load.items) > price * (1 + EPSILON):
                added += self._cover.add([load])
        return Cut(capacity, self._need), added

    def promising(self, count: int) -> list[Load]:
        """The loads in use, and the `count` loads that come nearest to being worth their price."""
        nearest = sorted(self._reduced_costs, key=self._reduced_costs.__getitem__)[:count]
        return [*self.nodes, *nearest]

    def filled_nodes(self, share: float) -> Counter[Load]:
        """Whole nodes to buy: the relaxation's counts rounded down, and some of them rounded up.

        A count is rounded up only if enough pods are left to fill the node. The nodes that are
        rounded up cost at most `share` of what rounding down left out.
        """
        price, left = self.problem.price, self.problem.counts.copy()
        bought = +Counter({load: int(nodes + EPSILON) for load, nodes in self.nodes.items()})
        for load, nodes in bought.items():
            for item, count in load.items:
                left[item] -= count * nodes
        spent = sum(price[load.bin] * nodes for load, nodes in bought.items())
        allowance = share * max(self.cost - spent, EPSILON)
        for load in sorted(self.nodes, key=lambda load: bought[load] - self.nodes[load]):
            if price[load.bin] <= allowance and all(left[item] >= n for item, n in load.items):
                allowance -= price[load.bin]
                bought[load] += 1
                for item, count in load.items:
                    left[item] -= count
        return bought

    def _solve(self, budget: Budget) -> bool:
        if not budget.seconds:
            return False
        cover = self._cover
        solution = cover.program.solve(budget.seconds)
        if solution.values is None:
            return False
        values, reduced = solution.values.tolist(), solution.reduced_costs.tolist()
        self.cost = solution.bound
        self.nodes = {load: values[at] for load, at in cover.variables.items() if values[at] > 1e-7}
        self._reduced_costs = {load: reduced[at] for load, at in cover.variables.items()}
        self._worth = np.maximum(solution.duals[cover.rows], 0)
        # At the optimum, these counts have the least total worth of any that meet the count limits.
        self._need = float(self._worth @ solution.values[cover.counts])
        return True


def round_off(root: Relaxation, budget: Budget, seed: int) -> Packing:
    """Buy the whole nodes of a relaxation, relax what is left over, and repeat."""
    problem, relaxation = root.problem, root
    left = problem.counts.copy()
    bought: Counter[Load] = Counter()
    best = first_fit(problem)
    while left.any() and budget.seconds:
        for load, nodes in _whole_nodes(relaxation):
            bought[load] += nodes
            for item, count in load.items:
                left[item] = max(left[item] - count * nodes, 0)
        rest = problem.fixed(left.copy())
        finished = problem.packing(bought + first_fit(rest).loads, problem.counts)
        best = min(best, finished, key=lambda packing: packing.cost)
        if not left.any() or best.cost <= root.cost * (1 + budget.gap / 3 + EPSILON):
            break
        # A bin that costs more than all the remaining nodes together cannot be in a better answer.
        allowance = best.cost - problem.packing(bought, problem.counts).cost
        rest = rest.only(rest.bins[rest.price[rest.bins] < allowance - EPSILON])
        if not len(rest.bins) or not rest.solvable:
            break
        known = (_trimmed(load, left) for load in relaxation.promising(3 * len(left)))
        usable = set(rest.bins.tolist())
        relaxation = Relaxation(rest, (load for load in known if load.bin in usable), seed)
        # If one step took all the time, first fit would have to pack everything that is left.
        relaxation.lower_cost(budget.share(0.25), patience=2)
    return best


def _whole_nodes(relaxation: Relaxation) -> list[tuple[Load, int]]:
    """The nodes to buy in one step, which is at least one.

    Buying one at a time is too slow if the relaxation has fractions of a hundred large nodes.
    """
    bought = relaxation.filled_nodes(_STEP)
    return list(bought.items()) or [(max(relaxation.nodes, key=relaxation.nodes.__getitem__), 1)]


def _trimmed(load: Load, left: Ints) -> Load:
    items = tuple((item, min(count, int(left[item]))) for item, count in load.items if left[item])
    return Load(load.bin, items)
