"""Whether a Deployment can spare one of its pods now. If it can, a hold would buy nothing."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from webhook.api import annotations
from webhook.api.settings import Settings
from webhook.api.taint_keys import DRAIN_TAINTS
from webhook.cluster import survival
from webhook.cluster.budgets import BudgetRecord, budgets_covering
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.drains.verdicts import EvictionReason, Verdict
from webhook.spread.rebalancing.progress import replica_set_named_in
from webhook.spread.scope import is_exempt


class DeploymentPod(NamedTuple):
    """A pod and its controllers. For a released pod, the ReplicaSet is the one that it left."""

    pod: PodRecord
    replica_set: Owner
    owner: Owner  # The Deployment.
    deployment: ControllerRecord


def with_deployment(view: ClusterView, pod: PodRecord) -> DeploymentPod | None:
    owner = replica_set = pod.identity.owner
    if pod.move:
        replica_set = replica_set_named_in(pod, pod.move)
    else:
        own = view.controllers.get(pod.namespace, replica_set)
        owner = own.parent if own else None
    deployment = view.controllers.get(pod.namespace, owner)
    if not (replica_set and owner and deployment and owner.kind == "Deployment"):
        return None
    return DeploymentPod(pod, replica_set, owner, deployment)


def opt_out_of(view: ClusterView, subject: DeploymentPod, settings: Settings) -> Verdict | None:
    pod, namespace = subject.pod, view.namespaces[subject.pod.namespace]
    declines = pod.eviction.declines_surge or subject.deployment.strategy.declines_surge
    if declines or namespace.declines_surge:
        return Verdict(EvictionReason.OPTED_OUT, annotations.SURGE_EVICTIONS)
    if is_exempt(view, pod):
        return Verdict(EvictionReason.OPTED_OUT, annotations.IGNORE)
    if not settings.namespaces.matches(namespace.labels):
        return Verdict(EvictionReason.OPTED_OUT, "its namespace is outside --namespaces")
    return None


def why_needed(view: ClusterView, subject: DeploymentPod) -> Verdict | None:
    if not has_enough_without(view, subject):
        needed = pods_needed(view, subject)
        return Verdict(EvictionReason.TOO_FEW, f"{subject.owner.name} needs {needed}")
    budget = blocking_budget(view, subject.pod)
    return Verdict(EvictionReason.BUDGET, budget.name) if budget else None


def has_enough_without(view: ClusterView, subject: DeploymentPod) -> bool:
    awaited = pods_awaited(view, subject)
    return count_serving(view, subject, at_most=awaited) == awaited


def count_serving(view: ClusterView, subject: DeploymentPod, *, at_most: int) -> int:
    return len(list(islice(serving_beside(view, subject), at_most)))


def pods_awaited(view: ClusterView, subject: DeploymentPod) -> int:
    """How many other pods must be Ready before this pod may go.

    A move adds only one pod. So if the workload was already short of pods when the move began, the
    move waits for only one pod more than were Ready then.
    """
    needed, note = pods_needed(view, subject), subject.pod.move
    request = view.evictions.get(subject.replica_set, subject.pod)
    record = note.drain if note else request if request and request.is_moving else None
    if record is None or record.must_serve is None:
        return needed
    return max(0, min(needed, record.must_serve))


def pods_needed(view: ClusterView, subject: DeploymentPod) -> int:
    """How many Ready pods a drain must leave: one, unless the workload asks for another number."""
    pod, replicas = subject.pod, subject.deployment.replicas
    text, source = survival.nearest_annotation(view, pod, subject.deployment)
    if survival.is_expendable(pod, text, source):
        return 0
    if text is None or text == survival.RECOVERS or survival.error_in(text):
        return min(1, replicas)
    return min(survival.must_serve(text, replicas), replicas)


def serving_beside(view: ClusterView, subject: DeploymentPod) -> Iterator[PodRecord]:
    """The Deployment's other Ready pods, of any revision, that nobody is evicting."""
    namespace, now = subject.pod.namespace, view.clock()
    for replica_set in _revisions(view, subject):
        for pod in view.pods.owned_by(namespace, replica_set):
            is_other = pod.uid != subject.pod.uid and is_serving(view, pod)
            if is_other and not view.evictions.is_leaving(replica_set, pod, now):
                yield pod


def blocking_budget(view: ClusterView, pod: PodRecord) -> BudgetRecord | None:
    budgets = budgets_covering(view.budgets, pod.identity)
    return next((each for each in budgets if not each.disruptions_allowed), None)


def is_serving(view: ClusterView, pod: PodRecord) -> bool:
    """A pod still reads as Ready for a while after its node has been lost."""
    node = view.nodes.get(pod.node)
    return pod.ready and not pod.terminating and node is not None and node.ready is not False


def is_draining(view: ClusterView, node_name: str) -> bool:
    node = view.nodes.get(node_name)
    return node is not None and (node.cordoned or drain_taint_on(view, node_name) is not None)


def drain_taint_on(view: ClusterView, node_name: str) -> str | None:
    """The taint by which an autoscaler says that it is removing the node."""
    node = view.nodes.get(node_name)
    keys = (taint.key for taint in (node.taints if node else ()))
    return next((key for key in keys if key in DRAIN_TAINTS), None)


def _revisions(view: ClusterView, subject: DeploymentPod) -> Iterator[Owner]:
    """The Deployment's ReplicaSets. The pod's own comes first, and nearly always has enough."""
    yield subject.replica_set
    # A rollout can end while a released pod of the old revision still runs.
    own = view.controllers.get(subject.pod.namespace, subject.replica_set)
    if subject.deployment.is_rolling or not own or own.replicas != subject.deployment.replicas:
        revisions = view.controllers.replica_sets_of(subject.pod.namespace, subject.owner)
        yield from (each for each in revisions if each.uid != subject.replica_set.uid)
