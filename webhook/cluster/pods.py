"""Every pod that has not finished, and the totals that follow from them."""

from collections.abc import Iterator, KeysView
from copy import copy
from itertools import islice

from webhook.api.requests import Demand
from webhook.api.selectors import EVERYTHING, Selector
from webhook.cluster.columns import bump
from webhook.cluster.copy_on_write import CopyOnWrite
from webhook.cluster.held_resources import HeldResources
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_identity import Owner, PodIdentity
from webhook.cluster.pod_index import PodIndex
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tallies import Tallies
from webhook.cluster.tally import PodGroup, PodLocations, Tally


class PodTable:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._namespaces: CopyOnWrite[str, PodIndex] = CopyOnWrite(PodIndex)
        self.tallies = Tallies(nodes, self._namespaces)
        self.held_resources = HeldResources()
        self.unbound: dict[str, PodRecord] = {}  # By uid.
        self.released: dict[str, PodRecord] = {}  # By uid.
        self.demands: dict[Demand, int] = {}  # How many pods, bound or not, have each shape.
        # The ReplicaSets whose pods have changed. The loop that keeps deletion costs empties this.
        self.touched: dict[Owner, str] | None = None
        # The touched ReplicaSets that have lost a pod, and so may have a gap in their costs.
        self.gapped: set[Owner] = set()

    def __iter__(self) -> Iterator[PodRecord]:
        for index in self._namespaces.values():
            yield from index.by_name.values()

    def __len__(self) -> int:
        return sum(len(index.by_name) for index in self._namespaces.values())

    @property
    def namespaces(self) -> KeysView[str]:
        return self._namespaces.keys()

    def fork(self, nodes: NodeTable) -> "PodTable":
        fork = copy(self)
        fork._nodes, fork._namespaces = nodes, self._namespaces.fork()
        fork.tallies, fork.held_resources = (
            Tallies(nodes, fork._namespaces),
            self.held_resources.fork(),
        )
        fork.unbound, fork.demands = self.unbound.copy(), self.demands.copy()
        fork.released = self.released.copy()
        fork.touched, fork.gapped = None, set()
        return fork

    def dismantle(self) -> None:
        """Free a much-changed fork bit by bit. Freeing it in one go would hold up every thread."""
        for _ in range(2):  # A tally is dropped once it has been idle for a round.
            self.tallies.drop_idle()
        for row in range(self._nodes.size):
            self._nodes.pods[row] = ()
        while self._namespaces:
            self._namespaces.popitem()

    def get(self, namespace: str, name: str) -> PodRecord | None:
        index = self._namespaces.get(namespace)
        return None if index is None else index.by_name.get(name)

    def in_namespace(self, namespace: str) -> list[PodRecord]:
        index = self._namespaces.get(namespace)
        return list(index.by_name.values()) if index else []

    def names(self) -> dict[str, set[str]]:
        return {namespace: set(index.by_name) for namespace, index in self._namespaces.items()}

    def owned_by(self, namespace: str, owner: Owner) -> Iterator[PodRecord]:
        """A controller's pods that are not terminating, and its reservations."""
        if index := self._namespaces.get(namespace):
            for identity in index.owned_by(owner):
                yield from (p for p in index.by_identity[identity].values() if not p.terminating)

    def size_of(self, namespace: str, owner: Owner) -> int:
        """The number of pods that `owned_by` gives."""
        index = self._namespaces.get(namespace)
        return 0 if index is None else index.sizes.get(owner, 0)

    def has_orphan_like(self, pod: PodIdentity) -> bool:
        """Whether a pod with the same labels has no controller, and so is about to be adopted."""
        index = self._namespaces[pod.namespace]
        labels = pod.as_created.labels
        alike = index.candidates(EVERYTHING.requiring(labels))
        return any(each.owner is None and each.as_created.labels == labels for each in alike)

    def identities(self, namespace: str, selector: Selector) -> list[PodIdentity]:
        """The identities of the pods and reservations that a selector matches."""
        index = self._namespaces.get(namespace)
        candidates = index.candidates(selector) if index else ()
        return [each for each in candidates if selector.matches(each.labels)]

    def has_others_than(self, pod: PodIdentity, selector: Selector) -> bool:
        """Whether a selector matches a pod or a reservation of another identity."""
        index = self._namespaces.get(pod.namespace)
        for each in index.candidates(selector) if index else ():
            if each.as_created is not pod.as_created and selector.matches(each.labels):
                return True
        return False

    def lowest_priority(self, namespace: str, selector: Selector) -> int | None:
        """The lowest priority among the pods and reservations that a selector matches."""
        priorities = []
        for identity in self.identities(namespace, selector):
            pods = self._namespaces[namespace].by_identity[identity].values()
            # A controller's pods with the same labels have the same priority, so one is enough.
            priorities += [
                pod.placement.priority for pod in islice(pods, 1 if identity.owner else None)
            ]
        return min(priorities, default=None)

    def samples(self, namespace: str | None = None) -> list[tuple[PodRecord, int]]:
        """One pod of each identity, and how many have it. Pods that are leaving are left out."""
        found = []
        for name, index in self._namespaces.items():
            for pods in index.by_identity.values() if namespace in (None, name) else ():
                if live := [pod for pod in pods.values() if not (pod.terminating or pod.move)]:
                    found.append((live[0], len(live)))
        return found

    def tally(self, group: PodGroup) -> Tally:
        return self.tallies.get(Tally, group)

    def locations(self, group: PodGroup) -> PodLocations:
        return self.tallies.get(PodLocations, group)

    def put(self, pod: PodRecord) -> None:
        old = self.get(pod.namespace, pod.name)
        if pod == old:  # Most pod events change nothing that Ballast reads.
            return
        index = self._namespaces.edit(pod.namespace)
        row = self._nodes.swap(old, pod) if old and _takes_the_same(old, pod) else None
        if old:
            self._leave(index, old, row)
        self._enter(index, pod, row)
        if old:
            self._prune(index, old.identity)
        if pod.terminating:
            self._note_gap(pod)

    def remove(self, namespace: str, name: str) -> PodRecord | None:
        if pod := self.get(namespace, name):
            index = self._namespaces.edit(namespace)
            del index.by_name[name]  # `put` overwrites it, since a deletion makes a dict grow.
            self._leave(index, pod)
            self._prune(index, pod.identity)
            self._note_gap(pod)
        return pod

    def add_reservation(self, token: str, pod: PodRecord) -> None:
        """Count a reservation in its groups. The caller decides whether it also holds room."""
        self._file(self._namespaces.edit(pod.identity.namespace), token, pod, None)

    def remove_reservation(self, token: str, pod: PodRecord) -> None:
        index = self._namespaces.edit(pod.namespace)
        self.tallies.count(pod, None, -1)
        index.remove(token, pod)
        self._prune(index, pod.identity)

    def _enter(self, index: PodIndex, pod: PodRecord, row: int | None) -> None:
        """Add a pod. Here and in `_leave`, a `row` means that the node table needs no change."""
        index.by_name[pod.name] = pod
        if pod.move:
            self.released[pod.uid] = pod
        if not pod.node:
            self.unbound[pod.uid] = pod
        elif row is None:
            row = self._nodes.bind(pod)
        self._file(index, pod.name, pod, row)
        self._account(pod, row, +1)

    def _leave(self, index: PodIndex, pod: PodRecord, row: int | None = None) -> None:
        self.released.pop(pod.uid, None)
        if not pod.node:
            self.unbound.pop(pod.uid, None)
        elif row is None:
            row = self._nodes.unbind(pod)
        self.tallies.count(pod, row, -1)
        index.remove(pod.name, pod)
        self._account(pod, row, -1)

    def _file(self, index: PodIndex, key: str, pod: PodRecord, row: int | None) -> None:
        if index.add(key, pod):
            self.tallies.add_identity(pod.identity)
        self.tallies.count(pod, row, +1)

    def _prune(self, index: PodIndex, identity: PodIdentity) -> None:
        if index.prune(identity):
            self.tallies.remove_identity(identity)
            self._namespaces.drop_if_empty(identity.namespace)

    def _account(self, pod: PodRecord, row: int | None, sign: int) -> None:
        self.held_resources.count(pod, row, sign)
        bump(self.demands, pod.demand, sign)
        owner = pod.identity.owner
        if self.touched is not None and owner and owner.reads_deletion_cost:
            self.touched[owner] = pod.namespace

    def _note_gap(self, pod: PodRecord) -> None:
        owner = pod.identity.owner
        if owner and self.touched and owner in self.touched:
            self.gapped.add(owner)


def _takes_the_same(old: PodRecord, new: PodRecord) -> bool:
    """Whether a bound pod has changed only in ways that leave its node's totals as they are."""
    is_same_spec = old.demand is new.demand and old.placement is new.placement
    return bool(old.node) and is_same_spec and (old.node, old.uid) == (new.node, new.uid)
