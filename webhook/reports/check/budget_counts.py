"""What the disruption controller would count for each budget, once the pods have changed."""

from webhook.cluster.budgets import BudgetRecord, recounted
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView


def recount_budgets(fork: ClusterView, namespace: str) -> None:
    for name, budget in [*fork.budgets.get(namespace, {}).items()]:
        fork.budgets.store(
            namespace, name, _counted(fork, budget, selected(fork, namespace, budget))
        )


def selected(view: ClusterView, namespace: str, budget: BudgetRecord) -> list[PodRecord]:
    identities = set(view.pods.identities(namespace, budget.selector))
    return [pod for pod in view.pods.in_namespace(namespace) if pod.identity in identities]


def _counted(view: ClusterView, budget: BudgetRecord, pods: list[PodRecord]) -> BudgetRecord:
    """A budget expects the pods that exist if its minAvailable is a number.

    With a percentage or with maxUnavailable, it expects as many pods as their controllers want.
    """
    expected, failure = len(pods), budget.failure
    if budget.min_available is None and budget.max_unavailable is None:
        expected = 0
    elif not isinstance(budget.min_available, int):
        owned = [pod for pod in pods if pod.identity.owner]
        expected = sum({view.workload_of(pod): _scale(view, pod) for pod in owned}.values())
        kinds = {pod.identity.owner.kind for pod in pods if pod.identity.owner}
        if unscalable := sorted(kinds & {"DaemonSet", "Job"}):
            failure = f"a {unscalable[0]} has no scale subresource"
    counted = recounted(budget, sum(pod.ready and not pod.terminating for pod in pods), expected)
    return counted._replace(disruptions_allowed=0, failure=failure) if failure else counted


def _scale(view: ClusterView, pod: PodRecord) -> int:
    namespace, owner, controllers = pod.namespace, pod.identity.owner, view.controllers
    assert owner
    known = controllers.deployment_of(namespace, owner) or controllers.get(namespace, owner)
    return known.replicas if known else view.pods.size_of(namespace, owner)
