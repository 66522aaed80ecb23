"""Admits one pod: decides, reserves its place, and says how to change it."""

import os
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api import annotations
from webhook.api.annotations import Pairs
from webhook.api.memo import Memo
from webhook.api.objects import Pod
from webhook.api.settings import Mode, Settings
from webhook.cluster import reservations
from webhook.cluster.placement import Placement
from webhook.cluster.pod_record import PodIdentity, PodRecord, record_of
from webhook.cluster.reservations import Reservation, Source, has_fixed_name, source_of
from webhook.cluster.view import ClusterView
from webhook.spread import doubts
from webhook.spread.choice import choose, out_of_scope, volumes_domain
from webhook.spread.costs import cost_of_new
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.patch import Patch, patch_for
from webhook.spread.rules import SpreadRule, rules_for

# Far beyond any real pod. They bound the work of one decision and the size of one reservation.
MAX_LABELS = 256
MAX_CONSTRAINTS = 16
# The API server refuses more than 256 KiB of annotations, and Ballast's take under 16 KiB.
MAX_ANNOTATION_BYTES = 240 << 10


class Admission(NamedTuple):
    decision: Decision
    patch: Patch
    audited: Decision | None = None  # What would have been decided without Audit mode.


class Admitter:
    """Hold the cluster's lock while calling it."""

    def __init__(self, view: ClusterView, settings: Settings) -> None:
        self._view = view
        self._settings = settings
        self._rules: Memo[tuple[PodIdentity, Placement], tuple[SpreadRule, ...]] = Memo(20_000)
        self._rules_epoch = -1
        prefix = os.urandom(6).hex()
        self._tokens = (f"{prefix}-{serial:x}" for serial in count())

    def admit(
        self, pod: Pod, dry_run: bool = False, *, wants_no_selector: bool = False
    ) -> Admission:
        """`wants_no_selector` is for a bare pod whose manifest holds its node selector empty."""
        view = self._view
        if _is_too_large(pod):
            return Admission(Abstain(Reason.TOO_LARGE), [])
        note = annotations.read_pin(pod)
        record = record_of(pod, note)
        source = source_of(record, pod.metadata.generate_name)
        view.reservations.expire(before=view.clock() - reservations.LIFETIME)

        # The token is in the ledger only between this pod's own admission and its arrival on the
        # watch. Any other pod that carries one is a copy, and is decided afresh.
        held = view.reservations.get(note.id) if note else None
        token = "dry-run" if dry_run else next(self._tokens)
        keep: Pairs = ()
        if note and held and held.source == source:
            if dry_run or _is_unchanged(record, held.pod):
                return Admission(Pin(record.pin, Reason.KEPT), [])
            token, keep = note.id, record.pin
            view.reservations.drop(token)

        skip = out_of_scope(view, record, self._settings)
        rules = () if skip else self._rules_for(record)
        if not rules:
            undo = note is not None and (skip is not Reason.HAS_NODE or bool(keep))
            patch = patch_for(pod, note, (), token, {}) if undo else []
            return Admission(Abstain(skip or Reason.NOTHING_TO_SPREAD), patch)

        if not dry_run:
            self._forget_attempts(record, source, pod.metadata.generate_name)
        decision, audited = self._decide(record, source, rules, keep)
        if wants_no_selector and isinstance(decision, Pin):
            decision = Abstain(Reason.BREAKS_REAPPLY)
        pin = decision.labels if isinstance(decision, Pin) else ()
        notes = {annotations.REASON: decision.reason.value}
        if audited:
            notes[annotations.AUDIT] = str(audited)
        cost = cost_of_new(view, record, rules, pin) if pin and self._sets_cost(record) else None
        if cost is not None:
            notes[annotations.DELETION_COST] = notes[annotations.OWN_DELETION_COST] = str(cost)
        patch = patch_for(pod, note, pin, token, notes)

        # A pod left to the scheduler keeps the group unsettled until the watch shows it bound.
        is_loose = decision.reason is Reason.UNSETTLED and bool(patch)
        if (pin or is_loose) and not dry_run and not self._exists(record):
            reserved = replace(record, uid="", pin=pin, wait=None, deletion_cost=cost)
            view.reservations.add(token, Reservation(reserved, source, view.clock()))
        return Admission(decision, patch, audited)

    def _decide(
        self, pod: PodRecord, source: Source, rules: tuple[SpreadRule, ...], keep: Pairs
    ) -> tuple[Decision, Decision | None]:
        view, settings = self._view, self._settings
        audited = None
        if settings.mode is Mode.AUDIT or any(rule.audited for rule in rules):
            audited = choose(view, pod, rules, settings)
            rules = tuple(rule for rule in rules if not rule.audited)
            if settings.mode is Mode.AUDIT or not rules:
                return Abstain(Reason.AUDITED), audited
        decision = choose(view, pod, rules, settings, keep)
        if isinstance(decision, Abstain):
            return decision, audited
        if len(view.reservations) >= reservations.LIMIT:
            return Abstain(Reason.OVERLOADED), audited
        # A volume decides the domain whatever the counts are, and only a pin gets past maxSkew.
        certain = decision.reason is Reason.VOLUME
        doubt = None if certain else doubts.doubt(view, pod, source, rules, settings)
        if doubt:
            return volumes_domain(view, pod, rules) or Abstain(doubt), audited
        return decision, audited

    def _rules_for(self, pod: PodRecord) -> tuple[SpreadRule, ...]:
        if self._rules_epoch != self._view.policy_epoch:
            self._rules_epoch = self._view.policy_epoch
            self._rules.clear()
        key = pod.identity, pod.placement
        rules = self._rules.get(key)
        return self._rules.keep(key, rules_for(self._view, pod)) if rules is None else rules

    def _forget_attempts(self, pod: PodRecord, source: Source, generate_name: str) -> None:
        if has_fixed_name(pod, generate_name):
            for token in list(self._view.reservations.of(source)):
                self._view.reservations.drop(token)
        else:
            doubts.forget_refused(self._view, pod, source)

    def _exists(self, pod: PodRecord) -> bool:
        """Whether the pod's name is taken, so that the API server is about to refuse it."""
        namesake = self._view.pods.get(pod.namespace, pod.name)
        return namesake is not None and not namesake.terminating

    def _sets_cost(self, pod: PodRecord) -> bool:
        owner = pod.identity.owner
        wanted = self._settings.deletion_costs and pod.foreign_cost is None
        return wanted and owner is not None and owner.reads_deletion_cost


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
