"""Lists the pods that have no node. Siblings that wait for the same reason share one entry."""

import msgspec

from webhook.capacity.held import held_by_policy
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView


class Pending(msgspec.Struct, rename="camel", gc=False):
    namespace: str
    name: str  # The name of the pod that has waited longest.
    pods: int
    waiting_seconds: int
    scheduler_says: str  # Empty until the scheduler has tried the pod.
    pinned_to: dict[str, str]
    gated: bool
    held_by_policy: bool
    workload: str  # Such as `Deployment shop/web`. Empty for a bare pod.
    others: list[str]  # The names of the other pods.


def pending_pods(view: ClusterView) -> list[Pending]:
    """The Pending pods, with the longest wait first."""
    waiting = [(pod.wait, pod) for pod in view.pods.unbound.values() if pod.wait]
    held = {pod.uid for pod in held_by_policy(view)}
    now = view.clock()
    alike: dict[object, Pending] = {}
    for wait, pod in sorted(waiting, key=lambda each: (each[0].created, each[1].name)):
        if pod.terminating:
            continue
        # Each of a StatefulSet's pods has claims of its own, and so may have a cause of its own.
        key = pod.identity.owner or pod.uid, pod.pin, wait.message, wait.gates, pod.claims
        if first := alike.get(key):
            first.pods += 1
            first.others.append(pod.name)
            continue
        alike[key] = Pending(
            namespace=pod.namespace,
            name=pod.name,
            pods=1,
            waiting_seconds=max(0, int(now - wait.created)),
            scheduler_says=wait.message or wait.error,
            pinned_to=dict(pod.pin),
            gated=pod.placement.gated,
            held_by_policy=pod.uid in held,
            workload=_workload_of(view, pod),
            others=[],
        )
    return list(alike.values())


def _workload_of(view: ClusterView, pod: PodRecord) -> str:
    if (owner := pod.identity.owner) is None:
        return ""
    kind, name = view.controllers.workload_of(pod.namespace, owner)
    return f"{kind} {pod.namespace}/{name}"
