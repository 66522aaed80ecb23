"""The pods of one namespace, filed so that a selector or a controller finds its own directly."""

from collections.abc import Collection, Iterable, Iterator

from webhook.api.selectors import Selector
from webhook.cluster.columns import bump
from webhook.cluster.pod_identity import Owner, PodIdentity
from webhook.cluster.pod_record import PodRecord

_Mark = tuple[str, str] | Owner  # A label with its value, or a controller.


class PodIndex:
    __slots__ = ("_identities_with", "by_identity", "by_name", "sizes")

    def __init__(self) -> None:
        self.by_name: dict[str, PodRecord] = {}
        # Pods by name, and reservations by token.
        self.by_identity: dict[PodIdentity, dict[str, PodRecord]] = {}
        self.sizes: dict[Owner, int] = {}  # Pods that are not terminating, and reservations.
        self._identities_with: dict[_Mark, list[PodIdentity]] = {}

    def __bool__(self) -> bool:
        return bool(self.by_identity)

    def copy(self) -> "PodIndex":
        copy = PodIndex()
        copy.by_name, copy.sizes = self.by_name.copy(), self.sizes.copy()
        copy.by_identity = {key: pods.copy() for key, pods in self.by_identity.items()}
        copy._identities_with = {key: found.copy() for key, found in self._identities_with.items()}
        return copy

    def add(self, key: str, pod: PodRecord) -> bool:
        """Returns whether the pod is the first of its identity."""
        identity = pod.identity
        if is_first := identity not in self.by_identity:
            self.by_identity[identity] = {}
            for mark in _marks(identity):
                self._identities_with.setdefault(mark, []).append(identity)
        self.by_identity[identity][key] = pod
        if identity.owner and not pod.terminating:
            bump(self.sizes, identity.owner, +1)
        return is_first

    def remove(self, key: str, pod: PodRecord) -> None:
        del self.by_identity[pod.identity][key]
        if pod.identity.owner and not pod.terminating:
            bump(self.sizes, pod.identity.owner, -1)

    def prune(self, identity: PodIdentity) -> bool:
        """Forget an identity if it has no pods left, and say whether it had none."""
        if self.by_identity[identity]:
            return False
        del self.by_identity[identity]
        for mark in _marks(identity):
            self._identities_with[mark].remove(identity)
            if not self._identities_with[mark]:
                del self._identities_with[mark]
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


def _marks(identity: PodIdentity) -> Iterator[_Mark]:
    yield from identity.labels.items()
    if identity.owner:
        yield identity.owner
