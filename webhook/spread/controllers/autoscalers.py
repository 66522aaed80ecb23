"""Reads from Events what a node autoscaler has said about a Pending pod."""

import re
from collections.abc import Iterable
from math import inf

from webhook.api.objects import Fields, Metadata, Object
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import Client
from webhook.kube.resources import EVENTS
from webhook.spread.scale_up_options import PROVISIONING_TIME
from webhook.spread.stockouts import ScaleUpAnswer

_NOMINATED = "Nominated"  # The reason of Karpenter's Event.
_CLUSTER_AUTOSCALERS = {
    "TriggeredScaleUp": ScaleUpAnswer.NODE_GROUP_GROWS,
    "NotTriggerScaleUp": ScaleUpAnswer.NO_NODE,
    "FailedScaleUp": ScaleUpAnswer.NO_NODE,
}
# The scheduler also reports FailedScheduling, so the Event's source tells the two apart. The second
# name is Karpenter's under EKS Auto Mode.
_KARPENTERS = {"karpenter", "eks-auto-mode/compute"}
_CLAIM = re.compile(r"nodeclaim/([a-z0-9.-]+)")
_LIST_AGAIN = 5.0


class _EventSource(Fields):
    component: str = ""


class _PodEvent(Object):
    involved_object: Metadata = Metadata()
    reason: str = ""
    message: str = ""
    source: _EventSource = _EventSource()
    reporting_component: str = ""
    last_timestamp: str | None = None

    @property
    def time(self) -> float:
        return parse_timestamp(self.last_timestamp or self.metadata.creation_timestamp) or 0.0

    @property
    def answer(self) -> ScaleUpAnswer | None:
        """What the Event says, or None if no autoscaler sent it."""
        if self.reason == _NOMINATED:  # Karpenter also nominates pods for nodes that exist.
            return ScaleUpAnswer.NOTHING if " node/" in self.message else ScaleUpAnswer.NODE_CLAIMED
        is_karpenters = {self.source.component, self.reporting_component} & _KARPENTERS
        if self.reason == "FailedScheduling" and is_karpenters:
            return ScaleUpAnswer.NO_NODE
        return _CLUSTER_AUTOSCALERS.get(self.reason)


def _in_order(event: _PodEvent) -> tuple[float, int, str]:
    """The sort key of an Event. Within one second, the later write has the higher version."""
    version = event.metadata.resource_version
    return event.time, len(version), version


class Autoscalers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nominated: dict[str, float] = {}  # The time of each nomination, by pod uid.
        self._listed_at = -inf

    def answer_to(self, pod: PodRecord, waiting: Iterable[PodRecord], now: float) -> ScaleUpAnswer:
        """What an autoscaler last said about the pod. `waiting` are the other stranded pods.

        Karpenter sends five nominations a second and drops the rest. So if Karpenter has said
        nothing about this pod, the answer for another pod that waits for the same domain is used.
        """
        about = f"involvedObject.uid={pod.uid}"
        events = self._client.list(EVENTS, pod.namespace, into=_PodEvent, fields=about)
        last = max((each for each in events if each.answer), key=_in_order, default=None)
        if last and last.answer is ScaleUpAnswer.NODE_CLAIMED and self._has_failed(last):
            return ScaleUpAnswer.NO_NODE
        if last and last.answer:
            return last.answer if now - last.time < PROVISIONING_TIME else ScaleUpAnswer.NOTHING
        if now - self._listed_at > _LIST_AGAIN:
            events = self._client.list(EVENTS, into=_PodEvent, fields=f"reason={_NOMINATED}")
            self._nominated = {each.involved_object.uid: each.time for each in events}
            self._listed_at = now
        nominated = (other for other in waiting if other.uid in self._nominated)
        witness = next(
            (other for other in nominated if other.pin == pod.pin and other != pod), None
        )
        return self.answer_to(witness, (), now) if witness else ScaleUpAnswer.NOTHING

    def _has_failed(self, nomination: _PodEvent) -> bool:
        """Whether the nominated NodeClaim has failed for lack of capacity.

        Karpenter reports a stockout on the NodeClaim at once, and on the pod much later.
        """
        if not (claim := _CLAIM.search(nomination.message)):
            return False
        about = f"involvedObject.name={claim[1]},reason=InsufficientCapacityError"
        return bool(self._client.list(EVENTS, "default", into=_PodEvent, fields=about))
