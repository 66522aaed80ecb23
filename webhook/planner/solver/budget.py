"""The time limit and the gap at which a search stops."""

from collections.abc import Callable
from dataclasses import dataclass, replace

# HiGHS works to about seven digits. Costs closer than this are the same cost.
EPSILON = 1e-6


@dataclass(frozen=True)
class Budget:
    clock: Callable[[], float]
    deadline: float
    gap: float  # A plan within this share of the bound is good enough.

    @property
    def seconds(self) -> float:
        return max(self.deadline - self.clock(), 0.0)

    def share(self, fraction: float) -> "Budget":
        """A budget for this fraction of the time that is left."""
        return replace(self, deadline=self.clock() + self.seconds * fraction)

    def accepts(self, cost: float, bound: float) -> bool:
        return cost <= bound * (1 + self.gap + EPSILON)
