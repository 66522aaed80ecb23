"""Applies a change to a fork of the view, and runs the controllers until no pod moves."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.apiserver import Surroundings
from webhook.cluster.budgets import PodDisruptionBudget, budget_record_of
from webhook.cluster.controllers import (
    Controller,
    ControllerRecord,
    Deployment,
    controller_record_of,
    kind_of,
)
from webhook.cluster.feeds import feeds_of
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import Owner
from webhook.cluster.view import ClusterView
from webhook.inputs.manifests import Document
from webhook.inputs.rollouts import require_amount
from webhook.kube import resources
from webhook.reports.check.change import Change
from webhook.reports.check.stage import FullStage
from webhook.reports.rollouts.controllers import Goal, Reconciler, reconciler_of
from webhook.reports.rollouts.stage import Setback

# A workload leaves at most this many Pending pods in the fork. They are enough to compete for every
# place that the loss of a zone could open.
_MOST_PENDING = 100


class AppliedChange(NamedTuple):
    stage: FullStage
    reconcilers: list[Reconciler]
    evicted: list[Setback]  # The preempted pods that do not come back.


def with_objects(view: ClusterView, change: Change, around: Surroundings) -> ClusterView:
    """A fork that has every object in the files, except the workloads."""
    fork = view.fork()
    around.add_policies_to(fork)
    feeds = feeds_of(fork)
    for kind in (Kind.STORAGE_CLASSES, Kind.VOLUMES, Kind.WEBHOOKS, Kind.VALIDATING_WEBHOOKS):
        feed = feeds[kind]
        for name, document in around.written(feed.resource).items():
            if kind is not Kind.VOLUMES or name not in fork.storage.volumes:
                document.explaining(feed.put, document.read(feed.decoded_as))
    pools = feeds[Kind.NODE_POOLS]
    for name, document in around.written(resources.NODE_POOLS).items():
        running = around.live(resources.NODE_POOLS)
        status = running[name].body.get("status") if name in running else None
        whole = document._replace(body=document.body | {"status": status})
        whole.explaining(pools.put, whole.read(pools.decoded_as))
    namespaces = {name.namespace for name in change.positions if name.namespace}
    for namespace in sorted(namespaces | around.written(resources.NAMESPACES).keys()):
        fork.set_namespace(namespace, around.namespace_record(namespace))
        around.add_devices_to(fork, namespace)
        claims = feeds[Kind.CLAIMS]
        for name, document in around.written(resources.CLAIMS, namespace).items():
            if fork.storage.claims.find(namespace, name) is None:
                document.explaining(claims.put, document.read(claims.decoded_as))
        if written := around.written(resources.QUOTAS, namespace):
            unused, pods = around.quotas(namespace, unused=True), fork.pods.in_namespace(namespace)
            requests = (each.request for each in fork.storage.claims.get(namespace, {}).values())
            sizes = [(fork.storage.class_name(each), each.size) for each in requests]
            for name in written:
                quota = unused[name].charged(pods, +1).charged_for_claims(sizes)
                fork.quotas.store(namespace, name, quota)
        for name, document in around.written(resources.BUDGETS, namespace).items():
            budget = document.explaining(budget_record_of, _budget_in(document))
            fork.budgets.store(namespace, name, budget._replace(failure="", is_behind=False))
    return fork


def _budget_in(document: Document) -> PodDisruptionBudget:
    budget = document.read_strictly(PodDisruptionBudget)
    least, most = budget.spec.min_available, budget.spec.max_unavailable
    require_amount(document, "spec.minAvailable", least)
    require_amount(document, "spec.maxUnavailable", most)
    if None not in (least, most):
        raise document.error("spec: give minAvailable or maxUnavailable, and not both")
    return budget


def run_controllers(
    view: ClusterView,
    settings: Settings | None,
    goals: Iterable[tuple[Goal, Document]],
) -> AppliedChange:
    """Scale and roll out each workload on a new fork. Each goal comes with its manifest."""
    stage, reconcilers = FullStage(view, settings), []
    for goal, document in goals:
        _set_controllers(stage.view, goal, document)
        reconcilers.append(reconciler_of(stage, goal))

    def progress() -> list[tuple[int, int]]:
        return [(len(each.old), len(each.new)) for each in reconcilers]

    waiting, before = reconcilers, None
    while waiting and before != (before := progress()):
        for each in waiting:
            each.advance()
        waiting = [each for each in waiting if each.setback]
    evicted = stage.replace_victims()

    for setback in evicted:
        if setback.is_created:
            stage.leave_pending(setback.pod)
    for each in reconcilers:
        _record_sizes(stage.view, each)
        if each.setback and each.setback.is_created:
            pod = each.setback.pod
            copies = 1 if each.goal.replaces_in_turn else min(each.short, _MOST_PENDING)
            for index in range(copies):
                stage.leave_pending(replace(pod, name=pod.name + f"-{index}" * bool(index)))
    return AppliedChange(stage, reconcilers, evicted)


def _set_controllers(fork: ClusterView, goal: Goal, document: Document) -> None:
    """Store the workload's own record, and those of the ReplicaSets that will own its pods."""
    name, owners = goal.name, [m.pod.identity.owner for m in (goal.current, goal.next) if m]
    own = Owner(document.api_version, name.kind, name.name, f"new/{name}")
    if kind := kind_of(own):
        known = fork.controllers.by_kind[kind].find(name.namespace, name.name)
        record = controller_record_of(
            document.read(Deployment if kind is Kind.DEPLOYMENTS else Controller)
        )
        record = record._replace(
            uid=known.uid if known else own.uid,
            replicas=goal.size,
            parent=known and known.parent,
            in_order=goal.in_order and kind is Kind.STATEFUL_SETS,
            is_rolling=False,
            # Applying a manifest keeps the annotations that it does not mention.
            survive=known.survive if known and record.survive is None else record.survive,
        )
        fork.set_controller(kind, name.namespace, name.name, record)
        own = own._replace(uid=record.uid)
    for owner in owners:
        if owner and owner.kind != name.kind and (kind := kind_of(owner)):
            known = fork.controllers.get(name.namespace, owner)
            record = (known or ControllerRecord(owner.uid, 0, parent=own))._replace(
                replicas=goal.size, refused=False
            )
            fork.set_controller(kind, name.namespace, owner.name, record)
            # An operator made it.
            if parent := fork.controllers.deployment_of(name.namespace, owner):
                resized = parent._replace(replicas=goal.size)
                fork.set_controller(Kind.DEPLOYMENTS, name.namespace, owner.workload[1], resized)


def _record_sizes(fork: ClusterView, reconciler: Reconciler) -> None:
    """After a rollout, each old ReplicaSet wants only the pods that it still has."""
    goal = reconciler.goal
    newest = (goal.next or goal.current).pod.identity.owner
    for owner in {pod.identity.owner for pod in goal.running} - {newest}:
        if owner and (known := fork.controllers.get(goal.name.namespace, owner)):
            left = known._replace(replicas=fork.pods.size_of(goal.name.namespace, owner))
            fork.set_controller(Kind.REPLICA_SETS, goal.name.namespace, owner.name, left)
