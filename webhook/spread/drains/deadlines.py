"""For how long an eviction may be held.

A cloud takes a spot node back a fixed time after its notice, and the node is drained meanwhile.
Such a drain looks like any other, so on a spot node every hold leaves the pod its grace period.
"""

from math import inf

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.drains.needs import blocking_budget

# The seconds of notice that a node with this label gets. GKE's labels are not listed, because GKE
# stops a spot node's pods without evicting them.
_NOTICES = {
    ("karpenter.sh/capacity-type", "spot"): 120,
    ("eks.amazonaws.com/capacityType", "SPOT"): 120,
    ("node.kubernetes.io/lifecycle", "spot"): 120,
    ("node-role.kubernetes.io/spot-worker", "true"): 120,
    ("kubernetes.azure.com/priority", "spot"): 30,
    ("kubernetes.azure.com/scalesetpriority", "spot"): 30,
}
_SLOWEST_RETRY = 10  # Both autoscalers ask again within this many seconds.


def longest_hold(
    view: ClusterView, pod: PodRecord, settings: Settings, grace_seconds: int | None = None
) -> float:
    """A spot node's notice does not shorten the hold if a budget refuses the eviction anyway."""
    if blocking_budget(view, pod):
        return settings.surge_timeout
    return min(settings.surge_timeout, time_to_spare(view, pod, grace_seconds))


def time_to_spare(view: ClusterView, pod: PodRecord, grace_seconds: int | None = None) -> float:
    """The part of a spot node's notice that the pod does not need in order to stop.

    `grace_seconds` is the eviction's grace period, which overrides the pod's own.
    """
    labels = node.labels if (node := view.nodes.get(pod.node)) else {}
    notices = (seconds for (key, value), seconds in _NOTICES.items() if labels.get(key) == value)
    if grace_seconds is None or grace_seconds < 0:
        grace_seconds = pod.eviction.grace_seconds
    return max(0, min(notices, default=inf) - grace_seconds - _SLOWEST_RETRY)
