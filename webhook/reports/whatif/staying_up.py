"""What to try for a workload that keeps too few pods serving."""

from collections.abc import Sequence
from functools import partial
from math import ceil

import numpy as np
from msgspec.structs import replace

from webhook.api.selectors import EVERYTHING
from webhook.cluster.budgets import BudgetRecord, budgets_covering
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.quota import admitted_by
from webhook.cluster.view import ClusterView
from webhook.reports.advice import template_changes
from webhook.reports.whatif.answer import WorkloadOutcome
from webhook.reports.whatif.budget_blockers import allowing
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.remedy_plans import Adjustment, RemedyPlan, unselecting
from webhook.scheduling import evaluate, simulate


def against_downtime(
    view: ClusterView,
    disruption: Disruption,
    row: WorkloadOutcome,
    pods: Sequence[PodRecord],
    into: RemedyPlan,
) -> None:
    """Add the changes that keep enough pods serving.

    `view` is the cluster before the disruption, and `pods` are all the pods of the workload.
    """
    if disruption.is_drain:
        replicas = row.must_serve + 1
        _pace(pods, view, into)
    else:
        nodes, key = view.nodes, disruption.key
        left = nodes.present.copy()
        left[[nodes.row_of[name] for name in disruption.nodes]] = False
        into.add(*unselecting(view, template_changes.edited(pods[0], into.changes), left))
        new = template_changes.edited(pods[0].replacement(), into.changes)
        codes = nodes.label(key).codes[evaluate(view, replace(new, claims=())).eligible()]
        if (domains := np.count_nonzero(np.unique(codes))) < 2:
            return
        replicas = ceil(row.must_serve * domains / (domains - 1))
        if replicas > len(pods) and row.kind != "Deployment":
            return  # To spread too few pods would only move the weak spot to another domain.
        into.add(template_changes.spread_over(pods, key))
    if row.kind == "Deployment" and replicas > len(pods):
        into.replicas = replicas


def scale_up(fork: ClusterView, pod: PodRecord, now: int, replicas: int) -> bool:
    """Scale a Deployment up. Returns whether its new pods are admitted and find nodes."""
    owner, namespace = pod.identity.owner, pod.namespace
    new = (
        replace(pod.replacement(), name=f"{pod.name}/{n}", ready=True) for n in range(now, replicas)
    )
    if not owner or admitted_by(fork.quotas.get(namespace, {}), pod)[0] < replicas - now:
        return False
    for kind, name in ((Kind.REPLICA_SETS, owner.name), (Kind.DEPLOYMENTS, owner.workload[1])):
        if known := fork.controllers.by_kind[kind].find(namespace, name):
            grown = known._replace(replicas=known.replicas + replicas - now)
            fork.set_controller(kind, namespace, name, grown)
    return all(landing.pod.node for landing in simulate(fork, new, explains=False))


def _pace(pods: Sequence[PodRecord], view: ClusterView, into: RemedyPlan) -> None:
    """Add a budget or change the existing one, since a second would stop every eviction."""
    pod = pods[0]
    known = budgets_covering(view.budgets, pod.identity)
    if len(known) > 1:
        return
    labels = template_changes.shared_labels(pods)
    budget = known[0] if known else BudgetRecord(f"{pod.name}+", EVERYTHING.requiring(labels))
    setting, changed = allowing(view, pod.namespace, budget, 1)
    action = f"add a PodDisruptionBudget with {setting}"
    if known:
        action = f"set {setting} in the budget {budget.name}"
    into.adjustments.append(Adjustment(action, partial(_store, pod.namespace, changed)))


def _store(namespace: str, budget: BudgetRecord, fork: ClusterView) -> None:
    fork.budgets.store(namespace, budget.name, budget)
