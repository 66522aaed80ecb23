"""Confines a failure to the object at hand, so that a loop or a command goes on with the others.

    for pod in isolation.in_turn(pods, name_of):
        with isolation.confine(name_of(pod)):
            wake(pod)

This is only a safety net. An object that makes Ballast's own code raise shows a bug, which
still needs its fix.
"""

import logging
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from prometheus_client import Counter

from webhook.api.errors import BallastError
from webhook.kube.errors import ApiError, Throttled, Unauthorized, Unavailable, Unreachable

log = logging.getLogger(__name__)

T = TypeVar("T")

FAILURES = Counter(
    "ballast_object_failures_total",
    "Times that a loop failed on one object, and went on with the others.",
    ["loop", "cause"],
)

OUTAGES = (Unreachable, Unavailable, Unauthorized, Throttled)

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0
_LINES_A_MINUTE = 10
# Nothing reports that an object was deleted, so a failure is forgotten once it stops recurring.
_FORGET_AFTER = 3600.0


class ObjectName(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}{'/' * bool(self.namespace)}{self.name}"


class Cause(StrEnum):
    REFUSED = "Refused"  # The API server refused a request about the object.
    INVALID = "Invalid"  # The object makes no sense.
    BUG = "Bug"


class Failure(msgspec.Struct, frozen=True, order=True):
    """An object that could not be handled, as an answer in JSON names it."""

    kind: str
    namespace: str
    name: str
    cause: Cause
    message: str

    @property
    def about(self) -> ObjectName:
        return ObjectName(self.kind, self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.about}: {self.message}"


class Unanswered(BallastError):
    """The object that failed is the very one that the question was about."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(f"cannot answer for {failure}")
        self.failure = failure


def failure_of(name: ObjectName, error: Exception) -> Failure:
    if isinstance(error, Unanswered):
        return error.failure
    if isinstance(error, ApiError):
        return Failure(*name, Cause.REFUSED, str(error))
    if isinstance(error, BallastError | msgspec.ValidationError):
        return Failure(*name, Cause.INVALID, str(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    text = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return Failure(*name, Cause.BUG, f"a bug in Ballast, at {place} ({text})")


class _Backoff(NamedTuple):
    failure: Failure
    at: float
    wait: float


class Isolation:
    """The failures of one loop. Threads may share it."""

    def __init__(self, loop: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._loop, self._clock = loop, clock
        self._backoffs: dict[ObjectName, _Backoff] = {}
        self._logged: dict[ObjectName, float] = {}  # When each logged object last failed.
        self._minute_ends, self._lines = 0.0, 0

    @property
    def failures(self) -> list[Failure]:
        """A failure for each object whose latest attempt failed."""
        return sorted(each.failure for each in self._backoffs.copy().values())

    @contextmanager
    def confine(self, name: ObjectName) -> Iterator[None]:
        """Log, count and swallow what the block raises, unless it is an outage of the API server.

        An admission webhook that hangs on one object looks like an outage. So the object moves to
        the back of `in_turn` either way, and the next pass reaches the other objects.
        """
        try:
            yield
        except OUTAGES as error:
            self._back_off(failure_of(name, error))
            raise
        except Exception as error:
            self.note(failure_of(name, error))
        else:
            self._succeed(name)

    def has_failed(self, name: ObjectName) -> bool:
        return name in self._backoffs

    def is_due(self, name: ObjectName) -> bool:
        """Whether an object may be tried again.

        The back-off doubles from a second up to a minute.
        """
        known = self._backoffs.get(name)
        return known is None or self._clock() >= known.at + known.wait

    def in_turn(self, items: Iterable[T], name_of: Callable[[T], ObjectName]) -> list[T]:
        """The items that have not failed, in order, and then those that are due another try."""
        if not self._backoffs:
            return list(items)
        sound, again = [], []
        for item in items:
            if (known := self._backoffs.get(name := name_of(item))) is None:
                sound.append(item)
            elif self.is_due(name):
                again.append((known.at, item))
        return sound + [item for _, item in sorted(again, key=lambda pair: pair[0])]

    def note(self, failure: Failure) -> None:
        """Count and log a failure that was caught elsewhere."""
        FAILURES.labels(self._loop, failure.cause).inc()
        self._back_off(failure)
        name = failure.about
        if name not in self._logged:
            if self._lines >= _LINES_A_MINUTE:
                return
            log.warning("%s: skipping %s", self._loop, failure)
            self._lines += 1
        self._logged[name] = self._clock()

    def _succeed(self, name: ObjectName) -> None:
        self._backoffs.pop(name, None)

    def _back_off(self, failure: Failure) -> None:
        now = self._clock()
        if now >= self._minute_ends:
            self._minute_ends, self._lines, since = now + 60, 0, now - _FORGET_AFTER
            self._backoffs = {n: s for n, s in self._backoffs.copy().items() if s.at > since}
            self._logged = {name: at for name, at in self._logged.copy().items() if at > since}
        known = self._backoffs.get(failure.about)
        wait = min(2 * known.wait, _LONGEST_WAIT) if known else _FIRST_WAIT
        self._backoffs[failure.about] = _Backoff(failure, now, wait)


class Skipped(Isolation):
    """The objects that one answer leaves out. The answer names them, and a `loop` logs them."""

    def __init__(self, unreadable: Iterable[Failure] = (), loop: Isolation | None = None) -> None:
        super().__init__("answer", clock=lambda: 0.0)
        self._outer = loop
        self.include(unreadable)

    def include(self, unreadable: Iterable[Failure]) -> None:
        """Add failures that a watch has counted and logged already."""
        for failure in unreadable:
            self._back_off(failure)

    def note(self, failure: Failure) -> None:
        self._back_off(failure)
        if self._outer:
            self._outer.note(failure)
        else:
            FAILURES.labels(self._loop, failure.cause).inc()

    def _succeed(self, name: ObjectName) -> None:
        """Keep the failure, since another part of the answer still lacks the object."""
