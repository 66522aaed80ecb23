"""Admits one pod: decides, checks the counts, reserves its place, and says how to change it."""

import os
from itertools import count

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from webhook.api import annotations
from webhook.api.annotations import Pairs
from webhook.api.objects import Pod
from webhook.api.settings import Mode, Settings
from webhook.cluster import reservations
from webhook.cluster.controllers import kind_of
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.cluster.reservations import Creator, Reservation, creator_of, has_fixed_name
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, volumes
from webhook.spread import certainty
from webhook.spread.costs import cost_of_new
from webhook.spread.deciding import decide, volumes_domain
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.patch import Patch, patch_for
from webhook.spread.rebalancing.steering import planned_pin
from webhook.spread.rules import rules_for

# Far beyond any real pod. They bound the work of one decision and the size of one reservation.
MAX_LABELS = 256
MAX_CONSTRAINTS = 16
# The API server refuses more than 256 KiB of annotations, and Ballast's take under 16 KiB.
MAX_ANNOTATION_BYTES = 240 << 10

_BUFFER_PREFIX = "fake-pod-"  # Of the pods that Cluster Autoscaler sends in a dry run.
_PINNED_LATER = frozenset({Reason.UNSETTLED, Reason.BEHIND, Reason.UNCONFIRMED, Reason.AUDITED})


class Creation(Struct, frozen=True, gc=False):
    """A request to create a pod."""

    pod: Pod
    arrived: float
    dry_run: bool = False
    wants_no_selector: bool = False  # A bare pod whose manifest holds its node selector empty.


class Admission(Struct, frozen=True, gc=False):
    decision: Decision
    patch: Patch
    audited: Decision | None = None  # What would have been decided without Audit mode.


class NotYet(Exception):
    """The watch is about to show something that the decision needs. Nothing has been reserved."""


class Admitter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        prefix = os.urandom(6).hex()
        self._tokens = (f"{prefix}-{serial:x}" for serial in count())
        self._gave_up_at = -1  # The count of controllers when a wait for one last ran out.

    def admit(self, view: ClusterView, creation: Creation, *, may_wait: bool) -> Admission:
        """Raises NotYet only if `may_wait`."""
        pod, dry_run = creation.pod, creation.dry_run
        if _is_too_large(pod):
            return Admission(Abstain(Reason.TOO_LARGE), [])
        note = annotations.read_pin(pod)
        record = record_of(pod, note)
        creator = creator_of(record, pod.metadata.generate_name)

        # The token is in the ledger only between this pod's own admission and its arrival on the
        # watch. Any other pod that carries one is a copy, and is decided afresh.
        held = view.reservations.get(note.id) if note else None
        token = "dry-run" if dry_run else next(self._tokens)
        keep: Pairs = ()
        is_second_call = held is not None and held.creator == creator
        if note and held and is_second_call:
            if dry_run or _is_unchanged(record, held.pod):
                return Admission(Pin(record.pin, Reason.KEPT), [])
            token, keep, may_wait = note.id, record.pin, False
            view.reservations.drop(token)
        elif not dry_run:
            keep, is_first_call = _forget_attempts(view, record, creator, pod)
            may_wait &= is_first_call
            self._await_owner(view, record, may_wait)

        new = record.replacement() if record.pin and not record.node else record
        decision, audited = self._decide(view, new, creation, keep, may_wait and not dry_run)
        is_attempt = decision.labels and not (dry_run or is_second_call)
        if is_attempt and (_is_trial(pod) or not view.refusals.try_pin(record, view.clock())):
            decision = Abstain(Reason.FAILING, decision.rules, decision.stats)
        if not (decision.rules or audited):
            undo = note is not None and (decision.reason is not Reason.HAS_NODE or is_second_call)
            return Admission(decision, patch_for(pod, note, (), token, {}) if undo else [])

        notes = {annotations.REASON: decision.reason.value}
        if audited:
            notes[annotations.AUDIT] = str(audited)
        cost = cost_of_new(view, record, decision) if self._sets_cost(record) else None
        if cost is not None:
            notes[annotations.DELETION_COST] = notes[annotations.OWN_DELETION_COST] = str(cost)
        if not dry_run:
            would_pin = audited.labels if audited else ()
            reserved = replace(
                record,
                uid="",
                wait=None,
                pin=decision.labels,
                audited_pin=would_pin,
                deletion_cost=cost,
            )
            _reserve(view, token, Reservation(reserved, creator, view.clock()), decision.reason)
        return Admission(decision, patch_for(pod, note, decision.labels, token, notes), audited)

    def _decide(
        self, view: ClusterView, pod: PodRecord, creation: Creation, keep: Pairs, may_wait: bool
    ) -> tuple[Decision, Decision | None]:
        """The decision, and the one that Audit mode only records."""
        if creation.dry_run and creation.pod.metadata.generate_name == _BUFFER_PREFIX:
            return Abstain(Reason.BUFFER), None
        audited, is_audit = None, self._settings.mode is Mode.AUDIT
        has_audited_rule = view.spread_policies.by_name and any(
            rule.audited for rule in rules_for(view, pod)
        )
        if is_audit or has_audited_rule:
            preview = decide(view, pod, self._settings, preview=True)
            if not preview.rules:
                return preview, None
            audited = self._checked(view, pod, creation, preview, may_wait)
            if is_audit:
                return Abstain(Reason.AUDITED), audited
        if view.pods.released and not keep:
            keep = planned_pin(view, pod)
        decision = decide(view, pod, self._settings, keep=keep)
        return self._checked(view, pod, creation, decision, may_wait), audited

    def _checked(
        self,
        view: ClusterView,
        pod: PodRecord,
        creation: Creation,
        decision: Decision,
        may_wait: bool,
    ) -> Decision:
        """The decision, or the lack of a pin where its counts cannot be trusted."""
        rules, stats = decision.rules, decision.stats
        if may_wait and rules and pod.claims and volumes.is_unseen(view, pod):
            raise NotYet  # A StatefulSet creates its claims a moment before their pod.
        if decision.labels and creation.wants_no_selector:
            return Abstain(Reason.BREAKS_REAPPLY, rules, stats)
        if decision.labels and len(view.reservations) >= reservations.LIMIT:
            return Abstain(Reason.OVERLOADED, rules, stats)
        # A volume decides the domain whatever the counts are, and only a pin gets past maxSkew.
        if stats is None or decision.reason is Reason.VOLUME:
            return decision

        reason = None
        if decision.labels:
            creator = creator_of(pod, creation.pod.metadata.generate_name)
            reason = certainty.why_leave_to_scheduler(view, pod, creator, stats, self._settings)
        if reason is None and not creation.dry_run:
            if certainty.is_behind(view, pod):
                reason = Reason.BEHIND
            elif decision.labels and certainty.rests_on_a_guess(view, pod, decision):
                reason = Reason.UNCONFIRMED
            if may_wait and (reason or _is_crowded_by_guesses(view, pod, creation, decision)):
                raise NotYet
            is_kept = any(rule.kept_by_scheduler for rule in stats.rules) if reason else False
            if reason and not is_kept and any(rule.is_policys_own for rule in stats.rules):
                return decision  # Unpinned, the pod would be held to nothing at all.
        if reason is None or not decision.labels:
            return decision
        return volumes_domain(evaluate(view, pod), rules, stats) or Abstain(reason, rules, stats)

    def _await_owner(self, view: ClusterView, pod: PodRecord, may_wait: bool) -> None:
        """A new controller's first pod races its watch, and any policy that was applied with it."""
        owner = pod.identity.owner
        if owner is None or view.controllers.get(pod.namespace, owner):
            return
        kind = kind_of(owner)
        is_expected = kind is not None and kind not in view.stale
        # After one wait in vain there is no other, until the watch shows that it is alive.
        is_alive = view.controllers.additions != self._gave_up_at
        if is_expected and is_alive and not view.pods.size_of(pod.namespace, owner):
            if may_wait:
                raise NotYet
            self._gave_up_at = view.controllers.additions

    def _sets_cost(self, pod: PodRecord) -> bool:
        owner = pod.identity.owner
        wanted = self._settings.deletion_costs and pod.foreign_cost is None
        return wanted and owner is not None and owner.reads_deletion_cost


def _forget_attempts(
    view: ClusterView, record: PodRecord, creator: Creator, pod: Pod
) -> tuple[Pairs, bool]:
    """Drop what earlier calls reserved for this very pod, or in vain.

    Returns the pin of an earlier attempt, and whether this is the first call for this attempt.
    """
    reservations, earlier = view.reservations, Pairs()
    if not (held := reservations.of(creator)):
        return (), True
    if has_fixed_name(record, pod.metadata.generate_name):
        for token, reservation in list(held.items()):
            reservations.drop(token)
            earlier = reservation.pod.pin
    elif annotations.REASON in (pod.metadata.annotations or ()) and not record.pin:
        reservations.drop(reservations.unpinned_like(record, creator))
        return (), False
    else:
        certainty.forget_refused(view, record, creator)
    return earlier, True


def _is_trial(pod: Pod) -> bool:
    """Whether an earlier call left this very pod unpinned, to see if it would still be refused."""
    return (pod.metadata.annotations or {}).get(annotations.REASON) == Reason.FAILING


def _is_crowded_by_guesses(
    view: ClusterView, pod: PodRecord, creation: Creation, decision: Decision
) -> bool:
    """Whether some cell may be full only of other workloads' pods that will never exist."""
    assert decision.stats is not None
    is_roomy = np.count_nonzero(decision.stats.fits) == decision.stats.layout.size
    return not is_roomy and view.reservations.others_hold_room(pod, creation.arrived)


def _reserve(view: ClusterView, token: str, reservation: Reservation, reason: Reason) -> None:
    """An unpinned pod is reserved too where the next decision needs to know that it is coming."""
    pod = reservation.pod
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    is_needed = pod.pin or controller or reason in _PINNED_LATER
    # With its name taken, the API server is about to refuse it.
    namesake = view.pods.get(pod.namespace, pod.name) if reason is not Reason.BEHIND else None
    has_space = len(view.reservations) < reservations.LIMIT
    if is_needed and has_space and (namesake is None or namesake.terminating):
        view.reservations.add(token, reservation, in_doubt=bool(controller and controller.refused))


def _is_unchanged(pod: PodRecord, reserved: PodRecord) -> bool:
    return (pod.identity, pod.demand, pod.placement, pod.pin, pod.claims, pod.node) == (
        reserved.identity,
        reserved.demand,
        reserved.placement,
        reserved.pin,
        reserved.claims,
        "",
    )


def _is_too_large(pod: Pod) -> bool:
    notes = (pod.metadata.annotations or {}).items()
    return (
        len(pod.metadata.labels or ()) > MAX_LABELS
        or len(pod.spec.topology_spread_constraints or ()) > MAX_CONSTRAINTS
        or sum([len(key) + len(value.encode()) for key, value in notes]) > MAX_ANNOTATION_BYTES
    )
