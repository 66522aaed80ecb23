"""Pods that wait because of the filter.

An autoscaler believes that they fit, and the scheduler does not hear of what would free them: a
policy that is edited, a charge that expires, a deletion that it saw before Ballast did.
"""

from collections.abc import Iterable

import numpy as np

from webhook.api.requests import Demand
from webhook.capacity.filter import closed_to
from webhook.cluster.bindings import Refusal
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Isolation
from webhook.scheduling.limits import PolicyLimits, limits_on
from webhook.scheduling.resources import POLICY_MARK


def held_by_policy(view: ClusterView) -> list[PodRecord]:
    """Pods that stock Kubernetes would have placed.

    The scheduler offers the filter only nodes that pass all of its own checks, and copies the
    filter's reasons into the pod. So this holds for rules that Ballast does not model, too.
    """
    return [
        pod
        for pod in view.pods.unbound.values()
        if pod.wait and POLICY_MARK in pod.wait.message and not pod.terminating
    ]


def lifted(
    view: ClusterView, refusals: Iterable[Refusal], isolation: Isolation | None = None
) -> list[Refusal]:
    """Those whose pod still waits, although a node that it was refused would now take it."""
    nodes, found = view.nodes, []
    opened: dict[tuple[Demand, PolicyLimits, bytes], bool] = {}  # Replicas wait for the same thing.
    for refusal in refusals:
        pod = view.pods.unbound.get(refusal.pod.uid)
        if pod is None or not pod.is_unschedulable:
            continue
        with (isolation or view.skipped).confine(pod.object_name):
            key = pod.demand, limits_on(view, pod), refusal.rows
            if key not in opened:
                refused = np.unpackbits(np.frombuffer(refusal.rows, np.uint8), count=nodes.size)
                opened[key] = bool((refused & nodes.present & ~closed_to(view, pod)).any())
            if opened[key]:
                found.append(refusal)
    return found
