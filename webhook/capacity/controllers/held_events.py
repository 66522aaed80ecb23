"""Records an Event on a pod that only a policy keeps Pending, to say that no node will be added."""

from webhook.api.objects import Metadata
from webhook.capacity.held import NO_NODE_FIX, held_by_policy, refusing_policies
from webhook.cluster.live import LiveView
from webhook.kube.client import Client
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Isolation
from webhook.kube.resources import PODS
from webhook.scheduling import evaluate

REASON = "HeldByPolicy"
_EVENTS_PER_STEP = 20


class HeldPodEvents:
    """Records one Event for each pod. The scheduler's Event names the rule, but does not say that
    an autoscaler will add no node.
    """

    def __init__(self, client: Client, live: LiveView) -> None:
        self._events, self._live = EventRecorder(client), live
        self._isolation = Isolation("held-events", live.clock)
        self._told: set[str] = set()  # Pod uids.

    def step(self) -> None:
        with self._live as view:
            held = {pod.uid: pod for pod in held_by_policy(view)}
            self._told &= view.pods.unbound.keys()
        if not (untold := [pod for uid, pod in held.items() if uid not in self._told]):
            return
        fork, policies = self._live.fork(), {}
        for pod in untold[:_EVENTS_PER_STEP]:
            self._told.add(pod.uid)
            with self._isolation.confine(pod.object_name):
                if pod.equivalence_key not in policies:
                    policies[pod.equivalence_key] = ", ".join(
                        refusing_policies(evaluate(fork, pod))
                    )
                if names := policies[pod.equivalence_key]:  # Otherwise it is about to be woken.
                    about = Metadata(name=pod.name, namespace=pod.namespace, uid=pod.uid)
                    self._events.record(PODS, about, REASON, _message(names), warning=True)


def _message(policies: str) -> str:
    return (
        f"CapacityPolicy {policies} keeps this pod off the nodes that have room for it. An "
        f"autoscaler sees that room, and will add no node. Add one yourself, or {NO_NODE_FIX}."
    )
