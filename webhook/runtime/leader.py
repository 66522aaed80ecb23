"""Elects the one replica that decides.

A leader may act for GOOD_FOR seconds from the moment it *sent* its last renewal. A follower waits
DURATION seconds from the moment it *saw* that renewal. Each uses only its own monotonic clock, so
the leader always stops first, whatever the wall clocks say. `leading` reads the clock each time, so
a process that was frozen wakes up as a follower.

A leader that is shutting down hands over, in three writes to the Lease. It asks for a successor,
and a follower offers itself. Then the leader stops deciding and names that follower as the holder.
Requests wait during the last step, so no request goes undecided.
"""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from webhook.kube.client import ApiError, Conflict, NotFound
from webhook.kube.lease import HandOver, Lease, LeaseObject, LeaseSpec

log = logging.getLogger(__name__)

LEADING = Gauge("ballast_leader", "1 while this replica holds the Lease.", ["lease"])
ACQUIRED = Counter(
    "ballast_leader_acquired_total", "Times that this replica took the Lease.", ["lease"]
)

DURATION = 10.0
GOOD_FOR = 7.0
RENEW_EVERY = 2.0
# A released Lease is taken within this time, and nobody decides meanwhile.
LOOK_EVERY = 0.5
# How often both sides look at the Lease during a hand-over, since requests wait for it.
HURRY = 0.05


class Election:
    """One replica's part in the election.

    Run it with `supervisor.spawn("leader", election.run)`, and call `resign()` before exiting.
    `name` tells the others who leads, and `ballast serve` gives its address. A replica stands for
    election only while it is `eligible`.

    `finish` runs when a leader has stopped deciding in order to hand over. It returns a position
    that covers all the leader's decisions, or "" to go on leading and be asked again. `on_takeover`
    runs before a replica starts to lead where another may have led. It gets that position, if there
    is one.
    """

    def __init__(
        self,
        lease: Lease,
        name: str,
        *,
        eligible: Callable[[], bool] = lambda: True,
        finish: Callable[[], str] = lambda: "",
        on_takeover: Callable[[str], None] = lambda position: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        # A restarted process has the old name but not the old reservations, so it needs a new
        # identity.
        self.identity = f"{name}_{secrets.token_hex(4)}"
        self.problem: str | None = None
        self._lease, self._clock = lease, clock
        self._eligible, self._finish, self._on_takeover = eligible, finish, on_takeover
        self._seen = LeaseSpec()
        self._first_seen: LeaseSpec | None = None
        self._seen_at = self._renewed_at = self._eligible_at = -math.inf
        self._resigned = self._leaving = False
        # This replica holds the Lease, but has stopped deciding in order to pass it on.
        self.finishing = False
        # This replica has offered to take the Lease over, and does not lead yet.
        self.succeeding = False
        self._lock = threading.Lock()
        LEADING.labels(lease.name).set_function(lambda: self.leading)

    @property
    def leading(self) -> bool:
        return self._holds and not self.finishing

    @property
    def leader(self) -> str | None:
        """The name of another replica that holds the Lease, if one does."""
        holder = self._seen.holder_identity
        if not holder or holder == self.identity or self._lapsed():
            return None
        return holder.rpartition("_")[0] or holder

    @property
    def decided(self) -> bool:
        """Whether somebody is known to lead. The first holder seen may be long dead."""
        return self.leading or (self.leader is not None and self._seen != self._first_seen)

    @property
    def _holds(self) -> bool:
        return not self._resigned and self._clock() < self._renewed_at + GOOD_FOR

    def run(self, stop: threading.Event) -> None:
        was_leading = False
        while not stop.is_set():
            self._try_step()
            if was_leading != (was_leading := self._holds):
                event = "leading" if was_leading else "no longer leading"
                log.info(event, extra={"lease": self._lease.name, "identity": self.identity})
            stop.wait(HURRY if self.succeeding else LOOK_EVERY)

    def step(self) -> None:
        """Look at the Lease once, and take, renew, pass on or release it if it is time to."""
        with self._lock:
            now = self._clock()
            if eligible := self._eligible() and not self._resigned:
                self._eligible_at = now
            is_due = not self._holds or now >= self._renewed_at + RENEW_EVERY
            if not (is_due or self._leaving):
                return
            record = self._look()
            if self._seen.holder_identity != self.identity:
                self._follow(record, may_lead=eligible and not self._leaving)
            elif self._resigned or now >= self._eligible_at + DURATION:
                self._release(record)  # A replica that is ineligible only briefly keeps the Lease.
            elif is_due:
                self._hold(record)
            elif record:
                self._seek_successor(record)

    def leave(self) -> None:
        """Stop standing for election. A leader goes on leading until it has found a successor."""
        self._leaving = True

    def hand_over(self, patience: float) -> None:
        """Leave, and return once the others know the new leader.

        Give up after `patience` seconds.
        """
        self.leave()
        deadline, has_led = time.monotonic() + patience, False
        while (self._holds or self.succeeding) and time.monotonic() < deadline:
            has_led = True
            self._try_step()
            time.sleep(HURRY)
        self.resign()
        if has_led and self.leader:
            # Until they look at the Lease, the others still forward to this replica.
            time.sleep(2 * LOOK_EVERY)

    def resign(self) -> None:
        """Stop leading at once and for good, then free the Lease. `leader` stays up to date."""
        self._resigned = True
        try:
            self.step()
        except ApiError as error:
            log.warning("cannot release the Lease, which will lapse by itself: %s", error)

    def is_another_alive(self) -> bool:
        """Whether another leader renews the Lease. One that has just died still holds it."""
        asked_at = self._clock()
        while self.leader and self._clock() < asked_at + 2 * RENEW_EVERY:
            self._try_step()
            if self._seen_at > asked_at:
                return self.leader is not None
            time.sleep(LOOK_EVERY)
        return False

    def _try_step(self) -> None:
        try:
            self.step()
            self.problem = None
        except ApiError as error:
            self._report(error)

    def _look(self) -> LeaseObject | None:
        record = self._lease.read()
        # If the Lease was deleted, the holder last seen does not know that yet, and still leads.
        if record and record.spec != self._seen:
            self._seen_at, self._seen = self._clock(), record.spec
        if self._first_seen is None:
            self._first_seen = self._seen
        return record

    def _lapsed(self) -> bool:
        return self._clock() > self._seen_at + (self._seen.lease_duration_seconds or DURATION)

    def _follow(self, record: LeaseObject | None, *, may_lead: bool) -> None:
        self._renewed_at = -math.inf
        asked = record.hand_over if record else HandOver()
        is_free = not self._seen.holder_identity or self._lapsed()
        is_asking = not is_free and asked.leaving == self._seen.holder_identity
        self.succeeding = is_asking and asked.successor == self.identity
        if may_lead and is_free:
            self._hold(record)
        elif may_lead and record and is_asking and not asked.successor:
            with suppress(Conflict):
                self.succeeding = True  # Set before the write, which the leader may act on at once.
                self._lease.annotate(record, replace(asked, successor=self.identity))

    def _hold(self, record: LeaseObject | None) -> None:
        sent, noted = self._clock(), record.hand_over if record else HandOver()
        try:
            own = noted if noted.leaving == self.identity else None
            self._lease.write(record, self.identity, DURATION, own)
        except Conflict:
            self._look()
            return
        if not self._holds:
            ACQUIRED.labels(self._lease.name).inc()
            if self._seen != LeaseSpec():
                self._on_takeover(noted.position if noted.successor == self.identity else "")
        self._seen_at = self._renewed_at = sent
        self._seen, self.succeeding = LeaseSpec(holder_identity=self.identity), False

    def _seek_successor(self, record: LeaseObject) -> None:
        asked = record.hand_over
        if asked.leaving != self.identity:
            with suppress(Conflict):
                self._lease.annotate(record, HandOver(leaving=self.identity))
        elif asked.successor:
            self.finishing = True
            try:
                if position := self._finish():
                    self._pass_on(record, replace(asked, position=position))
            finally:
                self.finishing = False

    def _pass_on(self, record: LeaseObject, agreed: HandOver) -> None:
        # Set before the write, which may take effect even if it reports a failure.
        self._resigned = True
        with suppress(Conflict):
            self._lease.write(record, agreed.successor, DURATION, agreed)
            self._seen_at, self._seen = self._clock(), LeaseSpec(holder_identity=agreed.successor)

    def _release(self, record: LeaseObject | None) -> None:
        self._renewed_at, self.succeeding = -math.inf, False
        if record:
            self._lease.write(record, "", DURATION)

    def _report(self, error: ApiError) -> None:
        fix = "; create it, or pass --namespace" if isinstance(error, NotFound) else ""
        problem = f"cannot use the Lease {self._lease.namespace}/{self._lease.name}: {error}{fix}"
        if problem != self.problem:
            log.warning(problem)
        self.problem = problem
