"""What an installation's objects are called. The chart derives the same names."""

from collections.abc import Sequence
from dataclasses import dataclass

DEFAULT_NAME = "ballast"
DEFAULT_NAMESPACE = "ballast-system"
SPREAD_WEBHOOK = "spread.kubeballast.io"
# The webhook entry for each workload that has opted in there has a name that starts with this.
KUBE_SYSTEM = "kube-system"
EVICTION_WEBHOOK = "eviction.kubeballast.io"


@dataclass(frozen=True)
class Names:
    base: str = DEFAULT_NAME  # Of the Deployment, Service, Lease and both webhook configurations.

    @property
    def secret(self) -> str:
        return f"{self.base}-tls"

    @property
    def callers(self) -> str:
        """Of the Secret that holds the callers' credentials."""
        return f"{self.base}-callers"

    @property
    def scheduler(self) -> str:
        """Of the second scheduler's Deployment. Its `schedulerName` never changes."""
        return f"{self.base}-scheduler"

    @property
    def placeholder(self) -> str:
        """Of the placeholders' PriorityClass, and the start of each DaemonSet's."""
        return f"{self.base}-placeholder"

    @property
    def reserve(self) -> str:
        """Of the reserve's PriorityClass, and the start of each of its pods'."""
        return f"{self.base}-reserve"

    @property
    def culler(self) -> str:
        return f"{self.base}-culler"


def some_of(names: Sequence[str], shown: int = 3) -> str:
    """A list for a one-line message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
