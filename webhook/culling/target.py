"""The interface between the culler and a notebook platform. `targets` has the implementations."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from webhook.culling.changes import Change
from webhook.culling.notebook import Notebook, Ref
from webhook.kube.isolation import Failure

# The culler calls this just before every write. It is false in a dry run, and once the Lease is
# lost.
MayWrite = Callable[[], bool]


class Target(ABC):
    """A platform whose notebooks are culled.

    Use it from one event loop. Its methods raise BallastError, with a message for the user.
    """

    # The `kind` in the Refs of this target's notebooks.
    kind: str
    # The label selector with which the metrics API lists this target's pods.
    pod_labels = ""
    # How many notebooks at once may be between their final probe and their stop.
    max_stops = 8
    # Advice for the owner. The first is sent with a warning, and the second with a stop.
    how_to_keep = "Run a cell to keep it."
    how_to_start = "Start it again when you need it."

    def __init__(self) -> None:
        # The notebooks that were just stopped or started. They are checked before the next pass.
        self.switched: deque[Ref] = deque()

    def unreadable(self) -> Sequence[Failure]:
        """The objects that `list` leaves out because they cannot be read."""
        return ()

    async def take_over(self) -> None:  # noqa: B027
        """Called before the first pass, and again whenever another culler has led in between."""

    @abstractmethod
    async def list(self) -> list[Ref]:
        """Every notebook, at the start of a pass."""

    @abstractmethod
    async def get(self, ref: Ref, fresh: bool = False) -> Notebook | None:
        """The notebook with its clocks, pod and server address.

        `fresh` is set just before a stop.
        """

    @asynccontextmanager
    async def access(self, notebook: Notebook, is_due: bool) -> AsyncIterator[Notebook]:
        """Yield the notebook with the credentials that its server needs, valid for one probe.

        If credentials are costly, a target may postpone the probe of a notebook that is not due.
        """
        yield notebook

    @abstractmethod
    async def record(self, notebook: Notebook, change: Change) -> bool:
        """Store the notebook's clocks. Returns False if writing is not allowed.

        Raises Conflict if the notebook has changed since `get`, and NotFound if it is gone.
        """

    @abstractmethod
    async def stop(self, notebook: Notebook, change: Change, now: float) -> bool:
        """Do what `record` does, and stop the notebook. Its files and its definition are kept."""

    async def close(self) -> None:  # noqa: B027
        """Release whatever the target holds. No method is called after this one."""
