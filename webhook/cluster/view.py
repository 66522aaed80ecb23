"""The one state object. Watches write to it and decisions read it, all under its lock."""

import time
from collections.abc import Callable
from math import inf
from threading import RLock

from webhook.api import annotations
from webhook.api.cluster_info import ClusterInfo
from webhook.api.objects import Pod
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.bindings import Bindings
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.fallbacks import Fallbacks
from webhook.cluster.nodes import NodeTable
from webhook.cluster.owners import ControllerRecord, NamespaceRecord
from webhook.cluster.pod_record import Owner, is_finished, record_of
from webhook.cluster.pods import PodTable
from webhook.cluster.quota import Quota
from webhook.cluster.reservations import Reservations, source_of
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.storage import ClaimRecord, ClassRecord, Reach

# Long enough for pods that an earlier leader admitted to reach the watch.
SETTLING_TIME = 1.0


class ClusterView:
    """Methods do not lock: a caller holds `lock` for the whole of one event or decision."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.lock = RLock()
        self.clock = clock
        self.is_fresh: Callable[[], bool] = lambda: True  # Replaced by whoever feeds the state.
        self.unseen: list[str] = []  # Resources that a snapshot had no right to list.
        self.settles_at = -inf
        self.last_pod_version = "0"  # Of the last pod that settled a reservation or a binding.

        self.nodes = NodeTable()
        self.pods = PodTable(self.nodes)
        self.reservations = Reservations(self.pods)
        self.bindings = Bindings(self.nodes)
        self.fallbacks = Fallbacks()
        self.spread_policies = SpreadPolicies()
        self.capacity_policies = CapacityPolicies()
        self.cluster_infos: dict[str, ClusterInfo] = {}
        self.namespaces: dict[str, NamespaceRecord] = {}
        self.policy_epoch = 0  # Changes with any SpreadPolicy or namespace.

        # Each by namespace, then name.
        self.replica_sets: dict[str, dict[str, ControllerRecord]] = {}
        self.stateful_sets: dict[str, dict[str, ControllerRecord]] = {}
        self.quotas: dict[str, dict[str, Quota]] = {}
        self.claims: dict[str, dict[str, ClaimRecord]] = {}

        self.volumes: dict[str, tuple[Reach, ...]] = {}
        self.storage_classes: dict[str, ClassRecord] = {}

    @property
    def fresh(self) -> bool:
        """Whether the state may be decided from."""
        return self.is_fresh()

    def take_over(self, *, handed_over: bool = False) -> None:
        """Decide after another process. Unless it handed over, its last pods are unknown."""
        self.reservations.expire(before=inf)
        self.bindings.expire(now=inf)
        self.settles_at = self.clock() + (0 if handed_over else SETTLING_TIME)

    def awaits_watch(self) -> bool:
        """Whether a pod or a binding that was admitted a moment ago has yet to reach the watch."""
        charge = next(reversed(self.bindings.charges.values()), None)
        newest = max(self.reservations.newest, charge.made if charge else -inf)
        return newest > self.clock() - SETTLING_TIME

    def put_pod(self, pod: Pod) -> None:
        metadata, note = pod.metadata, annotations.read_pin(pod)
        if self.reservations or self.bindings.charges:
            self.last_pod_version = metadata.resource_version
        if is_finished(pod):
            self.remove_pod(metadata.namespace, metadata.name)
        else:
            record = record_of(pod, note)
            is_new = self.pods.get(metadata.namespace, metadata.name) is None
            self.pods.put(record)
            if is_new and not note and self.reservations:
                self.reservations.drop_unpinned(source_of(record, metadata.generate_name))
        if pod.spec.node_name and self.bindings:
            self.bindings.settle((metadata.namespace, metadata.name), metadata.uid)
        if note:
            self.reservations.drop(note.id)

    def remove_pod(self, namespace: str, name: str) -> None:
        if pod := self.pods.remove(namespace, name):
            self.bindings.settle((namespace, name), pod.uid)

    def set_namespace(self, name: str, namespace: NamespaceRecord | None) -> None:
        if namespace != self.namespaces.pop(name, None):
            self.policy_epoch += 1
        if namespace:
            self.namespaces[name] = namespace

    def set_spread_policy(self, name: str, policy: SpreadPolicy | None) -> None:
        if policy != self.spread_policies.by_name.get(name):  # A status update changes nothing.
            self.spread_policies.set(name, policy)
            self.policy_epoch += 1

    def namespace(self, name: str) -> NamespaceRecord:
        """A namespace, or the little that is certain of one not seen yet."""
        return self.namespaces.get(name) or NamespaceRecord({"kubernetes.io/metadata.name": name})

    def controller(self, namespace: str, owner: Owner) -> ControllerRecord | None:
        kinds = self.replica_sets if owner.kind == "ReplicaSet" else self.stateful_sets
        known = kinds.get(namespace, {}).get(owner.name)
        return known if known and known.uid == owner.uid else None
