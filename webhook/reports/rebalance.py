"""The moves that rebalancing would make, and why any workload would still be skewed after them."""

from webhook.api.objects import Fields
from webhook.api.settings import Settings
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure
from webhook.reports.faults import ignored_policies
from webhook.spread.rebalancing.planning import Move, WorkloadPlan, plan
from webhook.spread.rebalancing.rule_skew import RuleSkew
from webhook.spread.workloads import WorkloadName


class PlannedMove(Fields):
    namespace: str
    kind: str
    name: str  # The workload's name.
    pod: str
    node: str
    source: dict[str, str]
    destination: dict[str, str]  # Empty if the scheduler chooses, under a hostname constraint.
    evicts_first: bool


class SpreadChange(Fields):
    topology_key: str
    max_skew: int
    skew: int
    skew_after: int
    pods: dict[str, int]
    pods_after: dict[str, int]


class SkewedWorkload(Fields):
    namespace: str
    kind: str
    name: str
    replicas: int
    moves: int
    spread: list[SpreadChange]  # One for each rule that the workload does not meet now.
    reason: str | None  # Why it is still skewed after its moves, if it is.
    message: str | None


class RebalancePlan(Fields):
    moves: list[PlannedMove]
    workloads: list[SkewedWorkload]
    notes: list[str]
    skipped: list[Failure]


def rebalance_plan(view: ClusterView, settings: Settings, namespace: str | None) -> RebalancePlan:
    """Plan every namespace, since all compete for the same room, and show one or all."""
    found: dict[WorkloadName, tuple[SkewedWorkload, list[PlannedMove]]] = {}
    for planned in plan(view.fork(), settings):
        # In a rollout each revision has a plan, and the same reason to wait.
        if namespace in (None, planned.workload.namespace):
            with view.skipped.confine(planned.workload.name.object_name):
                moves = [_move(view, planned, move) for move in planned.moves]
                found.setdefault(planned.workload.name, (_workload(planned), moves))
    shown = [found[name] for name in sorted(found)]
    unseen = (f"You may not list {kind}, so the plan leaves them out." for kind in view.unseen)
    return RebalancePlan(
        moves=[move for _, moves in shown for move in moves],
        workloads=[workload for workload, _ in shown],
        notes=[*unseen, *ignored_policies(view)],
        skipped=view.skipped.failures,
    )


def _move(view: ClusterView, planned: WorkloadPlan, move: Move) -> PlannedMove:
    pod, pin = move.pod, dict(move.to.pin)
    node = view.nodes.get(pod.node)
    source = {key: node.labels[key] for key in pin if node and key in node.labels}
    return PlannedMove(*planned.workload.name, pod.name, pod.node, source, pin, not move.surges)


def _workload(planned: WorkloadPlan) -> SkewedWorkload:
    pairs, skip = zip(planned.before, planned.after, strict=True), planned.skip
    return SkewedWorkload(
        *planned.workload.name,
        replicas=len(planned.workload.pods),
        moves=len(planned.moves),
        spread=[_change(before, after) for before, after in pairs if before.excess],
        reason=skip.reason.value if skip else None,
        message=str(skip) if skip else None,
    )


def _change(before: RuleSkew, after: RuleSkew) -> SpreadChange:
    key, max_skew, *_ = before.rule.constraint
    return SpreadChange(key, max_skew, before.skew, after.skew, before.pods, after.pods)
