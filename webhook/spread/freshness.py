"""Cheap signs that the counts behind a decision are wrong.

No guarantee rests on them, since the scheduler checks the pin. The signs only spare the pod a
rescue.
"""

from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.decisions import Reason
from webhook.spread.domain_stats import DomainStats
from webhook.spread.stateful import ordinals_of
from webhook.spread.submission import Submission

# A reservation is overtaken once the watch shows a pod that was admitted this many seconds later.
_OVERTAKEN = 1.0


def forget_refused(view: ClusterView, submission: Submission, controller: ControllerRecord) -> None:
    """Drop the reservations of a controller's pods that were evidently refused.

    There are three signs: the controller reports a failure, the controller asks for one pod too
    many, or the watch has shown a later pod. A slow watch or a slow webhook can cause any one sign,
    so two are needed.
    """
    while signs := controller.refused + (view.yet_to_create(submission.record, controller) <= 0):
        if not (held := view.reservations.of(submission.creator)):
            return
        token, oldest = next(iter(held.items()))
        is_overtaken = view.reservations.confirmed_until - oldest.made > _OVERTAKEN
        if signs + is_overtaken < 2:
            return
        view.reservations.drop(token)


def coming_refusal(
    view: ClusterView,
    submission: Submission,
    controller: ControllerRecord | None,
    stats: DomainStats,
) -> Reason | None:
    """Why some of the pods that Ballast counts are about to be refused."""
    # Leaving the pod unpinned is better only if the scheduler then keeps the spread by itself.
    is_all_kept = stats.rule_set.is_all_kept
    if view.quotas and _quota_is_short(view, submission, controller, for_siblings=is_all_kept):
        return Reason.QUOTA
    return Reason.FAILING if is_all_kept and controller and controller.refused else None


def is_behind(view: ClusterView, pod: PodRecord, controller: ControllerRecord | None) -> bool:
    """Whether the request shows that the pod's creator knows of a change that the view lacks."""
    if pod.name and view.pods.get(pod.namespace, pod.name):
        return True
    if controller is None:
        # The watch may not have shown a new ReplicaSet yet, but that ReplicaSet wants no more pods
        # than its Deployment does.
        deployment = view.controllers.deployment_of(pod.namespace, pod.identity.owner)
        return deployment is not None and view.yet_to_create(pod, deployment) <= 0
    if (ordinals := ordinals_of(view, pod)) is not None:
        if (ordinal := pod.ordinal) is None:
            return False
        return ordinal not in ordinals or (controller.in_order and _overtakes(view, pod, ordinal))
    return view.yet_to_create(pod, controller) <= 0


def _overtakes(view: ClusterView, pod: PodRecord, ordinal: int) -> bool:
    """Whether the view still shows an earlier pod of an ordered StatefulSet as unschedulable.

    That pod must be Ready by now, so whatever held it up is over. For example, a lost zone may have
    come back.
    """
    assert pod.identity.owner is not None
    return any(
        other.is_unschedulable and (other.ordinal or 0) < ordinal
        for other in view.pods.owned_by(pod.namespace, pod.identity.owner)
    )


def _quota_is_short(
    view: ClusterView,
    submission: Submission,
    controller: ControllerRecord | None,
    for_siblings: bool,
) -> bool:
    """Whether a quota lacks room for this pod, or with `for_siblings` for all the pods to come.

    A controller creates pods in parallel, so it is chance which of them a quota lets through.
    """
    pod = submission.record
    quotas = view.quotas.get(pod.namespace, {})
    rooms = [room for quota in quotas.values() if (room := quota.room_for(pod)) is not None]
    if not rooms:
        return False
    if controller:
        if view.yet_to_create(pod, controller) <= min(rooms) and min(rooms) > 0:
            return False
        if for_siblings:
            return True
    return min(rooms) <= len(view.reservations.of(submission.creator))
