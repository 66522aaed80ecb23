"""The places that a pod could be pinned to.

A cell combines one domain of each rule, such as the spot nodes of zone a. Choosing a cell therefore
solves several rules together. A layout depends on the nodes and the autoscalers but not on other
pods, so all workloads with the same rules share one layout.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, islice, product
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.objects import Taint
from webhook.api.selectors import HOSTNAME
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Placement
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, evaluate, node_selection, taints
from webhook.scheduling.volumes import NO_STORAGE
from webhook.spread.axes import Axis, axis_of
from webhook.spread.room import CellRoom
from webhook.spread.rules import RuleSet, SpreadRule
from webhook.spread.scale_up_options import ScaleUpOptions, options_for

V = TypeVar("V")

_MAX_EMPTY_CELLS = 1000
# More than any sum of preferred affinity weights, as the scheduler ranks a taint above them.
_TAINT_PENALTY = 100_000


class Layout:
    def __init__(
        self, evaluation: Evaluation, rules: tuple[SpreadRule, ...], options: ScaleUpOptions
    ) -> None:
        nodes, placement = evaluation.view.nodes, evaluation.pod.placement
        storage = evaluation.storage or NO_STORAGE
        self._rules = rules
        self.keys = tuple(dict.fromkeys(rule.key for rule in rules))
        hard_keys = {each.key for each in placement.constraints if each.hard}
        self.is_tied = bool(storage.bound)
        if self.is_tied or HOSTNAME in self.keys:  # No new node changes where such a pod can go.
            options = ScaleUpOptions(shifted=options.shifted)
        self.axes = [axis_of(evaluation, rule, options) for rule in rules]
        eligible = evaluation.eligible() & options.nodes_up(nodes)
        self.usable = eligible & node_selection.having(nodes, hard_keys)
        for axis in self.axes:
            self.usable &= axis.domains.of_row < len(axis.domains.names)
        # Nodes that the pod could use, but that are in no cell.
        self.outside = eligible & ~self.usable

        found, cell_of_usable = _distinct([axis.domains.of_row[self.usable] for axis in self.axes])
        empty = self._empty_cells(found.tolist(), options)
        cells = np.array(found.tolist() + empty, np.int64).reshape(-1, len(rules))
        self.size = len(cells)
        self.has_nodes: Mask = np.arange(self.size) < len(found)
        # For each axis, the index of each cell's domain.
        self.domain_of: list[Counts] = [np.ascontiguousarray(column) for column in cells.T]
        self._order = [
            None if np.array_equal(domain_of, np.arange(len(axis.live))) else domain_of.tolist()
            for axis, domain_of in zip(self.axes, self.domain_of, strict=True)
        ]
        self.of_row: Counts = np.full(nodes.size, self.size)
        self.of_row[self.usable] = cell_of_usable
        self.node_counts: list[int] = np.bincount(cell_of_usable, minlength=self.size).tolist()
        # In a tie, prefer the cells whose domains are part of few other cells. With nodes in a+x,
        # a+y and b+x, a first pod in a+x would leave the second pod no cell that is even on both
        # keys.
        choices = sum(np.bincount(domain_of)[domain_of] for domain_of in self.domain_of)
        preference_rank = (
            self._preference_rank(nodes, placement) * (self.size * len(rules) + 1) + choices
        )
        self.preference_rank: list[int] = preference_rank.tolist()
        self.offers_no_choice = all(len(axis.domains.names) == 1 for axis in self.axes)
        self.room = CellRoom(self.keys, self.of_row, self.size)
        self.everywhere: Mask = np.ones(self.size, np.bool_)
        self._labels: dict[int, Pairs] = {}
        # The cells that have nodes or a declared domain. Only an autoscaler names the others.
        self.is_known: Mask = self.has_nodes.copy()
        for axis, domain_of in zip(self.axes, self.domain_of, strict=True):
            self.is_known |= np.isin(axis.domains.names, axis.declared_empty)[domain_of]
        # With fewer domains than minDomains, the pod's own constraint already makes the autoscaler
        # open more.
        is_short = any(
            rule.constraint.min_domains > 1 and axis.minimum_in_an_outage.is_zero
            for rule, axis in zip(rules, self.axes, strict=True)
        )
        # The cells in which an autoscaler could add a node for the pod.
        self.growing = [
            cell
            for cell in range(self.size if options.growth and not is_short else 0)
            if self._can_grow(self.labels(cell), options)
        ]

    def labels(self, cell: int) -> Pairs:
        if (known := self._labels.get(cell)) is None:
            names = {
                axis.domains.key: axis.domains.names[domain_of[cell]]
                for axis, domain_of in zip(self.axes, self.domain_of, strict=True)
            }
            known = self._labels[cell] = tuple(names.items())
        return known

    @cached_property
    def cells(self) -> DomainMap:
        """The cells as if they were the domains of one key, so that a tally can count by them."""
        return DomainMap("", list(map(str, range(self.size))), self.of_row)

    def cell_named_by(self, selector: Pairs) -> int | None:
        wanted = dict(selector)
        return self._cell_of.get(tuple((key, wanted.get(key)) for key in self.keys))

    @cached_property
    def _cell_of(self) -> dict[object, int]:
        return {self.labels(cell): cell for cell in range(self.size)}

    def by_cell(self, axis: int, by_domain: Sequence[V]) -> Sequence[V]:
        """Turn a value for each domain of one axis into a value for each cell."""
        order = self._order[axis]
        return by_domain if order is None else list(map(by_domain.__getitem__, order))

    def any_node(self, among: Mask) -> Mask:
        return np.bincount(self.of_row[among], minlength=self.size + 1)[:-1] > 0

    def _can_grow(self, labels: Pairs, options: ScaleUpOptions) -> bool:
        """Whether an autoscaler could add a node with these labels.

        Where the autoscaler's objects cannot tell, Ballast trusts the domains that a policy
        declares.
        """
        domain_of = dict(labels)
        believed = [
            rule.key
            for rule, axis in zip(self._rules, self.axes, strict=True)
            if rule.declared
            and (domain_of[rule.key] in axis.empty if options.steers(rule.key) else rule.insists)
        ]
        return options.can_grow(labels, believed)

    def _empty_cells(self, found: list[list[int]], options: ScaleUpOptions) -> list[list[int]]:
        """The cells with no node that a policy declares, or that an autoscaler could open."""
        if not (options.growth or any(axis.empty for axis in self.axes)):
            return []
        by_key = {axis.domains.key: axis for axis in self.axes}
        choices = [list(compress(axis.domains.names, axis.is_live)) for axis in by_key.values()]
        cells, taken = [], set(map(tuple, found))
        for names in islice(product(*choices), _MAX_EMPTY_CELLS):
            name_of = dict(zip(by_key, names, strict=True))
            indexes = [axis.domains.index_of.get(name_of[axis.domains.key]) for axis in self.axes]
            if None in indexes or tuple(indexes) in taken:
                continue
            is_declared = any(name_of[a.domains.key] in a.declared_empty for a in self.axes)
            if is_declared or self._can_grow(tuple(name_of.items()), options):
                cells.append([index or 0 for index in indexes])
        return cells

    def _preference_rank(self, nodes: NodeTable, placement: Placement) -> Counts:
        """Ranks cells by their best node under preferred affinity and PreferNoSchedule taints."""

        def is_avoided(on: tuple[Taint, ...]) -> bool:
            return not all(taints.tolerates(placement.rules.tolerations, each) for each in on)

        per_node = nodes.taints.where(is_avoided) * _TAINT_PENALTY
        for weight, term in placement.preferences:
            per_node -= node_selection.in_any(nodes, (term,)) * max(0, min(weight, 100))
        best = np.full(self.size + 1, _TAINT_PENALTY)
        np.minimum.at(best, self.of_row, per_node)
        return best[:-1]


def layout_of(evaluation: Evaluation, rule_set: RuleSet) -> Layout:
    storage = evaluation.storage or NO_STORAGE
    options = options_for(evaluation.view, evaluation.pod)
    key = rule_set.layout_key, storage.bound, storage.future, options
    return evaluation.view.nodes.derived(key, lambda: Layout(evaluation, rule_set.rules, options))


def axes_of(view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...]) -> list[Axis]:
    """The domains of a pod's whole workload, without its own pin or volumes."""
    sibling = replace(pod, pin=(), claims=(), uid="")
    return layout_of(evaluate(view, sibling), RuleSet(sibling, rules)).axes


def _distinct(columns: list[Counts]) -> tuple[Counts, Counts]:
    """The distinct rows of a table, and the index among them of each row."""
    index = np.zeros(len(columns[0]), np.int64)
    first = np.zeros(0, np.int64)
    for column in columns:  # One column at a time: np.unique along an axis is ten times slower.
        pairs = index * (column.max(initial=0) + 1) + column
        _, first, index = np.unique(pairs, return_index=True, return_inverse=True)
    return np.stack([column[first] for column in columns], axis=1), index
