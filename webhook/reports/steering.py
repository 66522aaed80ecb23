"""Each workload's spread, with whether Ballast steers it and what to change if not."""

from collections import Counter, defaultdict

import msgspec

from webhook.api.names import some_of
from webhook.api.settings import Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.reports.advice.being_moved import MoveAdvisor
from webhook.reports.advice.being_steered import SteeringAdvisor, to_have_a_rule
from webhook.reports.findings.manifests import team_policy
from webhook.reports.recorded_steering import Recorded
from webhook.reports.workloads import RunningWorkload, survey_workloads
from webhook.spread.decisions import Reason
from webhook.spread.rules import rules_for
from webhook.spread.steering import steering_of

FOREIGN_COSTS_FIX = (
    "turn off what writes controller.kubernetes.io/pod-deletion-cost, "
    "or set --rebalance Enforce so that Ballast evens them out afterwards"
)
_SHOWN = 5
_NOT_RECORDED = "NotRecorded"
_NOT_RECORDED_MEANS = "Ballast has left no note on its newest pod, and no policy's status lists it"
_TO_BE_RECORDED = "select it with a NamespacedSpreadPolicy, whose status will give the reason"


class SteeredWorkload(RunningWorkload, kw_only=True):
    pinned: int  # How many of its present pods are pinned.
    steered: bool | None  # Whether its next pod would be steered. None if the reader cannot tell.
    reason: str
    meaning: str
    advice: str | None
    policy: str | None = None  # The manifest of a policy that the advice calls for.
    # These three say why Ballast would not move the running pods of a steered workload.
    move_reason: str | None = None
    move_meaning: str | None = None
    move_advice: str | None = None
    foreign_costs: bool  # Something else sets its deletion costs, and so orders its scale-downs.


def steered_workloads(
    view: ClusterView,
    settings: Settings,
    namespace: str | None = None,
    recorded: Recorded | None = None,
) -> list[SteeredWorkload]:
    """The workloads, worst first.

    With `recorded`, the view holds too little to decide from, so the answer is what Ballast
    recorded.
    """
    pods = view.pods.in_namespace(namespace) if namespace else view.pods
    pinned = Counter(pod.identity for pod in pods if pod.pin and not pod.terminating)
    fork, found, foreign = view.fork(), [], set(with_foreign_costs(view, namespace))
    steps = None if recorded else SteeringAdvisor(view, settings)
    moves = MoveAdvisor(view, None if recorded else settings)
    for workload, samples in survey_workloads(view, namespace):
        with view.skipped.confine(workload.object_name):
            if recorded and Kind.NODES in view.unseen:
                workload.spreads = list(recorded.spreads_of(workload, samples))
            steering = (
                recorded.steering_of(workload, samples)
                if recorded
                else steering_of(fork, samples[0], settings)
            )
            each = SteeredWorkload(
                **msgspec.structs.asdict(workload),
                pinned=sum(pinned[pod.identity] for pod in samples),
                steered=steering.steered if steering else None,
                reason=steering.reason.value if steering else _NOT_RECORDED,
                meaning=steering.reason.meaning if steering else _NOT_RECORDED_MEANS,
                advice=steering.advice if steering else _TO_BE_RECORDED,
                foreign_costs=workload.object_name in foreign,
            )
            if each.steered:
                mode = recorded.rebalancing_of(workload, samples) if recorded else None
                if step := moves.step_for(samples[0], mode, is_skewed=_is_off_target(workload)):
                    each.move_reason, each.move_meaning, each.move_advice = step
            elif steps:
                each.advice, each.policy = steps.step_for(samples)
            elif steering is None:
                each.policy = team_policy(view, samples)
            elif steering.reason is Reason.NOTHING_TO_SPREAD:
                each.advice, each.policy = to_have_a_rule(view, samples)
            found.append(each)
    return found


def _is_off_target(workload: RunningWorkload) -> bool:
    return any(spread.skewed and spread.max_skew for spread in workload.spreads)


def with_foreign_costs(view: ClusterView, namespace: str | None = None) -> list[ObjectName]:
    """The spread workloads whose scale-downs follow deletion costs that are not Ballast's.

    One such pod among several is how a user protects a pod, and Ballast steers around it.
    """
    marked: dict[ObjectName, list[PodRecord]] = defaultdict(list)
    for pod in view.pods.in_namespace(namespace) if namespace else view.pods:
        owner = pod.identity.owner
        is_foreign = pod.foreign_cost is not None or pod.has_lost_cost
        if is_foreign and owner and owner.reads_deletion_cost and not pod.terminating:
            marked[view.workload_of(pod)].append(pod)
    return sorted(
        name for name, pods in marked.items() if len(pods) > 1 and rules_for(view, pods[0])
    )


def foreign_costs_note(view: ClusterView, namespace: str | None = None) -> str | None:
    if not (names := with_foreign_costs(view, namespace)):
        return None
    listed = some_of([str(name) for name in names], _SHOWN)
    return (
        f"something else sets the pod deletion costs of {listed}, "
        "so their scale-downs are no longer steered"
    )
