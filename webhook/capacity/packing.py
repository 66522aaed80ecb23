"""Where a pod leaves the most devices usable by the pods that come after it.

For each pod shape that the cluster has, a node can still hand out so many devices to pods of that
shape. Placing a pod lowers those numbers: by the devices that it takes, and by those that it
strands for want of CPU, memory or a whole node. The idea is that of fragmentation gradient descent
(Weng et al., USENIX ATC 2023). But each shape's loss is weighed against all the room left for it,
not by its popularity: the last node that can take a rare large pod is worth more than one of a
hundred that can take a common small one.

Counting whole pods of one shape at a time misses the slow loss of CPU on a node that many shapes
still fit. So a second term counts the devices left without a small pod's CPU and memory.
"""

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webhook.api.dra import CLASS_RESOURCE
from webhook.api.requests import Amounts, Demand
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import devices

Floats = NDArray[np.float64]

# Only this many pod shapes are considered: those that hold the most devices. The time of every
# decision grows in proportion to this number.
_MAX_SHAPES = 32
# A node must be kept whole for a rare large pod before the first such pod arrives. So for each of
# up to _MAX_KINDS kinds of node, Ballast imagines a pod that would take _FILL of the emptiest node
# of that kind. With a much lower _FILL, a pod with no device could go to that node at no cost, and
# leave too little for the large pod.
_MAX_KINDS = 16
_FILL = 0.97
# An imagined pod may never arrive. So its shape is weighed as if the cluster had room for this many
# more of its devices. In a small cluster, that lets the pods that really exist decide.
_IMAGINED_ROOM = 32
# The constants below, and the two above, were chosen in a simulation of the traces of
# tests/bench/packing.py.
_FILLER_WEIGHT = 2
_SCARCITY = 1.5  # A shape's weight falls with the room left for it, to this power.
_SMALL = 0.7  # What a small pod needs beside a device, as a share of the mean.
_STARVED_WEIGHT = 0.6
_OTHER_RESOURCES = ("cpu", "memory", "pods")


class _Market(NamedTuple):
    """The supply of one kind of device on each node, and the pods that ask for that device."""

    total: Counts
    free: Counts
    need: int  # Of the pod being placed.
    users: Mapping[tuple[int, Demand], int]  # How many pods ask for so many, beside these requests.


def cost(view: ClusterView, device: str, packed: Mask, pod: PodRecord, rows: Counts) -> Floats:
    """Devices stranded by putting the pod in each of these rows. Lower is better.

    A node that is not packed, or has no device free, has nothing to lose and costs 0.
    """
    nodes, market = view.nodes, _market(view, device, pod)
    at_stake = np.flatnonzero(packed & (market.free > 0))
    costs = np.zeros(nodes.size)
    if at_stake.size:
        # `free` has one row for each resource, with the device first. Floats are safe here, because
        # a score refuses no node.
        others = (nodes.usage.open(each)[at_stake] for each in _OTHER_RESOURCES)
        free = np.maximum([market.free[at_stake], *others], 0)
        # Packed nodes are mostly empty or full, so thousands of nodes have only a few distinct
        # states.
        states, state_of, counts = _distinct(free)
        after = np.maximum(states - _columns([(market.need, pod.demand.requests)]), 0)
        seen, pods = _shapes(market)
        shapes = np.hstack([seen, _node_fillers(nodes, market.total, at_stake, free)])

        before = _usable(states, shapes)
        is_seen = np.arange(len(before)) < len(pods)
        room = before @ counts + np.where(is_seen, shapes[0], _IMAGINED_ROOM)
        weights = np.where(is_seen, 1, _FILLER_WEIGHT) / room**_SCARCITY
        lost = weights @ (before - _usable(after, shapes)) / weights.sum() - market.need
        small = _SMALL * (seen[1:3] @ pods) / (seen[0] @ pods)
        starved = _starved(after, small) - _starved(states, small)
        costs[at_stake] = (lost + _STARVED_WEIGHT * starved + _tie_break(states))[state_of]
    return costs[rows]


def _market(view: ClusterView, device: str, pod: PodRecord) -> _Market:
    if not device.startswith(CLASS_RESOURCE):
        usage, demands = view.nodes.usage, view.pods.demands.items()
        users = {(each.requests[device], each): n for each, n in demands if device in each.requests}
        need = pod.demand.requests.get(device, 0)
        return _Market(usage.allocatable[device], usage.open(device), need, users)
    name, table = device.removeprefix(CLASS_RESOURCE), view.devices
    claimants: Counter[tuple[int, Demand]] = Counter()
    for (namespace, claims, demand), n in view.pods.held_resources.claimants.items():
        if asked := devices.devices_asked(table, namespace, claims, name):
            claimants[asked, demand] += n
    need = devices.devices_asked(table, pod.namespace, pod.placement.device_claims, name)
    return _Market(*devices.of_class(view, name), need, claimants)


def _shapes(market: _Market) -> tuple[Floats, Floats]:
    """The shapes of the pods that run or wait, and how many pods have each shape.

    If no pod uses the device, the only shape is that of a tiny pod with one device.
    """
    users = market.users
    if not (top := heapq.nlargest(_MAX_SHAPES, users, lambda each: users[each] * each[0])):
        return _columns([(1, dict.fromkeys(_OTHER_RESOURCES, 1))]), np.ones(1)
    pods = np.array([users[each] for each in top], np.float64)
    return _columns([(count, demand.requests) for count, demand in top]), pods


def _node_fillers(nodes: NodeTable, total: Counts, rows: Counts, free: Counts) -> Floats:
    """For each kind of node, a pod that takes all its devices, and nearly all that is free."""
    is_idle = free[0] >= total[rows]
    if not (idle := rows[is_idle]).size:
        return np.zeros((len(free), 0))
    # Nodes of one kind report memory that differs by a few pages.
    sizes = nodes.allocatable["memory"][idle] >> 30, nodes.allocatable["cpu"][idle], total[idle]
    _, kind_of, counts = _distinct(np.array(sizes))
    starts = np.cumsum(counts) - counts
    most = np.maximum.reduceat(free[:, is_idle][:, np.argsort(kind_of)], starts, axis=1)
    fillers: Floats = np.array([most[0], most[1] * _FILL, most[2] * _FILL, np.ones(len(counts))])
    return fillers[:, -_MAX_KINDS:]


def _columns(shapes: list[tuple[int, Amounts]]) -> Floats:
    rows = [(count, *(each.get(name, 0) for name in _OTHER_RESOURCES)) for count, each in shapes]
    return np.array(rows, np.float64).T


def _starved(free: Floats, beside_each: Floats) -> Floats:
    """On each node, the free devices that lack this much CPU and memory."""
    fed = (free[1:3] / np.maximum(beside_each, 1)[:, None]).min(axis=0)
    starved: Floats = np.maximum(free[0] - fed, 0)
    return starved


def _usable(free: Floats, shapes: Floats) -> Floats:
    """For each shape and node, the devices that pods of that shape alone could take."""
    pods = (free[:, None, :] / np.maximum(shapes, 1)[:, :, None]).min(axis=0)
    usable: Floats = np.floor(pods) * shapes[0, :, None]
    return usable


def _tie_break(free: Floats) -> Floats:
    """Best fit: the fewest free devices, and then the least CPU and memory."""
    size = free / np.maximum(free.max(axis=1, keepdims=True), 1)
    tie: Floats = 1e-3 * size[0] + 1e-6 * (size[1] + size[2])
    return tie


def _distinct(free: Counts) -> tuple[Floats, Counts, Counts]:
    """The distinct columns, each column's place among them, and how often each occurs."""
    order = np.lexsort(free)
    ordered = free[:, order]
    starts = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    place = np.empty_like(order)
    place[order] = np.cumsum(starts) - 1
    return ordered[:, starts].astype(np.float64), place, np.bincount(place)
