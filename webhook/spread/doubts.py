"""When the counts cannot be trusted, because pods in them may not exist or may be anywhere."""

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reservations import Source
from webhook.cluster.view import ClusterView
from webhook.spread.decisions import Reason
from webhook.spread.rules import SpreadRule

# A reservation this old is late, though a slow webhook after Ballast's could still explain it.
_OVERDUE = 1.0
# A pod that the scheduler has not even tried after this long is not about to be placed.
_NEW_FOR = 60.0


def forget_refused(view: ClusterView, pod: PodRecord, source: Source) -> None:
    """Drop the reservations of a controller's pods that were evidently refused.

    There are three signs: the controller reports a failure; it asks for a pod although its pods
    and reservations already make up its replicas; a reservation is overdue. Lag can cause any
    one of them, so it takes two.
    """
    owner = pod.identity.owner
    if owner is None or (controller := view.controller(pod.namespace, owner)) is None:
        return
    while held := view.reservations.of(source):
        token, oldest = next(iter(held.items()))
        surplus = view.pods.groups.size_of(pod.namespace, owner) >= controller.replicas
        overdue = view.clock() - oldest.made > _OVERDUE
        if controller.refused + surplus + overdue < 2:
            return
        view.reservations.drop(token)


def doubt(
    view: ClusterView,
    pod: PodRecord,
    source: Source,
    rules: tuple[SpreadRule, ...],
    settings: Settings,
) -> Reason | None:
    """Why a pin that looks right might leave the group skewed."""
    # Abstaining is the safer course only where the scheduler then keeps the spread itself.
    kept = [rule for rule in rules if rule.kept_by_scheduler]
    if _quota_is_short(view, pod, source, for_siblings=len(kept) == len(rules)):
        return Reason.QUOTA
    now = view.clock()
    if kept and now < view.settles_at:
        return Reason.UNSETTLED
    for rule in kept:
        for other in view.pods.groups.tally(rule.group).loose.values():
            is_new = not other.uid or bool(other.wait and now - other.wait.created < _NEW_FOR)
            is_ours = other.placement.scheduler in settings.schedulers
            if is_new and is_ours and rule.key not in dict(other.node_selector):
                return Reason.UNSETTLED
    return None


def _quota_is_short(view: ClusterView, pod: PodRecord, source: Source, for_siblings: bool) -> bool:
    """Whether a quota lacks room for this pod or, if asked, for all that its controller wants.

    A controller creates pods in parallel, and which of them a quota lets through is chance.
    """
    if not (quotas := view.quotas.get(pod.namespace)):
        return False
    rooms = [room for quota in quotas.values() if (room := quota.room_for(pod)) is not None]
    if not rooms:
        return False
    owner = pod.identity.owner
    controller = view.controller(pod.namespace, owner) if owner else None
    if owner and controller:
        wanted = controller.replicas - view.pods.groups.size_of(pod.namespace, owner)
        if wanted <= min(rooms) and min(rooms) > 0:
            return False
        if for_siblings:
            return True
    return min(rooms) <= len(view.reservations.of(source))
