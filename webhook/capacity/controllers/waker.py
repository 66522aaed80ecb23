"""Sends pods that the filter refused back to the scheduler, once they would pass."""

from contextlib import suppress

from prometheus_client import Counter

from webhook.api.timestamps import format_timestamp
from webhook.capacity.held import held_by_policy, lifted
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import Client
from webhook.kube.errors import Conflict, Invalid, NotFound
from webhook.kube.isolation import Isolation
from webhook.kube.resources import PODS

WOKEN = Counter(
    "ballast_pods_woken_total",
    "Pods that a CapacityPolicy had refused, and that Ballast made the scheduler try again.",
)

RETRY_ANNOTATION = "kubeballast.io/retry"
_BATCH = 200  # Refusals judged in one hold of the lock: a few milliseconds at worst.


class Waker:
    """Annotates each refused pod that would now pass, which makes the scheduler try the pod again.

    Otherwise the scheduler may not try the pod for five minutes.
    """

    def __init__(self, client: Client, live: LiveView) -> None:
        self._client, self._live = client, live
        self._term: float | None = None
        self._lost: dict[str, PodRecord] = {}  # By uid, until they have been touched.
        self._verdicts, self._touches = Isolation("wake", live.clock), Isolation("wake", live.clock)

    def step(self) -> None:
        with self._live as view:
            term, known = view.settles_at, view.bindings.refused
            # This process does not know which nodes an earlier leader refused. So it has each held
            # pod tried once more. The pod is then either bound, or refused by this process.
            held = held_by_policy(view) if term != self._term else []
            lost = [pod for pod in held if (pod.namespace, pod.name) not in known]
            refusals = list(known.values())
        self._term = term
        self._lost |= {pod.uid: pod for pod in lost}
        for pod in self._touches.in_turn(self._lost.values(), lambda pod: pod.object_name):
            self._touch(pod)
            del self._lost[pod.uid]

        refusals = self._touches.in_turn(refusals, lambda refusal: refusal.pod.object_name)
        for start in range(0, len(refusals), _BATCH):
            with self._live as view:
                due = lifted(view, refusals[start : start + _BATCH], self._verdicts)
            for refusal in due:
                self._touch(refusal.pod)
                with self._live as view:
                    view.bindings.withdraw(refusal)

    def _touch(self, pod: PodRecord) -> None:
        # With the uid, the patch cannot land on a newer pod of the same name.
        note = {RETRY_ANNOTATION: format_timestamp(self._live.clock())}
        patch = {"metadata": {"uid": pod.uid, "annotations": note}}
        has_gone = suppress(NotFound, Conflict, Invalid)
        with self._touches.confine(pod.object_name), has_gone:
            self._client.patch(PODS, pod.name, patch, pod.namespace)
            WOKEN.inc()
