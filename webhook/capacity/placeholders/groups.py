"""Which DaemonSets it takes to give each node exactly one placeholder of the right size.

A DaemonSet's pods all request the same, so there is one for each size among the nodes that the same
policies select. Its affinity goes by labels wherever those tell the size. It then covers a node
that has yet to join, which is how an autoscaler comes to count it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.api.capacity_policy import CapacityPolicy
from webhook.api.quantity import is_bytes, parse_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import (
    EVERYTHING,
    HOSTNAME,
    INSTANCE_TYPE,
    Labels,
    NodeTerm,
    Requirement,
    Selector,
)
from webhook.cluster.node_record import NodeRecord

Requests = tuple[tuple[str, int], ...]

_NAME_FIELD = "metadata.name"
# Nodes of one type report memory that differs by a few pages, and should share a DaemonSet.
_MEBIBYTE = 1 << 20
# Fargate and virtual kubelets make a machine for each pod, so they have no room to hold.
_RUNS_DAEMON_SETS = EVERYTHING.narrowed(
    [
        Requirement("eks.amazonaws.com/compute-type", "NotIn", ("fargate",)),
        Requirement("type", "NotIn", ("virtual-kubelet",)),
    ]
)


class GroupKey(NamedTuple):
    policies: tuple[str, ...]
    requests: Requests


@dataclass
class Group:
    """The nodes of one DaemonSet."""

    terms: list[NodeTerm] = field(default_factory=list)  # For the nodes that labels can tell.
    named: list[str] = field(default_factory=list)  # The others.
    nodes: list[str] = field(default_factory=list)  # All of them.
    # A nameless node of each instance type, to be counted again after the last one has gone.
    shapes: list[NodeRecord] = field(default_factory=list)


class NodeNames:
    """Turns the names of nodes into affinity.

    It uses the hostname label where it can: Karpenter ignores `matchFields`, and would count such a
    DaemonSet on every new node.
    """

    def __init__(self, nodes: Sequence[NodeRecord]) -> None:
        uses = Counter(node.labels.get(HOSTNAME) for node in nodes)
        self._hosts = {
            node.name: host
            for node in nodes
            if (host := node.labels.get(HOSTNAME)) and uses[host] == 1
        }

    def only(self, names: Iterable[str]) -> Iterator[NodeTerm]:
        hosts, fields = self._split(names, "In")
        yield from (NodeTerm(EVERYTHING, Selector((each,))) for each in fields)
        yield from (NodeTerm(Selector((each,))) for each in hosts)

    def without(self, selector: Selector, names: Iterable[str]) -> NodeTerm:
        hosts, fields = self._split(names, "NotIn")
        return NodeTerm(selector.narrowed(hosts), EVERYTHING.narrowed(fields))

    def _split(
        self, names: Iterable[str], operator: str
    ) -> tuple[list[Requirement], list[Requirement]]:
        names = sorted(names)
        hosts = tuple(self._hosts[name] for name in names if name in self._hosts)
        return (
            [Requirement(HOSTNAME, operator, hosts)] if hosts else [],
            [Requirement(_NAME_FIELD, operator, (n,)) for n in names if n not in self._hosts],
        )


def groups_for(
    policies: Sequence[CapacityPolicy], nodes: Sequence[NodeRecord], shapes: Iterable[NodeRecord]
) -> dict[GroupKey, Group]:
    """`shapes` are those of the groups so far. No node, now or later, is in two groups."""
    nodes = [node for node in nodes if _RUNS_DAEMON_SETS.matches(node.labels)]
    cells: dict[Selector, list[NodeRecord]] = defaultdict(list)
    for node in (*nodes, *shapes):
        cells[_cell_of(policies, node.labels)].append(node)
    samples = {cell: members[0].labels for cell, members in cells.items()}
    for policy in policies:  # A pool that is scaled to zero has no node to go by.
        labels = _labels_meeting(policy.nodes)
        samples.setdefault(_cell_of(policies, labels), labels)

    groups: dict[GroupKey, Group] = defaultdict(Group)
    names = NodeNames(nodes)
    keys = {INSTANCE_TYPE} | {each.key for p in policies for each in p.nodes.requirements}
    for cell in sorted(samples):
        selecting = [policy for policy in policies if policy.nodes.matches(samples[cell])]
        for requests, part in _divide(cell, selecting, cells[cell], names).items():
            if requests:
                group = groups[GroupKey(tuple(each.name for each in selecting), requests)]
                group.terms += part.terms
                group.named += part.named
                group.nodes += part.nodes
                group.shapes += (_shape_of(node, keys) for node in part.shapes)
    return dict(groups)


def _cell_of(policies: Sequence[CapacityPolicy], labels: Labels) -> Selector:
    """The tests that settle which policies select a node. No node passes those of two cells."""
    tests = list(_RUNS_DAEMON_SETS.requirements)
    for policy in policies:
        for requirement in policy.nodes.requirements:
            if not requirement.accepts(labels.get(requirement.key)):
                tests.append(requirement.negated())
                break
            tests.append(requirement)
    return EVERYTHING.narrowed(tests)


def _labels_meeting(selector: Selector) -> Labels:
    present = (each for each in selector.requirements if each.operator in ("In", "Exists"))
    return {each.key: each.values[0] if each.values else "" for each in reversed([*present])}


def _divide(
    cell: Selector, policies: list[CapacityPolicy], members: list[NodeRecord], names: NodeNames
) -> dict[Requests, Group]:
    """The commonest size is for any node of the cell, but for those known to need another."""
    sized = [(_requests(policies, node.allocatable), node) for node in members]
    by_type: dict[str, list[tuple[Requests, NodeRecord]]] = defaultdict(list)
    for requests, node in sized:
        if instance_type := node.labels.get(INSTANCE_TYPE):
            by_type[instance_type].append((requests, node))
    usual = _commonest(sized) if sized else _fixed_requests(policies)
    of_type = {name: _commonest(alike) for name, alike in sorted(by_type.items())}

    parts: dict[Requests, Group] = defaultdict(Group)
    misfits: dict[Requests, list[str]] = defaultdict(list)  # By the size that their labels imply.
    for requests, node in sized:
        if node.name:
            parts[requests].nodes.append(node.name)
            if requests != (implied := of_type.get(node.labels.get(INSTANCE_TYPE, ""), usual)):
                parts[requests].named.append(node.name)
                misfits[implied].append(node.name)
    for name, requests in of_type.items():
        alike = (node for size, node in by_type[name] if size == requests)
        parts[requests].shapes.append(min(alike, key=lambda node: node.name))
    for requests in {usual, *of_type.values()}:
        if requests == usual:
            operator, types = "NotIn", [name for name in of_type if of_type[name] != usual]
        else:
            operator, types = "In", [name for name in of_type if of_type[name] == requests]
        by_label = [Requirement(INSTANCE_TYPE, operator, tuple(types))] if types else []
        parts[requests].terms.append(names.without(cell.narrowed(by_label), misfits[requests]))
    return parts


def _commonest(sized: list[tuple[Requests, NodeRecord]]) -> Requests:
    """Among the nodes that exist, if any do. A tie goes to the smaller."""
    counts = Counter(size for size, node in sized if node.name) or Counter(s for s, _ in sized)
    return min(counts, key=lambda size: (-counts[size], size))


def _requests(policies: list[CapacityPolicy], allocatable: Amounts) -> Requests:
    """The most that any policy keeps of each resource, of what the node could give at all."""
    most: dict[str, int] = {}
    for policy in policies:
        for resource, headroom in policy.headroom.items():
            total = allocatable.get(resource, 0)
            if 0 < (amount := headroom.of(total)) <= total:
                if headroom.share and is_bytes(resource):
                    amount = min(amount + -amount % _unit(resource), total)
                most[resource] = max(most.get(resource, 0), amount)
    return tuple(sorted(most.items()))


def _unit(resource: str) -> int:
    """A pod can request only whole huge pages."""
    page = resource.removeprefix("hugepages-")
    return _MEBIBYTE if page == resource else parse_amount(resource, page)


def _fixed_requests(policies: list[CapacityPolicy]) -> Requests:
    """For a node of which nothing is known: the amounts, and none of the percentages."""
    most: dict[str, int] = {}
    for policy in policies:
        for resource, headroom in policy.headroom.items():
            if headroom.amount:
                most[resource] = max(most.get(resource, 0), headroom.amount)
    return tuple(sorted(most.items()))


def _shape_of(node: NodeRecord, keys: set[str]) -> NodeRecord:
    labels = {key: value for key, value in sorted(node.labels.items()) if key in keys}
    return NodeRecord("", labels, node.allocatable)
