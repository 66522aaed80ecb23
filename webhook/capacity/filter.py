"""Which nodes a pod may not have, and why."""

from collections.abc import Iterator

import numpy as np

from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.scheduling.resources import Bound


def closed_to(view: ClusterView, pod: PodRecord) -> Mask:
    """The rows with no room. A node that has not been seen yet is not among them."""
    if pod.identity.is_daemon:
        return np.zeros(view.nodes.size, np.bool_)
    closed: Mask = evaluate(view, pod).slots() == 0
    return closed & view.nodes.present


def causes(view: ClusterView, pod: PodRecord, closed: Mask) -> Iterator[tuple[Bound, Mask]]:
    """Share closed rows out among the bounds, each to the first that it breaks.

    The scheduler's bounds come first, so a policy is blamed only where it alone is in the way.
    """
    for bound in evaluate(view, pod).bounds():
        broken = closed & (bound.left < bound.need)
        if broken.any():
            yield bound, broken
            closed = closed & ~broken
