"""Finds the budgets that exist only to keep a single replica from being evicted.

An autoscaler does not even try to remove a node that has a pod under such a budget. Once Ballast
holds evictions, the replica stays up without the budget.
"""

from collections.abc import Iterator

import msgspec

from webhook.api.names import some_of
from webhook.api.settings import Settings
from webhook.cluster.budgets import BudgetRecord, budgets_covering, recounted
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif import outage
from webhook.spread.drains import deadlines, needs, surging
from webhook.spread.drains.verdicts import EvictionReason

_FAULT = "These budgets only protect a single replica, and keep autoscalers from removing its node"
_CAN_GO = "They can now go: Ballast starts a replacement first, and waits up to --surge-timeout"
_COULD_GO = "They could go if Ballast ran with --surge-evictions (the chart's surgeEvictions)"


class LoneBudget(msgspec.Struct, rename="camel"):
    namespace: str
    name: str
    deployment: str
    can_go: bool  # False while Ballast holds no evictions.


def lone_budgets(view: ClusterView, settings: Settings, namespace: str | None) -> list[LoneBudget]:
    namespaces = sorted(name for name in view.budgets if namespace in (None, name))
    return [each for name in namespaces for each in _in_namespace(view, settings, name)]


def describe_lone_budgets(budgets: list[LoneBudget]) -> str:
    names = some_of([f"{each.namespace}/{each.name}" for each in budgets], shown=20)
    return f"{_FAULT}: {names}.\n  {_CAN_GO if budgets[0].can_go else _COULD_GO}."


def _in_namespace(view: ClusterView, settings: Settings, namespace: str) -> Iterator[LoneBudget]:
    covered: dict[BudgetRecord, list[PodRecord]] = {}
    for pod, _ in view.pods.samples(namespace):
        for budget in budgets_covering(view.budgets, pod.identity):
            covered.setdefault(budget, []).append(pod)
    for budget, pods in sorted(covered.items(), key=lambda each: each[0].name):
        blocks_one_pod = not recounted(budget, healthy=1, expected=1).disruptions_allowed
        names = {_kept_up(view, settings, pod) for pod in pods if blocks_one_pod}
        if len(names) == 1 and (deployment := names.pop()):
            yield LoneBudget(namespace, budget.name, deployment, settings.holds_evictions)


def _kept_up(view: ClusterView, settings: Settings, pod: PodRecord) -> str | None:
    """The name of the pod's Deployment, if Ballast could keep its single replica up in a drain."""
    subject = needs.with_deployment(view, pod)
    if subject is None or subject.deployment.replicas != 1 or not needs.pods_needed(view, subject):
        return None
    obstacle = needs.opt_out_of(view, subject, settings) or surging.why_cannot_surge(view, subject)
    if obstacle and obstacle.reason is not EvictionReason.LEFT_TO_BUDGET:
        return None
    is_possible = deadlines.time_to_spare(view, pod) and _has_a_place(view, settings, pod)
    return subject.owner.name if is_possible else None


def _has_a_place(view: ClusterView, settings: Settings, pod: PodRecord) -> bool:
    """Whether a replacement could start first, if the pod's node were drained now."""
    fork = view.fork()
    if node := fork.nodes.get(pod.node):
        fork.nodes.put(outage.cordoned(node))
    return surging.why_no_place(fork, pod, settings) is None
