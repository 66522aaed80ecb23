"""The pods of one namespace, indexed so that a selector or a controller finds its pods directly."""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from webhook.api.selectors import Selector
from webhook.cluster.columns import bump
from webhook.cluster.copy_on_write import Copyable
from webhook.cluster.pod_identity import Owner, PodIdentity
from webhook.cluster.pod_record import PodRecord

_IndexKey = tuple[str, str] | Owner  # A label with its value, or a controller.
K = TypeVar("K", bound=PodIdentity | _IndexKey)
V = TypeVar("V", bound=Copyable)


class PodIndex:
    __slots__ = ("_identities_with", "_unshared", "by_identity", "by_name", "sizes")

    def __init__(self) -> None:
        self.by_name: dict[str, PodRecord] = {}
        # Pods by name, and reservations by token.
        self.by_identity: dict[PodIdentity, dict[str, PodRecord]] = {}
        self.sizes: dict[Owner, int] = {}  # Pods that are not terminating, and reservations.
        self._identities_with: dict[_IndexKey, list[PodIdentity]] = {}
        # In a copy, the keys in `by_identity` and `_identities_with` whose values it no longer
        # shares with the original.
        self._unshared: set[PodIdentity | _IndexKey] | None = None

    def __bool__(self) -> bool:
        return bool(self.by_identity)

    def copy(self) -> "PodIndex":
        """A cheap copy. It shares its entries, so the original must not change afterwards."""
        copy = PodIndex()
        copy.by_name, copy.sizes = self.by_name.copy(), self.sizes.copy()
        copy.by_identity = self.by_identity.copy()
        copy._identities_with, copy._unshared = self._identities_with.copy(), set()
        return copy

    def add(self, key: str, pod: PodRecord) -> bool:
        """Add a pod. Returns whether it is the first of its identity."""
        identity = pod.identity
        if is_first := identity not in self.by_identity:
            self.by_identity[identity] = {}
            for index_key in _index_keys(identity):
                self._identities_with.setdefault(index_key, [])
                self._own(self._identities_with, index_key).append(identity)
        self._own(self.by_identity, identity)[key] = pod
        if identity.owner and not pod.terminating:
            bump(self.sizes, identity.owner, +1)
        return is_first

    def remove(self, key: str, pod: PodRecord) -> None:
        del self._own(self.by_identity, pod.identity)[key]
        if pod.identity.owner and not pod.terminating:
            bump(self.sizes, pod.identity.owner, -1)

    def prune(self, identity: PodIdentity) -> bool:
        """Forget an identity if it has no pods left. Returns whether it was forgotten."""
        if self.by_identity[identity]:
            return False
        self._drop(self.by_identity, identity)
        for index_key in _index_keys(identity):
            self._own(self._identities_with, index_key).remove(identity)
            if not self._identities_with[index_key]:
                self._drop(self._identities_with, index_key)
        return True

    def owned_by(self, owner: Owner) -> Iterable[PodIdentity]:
        return self._identities_with.get(owner, ())

    def candidates(self, selector: Selector) -> Iterable[PodIdentity]:
        """The identities with the rarest label that a selector requires. Not all may match it."""
        fewest: Collection[PodIdentity] = self.by_identity
        for key, operator, values in selector.requirements:
            if operator == "In":
                found: list[PodIdentity] = []
                for value in values:
                    found += self._identities_with.get((key, value), ())
                fewest = min(fewest, found, key=len)
        return fewest

    def _own(self, table: dict[K, V], key: K) -> V:
        if self._unshared is not None and key not in self._unshared:
            self._unshared.add(key)
            table[key] = table[key].copy()
        return table[key]

    def _drop(self, table: dict[K, V], key: K) -> None:
        del table[key]
        if self._unshared:
            self._unshared.discard(key)


def _index_keys(identity: PodIdentity) -> Iterator[_IndexKey]:
    yield from identity.labels.items()
    if identity.owner:
        yield identity.owner
