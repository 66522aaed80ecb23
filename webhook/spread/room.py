"""How many more pods of one shape each cell of a layout has room for."""

from typing import NamedTuple

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.memo import Memo
from webhook.api.requests import Demand
from webhook.api.selectors import EVERYTHING, NodeTerm
from webhook.cluster.columns import Counts
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.pods import NODE_NAME
from webhook.cluster.view import ClusterView
from webhook.scheduling import masks, room
from webhook.scheduling.limits import PolicyLimits, limits_on

# A count is reused until it could be wrong by this share of the tightest cell's room.
_DRIFT = 1 / 8
# In cells, for each layout: a few hundred shapes over zones, or one over hostnames.
_REMEMBERED = 2000


class _Count(NamedTuple):
    version: int
    slots: Counts
    most_on_a_node: int


class CellRoom:
    """Counting takes a pass over every node, which in a large cluster is seldom needed.

    Each pod bound since the last count took at most one node's slots. While that cannot have
    filled any cell, the last count still says which cells have room.
    """

    def __init__(self, keys: tuple[str, ...], cell_of_row: Counts, cells: int) -> None:
        self._keys, self._cell_of_row, self._cells = keys, cell_of_row, cells
        self._counts: Memo[tuple[Demand, PolicyLimits], _Count] = Memo(_REMEMBERED)
        self._reached: Memo[Pairs, int | Counts | None] = Memo(_REMEMBERED)

    def after_inbound(self, view: ClusterView, pod: PodRecord) -> Counts:
        """What is left once the pods on their way have landed. It may be negative."""
        key, version = (pod.demand, limits_on(view, pod)), view.nodes.version
        if count := self._counts.get(key):
            free = self._less_inbound(view, pod.demand, count.slots)
            doubt = (version - count.version) * count.most_on_a_node
            if version == count.version or (len(free) and doubt < _DRIFT * free[free.argmin()]):
                return free
        per_node = room.slots(view, pod)
        slots = np.bincount(self._cell_of_row, per_node, self._cells + 1)[:-1]
        fresh = _Count(version, slots.clip(max=2**53).astype(np.int64), int(per_node.max()))
        self._counts.keep(key, fresh, 0 if count else self._cells + 1)
        return self._less_inbound(view, pod.demand, fresh.slots)

    def _less_inbound(self, view: ClusterView, demand: Demand, slots: Counts) -> Counts:
        """Pods of other shapes are taken to use as many slots as their largest request covers."""
        free = slots.copy()
        for selector, totals in view.pods.inbound.items():
            if (reached := self._reached_by(view, selector)) is not None:
                taken = 0
                for resource, amount in demand.requests.items():
                    if totals.get(resource, 0) > taken * amount:
                        taken = -(-totals[resource] // amount)
                free[reached] -= min(taken, 2**40)
        return free

    def _reached_by(self, view: ClusterView, selector: Pairs) -> int | Counts | None:
        """The cells that a pod with this node selector may land in; None if it names no domain."""
        if selector in self._reached:
            return self._reached[selector]
        wanted = EVERYTHING.requiring(dict(selector))
        if selector[0][0] == NODE_NAME:
            rows = masks.in_any(view.nodes, (NodeTerm(EVERYTHING, wanted),))
        elif any(key in self._keys for key, _ in selector):
            rows = masks.labelled(view.nodes, wanted)
        else:
            return self._reached.keep(selector, None)
        cells = np.unique(self._cell_of_row[rows])
        cells = cells[cells < self._cells]
        # One cell is the rule, and a plain index is several times faster than an array of one.
        return self._reached.keep(selector, int(cells[0]) if len(cells) == 1 else cells)
