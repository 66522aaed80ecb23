"""Pods that wait because of the filter.

An autoscaler believes that they fit, and the scheduler does not hear of what would free them: a
policy that is edited, a charge that expires, a deletion that it saw before Ballast did.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from webhook.api.requests import Demand
from webhook.capacity.filter import closed_to
from webhook.cluster.bindings import Refusal
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import Cluster
from webhook.scheduling.limits import Limits, limits_on
from webhook.scheduling.room import POLICY_MARK


def held_by_policy(cluster: Cluster) -> list[PodRecord]:
    """Pods that stock Kubernetes would have placed.

    The scheduler offers the filter only nodes that pass all of its own checks, and copies the
    filter's reasons into the pod. So this holds for rules that Ballast does not model, too.
    """
    return [
        pod
        for pod in cluster.pods.unbound.values()
        if pod.wait and POLICY_MARK in pod.wait.message and not pod.terminating
    ]


def lifted(cluster: Cluster, refusals: Iterable[Refusal]) -> Iterator[Refusal]:
    """Those whose pod still waits, although a node that it was refused would now take it."""
    nodes = cluster.nodes
    opened: dict[tuple[Demand, Limits, bytes], bool] = {}  # Replicas wait for the same thing.
    for refusal in refusals:
        pod = cluster.pods.unbound.get(refusal.pod.uid)
        if pod is None or pod.wait is None or pod.wait.unschedulable_since is None:
            continue
        key = pod.demand, limits_on(cluster, pod), refusal.rows
        if key not in opened:
            refused = np.unpackbits(np.frombuffer(refusal.rows, np.uint8), count=nodes.size)
            opened[key] = bool((refused & nodes.present & ~closed_to(cluster, pod)).any())
        if opened[key]:
            yield refusal
