"""How many pods of one batch get a node in every scheduling order.

A pod stays Pending only if each node is full or closed to it by a rule. So the count follows from
the room that no other batch can take, and from how many pods each rule lets into each domain.
"""

from collections.abc import Iterable
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from webhook.cluster.columns import Counts, Mask
from webhook.reports.whatif.batch_rules import BatchRules
from webhook.reports.whatif.competitors import CompetingPods
from webhook.reports.whatif.displacement import PodBatch
from webhook.reports.whatif.sure_room import Assumptions, Cell, SureRoom
from webhook.scheduling import evaluate, node_selection, skew
from webhook.scheduling.pod_affinity import AffinityMatch
from webhook.scheduling.skew import SkewCheck
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED, WHOLE_CLUSTER, Allowance


class _DomainLimit(NamedTuple):
    """One rule's limit on how many pods a domain takes."""

    key: str
    of_row: Counts  # Each row's index into the limits.
    limits: Counts | SkewCheck  # The limits of a spread constraint rise with its minimum.

    def caps(self, cells: list[Cell], is_only_rule: bool) -> list[int]:
        homes, limits = [self.of_row.item(cell.rows.item(0)) for cell in cells], self.limits
        if isinstance(limits, SkewCheck):
            sure = [0] * (len(limits.counts) + 1)
            for home, cell in zip(homes, cells, strict=True):
                sure[home] += cell.sure * is_only_rule
            limits = limits.open_in_each(np.array(sure[:-1], np.int64))
        return [limits.item(home) if home < len(limits) else 0 for home in homes]


def _by_node(check: SkewCheck, room: Counts | None = None) -> Counts:
    """How many pods the constraint lets into each node's domain, once the nodes fill `room`."""
    of_row, size = check.domains.of_row, len(check.counts) + 1
    by_domain = 0 if room is None else np.bincount(of_row, room, size)[:-1].astype(np.int64)
    return np.append(check.open_in_each(by_domain), 0)[of_row]


class Guarantee:
    def __init__(
        self,
        batch_rules: BatchRules,
        competitors: CompetingPods,
        room: SureRoom,
        assumptions: Assumptions,
    ) -> None:
        self._batch_rules, self._batch, self._competitors = (
            batch_rules,
            batch_rules.batch,
            competitors,
        )
        self._room, self._assumptions, self._size = room, assumptions, batch_rules.size
        self._evaluation = evaluation = evaluate(competitors.view, self._batch.pods[0])
        self._slots = room.slots(self._batch, evaluation, assumptions)
        self._domain_limits: list[_DomainLimit] = []
        self._nodes_taken = 0  # Nodes taken by pods that keep this batch off their node.
        self._slots_taken = 0  # Slots taken by pods that need the same attach slots or devices.
        self._places_taken = 0  # Places in a domain that other batches' pods use up.
        # The order of this batch's pods, or of another's, changes the count.
        self._order_matters = False
        self._may_be_shut_out = False
        self.counted_batches: set[PodBatch] = set()  # Other batches that its constraints count.
        self.affinity_targets: set[PodBatch] = set()  # Other batches that it must run beside.

        for allowance in evaluation.allowances():
            self._allow(allowance)
        # The first pod chooses the domain for all of them.
        if evaluation.devices.first_picks and self._size > 1:
            self._may_be_shut_out = self._order_matters = True
        if batch_rules.result.found_no_room and self._slots.any():
            self._order_matters = True
        self._spread()
        self.beside_targets = 0  # How many pods land once one of those batches has a pod on a node.
        if affinity_match := evaluation.affinity_match():
            self._apply_affinity(affinity_match)

        cells = self._cells()
        self.is_roomy = all(cell.sure >= self._size for cell in cells) and bool(cells)
        is_undisturbed = all(cell.sure >= min(cell.slots, self._size) for cell in cells)
        # If the count is exact, every order gives what the likely order gave.
        self.is_exact = is_undisturbed and not (self._order_matters or self._has_dead_ends(cells))
        self._known_cells = cells
        if batch_rules.pinned_counts and 0 < self.pods < self._size:
            # Under weights, a domain that lacks room may be sent more pods than in this order.
            self.pods, self.is_exact = 0, False

    @cached_property
    def pods(self) -> int:
        """How many pods get a node for certain, whatever the likely order gave."""
        if self._may_be_shut_out or not (cells := self._known_cells):
            return 0
        if not self._domain_limits:
            return max(0, min(self._size, cells[0].sure - self._places_taken))
        by_rule = [each.caps(cells, len(self._domain_limits) == 1) for each in self._domain_limits]
        capped = [(cell, min(caps)) for cell, *caps in zip(cells, *by_rule, strict=True)]
        capped = [(cell, cap) for cell, cap in capped if cap]
        # Either every open cell fills, or some cell still has room and is at its cap.
        each_adds = len(self._keys) <= 1
        base = sum(min(cell.sure, cap) for cell, cap in capped) if each_adds else 0
        at_a_cap = min(
            (
                base + cap - min(cell.sure, cap) * each_adds
                for cell, cap in capped
                if cell.slots > cap
            ),
            default=UNLIMITED,
        )
        if base - self._places_taken < self._size:
            base = max(base, min(at_a_cap, self._sure_in([cell for cell, _ in capped])))
        return max(0, min(self._size, base - self._places_taken))

    @property
    def _keys(self) -> tuple[str, ...]:
        return tuple(sorted({each.key for each in self._domain_limits} - {WHOLE_CLUSTER}))

    def _cells(self, slots: Counts | None = None, keys: tuple[str, ...] = ()) -> list[Cell]:
        if slots is None:
            slots, keys = self._slots, self._keys
        closed = self._slots_taken + (self._nodes_taken and self._nodes_taken * int(slots.max()))
        enough = self._size + closed + self._places_taken
        cells = self._room.cells(
            self._batch, self._evaluation, self._assumptions, slots, keys, enough
        )
        if not closed:
            return cells
        return [c._replace(sure=max(c.sure - self._lost_of(slots[c.rows]), 0)) for c in cells]

    def _lost_of(self, slots: Counts) -> int:
        return self._slots_taken + int(np.sort(slots)[::-1][: self._nodes_taken].sum())

    def _sure_in(self, cells: list[Cell]) -> int:
        """The certain room of several cells together.

        Competing pods cannot be in every cell at once, so this can be more than the cells' sum.
        """
        slots = np.zeros_like(self._slots)
        for cell in cells:
            slots[cell.rows] = self._slots[cell.rows]
        together = sum(cell.sure for cell in self._cells(slots))
        return max(together, sum(cell.sure for cell in cells))

    def _has_dead_ends(self, cells: list[Cell]) -> bool:
        """Whether, under two keys, a pod may land so that no cell is left within both skews."""
        if len(self._keys) < 2:
            return False
        labels = (self._competitors.view.nodes.label(key).codes for key in self._keys)
        every_cell = prod(len({codes[cell.rows[0]] for cell in cells}) for codes in labels)
        return bool(cells) and not (self.is_roomy and len(cells) == every_cell)

    def _limit(self, most: Counts | Mask) -> None:
        self._slots = np.minimum(self._slots, most)

    def _allow(self, allowance: Allowance) -> None:
        left, key, nodes = allowance.left, allowance.key, self._competitors.view.nodes
        if left.dtype != np.bool_:  # The allowance counts volumes or devices.
            others = self._competitors.places_taken(allowance, self._batch)
            is_ample = bool(((left - others).clip(0) >= np.minimum(self._slots, self._size)).all())
            if key == EACH_NODE:
                self._slots_taken += 0 if is_ample else others
            else:
                self._lose_places(0 if is_ample else others)
        elif others := self._pods_near(self._competitors.arriving_as(allowance.competitors), key):
            self._nodes_taken += others * (key == EACH_NODE)
            self._may_be_shut_out |= key != EACH_NODE
            self._order_matters |= key != EACH_NODE
        is_shared = allowance.is_used_up or left.dtype != np.bool_
        if is_shared and key == EACH_NODE:
            self._limit(left)
            return
        self._limit((left > 0) * UNLIMITED)
        if allowance.is_used_up:
            domains = allowance.domains(nodes)
            caps = np.full(domains.max() + 1, UNLIMITED)
            caps[domains[domains > 0]] = left[domains > 0]
            self._domain_limits.append(_DomainLimit(key, domains, caps))

    def _lose_places(self, places: int) -> None:
        self._places_taken += places
        self._order_matters |= places > 0

    def _pods_near(self, batches: Iterable[PodBatch], key: str) -> int:
        """How many pods of other batches may land in a domain that this batch may use."""
        if not (others := [each for each in batches if each is not self._batch]):
            return 0
        competitors, near = self._competitors, self._competitors.reach(self._batch)
        if key != EACH_NODE:
            near = node_selection.beside(competitors.view.nodes, key, near)
        return sum(len(each.pods) for each in others if (competitors.reach(each) & near).any())

    def _spread(self) -> None:
        view, pod, batch_rules = self._competitors.view, self._evaluation.pod, self._batch_rules
        self._domain_limits += (
            _DomainLimit(d.key, d.of_row, pods) for d, pods in batch_rules.pinned_counts
        )
        self._domain_limits += (
            _DomainLimit(c.domains.key, c.domains.of_row, c) for c in batch_rules.kept
        )
        by_node = []
        for check in batch_rules.checks:
            key, (tally, _) = check.constraint.key, skew.tally_of(view, pod, check.constraint)
            counted_batches = self._competitors.arriving_as(tally.unpinned.values()) - {self._batch}
            self.counted_batches |= counted_batches
            others = self._pods_near(counted_batches, key)
            if not check.adds:
                self._limit((check.allows() & (_by_node(check) >= others)) * UNLIMITED)
                self._order_matters |= bool(counted_batches)
                continue
            self._lose_places(others)
            if node_selection.names_each_node(view.nodes, key):
                by_node.append(check)
            else:
                self._domain_limits.append(_DomainLimit(key, check.domains.of_row, check))
        for check in by_node:
            self._spread_by_node(check, is_only_rule=len(by_node) == 1 and not self._domain_limits)
            # A pin changes the scheduler's minimum.
            self._order_matters |= batch_rules.result.is_pinned

    def _spread_by_node(self, check: SkewCheck, is_only_rule: bool) -> None:
        """Treat a constraint on hostnames as a fixed limit for each node, at its lowest value."""
        lowest, highest = _by_node(check), _by_node(check, self._slots)
        is_alone = is_only_rule and not (self._nodes_taken or self._slots_taken)
        if is_alone and (lowest < highest).any():
            arguments = self._batch, self._evaluation, self._assumptions, self._slots
            lowest = _by_node(check, self._room.on_each_node(*arguments))
        self._order_matters |= bool((lowest < np.minimum(highest, self._slots)).any())
        self._limit(lowest)

    def _apply_affinity(self, affinity_match: AffinityMatch) -> None:
        """Apply pod affinity. A pod that follows others can count only on their tightest domain."""
        competitors, pod = self._competitors, self._evaluation.pod
        self.affinity_targets = competitors.followed_by(pod) - {self._batch}
        if affinity_match.is_first or self.affinity_targets:
            self._order_matters = True
            keys = tuple(sorted({term.key for term in pod.placement.affinity}))
            reaches = [competitors.reach(each) for each in self.affinity_targets]
            chosen = np.any([*reaches, (self._slots > 0) & affinity_match.is_first], axis=0)
            if not (self._domain_limits or self._may_be_shut_out) and chosen.any():
                sure = self._sure_in_tightest(keys, chosen) - self._places_taken
                self.beside_targets = max(0, min(self._size, sure))
        self._limit(affinity_match.now * (not affinity_match.is_first) * UNLIMITED)

    def _sure_in_tightest(self, keys: tuple[str, ...], chosen: Mask) -> int:
        nodes = self._competitors.view.nodes
        if any(node_selection.names_each_node(nodes, key) for key in keys):
            arguments = self._batch, self._evaluation, self._assumptions, self._slots
            return (
                0
                if self._nodes_taken or self._slots_taken
                else int(self._room.on_each_node(*arguments)[chosen].min())
            )
        sure = np.zeros(nodes.size, np.int64)
        for cell in self._cells(self._slots, keys):
            same = (nodes.label(key).codes for key in keys)
            sure[np.all([codes == codes[cell.rows[0]] for codes in same], axis=0)] = cell.sure
        return int(sure[chosen].min())
