"""Warnings about manifests that pass today, but by luck or to no purpose."""

from collections.abc import Iterable, Iterator

from webhook.api.selectors import ZONE
from webhook.cluster.pod_record import PodRecord
from webhook.kube.isolation import ObjectName
from webhook.reports.check.applying import Played
from webhook.reports.check.flaws import Flaw
from webhook.reports.check.verdict import CheckRule
from webhook.reports.rollouts.stage import Stage
from webhook.reports.whatif.requirements import Requirements


def cautions(
    played: Played, requirements: Requirements, written: Iterable[ObjectName]
) -> Iterator[Flaw]:
    view = played.stage.view
    for each in played.reconcilers:
        (kind, namespace, name), pod = each.goal.name, (each.goal.next or each.goal.current).pod
        if requirements.of((namespace, kind, name)).must_serve and _is_loose(
            played.stage, pod, each.size
        ):
            yield Flaw(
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
            yield Flaw(CheckRule.IDLE_BUDGET, about, message, remedy, fails=False)


def _is_loose(stage: Stage, pod: PodRecord, size: int) -> bool:
    placement, labels = pod.placement, pod.identity.labels
    binding = (each for each in placement.constraints if each.key == ZONE and each.max_skew < size)
    selectors = [each.selector_for(labels) for each in binding]
    selectors += (each.selector for each in placement.anti_affinity if each.key == ZONE)
    if any(each and each.matches(labels) for each in selectors):
        return False
    decision = stage.decision(pod)
    return not (decision and any(each.key == ZONE and each.policy for each in decision.rules))
