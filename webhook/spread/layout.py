"""The places that a pod could be pinned to.

An axis is one rule's domains. A cell is one domain on every axis at once, such as spot nodes in
zone a, so that several rules are solved together. A layout depends on the nodes but on no other
pod, and is shared by every workload that asks the same of them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, islice, product
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from webhook.api.annotations import Pairs
from webhook.api.objects import Taint
from webhook.api.selectors import HOSTNAME
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import NodeRules, Placement
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, evaluate, node_selection, skew, taints, volumes
from webhook.scheduling.volumes import NO_STORAGE
from webhook.spread.room import CellRoom
from webhook.spread.rules import RuleSet, SpreadRule
from webhook.spread.scale_up_options import ScaleUpOptions, options_for, starting_nodes

Loads = NDArray[np.float64]

V = TypeVar("V")

_MAX_EMPTY_CELLS = 1000
# More than any sum of preferred affinity weights, as the scheduler ranks a taint above them.
_TAINT_PENALTY = 100_000
_LAST_RESORT = 1e9


class Minimum(NamedTuple):
    """What a rule's skew is measured from."""

    domains: list[bool]  # The emptiest of these.
    is_zero: bool  # There are fewer domains than minDomains.


@dataclass(frozen=True)
class Axis:
    domains: DomainMap
    live: Mask  # The domains that can take the pod, or could on a new node.
    empty: list[str]  # Those of them that have no node for this pod yet.
    discovered: list[str]  # Those of the empty ones that only an autoscaler names.
    minimum: Minimum  # As the scheduler has it, unless a policy or a volume says otherwise.
    minimum_in_an_outage: Minimum  # The same without lost domains. A drained one is not lost.
    has_outage: bool  # Some domain that cannot take the pod would hold it back under stock.
    weights: Loads | None
    minimums: Counts

    @cached_property
    def is_live(self) -> list[bool]:
        return list(self.live.tolist())

    @cached_property
    def declared_empty(self) -> list[str]:
        return [name for name in self.empty if name not in self.discovered]

    def load(self, pods: list[int]) -> Sequence[float]:
        """How far ahead each domain would be with one more pod. The lowest is next in line."""
        if self.weights is None:
            return pods
        # Webster's method, which gives each domain exactly its share whenever that is whole.
        weights = np.maximum(self.weights / self.weights.mean(), 1 / _LAST_RESORT)
        counts = np.array(pods)
        short = counts < self.minimums
        loads = np.where(short, (counts - self.minimums) * _LAST_RESORT, (counts + 0.5) / weights)
        return list(loads.tolist())


class Layout:
    def __init__(
        self, evaluation: Evaluation, rules: tuple[SpreadRule, ...], options: ScaleUpOptions
    ) -> None:
        nodes, placement = evaluation.view.nodes, evaluation.pod.placement
        storage = evaluation.storage or NO_STORAGE
        self._rules = rules
        self.keys = tuple(dict.fromkeys(rule.key for rule in rules))
        hard_keys = {each.key for each in placement.constraints if each.hard}
        reachable = volumes.within(nodes, storage.bound)
        up, tolerations = options.nodes_up(nodes), placement.rules.tolerations
        healthy = taints.open_to(nodes, tolerations) & up & reachable
        provisionable = healthy & volumes.within(nodes, storage.future)
        drained = taints.open_but_for_a_drain(nodes, tolerations) & up
        self.is_tied = bool(storage.bound)
        if self.is_tied or HOSTNAME in self.keys:
            options = ScaleUpOptions()
        # A domain where the pod's volume cannot be made is never asked for, so it could not be
        # given up: under fallbackAfter it leaves the minimum at once.
        self.axes = [
            _axis(nodes, placement.rules, rule, hard_keys, can_take, drained, self.is_tied, new)
            for rule in rules
            for can_take in [healthy if rule.fallback_after is None else provisionable]
            for new in [_could_open(evaluation, rule, options)]
        ]
        self.usable = evaluation.eligible() & up & node_selection.having(nodes, hard_keys)
        for axis in self.axes:
            self.usable &= axis.domains.of_row < len(axis.domains.names)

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
        # Among equals, cells whose domains are in few others go first. With nodes in a+x, a+y and
        # b+x, starting at a+x would leave the second pod no cell that is even on both keys.
        choices = sum(np.bincount(domain_of)[domain_of] for domain_of in self.domain_of)
        dislike = self._dislike(nodes, placement) * (self.size * len(rules) + 1) + choices
        self.dislike: list[int] = dislike.tolist()
        self.offers_no_choice = all(len(axis.domains.names) == 1 for axis in self.axes)
        self.room = CellRoom(self.keys, self.of_row, self.size)
        self.everywhere: Mask = np.ones(self.size, np.bool_)
        self._labels: dict[int, Pairs] = {}
        # The cells that have nodes or a declared domain. The rest are only an autoscaler's.
        self.is_known: Mask = self.has_nodes.copy()
        for axis, domain_of in zip(self.axes, self.domain_of, strict=True):
            self.is_known |= np.isin(axis.domains.names, axis.declared_empty)[domain_of]
        # The cells in which an autoscaler could add a node for the pod.
        self.growing = [
            cell
            for cell in range(self.size if options.growth else 0)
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

    def by_cell(self, axis: int, by_domain: Sequence[V]) -> Sequence[V]:
        """A value for each cell, from one for each domain of an axis."""
        order = self._order[axis]
        return by_domain if order is None else list(map(by_domain.__getitem__, order))

    def any_node(self, among: Mask) -> Mask:
        return np.bincount(self.of_row[among], minlength=self.size + 1)[:-1] > 0

    def _can_grow(self, labels: Pairs, options: ScaleUpOptions) -> bool:
        """A policy's domains are believed wherever the autoscaler's objects cannot tell."""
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

    def _dislike(self, nodes: NodeTable, placement: Placement) -> Counts:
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
    key = rule_set.outline, storage.bound, storage.future, options
    return evaluation.view.nodes.derived(key, lambda: Layout(evaluation, rule_set.rules, options))


def axes_of(view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...]) -> list[Axis]:
    """The domains of a pod's whole workload, without its own pin or volumes."""
    sibling = replace(pod, pin=(), claims=(), uid="")
    return layout_of(evaluate(view, sibling), RuleSet(sibling, rules)).axes


def _axis(
    nodes: NodeTable,
    wants: NodeRules,
    rule: SpreadRule,
    hard_keys: set[str],
    healthy: Mask,
    healthy_or_drained: Mask,
    tied: bool,
    could_open: set[str],
) -> Axis:
    """`tied` says that a bound volume limits the pod, which then asks for no other domain."""
    constraint, key = rule.constraint, rule.key
    counted = skew.counted_nodes(nodes, wants, constraint, hard_keys)
    any_taint = skew.counted_nodes(nodes, wants, constraint._replace(honor_taints=False), hard_keys)
    existing = skew.domain_names(nodes, key, any_taint)
    live = set(skew.domain_names(nodes, key, counted & healthy))
    opening = could_open - live
    names = [domain.name for domain in rule.declared] or sorted({*existing, *opening})
    discovered = set() if rule.declared else opening
    if rule.declared and rule.insists and key != HOSTNAME and not tied:
        opening = opening | (set(names) - set(existing))
    empty = [n for n in names if n in opening and node_selection.could_select(wants, key, n)]
    weights = np.array([domain.weight for domain in rule.declared], np.float64)
    minimums = np.array([domain.min for domain in rule.declared], np.int64)
    live.update(empty)

    def minimum(of: Collection[str], existing: int) -> Minimum:
        return Minimum([name in of for name in names], existing < constraint.min_domains)

    # No pod waits for a domain that only an autoscaler names, unless the scheduler counts it.
    known = len(rule.declared or existing)
    usual = in_an_outage = minimum(live - discovered, constraint.min_domains if tied else known)
    has_outage = False
    if rule.kept_by_scheduler:
        seen = set(skew.domain_names(nodes, key, counted))
        # A node may be drained for good, and only a policy has Ballast pin pods to nodes.
        returning = healthy if key == HOSTNAME else healthy_or_drained
        lost = set(existing) - set(skew.domain_names(nodes, key, any_taint & returning))
        lost -= set(empty)
        if lost and key != HOSTNAME:
            lost &= set(skew.domain_names(nodes, key, any_taint & ~_rebooting(nodes)))
        as_stock = minimum(seen, len(seen))
        if not tied:
            usual, in_an_outage = as_stock, minimum(seen - lost, len(seen | lost))
        has_outage = in_an_outage != as_stock
    return Axis(
        domains=skew.map_domains(nodes, key, counted, names),
        live=np.array([name in live for name in names], np.bool_),
        empty=empty,
        discovered=[name for name in empty if name in discovered],
        minimum=usual,
        minimum_in_an_outage=in_an_outage,
        has_outage=has_outage,
        weights=weights if rule.declared else None,
        minimums=minimums,
    )


def _could_open(evaluation: Evaluation, rule: SpreadRule, options: ScaleUpOptions) -> set[str]:
    """The domains that a new node would open to the pod, if they have none that takes it.

    One with a node that is down or being drained is left to come back by itself.
    """
    if options.growth is None:
        return set()
    nodes, key = evaluation.view.nodes, rule.key
    selected = node_selection.selected(nodes, evaluation.pod.placement.rules)
    starting = starting_nodes(evaluation.view)
    troubled = (nodes.not_ready | nodes.cordoned | taints.of_trouble(nodes)) & ~starting
    names = {*options.domains(key), *skew.domain_names(nodes, key, selected & starting)}
    if options.steers(key) and not (evaluation.storage and evaluation.storage.future):
        names |= {domain.name for domain in rule.declared}
    names -= set(skew.domain_names(nodes, key, selected & troubled))
    return {name for name in names if not options.is_ruled_out(((key, name),))}


def _rebooting(nodes: NodeTable) -> Mask:
    """A domain is in maintenance, and not lost, if these are all of its nodes."""
    mask = nodes.cordoned & nodes.not_ready
    for row in np.flatnonzero(mask):
        node = nodes.records[row]
        mask[row] = node is not None and node.is_rebooting
    return mask


def _distinct(columns: list[Counts]) -> tuple[Counts, Counts]:
    """The distinct rows of a table, and the index among them of each row."""
    index = np.zeros(len(columns[0]), np.int64)
    first = np.zeros(0, np.int64)
    for column in columns:  # One column at a time: np.unique along an axis is ten times slower.
        pairs = index * (column.max(initial=0) + 1) + column
        _, first, index = np.unique(pairs, return_index=True, return_inverse=True)
    return np.stack([column[first] for column in columns], axis=1), index
