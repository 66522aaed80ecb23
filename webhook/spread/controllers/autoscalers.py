"""Whether a node autoscaler has said that it is bringing a node for a pod."""

from collections.abc import Iterable
from math import inf

from webhook.api.objects import Fields, Metadata, Object
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import Client
from webhook.kube.resources import EVENTS
from webhook.spread.rescue import PROVISIONING_TIME

_NOMINATED = "Nominated"  # Karpenter's word. The others are Cluster Autoscaler's.
_COMING = {"TriggeredScaleUp", _NOMINATED}
_NOT_COMING = {"NotTriggerScaleUp", "FailedScaleUp"}
# The scheduler says FailedScheduling too. The second is Karpenter's name under EKS Auto Mode.
_KARPENTERS = {"karpenter", "eks-auto-mode/compute"}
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
    def announces_a_node(self) -> bool:
        """Karpenter also nominates pods for nodes that exist, where it sees room for them."""
        return self.reason in _COMING and " node/" not in self.message

    @property
    def is_an_autoscalers(self) -> bool:
        is_karpenters = {self.source.component, self.reporting_component} & _KARPENTERS
        is_failure = self.reason == "FailedScheduling" and bool(is_karpenters)
        return is_failure or self.reason in _COMING | _NOT_COMING


class Autoscalers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._nominated: dict[str, float] = {}  # When, by pod uid.
        self._listed_at = -inf

    def are_providing_for(self, pod: PodRecord, waiting: Iterable[PodRecord], now: float) -> bool:
        """`waiting` are the other stranded pods.

        Karpenter sends five nominations a second and drops the rest. So a pod of which it has said
        nothing goes by any other that waits for the same domain.
        """
        about = f"involvedObject.uid={pod.uid}"
        events = self._client.list(EVENTS, pod.namespace, into=_PodEvent, fields=about)
        if words := [
            (each.time, each.announces_a_node) for each in events if each.is_an_autoscalers
        ]:
            said, is_coming = max(words)
            return is_coming and now - said < PROVISIONING_TIME
        if now - self._listed_at > _LIST_AGAIN:
            events = self._client.list(EVENTS, into=_PodEvent, fields=f"reason={_NOMINATED}")
            self._nominated = {each.involved_object.uid: each.time for each in events}
            self._listed_at = now
        nominated = (other for other in waiting if other.uid in self._nominated)
        witness = next(
            (other for other in nominated if other.pin == pod.pin and other != pod), None
        )
        return witness is not None and self.are_providing_for(witness, (), now)
