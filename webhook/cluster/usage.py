"""What each node offers and what is taken of it, as it is or as it would be without some pods."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.api.requests import Demand
from webhook.cluster.columns import Counts, Sums

# 16 PiB. No node is that large, and 500 pods that claim it still add up within 64 bits.
MAX_CHARGE = 1 << 54


class Usage(NamedTuple):
    allocatable: Sums[str]
    requested: Sums[str]
    limits: Sums[str]
    ceilings: Sums[str]
    held: Sums[str]  # What placeholders hold. It is headroom, and so no part of `requested`.

    def free(self, resource: str) -> Counts:
        """Allocatable minus requested.

        It is negative on a node that has lost a device, or whose pods bypassed the scheduler.
        """
        return self.allocatable[resource] - self.requested[resource]

    def open(self, resource: str) -> Counts:
        """What the scheduler sees as free."""
        free = self.free(resource)
        return free - self.held[resource] if resource in self.held else free

    def charge(self, row: int, demand: Demand, sign: int) -> None:
        for resource, amount in demand.requests.items():
            self.requested.add(resource, row, sign * min(amount, MAX_CHARGE))
        for resource, amount in demand.limits.items():
            self.limits.add(resource, row, sign * min(amount, MAX_CHARGE))
        for resource, amount in demand.ceilings.items():
            self.ceilings.add(resource, row, sign * min(amount, MAX_CHARGE))

    def without(self, pods: Iterable[tuple[int, Demand]] = ()) -> "Usage":
        """A copy with these demands taken off these rows."""
        usage = Usage(*(sums.copy() for sums in self))
        for row, demand in pods:
            usage.charge(row, demand, -1)
        return usage
