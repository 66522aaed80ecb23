"""How many more pods of one kind each cell of a layout takes, once those on their way have landed.

A pod on its way has a domain but no node yet. So this module counts room by cell, whereas
`evaluate` counts by node.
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
from webhook.scheduling import Evaluation, evaluate, node_selection
from webhook.scheduling.limits import PolicyLimits, limits_on
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED, WHOLE_CLUSTER, Allowance, TakenNodes

# A count is reused until it could be wrong by this share of the tightest cell's room.
_DRIFT = 1 / 8
# How many cells' counts each layout caches. That is enough for a few hundred pod sizes over zones,
# or for one size over hostnames.
_REMEMBERED = 2000


class _SlotCount(NamedTuple):
    version: int
    slots: list[int]
    most_on_a_node: int
    ample_for: float  # The count stays within _DRIFT until this many more pods of any size land.


class CellRoom:
    def __init__(self, keys: tuple[str, ...], cell_of_row: Counts, cells: int) -> None:
        self._keys, self._cell_of_row, self._cells = keys, cell_of_row, cells
        # The node rows sorted by cell, and the position at which each cell with nodes begins.
        self._by_cell = np.argsort(cell_of_row)[: np.count_nonzero(cell_of_row < cells)]
        self._starts = np.unique(cell_of_row[self._by_cell], return_index=True)[1]
        self._counts: Memo[tuple[Demand, PolicyLimits], _SlotCount] = Memo(_REMEMBERED)
        # Pods may be on their way to every cell at once.
        self._aims: Memo[Pairs, list[int] | None] = Memo(_REMEMBERED + cells)
        self._reached: Memo[tuple[str, Pairs], list[int]] = Memo(_REMEMBERED + cells)

    def anywhere(self, evaluation: Evaluation, *, exactly: bool) -> list[int]:
        """Room by resources, for a pod that may use any node of a cell. It may be negative.

        Unless `exactly` is set, the pods on their way are left out if they are too few to matter.
        """
        view, pod = evaluation.view, evaluation.pod
        if not exactly and (count := self._counts.get((pod.demand, limits_on(view, pod)))):
            since = view.nodes.version - count.version + view.pods.held_resources.arriving
            if since + sum(view.reservations.in_doubt_like(pod).values()) < count.ample_for:
                return count.slots
        return self._recent(evaluation)[0]

    def on(self, evaluation: Evaluation, slots: Counts) -> list[int]:
        """Room by resources, for a pod that may use only these slots."""
        return self._less_arriving(evaluation, self._added_up(slots).tolist())

    def to_spare(self, evaluation: Evaluation) -> tuple[list[int], list[int]] | None:
        """A lower bound on what `on` and `under` give, if competing pods only take single nodes.

        Returns None unless the competing pods are so few that it does not matter which cells they
        are in.
        """
        view, lost, is_used_up = evaluation.view, 0, False
        overdue = sum(view.reservations.in_doubt_like(evaluation.pod).values())
        for allowance in evaluation.allowances():
            if not isinstance(allowance.places, TakenNodes):
                return None
            lost += len(allowance.places.rows) + sum(allowance.competitors.values())
            is_used_up |= allowance.is_used_up
        free, most = self._recent(evaluation)
        # Not all overdue pods compete with this one, and they are already subtracted from `free`.
        if (lost + overdue) * most >= _DRIFT * self.least(free):
            return None
        free = [slots - lost * most for slots in free]
        return free, [slots // most - overdue for slots in free] if is_used_up else free

    def under(self, evaluation: Evaluation, usable: Mask) -> Counts:
        """Room by the pod's allowances, on these nodes."""
        nodes, room = evaluation.view.nodes, np.full(self._cells, UNLIMITED)
        unconfirmed = evaluation.view.reservations.in_doubt_like(evaluation.pod)
        for allowance in _merged(evaluation.allowances()):
            places = self._places(nodes, allowance, usable)
            competitors = allowance.competitors
            if unconfirmed and allowance.is_used_up:  # Siblings count even when they are overdue.
                identity = evaluation.pod.identity
                overdue = {
                    k: n * allowance.need for k, n in unconfirmed.items() if k[0] is identity
                }
                competitors = overdue | dict(competitors)
            for destination, taken in _by_destination(competitors).items():
                places[self._cells_near(nodes, allowance.key, destination)] += (
                    -taken // allowance.need
                )
            # If the pod does not use the allowance up, one place is enough for it and for all its
            # siblings.
            np.minimum(room, places if allowance.is_used_up else places * UNLIMITED, out=room)
        return room

    def least(self, room: list[int]) -> int:
        """The room of the tightest cell that has nodes."""
        return min(room[: len(self._starts)], default=0)

    def taken_by_unpinned(self, evaluation: Evaluation) -> int:
        """The slots that pods on their way to no particular cell could take from any one."""
        requests, nodes = evaluation.pod.demand.requests, evaluation.view.nodes
        taken = 0
        for destination, totals in evaluation.view.pods.held_resources.requests.items():
            is_aimed = self._aimed_at(nodes, destination) is not None
            if not is_aimed and self._cells_near(nodes, EACH_NODE, destination):
                taken += _slots(requests, totals)
        return taken

    def taken_by_refused(self, evaluation: Evaluation, cell: int) -> int:
        """The slots that unschedulable pods could take from a cell in which they now fit."""
        view, taken = evaluation.view, 0
        for pod, count in view.pods.held_resources.refused.items():
            if (self._cell_of_row[evaluate(view, pod).passing()] == cell).any():
                taken += count * _slots(evaluation.pod.demand.requests, pod.demand.requests)
        return taken

    def _recent(self, evaluation: Evaluation) -> tuple[list[int], int]:
        """The free slots of each cell, and the most that one node has.

        Counting takes a pass over every node, which in a large cluster is seldom needed. Each pod
        bound since the last count took at most one node's slots. As long as those pods cannot have
        filled any cell, the last count still says which cells have room.
        """
        view, pod = evaluation.view, evaluation.pod
        key, version = (pod.demand, limits_on(view, pod)), view.nodes.version
        if count := self._counts.get(key):
            free = self._less_arriving(evaluation, count.slots)
            doubt = (version - count.version) * count.most_on_a_node
            if version == count.version or doubt < _DRIFT * self.least(free):
                return free, count.most_on_a_node
        per_node = evaluation.slots()
        slots, most = self._added_up(per_node).tolist(), int(per_node.max())
        fresh = _SlotCount(version, slots, most, _DRIFT * self.least(slots) / max(most, 1))
        self._counts.keep(key, fresh, 0 if count else self._cells + 1)
        return self._less_arriving(evaluation, fresh.slots), fresh.most_on_a_node

    def _added_up(self, per_node: Counts | Mask) -> Counts:
        totals = np.zeros(self._cells, np.int64)
        with_nodes = totals[: len(self._starts)]
        np.add.reduceat(per_node.take(self._by_cell), self._starts, dtype=np.int64, out=with_nodes)
        return np.minimum(totals, 1 << 20)

    def _less_arriving(self, evaluation: Evaluation, slots: list[int]) -> list[int]:
        view, pod, free = evaluation.view, evaluation.pod, slots.copy()
        for destination, totals in view.pods.held_resources.requests.items():
            if cells := self._aimed_at(view.nodes, destination):
                taken = _slots(pod.demand.requests, totals)
                for cell in cells:
                    free[cell] -= taken
        for arrival, taken in view.reservations.in_doubt_like(pod).items():
            for cell in self._aimed_at(view.nodes, arrival.destination) or ():
                free[cell] -= taken
        return free

    def _places(self, nodes: NodeTable, allowance: Allowance, usable: Mask) -> Counts:
        """What is left of an allowance in each cell, with each usable domain counted once."""
        left = allowance.left * usable
        if allowance.key == EACH_NODE:
            return self._added_up(left)
        places = np.zeros(self._cells + 1, np.int64)
        # Each cell has one domain.
        if allowance.key in self._keys or allowance.key == WHOLE_CLUSTER:
            places[self._cell_of_row[usable]] = left[usable]
            return places[:-1]
        rows, domains = np.flatnonzero(left), allowance.domains(nodes)
        pairs = self._cell_of_row[rows] * (domains.max() + 1) + domains[rows]
        rows = rows[np.unique(pairs, return_index=True)[1]]
        np.add.at(places, self._cell_of_row[rows], np.where(domains[rows], left[rows], 1 << 20))
        return places[:-1]

    def _aimed_at(self, nodes: NodeTable, destination: Pairs) -> list[int] | None:
        """The cells that a pod on its way may land in, or None if it names no cell and no node."""
        try:
            return self._aims[destination]
        except KeyError:
            is_aimed = any(key in (*self._keys, NODE_NAME) for key, _ in destination)
            cells = self._cells_near(nodes, EACH_NODE, destination) if is_aimed else None
            return self._aims.keep(destination, cells)

    def _cells_near(self, nodes: NodeTable, key: str, destination: Pairs) -> list[int]:
        """The cells that share a domain of `key` with some node that a pod may land on."""
        if (known := self._reached.get((key, destination))) is not None:
            return known
        rows = node_selection.reached_by(nodes, () if key == WHOLE_CLUSTER else destination)
        if key not in (EACH_NODE, WHOLE_CLUSTER):
            rows = node_selection.beside(nodes, key, rows)
        cells = np.unique(self._cell_of_row[rows])
        return self._reached.keep((key, destination), cells[cells < self._cells].tolist())


def _slots(requests: Amounts, totals: Amounts) -> int:
    """How many slots of size `requests` the `totals` take, by the resource that takes the most."""
    taken = 0
    for resource, amount in requests.items():
        if totals.get(resource, 0) > taken * amount:
            taken = -(-totals[resource] // amount)
    return min(taken, UNLIMITED)


def _by_destination(arrivals: Mapping[Arrival, int]) -> dict[Pairs, int]:
    """A pod counts where it prefers to go, or a few such pods would make every small cell full."""
    counts: dict[Pairs, int] = {}
    for arrival, count in arrivals.items():
        destination = arrival.destination + arrival.preferred
        counts[destination] = counts.get(destination, 0) + count
    return counts


def _merged(allowances: list[Allowance]) -> list[Allowance]:
    """Merge the allowances that each take a whole node, so that their competitors add up.

    A pod that competes for a port and a pod that competes by anti-affinity may take two nodes.
    """
    exclusive = [each for each in allowances if each.is_whole_node]
    if len(exclusive) < 2:
        return allowances
    competitors = {arrival: n for each in exclusive for arrival, n in each.competitors.items()}
    is_used_up = any(each.is_used_up for each in exclusive)
    others = [each for each in allowances if not any(each is one for one in exclusive)]
    return [exclusive[0]._replace(competitors=competitors, is_used_up=is_used_up), *others]
