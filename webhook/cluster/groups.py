"""Routes each pod to the tallies of the groups that count it.

Selectors are matched once for a cohort, not once for a pod, and a tally exists only from the first
time that someone asks for it.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import Owner, PodIdentity, PodRecord
from webhook.cluster.selector_index import SelectorIndex
from webhook.cluster.tally import PodGroup, Tally

# Five times the groups of the largest cluster measured. The oldest tally makes way, and is simply
# counted again if it is needed.
MAX_TALLIES = 50_000


class _Members:
    __slots__ = ("identity", "pods", "tallies")

    def __init__(self, identity: PodIdentity, tallies: list[Tally]) -> None:
        self.identity = identity
        self.tallies = tallies
        self.pods: dict[str, PodRecord] = {}


class _Namespace:
    """Cohorts and groups filed by label and by owner, so that each finds the other directly."""

    def __init__(self) -> None:
        self.identities: dict[PodIdentity, _Members] = {}
        self.cohorts_with: dict[tuple[str, str] | Owner, list[_Members]] = {}
        self.by_selector: SelectorIndex[Tally] = SelectorIndex()
        self.by_owner: dict[Owner, list[Tally]] = {}

    def admit(self, identity: PodIdentity) -> _Members:
        tallies = [*self.by_selector.candidates(identity.labels)]
        if identity.owner:
            tallies += self.by_owner.get(identity.owner, ())
        members = _Members(identity, [each for each in tallies if each.group.includes(identity)])
        self.identities[identity] = members
        for mark in _marks(identity):
            self.cohorts_with.setdefault(mark, []).append(members)
        return members

    def dismiss(self, members: _Members) -> None:
        del self.identities[members.identity]
        for mark in _marks(members.identity):
            self.cohorts_with[mark].remove(members)
            if not self.cohorts_with[mark]:
                del self.cohorts_with[mark]

    def cohorts_in(self, group: PodGroup) -> list[_Members]:
        return [each for each in self._candidates(group) if group.includes(each.identity)]

    def _candidates(self, group: PodGroup) -> Iterable[_Members]:
        """The cohorts with the group's owner, or else with the rarest label that it requires."""
        if group.owner:
            return self.cohorts_with.get(group.owner, ())
        choices = [
            [self.cohorts_with.get((each.key, value), []) for value in each.values]
            for each in group.selector.requirements
            if each.operator == "In"
        ]
        if not choices:
            return self.identities.values()
        return chain.from_iterable(min(choices, key=lambda lists: sum(map(len, lists))))


def _marks(identity: PodIdentity) -> Iterator[tuple[str, str] | Owner]:
    yield from identity.labels.items()
    if identity.owner:
        yield identity.owner


class Groups:
    """Holds every pod that is not terminating, and every reservation."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._namespaces: dict[str, _Namespace] = {}
        self._tallies: dict[PodGroup, Tally] = {}

    def tally(self, group: PodGroup) -> Tally:
        return self._tallies.get(group) or self._start(group)

    def pods_of(self, namespace: str, owner: Owner) -> Iterator[PodRecord]:
        """A controller's pods, with its reservations, which have no uid."""
        if space := self._namespaces.get(namespace):
            for members in space.cohorts_with.get(owner, ()):
                yield from members.pods.values()

    def size_of(self, namespace: str, owner: Owner) -> int:
        space = self._namespaces.get(namespace)
        return sum(len(each.pods) for each in space.cohorts_with.get(owner, ())) if space else 0

    def identities(self) -> list[tuple[PodRecord, int]]:
        """One pod of every cohort, and the cohort's size."""
        return [
            (next(iter(members.pods.values())), len(members.pods))
            for space in self._namespaces.values()
            for members in space.identities.values()
        ]

    def add(self, key: str, pod: PodRecord) -> None:
        space = self._namespace(pod.identity.namespace)
        members = space.identities.get(pod.identity) or space.admit(pod.identity)
        members.pods[key] = pod
        for tally in members.tallies:
            self._count(tally, pod, +1)

    def remove(self, key: str, pod: PodRecord) -> None:
        """Call it while a bound pod is still charged, so that its node still has a row."""
        members = self._namespaces[pod.identity.namespace].identities[pod.identity]
        del members.pods[key]
        for tally in members.tallies:
            self._count(tally, pod, -1)

    def prune(self, identity: PodIdentity) -> None:
        """Forget a cohort that has no pods left, and the tallies that this leaves empty."""
        space = self._namespaces.get(identity.namespace)
        members = space.identities.get(identity) if space else None
        if space and members and not members.pods:
            space.dismiss(members)
            for tally in members.tallies:
                if not (tally.on_row or tally.waiting or tally.loose):
                    self._drop(tally)
            self._tidy(identity.namespace)

    def _start(self, group: PodGroup) -> Tally:
        if len(self._tallies) >= MAX_TALLIES:
            self._drop(next(iter(self._tallies.values())))
        space = self._namespace(group.namespace)
        tally = self._tallies[group] = Tally(group)
        if group.owner:
            space.by_owner.setdefault(group.owner, []).append(tally)
        else:
            space.by_selector.add(tally, group.selector)
        for members in space.cohorts_in(group):
            members.tallies.append(tally)
            for pod in members.pods.values():
                self._count(tally, pod, +1)
        return tally

    def _drop(self, tally: Tally) -> None:
        group = tally.group
        space = self._namespaces[group.namespace]
        del self._tallies[group]
        if group.owner:
            space.by_owner[group.owner].remove(tally)
            if not space.by_owner[group.owner]:
                del space.by_owner[group.owner]
        else:
            space.by_selector.remove(tally)
        for members in space.cohorts_in(group):
            members.tallies.remove(tally)
        self._tidy(group.namespace)

    def _count(self, tally: Tally, pod: PodRecord, sign: int) -> None:
        if pod.node:
            tally.count_bound(self._nodes.row_of[pod.node], sign, self._nodes.epoch)
        else:
            tally.count_waiting(pod, sign)

    def _namespace(self, name: str) -> _Namespace:
        return self._namespaces.get(name) or self._namespaces.setdefault(name, _Namespace())

    def _tidy(self, name: str) -> None:
        space = self._namespaces.get(name)
        if space and not (space.identities or space.by_selector or space.by_owner):
            del self._namespaces[name]
