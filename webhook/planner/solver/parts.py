"""Packs a problem with many shapes in parts, a few dozen shapes at a time.

The time for column generation grows with the square of the number of shapes, and a few dozen shapes
already offer enough sizes to fill nodes well. Each part buys the well-filled nodes of its
relaxation, and passes the pods that are left over to the next part.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from webhook.planner.solver import knapsack
from webhook.planner.solver.budget import Budget
from webhook.planner.solver.columns import Relaxation, round_off
from webhook.planner.solver.greedy import first_fit
from webhook.planner.solver.problem import Load, Packing, Problem
from webhook.planner.solver.program import Floats, Ints

PART_SIZE = 70
# Each part gets a fraction of a second. So it looks only at this many of the bins that fill best,
# and starts from this many loads for them.
_BINS, _SEEDS = 12, 500


def pack_in_parts(problem: Problem, item_costs: Floats, budget: Budget) -> Iterator[Packing | None]:
    """Pack with ever larger parts while there is time. Larger parts leave fewer nodes half empty.

    Yields each packing, and also None after each part, so that the caller can show progress.
    """
    size = PART_SIZE
    while 4 * size < 3 * len(problem.counts):
        before = budget.seconds
        yield from _pack(problem, item_costs, budget, size)
        # Parts of twice the size take about twice as long in all.
        if budget.seconds <= 2 * (before - budget.seconds):
            return
        size *= 2


def _pack(
    problem: Problem, item_costs: Floats, budget: Budget, size: int
) -> Iterator[Packing | None]:
    random = np.random.default_rng(0)
    (queue,) = np.nonzero(problem.counts)
    # Items go into the same part if the most expensive bin that they can use is the same, because
    # they then belong to one zone and pool. Within such a set, a random order mixes the sizes.
    bins = problem.bins[np.argsort(-problem.price[problem.bins], kind="stable")]
    home = (problem.limit[np.ix_(bins, queue)] > 0).argmax(axis=0)
    queue = queue[np.lexsort((random.random(len(queue)), home))]

    left = problem.counts.copy()
    bought: Counter[Load] = Counter()
    while len(queue) and budget.seconds:
        items = np.sort(queue[:size])
        # About half of a part's shapes are left over.
        share = budget.share(min(size / len(queue), 1) / 2)
        root = _seeded(_restricted(problem, items, left[items]), item_costs[items], random)
        root.lower_cost(share, patience=2)
        last = len(queue) <= size
        filled = round_off(root, budget, 0).loads if last else root.filled_nodes(inf)
        for load, nodes in filled.items():
            named = Load(load.bin, tuple((int(items[item]), n) for item, n in load.items))
            bought[named] += nodes
            for item, count in named.items:
                left[item] = max(left[item] - count * nodes, 0)
        queue = queue[left[queue] > 0]
        yield None
    yield problem.packing(bought + first_fit(problem.fixed(left)).loads, problem.counts)


def _seeded(part: Problem, item_costs: Floats, random: np.random.Generator) -> Relaxation:
    def fill(bins: Ints) -> tuple[Ints, Floats]:
        empty = np.zeros((len(bins), len(item_costs)), np.int64)
        return knapsack.good_loads(part, bins, empty, item_costs, random)

    price = part.price[part.bins]
    best = part.bins[np.argsort(-fill(part.bins)[1] / price)[:_BINS]]
    homes = part.bins[np.where(part.limit[part.bins] > 0, price[:, None], np.inf).argmin(axis=0)]
    tried = np.resize(best, _SEEDS)
    return Relaxation(
        part.only(np.union1d(best, homes)), map(Load.of, tried.tolist(), fill(tried)[0])
    )


def _restricted(problem: Problem, items: Ints, counts: Ints) -> Problem:
    part = replace(
        problem,
        limit=problem.limit[:, items],
        size=problem.size[items],
        clash=problem.clash[np.ix_(items, items)],
    )
    return part.fixed(counts).undominated()
