"""Elects the one replica that decides.

A leader may act for GOOD_FOR seconds from the moment it *sent* its last renewal. A follower
waits DURATION seconds from the moment it *saw* that renewal. Each uses only its own monotonic
clock, so the leader always stops first, whatever the wall clocks say. `leading` compares with
the clock when it is asked: a process that was frozen wakes up as a follower.
"""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable

from prometheus_client import Counter, Gauge

from webhook.kube.client import ApiError, Conflict, NotFound
from webhook.kube.lease import Lease, Record, Terms

log = logging.getLogger(__name__)

LEADING = Gauge("ballast_leader", "1 while this replica holds the Lease.", ["lease"])
ACQUIRED = Counter("ballast_leader_acquired_total", "Times it took the Lease.", ["lease"])

DURATION = 10.0
GOOD_FOR = 7.0
RENEW_EVERY = 2.0
# A released Lease is taken within this time, and nobody decides meanwhile.
LOOK_EVERY = 0.5


class Election:
    """Run it with `supervisor.spawn("leader", election.run)`, and `resign()` before exiting.

    `name` tells the others who leads: `ballast serve` gives its address. A replica stands only
    while it is `eligible`. `on_takeover` runs before it starts to lead where another may have.
    """

    def __init__(
        self,
        lease: Lease,
        name: str,
        *,
        eligible: Callable[[], bool] = lambda: True,
        on_takeover: Callable[[], None] = lambda: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        # A restarted process has the old name but not the old reservations, so it is a stranger.
        self.identity = f"{name}_{secrets.token_hex(4)}"
        self.problem: str | None = None
        self._lease, self._clock = lease, clock
        self._eligible, self._on_takeover = eligible, on_takeover
        self._seen = Terms()
        self._first_seen: Terms | None = None
        self._seen_at = self._renewed_at = self._eligible_at = -math.inf
        self._resigned = False
        self._lock = threading.Lock()
        LEADING.labels(lease.name).set_function(lambda: self.leading)

    @property
    def leading(self) -> bool:
        return not self._resigned and self._clock() < self._renewed_at + GOOD_FOR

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

    def run(self, stop: threading.Event) -> None:
        was_leading = False
        while not stop.is_set():
            try:
                self.step()
                self.problem = None
            except ApiError as error:
                self._report(error)
            if was_leading != (was_leading := self.leading):
                event = "leading" if was_leading else "no longer leading"
                log.info(event, extra={"lease": self._lease.name, "identity": self.identity})
            stop.wait(LOOK_EVERY)

    def step(self) -> None:
        """Look at the Lease once, and take, renew or release it if it is time to."""
        with self._lock:
            now = self._clock()
            if eligible := self._eligible() and not self._resigned:
                self._eligible_at = now
            if self.leading and now < self._renewed_at + RENEW_EVERY:
                return
            record = self._look()
            if self._seen.holder_identity != self.identity:
                self._renewed_at = -math.inf
                if eligible and (not self._seen.holder_identity or self._lapsed()):
                    self._hold(record)
            elif not self._resigned and now < self._eligible_at + DURATION:
                self._hold(record)  # A short stumble is no reason to change leaders.
            else:
                self._release(record)

    def resign(self) -> None:
        """Stop leading at once and for good, then free the Lease. `leader` stays up to date."""
        self._resigned = True
        try:
            self.step()
        except ApiError as error:
            log.warning("cannot release the Lease, which will lapse by itself: %s", error)

    def _look(self) -> Record | None:
        record = self._lease.read()
        # A Lease that was deleted still has the holder last seen, who does not know it yet.
        if record and record.spec != self._seen:
            self._seen_at, self._seen = self._clock(), record.spec
        if self._first_seen is None:
            self._first_seen = self._seen
        return record

    def _lapsed(self) -> bool:
        return self._clock() > self._seen_at + (self._seen.lease_duration_seconds or DURATION)

    def _hold(self, record: Record | None) -> None:
        sent = self._clock()
        try:
            self._lease.write(record, self.identity, DURATION)
        except Conflict:
            self._look()
            return
        if not self.leading:
            ACQUIRED.labels(self._lease.name).inc()
            if self._seen != Terms():
                self._on_takeover()
        self._seen = Terms(holder_identity=self.identity)
        self._seen_at = self._renewed_at = sent

    def _release(self, record: Record | None) -> None:
        self._renewed_at = -math.inf
        if record:
            self._lease.write(record, "", DURATION)

    def _report(self, error: ApiError) -> None:
        fix = "; create it, or pass --namespace" if isinstance(error, NotFound) else ""
        problem = f"cannot use the Lease {self._lease.namespace}/{self._lease.name}: {error}{fix}"
        if problem != self.problem:
            log.warning(problem)
        self.problem = problem
