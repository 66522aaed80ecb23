"""The most valuable load for one node, given what each item is worth."""

import numpy as np

from webhook.planner.solver.budget import Budget
from webhook.planner.solver.problem import Load, Problem
from webhook.planner.solver.program import Floats, Ints, Program

# This limits HiGHS's search tree. A larger tree seldom improves the bound of a knapsack whose items
# are all about equally good.
_MAX_NODES = 300


def thinned(held: Ints, random: np.random.Generator) -> Ints:
    """Loads with one to four pods taken out of each, for `good_loads` to fill again."""
    held, nodes = held.copy(), np.arange(len(held))
    for _ in range(4):
        item = ((held[nodes] > 0) * random.random((len(nodes), held.shape[1]))).argmax(axis=1)
        held[nodes, item] = np.maximum(held[nodes, item] - 1, 0)
        nodes = nodes[random.random(len(nodes)) < 0.75]
    return held


def good_loads(
    problem: Problem, bins: Ints, start: Ints, worth: Floats, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """Fill many nodes greedily, all at once. Returns the loads, by [node, item], and their values.

    Each step adds the item that is worth most for the share of the remaining room that it takes.
    The choice has random noise, so a bin that is listed twice gets two different loads.
    """
    (items,) = np.nonzero((worth > 0) & (problem.most > 0))
    result = np.zeros_like(start)
    if not len(items):
        return result, np.zeros(len(bins))
    size, value = problem.size[items].astype(float), worth[items]
    per_size = 1 / np.maximum(size, 1e-30)
    clash = problem.clash[np.ix_(items, items)]
    held = start[:, items].astype(float)
    free = problem.room[bins] - held @ size
    allowed = problem.limit[np.ix_(bins, items)] - held
    if clash.any():
        allowed *= held @ clash == 0
    best, best_value = held.copy(), held @ value
    noisy_value = value * random.lognormal(
        0, random.uniform(0, 0.15, (len(bins), 1)), allowed.shape
    )
    scarcity = random.lognormal(0, 0.7, free.shape)

    nodes = np.arange(len(bins))
    while len(nodes):
        fits = allowed[nodes]
        for resource in range(size.shape[1]):
            # Amounts are whole numbers, so adding a half keeps an exact fit from rounding down.
            np.minimum(fits, np.outer(free[nodes, resource] + 0.5, per_size[:, resource]), out=fits)
        np.floor(fits, out=fits)
        rows = np.arange(len(nodes))

        # Remember the best load that would result from giving all the remaining room to one item.
        last = (fits * value).argmax(axis=1)
        total = held[nodes] @ value + fits[rows, last] * value[last]
        better = total > best_value[nodes]
        best[nodes[better]] = held[nodes[better]]
        best[nodes[better], last[better]] += fits[rows, last][better]
        best_value[nodes[better]] = total[better]

        share = (scarcity[nodes] / (free[nodes] + 0.5)) @ size.T + 1e-12
        chosen = np.where(fits > 0, noisy_value[nodes] / share, 0).argmax(axis=1)
        count = np.ceil(fits[rows, chosen] / 3)
        nodes, chosen, count = nodes[count > 0], chosen[count > 0], count[count > 0]
        held[nodes, chosen] += count
        allowed[nodes, chosen] -= count
        allowed[nodes] *= ~clash[chosen]
        free[nodes] -= count[:, None] * size[chosen]
    result[:, items] = best
    return result, best_value


def relaxed_value(problem: Problem, bin_: int, worth: Floats, budget: Budget) -> float:
    """An upper bound on the worth of any load, found by allowing fractions of items."""
    ceiling = float(problem.limit[bin_] @ worth)
    if not ceiling or not budget.seconds:
        return ceiling
    program = Program(integer=False, light=True)
    problem.load_variables(program, bin_, *_useful(problem, bin_, worth))
    return min(ceiling, -program.solve(budget.seconds).bound)


def best_load(
    problem: Problem, bin_: int, worth: Floats, budget: Budget
) -> tuple[Load | None, float]:
    """The best load that HiGHS finds, and a value that it proves no load exceeds."""
    program = Program(integer=True, light=True)
    items, values = _useful(problem, bin_, worth)
    held = problem.load_variables(program, bin_, items, values)
    solution = program.solve(budget.seconds, budget.gap / 4, _MAX_NODES)
    if solution.values is None:
        return None, np.inf
    counts = np.zeros(len(worth), np.int64)
    counts[items] = solution.whole(held)
    load = Load.of(bin_, counts)
    # HiGHS lets a row exceed its limit by a millionth, which for memory is several kilobytes.
    fits = problem.holders(load, np.array([bin_]))[0]
    return load if fits else None, -solution.bound


def _useful(problem: Problem, bin_: int, worth: Floats) -> tuple[Ints, Floats]:
    (items,) = np.nonzero((worth > 0) & (problem.limit[bin_] > 0))
    return items, worth[items]
