"""PodDisruptionBudgets: what each asks for, and what its controller last counted."""

from typing import NamedTuple

from webhook.api.objects import Condition, Fields, LabelSelector, Object, find_condition
from webhook.api.selectors import NOTHING, Selector, selector_of
from webhook.cluster.copy_on_write import GroupedRecords
from webhook.cluster.pod_identity import PodIdentity


class _BudgetSpec(Fields):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str | None = None


class _BudgetStatus(Fields):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    observed_generation: int = 0
    conditions: tuple[Condition, ...] | None = None


class PodDisruptionBudget(Object):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


class BudgetRecord(NamedTuple):
    name: str
    selector: Selector
    min_available: int | str | None = None  # A number of pods, or a percentage such as "50%".
    max_unavailable: int | str | None = None
    always_evicts_unready: bool = False
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    # Why the disruption controller cannot count for this budget. The counts are then those of its
    # last success.
    failure: str = ""
    is_behind: bool = False  # The budget has been changed since it was last counted.


def budget_record_of(budget: PodDisruptionBudget) -> BudgetRecord:
    """Condense a budget.

    As in the Eviction API, one that has failed or is behind allows nothing.
    """
    spec, status = budget.spec, budget.status
    allowing = find_condition(status.conditions, "DisruptionAllowed") or Condition()
    failure = (allowing.message or allowing.reason) if allowing.reason == "SyncFailed" else ""
    is_behind = status.observed_generation < budget.metadata.generation
    return BudgetRecord(
        name=budget.metadata.name,
        # An empty selector covers the whole namespace, and an absent one nothing.
        selector=NOTHING if spec.selector is None else selector_of(spec.selector),
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
        always_evicts_unready=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        disruptions_allowed=0 if failure or is_behind else status.disruptions_allowed,
        current_healthy=status.current_healthy,
        desired_healthy=status.desired_healthy,
        expected_pods=status.expected_pods,
        failure=failure[:300],
        is_behind=is_behind,
    )


def recounted(budget: BudgetRecord, healthy: int, expected: int) -> BudgetRecord:
    """The budget as its controller would count it, with `healthy` of `expected` pods Ready."""
    if budget.max_unavailable is None:
        desired = scaled(budget.min_available or 0, expected, round_up=True)
    else:
        desired = max(0, expected - scaled(budget.max_unavailable, expected, round_up=True))
    return budget._replace(
        disruptions_allowed=max(0, healthy - desired) if expected else 0,
        current_healthy=healthy,
        desired_healthy=desired,
        expected_pods=expected,
        failure="",
        is_behind=False,
    )


def scaled(amount: int | str, whole: int, *, round_up: bool) -> int:
    """A number of pods, from an amount that may be a percentage of `whole`."""
    if isinstance(amount, int):
        return amount
    hundredths = whole * int(digits) if (digits := amount.removesuffix("%")).isdecimal() else 0
    return -(-hundredths // 100) if round_up else hundredths // 100


def budgets_covering(budgets: GroupedRecords[BudgetRecord], pod: PodIdentity) -> list[BudgetRecord]:
    """The budgets that select a pod. The Eviction API refuses a pod that has more than one."""
    in_namespace = budgets.get(pod.namespace, {}).values()
    return [budget for budget in in_namespace if budget.selector.matches(pod.labels)]
