"""Which nodes a pod may not have, and why.

No node is refused over a resource that it does not advertise. The scheduler passed it all the same,
so a DeviceClass or another extender serves that resource.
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
    """The rows with no room. A node that has not been seen yet is not among them."""
    closed = np.zeros(view.nodes.size, np.bool_)
    if not pod.identity.is_daemon:
        for _, broken in _broken(view, pod):
            closed |= broken
    return closed


def causes(view: ClusterView, pod: PodRecord, closed: Mask) -> Iterator[tuple[Bound, Mask]]:
    """Share closed rows out among the bounds, each to the first that it breaks.

    The scheduler's bounds come first, so a policy is blamed only where it alone is in the way.
    """
    for bound, broken in _broken(view, pod):
        if (first := closed & broken).any():
            yield bound, first
            closed = closed & ~first


def _broken(view: ClusterView, pod: PodRecord) -> Iterator[tuple[Bound, Mask]]:
    usage = view.nodes.usage
    for bound in resources.bounds(usage, limits_on(view, pod), pod.demand):
        yield bound, (bound.left < bound.need) & (usage.allocatable[bound.resource] > 0)
