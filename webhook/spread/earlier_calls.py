"""Recognises a pod that Ballast has been asked about before, and drops what was reserved for it.

The API server calls again if a later webhook changes the pod, and a controller tries again if the
pod is refused.
"""

from typing import NamedTuple

from webhook.api.annotations import Pairs
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reservations import Reservation
from webhook.cluster.view import ClusterView
from webhook.spread import freshness
from webhook.spread.decisions import Reason
from webhook.spread.submission import Submission

_PINNED_LATER = frozenset({Reason.UNSETTLED, Reason.BEHIND, Reason.UNCONFIRMED, Reason.AUDITED})


class EarlierCall(NamedTuple):
    pin: Pairs = ()  # The earlier call's pin, which stands if it is still sound.
    is_same_request: bool = False  # The API server's time-out is already running.


def own_reservation(view: ClusterView, submission: Submission) -> Reservation | None:
    """The reservation that an earlier call made for this very pod.

    A token has a reservation only between its pod's admission and that pod's arrival on the watch.
    Any other pod that carries the token is a copy, and gets a new decision.
    """
    held = view.reservations.get(submission.note.id) if submission.note else None
    return held if held and held.creator == submission.creator else None


def is_unchanged(pod: PodRecord, reserved: PodRecord) -> bool:
    return not pod.node and pod.equivalence_key == reserved.equivalence_key


def reserves_unpinned(controller: ControllerRecord | None, reason: str) -> bool:
    """Whether a pod that is not steered gets a reservation, so that its siblings can count it."""
    return controller is not None or reason in _PINNED_LATER


def forget(
    view: ClusterView, submission: Submission, controller: ControllerRecord | None
) -> EarlierCall:
    """Drop the reservations that earlier calls made for this very pod, or for refused pods."""
    reservations, pod, creator = view.reservations, submission.record, submission.creator
    if not (held := reservations.of(creator)):
        return EarlierCall()
    if submission.note and submission.note.id in held:
        reservations.drop(submission.note.id)
        return EarlierCall(pod.steered_to, is_same_request=True)
    if submission.has_fixed_name:
        attempts = list(held.items())
        for token, _ in attempts:
            reservations.drop(token)
        return EarlierCall(attempts[-1][1].pod.steered_to)
    if submission.noted_reason is not None and not pod.pin:
        if pod.preferred or reserves_unpinned(controller, submission.noted_reason):
            reservations.drop(reservations.unpinned_like(pod, creator, newest=True))
        return EarlierCall(pod.preferred, is_same_request=True)
    if controller:
        freshness.forget_refused(view, submission, controller)
    return EarlierCall()
