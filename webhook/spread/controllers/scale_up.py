"""Takes Ballast's scale-up delay off the pods that turn out to need a node."""

from contextlib import suppress

from webhook.api.annotations import SCALE_UP_DELAY
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import Client
from webhook.kube.errors import Conflict, Invalid, NotFound
from webhook.kube.isolation import Isolation
from webhook.kube.resources import PODS
from webhook.spread.scale_up import needs_a_node
from webhook.spread.stockouts import buys_elsewhere_until

PERIOD = 0.5


class DelayLifter:
    def __init__(self, client: Client, live: LiveView) -> None:
        self._client, self._live = client, live
        self._isolation = Isolation("scale-up", live.clock)

    def step(self) -> None:
        with self._live as view:
            waiting = list(view.pods.unbound.values())
        delayed = [pod for pod in waiting if pod.wait and pod.wait.delays_scale_up]
        verdicts: dict[tuple[object, ...], bool] = {}
        for pod in self._isolation.in_turn(delayed, lambda pod: pod.object_name):
            with self._isolation.confine(pod.object_name):
                if pod.equivalence_key not in verdicts:
                    with self._live as view:
                        is_in_vain = buys_elsewhere_until(view, pod) is not None
                        verdicts[pod.equivalence_key] = needs_a_node(view, pod) and not is_in_vain
                if verdicts[pod.equivalence_key]:
                    self._lift(pod)

    def _lift(self, pod: PodRecord) -> None:
        # With the uid, the patch cannot land on a newer pod of the same name.
        patch = {"metadata": {"uid": pod.uid, "annotations": {SCALE_UP_DELAY: None}}}
        with suppress(NotFound, Conflict, Invalid):
            self._client.patch(PODS, pod.name, patch, pod.namespace)
