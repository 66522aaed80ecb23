"""Warnings about manifests that pass, but only by luck, or that have no effect."""

from collections.abc import Iterable, Iterator
from functools import partial

from webhook.api.selectors import ZONE
from webhook.cluster.pod_record import PodRecord
from webhook.kube.isolation import ObjectName
from webhook.reports.check.applying import AppliedChange
from webhook.reports.check.problems import Problem
from webhook.reports.check.verdict import CheckRule
from webhook.reports.rollouts.controllers import Reconciler, RolloutPace
from webhook.reports.rollouts.stage import Stage
from webhook.reports.whatif.requirements import Requirements


def manifest_warnings(
    applied: AppliedChange, requirements: Requirements, written: Iterable[ObjectName]
) -> Iterator[Problem]:
    view = applied.stage.view
    for each in applied.reconcilers:
        pod = (each.goal.next or each.goal.current).pod
        kind, namespace, name = view.workload_of(pod) if pod.identity.owner else each.goal.name
        must_serve = requirements.of((namespace, kind, name)).must_serve
        yield from _downtime(each, must_serve)
        if must_serve and _may_gather_in_one_zone(applied.stage, pod, each.size):
            yield Problem(
                CheckRule.NO_SPREAD,
                each.goal.name,
                "no rule keeps its pods in several zones, so they may come to run in one",
                f"add a topology spread constraint on {ZONE} with maxSkew: 1 and its own labels",
                fails=False,
            )
    for about in (each for each in written if each.kind == "PodDisruptionBudget"):
        budget = view.budgets.find(about.namespace, about.name)
        if budget and not view.pods.identities(about.namespace, budget.selector):
            message, remedy = "its selector matches no pod", "give it its workload's selector"
            yield Problem(CheckRule.IDLE_BUDGET, about, message, remedy, fails=False)


def _downtime(reconciler: Reconciler, must_serve: int) -> Iterator[Problem]:
    goal, warning = reconciler.goal, partial(Problem, CheckRule.DOWNTIME, fails=False)
    if goal.running and not reconciler.size:
        yield warning(goal.name, "all of its pods would stop", "keep some, if it must keep serving")
    elif must_serve and goal.name.kind == "Deployment":
        left = max(0, goal.size - RolloutPace.of(goal.strategy, goal.size).unavailable)
        if left < must_serve:
            message = (
                f"during a rollout it keeps {left} of {goal.size} serving and needs {must_serve}"
            )
            yield warning(goal.name, message, "use RollingUpdate, with a lower maxUnavailable")


def _may_gather_in_one_zone(stage: Stage, pod: PodRecord, size: int) -> bool:
    placement, labels = pod.placement, pod.identity.labels
    binding = (each for each in placement.constraints if each.key == ZONE and each.max_skew < size)
    selectors = [each.selector_for(labels) for each in binding]
    selectors += (each.selector for each in placement.anti_affinity if each.key == ZONE)
    if any(each and each.matches(labels) for each in selectors):
        return False
    decision = stage.decision(pod)
    return not (decision and any(each.key == ZONE and each.policy for each in decision.rules))
