"""The places that a StatefulSet's absent pods will come back to.

A pod that is terminating or gone is not counted. But if its claim is bound to a zonal volume, its
replacement has no choice of zone, and a new sibling must not mistake that zone for the emptiest.
"""

from collections.abc import Iterator

import numpy as np

from webhook.cluster.columns import Counts
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import Reach
from webhook.scheduling import skew, volumes


def ordinals_of(view: ClusterView, pod: PodRecord) -> range | None:
    """The ordinals that the pod's StatefulSet wants, or None if the pod has no StatefulSet."""
    owner = pod.identity.owner
    if owner is None or owner.kind != "StatefulSet":
        return None
    known = view.controllers.get(pod.namespace, owner)
    return known and range(known.first_ordinal, known.first_ordinal + known.replicas)


def absent_volumes(view: ClusterView, pod: PodRecord) -> Iterator[tuple[Reach, ...]]:
    """Where the volumes can be used, for each other ordinal that is neither bound nor pinned."""
    templates = [
        name.removesuffix(pod.name) for name in pod.claims if name.endswith(f"-{pod.name}")
    ]
    if not (templates and pod.identity.owner and (ordinals := ordinals_of(view, pod))):
        return
    owner, claims = pod.identity.owner, view.storage.claims.get(pod.namespace, {})
    siblings = view.pods.owned_by(pod.namespace, owner)
    placed = {each.name for each in siblings if each.node or each.steered_to}
    for ordinal in ordinals[: len(claims)]:
        if (name := f"{owner.name}-{ordinal}") != pod.name and name not in placed:
            found = (claims.get(template + name) for template in templates)
            bound = (view.storage.volumes.get(claim.volume) for claim in found if claim)
            if reaches := tuple(reach for volume in bound if volume for reach in volume.reaches):
                yield reaches


def held_in(view: ClusterView, domains: DomainMap, absent: list[tuple[Reach, ...]]) -> Counts:
    held = np.zeros(len(domains.names), np.int64)
    for reaches in absent:
        names = domains_reached(view, domains.key, reaches)
        if len(names) == 1 and names[0] in domains.index_of:
            held[domains.index_of[names[0]]] += 1
    return held


def domains_reached(view: ClusterView, key: str, reaches: tuple[Reach, ...]) -> list[str]:
    nodes = view.nodes
    return nodes.derived(
        (domains_reached, key, reaches),
        lambda: skew.domain_names(nodes, key, volumes.within(nodes, reaches)),
    )
