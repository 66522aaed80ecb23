"""Decides whether a move that an eviction began should go on, or be undone.

Unlike a move that repairs a skew, this move has no destination, and it outlasts edits to the
Deployment. It is not undone when its replacement finds no node. Ballast lets the eviction through
instead, and the replacement stays Pending, as it would under stock Kubernetes.
"""

from webhook.api.annotations import DrainNote, MoveNote
from webhook.api.settings import Settings
from webhook.cluster.evictions import EvictionRequest, MoveStage
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.spread.drains import deadlines, needs, surging
from webhook.spread.drains.needs import DeploymentPod
from webhook.spread.rebalancing.progress import UndoCause, finds_no_node, replica_set_of
from webhook.spread.rebalancing.rule_skew import excess_of, hard_of, skews_of

# A drain counts as abandoned once nobody has asked for the eviction for this many seconds.
# Both autoscalers ask again within 10 s. kubectl sends five requests a second, so on a node of 250
# pods it comes back to each after 50 s.
_SILENCE = 60.0


def request_for(
    view: ClusterView, subject: DeploymentPod, note: MoveNote, settings: Settings
) -> EvictionRequest:
    """Rebuild a request from a move's record. A hold that has begun keeps its deadline."""
    now, drain = view.clock(), note.drain
    if drain:
        held_until = min(drain.held_until, now + settings.surge_timeout)
    else:
        held_until = now + deadlines.longest_hold(view, subject.pod, settings)
    return EvictionRequest(
        subject.pod,
        subject.replica_set,
        last_asked=now,
        stage=MoveStage.UNDER_WAY,
        stage_since=now,
        held_until=held_until,
        node_was_draining=bool(drain and drain.node_was_draining),
    )


def why_undo(
    view: ClusterView, pod: PodRecord, note: MoveNote, drain: DrainNote, settings: Settings
) -> UndoCause | None:
    if not settings.holds_evictions:
        return UndoCause.SURGE_OFF
    if not view.is_current(FOR_REBALANCING):
        return None
    subject = needs.with_deployment(view, pod)
    request = view.evictions.get(subject.replica_set, pod) if subject else None
    if request and request.stage in (MoveStage.WANTED, MoveStage.SENT):
        # The follower has not seen the move yet. It would miss an undo, and the hold would go on.
        return None
    replica_set = subject and view.controllers.get(pod.namespace, subject.replica_set)
    if not (subject and replica_set and replica_set.replicas):
        return UndoCause.CHANGED
    if needs.opt_out_of(view, subject, settings):
        return UndoCause.SURGE_OFF
    if _is_misplaced(view, pod, note, drain):
        return UndoCause.BREAKS_SPREAD
    if request is None or needs.why_needed(view, subject) is None:
        return None
    if _is_refused(view, subject):
        # A ReplicaSet backs off after a refusal, and tries again at once only when one of its own
        # pods goes. So the old pod must be back in the ReplicaSet before it is evicted.
        return UndoCause.REFUSED
    if request.is_called_off:
        return UndoCause.CALLED_OFF
    # An autoscaler removes its taint when it gives up, so with the taint the drain is still on.
    is_silent = view.clock() > max(request.held_until, request.last_asked + _SILENCE)
    return UndoCause.ABANDONED if is_silent and not needs.drain_taint_on(view, pod.node) else None


def hard_excess(view: ClusterView, pod: PodRecord, note: MoveNote) -> int | None:
    """By how many pods the ReplicaSet breaks its hard constraints.

    Returns None if it has no hard constraint, has a pod with no node, or has a pod that Ballast let
    past a constraint on purpose.
    """
    if not any(each.hard for each in pod.placement.constraints):
        return None
    workload = replica_set_of(view, pod, note)
    if workload is None or workload.is_bent or not all(each.node for each in workload.pods):
        return None
    rule_skews = hard_of(skews_of(view, workload))
    return excess_of([each for each in rule_skews if each.rule.kept_by_scheduler])


def is_stuck(view: ClusterView, subject: DeploymentPod) -> bool:
    """Whether no pod is on its way that could take the old pod's place."""
    coming = [pod for pod in _stored_pods(view, subject) if not pod.ready]
    if not all(_waits_in_vain(view, pod) for pod in coming):
        return False
    return _is_refused(view, subject) if _lacks_a_pod(view, subject) else bool(coming)


def must_stay_ready_first(view: ClusterView, subject: DeploymentPod) -> bool:
    """Whether the replacement must be Ready for minReadySeconds before the old pod may go.

    The view does not show since when a pod has been Ready. So the webhook goes on holding the
    eviction, and the Finisher, which reads the pods from the API server, evicts the old pod.
    """
    return bool(subject.deployment.strategy.min_ready and needs.pods_needed(view, subject))


def describe_wait(view: ClusterView, subject: DeploymentPod) -> str:
    new = next((pod for pod in reversed(_stored_pods(view, subject)) if not pod.ready), None)
    if new and subject.pod.move:
        return f"{new.name} to be Ready on {new.node}" if new.node else f"{new.name} to get a node"
    if not subject.pod.move or _lacks_a_pod(view, subject):
        return "a replacement to be created"
    return "the replacement to count as available"


def _stored_pods(view: ClusterView, subject: DeploymentPod) -> list[PodRecord]:
    """Leaves out reservations, which have no uid. The API server may have refused their pods."""
    pods = view.pods.owned_by(subject.pod.namespace, subject.replica_set)
    return [pod for pod in pods if pod.uid]


def _lacks_a_pod(view: ClusterView, subject: DeploymentPod) -> bool:
    replica_set = view.controllers.get(subject.pod.namespace, subject.replica_set)
    return replica_set is not None and len(_stored_pods(view, subject)) < replica_set.replicas


def _is_refused(view: ClusterView, subject: DeploymentPod) -> bool:
    replica_set = view.controllers.get(subject.pod.namespace, subject.replica_set)
    return replica_set is not None and replica_set.refused and _lacks_a_pod(view, subject)


def _waits_in_vain(view: ClusterView, pod: PodRecord) -> bool:
    if not finds_no_node(pod, view.clock(), may_preempt=True):
        return False
    is_rescued_soon = bool(pod.pin) and bool(evaluate(view, pod.replacement()).passing().any())
    return not (is_rescued_soon or surging.could_get_a_node(view, pod))


def _is_misplaced(view: ClusterView, pod: PodRecord, note: MoveNote, drain: DrainNote) -> bool:
    """Whether the replacement has landed where it breaks a hard constraint.

    That can happen if it got no pin, because the scheduler's counts include the old pod.
    """
    if drain.excess is None:
        return False
    workload = replica_set_of(view, pod, note)
    replica_set = view.controllers.get(pod.namespace, workload.owner) if workload else None
    if not (workload and replica_set and len(workload.pods) == replica_set.replicas):
        return False
    if all(each.pin for each in workload.pods):
        return False
    return (hard_excess(view, pod, note) or 0) > drain.excess
