"""The one view that the watches write to, and the one lock that guards it."""

import logging
from collections.abc import Callable
from threading import Lock

from webhook.cluster.kinds import Kinds
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure, Isolation, Skipped

log = logging.getLogger(__name__)


class LiveView:
    """`with live as view` is for one event or one quick decision, and never for I/O.

    Anything longer, and any question that changes the view, works on `live.fork()`.
    """

    def __init__(self, view: ClusterView | None = None) -> None:
        self._view = view or ClusterView()
        self._lock = Lock()
        self._put_off: Callable[[], None] | None = None
        self.clock = self._view.clock
        self.stale: Callable[[], Kinds] = frozenset  # Replaced by whoever feeds the view.
        self.unreadable: Callable[[], list[Failure]] = list  # Likewise.

    def __enter__(self) -> ClusterView:
        self._lock.acquire()
        if self._put_off:
            self._make_change()
        self._view.stale = self.stale()
        return self._view

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def put_off(self, change: Callable[[], None] | None) -> None:
        """For the lock's holder, whose reply need not wait for a change that follows from it.

        The change is made at `catch_up`, and in any case before anyone next sees the view.
        """
        self._put_off = change

    def catch_up(self) -> None:
        """Never waits: whoever has the lock has made the change, or has a `catch_up` to come."""
        if self._put_off and self._lock.acquire(blocking=False):
            self._make_change()
            self._lock.release()

    def fork(self, loop: Isolation | None = None) -> ClusterView:
        """Its `skipped` starts with what the watches could not read. `loop` logs what is added."""
        with self as view:
            fork = view.fork()
        fork.skipped = Skipped(self.unreadable(), loop)
        return fork

    def is_current(self, kinds: Kinds) -> bool:
        return self.stale().isdisjoint(kinds)

    def _make_change(self) -> None:
        change, self._put_off = self._put_off, None
        try:
            if change:
                change()
        except Exception:  # It is no fault of the thread that happens to be making it.
            log.exception("cannot change the view")
