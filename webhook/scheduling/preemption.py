"""Where the scheduler could evict pods of lower priority to make room. Budgets are left out."""

import numpy as np

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord


def outranks_any(nodes: NodeTable, pod: PodRecord) -> bool:
    placement, running = pod.placement, nodes.by_priority
    return placement.preempts and bool(running) and min(running)[0] < placement.priority


def could_preempt(nodes: NodeTable, pod: PodRecord) -> Mask:
    """The nodes that have pods of lower priority, and room for this one without them."""
    if not outranks_any(nodes, pod):
        return np.zeros(nodes.size, np.bool_)
    return (slots_without_victims(nodes, pod) > 0) & (_held(nodes, pod, "pods") > 0)


def slots_without_victims(nodes: NodeTable, pod: PodRecord) -> Counts:
    """How many such pods each node would take if all its pods of lower priority were evicted."""
    slots = [
        (nodes.usage.open(resource) + _held(nodes, pod, resource)) // need
        for resource, need in pod.demand.requests.items()
    ]
    least: Counts = np.min(slots, axis=0)
    return least


def _held(nodes: NodeTable, pod: PodRecord, resource: str) -> Counts:
    lower = {priority for priority, _ in nodes.by_priority if priority < pod.placement.priority}
    held: Counts = np.sum([nodes.by_priority[priority, resource] for priority in lower], axis=0)
    return held
