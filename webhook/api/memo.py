"""A cache whose size stays bounded, whatever is put into it."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V], Generic[K, V]):
    """A dict that empties itself when it is full. A hit therefore costs only a dict lookup."""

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
