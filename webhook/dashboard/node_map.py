"""The capacity report, grouped by a label and reduced to what a drawing of the nodes needs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from webhook.api.devices import DeviceKind
from webhook.cluster.view import ClusterView
from webhook.reports.report import NodeFigures

# More groups than this, as under the hostname label, are a list and no longer a picture.
MAX_GROUPS = 60
# The meter for each kind of unit, whatever its vendor. A DRA class has one of its own.
_METERS = {DeviceKind.CARD: "gpu", DeviceKind.MIG_SLICE: "mig", DeviceKind.SHARE: "share"}


class Meter(NamedTuple):
    """Sent as an array, which keeps 5,000 nodes under a megabyte."""

    allocatable: int = 0
    requested: int = 0
    headroom: int = 0
    unusable: int = 0


class Tile(msgspec.Struct, gc=False, omit_defaults=True):
    name: str
    health: str  # ready, not-ready, cordoned or tainted: the gravest that holds.
    usage: dict[str, Meter]
    reserve: dict[str, int] = {}  # The free room that pause pods hold.


class TileGroup(msgspec.Struct):
    value: str | None  # None for the nodes without the label.
    usage: dict[str, Meter]  # Of those that are Ready.
    nodes: list[Tile]


class NodeMap(msgspec.Struct, rename="camel"):
    group_by: str
    groups: list[TileGroup]
    groups_left_out: int


def draw(cluster: ClusterView, nodes: Sequence[NodeFigures], group_by: str, search: str) -> NodeMap:
    """`search` is looked for in each node's name, and in the value of its label."""
    values = {node.name: node.labels.get(group_by) for _, node in cluster.nodes}
    members: dict[str | None, list[NodeFigures]] = defaultdict(list)
    for node in nodes:
        value = values.get(node.name)
        if search in node.name.lower() or search in (value or "").lower():
            members[value].append(node)
    shown = sorted(members, key=lambda value: (value is None, value))[:MAX_GROUPS]
    groups = [_group(value, members[value]) for value in shown]
    return NodeMap(group_by, groups, len(members) - len(shown))


def label_keys(cluster: ClusterView) -> list[str]:
    return sorted(cluster.nodes.label_keys)


def usage_of(nodes: Sequence[NodeFigures]) -> dict[str, Meter]:
    return _added([_usage(node) for node in nodes])


def _group(value: str | None, nodes: list[NodeFigures]) -> TileGroup:
    tiles = [Tile(node.name, _health(node), _usage(node), node.reserve) for node in nodes]
    ready = [tile.usage for tile, node in zip(tiles, nodes, strict=True) if node.ready]
    return TileGroup(value, _added(ready), tiles)


def _health(node: NodeFigures) -> str:
    if not node.ready:
        return "not-ready"
    return "cordoned" if node.cordoned else "tainted" if node.tainted else "ready"


def _usage(node: NodeFigures) -> dict[str, Meter]:
    def of(resource: str, unusable: int = 0) -> Meter:
        figures = node.allocatable[resource], node.requested[resource], node.headroom[resource]
        return Meter(*figures, unusable)

    usage = {resource: of(resource) for resource in ("cpu", "memory", "pods")}
    for each in node.devices:
        if meter := _METERS.get(each.kind):
            own = of(each.name, node.unusable[each.name])
            usage[meter] = _sum([usage.get(meter, Meter()), own])
        else:
            usage[f"class:{each.name}"] = Meter(each.total, each.allocated)
    return usage


def _added(usages: list[dict[str, Meter]]) -> dict[str, Meter]:
    resources = dict.fromkeys(resource for usage in usages for resource in usage)
    return {name: _sum([each[name] for each in usages if name in each]) for name in resources}


def _sum(usages: list[Meter]) -> Meter:
    return Meter(*map(sum, zip(*usages, strict=True)))
