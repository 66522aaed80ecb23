"""Makes a fork cheap: a table is copied at once, but each value only when it is edited."""

from collections.abc import Callable, Hashable
from copy import copy
from typing import Generic, Protocol, Self, TypeVar


class Copyable(Protocol):
    def copy(self) -> Self: ...


K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Copyable)
T = TypeVar("T")


class CopyOnWrite(dict[K, V], Generic[K, V]):
    """A dict whose values a fork may share. Change a value only through `edit`."""

    __slots__ = ("_new", "_unshared")

    def __init__(self, new: Callable[[], V]) -> None:
        super().__init__()
        self._new = new
        self._unshared: set[K] = set()

    def edit(self, key: K) -> V:
        if key not in self._unshared:
            shared = self.get(key)
            self[key] = self._new() if shared is None else shared.copy()
            self._unshared.add(key)
        return self[key]

    def drop_if_empty(self, key: K) -> None:
        if not self.get(key, True):
            del self[key]
            self._unshared.discard(key)

    def fork(self) -> Self:
        fork = dict.__new__(type(self))
        fork.update(self)
        fork._new = self._new
        fork._unshared, self._unshared = set(), set()
        return fork


class GroupedRecords(CopyOnWrite[str, dict[str, T]], Generic[T]):
    """Records by group and then by name. The group is usually a namespace."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(dict)

    def find(self, group: str, name: str) -> T | None:
        records = self.get(group)
        return records.get(name) if records else None

    def store(self, group: str, name: str, record: T | None) -> None:
        """Store a record, or remove it if `record` is None."""
        if record == self.find(group, name):
            return
        if record is None:
            del self.edit(group)[name]
            self.drop_if_empty(group)
        else:
            self.edit(group)[name] = record

    def names(self) -> dict[str, set[str]]:
        return {group: set(records) for group, records in self.items()}


def shallow_fork(table: T, *attributes: str) -> T:
    """A copy of an object, with its own copies of the containers named."""
    fork = copy(table)
    for name in attributes:
        setattr(fork, name, getattr(table, name).copy())
    return fork
