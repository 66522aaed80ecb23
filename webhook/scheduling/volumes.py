"""Where a pod's volume claims let it run."""

from typing import NamedTuple

import numpy as np

from webhook.cluster.columns import Mask
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.storage import Reach
from webhook.cluster.view import ClusterView
from webhook.scheduling import masks


class Storage(NamedTuple):
    """A node must be within every reach."""

    bound: tuple[Reach, ...] = ()  # Of volumes that exist.
    future: tuple[Reach, ...] = ()  # Of volumes that will be made where the pod goes.
    provisions: bool = False


NO_STORAGE = Storage()


def storage_of(view: ClusterView, pod: PodRecord) -> Storage | None:
    """None if some claim's volume may turn up anywhere, or has not been seen yet."""
    storage = NO_STORAGE
    for name in pod.claims:
        claim = view.claims.get(pod.namespace, {}).get(name)
        if claim is None:
            return None
        if claim.volume:
            if (reaches := view.volumes.get(claim.volume)) is None:
                return None
            storage = storage._replace(bound=storage.bound + reaches)
        else:
            kind = view.storage_classes.get(claim.storage_class)
            if kind is None or not kind.follows_pod or claim.provisioning:
                return None
            storage = storage._replace(future=storage.future + kind.reaches, provisions=True)
    return storage


def within(nodes: NodeTable, reaches: tuple[Reach, ...]) -> Mask:
    mask = np.ones(nodes.size, np.bool_)
    for reach in reaches:
        mask &= masks.in_any(nodes, reach)
    return mask
