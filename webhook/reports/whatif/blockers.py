"""What would stop a drain. A budget that only slows it is no blocker."""

from collections.abc import Iterator

from webhook.cluster.budgets import BudgetRecord
from webhook.cluster.eviction_terms import DO_NOT_DISRUPT, SAFE_TO_EVICT
from webhook.cluster.pod_record import PodRecord
from webhook.reports.whatif.answer import Blocker, BlockerKind, Remedy
from webhook.reports.whatif.budget_blockers import BudgetTrial, Guarded
from webhook.reports.whatif.displacement import Displacement, Hold, WorkloadKey
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.outcomes import Outcome
from webhook.scheduling import evaluate, taints

_BUDGET = "PodDisruptionBudget"
_HONOURED_BY = {DO_NOT_DISRUPT: "Karpenter", SAFE_TO_EVICT: "Cluster Autoscaler"}


def blockers(before: Headcounts, outcome: Outcome) -> list[Blocker]:
    """What would stop this drain. Remedies that need a rollout are added later."""
    drain, outcomes = outcome.displacement, outcome.workloads
    found: list[Blocker] = []
    guarded: dict[tuple[str, tuple[BudgetRecord, ...]], Guarded] = {}
    for key, loss in sorted(drain.losses.items()):
        identities = {pod.identity for pod in loss.pods}
        covering = {each: tuple(before.budgets_of(each)) for each in identities}
        # The Eviction API checks no budget for a pod that has yet to start.
        for pod in (each for each in loss.pods if not each.eviction.is_starting):
            if budgets := covering[pod.identity]:
                guarded.setdefault((pod.namespace, budgets), {}).setdefault(key, []).append(pod)
        found += _own_objections(key, drain)
    for (namespace, budgets), pods in guarded.items():
        trial = BudgetTrial(before.view, pods, outcomes)
        if len(budgets) > 1:
            names = " and ".join(sorted(each.name for each in budgets))
            message = f"the budgets {names} select the same pods, so the Eviction API refuses them"
            action = trial.disentangling(budgets)
            found += (_blocker(BlockerKind.OVERLAP, *e, message, action) for e in pods.items())
        elif refusal := trial.refusal(budgets[0]):
            is_curable = trial.yields_to_a_surge(budgets[0]) and all(map(outcome.could_surge, pods))
            if is_curable and outcome.holds_evictions:
                continue
            key, every = (namespace, _BUDGET, budgets[0].name), trial.pods
            found.append(_blocker(refusal[0], key, every, refusal[1], trial.loosening(budgets[0])))
            found[-1].surge_would_help = is_curable
    return sorted(found, key=lambda each: list(BlockerKind).index(each.reason))


def _blocker(
    reason: BlockerKind,
    key: WorkloadKey,
    pods: list[PodRecord],
    message: str,
    action: str | None = None,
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


def _own_objections(key: WorkloadKey, drain: Displacement) -> Iterator[Blocker]:
    pods, now = drain.lost_by(key), drain.view.clock()
    if pods[0].identity.owner is None:
        message = "it has no controller, so nothing would create it again"
        yield _blocker(BlockerKind.BARE, key, pods, message)
    elif Hold.NAMES_NODE in drain.losses[key].holds:
        message = "its template has a nodeName, so its replacement comes back to the node"
        yield _blocker(BlockerKind.RETURNS, key, pods, message)
    elif returning := [pod for pod in pods if _may_return(drain, pod)]:
        message = "it tolerates the cordon, so its replacement can come back to a drained node"
        yield _blocker(BlockerKind.RETURNS, key, returning, message)
    if local := [pod for pod in pods if pod.eviction.has_empty_dir]:
        action = "pass --delete-emptydir-data, here and to kubectl drain, if the data may go"
        action = "" if drain.disruption.deletes_empty_dirs else action
        yield _blocker(
            BlockerKind.LOCAL_DATA, key, local, "its emptyDir volumes would be deleted", action
        )
    for annotation in sorted({each for pod in pods for each in pod.eviction.opt_outs(now)}):
        tool = _HONOURED_BY.get(annotation, "the descheduler")
        message = f"{annotation} asks {tool} to leave it running, though kubectl drain would not"
        asking = [pod for pod in pods if annotation in pod.eviction.opt_outs(now)]
        yield _blocker(BlockerKind.OPT_OUT, key, asking, message)


def _may_return(drain: Displacement, pod: PodRecord) -> bool:
    """Whether a replacement could land on a drained node, which as the emptiest is preferred."""
    if not taints.tolerates(pod.placement.rules.tolerations, taints.CORDON):
        return False
    rows = [drain.view.nodes.row_of[name] for name in drain.disruption.nodes]
    return bool(evaluate(drain.view, pod.replacement()).passing()[rows].any())
