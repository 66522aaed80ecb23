"""Whether a budget lets some pods be evicted, and the least change to it that would.

No change is offered that would take a workload below the pods that it must keep serving.
"""

from collections.abc import Iterator, Mapping, Sequence

from webhook.cluster.budgets import BudgetRecord, recounted
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.advice.template_changes import listed
from webhook.reports.whatif.answer import BlockerKind, WorkloadOutcome
from webhook.reports.whatif.displacement import WorkloadKey

Guarded = dict[WorkloadKey, list[PodRecord]]
# The change in words, and the budget as it would then be counted.
BudgetChange = tuple[str, BudgetRecord]

_SCALABLE = ("ReplicaSet", "StatefulSet", "ReplicationController")


def _is_scalable(pod: PodIdentity) -> bool:
    """Whether the pod's owner has a scale. A percentage or maxUnavailable needs one to count by."""
    return pod.owner is not None and pod.owner.kind in _SCALABLE


def allowing(view: ClusterView, namespace: str, budget: BudgetRecord, count: int) -> BudgetChange:
    """Change one number in a budget, so that it lets `count` Ready pods be evicted."""
    selected = [p for p in view.pods.in_namespace(namespace) if _selects(budget, p)]
    healthy, is_minimum = sum(pod.ready for pod in selected), budget.max_unavailable is None
    can_count = not budget.failure and all(_is_scalable(pod.identity) for pod in selected)
    expected = max(len(selected), budget.expected_pods if can_count else 0)
    if can_count and (budget.min_available is None or not is_minimum):
        most = expected - healthy + count
        action, other = f"maxUnavailable: {most}", ""
        changed = budget._replace(max_unavailable=most)
    else:
        least = max(0, healthy - count)
        action, other = (
            f"minAvailable: {least}",
            "" if is_minimum else " in place of maxUnavailable",
        )
        changed = budget._replace(min_available=least, max_unavailable=None)
    return action + other, recounted(changed, healthy, expected)


def _selects(budget: BudgetRecord, pod: PodRecord) -> bool:
    return not pod.terminating and budget.selector.matches(pod.identity.labels)


class BudgetTrial:
    def __init__(
        self, view: ClusterView, guarded: Guarded, outcomes: Mapping[WorkloadKey, WorkloadOutcome]
    ) -> None:
        self._view, self._outcomes = view, outcomes
        self.pods = [pod for pods in guarded.values() for pod in pods]
        self._ready = {key: sum(pod.ready for pod in pods) for key, pods in guarded.items()}

    def refusal(self, budget: BudgetRecord) -> tuple[BlockerKind, str] | None:
        """Why a budget would stop the drain, if it would.

        Evicting a Ready pod takes one disruption from the budget, and its replacement gives it
        back.
        """
        ready, outcomes = self._ready, self._outcomes
        allowed, healthy = budget.disruptions_allowed, budget.current_healthy
        if any(ready.values()) and not allowed:
            return BlockerKind.BUDGET, _why_none(budget)
        # The Eviction API goes by these two counts even when they are stale.
        is_met = healthy >= budget.desired_healthy > 0
        has_unready = sum(ready.values()) < len(self.pods)
        if has_unready and not (budget.always_evicts_unready or is_met or allowed):
            why = f"it keeps pods that are not Ready while only {healthy} are"
            return BlockerKind.BUDGET, _why_none(budget) if budget.failure else why
        short = sum(min(pods, _missing(outcomes[key])) for key, pods in ready.items())
        if short > allowed:
            return BlockerKind.EXHAUSTED, f"it lets {allowed} go, and {short} may not come back"
        return None

    def yields_to_a_surge(self, budget: BudgetRecord) -> bool:
        """Whether the budget would let the drain through if each replacement were Ready first."""
        allowed = budget.current_healthy + 1 - budget.desired_healthy
        is_counted = not (budget.failure or budget.is_behind)
        return is_counted and not self.refusal(budget._replace(disruptions_allowed=max(0, allowed)))

    def loosening(self, budget: BudgetRecord, where: str = "") -> str | None:
        for action, changed in self._changes(budget):
            if not self.refusal(changed) and self._is_safe(changed):
                return action + where
        if budget.failure or budget.is_behind:
            return None
        whole = recounted(budget, budget.expected_pods, budget.expected_pods)
        if budget.current_healthy < budget.expected_pods and not self.refusal(whole):
            return f"first get all {budget.expected_pods} of its pods Ready"
        return None

    def disentangling(self, budgets: Sequence[BudgetRecord]) -> str | None:
        """How to leave the pods under one budget that lets the drain through safely.

        A budget that needs no change is preferred.
        """
        for needs_change in (False, True):
            for kept in budgets:
                others = sorted(each.name for each in budgets if each is not kept)
                action = f"take them out of the budget{'s' * (len(others) > 1)} {listed(others)}"
                if not (needs_change or self.refusal(kept)) and self._is_safe(kept):
                    return action
                if needs_change and (change := self.loosening(kept, f" in the budget {kept.name}")):
                    return f"{action}, and {change}"
        return None

    def _changes(self, budget: BudgetRecord) -> Iterator[BudgetChange]:
        """The changes to try on a budget, the smallest first."""
        if budget.is_behind and not budget.failure:
            return  # It is not known what the budget will allow once it has been counted.
        always = "set unhealthyPodEvictionPolicy: AlwaysAllow"
        if not budget.always_evicts_unready:
            yield always, budget._replace(always_evicts_unready=True)
        short = sum(min(n, _missing(self._outcomes[key])) for key, n in self._ready.items())
        action, changed = allowing(self._view, self.pods[0].namespace, budget, max(1, short))
        yield f"set {action}", changed
        yield f"set {action}, and {always}", changed._replace(always_evicts_unready=True)

    def _is_safe(self, budget: BudgetRecord) -> bool:
        rows = ((self._outcomes[key], ready) for key, ready in self._ready.items() if ready)
        return all(
            row.serving + ready - min(ready, budget.disruptions_allowed) >= row.must_serve
            for row, ready in rows
        )


def _missing(outcome: WorkloadOutcome) -> int:
    return outcome.stranded + outcome.unreplaced


def _why_none(budget: BudgetRecord) -> str:
    if budget.failure:
        return f"its controller cannot count its pods, so it allows no eviction: {budget.failure}"
    if budget.is_behind:
        return "it allows no eviction until its controller has seen its latest change"
    is_minimum = budget.max_unavailable is None
    field = "minAvailable" if is_minimum else "maxUnavailable"
    setting = f"{field}: {budget.min_available if is_minimum else budget.max_unavailable}"
    if not budget.expected_pods:
        return "its controller has counted no pods for it, so it allows no eviction"
    if budget.desired_healthy >= budget.expected_pods:
        return f"{setting} allows no eviction, even with every pod Ready"
    ready = f"{budget.current_healthy} of {budget.expected_pods} pods are Ready"
    return f"{setting} allows no eviction while {ready}"
