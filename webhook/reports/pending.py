"""The pods that have no node, with siblings that wait for the same reason told as one."""

import msgspec

from webhook.capacity.held import held_by_policy
from webhook.cluster.view import ClusterView


class Pending(msgspec.Struct, rename="camel", gc=False):
    namespace: str
    name: str  # Of the one that has waited longest.
    pods: int
    waiting_seconds: int
    scheduler_says: str  # Empty until the scheduler has tried it.
    pinned_to: dict[str, str]
    gated: bool
    held_by_policy: bool


def pending_pods(view: ClusterView) -> list[Pending]:
    """The longest wait first."""
    waiting = [(pod.wait, pod) for pod in view.pods.unbound.values() if pod.wait]
    held = {pod.uid for pod in held_by_policy(view)}
    now = view.clock()
    alike: dict[object, Pending] = {}
    for wait, pod in sorted(waiting, key=lambda each: (each[0].created, each[1].name)):
        if not pod.terminating:
            first = Pending(
                namespace=pod.namespace,
                name=pod.name,
                pods=0,
                waiting_seconds=max(0, int(now - wait.created)),
                scheduler_says=wait.message,
                pinned_to=dict(pod.pin),
                gated=pod.placement.gated,
                held_by_policy=pod.uid in held,
            )
            alike.setdefault(
                (pod.identity.owner or pod.uid, pod.pin, wait.message), first
            ).pods += 1
    return list(alike.values())
