"""Finds the few selectors, among thousands, that might match a pod."""

from collections.abc import Hashable, Iterator
from itertools import chain
from typing import Generic, TypeVar

from webhook.api.selectors import Labels, Selector

T = TypeVar("T", bound=Hashable)


class SelectorIndex(Generic[T]):
    """Indexes each item by one label that its selector requires."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str] | None, dict[T, None]] = {}
        self._homes: dict[T, list[tuple[str, str] | None]] = {}

    def __bool__(self) -> bool:
        return bool(self._homes)

    def __iter__(self) -> Iterator[T]:
        return iter(self._homes)

    def copy(self) -> "SelectorIndex[T]":
        copy = SelectorIndex[T]()
        copy._buckets = {home: items.copy() for home, items in self._buckets.items()}
        copy._homes = self._homes.copy()
        return copy

    def add(self, item: T, selector: Selector) -> None:
        choices: list[list[tuple[str, str] | None]] = [
            [(each.key, value) for value in each.values]
            for each in selector.requirements
            if each.operator == "In"
        ]
        # Choose the emptiest bucket, since every workload may share a label such as `env=prod`.
        self._homes[item] = min(choices, key=self._crowding, default=[None])
        for home in self._homes[item]:
            self._buckets.setdefault(home, {})[item] = None

    def remove(self, item: T) -> None:
        for home in self._homes.pop(item):
            del self._buckets[home][item]
            if not self._buckets[home]:
                del self._buckets[home]

    def candidates(self, labels: Labels) -> list[T]:
        """Every item that matches, once each, and some that do not."""
        buckets = filter(None, map(self._buckets.get, (None, *labels.items())))
        return list(chain.from_iterable(buckets))

    def _crowding(self, homes: list[tuple[str, str] | None]) -> int:
        return sum(len(self._buckets.get(home, ())) for home in homes)
