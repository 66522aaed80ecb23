"""Which nodes a pod may not have, and why."""

from collections.abc import Iterator

import numpy as np

from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import Cluster
from webhook.scheduling.limits import limits_on
from webhook.scheduling.room import Bound, bounds, slots


def closed_to(cluster: Cluster, pod: PodRecord) -> Mask:
    """The rows with no room. A node that has not been seen yet is not among them."""
    if pod.cohort.is_daemon:
        return np.zeros(cluster.nodes.size, np.bool_)
    closed: Mask = slots(cluster, pod) == 0
    return closed & cluster.nodes.present


def causes(cluster: Cluster, pod: PodRecord, closed: Mask) -> Iterator[tuple[Bound, Mask]]:
    """Share closed rows out among the bounds, each to the first that it breaks.

    The scheduler's bounds come first, so a policy is blamed only where it alone is in the way.
    """
    for bound in bounds(cluster.nodes.usage, limits_on(cluster, pod), pod.demand):
        broken = closed & (bound.left < bound.need)
        if broken.any():
            yield bound, broken
            closed = closed & ~broken
