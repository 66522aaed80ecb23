"""The room that is certain to be left for a batch, wherever competing pods land."""

from collections.abc import Collection
from functools import reduce
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from webhook.api.memo import Memo
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.competitors import CompetingPods
from webhook.reports.whatif.crowding import Contention, Floats, slots_taken
from webhook.reports.whatif.displacement import PodBatch
from webhook.scheduling import Evaluation
from webhook.scheduling.limits import limits_on
from webhook.scheduling.resources import Bound, BoundKind
from webhook.scheduling.verdicts import UNLIMITED

# The size of the cache in node rows, each of about 50 bytes.
_REMEMBERED = 1_000_000


class Cell(NamedTuple):
    """Nodes that share a value of each key."""

    rows: Counts
    slots: int  # The slots if no other pod competes.
    sure: int


class Assumptions(NamedTuple):
    """What is assumed about the pods that a batch competes with."""

    preempting: bool = False  # Pods of lower priority make way for the batch.
    spared: tuple[PodBatch, ...] = ()  # These batches are not counted as competitors.


class _Shape(NamedTuple):
    """What all batches of one size and reach have in common."""

    key: object
    bounds: list[Bound]
    slots: Counts
    at_risk: int  # A quick count of the slots that all competing pods together could take.
    cells: dict[tuple[tuple[str, ...], int], list[Cell]]


class SureRoom:
    def __init__(self, view: ClusterView, competitors: CompetingPods) -> None:
        self._view, self._competitors = view, competitors
        self._shapes: Memo[object, _Shape] = Memo(_REMEMBERED)
        self._losses: Memo[object, tuple[int, Counts]] = Memo(_REMEMBERED)
        self._columns: dict[tuple[BoundKind, str], Counts] = {}
        self._rows: dict[tuple[str, ...], list[Counts]] = {}

    def slots(self, batch: PodBatch, evaluation: Evaluation, assumptions: Assumptions) -> Counts:
        """The slots by resources alone, on the nodes that the batch may use. Never write to it."""
        return self._shape(batch, evaluation, assumptions).slots

    def cells(
        self,
        batch: PodBatch,
        evaluation: Evaluation,
        assumptions: Assumptions,
        slots: Counts,
        keys: tuple[str, ...],
        enough: int,
    ) -> list[Cell]:
        """The cells that have some of these slots.

        Once a cell has `enough` certain slots, it is not counted more exactly. Most batches have
        plenty, and one quick count shows that for all batches of their shape.
        """
        shape = self._shape(batch, evaluation, assumptions)
        most = 0 if slots is shape.slots else int(slots.max())
        if (keys, most) not in shape.cells:
            capped = np.minimum(shape.slots, most) if most else shape.slots
            shared = Assumptions(assumptions.preempting)
            found = (self._cell(batch, shape, shared, capped, r, keys) for r in self._split(keys))
            shape.cells[keys, most] = [cell for cell in found if cell.slots]
        cells = []
        for cell in shape.cells[keys, most]:
            if slots is not shape.slots:
                own = int(slots[cell.rows].sum())
                cell = Cell(cell.rows, own, max(cell.sure - (cell.slots - own), 0))
            if cell.sure < min(enough, cell.slots):
                alone = assumptions._replace(spared=(batch, *assumptions.spared))
                precise = shape._replace(at_risk=UNLIMITED)
                cell = self._cell(batch, precise, alone, slots, cell.rows, keys)
            if cell.slots:
                cells.append(cell)
        return cells

    def on_each_node(
        self, batch: PodBatch, evaluation: Evaluation, assumptions: Assumptions, slots: Counts
    ) -> Counts:
        """The slots that each node keeps even if every competing pod goes there."""
        sure, rows = slots.copy(), np.flatnonzero(slots)
        if len(rows):
            alone = assumptions._replace(spared=(batch, *assumptions.spared))
            shape = self._shape(batch, evaluation, assumptions)
            sure[rows] -= self._taken(batch, shape, alone, slots, rows, ())[1]
        return sure

    def _cell(
        self,
        batch: PodBatch,
        shape: _Shape,
        assumptions: Assumptions,
        slots: Counts,
        rows: Counts,
        keys: Collection[str],
    ) -> Cell:
        rows = rows[slots[rows] > 0]
        total = int(slots[rows].sum())
        taken = shape.at_risk
        if 2 * taken > total:  # The quick count is too coarse.
            taken = self._taken(batch, shape, assumptions, slots, rows, keys)[0] if total else 0
        return Cell(rows, total, total - taken)

    def _taken(
        self,
        batch: PodBatch,
        shape: _Shape,
        assumptions: Assumptions,
        slots: Counts,
        rows: Counts,
        keys: Collection[str],
    ) -> tuple[int, Counts]:
        competitors = self._competitors
        pods: Floats = competitors.on(rows, keys)
        spared = [competitors.index[each] for each in assumptions.spared]
        # Two batches of one shape and size have the same competitors, once each leaves itself out.
        left_out = [pods[at] if at == competitors.index[batch] else -1 - at for at in spared]
        nodes = blake2b(rows.tobytes() + slots[rows].tobytes()).digest()  # It keeps the key small.
        key = shape.key, nodes, tuple(keys), *left_out
        if known := self._losses.get(key):
            return known
        pods[spared] = 0
        if assumptions.preempting:
            pods[competitors.priority < batch.pods[0].placement.priority] = 0
        contentions = [Contention(b.need, b.left[rows], competitors.asked(b)) for b in shape.bounds]
        for bound, (_, left, asked) in zip(shape.bounds, contentions, strict=True):
            # Leave out the pods that are too large for all these nodes.
            if bound.rule is BoundKind.REQUESTS:
                pods[(asked > left.max()) & ~competitors.may_preempt] = 0
        return self._losses.keep(key, slots_taken(slots[rows], contentions, pods), len(rows))

    def _shape(self, batch: PodBatch, evaluation: Evaluation, assumptions: Assumptions) -> _Shape:
        pod, reach = evaluation.pod, self._competitors.reach(batch)
        priority = pod.placement.priority if assumptions.preempting else None
        key = pod.demand, limits_on(self._view, pod), id(reach), priority
        if shape := self._shapes.get(key):
            return shape
        bounds = [self._freed(self._shared(each), priority) for each in evaluation.bounds()]
        worth = reduce(
            np.maximum, (-(-self._competitors.asked(each) // each.need) for each in bounds)
        )
        shape = _Shape(key, bounds, _slots(bounds, reach), int(self._competitors.most @ worth), {})
        return self._shapes.keep(key, shape, len(reach))

    def _shared(self, bound: Bound) -> Bound:
        """Most shapes have the same room left, and so keep one column between them."""
        column = self._columns.setdefault((bound.rule, bound.resource), bound.left)
        return bound._replace(left=column) if np.array_equal(column, bound.left) else bound

    def _freed(self, bound: Bound, priority: int | None) -> Bound:
        if priority is None or bound.rule is BoundKind.LIMIT_RATIO:
            return bound
        held = self._view.nodes.by_priority.items()
        lower = (on for (level, name), on in held if name == bound.resource and level < priority)
        return bound._replace(left=sum(lower, bound.left))

    def _split(self, keys: tuple[str, ...]) -> list[Counts]:
        if keys not in self._rows:
            nodes = self._view.nodes
            parts = [np.flatnonzero(nodes.present)]
            for key in keys:
                codes = nodes.label(key).codes
                parts = [p[codes[p] == code] for p in parts for code in np.unique(codes[p])]
            self._rows[keys] = parts
        return self._rows[keys]


def _slots(bounds: list[Bound], reach: Mask) -> Counts:
    slots: Counts = np.maximum(reduce(np.minimum, (b.left // b.need for b in bounds)), 0) * reach
    return slots
