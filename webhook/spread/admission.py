"""Admits one pod: decides, makes sure that the pin is safe, reserves its place and patches it."""

import os
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.settings import Mode, Settings
from webhook.cluster.controllers import ControllerRecord, kind_of
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reservations import Reservation
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, volumes
from webhook.spread import earlier_calls, freshness, scale_up, unsettled_siblings
from webhook.spread.costs import cost_of_new
from webhook.spread.deciding import decide, volumes_domain
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.domain_stats import DomainStats
from webhook.spread.earlier_calls import EarlierCall
from webhook.spread.patch import patch_for
from webhook.spread.rebalancing.steering import planned_pin
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_rescuable
from webhook.spread.submission import Submission

# The name prefix of the pods that Cluster Autoscaler sends in a dry run.
_BUFFER_PREFIX = "fake-pod-"


class Creation(Struct, frozen=True, gc=False):
    """A request to create a pod."""

    submission: Submission
    arrived: float
    dry_run: bool = False


class Admission(Struct, frozen=True, gc=False):
    decision: Decision
    patch: bytes = b""  # A JSON patch, if the pod is to change.
    audited: Decision | None = None  # What would have been decided without Audit mode.


class NotYet(Exception):
    """The watch is about to show something that the decision needs. Nothing has been reserved."""


class _Call(Struct, frozen=True, gc=False):
    """What the steps of one admission share."""

    view: ClusterView
    creation: Creation
    pod: PodRecord  # The pod as its author wrote it, with no pin.
    controller: ControllerRecord | None
    may_wait: bool


class Admitter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._tokens = map(f"{os.urandom(6).hex()}-{{:x}}".format, count())
        # How many controllers the watch had added when a wait for a controller last timed out.
        self._gave_up_at = -1

    def admit(self, view: ClusterView, creation: Creation, *, may_wait: bool) -> Admission:
        """Decide for one pod. Raises NotYet only if `may_wait` is true."""
        submission, dry_run = creation.submission, creation.dry_run
        held = earlier_calls.own_reservation(view, submission)
        if held and (dry_run or earlier_calls.is_unchanged(submission.record, held.pod)):
            return Admission(Pin(submission.record.pin, Reason.KEPT))

        call, earlier = self._begin(view, creation, may_wait)
        audited = self._audit(call)
        decision = self._decide(call, earlier.pin, audited)
        if not (dry_run or held):
            decision = _unless_on_trial(call, decision)
        if not (decision.rules or audited):
            was_steered = submission.note or submission.record.preferred
            undo = was_steered and (decision.reason is not Reason.HAS_NODE or held)
            return Admission(decision, patch_for(submission) if undo else b"")

        token = "dry-run" if dry_run else next(self._tokens)
        cost = None
        if self._settings.deletion_costs:
            cost = cost_of_new(view, submission.record, decision)
        audit = str(audited) if audited else None
        delay = scale_up.delay_for(call.controller, decision)
        patch = patch_for(submission, decision, token, audit, cost, delay)
        if not dry_run:
            _reserve(call, token, decision, audited, cost)
        return Admission(decision, patch, audited)

    def _begin(
        self, view: ClusterView, creation: Creation, may_wait: bool
    ) -> tuple[_Call, EarlierCall]:
        """Clear away what earlier calls for this pod have left, and wait for its controller."""
        pod = creation.submission.record
        controller = view.controllers.get(pod.namespace, pod.identity.owner)
        earlier = EarlierCall()
        if not creation.dry_run:
            earlier = earlier_calls.forget(view, creation.submission, controller)
        may_wait &= not (creation.dry_run or earlier.is_same_request)
        if controller is None and not creation.dry_run:
            self._await_owner(view, pod, may_wait)
        unpinned = pod.replacement() if pod.steered_to and not pod.node else pod
        return _Call(view, creation, unpinned, controller, may_wait), earlier

    def _await_owner(self, view: ClusterView, pod: PodRecord, may_wait: bool) -> None:
        """Wait until the watch shows the pod's controller.

        A new controller's first pod can arrive before the watches show the controller, or a policy
        that was applied with it.
        """
        if (owner := pod.identity.owner) is None:
            return
        kind = kind_of(owner)
        is_expected = kind is not None and kind not in view.stale
        # After one wait has timed out, no pod waits again until the watch adds another controller.
        is_alive = view.controllers.additions != self._gave_up_at
        if is_expected and is_alive and not view.pods.size_of(pod.namespace, owner):
            if may_wait:
                raise NotYet
            self._gave_up_at = view.controllers.additions

    def _audit(self, call: _Call) -> Decision | None:
        """The decision to record but not apply, if Ballast or a policy is in Audit mode."""
        view, pod = call.view, call.pod
        is_audited = self._settings.mode is Mode.AUDIT or (
            view.spread_policies.by_name and any(rule.audited for rule in rules_for(view, pod))
        )
        if not is_audited or _is_a_buffer(call.creation):
            return None
        preview = decide(view, pod, self._settings, preview=True)
        return self._if_safe(call, preview) if preview.rules else None

    def _decide(self, call: _Call, keep: Pairs, audited: Decision | None) -> Decision:
        if _is_a_buffer(call.creation):
            return Abstain(Reason.BUFFER)
        if audited and self._settings.mode is Mode.AUDIT:
            return Abstain(Reason.AUDITED)
        view, pod, planned = call.view, call.pod, planned_pin(call.view, call.pod)
        decision = decide(view, pod, self._settings, keep=keep or planned, is_moving=bool(planned))
        return self._if_safe(call, decision)

    def _if_safe(self, call: _Call, decision: Decision) -> Decision:
        """The decision, or Abstain if its pin is likely to be wrong."""
        view, pod = call.view, call.pod
        rules, stats, pin = decision.rules, decision.stats, decision.labels
        if call.may_wait and rules and pod.claims and volumes.is_unseen(view, pod):
            raise NotYet  # A StatefulSet creates its claims a moment before their pod.
        if pin and call.creation.submission.wants_no_selector:
            return Abstain(Reason.BREAKS_REAPPLY, rules, stats)
        if pin and view.reservations.is_full():
            return Abstain(Reason.OVERLOADED, rules, stats)
        # A volume decides the domain whatever the counts are, and only a pin lets the pod exceed
        # maxSkew to reach that volume.
        if stats is None or decision.reason is Reason.VOLUME:
            return decision

        can_rescue = is_rescuable(pod, self._settings)
        doubt = self._lasting_doubt(call, decision, stats, can_rescue)
        if doubt is None and not call.creation.dry_run:
            doubt = _passing_doubt(call, decision, stats, can_rescue)
            if stats.rule_set.is_policys_own and (
                can_rescue or not unsettled_siblings.is_checked(decision)
            ):
                return decision  # Without the pin, nothing would hold the pod to the policy.
        if doubt is None or not decision.steered_to:
            return decision
        preferred = () if can_rescue else unsettled_siblings.preference_for(pod, decision, doubt)
        tied = volumes_domain(evaluate(view, pod), rules, stats)
        return tied or Abstain(doubt, rules, stats, preferred)

    def _lasting_doubt(
        self, call: _Call, decision: Decision, stats: DomainStats, can_rescue: bool
    ) -> Reason | None:
        """A reason to doubt the pin that waiting for the watch would not remove."""
        if not isinstance(decision, Pin):
            return None
        view, submission = call.view, call.creation.submission
        if refusal := freshness.coming_refusal(view, submission, call.controller, stats):
            return refusal
        if can_rescue or not unsettled_siblings.is_checked(decision):
            return None
        if unsettled_siblings.has_unknown_arrivals(view, stats, self._settings):
            return Reason.UNSETTLED
        is_unsure = unsettled_siblings.could_be_refused(view, call.pod, decision, trusting=True)
        return Reason.UNCONFIRMED if is_unsure else None


def _passing_doubt(
    call: _Call, decision: Decision, stats: DomainStats, can_rescue: bool
) -> Reason | None:
    """A reason to doubt the pin that the watch is about to remove.

    Raises NotYet instead, as long as the pod may wait for the watch.
    """
    view, pod, doubt = call.view, call.pod, None
    if freshness.is_behind(view, pod, call.controller):
        doubt = Reason.BEHIND
    elif stats.rule_set.is_soft and _could_overfill(call, decision, stats):
        doubt = Reason.UNSETTLED
    elif isinstance(decision, Pin) and not can_rescue:
        is_unsure = unsettled_siblings.could_be_refused(view, pod, decision, trusting=False)
        doubt = Reason.UNCONFIRMED if is_unsure else None
    # A cell may look full only because of reservations for other workloads' pods that will never
    # exist.
    is_crowded = stats.layout.has_nodes.any() and stats.layout.room.least(stats.room) <= 0
    if call.may_wait and (
        doubt or (is_crowded and view.reservations.others_hold_room(pod, call.creation.arrived))
    ):
        raise NotYet
    return doubt


def _could_overfill(call: _Call, decision: Decision, stats: DomainStats) -> bool:
    if decision.reason is Reason.NEW_NODE:
        return False  # With no pin, the autoscaler would choose the domain.
    to_come = call.view.yet_to_create(call.pod, call.controller) if call.controller else 1
    return unsettled_siblings.could_overfill(call.view, decision, stats, to_come)


def _is_a_buffer(creation: Creation) -> bool:
    return creation.dry_run and creation.submission.pod.metadata.generate_name == _BUFFER_PREFIX


def _unless_on_trial(call: _Call, decision: Decision) -> Decision:
    """If pinned pods fail to appear, admit one pod unpinned to see if it is refused too."""
    if not decision.steered_to:
        return decision
    view, submission = call.view, call.creation.submission
    was_on_trial = submission.noted_reason == Reason.FAILING  # In an earlier call.
    if was_on_trial or not view.refusals.try_pin(call.pod, view.paused, view.clock()):
        return Abstain(Reason.FAILING, decision.rules, decision.stats)
    return decision


def _reserve(
    call: _Call, token: str, decision: Decision, audited: Decision | None, cost: int | None
) -> None:
    if not _needs_reserving(call, decision):
        return
    view, controller = call.view, call.controller
    pod = replace(
        call.pod,
        uid="",
        wait=None,
        pin=decision.labels,
        bends=decision.bends,
        preferred=decision.preferred,
        audited_pin=audited.labels if audited else (),
        deletion_cost=cost,
    )
    reservation = Reservation(pod, call.creation.submission.creator, view.clock())
    view.reservations.add(token, reservation, in_doubt=bool(controller and controller.refused))


def _needs_reserving(call: _Call, decision: Decision) -> bool:
    """Whether to reserve a place for the pod.

    An unpinned pod gets a reservation too, if the next decision needs to know that it is coming.
    """
    view, pod = call.view, call.pod
    if pod.name and decision.reason is not Reason.BEHIND:
        namesake = view.pods.get(pod.namespace, pod.name)
        if namesake and not namesake.terminating:
            return False  # The pod's name is taken, so the API server is about to refuse it.
    is_needed = decision.steered_to or earlier_calls.reserves_unpinned(
        call.controller, decision.reason
    )
    return bool(is_needed) and not view.reservations.is_full()
