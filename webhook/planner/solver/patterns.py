"""Lists every way to fill a node. If there are few, an integer program over them is exact."""

import numpy as np

from webhook.planner.solver.problem import Load, Problem

# This many steps take about a fifth of a second, and give HiGHS at most a few thousand loads.
_MAX_STEPS = 40_000
# If more items than this can go on one node, the steps always run out. This limit also bounds the
# depth of the recursion.
_MAX_ITEMS = 200


class _TooMany(Exception):
    pass


def all_loads(problem: Problem) -> list[Load] | None:
    """The loads to which nothing can be added, or None if there are too many to list."""
    lister = _Lister(problem)
    try:
        for bin_ in problem.bins.tolist():
            lister.list_bin(bin_)
    except _TooMany:
        return None
    return list(lister.cheapest.values())


class _Lister:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._size: list[list[int]] = problem.size.tolist()
        self._clashes = [set(np.flatnonzero(row).tolist()) for row in problem.clash]
        self._steps = 0
        self.cheapest: dict[tuple[tuple[int, int], ...], Load] = {}

    def list_bin(self, bin_: int) -> None:
        self._bin = bin_
        self._limit: list[int] = self._problem.limit[bin_].tolist()
        self._items = [item for item, limit in enumerate(self._limit) if limit]
        if len(self._items) > _MAX_ITEMS:
            raise _TooMany
        self._extend(0, {}, self._problem.room[bin_].tolist())

    def _extend(self, position: int, held: dict[int, int], free: list[int]) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _TooMany
        if position == len(self._items):
            if held and not any(self._more(item, held, free) for item in self._items):
                self._keep(Load(self._bin, tuple(held.items())))
            return
        item = self._items[position]
        most = self._more(item, held, free)
        # Taking fewer of the last item only leaves room that nothing will use.
        least = most if position == len(self._items) - 1 else 0
        for count in range(most, least - 1, -1):
            rest = [room - count * need for room, need in zip(free, self._size[item], strict=True)]
            self._extend(position + 1, held | {item: count} if count else held, rest)

    def _more(self, item: int, held: dict[int, int], free: list[int]) -> int:
        if not self._clashes[item].isdisjoint(held):
            return 0
        fits = (room // need for room, need in zip(free, self._size[item], strict=True) if need)
        return min((self._limit[item] - held.get(item, 0), *fits))

    def _keep(self, load: Load) -> None:
        rival = self.cheapest.setdefault(load.items, load)
        if self._problem.price[load.bin] < self._problem.price[rival.bin]:
            self.cheapest[load.items] = load
