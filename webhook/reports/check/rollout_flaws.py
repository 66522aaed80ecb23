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
from webhook.reports.check.applying import Played, play
from webhook.reports.check.flaws import Flaw, Gravity
from webhook.reports.check.stage import FullStage
from webhook.reports.check.verdict import CheckRule
from webhook.reports.pending_causes import CauseKind, diagnose
from webhook.reports.rollouts.controllers import Goal, Reconciler
from webhook.reports.rollouts.pod_factory import PodFactory
from webhook.reports.rollouts.stage import Setback
from webhook.scheduling import evaluate


def pending_flaws(played: Played, is_waived: Callable[[PodRecord], bool]) -> Iterator[Flaw]:
    """Pods that would not run. A workload whose rollout stalls is reported only for that."""
    view, reported = played.stage.view, set()
    for each in played.reconcilers:
        reported.add(each.goal.name)
        if each.setback and each.short and not each.is_stalled:
            message = f"{each.short} of its {each.size} pods would not run"
            flaw = Flaw(CheckRule.PENDING, each.goal.name, message, gravity=Gravity(each.short))
            is_filler = each.setback.pod.placement.priority < 0
            yield _explained(view, flaw._replace(fails=not is_filler), each.setback)

    waiting = [Setback(pod) for pod in view.pods.unbound.values() if _is_left_waiting(pod)]
    waiting += (each for each in played.evicted if not each.is_created)
    counts = Counter(view.workload_of(each.pod) for each in waiting)
    evicted = {view.workload_of(each.pod) for each in played.evicted}
    for name, setback in {view.workload_of(each.pod): each for each in waiting}.items():
        if name not in reported and not is_waived(setback.pod):
            state = "would be preempted, and not run" if name in evicted else "cannot run"
            message = f"{counts[name]} of its pods {state}"
            flaw = Flaw(CheckRule.PENDING, name, message, gravity=Gravity(counts[name]))
            yield _explained(view, flaw, setback)


def stall(
    view: ClusterView, settings: Settings | None, goal: Goal, document: Document
) -> Flaw | None:
    """Try one rollout on a fork. Returns None if it finishes."""
    [reconciler] = play(view, settings, [(goal, document)]).reconcilers
    return stall_of(view, settings, reconciler, document) if reconciler.setback else None


def stall_of(
    before: ClusterView, settings: Settings | None, reconciler: Reconciler, document: Document
) -> Flaw:
    goal, stage = reconciler.goal, reconciler.stage
    assert reconciler.setback
    message = f"its rollout stops with {len(reconciler.new)} of {reconciler.size} pods replaced"
    flaw = _explained(stage.view, Flaw(CheckRule.ROLLOUT, goal.name, message), reconciler.setback)
    if goal.replaces_in_turn:
        return flaw
    gentler = goal._replace(strategy=STOP_FIRST)
    if play(before, settings, [(gentler, document)]).reconcilers[0].setback:
        return flaw
    price = ", though it is then down for a moment" * (reconciler.size == 1)
    remedy = f"set maxSurge: 0 and maxUnavailable: 1, so that an old pod stops first{price}"
    return flaw._replace(remedy=remedy)


def cannot_start(stage: FullStage, goal: Goal, factory: PodFactory) -> Flaw | None:
    """Try to start one pod of a workload whose pods come and go, such as a CronJob."""
    result = FullStage(stage.view, stage.settings).start(factory.make(goal.name.name))
    if not isinstance(result, Setback):
        return None
    return _explained(
        stage.view, Flaw(CheckRule.PENDING, goal.name, "its pod would not run"), result
    )


def _is_left_waiting(pod: PodRecord) -> bool:
    return pod.is_unschedulable and not pod.terminating


def _explained(view: ClusterView, flaw: Flaw, setback: Setback) -> Flaw:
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
        elif (count := flaw.gravity.short) > 1:  # The remedy was worked out for one pod.
            whole = f"make room for all {count}, or ask for fewer or smaller pods"
            remedy = f"{whole}. For the first: {remedy}"
    return flaw._replace(message=f"{flaw.message}. {cause[:1].upper()}{cause[1:]}", remedy=remedy)
