"""What earlier evictions have already claimed, although the view does not show it yet.

A drain evicts many pods at once. Without this, each of them would count on the same spare quota,
or on the same free room.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from webhook.cluster.evictions import EvictionRequest
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView


def quota_short_of(view: ClusterView, extra: Sequence[PodRecord]) -> str | None:
    """The name of a quota that cannot spare these further pods, which share a namespace.

    A held pod keeps its share of the quota. So its replacement must not take the share that an
    evicted pod has freed, or that pod's own replacement would be refused.
    """
    namespace = extra[0].namespace
    if not (quotas := view.quotas.get(namespace)):
        return None
    released = (pod for pod in view.pods.released.values() if not pod.terminating)
    others = (pod for pod in (*released, *replacements_to_come(view)) if pod.namespace == namespace)
    pods = [*view.pods.samples(namespace), *((pod, 1) for pod in (*others, *extra))]
    limiting = (name for name in quotas if any(quotas[name].room_for(e) is not None for e in extra))
    return next((name for name in limiting if not quotas[name].holds(pods)), None)


def replacements_to_come(view: ClusterView, *, unbound_too: bool = False) -> Iterator[PodRecord]:
    """The replacements of held and evicted pods that have yet to be created.

    With `unbound_too`, a replacement that has been created still counts until it has a node.
    """
    asked: dict[Owner, list[EvictionRequest]] = {}
    for request in view.evictions:
        asked.setdefault(request.replica_set, []).append(request)
    for owner, requests in asked.items():
        namespace = requests[0].pod.namespace
        if (replica_set := view.controllers.get(namespace, owner)) is None:
            continue
        held = {each.pod.uid for each in requests if each.is_moving}
        staying = (pod for pod in view.pods.owned_by(namespace, owner) if pod.uid not in held)
        missing = replica_set.replicas - sum(bool(pod.node) or not unbound_too for pod in staying)
        for request in requests[: max(0, missing)]:
            yield replace(request.pod.replacement(), name=f"{request.pod.name}+")
