"""A quick packing and a quick bound, so that even the shortest search has both to report."""

from collections import Counter

import numpy as np

from webhook.planner.solver.problem import Load, Packing, Problem, how_many
from webhook.planner.solver.program import Floats


def first_fit(problem: Problem) -> Packing:
    """Pack by first fit, starting with the most expensive item.

    Each node is then swapped for the cheapest node that holds its load. Identical nodes are kept as
    one batch, so the time does not depend on the number of pods.
    """
    item_cost = _item_costs(problem)
    batches = _Batches(problem)
    for item in np.argsort(-item_cost.min(axis=0), kind="stable").tolist():
        if left := batches.fill(item, int(problem.counts[item])):
            batches.open(int(problem.bins[item_cost[:, item].argmin()]), item, left)

    loads: Counter[Load] = Counter()
    for bin_, held, nodes in zip(batches.bins, batches.held, batches.nodes, strict=True):
        if nodes:
            load = Load(bin_, tuple(sorted(held.items())))
            holders = problem.bins[problem.holders(load, problem.bins)]
            loads[load._replace(bin=int(holders[problem.price[holders].argmin()]))] += nodes
    return problem.packing(loads, problem.counts)


def simple_bound(problem: Problem) -> float:
    """A lower bound: the cost of buying enough of one resource, or enough places for one item."""
    price, limit = problem.price[problem.bins, None], problem.limit[problem.bins]
    supply = np.hstack([problem.room[problem.bins], limit]).astype(float)
    need = np.concatenate([problem.fewest.astype(float) @ problem.size, problem.fewest])
    supply, need = supply[:, need > 0], need[need > 0]
    with np.errstate(divide="ignore"):
        by_rate = need * (price / supply).min(axis=0)
        nodes = np.ceil(need / supply.max(axis=0) * (1 - 1e-12))
    by_count = nodes * np.where(supply > 0, price, np.inf).min(axis=0)
    return float(np.maximum(by_rate, by_count).max(initial=price.min()))


def _item_costs(problem: Problem) -> Floats:
    """An array by [bin, item] of what one item costs on a node that holds only that item."""
    with np.errstate(divide="ignore"):
        return problem.price[problem.bins, None] / problem.limit[problem.bins]


class _Batches:
    """The nodes opened so far."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.bins: list[int] = []
        self.held: list[dict[int, int]] = []
        self.nodes: list[int] = []
        # An item adds at most two batches: one of full nodes, and the node that takes the rest.
        self._free = np.zeros((2 * len(problem.counts), problem.size.shape[1]), np.int64)

    def fill(self, item: int, count: int) -> int:
        """Place as many of the item as the open nodes can take, and return how many are left."""
        problem = self._problem
        fits = how_many(problem.size[item], self._free[: len(self.bins)])
        fits = np.minimum(fits, problem.limit[self.bins, item])
        for batch in np.flatnonzero(fits).tolist():
            if not count:
                break
            if not self.nodes[batch] or problem.clash[item, list(self.held[batch])].any():
                continue
            each = int(fits[batch])
            if each * self.nodes[batch] <= count:
                count -= each * self.nodes[batch]
                self._put(batch, item, each)
                continue
            for nodes, taken in _split(count, each):
                self.nodes[batch] -= nodes
                copy = self._add(self.bins[batch], dict(self.held[batch]), nodes)
                self._free[copy] = self._free[batch]
                self._put(copy, item, taken)
            count = 0
        return count

    def open(self, bin_: int, item: int, count: int) -> None:
        for nodes, taken in _split(count, int(self._problem.limit[bin_, item])):
            self._put(self._add(bin_, {}, nodes), item, taken)

    def _add(self, bin_: int, held: dict[int, int], nodes: int) -> int:
        self._free[len(self.bins)] = self._problem.room[bin_]
        self.bins.append(bin_)
        self.held.append(held)
        self.nodes.append(nodes)
        return len(self.bins) - 1

    def _put(self, batch: int, item: int, count: int) -> None:
        self.held[batch][item] = count
        self._free[batch] -= count * self._problem.size[item]


def _split(count: int, each: int) -> list[tuple[int, int]]:
    """Put `count` items on nodes that take `each`. Returns pairs of (nodes, items on each)."""
    return [part for part in ((count // each, each), (1, count % each)) if all(part)]
