"""What goes wrong before any zone is lost: Pending pods, and rollouts that stall."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from webhook.api.quantity import describe_amount
from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord, Wait
from webhook.cluster.view import ClusterView
from webhook.inputs.manifests import Document
from webhook.inputs.rollouts import STOP_FIRST
from webhook.reports.check.applying import AppliedChange, run_controllers
from webhook.reports.check.problems import Problem, Severity
from webhook.reports.check.stage import FullStage
from webhook.reports.check.verdict import CheckRule
from webhook.reports.pending_causes import CauseKind, diagnose
from webhook.reports.rollouts.controllers import Goal, Reconciler
from webhook.reports.rollouts.pod_factory import PodFactory
from webhook.reports.rollouts.stage import Setback
from webhook.scheduling import evaluate


def pending_problems(
    applied: AppliedChange, is_waived: Callable[[PodRecord], bool]
) -> Iterator[Problem]:
    """Pods that would not run. A workload whose rollout stalls is reported only for that."""
    view, reported = applied.stage.view, set()
    for each in applied.reconcilers:
        reported.add(each.goal.name)
        if each.setback and each.short and not each.is_stalled:
            message = f"{each.short} of its {each.size} pods would not run"
            problem = Problem(
                CheckRule.PENDING, each.goal.name, message, severity=Severity(each.short)
            )
            is_filler = each.setback.pod.placement.priority < 0
            yield _explained(view, problem._replace(fails=not is_filler), each.setback)

    waiting = [Setback(pod) for pod in view.pods.unbound.values() if _is_left_waiting(pod)]
    waiting += (each for each in applied.evicted if not each.is_created)
    counts = Counter(view.workload_of(each.pod) for each in waiting)
    evicted = {view.workload_of(each.pod) for each in applied.evicted}
    for name, setback in {view.workload_of(each.pod): each for each in waiting}.items():
        if name not in reported and not is_waived(setback.pod):
            state = "would be preempted, and not run" if name in evicted else "cannot run"
            message = f"{counts[name]} of its pods {state}"
            problem = Problem(CheckRule.PENDING, name, message, severity=Severity(counts[name]))
            yield _explained(view, problem, setback)


def try_rollout(
    view: ClusterView, settings: Settings | None, goal: Goal, document: Document
) -> Problem | None:
    """Try one rollout on a fork. Returns None if it finishes."""
    [reconciler] = run_controllers(view, settings, [(goal, document)]).reconcilers
    return describe_stall(view, settings, reconciler, document) if reconciler.setback else None


def describe_stall(
    before: ClusterView, settings: Settings | None, reconciler: Reconciler, document: Document
) -> Problem:
    goal, stage = reconciler.goal, reconciler.stage
    assert reconciler.setback
    message = f"its rollout stops with {len(reconciler.new)} of {reconciler.size} pods replaced"
    problem = _explained(
        stage.view, Problem(CheckRule.ROLLOUT, goal.name, message), reconciler.setback
    )
    if goal.replaces_in_turn:
        return problem
    gentler = goal._replace(strategy=STOP_FIRST)
    if run_controllers(before, settings, [(gentler, document)]).reconcilers[0].setback:
        return problem
    price = ", though it is then down for a moment" * (reconciler.size == 1)
    remedy = f"set maxSurge: 0 and maxUnavailable: 1, so that an old pod stops first{price}"
    return problem._replace(remedy=remedy)


def cannot_start(stage: FullStage, goal: Goal, factory: PodFactory) -> Problem | None:
    """Try to start one pod of a workload whose pods come and go, such as a CronJob."""
    result = FullStage(stage.view, stage.settings).start(factory.make(goal.name.name))
    if not isinstance(result, Setback):
        return None
    return _explained(
        stage.view, Problem(CheckRule.PENDING, goal.name, "its pod would not run"), result
    )


def _is_left_waiting(pod: PodRecord) -> bool:
    return pod.is_unschedulable and not pod.terminating


def _explained(view: ClusterView, problem: Problem, setback: Setback) -> Problem:
    cause, remedy = setback.cause, setback.remedy
    if not cause:
        pod, fork = setback.pod, view.fork()
        fork.remove_pod(pod.namespace, pod.name)
        refused = pod.wait if pod.uid and pod.wait else Wait(view.clock(), view.clock())
        found = diagnose(fork, replace(pod, wait=refused, ready=False)).cause
        assert found
        cause, remedy = found.text, found.next_step
        most = {
            name: int(view.nodes.allocatable[name].max(initial=0)) for name in pod.demand.requests
        }
        if large := [name for name, n in pod.demand.requests.items() if 0 < most[name] < n]:
            size = describe_amount(large[0], most[large[0]])
            remedy = f"request less {large[0]}, or add larger nodes: the largest has {size}"
        elif found.kind is CauseKind.UNKNOWN and (rules := evaluate(fork, pod).why_not()):
            cause, remedy = f"no node can take it ({'; '.join(rules)})", "loosen one of those rules"
        elif (count := problem.severity.short) > 1:  # The remedy was worked out for one pod.
            whole = f"make room for all {count}, or ask for fewer or smaller pods"
            remedy = f"{whole}. For the first: {remedy}"
    return problem._replace(
        message=f"{problem.message}. {cause[:1].upper()}{cause[1:]}", remedy=remedy
    )
