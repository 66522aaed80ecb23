"""Groups the nodes of the capacity report by a label, and keeps only what the page draws."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from webhook.api.devices import DeviceKind
from webhook.cluster.view import ClusterView
from webhook.reports.report import NodeFigures

# A label such as the hostname gives thousands of groups, which are too many to draw.
_MAX_GROUPS = 60
# All vendors' devices of one kind are added up under one name. Each DRA class keeps its own name.
_DEVICE_NAMES = {
    DeviceKind.CARD: "gpu",
    DeviceKind.MIG_SLICE: "mig",
    DeviceKind.SHARE: "share",
}


class ResourceUse(NamedTuple):
    """A tuple is sent as a JSON array, which keeps the reply for 5,000 nodes under a megabyte."""

    allocatable: int = 0
    requested: int = 0
    headroom: int = 0
    unusable: int = 0


Usage = dict[str, ResourceUse]  # By the name of the resource.


class DrawnNode(msgspec.Struct, gc=False, omit_defaults=True):
    name: str
    health: str  # The first of not-ready, cordoned, tainted and ready that applies to the node.
    usage: Usage
    reserve: dict[str, int] = {}  # The free room that pause pods hold.


class NodeGroup(msgspec.Struct):
    value: str | None  # The label's value. None for the nodes that lack the label.
    size: int
    usage: Usage  # The sum over all nodes of the group, whatever the filter is.
    nodes: list[DrawnNode]  # The nodes that match the filter.


class NodeMap(msgspec.Struct, rename="camel"):
    group_by: str
    matching: int
    groups: list[NodeGroup]
    groups_left_out: int


def drawn_node(node: NodeFigures) -> DrawnNode:
    return DrawnNode(node.name, _health(node), _usage(node), node.reserve)


def group_nodes(view: ClusterView, nodes: Sequence[DrawnNode], key: str, search: str) -> NodeMap:
    """A node matches `search` if its name contains the text, or if its value of the label does."""
    values, wanted = {node.name: node.labels.get(key) for _, node in view.nodes}, search.lower()
    members: dict[str | None, list[DrawnNode]] = defaultdict(list)
    matching: dict[str | None, list[DrawnNode]] = defaultdict(list)
    for node in nodes:
        members[value := values[node.name]].append(node)
        if wanted in node.name.lower() or wanted in (value or "").lower():
            matching[value].append(node)
    groups = [
        NodeGroup(value, len(members[value]), total_usage(members[value]), matching[value])
        for value in sorted(matching, key=lambda value: (value is None, value))[:_MAX_GROUPS]
    ]
    return NodeMap(key, sum(map(len, matching.values())), groups, len(matching) - len(groups))


def total_usage(nodes: Sequence[DrawnNode]) -> Usage:
    usages = [node.usage for node in nodes]
    resources = dict.fromkeys(resource for usage in usages for resource in usage)
    return {name: _sum([each[name] for each in usages if name in each]) for name in resources}


def _health(node: NodeFigures) -> str:
    if not node.ready:
        return "not-ready"
    return "cordoned" if node.cordoned else "tainted" if node.tainted else "ready"


def _usage(node: NodeFigures) -> Usage:
    def use_of(resource: str, unusable: int = 0) -> ResourceUse:
        figures = node.allocatable[resource], node.requested[resource], node.headroom[resource]
        return ResourceUse(*figures, unusable)

    usage = {resource: use_of(resource) for resource in ("cpu", "memory", "pods")}
    for each in node.devices:
        if name := _DEVICE_NAMES.get(each.kind):
            own = use_of(each.name, node.unusable[each.name])
            usage[name] = _sum([usage.get(name, ResourceUse()), own])
        else:
            usage[f"class:{each.name}"] = ResourceUse(each.total, each.allocated)
    return usage


def _sum(uses: list[ResourceUse]) -> ResourceUse:
    return ResourceUse(*map(sum, zip(*uses, strict=True)))
