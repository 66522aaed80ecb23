"""What would stop a drain. A budget that only slows it is no blocker."""

from collections.abc import Iterator, Mapping

from webhook.cluster.budgets import BudgetRecord, budgets_covering
from webhook.cluster.eviction_terms import DO_NOT_DISRUPT, SAFE_TO_EVICT
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import Blocker, BlockerKind, Remedy, WorkloadOutcome
from webhook.reports.whatif.displacement import LostPods, WorkloadKey

_BUDGET = "PodDisruptionBudget"
_HONOURED_BY = {DO_NOT_DISRUPT: "Karpenter", SAFE_TO_EVICT: "Cluster Autoscaler"}


def blockers(
    view: ClusterView,
    losses: Mapping[WorkloadKey, LostPods],
    outcomes: Mapping[WorkloadKey, WorkloadOutcome],
) -> list[Blocker]:
    found: list[Blocker] = []
    guarded: dict[tuple[str, BudgetRecord], dict[WorkloadKey, list[PodRecord]]] = {}
    for key, loss in sorted(losses.items()):
        overlaps: dict[tuple[BudgetRecord, ...], list[PodRecord]] = {}
        covering = {each: budgets_covering(view.budgets, each) for each in _identities(loss)}
        for pod in loss.pods:
            if len(budgets := covering[pod.identity]) > 1:
                overlaps.setdefault(tuple(budgets), []).append(pod)
            elif budgets:
                guarded.setdefault((pod.namespace, budgets[0]), {}).setdefault(key, []).append(pod)
        found += (_overlap(key, *each, outcomes) for each in overlaps.items())
        found += _own_objections(key, loss.pods, view.clock())
    for (namespace, budget), pods in guarded.items():
        if blocker := _budget(namespace, budget, pods, outcomes):
            found.append(blocker)
    return sorted(found, key=lambda each: list(BlockerKind).index(each.reason))


def _identities(loss: LostPods) -> set[PodIdentity]:
    return {pod.identity for pod in loss.pods}


def _blocker(
    reason: BlockerKind, key: WorkloadKey, pods: list[PodRecord], message: str, action: str | None
) -> Blocker:
    namespace, kind, name = key
    return Blocker(
        reason=reason,
        namespace=namespace,
        kind=kind,
        name=name,
        pods=sorted(pod.name for pod in pods),
        message=message,
        remedy=Remedy(action=action) if action else None,
    )


def _own_objections(key: WorkloadKey, pods: list[PodRecord], now: float) -> Iterator[Blocker]:
    if pods[0].identity.owner is None:
        message = "it has no controller, so nothing would create it again"
        action = "run it under a Deployment, or give it up with kubectl drain --force"
        yield _blocker(BlockerKind.BARE, key, pods, message, action)
    if local := [pod for pod in pods if pod.eviction.has_empty_dir]:
        message = "its emptyDir volumes would be deleted"
        action = "pass --delete-emptydir-data, if the data may go"
        yield _blocker(BlockerKind.LOCAL_DATA, key, local, message, action)
    for annotation in sorted({pod.eviction.opt_out(now) or "" for pod in pods} - {""}):
        tool = _HONOURED_BY.get(annotation, "the descheduler")
        message = f"{annotation} asks {tool} to leave it running"
        asking = [pod for pod in pods if pod.eviction.opt_out(now) == annotation]
        action = "remove the annotation, or drain with kubectl, which ignores it"
        yield _blocker(BlockerKind.OPT_OUT, key, asking, message, action)


def _overlap(
    key: WorkloadKey,
    budgets: tuple[BudgetRecord, ...],
    pods: list[PodRecord],
    outcomes: Mapping[WorkloadKey, WorkloadOutcome],
) -> Blocker:
    names = " and ".join(sorted(each.name for each in budgets))
    message = f"the budgets {names} select the same pods, so the Eviction API refuses them"
    passing = (each for each in budgets if not _refusal(each, {key: pods}, outcomes))
    action = "leave them one budget, with maxUnavailable: 1"
    if kept := next(passing, None):
        action = f"leave them only the budget {kept.name}"
    return _blocker(BlockerKind.OVERLAP, key, pods, message, action)


def _budget(
    namespace: str,
    budget: BudgetRecord,
    guarded: Mapping[WorkloadKey, list[PodRecord]],
    outcomes: Mapping[WorkloadKey, WorkloadOutcome],
) -> Blocker | None:
    if (refusal := _refusal(budget, guarded, outcomes)) is None:
        return None
    pods, action = [pod for each in guarded.values() for pod in each], None
    if refusal[0] is BlockerKind.EXHAUSTED:  # What gives the replacements a node frees the drain.
        remedies = (outcomes[key].remedy for key in guarded if not outcomes[key].recovers)
        action = "; ".join(dict.fromkeys(each.action for each in remedies if each))
    changes = (text for text, b in _looser(budget, len(pods)) if not _refusal(b, guarded, outcomes))
    key = namespace, _BUDGET, budget.name
    return _blocker(refusal[0], key, pods, refusal[1], action or next(changes, None))


def _refusal(
    budget: BudgetRecord,
    guarded: Mapping[WorkloadKey, list[PodRecord]],
    outcomes: Mapping[WorkloadKey, WorkloadOutcome],
) -> tuple[BlockerKind, str] | None:
    """To evict a Ready pod takes one from the budget, and its replacement gives it back."""
    ready = {key: sum(pod.ready for pod in pods) for key, pods in guarded.items()}
    has_unready = sum(ready.values()) < sum(map(len, guarded.values()))
    allowed, healthy = budget.disruptions_allowed, budget.current_healthy
    is_met = healthy >= budget.desired_healthy > 0
    if has_unready and not (budget.always_evicts_unready or is_met or allowed):
        return BlockerKind.BUDGET, f"it keeps pods that are not Ready while only {healthy} are"
    if any(ready.values()) and not allowed:
        return BlockerKind.BUDGET, _why_none(budget)
    short = sum(min(pods, _missing(outcomes[key])) for key, pods in ready.items())
    if short > allowed:
        return BlockerKind.EXHAUSTED, f"it lets {allowed} go, and {short} may not come back"
    return None


def _missing(outcome: WorkloadOutcome) -> int:
    return max(0, outcome.pending - outcome.already_pending) + outcome.unreplaced


def _why_none(budget: BudgetRecord) -> str:
    is_minimum = budget.max_unavailable is None
    field = "minAvailable" if is_minimum else "maxUnavailable"
    setting = f"{field}: {budget.min_available if is_minimum else budget.max_unavailable}"
    if not budget.expected_pods:
        return "its controller has counted no pods for it, so it allows no eviction"
    if budget.desired_healthy >= budget.expected_pods:
        return f"{setting} allows no eviction, even with every pod Ready"
    ready = f"{budget.current_healthy} of {budget.expected_pods} pods are Ready"
    return f"{setting} allows no eviction while {ready}"


def _looser(budget: BudgetRecord, evictions: int) -> Iterator[tuple[str, BudgetRecord]]:
    """The budget with one field changed, smallest change first."""
    yield "set unhealthyPodEvictionPolicy: AlwaysAllow", budget._replace(always_evicts_unready=True)
    unready = budget.expected_pods - budget.current_healthy
    for allowed in range(1, evictions + 1) if budget.expected_pods else ():
        desired = max(0, budget.current_healthy - allowed)
        change = f"maxUnavailable: {unready + allowed}"
        if budget.max_unavailable is None:
            change = f"minAvailable: {desired}"
        yield f"set {change}", budget._replace(disruptions_allowed=allowed, desired_healthy=desired)
    yield "delete the budget", budget._replace(disruptions_allowed=evictions)
