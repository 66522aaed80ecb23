"""Keeps a tally for each group of pods that some decision has lately asked about.

A tally is counted once, when it is first asked for, and then follows events. Selectors are matched
once for each identity, not for each pod. The tallies are only a cache, and a fork starts with none.
"""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import TypeVar

from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_identity import Owner, PodIdentity
from webhook.cluster.pod_index import PodIndex
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.selector_index import SelectorIndex
from webhook.cluster.tally import PodGroup, PodLocations, Tally

T = TypeVar("T", bound=Tally | PodLocations)

# Enough for the groups of the largest cluster measured, at about 2 kB each. The least recently used
# tally makes way, and is counted again if it is needed.
MAX_TALLIES = 10_000
_SEVERAL_NAMESPACES = ""


class _KeptTally:
    __slots__ = ("group", "is_idle", "tally")

    def __init__(self, group: PodGroup, tally: Tally | PodLocations) -> None:
        self.group, self.tally, self.is_idle = group, tally, False


class Tallies:
    def __init__(self, nodes: NodeTable, namespaces: Mapping[str, PodIndex]) -> None:
        self._nodes, self._namespaces = nodes, namespaces
        self._entries: OrderedDict[tuple[type, PodGroup], _KeptTally] = OrderedDict()
        self._by_selector: dict[str, SelectorIndex[_KeptTally]] = {}  # By namespace.
        self._by_owner: dict[Owner, list[_KeptTally]] = {}
        self._counting: dict[PodIdentity, list[_KeptTally]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, kind: type[T], group: PodGroup) -> T:
        key = kind, group
        if entry := self._entries.get(key):
            entry.is_idle = False
            return entry.tally  # type: ignore[return-value]  # The key holds its type.
        while len(self._entries) >= MAX_TALLIES:
            self._age_oldest()
        self._entries[key] = self._start(_KeptTally(group, tally := kind()))
        return tally

    def count(self, pod: PodRecord, row: int | None, sign: int) -> None:
        for entry in self._counting.get(pod.identity, ()):
            entry.tally.count(pod, row, sign)

    def add_identity(self, identity: PodIdentity) -> None:
        found = [*self._by_owner.get(identity.owner, ())] if identity.owner else []
        for home in (identity.namespace, _SEVERAL_NAMESPACES):
            if index := self._by_selector.get(home):
                found += index.candidates(identity.labels)
        if counting := [entry for entry in found if entry.group.includes(identity)]:
            self._counting[identity] = counting

    def remove_identity(self, identity: PodIdentity) -> None:
        """Forget an identity whose last pod is gone, and drop any tally that this leaves empty."""
        for entry in self._counting.pop(identity, ()):
            if not entry.tally:
                self._drop(entry)

    def drop_idle(self) -> None:
        """Drop the tallies that no one has asked for since the last call."""
        for _ in range(len(self._entries)):
            self._age_oldest()

    def _age_oldest(self) -> None:
        key, entry = next(iter(self._entries.items()))
        if entry.is_idle:
            self._drop(entry)
        else:
            entry.is_idle = True
            self._entries.move_to_end(key)

    def _start(self, entry: _KeptTally) -> _KeptTally:
        group, row_of = entry.group, self._nodes.row_of
        if group.owner:
            self._by_owner.setdefault(group.owner, []).append(entry)
        else:
            self._by_selector.setdefault(_home(group), SelectorIndex()).add(entry, group.selector)
        for index, identity in self._members(group):
            self._counting.setdefault(identity, []).append(entry)
            for pod in index.by_identity[identity].values():
                entry.tally.count(pod, row_of[pod.node] if pod.node else None, +1)
        return entry

    def _drop(self, entry: _KeptTally) -> None:
        group = entry.group
        del self._entries[type(entry.tally), group]
        if group.owner:
            _remove_from(self._by_owner, group.owner, entry)
        else:
            index = self._by_selector[_home(group)]
            index.remove(entry)
            if not index:
                del self._by_selector[_home(group)]
        for _, identity in self._members(group):
            _remove_from(self._counting, identity, entry)

    def _members(self, group: PodGroup) -> Iterator[tuple[PodIndex, PodIdentity]]:
        names = self._namespaces if group.namespaces is None else group.namespaces
        for name in (names,) if isinstance(names, str) else names:
            if index := self._namespaces.get(name):
                owner = group.owner
                for identity in (
                    index.owned_by(owner) if owner else index.candidates(group.selector)
                ):
                    if group.includes(identity):
                        yield index, identity


K = TypeVar("K")


def _remove_from(lists: dict[K, list[_KeptTally]], key: K, entry: _KeptTally) -> None:
    lists[key].remove(entry)
    if not lists[key]:
        del lists[key]


def _home(group: PodGroup) -> str:
    return group.namespaces if isinstance(group.namespaces, str) else _SEVERAL_NAMESPACES
