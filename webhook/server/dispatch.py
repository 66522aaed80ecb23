"""Has this replica or the leader answer a request. If neither can, the request fails open."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import msgspec
from prometheus_client import Counter
from werkzeug.exceptions import HTTPException

from webhook.api.errors import InvalidInput
from webhook.runtime.leader import Election
from webhook.server.forward import DEADLINE, Forwarder, NoAnswer

log = logging.getLogger(__name__)

FAILED_OPEN = Counter(
    "ballast_fail_open_total", "Requests let through without a decision.", ["route", "reason"]
)
FORWARDED = Counter(
    "ballast_forwarded_total", "Requests that this replica forwarded, and that the leader answered."
)

# Two hops are needed when a follower asks the old leader, which has just handed over and asks the
# new leader. The limit ends a loop between two replicas that each believe for a moment that the
# other leads.
MAX_HOPS = 2
_POLL = 0.005


class Undecided(StrEnum):
    NO_LEADER = "NoLeader"
    LEADER_UNREACHABLE = "LeaderUnreachable"
    INTERNAL_ERROR = "InternalError"


@dataclass(frozen=True)
class Route:
    """`decide` and `fail_open` each turn a request body into a response body, or refuse it."""

    path: str
    max_bytes: int
    decide: Callable[[bytes], bytes]
    fail_open: Callable[[bytes], bytes]
    needs_leader: bool = True


class Dispatcher:
    """Without an election, this replica decides alone."""

    def __init__(self, election: Election | None, forwarder: Forwarder) -> None:
        self._election, self._forwarder = election, forwarder
        self._deciding: list[Route] = []  # A counter that needs no lock.

    @property
    def idle(self) -> bool:
        """Whether no decision is under way."""
        return not self._deciding

    def answer(self, route: Route, body: bytes, *, hops: int) -> bytes:
        """`hops` is how many replicas have passed this request on."""
        election = self._election
        try:
            if election is None or not route.needs_leader:
                return route.decide(body)
            if (decided := self._decide_if_leading(election, route, body, hops)) is not None:
                return decided
            leader = election.leader if hops < MAX_HOPS else None
            if leader is None:
                return _fail_open(route, body, Undecided.NO_LEADER)
            answer = self._forwarder.ask(leader, route.path, body, hops + 1)
        except (InvalidInput, HTTPException):
            raise
        except NoAnswer as error:
            return _fail_open(route, body, Undecided.LEADER_UNREACHABLE, str(error))
        except Exception:
            log.exception("cannot decide", extra={"route": route.path, "uid": _uid(body)})
            return _fail_open(route, body, Undecided.INTERNAL_ERROR)
        FORWARDED.inc()
        return answer

    def _decide_if_leading(
        self, election: Election, route: Route, body: bytes, hops: int
    ) -> bytes | None:
        """Answer the request if this replica is the leader, and otherwise return None.

        This waits while the replica is handing over the Lease, or receiving it.
        """
        deadline = time.monotonic() + DEADLINE
        while True:
            # The request is counted before `leading` is checked, so that a leader which stops
            # deciding can wait for this request to finish.
            self._deciding.append(route)
            try:
                if election.leading:
                    return route.decide(body)
            finally:
                self._deciding.pop()
            is_arriving = election.succeeding and (hops > 0 or election.leader is None)
            may_lead_soon = election.finishing or is_arriving or election.leading
            if not may_lead_soon or time.monotonic() > deadline:
                return None
            time.sleep(_POLL)


def _fail_open(route: Route, body: bytes, reason: Undecided, detail: str = "") -> bytes:
    try:
        answer = route.fail_open(body)
    except MemoryError:
        raise InvalidInput("the body is too large to read") from None
    FAILED_OPEN.labels(route.path, reason).inc()
    fields = {"route": route.path, "uid": _uid(body), "reason": reason, "detail": detail}
    log.warning("failing open", extra=fields)
    return answer


class _Identified(msgspec.Struct):
    uid: str = ""


class _IdentifiedPod(msgspec.Struct):
    metadata: _Identified = msgspec.field(default_factory=_Identified)


class _Envelope(msgspec.Struct):
    request: _Identified | None = None
    pod: _IdentifiedPod | None = msgspec.field(default=None, name="Pod")


def _uid(body: bytes) -> str:
    """A review's uid, or that of the pod that the scheduler is asking about."""
    try:
        envelope = msgspec.json.decode(body, type=_Envelope)
    except (ValueError, msgspec.MsgspecError):
        return ""
    source = envelope.request or (envelope.pod.metadata if envelope.pod else None)
    return source.uid[:64] if source else ""
