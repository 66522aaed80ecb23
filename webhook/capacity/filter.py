"""Works out which nodes the extender refuses for a pod, and why.

No node is refused over a resource that the node does not advertise. The scheduler has accepted the
node without that resource, so a DeviceClass or another extender must be serving it.
"""

from collections.abc import Iterator

import numpy as np

from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import resources
from webhook.scheduling.limits import limits_on
from webhook.scheduling.resources import Bound


def closed_to(view: ClusterView, pod: PodRecord) -> Mask:
    """The rows of the nodes that have no room for the pod. A node not yet seen is never closed."""
    closed = np.zeros(view.nodes.size, np.bool_)
    if not pod.identity.is_daemon:
        for _, broken in _broken(view, pod):
            closed |= broken
    return closed


def causes(view: ClusterView, pod: PodRecord, closed: Mask) -> Iterator[tuple[Bound, Mask]]:
    """Say why each closed node is closed: yield each bound, with the nodes that break it first.

    The scheduler's own bounds come first, so a policy is blamed only where nothing else is in the
    way.
    """
    for bound, broken in _broken(view, pod):
        if (first := closed & broken).any():
            yield bound, first
            closed = closed & ~first


def _broken(view: ClusterView, pod: PodRecord) -> Iterator[tuple[Bound, Mask]]:
    usage = view.nodes.usage
    for bound in resources.bounds(usage, limits_on(view, pod), pod.demand):
        yield bound, (bound.left < bound.need) & (usage.allocatable[bound.resource] > 0)
