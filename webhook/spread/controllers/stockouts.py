"""Watches the pods that have asked for a node, and notes the domains that bring none."""

import logging
from contextlib import suppress
from math import ceil

from prometheus_client import Counter

from webhook.api.annotations import SCALE_UP_DELAY, format_pairs
from webhook.api.objects import Metadata
from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import Client
from webhook.kube.errors import Conflict, Invalid, NotFound
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Isolation
from webhook.kube.resources import PODS
from webhook.spread import stockouts
from webhook.spread.controllers.autoscalers import Autoscalers
from webhook.spread.rescue import stranded_for

log = logging.getLogger(__name__)

STOCKOUTS = Counter(
    "ballast_stockouts_total",
    "Times that an autoscaler failed to add a node in a domain.",
    ["cause"],
)

PERIOD = 0.25
# Each check costs a request for the pod's Events, so checks get rarer as the wait goes on.
_LOOKS_PER_STEP, _LONGEST_REST = 3, 5.0


class StockoutWatcher:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._events, self._autoscalers = EventRecorder(client), Autoscalers(client)
        self._isolation = Isolation("stockouts", live.clock)
        self._next_look: dict[object, float] = {}  # Keyed by the pods' equivalence key.
        self._epoch = -1
        self._delayed_until: dict[str, float] = {}  # By the uid of each pod with a scale-up delay.

    def step(self) -> None:
        now = self._live.clock()
        with self._live as view:
            waiting = list(view.pods.unbound.values())
            if self._epoch != view.nodes.epoch:  # A node may have come up in the wrong domain.
                self._epoch, self._next_look = view.nodes.epoch, {}
            has_stockouts = any(each.buys_elsewhere for each in view.stockouts.current.values())
        stranded = [pod for pod in waiting if stranded_for(pod, now) is not None]
        stranded.sort(key=lambda pod: stranded_for(pod, now) or 0)
        # Among identical pods, the one that has waited longest stands for them all.
        oldest = {pod.equivalence_key: pod for pod in stranded if pod.pin}
        self._next_look = {each: self._next_look.get(each, 0.0) for each in oldest}
        due = [pod for pod in oldest.values() if self._next_look[pod.equivalence_key] <= now]
        due.sort(key=lambda pod: self._next_look[pod.equivalence_key])
        for pod in due[:_LOOKS_PER_STEP]:
            rest = min((stranded_for(pod, now) or 0) / 10, _LONGEST_REST)
            self._next_look[pod.equivalence_key] = now + rest
            with self._isolation.confine(pod.object_name):
                self._look_at(pod, stranded, now)
        self._delayed_until = {
            pod.uid: until for pod in stranded if (until := self._delayed_until.get(pod.uid))
        }
        for pod in stranded if has_stockouts or self._delayed_until else ():
            with self._isolation.confine(pod.object_name):
                self._set_delay(pod)

    def _look_at(self, pod: PodRecord, stranded: list[PodRecord], now: float) -> None:
        with self._live as view:
            if not stockouts.could_show_a_stockout(view, pod):
                return
        answer, waited = self._autoscalers.answer_to(pod, stranded, now), stranded_for(pod, now)
        with self._live as view:
            cause = stockouts.why_no_node(view, pod, waited or 0.0, answer, self._settings)
            if cause is None or view.pods.get(pod.namespace, pod.name) is not pod:
                return
            stockouts.remember(view, pod, self._settings, cause)
        STOCKOUTS.labels(cause).inc()
        message = f"For now no pod will wait for a node in {format_pairs(pod.pin)}: {cause.meaning}"
        log.warning(message, extra={"namespace": pod.namespace, "pod": pod.name})
        about = Metadata(name=pod.name, namespace=pod.namespace, uid=pod.uid)
        self._events.record(PODS, about, "DomainCannotGrow", message, warning=True)

    def _set_delay(self, pod: PodRecord) -> None:
        """During a stockout, keep Cluster Autoscaler from buying nodes that the pod cannot use."""
        with self._live as view:
            until = stockouts.buys_elsewhere_until(view, pod)
        if until == self._delayed_until.get(pod.uid) or pod.wait is None:
            return
        delay = until and f"{ceil(until - pod.wait.created)}s"
        patch = {"metadata": {"uid": pod.uid, "annotations": {SCALE_UP_DELAY: delay}}}
        with suppress(NotFound, Conflict, Invalid):
            self._client.patch(PODS, pod.name, patch, pod.namespace)
        self._delayed_until[pod.uid] = until or 0.0
