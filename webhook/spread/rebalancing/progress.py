"""Decides whether a move that has begun should go on, or be undone.

The decision uses only what is stored in the cluster, so a new leader can carry on any move.
"""

from collections.abc import Sequence
from enum import StrEnum
from math import inf

from webhook.api.annotations import MoveNote
from webhook.api.objects import Pod, find_condition
from webhook.api.settings import Mode, Settings
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.rule_skew import is_closer, skews_of
from webhook.spread.rebalancing.workloads import SpreadWorkload, replicas_of
from webhook.spread.stockouts import waits_in_vain, was_pinned_for_a_node
from webhook.spread.workloads import WorkloadName

# A ReplicaSet creates a pod at once, unless the controller manager is down.
_CREATION_TIME = 60.0
# How long a replacement may be unschedulable. This must end before a rescue would delete the pod.
_SCHEDULING_TIME = 5.0


class UndoCause(StrEnum):
    OFF = "TurnedOff"
    STOPPED = "BallastStopped"
    CHANGED = "WorkloadChanged"
    NODES_UNREADY = "NodesUnready"
    REFUSED = "ReplacementRefused"
    UNSCHEDULABLE = "ReplacementUnschedulable"
    NO_NODE = "NoNodeCame"
    NOT_READY = "ReplacementNotReady"
    NO_GAIN = "ReplacementMisplaced"
    NOT_EVICTED = "EvictionRefused"
    DAMAGED = "RecordDamaged"
    SURGE_OFF = "SurgeTurnedOff"
    CALLED_OFF = "DrainCalledOff"
    ABANDONED = "DrainAbandoned"
    BREAKS_SPREAD = "ReplacementBreaksSpread"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    UndoCause.OFF: "rebalancing was turned off for it",
    UndoCause.STOPPED: "Ballast was stopped, or `ballast release` was run",
    UndoCause.CHANGED: "the Deployment was edited, scaled or deleted",
    UndoCause.NODES_UNREADY: "too many nodes are not Ready",
    UndoCause.REFUSED: "the ReplicaSet could not create a replacement; its Events say why",
    UndoCause.UNSCHEDULABLE: "the scheduler found no free node for the replacement",
    UndoCause.NO_NODE: "the autoscaler brought no node for the replacement",
    UndoCause.NOT_READY: "the pods were not all Ready within progressDeadlineSeconds",
    UndoCause.NO_GAIN: "the replacement landed where it does not lower the skew",
    UndoCause.NOT_EVICTED: "the eviction was refused",
    UndoCause.DAMAGED: "the record of the move cannot be read",
    UndoCause.SURGE_OFF: "surge evictions were turned off for it",
    UndoCause.CALLED_OFF: "its node is no longer being drained",
    UndoCause.ABANDONED: "the replacement is not Ready, and nobody asks for the eviction any more",
    UndoCause.BREAKS_SPREAD: "the replacement landed where it would break a hard constraint",
}


def workload_name_of(released: PodRecord) -> WorkloadName:
    owner = released.identity.owner
    return WorkloadName(released.namespace, *(owner.workload if owner else ("Pod", released.name)))


def replica_set_of(view: ClusterView, pod: PodRecord, note: MoveNote) -> SpreadWorkload | None:
    """The pods that a released pod's ReplicaSet has now, if it has any."""
    return replicas_of(view, pod.namespace, replica_set_named_in(pod, note))


def replica_set_named_in(pod: PodRecord, note: MoveNote) -> Owner:
    parent = pod.identity.owner.workload if pod.identity.owner else None
    return Owner("apps/v1", "ReplicaSet", note.replica_set, note.replica_set_uid, parent)


def why_undo(
    view: ClusterView, pod: PodRecord, note: MoveNote, settings: Settings
) -> UndoCause | None:
    """The caller checks the deadline, because only it knows what the move is waiting for."""
    if not note.pod_uid:
        return UndoCause.DAMAGED
    if settings.rebalance is Mode.OFF or settings.mode is not Mode.ENFORCE:
        return UndoCause.OFF
    if not view.is_current(FOR_REBALANCING):
        return None
    if eligibility.why_cluster_waits(view):
        return UndoCause.NODES_UNREADY
    deployment = view.controllers.get(pod.namespace, pod.identity.owner)
    owner = Owner("apps/v1", "ReplicaSet", note.replica_set, note.replica_set_uid)
    replica_set = view.controllers.get(pod.namespace, owner)
    if not (deployment and replica_set and replica_set.replicas == deployment.replicas > 0):
        return UndoCause.CHANGED
    if deployment.generation != note.generation:
        return UndoCause.CHANGED

    now, workload = view.clock(), replica_set_of(view, pod, note)
    # Leave out reservations, which have no uid. The API server may have refused their pods.
    pods = [each for each in workload.pods if each.uid] if workload else []
    is_overdue = now > note.started + _CREATION_TIME
    if len(pods) < replica_set.replicas and (replica_set.refused or is_overdue):
        return UndoCause.REFUSED
    may_preempt = pod.bends or any(each.bends for each in pods)
    asking = [each for each in pods if was_pinned_for_a_node(each) and each.pin == note.to]
    if any(waits_in_vain(view, each) for each in asking):
        return UndoCause.NO_NODE
    if any(finds_no_node(each, now, may_preempt) for each in pods if each not in asking):
        return UndoCause.UNSCHEDULABLE
    if workload and _has_opted_out(view, workload, pod, settings):
        return UndoCause.OFF
    return None


def is_whole(view: ClusterView, workload: SpreadWorkload) -> bool:
    """Whether the controller has all the pods that it wants, each of them Ready."""
    controller = view.controllers.get(workload.namespace, workload.owner)
    wanted = controller.replicas if controller else None
    return len(workload.pods) == wanted and all(pod.ready and pod.node for pod in workload.pods)


def available_at(pods: Sequence[Pod], min_ready: int) -> float:
    """When the last of these pods will have been Ready for minReadySeconds."""
    conditions = [find_condition(pod.status.conditions, "Ready") for pod in pods]
    since = [
        (parse_timestamp(ready.last_transition_time) or 0.0)
        if ready and ready.status == "True"
        else inf
        for ready in conditions
    ]
    return max(since, default=inf) + 1 + min_ready  # A timestamp is cut to the second.


def has_helped(view: ClusterView, workload: SpreadWorkload, old_node: str, new_node: str) -> bool:
    """Whether the workload is closer to its target than with the old pod in the new one's place."""
    rows = view.nodes.row_of
    if not (view.nodes.get(old_node) and view.nodes.get(new_node)):
        return False
    now = [each for each in skews_of(view, workload) if each.is_steerable]
    before = [s.after(s.domain_of(rows[new_node]), s.domain_of(rows[old_node])) for s in now]
    return is_closer(before, now)


def finds_no_node(pod: PodRecord, now: float, may_preempt: bool) -> bool:
    if pod.wait is None or pod.wait.unschedulable_since is None:
        return False
    if pod.placement.ephemeral or pod.placement.device_claims:
        return False  # The scheduler calls such a pod unschedulable until its claims exist.
    if pod.wait.nominated:
        return not may_preempt
    return now > pod.wait.unschedulable_since + _SCHEDULING_TIME


def _has_opted_out(
    view: ClusterView, workload: SpreadWorkload, pod: PodRecord, settings: Settings
) -> bool:
    if eligibility.why_never(view, workload, settings) or eligibility.why_pod_is_skipped(view, pod):
        return True
    terms = workload.terms(settings, straightening=pod.bends or workload.is_bent)
    return terms.mode is not Mode.ENFORCE
