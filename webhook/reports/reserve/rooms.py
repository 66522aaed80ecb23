"""Turns a reserve into the rooms that pause pods hold, and joins those of several policies."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from webhook.api.quantity import is_bytes
from webhook.api.requests import Amounts
from webhook.api.selectors import EVERYTHING, HOSTNAME, INSTANCE_TYPE, Requirement
from webhook.capacity.reserve.manifests import Room
from webhook.cluster.budgets import scaled
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.reserve_pods import is_idle
from webhook.reports.advice.taint_kinds import dedications
from webhook.reports.reserve.sizing import Reserve
from webhook.scheduling import node_selection

# The next node of the same type may report a little less memory.
_OF_A_NEW_NODE = 0.98


class Rooms(NamedTuple):
    on_nodes: dict[str, Room]
    new_nodes: list[Room]


def rooms_of(reserve: Reserve) -> Rooms:
    nodes, keys, rooms = reserve.view.nodes, _label_keys(reserve), Rooms({}, [])
    for name in sorted(reserve.kept.keys() | reserve.added.keys()):
        node, requests = nodes.get(name), reserve.kept.get(name, {})
        assert node
        if name in reserve.added:
            rooms.new_nodes.append(_room(node, _whole_node(reserve, name, requests), keys))
        elif requests or is_idle(nodes.pods[nodes.row_of[name]]):  # Any pause pod keeps a node.
            rooms.on_nodes[name] = _room(node, requests, keys)
    return rooms


def joined(several: Iterable[Rooms]) -> Rooms:
    """The largest room on each node, and the most new nodes of each kind.

    No sum is needed, since each policy has room for all the pods that compete with its own.
    """
    on_nodes: dict[str, Room] = {}
    by_kind: dict[str, list[Room]] = {}
    for rooms in several:
        for name, room in rooms.on_nodes.items():
            before = Counter(on_nodes[name].requests if name in on_nodes else ())
            on_nodes[name] = room._replace(requests=dict(before | Counter(room.requests)))
        alike = defaultdict(list)
        for room in rooms.new_nodes:
            alike[room.node_kind].append(room)
        by_kind |= {k: max(own, by_kind.get(k, []), key=len) for k, own in alike.items()}
    return Rooms(on_nodes, [room for own in by_kind.values() for room in own])


def nodes_for_itself(reserve: Reserve) -> int:
    """The nodes, new ones included, that would run nothing but the reserve."""
    return len((reserve.kept.keys() | reserve.added.keys()) - _busy(reserve))


def most_nodes(reserve: Reserve, cap: int | str) -> int:
    """The cap in nodes. A percentage allows a node in each domain, even in a tiny cluster."""
    most = scaled(cap, len(_busy(reserve)), round_up=True)
    return most if isinstance(cap, int) or not most else max(most, len(reserve.losses))


def _busy(reserve: Reserve) -> set[str]:
    nodes = reserve.view.nodes
    return {
        node.name
        for row, node in nodes
        if not all(pod.identity.belongs_to_node for pod in nodes.pods[row])
    }


def _label_keys(reserve: Reserve) -> list[str]:
    """The labels by which the displaced pods tell nodes apart."""
    keys = {reserve.key}
    for placement in {need.pod.placement for each in reserve.losses for need in each.needs}:
        terms = node_selection.alternatives(placement.rules)
        keys |= {test.key for term in terms for test in term.labels.requirements}
        keys |= {each.key for each in placement.constraints if each.hard}
        keys |= {INSTANCE_TYPE} if placement.device_claims else set()
    return sorted(keys - {HOSTNAME})


def _room(node: NodeRecord, requests: Amounts, keys: list[str]) -> Room:
    labels = node.labels
    tests = (
        Requirement(key, "In", (labels[key],))
        if key in labels
        else Requirement(key, "DoesNotExist")
        for key in keys
    )
    return Room(requests, EVERYTHING.narrowed(tests), dedications(node.taints))


def _whole_node(reserve: Reserve, name: str, kept: Amounts) -> Amounts:
    """All of a new node's CPUs and devices, so that only an empty node takes the pause pod."""
    usage, row = reserve.view.nodes.usage, reserve.view.nodes.row_of[name]
    requests = {r: int(usage.open(r)[row]) for r in ("cpu", *kept) if not is_bytes(r)}
    requests |= {resource: amount for resource, amount in kept.items() if is_bytes(resource)}
    if "memory" in kept:
        requests["memory"] = min(kept["memory"], int(usage.open("memory")[row] * _OF_A_NEW_NODE))
    return requests
