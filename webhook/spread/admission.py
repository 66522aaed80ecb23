"""Admits one pod: decides, checks the counts, and says how to change it and reserve its place."""

import os
from collections.abc import Callable
from functools import partial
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
from webhook.spread import certainty
from webhook.spread.costs import cost_of_new
from webhook.spread.deciding import decide, volumes_domain
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.rebalancing.steering import planned_pin
from webhook.spread.rules import rules_for
from webhook.spread.submission import Submission

_BUFFER_PREFIX = "fake-pod-"  # Of the pods that Cluster Autoscaler sends in a dry run.
_PINNED_LATER = frozenset({Reason.UNSETTLED, Reason.BEHIND, Reason.UNCONFIRMED, Reason.AUDITED})


class Creation(Struct, frozen=True, gc=False):
    """A request to create a pod."""

    submission: Submission
    arrived: float
    dry_run: bool = False


class Admission(Struct, frozen=True, gc=False):
    decision: Decision
    patch: bytes = b""  # A JSON patch, if the pod is to change.
    audited: Decision | None = None  # What would have been decided without Audit mode.
    reserve: Callable[[], None] | None = None  # To be called before the view is used again.


class NotYet(Exception):
    """The watch is about to show something that the decision needs. Nothing has been reserved."""


class Admitter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._is_audit = settings.mode is Mode.AUDIT
        self._tokens = map(f"{os.urandom(6).hex()}-{{:x}}".format, count())
        self._gave_up_at = -1  # The count of controllers when a wait for one last ran out.

    def admit(self, view: ClusterView, creation: Creation, *, may_wait: bool) -> Admission:
        """Raises NotYet only if `may_wait`."""
        submission, dry_run = creation.submission, creation.dry_run
        record, note, patches = submission.record, submission.note, submission.patches
        controller = view.controllers.get(record.identity.namespace, record.identity.owner)

        # The token is in the ledger only between this pod's own admission and its arrival on the
        # watch. Any other pod that carries one is a copy, and is decided afresh.
        held = view.reservations.get(note.id) if note else None
        token = "dry-run" if dry_run else next(self._tokens)
        keep: Pairs = ()
        is_second_call = held is not None and held.creator == submission.creator
        if note and held and is_second_call:
            if dry_run or _is_unchanged(record, held.pod):
                return Admission(Pin(record.pin, Reason.KEPT))
            token, keep, may_wait = note.id, record.pin, False
            view.reservations.drop(token)
        elif dry_run:
            may_wait = False
        else:
            keep, is_first_call = _forget_attempts(view, submission, controller)
            may_wait &= is_first_call
            if controller is None:
                self._await_owner(view, record, may_wait)

        decision, audited = self._decide(view, creation, controller, keep, may_wait)
        if decision.labels and not (dry_run or is_second_call):
            # An earlier call may have left this pod unpinned, to see if it would still be refused.
            is_trial = submission.noted_reason == Reason.FAILING
            if is_trial or not view.refusals.try_pin(record, view.clock()):
                decision = Abstain(Reason.FAILING, decision.rules, decision.stats)
        if not (decision.rules or audited):
            undo = note is not None and (decision.reason is not Reason.HAS_NODE or is_second_call)
            return Admission(decision, patches.undo() if undo else b"")

        cost = cost_of_new(view, record, decision) if self._settings.deletion_costs else None
        audit = str(audited) if audited else None
        patch = patches.to(decision.labels, token, decision.reason, audit, cost)
        reserve = partial(_reserve, view, submission, controller, token, decision, audited, cost)
        return Admission(decision, patch, audited, None if dry_run else reserve)

    def _decide(
        self,
        view: ClusterView,
        creation: Creation,
        controller: ControllerRecord | None,
        keep: Pairs,
        may_wait: bool,
    ) -> tuple[Decision, Decision | None]:
        """The decision, and the one that Audit mode only records."""
        submission, audited = creation.submission, None
        if creation.dry_run and submission.pod.metadata.generate_name == _BUFFER_PREFIX:
            return Abstain(Reason.BUFFER), None
        pod = submission.record
        if pod.pin and not pod.node:
            pod = pod.replacement()
        if self._is_audit or (view.spread_policies.by_name and _has_audited_rule(view, pod)):
            preview = decide(view, pod, self._settings, preview=True)
            if not preview.rules:
                return preview, None
            audited = self._checked(view, pod, creation, controller, preview, may_wait)
            if self._is_audit:
                return Abstain(Reason.AUDITED), audited
        if view.pods.released and not keep:
            keep = planned_pin(view, pod)
        decision = decide(view, pod, self._settings, keep=keep)
        return self._checked(view, pod, creation, controller, decision, may_wait), audited

    def _checked(
        self,
        view: ClusterView,
        pod: PodRecord,
        creation: Creation,
        controller: ControllerRecord | None,
        decision: Decision,
        may_wait: bool,
    ) -> Decision:
        """The decision, or the lack of a pin where its counts cannot be trusted."""
        rules, stats, pin = decision.rules, decision.stats, decision.labels
        if may_wait and rules and pod.claims and volumes.is_unseen(view, pod):
            raise NotYet  # A StatefulSet creates its claims a moment before their pod.
        if pin and creation.submission.wants_no_selector:
            return Abstain(Reason.BREAKS_REAPPLY, rules, stats)
        if pin and view.reservations.is_full():
            return Abstain(Reason.OVERLOADED, rules, stats)
        # A volume decides the domain whatever the counts are, and only a pin gets past maxSkew.
        if stats is None or decision.reason is Reason.VOLUME:
            return decision

        reason = None
        if pin:
            reason = certainty.why_leave_to_scheduler(
                view, creation.submission, controller, stats, self._settings
            )
        if reason is None and not creation.dry_run:
            if certainty.is_behind(view, pod, controller):
                reason = Reason.BEHIND
            elif pin and certainty.rests_on_a_guess(view, pod, decision):
                reason = Reason.UNCONFIRMED
            # Some cell may be full only of other workloads' pods that will never exist.
            is_crowded = min(stats.room or [1]) <= 0
            if may_wait and (
                reason or (is_crowded and view.reservations.others_hold_room(pod, creation.arrived))
            ):
                raise NotYet
            if (
                reason
                and not stats.rule_set.kept
                and any(rule.is_policys_own for rule in stats.rules)
            ):
                return decision  # Unpinned, the pod would be held to nothing at all.
        if reason is None or not pin:
            return decision
        return volumes_domain(evaluate(view, pod), rules, stats) or Abstain(reason, rules, stats)

    def _await_owner(self, view: ClusterView, pod: PodRecord, may_wait: bool) -> None:
        """A new controller's first pod races its watch, and any policy that was applied with it."""
        if (owner := pod.identity.owner) is None:
            return
        kind = kind_of(owner)
        is_expected = kind is not None and kind not in view.stale
        # After one wait in vain there is no other, until the watch shows that it is alive.
        is_alive = view.controllers.additions != self._gave_up_at
        if is_expected and is_alive and not view.pods.size_of(pod.namespace, owner):
            if may_wait:
                raise NotYet
            self._gave_up_at = view.controllers.additions


def _forget_attempts(
    view: ClusterView, submission: Submission, controller: ControllerRecord | None
) -> tuple[Pairs, bool]:
    """Drop what earlier calls reserved for this very pod, or in vain.

    Returns the pin of an earlier attempt, and whether this is the first call for this attempt.
    """
    reservations, record, creator = view.reservations, submission.record, submission.creator
    earlier: Pairs = ()
    if not (held := reservations.of(creator)):
        return (), True
    if submission.has_fixed_name:
        for token, reservation in list(held.items()):
            reservations.drop(token)
            earlier = reservation.pod.pin
    elif submission.noted_reason is not None and not record.pin:
        reservations.drop(reservations.unpinned_like(record, creator))
        return (), False
    elif controller:
        certainty.forget_refused(view, submission, controller)
    return earlier, True


def _has_audited_rule(view: ClusterView, pod: PodRecord) -> bool:
    return any(rule.audited for rule in rules_for(view, pod))


def _reserve(
    view: ClusterView,
    submission: Submission,
    controller: ControllerRecord | None,
    token: str,
    decision: Decision,
    audited: Decision | None,
    cost: int | None,
) -> None:
    if not _needs_reserving(view, submission.record, controller, decision):
        return
    pod = replace(
        submission.record,
        uid="",
        wait=None,
        pin=decision.labels,
        audited_pin=audited.labels if audited else (),
        deletion_cost=cost,
    )
    in_doubt = controller is not None and controller.refused
    view.reservations.add(
        token, Reservation(pod, submission.creator, view.clock()), in_doubt=in_doubt
    )


def _needs_reserving(
    view: ClusterView, pod: PodRecord, controller: ControllerRecord | None, decision: Decision
) -> bool:
    """An unpinned pod is reserved too where the next decision needs to know that it is coming."""
    if pod.name and decision.reason is not Reason.BEHIND:
        namesake = view.pods.get(pod.namespace, pod.name)
        if namesake and not namesake.terminating:
            return False  # With its name taken, the API server is about to refuse it.
    is_needed = decision.labels or controller or decision.reason in _PINNED_LATER
    return bool(is_needed) and not view.reservations.is_full()


def _is_unchanged(pod: PodRecord, reserved: PodRecord) -> bool:
    return (pod.identity, pod.demand, pod.placement, pod.pin, pod.claims, pod.node) == (
        reserved.identity,
        reserved.demand,
        reserved.placement,
        reserved.pin,
        reserved.claims,
        "",
    )
