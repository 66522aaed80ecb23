"""Takes the pods off some nodes, and says which of them a controller would create again."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec.structs import replace

from webhook.api.settings import DEFAULTS
from webhook.cluster.autoscalers import AutoscalerTable
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.quota import admitted_by
from webhook.cluster.view import ClusterView
from webhook.reports.whatif import outage
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.refusals import quota_refusals
from webhook.scheduling import evaluate, volumes
from webhook.spread.rescue import is_steered
from webhook.spread.scope import is_rescuable

WorkloadKey = tuple[str, str, str]  # Namespace, kind and name.


class Hold(StrEnum):
    """Why a lost pod is not replaced until somebody steps in."""

    BARE = "no controller"
    TOLERATES = "tolerates an unreachable node"
    JOB_FAILS = "the Job reaches its backoffLimit"
    NAMES_NODE = "its template names the node"
    QUOTA = "a ResourceQuota refuses its replacement"
    INADMISSIBLE = "the API server would refuse its replacement"
    REFUSED = "its controller reports that it cannot create pods"
    OLD_POD = "waits for the old pod to be gone"
    FROZEN = "evictions stop in a zone that is mostly down"

    @property
    def is_final(self) -> bool:
        """Whether the pod never gets a replacement. Otherwise it does once the lost nodes go."""
        return self not in (Hold.OLD_POD, Hold.FROZEN)


@dataclass(eq=False, slots=True)
class PodBatch:
    """Pods of one controller that need a node, and are alike to the scheduler."""

    workload: WorkloadKey
    pods: list[PodRecord] = field(default_factory=list)
    came_from: list[str] = field(default_factory=list)  # The nodes of the pods that they replace.
    is_held: bool = False
    is_admitted: bool = False  # The pods exist already, and keep whatever pin they have.


@dataclass(slots=True)
class LostPods:
    pods: list[PodRecord] = field(default_factory=list)
    holds: Counter[Hold] = field(default_factory=Counter)


def workload_of(view: ClusterView, pod: PodRecord) -> WorkloadKey:
    kind, namespace, name = view.workload_of(pod)
    return namespace, kind, name


def replacement_of(pod: PodRecord) -> PodRecord:
    new, owner = pod.replacement(), pod.identity.owner
    return new if owner and owner.kind == "StatefulSet" else replace(new, name=f"{pod.name}+")


def batched(view: ClusterView, pods: Iterable[PodRecord]) -> list[PodBatch]:
    """The replacements of these pods, in batches."""
    batches = _PodBatches(view)
    for pod in pods:
        batches.add(workload_of(view, pod), replacement_of(pod), pod.node)
    return list(batches.by_equivalence.values())


class _PodBatches:
    def __init__(self, view: ClusterView) -> None:
        self._view = view
        self.by_equivalence: dict[tuple[object, ...], PodBatch] = {}

    def add(self, workload: WorkloadKey, pod: PodRecord, node: str, is_held: bool = False) -> None:
        storage = volumes.storage_of(self._view, pod) if pod.has_volumes else None
        is_admitted, owner = bool(pod.uid), pod.identity.owner
        key = workload, owner, pod.placement, pod.demand, pod.pin, storage, is_held, is_admitted
        if (batch := self.by_equivalence.get(key)) is None:
            batch = self.by_equivalence[key] = PodBatch(workload, [], [], is_held, is_admitted)
        batch.pods.append(pod)
        if node:
            batch.came_from.append(node)


class Displacement:
    """The cluster once the nodes are gone or cordoned, before any replacement has a node."""

    def __init__(self, view: ClusterView, disruption: Disruption) -> None:
        view.storage.recount()
        self.view, self.disruption = view.fork(), disruption
        # The first question is whether the pods fit on today's nodes, so leave out autoscalers.
        self.view.autoscalers = AutoscalerTable(view.clock)
        self.losses: dict[WorkloadKey, LostPods] = {}
        # The pods are deleted at once.
        self._are_removed = disruption.is_drain or disruption.is_deleted
        self._tainted_after = (
            {} if self._are_removed else outage.tainted_after(view.nodes, disruption.nodes)
        )
        self._batches, families = _PodBatches(self.view), self._close_nodes().values()
        self.refusals = quota_refusals(view, families, linger=not self._are_removed)
        for pods in families:
            self._displace(pods)
        for name in disruption.nodes if disruption.is_deleted else ():
            for pod in view.nodes.pods[view.nodes.row_of[name]]:
                self.view.remove_pod(pod.namespace, pod.name)
            self.view.remove_node(name)
        self.left_waiting = Counter[WorkloadKey]()  # Pending for a reason that is not modelled.
        for pod in list(view.pods.unbound.values()):
            if not pod.terminating:
                self._queue(pod)
        self.batches = list(self._batches.by_equivalence.values())

    def lost_by(self, workload: WorkloadKey) -> list[PodRecord]:
        return self.losses[workload].pods if workload in self.losses else []

    def tolerates_lost_node(self, pod: PodRecord) -> bool:
        return not self._are_removed and outage.tolerates_lost_node(pod.placement.rules.tolerations)

    def seconds_to_replace(self, workload: WorkloadKey) -> int | None:
        """The time from the outage until the last lost pod is evicted.

        It is None for a drain, and if some pod is never replaced.
        """
        if self.disruption.is_drain or not (pods := self.lost_by(workload)):
            return None
        if self.losses[workload].holds or pods[0].identity.belongs_to_node:
            return None
        if self.disruption.is_deleted:
            return outage.COLLECTED_AFTER
        alike = {(self._tainted_after[pod.node] or 0, pod.placement) for pod in pods}
        return max(delay + outage.tolerated_for(each.rules.tolerations) for delay, each in alike)

    def _close_nodes(self) -> dict[Owner | str, list[PodRecord]]:
        """Cordon or taint the nodes. Returns the pods that leave them, by controller."""
        nodes, found = self.view.nodes, dict[Owner | str, list[PodRecord]]()
        for name in self.disruption.nodes:
            node = nodes.get(name)
            assert node
            is_drain = self.disruption.is_drain
            nodes.put(outage.cordoned(node) if is_drain else outage.unreachable(node))
            for pod in nodes.pods[nodes.row_of[name]]:
                if (
                    pod.terminating
                    or pod.identity.released
                    or (is_drain and pod.identity.belongs_to_node)
                ):
                    continue
                owner = None if pod.identity.mirror else pod.identity.owner
                found.setdefault(owner or pod.uid, []).append(pod)
        return found

    def _displace(self, pods: list[PodRecord]) -> None:
        view, workload = self.view, workload_of(self.view, pods[0])
        loss = self.losses.setdefault(workload, LostPods())
        loss.pods += pods
        if pods[0].identity.belongs_to_node:
            return
        wanted = self._wanted(pods)
        for index, old in enumerate(pods):
            hold = self._hold(old, len(pods))
            if self._are_removed:
                view.remove_pod(old.namespace, old.name)
            elif hold is not Hold.TOLERATES:  # No kubelet is left to finish the deletion.
                view.add_pod(replace(old, terminating=True))
            if index < wanted:
                if hold:
                    loss.holds[hold] += 1
                if not (hold and hold.is_final):
                    self._batches.add(workload, replacement_of(old), old.node, hold is not None)

    def _wanted(self, pods: list[PodRecord]) -> int:
        """How many of these pods their controller still wants. It may be scaling down."""
        namespace, owner = pods[0].namespace, pods[0].identity.owner
        if owner is None or (controller := self.view.controllers.get(namespace, owner)) is None:
            return len(pods)
        return controller.replicas - self.view.pods.size_of(namespace, owner) + len(pods)

    def _hold(self, pod: PodRecord, lost: int) -> Hold | None:
        if (owner := pod.identity.owner) is None:
            return Hold.BARE
        controller = self.view.controllers.get(pod.namespace, owner)
        if controller and controller.retries is not None and lost > controller.retries:
            return Hold.JOB_FAILS
        if self.tolerates_lost_node(pod):
            return Hold.TOLERATES
        if controller and controller.node_name:
            return Hold.NAMES_NODE
        if pod.uid in self.refusals:
            return Hold.QUOTA
        if self.view.inadmissible.of(pod):
            return Hold.INADMISSIBLE
        # Where a full quota explains the refusals, the lost pod makes room for its replacement.
        quotas = self.view.quotas.get(pod.namespace, {})
        if controller and controller.refused and admitted_by(quotas, pod)[0]:
            return Hold.REFUSED
        if self._are_removed:
            return None
        if self._tainted_after[pod.node] is None:
            return Hold.FROZEN
        is_patient = owner.kind == "StatefulSet" or (controller and controller.awaits_exit)
        return Hold.OLD_POD if is_patient else None

    def _queue(self, pod: PodRecord) -> None:
        """Add a pod that is already Pending to the batches. It competes with the replacements."""
        workload, placement = workload_of(self.view, pod), pod.placement
        is_foreign = placement.scheduler not in DEFAULTS.schedulers
        if (
            placement.gated
            or is_foreign
            or pod.identity.belongs_to_node
            or self._is_unmodelled(pod)
        ):
            self.left_waiting[workload] += 1
            return
        self.view.remove_pod(pod.namespace, pod.name)
        if is_steered(pod) and is_rescuable(pod, DEFAULTS):
            pod = pod.replacement()
        self._batches.add(workload, replace(pod, wait=None), "")

    def _is_unmodelled(self, pod: PodRecord) -> bool:
        return any(evaluate(self.view, pod).not_modelled())
