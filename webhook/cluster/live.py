"""The one view that the watches write to, and the one lock that guards it."""

from collections.abc import Callable
from threading import Lock

from webhook.cluster.kinds import Kinds
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure, Isolation, Skipped


class LiveView:
    """The view that the watches write to, behind its lock.

    Use `with live as view` for one event or one quick decision, and never for I/O. Use
    `live.fork()` for anything longer, and for any question that changes the view.
    """

    def __init__(self, view: ClusterView | None = None) -> None:
        self._view = view or ClusterView()
        self._lock = Lock()
        self.clock = self._view.clock
        # Whoever feeds the view replaces `stale` and `unreadable`.
        self.stale: Callable[[], Kinds] = frozenset
        self.unreadable: Callable[[], list[Failure]] = list  # The objects that were unreadable.

    def __enter__(self) -> ClusterView:
        self._lock.acquire()
        self._view.stale = self.stale()
        return self._view

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def fork(self, loop: Isolation | None = None) -> ClusterView:
        """A private copy of the view.

        The copy's `skipped` starts with the objects that the watches could not read. `loop` logs
        any that are added to it.
        """
        with self as view:
            fork = view.fork()
        fork.skipped = Skipped(self.unreadable(), loop)
        return fork

    def is_current(self, kinds: Kinds) -> bool:
        return self.stale().isdisjoint(kinds)
