"""How many more pods of one kind each cell of a layout takes, once those on their way have landed.

A pod on its way has a domain but no node yet. So this is counted by cell, where `evaluate` counts
by node.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.memo import Memo
from webhook.api.requests import Amounts, Demand
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.tally import NODE_NAME, Arrival
from webhook.scheduling import Evaluation, node_selection
from webhook.scheduling.limits import PolicyLimits, limits_on
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED, WHOLE_CLUSTER, Allowance

# A count is reused until it could be wrong by this share of the tightest cell's room.
_DRIFT = 1 / 8
# In cells, for each layout: a few hundred shapes over zones, or one over hostnames.
_REMEMBERED = 2000


class _SlotCount(NamedTuple):
    version: int
    slots: Counts
    most_on_a_node: int


class CellRoom:
    def __init__(self, keys: tuple[str, ...], cell_of_row: Counts, cells: int) -> None:
        self._keys, self._cell_of_row, self._cells = keys, cell_of_row, cells
        # The rows in the order of their cells, and where each cell that has any begins.
        self._by_cell = np.argsort(cell_of_row)[: np.count_nonzero(cell_of_row < cells)]
        self._starts = np.unique(cell_of_row[self._by_cell], return_index=True)[1]
        self._counts: Memo[tuple[Demand, PolicyLimits], _SlotCount] = Memo(_REMEMBERED)
        self._aims: Memo[Pairs, int | Counts | None] = Memo(_REMEMBERED)
        self._reached: Memo[tuple[str, Pairs], int | Counts] = Memo(_REMEMBERED)

    def anywhere(self, evaluation: Evaluation) -> Counts:
        """Room by resources, for a pod that may use any node of a cell. It may be negative.

        Counting takes a pass over every node, which in a large cluster is seldom needed. Each pod
        bound since the last count took at most one node's slots. While that cannot have filled any
        cell, the last count still says which cells have room.
        """
        view, pod = evaluation.view, evaluation.pod
        key, version = (pod.demand, limits_on(view, pod)), view.nodes.version
        if count := self._counts.get(key):
            free = self._less_arriving(evaluation, count.slots)
            doubt = (version - count.version) * count.most_on_a_node
            if version == count.version or (len(free) and doubt < _DRIFT * free[free.argmin()]):
                return free
        per_node = evaluation.slots()
        fresh = _SlotCount(version, self._added_up(per_node), int(per_node.max()))
        self._counts.keep(key, fresh, 0 if count else self._cells + 1)
        return self._less_arriving(evaluation, fresh.slots)

    def on(self, evaluation: Evaluation, slots: Counts) -> Counts:
        """The same for a pod that may use only these slots."""
        return self._less_arriving(evaluation, self._added_up(slots))

    def under(self, evaluation: Evaluation, usable: Mask) -> Counts:
        """Room by the pod's allowances, on these nodes."""
        nodes, room = evaluation.view.nodes, np.full(self._cells, UNLIMITED)
        unconfirmed = evaluation.view.reservations.in_doubt_like(evaluation.pod)
        for allowance in _merged(evaluation.allowances()):
            places = self._places(nodes, allowance, usable)
            rivals = allowance.rivals
            if unconfirmed and allowance.is_used_up:  # Siblings count even when they are overdue.
                identity = evaluation.pod.identity
                overdue = {
                    k: n * allowance.need for k, n in unconfirmed.items() if k[0] is identity
                }
                rivals = overdue | dict(rivals)
            for destination, taken in _by_destination(rivals).items():
                places[self._cells_near(nodes, allowance.key, destination)] += (
                    -taken // allowance.need
                )
            # A pod that leaves the allowance as it is needs one place, and so do all its siblings.
            np.minimum(room, places if allowance.is_used_up else places * UNLIMITED, out=room)
        return room

    def taken_by_unpinned(self, evaluation: Evaluation) -> int:
        """The slots that pods on their way to no particular cell could take from any one."""
        requests, nodes = evaluation.pod.demand.requests, evaluation.view.nodes
        taken = 0
        for destination, totals in evaluation.view.pods.holdings.requests.items():
            if self._aimed_at(nodes, destination) is None:
                taken += _slots(requests, totals)
        return taken

    def _added_up(self, per_node: Counts | Mask) -> Counts:
        totals = np.zeros(self._cells, np.int64)
        with_nodes = totals[: len(self._starts)]
        np.add.reduceat(per_node.take(self._by_cell), self._starts, dtype=np.int64, out=with_nodes)
        return np.minimum(totals, 1 << 20)

    def _less_arriving(self, evaluation: Evaluation, slots: Counts) -> Counts:
        view, pod, free = evaluation.view, evaluation.pod, slots.copy()
        for destination, totals in view.pods.holdings.requests.items():
            if (cells := self._aimed_at(view.nodes, destination)) is not None:
                free[cells] -= _slots(pod.demand.requests, totals)
        for (_, _, destination), pods in view.reservations.in_doubt_like(pod).items():
            if (cells := self._aimed_at(view.nodes, destination)) is not None:
                free[cells] -= pods
        return free

    def _places(self, nodes: NodeTable, allowance: Allowance, usable: Mask) -> Counts:
        """What is left in each cell's usable domains, each domain counted once."""
        left = allowance.left * usable
        if allowance.key == EACH_NODE:
            return self._added_up(left)
        places = np.zeros(self._cells + 1, np.int64)
        if allowance.key in self._keys or allowance.key == WHOLE_CLUSTER:  # One domain a cell.
            places[self._cell_of_row[usable]] = left[usable]
            return places[:-1]
        rows, domains = np.flatnonzero(left), allowance.domains(nodes)
        pairs = self._cell_of_row[rows] * (domains.max() + 1) + domains[rows]
        rows = rows[np.unique(pairs, return_index=True)[1]]
        np.add.at(places, self._cell_of_row[rows], np.where(domains[rows], left[rows], 1 << 20))
        return places[:-1]

    def _aimed_at(self, nodes: NodeTable, destination: Pairs) -> int | Counts | None:
        """The cells that a pod on its way may land in. None if it names no cell and no node."""
        try:
            return self._aims[destination]
        except KeyError:
            is_aimed = any(key in (*self._keys, NODE_NAME) for key, _ in destination)
            cells = self._cells_near(nodes, EACH_NODE, destination) if is_aimed else None
            return self._aims.keep(destination, cells)

    def _cells_near(self, nodes: NodeTable, key: str, destination: Pairs) -> int | Counts:
        """The cells that share a domain of `key` with some node that a pod may land on."""
        if (known := self._reached.get((key, destination))) is not None:
            return known
        rows = node_selection.reached_by(nodes, () if key == WHOLE_CLUSTER else destination)
        if key not in (EACH_NODE, WHOLE_CLUSTER):
            rows = node_selection.beside(nodes, key, rows)
        cells = np.unique(self._cell_of_row[rows])
        cells = cells[cells < self._cells]
        # One cell is the rule, and a plain index is several times faster than an array of one.
        return self._reached.keep((key, destination), int(cells[0]) if len(cells) == 1 else cells)


def _slots(requests: Amounts, totals: Amounts) -> int:
    """Pods of other shapes are taken to use as many slots as their largest request covers."""
    taken = 0
    for resource, amount in requests.items():
        if totals.get(resource, 0) > taken * amount:
            taken = -(-totals[resource] // amount)
    return min(taken, UNLIMITED)


def _by_destination(arrivals: Mapping[Arrival, int]) -> dict[Pairs, int]:
    counts: dict[Pairs, int] = {}
    for (_, _, destination), count in arrivals.items():
        counts[destination] = counts.get(destination, 0) + count
    return counts


def _merged(allowances: list[Allowance]) -> list[Allowance]:
    """A rival for a port and a rival by anti-affinity may take two nodes: they count together."""
    exclusive = [
        each for each in allowances if each.key == EACH_NODE and each.left.dtype == np.bool_
    ]
    if len(exclusive) < 2:
        return allowances
    rivals = {arrival: n for each in exclusive for arrival, n in each.rivals.items()}
    is_used_up = any(each.is_used_up for each in exclusive)
    others = [each for each in allowances if not any(each is one for one in exclusive)]
    return [exclusive[0]._replace(rivals=rivals, is_used_up=is_used_up), *others]
