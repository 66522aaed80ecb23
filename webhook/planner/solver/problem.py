"""What is to be packed, and what an answer looks like."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webhook.planner.solver.program import Floats, Ints, Program

Mask = NDArray[np.bool_]

# This stands for "any number", for an item that needs none of a resource.
UNLIMITED = 2**40


class Load(NamedTuple):
    """One node: its bin, and how many it holds of each item."""

    bin: int
    items: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, bin_: int, counts: Ints) -> "Load":
        (held,) = np.nonzero(counts)
        return cls(int(bin_), tuple(zip(held.tolist(), counts[held].tolist(), strict=True)))


class CountLimit(NamedTuple):
    """Limits on a weighted sum of item counts."""

    weights: Mapping[int, int]
    least: float
    most: float


class Packing(NamedTuple):
    """Nodes with room for `counts` of each item. They may have room for more."""

    loads: Counter[Load]
    counts: Ints
    cost: float


@dataclass(frozen=True)
class Problem:
    """The bins, the items, and how many of each item are to be packed.

    Most items have a fixed count. The items that stand for one workload in different zones do not:
    any counts from `fewest` to `most` that meet `count_limits` will do. `counts` is one choice.
    """

    bins: Ints  # The bins on offer, as indexes into the next three arrays.
    price: Floats  # [bin], scaled so that the cheapest is 1.
    room: Ints  # [bin, resource]
    limit: Ints  # [bin, item]: the most that one node takes, or 0 if the item may not run there.
    size: Ints  # [item, resource]
    clash: Mask  # [item, item]: different items that may not share a node.
    counts: Ints
    fewest: Ints
    most: Ints
    count_limits: tuple[CountLimit, ...] = ()

    def only(self, bins: Ints) -> "Problem":
        return replace(self, bins=bins)

    def narrowed(self, bins: Ints) -> "Problem | None":
        """The problem with only these bins, and with counts that they can hold.

        None if there are none.
        """
        problem = self.only(bins)
        if problem.solvable:
            return problem
        most = self.most * self.limit[bins].any(axis=0)
        if (most < self.fewest).any() or any(
            most[list(count_limit.weights)].sum() < count_limit.least
            for count_limit in self.count_limits
        ):
            return None
        # `counts` may put pods in a zone that now has no bin for them, so find other counts.
        problem, program = replace(problem, most=most), Program(integer=True)
        counts = problem.count_variables(program)
        solution = program.solve(inf)
        return None if solution.values is None else replace(problem, counts=solution.whole(counts))

    def fixed(self, counts: Ints) -> "Problem":
        """The problem of packing exactly these counts."""
        limit = np.minimum(self.limit, counts)
        return replace(
            self, limit=limit, counts=counts, fewest=counts, most=counts, count_limits=()
        )

    @property
    def solvable(self) -> bool:
        return bool((self.limit[self.bins].any(axis=0) | (self.counts == 0)).all())

    def holders(self, load: Load, bins: Ints) -> Mask:
        """Which of these bins could take the load, in exact arithmetic."""
        items, counts = np.array(load.items, np.int64).reshape(-1, 2).T
        fits = (counts @ self.size[items] <= self.room[bins]).all(axis=1)
        return np.asarray(fits & (counts <= self.limit[np.ix_(bins, items)]).all(axis=1))

    def packing(self, loads: Counter[Load], counts: Ints) -> Packing:
        cost = sum(self.price[load.bin] * nodes for load, nodes in loads.items())
        return Packing(+loads, counts, float(cost))

    def count_variables(self, program: Program, costs: Floats | float = 0) -> Ints:
        """Give a program one variable for each item's count."""
        counts = program.variables(costs, self.most, self.fewest)
        for count_limit in self.count_limits:
            weights = list(count_limit.weights.values())
            program.row(
                counts[list(count_limit.weights)], weights, count_limit.least, count_limit.most
            )
        return counts

    def load_variables(self, program: Program, bin_: int, items: Ints, worth: Floats) -> Ints:
        """Give a program one node to fill, with a variable for how many of each item the node
        holds.
        """
        limit = self.limit[bin_, items]
        held = program.variables(-worth, limit)
        for room, sizes in zip(self.room[bin_], self.size[items].T, strict=True):
            if sizes @ limit > room:
                program.row(held, sizes / room, most=1)
        present: dict[int, int] = {}
        for pair in np.argwhere(np.triu(self.clash[np.ix_(items, items)])).tolist():
            for each in pair:
                if each not in present:
                    present[each] = int(program.variables([0], 1)[0])
                    program.row([held[each], present[each]], [1, -limit[each]], most=0)
            program.row([present[each] for each in pair], 1, most=1)
        return held

    def undominated(self) -> "Problem":
        """Drop each bin that another can always replace at no more cost."""
        bins = self.bins
        order = np.lexsort(
            (-self.limit[bins].sum(axis=1), -self.room[bins].sum(axis=1), self.price[bins])
        )
        kept = np.empty(0, np.int64)
        for each in bins[order]:
            larger = kept[(self.room[kept] >= self.room[each]).all(axis=1)]
            if not (self.limit[larger] >= self.limit[each]).all(axis=1).any():
                kept = np.append(kept, each)
        return self.only(kept)


def how_many(size: Ints, room: Ints) -> Ints:
    """How many of each size fit in each room. The last axis of both is the resource."""
    most: Ints = np.full(np.broadcast_shapes(size.shape, room.shape)[:-1], UNLIMITED)
    for resource in range(size.shape[-1]):
        need = size[..., resource]
        fit = room[..., resource] // np.maximum(need, 1)
        most = np.where(need > 0, np.minimum(most, fit), most)
    return most
