"""The cluster as seen at one moment. Every decision is a function of a view.

A view has no lock. The view that the watches write to is reached through `LiveView`. A fork or a
snapshot belongs to whoever made it, and may be changed freely.
"""

import time
from collections.abc import Callable
from copy import copy
from math import inf

from webhook.api import annotations
from webhook.api.cluster_info import ClusterInfo
from webhook.api.objects import Pod, find_condition
from webhook.api.selectors import Selector
from webhook.cluster.autoscalers import AutoscalerTable
from webhook.cluster.bindings import Bindings
from webhook.cluster.budgets import BudgetRecord
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.controllers import ControllerRecord, ControllerTable
from webhook.cluster.copy_on_write import GroupedRecords
from webhook.cluster.devices import DeviceTable
from webhook.cluster.evictions import Evictions
from webhook.cluster.inadmissible import Inadmissible
from webhook.cluster.installation import SpreadWebhook
from webhook.cluster.kinds import FOR_AUTOSCALERS, FOR_DEVICES, SINCE, Kind, Kinds
from webhook.cluster.namespaces import NamespaceRecord, NamespaceTable
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.nodes import NodeTable
from webhook.cluster.paused_owners import PauseCause, PausedOwners
from webhook.cluster.placeholders import PlaceholderTable, is_placeholder, placeholder_of
from webhook.cluster.pod_record import PodRecord, is_finished, record_of
from webhook.cluster.pods import PodTable
from webhook.cluster.quota import Quota
from webhook.cluster.refusals import Refusals
from webhook.cluster.rescue_histories import RescueHistories
from webhook.cluster.reservations import Reservations, creator_of
from webhook.cluster.reserve_pods import ReservePod, is_reserve, reserve_pod_of
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.stockouts import Stockouts
from webhook.cluster.storage import StorageTable
from webhook.cluster.turnover import Replacements, Turnover
from webhook.kube.isolation import ObjectName, Skipped

# Long enough for pods that an earlier leader admitted to reach the watch.
SETTLING_TIME = 1.0

_WORKLOADS_CACHED = 100


class ClusterView:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.stale: Kinds = frozenset()  # Kinds whose watch is down. Nothing is decided by them.
        self.unseen: list[Kind] = []  # Kinds that a command had no right to list.
        self.skipped = Skipped()  # Objects that answers from this view and its forks leave out.
        self.minor_version = 0  # The API server's, as in 34 for Kubernetes 1.34. 0 if unknown.
        self.settles_at = -inf
        # The resourceVersion of the last pod that settled a reservation or a binding.
        self.last_pod_version = "0"

        self.nodes = NodeTable()
        self.pods = PodTable(self.nodes)
        self.placeholders = PlaceholderTable(self.nodes)
        self.reserve_pods: dict[tuple[str, str], ReservePod] = {}  # By namespace and name.
        self.storage = StorageTable(self.nodes)
        self.devices = DeviceTable()
        self.namespaces = NamespaceTable()
        self.controllers = ControllerTable()
        self.quotas: GroupedRecords[Quota] = GroupedRecords()
        self.budgets: GroupedRecords[BudgetRecord] = GroupedRecords()
        self.revision_services: GroupedRecords[Selector] = GroupedRecords()
        self.external_services: GroupedRecords[bool] = GroupedRecords()
        self.spread_webhooks: dict[str, SpreadWebhook] = {}  # By their configuration's name.
        self.eviction_webhooks: dict[str, bool] = {}  # By their configuration's name.
        self.spread_policies = SpreadPolicies()
        self.capacity_policies = CapacityPolicies()
        self.cluster_infos: dict[str, ClusterInfo] = {}
        self.autoscalers = AutoscalerTable(clock)
        self.inadmissible = Inadmissible()

        # What this process has decided or learnt, and the API server does not hold.
        self.reservations = Reservations(self.pods)
        self.bindings = Bindings(self.nodes)
        self.rescue_histories = RescueHistories()
        self.stockouts = Stockouts()
        self.turnover = Turnover()
        self.refusals = Refusals()
        self.paused = PausedOwners()
        self.evictions = Evictions()

    def fork(self) -> "ClusterView":
        """A copy to try changes on. No later change to either view shows in the other."""
        fork = copy(self)
        fork.nodes = self.nodes.fork()
        fork.pods = self.pods.fork(fork.nodes)
        fork.placeholders = self.placeholders.fork(fork.nodes)
        fork.reserve_pods = self.reserve_pods.copy()
        fork.storage = self.storage.fork(fork.nodes)
        fork.devices = self.devices.fork()
        fork.namespaces = self.namespaces.copy()
        fork.controllers = self.controllers.fork()
        fork.quotas = self.quotas.fork()
        fork.budgets, fork.revision_services = self.budgets.fork(), self.revision_services.fork()
        fork.external_services = self.external_services.fork()
        fork.spread_webhooks = self.spread_webhooks.copy()
        fork.eviction_webhooks = self.eviction_webhooks.copy()
        fork.spread_policies = self.spread_policies.fork()
        fork.capacity_policies = self.capacity_policies.fork()
        fork.cluster_infos = self.cluster_infos.copy()
        fork.autoscalers = self.autoscalers.fork()
        fork.reservations = self.reservations.fork(fork.pods)
        fork.bindings = self.bindings.fork(fork.nodes)
        fork.rescue_histories, fork.turnover = self.rescue_histories.copy(), self.turnover.copy()
        fork.stockouts = self.stockouts.copy()
        fork.refusals, fork.paused = self.refusals.copy(), self.paused.copy()
        fork.evictions = self.evictions.fork()
        return fork

    def is_current(self, kinds: Kinds) -> bool:
        return self.stale.isdisjoint(kinds)

    def workload_of(self, pod: PodRecord) -> ObjectName:
        """The workload that the user knows a pod by. A bare or a static pod is its own workload."""
        if (owner := pod.identity.owner) is None or pod.identity.mirror:
            return pod.object_name
        kind, name = self.controllers.workload_of(pod.namespace, owner)
        return ObjectName(kind, pod.namespace, name)

    def yet_to_create(self, pod: PodRecord, controller: ControllerRecord) -> int:
        """How many more pods the controller wants than it has. Reservations count as pods."""
        assert pod.identity.owner is not None
        return controller.replicas - self.pods.size_of(pod.namespace, pod.identity.owner)

    def lack(self, kind: Kind) -> None:
        """Note a kind that could not be listed. Devices matter only once some pod claims one."""
        if self.minor_version < SINCE.get(kind, 0):
            return
        if kind in FOR_AUTOSCALERS:  # Few roles include these, and most clusters lack them.
            self.autoscalers.refused |= {kind}
            return
        if kind in FOR_DEVICES:
            self.devices.refused |= {kind}
        if kind not in FOR_DEVICES or self.pods.held_resources.claimants:
            self.unseen = [*self.unseen, kind]

    def add_node(self, node: NodeRecord) -> None:
        """Add a node, or replace the node of that name."""
        old = self.nodes.get(node.name)
        if node.starting_since is None and (old is None or old.starting_since):
            self.stockouts.see_new_node(node)
        self.nodes.put(node)

    def remove_node(self, name: str) -> None:
        """Remove a node. As in Kubernetes, its pods stay until they are removed too."""
        if (node := self.nodes.get(name)) and node.ready is False and not node.cordoned:
            self.stockouts.node_died_at = self.clock()
        self.nodes.remove(name)

    def add_pod(self, pod: PodRecord) -> None:
        """Add a pod, or replace the pod of that name. The pod needs a uid."""
        self.pods.put(pod)
        self.devices.restore(pod)

    def pod_names(self) -> dict[str, set[str]]:
        """The names of all pods by namespace, including placeholders and the reserve's pods."""
        names = self.pods.names()
        for namespace, name in (*self.placeholders.by_name, *self.reserve_pods):
            names.setdefault(namespace, set()).add(name)
        return names

    def remove_pod(self, namespace: str, name: str) -> None:
        """Remove a pod and free its devices, as a controller would."""
        if pod := self._forget_pod(namespace, name):
            self.devices.release(pod)

    def see_pod(self, pod: Pod) -> None:
        """Take in a pod from the watch, and end the reservation or the charge that stood for it."""
        metadata, note = pod.metadata, annotations.read_pin(pod)
        if self.reservations or self.bindings.charges:
            self.last_pod_version = metadata.resource_version
        old = self.pods.get(metadata.namespace, metadata.name)
        if old and (is_finished(pod) or find_condition(pod.status.conditions, "DisruptionTarget")):
            self.turnover.forget(old)
        self.reserve_pods.pop((metadata.namespace, metadata.name), None)
        if is_reserve(pod):
            self._forget_pod(metadata.namespace, metadata.name)
            self.reserve_pods[metadata.namespace, metadata.name] = reserve_pod_of(pod)
        elif is_finished(pod):
            self._forget_pod(metadata.namespace, metadata.name)
            if note:
                self.reservations.confirm(note.id)
        elif is_placeholder(metadata):
            self.pods.remove(metadata.namespace, metadata.name)
            self.placeholders.set(metadata.namespace, metadata.name, placeholder_of(pod))
        else:
            self.placeholders.set(metadata.namespace, metadata.name, None)
            if old and metadata.deletion_timestamp:
                self._note_deletion(old)
            self.pods.put(record := record_of(pod, note, self.minor_version))
            if not old:
                self.refusals.see_new(record)
            if self.reservations:
                self._confirm(record, note, None if old else metadata.generate_name)
        if pod.spec.node_name and self.bindings:
            self.bindings.settle((metadata.namespace, metadata.name), metadata.uid)

    def see_deletion(self, namespace: str, name: str) -> None:
        if pod := self.pods.get(namespace, name):
            self._note_deletion(pod)
        self._forget_pod(namespace, name)

    def set_namespace(self, name: str, namespace: NamespaceRecord | None) -> None:
        if self.namespaces.set(name, namespace):
            self.spread_policies.derived.clear()

    def set_controller(
        self, kind: Kind, namespace: str, name: str, controller: ControllerRecord | None
    ) -> None:
        if self.controllers.set(kind, namespace, name, controller):
            self.spread_policies.derived.clear()

    def trim_caches(self, workloads_done: int) -> None:
        """A pass that looks at each workload once calls this, to keep little of earlier ones."""
        if workloads_done % _WORKLOADS_CACHED == 0:
            self.pods.tallies.drop_idle()
            self.spread_policies.derived.clear()

    def expire(self) -> None:
        """End the reservations and the charges that the watch should have shown by now."""
        for table in (self.reservations, self.bindings):
            table.expire(self.clock())

    def forget_old_history(self) -> None:
        for table in (
            self.rescue_histories,
            self.stockouts,
            self.turnover,
            self.refusals,
            self.paused,
        ):
            table.expire(self.clock())
        self.evictions.expire(self.clock())

    def take_over(self, *, handed_over: bool = False) -> None:
        """Start to decide in place of another process.

        Unless that process handed over, the pods that it admitted last are unknown, so wait for
        them.
        """
        self.reservations.expire(now=inf)
        self.bindings.expire(now=inf)
        self.evictions.expire(now=inf)
        self.settles_at = self.clock() + (0 if handed_over else SETTLING_TIME)

    def awaits_watch(self) -> bool:
        """Whether a pod or a binding that was admitted a moment ago has yet to reach the watch."""
        charge = next(reversed(self.bindings.charges.values()), None)
        newest = max(self.reservations.newest, charge.made if charge else -inf)
        return newest > self.clock() - SETTLING_TIME

    def _forget_pod(self, namespace: str, name: str) -> PodRecord | None:
        self.placeholders.set(namespace, name, None)
        self.reserve_pods.pop((namespace, name), None)
        if pod := self.pods.remove(namespace, name):
            self.bindings.settle((namespace, name), pod.uid)
        return pod

    def _confirm(
        self, pod: PodRecord, note: annotations.PinNote | None, generate_name: str | None
    ) -> None:
        """End the pod's reservation. `generate_name` is None unless the pod is new to the view."""
        reservations = self.reservations
        token = note.id if note else ""
        if note is None and generate_name is not None:
            token = reservations.unpinned_like(pod, creator_of(pod, generate_name))
        if reservations.confirm(token) and pod.steered_to and pod.identity.owner:
            self.turnover.add(pod, self.clock())

    def _note_deletion(self, pod: PodRecord) -> None:
        owner = pod.identity.owner
        if not (self.turnover.forget(pod) and owner):
            return
        node = self.nodes.get(pod.node)
        is_healthy = (node.ready is not False and not node.cordoned) if node else pod.is_queued
        if is_healthy and bool(node) == bool(pod.node):
            controller = self.controllers.get(pod.namespace, owner)
            generation, replicas = (
                (controller.generation, controller.replicas) if controller else (0, 0)
            )
            size = max(replicas, self.pods.size_of(pod.namespace, owner))
            if self.turnover.count(owner, Replacements(generation, 1, size, self.clock())):
                self.paused.pause(pod, PauseCause.REPLACED, self.clock())
