"""Where a pod leaves the most devices usable by the pods that come after it.

For each pod shape that the cluster has, a node can still hand out so many devices to pods of that
shape. Placing a pod lowers those numbers: by the devices that it takes, and by those that it
strands for want of CPU, memory or a whole node. The idea is that of fragmentation gradient descent
(Weng et al., USENIX ATC 2023). But each shape's loss is weighed against all the room left for it,
not by its popularity: the last node that can take a rare large pod is worth more than one of a
hundred that can take a common small one.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

from webhook.api.requests import Amounts, Demand
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.view import ClusterView

Floats = NDArray[np.float64]

# The shapes that hold the most devices. Each one more costs every decision the same again.
_MAX_SHAPES = 32
# A rare large pod needs its node kept before the first one comes. So each kind of node also stands
# for a pod that would nearly fill it, leaving a tenth to DaemonSets, and counting for less than a
# shape that is really there.
_MAX_KINDS = 16
_FILL = 0.9
_UNSEEN_WEIGHT = 0.2
_OTHER_RESOURCES = ("cpu", "memory", "pods")


def cost(view: ClusterView, device: str, packed: Mask, demand: Demand, rows: Counts) -> Floats:
    """Devices stranded by putting the pod in each of these rows. Lower is better.

    A node that is not packed, or has no device free, has nothing to lose and costs 0.
    """
    usage, resources = view.nodes.usage, (device, *_OTHER_RESOURCES)
    at_stake = np.flatnonzero(packed & (usage.open(device) > 0))
    costs = np.zeros(view.nodes.size)
    if at_stake.size:
        # Packed nodes are mostly empty or full, so thousands have only a few states between them.
        free = np.array([usage.open(each)[at_stake] for each in resources])
        states, state_of, counts = _distinct(np.maximum(free, 0))
        seen = _columns(_shapes(view, device), resources)
        shapes = np.hstack([seen, _node_fillers(view.nodes, resources)])
        pod = _columns([demand.requests], resources)

        before = _usable(states, shapes)
        weights = 1 / (before @ counts + shapes[0])
        weights[seen.shape[1] :] *= _UNSEEN_WEIGHT
        lost = weights @ (before - _usable(np.maximum(states - pod, 0), shapes)) / weights.sum()
        costs[at_stake] = (lost - pod[0] + _tie_break(states))[state_of]
    return costs[rows]


def _shapes(view: ClusterView, device: str) -> list[Amounts]:
    """Those of the pods that run or wait; with none, a pod that wants only one device."""
    counts = view.pods.demands
    users = (demand for demand in counts if device in demand.requests)
    top = heapq.nlargest(_MAX_SHAPES, users, lambda each: counts[each] * each.requests[device])
    return [each.requests for each in top] or [{device: 1, "cpu": 1, "memory": 1, "pods": 1}]


def _node_fillers(nodes: NodeTable, resources: tuple[str, ...]) -> Floats:
    def compute() -> Floats:
        devices, cpu, memory, _ = (nodes.allocatable[each] for each in resources)
        # Nodes of one kind report memory that differs by a few pages.
        kinds = np.array([devices, cpu * _FILL, (memory >> 30) * _FILL * 2**30, devices > 0])
        return np.unique(kinds[:, devices > 0], axis=1)[:, -_MAX_KINDS:]

    return nodes.derived((_node_fillers, resources), compute)


def _columns(shapes: list[Amounts], resources: tuple[str, ...]) -> Floats:
    """One row a resource, the device first. Floats are safe here: a score refuses nothing."""
    return np.array([[shape.get(each, 0) for shape in shapes] for each in resources], np.float64)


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
