"""The probes by which `ballast doctor` learns whether Ballast is called.

The API server and the scheduler both skip a failing Ballast in silence, so the doctor sends objects
that have PROBE_ANNOTATION. The extender refuses every node to such a pod, with PROBE_ANSWER as the
reason. The eviction webhook refuses such a dry-run eviction with the same answer. The pod webhook,
in any mode, writes a ProbeAnswer into that annotation of a dry-run pod. If Ballast turns a caller
away, it names that caller in an Event.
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
