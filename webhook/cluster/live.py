"""The one view that the watches write to, and the one lock that guards it."""

from collections.abc import Callable
from threading import Lock

from webhook.cluster.kinds import Kinds
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure, Isolation, Skipped


class LiveView:
    """`with live as view` is for one event or one quick decision, and never for I/O.

    Anything longer, and any question that changes the view, works on `live.fork()`.
    """

    def __init__(self, view: ClusterView | None = None) -> None:
        self._view = view or ClusterView()
        self._lock = Lock()
        self.clock = self._view.clock
        self.stale: Callable[[], Kinds] = frozenset  # Replaced by whoever feeds the view.
        self.unreadable: Callable[[], list[Failure]] = list  # Likewise.

    def __enter__(self) -> ClusterView:
        self._lock.acquire()
        self._view.stale = self.stale()
        return self._view

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def fork(self, loop: Isolation | None = None) -> ClusterView:
        """Its `skipped` starts with what the watches could not read. `loop` logs what is added."""
        with self as view:
            fork = view.fork()
        fork.skipped = Skipped(self.unreadable(), loop)
        return fork

    def is_current(self, kinds: Kinds) -> bool:
        return self.stale().isdisjoint(kinds)
