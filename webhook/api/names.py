"""What an installation's objects are called. The chart derives the same names."""

from dataclasses import dataclass

DEFAULT_NAME = "ballast"
DEFAULT_NAMESPACE = "ballast-system"


@dataclass(frozen=True)
class Names:
    base: str = DEFAULT_NAME  # Of the Deployment, Service, Lease and both webhook configurations.

    @property
    def secret(self) -> str:
        return f"{self.base}-tls"

    @property
    def scheduler(self) -> str:
        """Of the second scheduler's Deployment. Its `schedulerName` never changes."""
        return f"{self.base}-scheduler"

    @property
    def culler(self) -> str:
        return f"{self.base}-culler"
