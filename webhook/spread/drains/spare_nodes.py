"""Keeps an autoscaler from buying room for a held pod as well as for its replacement.

An autoscaler assumes that every pod on a node that it drains needs room elsewhere. Each autoscaler
has an annotation that makes it leave a pod out of that count.
"""

from math import ceil

from webhook.api.annotations import DO_NOT_DISRUPT, SCALE_UP_DELAY, DrainNote
from webhook.api.objects import Pod
from webhook.api.taint_keys import CLUSTER_AUTOSCALER_DRAIN, KARPENTER_DRAIN
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.node_pools import POOL_LABEL
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.drains import needs

# Karpenter's annotation is renewed for this many seconds, once less than half of that is left.
_RENEWAL = 30.0


def annotation_for(
    view: ClusterView, seen: PodRecord, pod: Pod, *, hold_ends: float, move_ends: float
) -> dict[str, str]:
    """Karpenter's annotation also keeps Karpenter from evicting the pod, so it ends with the hold.

    A crash of Ballast therefore cannot block the node. Every node of Karpenter's counts, because
    its taint may come later than the eviction, or the watch may not have shown the taint yet.
    """
    node, taint = view.nodes.get(seen.node), needs.drain_taint_on(view, seen.node)
    if taint == CLUSTER_AUTOSCALER_DRAIN:
        return _lasting(SCALE_UP_DELAY, pod.metadata.creation_timestamp, move_ends)
    is_karpenters = taint == KARPENTER_DRAIN or (node is not None and POOL_LABEL in node.labels)
    if is_karpenters and seen.eviction.undisrupted_until < hold_ends:
        return _lasting(DO_NOT_DISRUPT, pod.status.start_time, hold_ends)
    return {}


def is_due_for_renewal(view: ClusterView, pod: PodRecord, drain: DrainNote) -> bool:
    """A move outlasts its hold while a budget refuses the eviction, so the annotation must too."""
    return (
        drain.replaced is not None
        and drain.replaced.key == DO_NOT_DISRUPT
        and pod.eviction.undisrupted_until < view.clock() + _RENEWAL / 2
        and needs.blocking_budget(view, pod) is not None
    )


def renewed(pod: Pod, now: float) -> dict[str, str]:
    return _lasting(DO_NOT_DISRUPT, pod.status.start_time, now + _RENEWAL)


def _lasting(key: str, counted_from: str | None, until: float) -> dict[str, str]:
    if (start := parse_timestamp(counted_from)) is None:
        return {}
    return {key: f"{max(1, ceil(until - start))}s"}
