"""Topology spread constraints, judged as the scheduler judges them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from webhook.api.annotations import Pairs
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Constraint, NodeRules
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, PodGroup, Tally
from webhook.cluster.view import ClusterView
from webhook.scheduling import node_selection, taints
from webhook.scheduling.verdicts import Obstacle


def counted_nodes(
    nodes: NodeTable, rules: NodeRules, constraint: Constraint, keys: Iterable[str]
) -> Mask:
    """The nodes whose pods and domains count. `keys` are those of all the hard constraints."""
    mask = node_selection.having(nodes, {constraint.key, *keys})
    if constraint.honor_affinity:
        mask = mask & node_selection.selected(nodes, rules)
    if constraint.honor_taints:
        mask = mask & taints.tolerated(nodes, rules.tolerations)
    return mask


def domain_names(nodes: NodeTable, key: str, among: Mask) -> list[str]:
    """The values of a label on some nodes, in order."""
    column = nodes.label(key)
    codes = np.unique(column.codes[among]).tolist()
    return sorted(value for code in codes if (value := column.values[code]) is not None)


def map_domains(nodes: NodeTable, key: str, counted: Mask, names: list[str]) -> DomainMap:
    column = nodes.label(key)
    index_of_code = np.full(len(column.values), len(names), np.int64)
    for index, name in enumerate(names):
        if name in column.code_of:
            index_of_code[column.code_of[name]] = index
    of_row = np.where(counted, index_of_code[column.codes], len(names))
    return DomainMap(key, names, of_row)


def all_domains(nodes: NodeTable, key: str) -> DomainMap:
    """The domains of a key over every node, whether or not a pod could use them."""
    return nodes.derived(
        (all_domains, key),
        lambda: map_domains(nodes, key, nodes.present, domain_names(nodes, key, nodes.present)),
    )


def domains_of(nodes: NodeTable, pod: PodRecord, constraint: Constraint) -> DomainMap:
    """The domains that the scheduler sees for one of an unpinned pod's hard constraints."""
    rules = pod.placement.rules
    keys = frozenset(each.key for each in pod.placement.constraints if each.hard)

    def compute() -> DomainMap:
        counted = counted_nodes(nodes, rules, constraint, keys)
        names = domain_names(nodes, constraint.key, counted)
        return map_domains(nodes, constraint.key, counted, names)

    policies = (constraint.key, constraint.honor_affinity, constraint.honor_taints)
    return nodes.derived((domains_of, rules, keys, policies), compute)


def group_of(pod: PodRecord, constraint: Constraint) -> PodGroup | None:
    """The pods that the scheduler counts for a constraint; None if it counts none."""
    selector = constraint.selector_for(pod.identity.labels)
    return None if selector is None else PodGroup(pod.namespace, selector)


def tally_of(view: ClusterView, pod: PodRecord, constraint: Constraint) -> tuple[Tally, int]:
    """The tally of the pods that a constraint counts, and 1 if it would count this pod too."""
    if (group := group_of(pod, constraint)) is None:
        return Tally(), 0
    return view.pods.tally(group), int(group.includes(pod.identity))


def arriving(
    nodes: NodeTable, tally: Tally, domains: DomainMap, own: NodeRules
) -> list[dict[Pairs, int]]:
    """A group's waiting pods by node selector, without those that will not count once bound.

    Workloads that share their labels may keep to separate node pools. Each then counts only its
    own.
    """
    return [
        pods
        for placement, pods in tally.waiting.items()
        if placement.rules is own or _may_count(nodes, placement.rules, domains)
    ]


def _may_count(nodes: NodeTable, rules: NodeRules, domains: DomainMap) -> bool:
    def compute() -> bool:
        reached = domains.of_row[node_selection.selected(nodes, rules)]
        return not len(reached) or bool(reached.min() < len(domains.names))

    return nodes.derived((_may_count, rules, domains), compute)


def lead_allowed(constraint: Constraint, adds: int) -> int:
    """How far a domain may be ahead of the minimum and still take a pod.

    `adds` is 1 if the pod counts towards the constraint. Nothing else in the code states this rule.
    """
    return constraint.max_skew - adds


class SkewCheck(NamedTuple):
    """A hard constraint, the pods that count in each domain, and 1 if this pod would count too."""

    constraint: Constraint
    domains: DomainMap
    counts: Counts
    adds: int

    @property
    def reason(self) -> str:
        return f"topology spread on {self.constraint.key}"

    def minimum(self, counts: Counts) -> int:
        """The count that skew is measured from. It is 0 with fewer domains than minDomains."""
        return int(counts.min()) if len(counts) >= self.constraint.min_domains else 0

    def allows(self, minimum: int | None = None) -> Mask:
        """The nodes on which one more pod keeps the constraint, from `minimum` or today's."""
        minimum = self.minimum(self.counts) if minimum is None else minimum
        within = self.counts <= minimum + lead_allowed(self.constraint, self.adds)
        return np.append(within, False)[self.domains.of_row]

    def most_in_each(self, room: Counts) -> Counts:
        """How many more pods each domain ends up with, given the room in each.

        Whatever the order, the domains rise together until the first is full, and then by maxSkew
        more.
        """
        return np.minimum(self.open_in_each(room), room)

    def open_in_each(self, room: Counts | int = 0) -> Counts:
        """How many more pods the constraint lets into each domain, if all domains fill `room`."""
        ceiling = self.minimum(self.counts + room) + self.constraint.max_skew
        return np.maximum(ceiling - self.counts, 0)

    def share_of(self, domain: int, among: Mask, pods: int) -> tuple[float, float]:
        """How many of some pods go to one domain: in an even spread, and at most.

        The pods land in the domains that are true in `among`.
        """
        counts = [n for n, is_open in zip(self.counts.tolist(), among, strict=True) if is_open]
        if not among[domain]:
            return 0, 0
        total, own = sum(counts) + pods, int(self.counts[domain])
        most = (total + (len(counts) - 1) * self.constraint.max_skew) // len(counts) - own
        even = min(max(total / len(counts) - own, 0), pods)
        return even, max(most, 0) if self.constraint.hard else pods

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(self.reason, ~self.allows(), self._describe)

    def _describe(self, row: int) -> str:
        constraint, domains, counts, _ = self
        if (index := domains.of_row[row]) == len(counts):
            return "the node is in no domain that counts"
        enough = len(counts) >= constraint.min_domains
        floor = f"the emptiest has {counts.min()}" if enough else "there are fewer than minDomains"
        held = f"{domains.names[index]} has {counts[index]}"
        return f"{held}, {floor}, and maxSkew is {constraint.max_skew}"


def checks(view: ClusterView, pod: PodRecord) -> Iterator[SkewCheck]:
    """A check for each hard constraint, over bound pods. The caller may change the counts."""
    return (check_of(view, pod, each) for each in pod.placement.constraints if each.hard)


def check_of(view: ClusterView, pod: PodRecord, constraint: Constraint) -> SkewCheck:
    domains = domains_of(view.nodes, pod, constraint)
    tally, adds = tally_of(view, pod, constraint)
    return SkewCheck(constraint, domains, tally.bound(domains), adds)


def blocks_pin(constraint: Constraint) -> bool:
    """Whether the scheduler would refuse a pin on this constraint's key, unless it is rewritten.

    A pin leaves one eligible domain, which is fewer than any minDomains. And under
    `nodeAffinityPolicy: Ignore` the scheduler goes on comparing it with the others.
    """
    return constraint.hard and (constraint.min_domains > 1 or not constraint.honor_affinity)
