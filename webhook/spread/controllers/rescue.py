"""Deletes pods that have been stranded, so that their controllers try again."""

import logging
from collections.abc import Hashable

from prometheus_client import Counter

from webhook.api.annotations import format_pairs
from webhook.api.objects import Metadata, Pod
from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.kube.client import Client, Conflict, NotFound
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Isolation
from webhook.kube.resources import PODS
from webhook.runtime.pace import Pace
from webhook.spread.controllers.autoscalers import Autoscalers
from webhook.spread.rescue import Rescue, RescueCause, assess, is_due, stranded_for

log = logging.getLogger(__name__)

RESCUES = Counter(
    "ballast_rescues_total",
    "Unschedulable pods that Ballast deleted, so that they would be replaced.",
    ["cause"],
)

# At most ten deletions a second, and five for one controller.
PERIOD = 0.2
_PER_STEP = 2
_LOOK_AGAIN = 1.0
_ASK_AGAIN = 10.0

_EXPLANATIONS = {
    RescueCause.FALLBACK: "is pinned to {}, which did not take it within fallbackAfter",
    RescueCause.UNAVAILABLE: "is pinned to {}, which has no usable node left",
    RescueCause.FULL: "is pinned to {}, which has no room, while other nodes do",
    RescueCause.NO_NODE: "is pinned to {}, where the autoscaler brings no node",
    RescueCause.SKEWED: "is pinned to {}, where it would exceed maxSkew",
    RescueCause.UNEXPLAINED: "is pinned to {}, where the scheduler finds no node for it",
    RescueCause.MISSED: "was created when Ballast could not pin it, and can run only with a pin",
}


class Rescuer:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client = client
        self._live = live
        self._settings = settings
        self._events = EventRecorder(client)
        self._autoscalers = Autoscalers(client)
        # Keyed by a pod's uid or by its equivalence key.
        self._not_before: dict[Hashable, float] = {}
        self._unexplained_since: dict[str, float] = {}
        self._stranded: list[PodRecord] = []
        self._pace, self._isolation = Pace(10), Isolation("rescue", live.clock)

    def step(self) -> None:
        if self._pace.is_resting:
            return
        now = self._live.clock()
        with self._live as view:
            waiting = list(view.pods.unbound.values())
        self._stranded = [pod for pod in waiting if stranded_for(pod, now) is not None]
        self._not_before = {key: at for key, at in self._not_before.items() if at > now}
        uids = {pod.uid for pod in self._stranded}
        self._unexplained_since = {u: at for u, at in self._unexplained_since.items() if u in uids}
        with self._pace.working():
            self._rescue_some(now)

    def _rescue_some(self, now: float) -> None:
        served = set()
        longest_first = sorted(self._stranded, key=lambda pod: -(stranded_for(pod, now) or 0))
        for pod in self._isolation.in_turn(longest_first, lambda pod: pod.object_name):
            # Among identical pods, the one that has waited longest stands for them all.
            paused = pod.equivalence_key in self._not_before or pod.uid in self._not_before
            if paused or pod.identity.owner in served:
                continue
            with self._isolation.confine(pod.object_name):
                if (rescue := self._assess(pod, now)) is None:
                    self._not_before[pod.equivalence_key] = now + _LOOK_AGAIN
                    continue
                self._not_before[pod.uid] = now + _ASK_AGAIN
                if self._try_rescue(pod, rescue):
                    served.add(pod.identity.owner)
            if len(served) == _PER_STEP:
                return

    def _assess(self, pod: PodRecord, now: float) -> Rescue | None:
        with self._live as view:
            if view.pods.get(pod.namespace, pod.name) is not pod:
                return None
            if pod.pin:  # The rescue history is kept as long as pinned pods wait.
                view.rescue_histories.keep(pod, view.rescue_histories.of(pod), now)
            fork = view.fork() if is_due(view, pod, self._settings) else None
        rescue = assess(fork, pod, self._settings) if fork else None
        if rescue is None or rescue.cause is not RescueCause.UNEXPLAINED:
            self._unexplained_since.pop(pod.uid, None)
            return rescue
        # Room may have only just appeared, with the scheduler still backing off.
        since = self._unexplained_since.setdefault(pod.uid, now)
        return rescue if now - since >= self._settings.rescue_after else None

    def _try_rescue(self, pod: PodRecord, rescue: Rescue) -> bool:
        try:
            return self._rescue(pod, rescue)
        except (Conflict, NotFound):
            # The pod has gone or changed. The scheduler rewrites its status with every new node.
            self._not_before.pop(pod.uid, None)
            return False

    def _rescue(self, pod: PodRecord, rescue: Rescue) -> bool:
        if rescue.could_use_a_node:
            answer = self._autoscalers.answer_to(pod, self._stranded, self._live.clock())
            if answer.announces_a_node:
                return False
        name = f"metadata.name={pod.name}"
        found = self._client.list(PODS, pod.namespace, into=Pod, fields=name)
        now = self._live.clock()
        if not found or stranded_for(record_of(found[0]), now) is None:
            return False
        with self._live as view:
            rescue.remember(view, pod, self._settings)
        # The version as well as the uid: a pod that is bound in this instant must survive.
        version = found[0].metadata.resource_version
        self._client.delete(PODS, pod.name, pod.namespace, uid=pod.uid, resource_version=version)
        RESCUES.labels(rescue.cause).inc()
        pin = format_pairs(pod.pin)
        message = f"Deleted for replacement: it {_EXPLANATIONS[rescue.cause].format(pin)}"
        log.info(message, extra={"namespace": pod.namespace, "pod": pod.name})
        about = Metadata(name=pod.name, namespace=pod.namespace, uid=pod.uid)
        self._events.record(PODS, about, "Rescued", message, warning=True)
        return True
