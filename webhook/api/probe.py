"""How `ballast doctor` learns that Ballast is called, since both callers skip it in silence.

The extender refuses every node to a pod with this annotation, giving this answer. The webhook, in
any mode, writes a ProbeAnswer into that annotation of a dry-run pod. The eviction webhook refuses
a dry-run eviction that has the annotation, with the same answer as the extender. A caller that
Ballast turns away is named in an Event.
"""

from enum import StrEnum

from webhook.api.objects import Fields
from webhook.api.settings import Mode

PROBE_ANNOTATION = "kubeballast.io/probe"
PROBE_ANSWER = "Ballast answered the probe"
REFUSAL_EVENT = "CallerRefused"
REFUSAL_EVENT_INTERVAL = 60.0


class Caller(StrEnum):
    """Whom a route is meant for."""

    API_SERVER = "APIServer"
    SCHEDULER = "Scheduler"
    READER = "Reader"

    @property
    def described(self) -> str:
        route = {"APIServer": "a webhook", "Scheduler": "the extender", "Reader": "the report"}
        return f"a call to {route[self]}"


class ProbeAnswer(Fields):
    mode: Mode
    schedulers: list[str]
    rebalance: Mode = Mode.AUDIT
    surge_evictions: bool = False
