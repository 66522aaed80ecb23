"""Counts the callers that are turned away, and names them in an Event.

The API server and the scheduler both skip Ballast in silence when it refuses them. The Event is how
an operator and `ballast doctor` learn of that, whichever replica took the call.
"""

import math
import time
from enum import StrEnum

from prometheus_client import Counter

from webhook.api.names import Names
from webhook.api.objects import Metadata
from webhook.api.probe import REFUSAL_EVENT, REFUSAL_EVENT_INTERVAL, Caller
from webhook.kube.client import Client
from webhook.kube.events import EventRecorder
from webhook.kube.resources import SECRETS

REFUSED = Counter(
    "ballast_callers_refused_total",
    "Calls that were turned away for want of a credential or a right.",
    ["caller", "reason"],
)


class WhyRefused(StrEnum):
    MISSING = "MissingCredential"
    WRONG = "WrongCredential"
    NO_RIGHT = "MissingRight"


_WHAT_IT_SHOWED = {WhyRefused.MISSING: "no credential", WhyRefused.WRONG: "a wrong credential"}


class RefusedCallers:
    def __init__(self, client: Client, namespace: str, names: Names) -> None:
        self._events = EventRecorder(client)
        self._secret = Metadata(name=names.callers, namespace=namespace)
        self._latest: dict[tuple[Caller, WhyRefused], str] = {}
        self._reported_at: dict[tuple[Caller, WhyRefused], float] = {}
        for caller in Caller:  # A counter that starts at its first refusal has no rate.
            for refusal in _WHAT_IT_SHOWED:
                REFUSED.labels(caller, refusal)

    def note(self, caller: Caller, refusal: WhyRefused, address: str) -> None:
        REFUSED.labels(caller, refusal).inc()
        if caller is not Caller.READER:  # A reader of the report sees its own refusal.
            self._latest[caller, refusal] = address.removeprefix("::ffff:")

    def report(self) -> None:
        """Record an Event for each kind of refusal, at most once in each interval."""
        now = time.monotonic()
        for kind in list(self._latest):
            address = self._latest.pop(kind)
            if now >= self._reported_at.get(kind, -math.inf) + REFUSAL_EVENT_INTERVAL:
                self._reported_at[kind] = now
                caller, refusal = kind
                message = f"{caller.described} from {address} showed {_WHAT_IT_SHOWED[refusal]}"
                self._events.record(SECRETS, self._secret, REFUSAL_EVENT, message, warning=True)
