"""Every pod that has not finished, and the totals that follow from them."""

from collections.abc import Iterator
from contextlib import contextmanager

from webhook.api.annotations import Pairs
from webhook.api.requests import Demand
from webhook.cluster.groups import Groups
from webhook.cluster.nodes import NodeTable
from webhook.cluster.placement import Repulsion
from webhook.cluster.pod_record import Owner, PodIdentity, PodRecord
from webhook.cluster.selector_index import SelectorIndex
from webhook.cluster.tally import bump, is_queued

# Stands for a label in `inbound`, for a pod that waits for its victims to leave one node.
NODE_NAME = "metadata.name"


def _heading(pod: PodRecord) -> Pairs:
    """Where an unbound pod is about to take room, as far as is known."""
    if pod.wait and pod.wait.nominated:
        return ((NODE_NAME, pod.wait.nominated),)
    return pod.node_selector if is_queued(pod) else ()


class PodTable:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.groups = Groups(nodes)
        self.by_namespace: dict[str, dict[str, PodRecord]] = {}
        self.unbound: dict[str, PodRecord] = {}  # By uid.
        self.demands: dict[Demand, int] = {}  # How many pods, bound or not, have each shape.
        # The total requests of the pods that are about to be bound, by node selector.
        self.inbound: dict[Pairs, dict[str, int]] = {}
        # ReplicaSets whose pods have changed, for whoever keeps deletion costs to take away.
        self.touched: dict[Owner, str] | None = None
        # Those of them that have lost a pod, and so may have a gap in their costs.
        self.gapped: set[Owner] = set()
        self._repulsions: dict[Repulsion, int] = {}
        self._repulsion_index: SelectorIndex[Repulsion] = SelectorIndex()

    def __iter__(self) -> Iterator[PodRecord]:
        for pods in self.by_namespace.values():
            yield from pods.values()

    def __len__(self) -> int:
        return sum(map(len, self.by_namespace.values()))

    def get(self, namespace: str, name: str) -> PodRecord | None:
        pods = self.by_namespace.get(namespace)
        return pods.get(name) if pods else None

    def put(self, pod: PodRecord) -> None:
        pods = self.by_namespace.setdefault(pod.identity.namespace, {})
        old = pods.get(pod.name)
        if pod == old:  # Most pod events change nothing that Ballast reads.
            return
        if old:
            self._leave(old)
            del pods[pod.name]  # Or the key would keep the old copy of the name alive.
        pods[pod.name] = pod
        self._enter(pod)
        if old:
            self.groups.prune(old.identity)
        if pod.terminating:
            self._note_gap(pod)

    def remove(self, namespace: str, name: str) -> PodRecord | None:
        pods = self.by_namespace.get(namespace, {})
        if pod := pods.pop(name, None):
            self._leave(pod)
            self.groups.prune(pod.identity)
            self._note_gap(pod)
            if not pods:
                del self.by_namespace[namespace]
        return pod

    def count(self, key: str, pod: PodRecord, sign: int) -> None:
        """Count a live pod or a reservation towards its groups, or stop counting it."""
        (self.groups.add if sign > 0 else self.groups.remove)(key, pod)
        if not pod.node and (selector := _heading(pod)):
            totals = self.inbound.setdefault(selector, {})
            for resource, amount in pod.demand.requests.items():
                bump(totals, resource, sign * amount)
            if not totals:
                del self.inbound[selector]

    @contextmanager
    def without(self, pod: PodRecord) -> Iterator[None]:
        """Leave a pod out of its groups for a while, to ask where it would go if made again."""
        counted = self.get(pod.namespace, pod.name) is pod and not pod.terminating
        if counted:
            self.count(pod.name, pod, -1)
        try:
            yield
        finally:
            if counted:
                self.count(pod.name, pod, +1)

    def repels(self, identity: PodIdentity) -> bool:
        """Whether some pod's required anti-affinity may keep these pods off some nodes."""
        return bool(self._repulsions) and any(
            (term.namespaces is None or identity.namespace in term.namespaces)
            and term.selector.matches(identity.labels)
            for term in self._repulsion_index.candidates(identity.labels)
        )

    def _note_gap(self, pod: PodRecord) -> None:
        if self.touched and pod.identity.owner in self.touched and pod.identity.owner:
            self.gapped.add(pod.identity.owner)

    def _enter(self, pod: PodRecord) -> None:
        if pod.node:
            self._nodes.bind(pod)
        else:
            self.unbound[pod.uid] = pod
        self._account(pod, +1)

    def _leave(self, pod: PodRecord) -> None:
        self._account(pod, -1)
        if pod.node:
            self._nodes.unbind(pod)
        else:
            self.unbound.pop(pod.uid, None)

    def _account(self, pod: PodRecord, sign: int) -> None:
        if not pod.terminating:
            self.count(pod.name, pod, sign)
        bump(self.demands, pod.demand, sign)
        owner = pod.identity.owner
        if self.touched is not None and owner and owner.reads_deletion_cost:
            self.touched[owner] = pod.identity.namespace
        for term in pod.placement.repulsions:
            if term not in self._repulsions:
                self._repulsion_index.add(term, term.selector)
            bump(self._repulsions, term, sign)
            if term not in self._repulsions:
                self._repulsion_index.remove(term)
