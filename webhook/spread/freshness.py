"""Whether the counts behind a decision are true for the pod that is being created.

A pin takes over the scheduler's guarantee. But the view may be behind the controller that sent the
pod, and a pod that Ballast counts may have been refused, or may be about to land anywhere.
"""

import numpy as np

from webhook.api.settings import Settings
from webhook.cluster.columns import Counts, rows_in
from webhook.cluster.controllers import ControllerRecord, kind_of
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, Tally
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.spread.decisions import Decision, Reason
from webhook.spread.domain_stats import DomainStats, reserved_in
from webhook.spread.stateful import ordinals_of
from webhook.spread.submission import Submission

# The watch has passed a reservation by if it shows a pod that was admitted this much later.
_OVERTAKEN = 1.0
# A pod that the scheduler has not even tried after this long is not about to be placed.
_NEW_FOR = 60.0


def forget_refused(view: ClusterView, submission: Submission, controller: ControllerRecord) -> None:
    """Drop the reservations of a controller's pods that were evidently refused.

    There are three signs: it reports a failure, it asks for one too many, or the watch has shown a
    later pod. A slow watch or a slow webhook can cause any one, so it takes two.
    """
    while signs := controller.refused + (_yet_to_create(view, submission.record, controller) <= 0):
        if not (held := view.reservations.of(submission.creator)):
            return
        token, oldest = next(iter(held.items()))
        is_overtaken = view.reservations.confirmed_until - oldest.made > _OVERTAKEN
        if signs + is_overtaken < 2:
            return
        view.reservations.drop(token)


def _yet_to_create(view: ClusterView, pod: PodRecord, controller: ControllerRecord) -> int:
    identity = pod.identity
    assert identity.owner is not None
    return controller.replicas - view.pods.size_of(identity.namespace, identity.owner)


def why_leave_to_scheduler(
    view: ClusterView,
    submission: Submission,
    controller: ControllerRecord | None,
    stats: DomainStats,
    settings: Settings,
) -> Reason | None:
    """Why a pin that looks right might leave the group skewed, however long Ballast waited."""
    # Abstaining is the safer course only where the scheduler then keeps the spread itself.
    kept, is_all_kept = stats.rule_set.kept, stats.rule_set.is_all_kept
    if view.quotas and _quota_is_short(view, submission, controller, for_siblings=is_all_kept):
        return Reason.QUOTA
    if not kept:
        return None
    if is_all_kept and controller and controller.refused:
        return Reason.FAILING
    now = view.clock()
    if now < view.settles_at:
        return Reason.UNSETTLED
    for index in kept:
        tally = stats.tallies[index]
        for other in _about_to_land(view, tally, now) if tally.loose or tally.refused else ():
            is_ours = other.placement.scheduler in settings.schedulers
            if is_ours and stats.rules[index].key not in dict(other.node_selector):
                return Reason.UNSETTLED
    return None


def _about_to_land(view: ClusterView, tally: Tally, now: float) -> list[PodRecord]:
    """Unpinned pods that are new, or were refused and have a node again. The scheduler checks their
    skew without the pinned pods that it has yet to bind.
    """
    found = [
        pod
        for pod in tally.loose.values()
        if not pod.uid or (pod.wait and now - pod.wait.created < _NEW_FOR)
    ]
    if tally.refused:
        unlike = {(pod.placement, pod.demand): pod for pod in tally.refused.values()}
        found += (pod for pod in unlike.values() if evaluate(view, pod).passing().any())
    return found


def is_behind(view: ClusterView, pod: PodRecord, controller: ControllerRecord | None) -> bool:
    """Whether the pod's creator must know of a change that the view lacks, or it would not ask."""
    if pod.name and view.pods.get(pod.namespace, pod.name):
        return True
    if controller is None:
        # A ReplicaSet that is too new for its watch wants no more pods than its Deployment does.
        deployment = view.controllers.deployment_of(pod.namespace, pod.identity.owner)
        return deployment is not None and _yet_to_create(view, pod, deployment) <= 0
    if (ordinals := ordinals_of(view, pod)) is not None:
        if (ordinal := pod.ordinal) is None:
            return False
        return ordinal not in ordinals or (controller.in_order and _overtakes(view, pod, ordinal))
    return _yet_to_create(view, pod, controller) <= 0


def _overtakes(view: ClusterView, pod: PodRecord, ordinal: int) -> bool:
    """Whether an earlier pod of an ordered StatefulSet still seems to have no node to go to.

    It must be Ready by now, so whatever held it is over. A lost zone may have come back.
    """
    assert pod.identity.owner is not None
    return any(
        other.is_unschedulable and (other.ordinal or 0) < ordinal
        for other in view.pods.owned_by(pod.namespace, pod.identity.owner)
    )


def rests_on_a_guess(view: ClusterView, pod: PodRecord, decision: Decision) -> bool:
    """Whether a pin would exceed maxSkew if some pod that it counts were not there.

    A ReplicaSet tells when its pods are refused, and its size tells when one is deleted. Other
    owners tell less, so their pods get only a pin that is right either way.
    """
    owner, stats = pod.identity.owner, decision.stats
    if stats is None or (owner and owner.reads_deletion_cost):
        return False
    kind, pin = owner and kind_of(owner), dict(decision.labels)
    size_is_known = kind is not None and kind not in view.stale
    for rule, axis, tally, pods in zip(
        stats.rules, stats.layout.axes, stats.tallies, stats.counts, strict=True
    ):
        if not rule.adds or rule.declared:
            continue
        counts, least = np.array(pods), np.array(pods)
        if owner and rule.constraint.hard:
            least -= reserved_in(tally, axis.domains)
        if not size_is_known:
            least -= _may_be_gone(view, tally, axis.domains, anywhere=owner is not None)
        chosen = axis.domains.index_of[pin[rule.key]]
        least[chosen] = counts[chosen]
        others = axis.live & (least < counts)
        if others.any() and counts[chosen] + 1 - least[others].min() > rule.constraint.max_skew:
            return True
    return False


def _may_be_gone(view: ClusterView, tally: Tally, domains: DomainMap, *, anywhere: bool) -> Counts:
    """1 for each domain that may have lost a pod unseen. A bare pod, only in a drain."""
    rows = rows_in(tally.on_row)
    suspects = rows if anywhere else rows[view.nodes.cordoned[rows]]
    gone = np.zeros(len(domains.names) + 1, np.int64)
    gone[domains.of_row[suspects]] = 1
    return gone[:-1]


def _quota_is_short(
    view: ClusterView,
    submission: Submission,
    controller: ControllerRecord | None,
    for_siblings: bool,
) -> bool:
    """Whether a quota lacks room for this pod or, if asked, for all that its controller wants.

    A controller creates pods in parallel, and which of them a quota lets through is chance.
    """
    pod = submission.record
    quotas = view.quotas.get(pod.namespace, {})
    rooms = [room for quota in quotas.values() if (room := quota.room_for(pod)) is not None]
    if not rooms:
        return False
    if controller:
        if _yet_to_create(view, pod, controller) <= min(rooms) and min(rooms) > 0:
            return False
        if for_siblings:
            return True
    return min(rooms) <= len(view.reservations.of(submission.creator))
