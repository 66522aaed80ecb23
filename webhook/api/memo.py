"""A cache whose size is bounded whoever fills it."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V], Generic[K, V]):
    """A dict that starts again when full, so that a hit costs no more than a lookup."""

    __slots__ = ("_budget", "_spent")

    def __init__(self, budget: int) -> None:
        super().__init__()
        self._budget = budget
        self._spent = 0

    def keep(self, key: K, value: V, cost: int = 1) -> V:
        if self._spent + cost > self._budget:
            self.clear()
        self._spent += cost
        self[key] = value
        return value

    def clear(self) -> None:
        super().clear()
        self._spent = 0
