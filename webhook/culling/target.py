"""All that the culler needs from a platform. The platforms themselves are in `targets`."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from webhook.culling.changes import Change
from webhook.culling.notebook import Notebook, Ref
from webhook.kube.isolation import Failure

# Asked just before every write: false in a dry run, and once the Lease is lost.
MayWrite = Callable[[], bool]


class Target(ABC):
    """Used from one event loop. Failures are BallastErrors, in words for the user."""

    # The `kind` of its Refs.
    kind: str
    # The label selector under which the metrics API lists its pods.
    pod_labels = ""
    # How many of its notebooks may be between their last look and their stop.
    max_stops = 8
    # Told to the owner with a warning, and with a stop.
    how_to_keep = "Run a cell to keep it."
    how_to_start = "Start it again when you need it."

    def __init__(self) -> None:
        # Just stopped or started, and to be recorded without waiting for the next pass.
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
        """It, with its clocks, pod and server's address. `fresh` is the look before a stop."""

    @asynccontextmanager
    async def access(self, notebook: Notebook, is_due: bool) -> AsyncIterator[Notebook]:
        """The notebook, with whatever its server asks of a caller, for the length of one probe.

        Where that is costly, a target may put off the probe of a notebook that is not due.
        """
        yield notebook

    @abstractmethod
    async def record(self, notebook: Notebook, change: Change) -> bool:
        """Keep its clocks where they outlive this process. False if writing is not allowed.

        Raises Conflict if the notebook has changed since `get`, and NotFound if it is gone.
        """

    @abstractmethod
    async def stop(self, notebook: Notebook, change: Change, now: float) -> bool:
        """As `record`, and stop it. Its files and its definition stay."""

    async def close(self) -> None:  # noqa: B027
        """Called last."""
