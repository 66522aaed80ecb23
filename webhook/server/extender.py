"""The scheduler's three questions, and the API server's check on each binding.

Each handler goes from request body to response body. Whenever Ballast is not sure, it answers so
that the scheduler does what it would have done alone.
"""

import logging
from collections.abc import Mapping
from enum import StrEnum
from itertools import repeat

import msgspec
import numpy as np
from prometheus_client import Counter

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, Object, Pod
from webhook.api.probe import PROBE_ANNOTATION, PROBE_ANSWER
from webhook.api.settings import Mode, Settings
from webhook.capacity import guard, scores
from webhook.capacity.filter import causes, closed_to
from webhook.capacity.preemption import futile
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.kinds import FOR_CAPACITY
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.cluster.reserve_pods import is_reserve
from webhook.cluster.view import ClusterView
from webhook.scheduling.resources import BoundKind
from webhook.server import review
from webhook.server.cluster_api import cluster_report
from webhook.server.extender_wire import ExtenderArgs, Preemption, priorities

log = logging.getLogger(__name__)

FILTERED = Counter(
    "ballast_filter_total",
    "Calls to /filter, by whether all, some or none of the nodes passed.",
    ["result"],
)
BINDINGS = Counter(
    "ballast_bindings_total",
    "Bindings checked against the CapacityPolicies, not counting dry runs.",
    ["outcome"],
)
PREEMPTIONS_DROPPED = Counter(
    "ballast_preemption_nodes_dropped_total",
    "Nodes that Ballast ruled out for a preemption, because a CapacityPolicy would "
    "still refuse the pod there.",
)
ABSTAINED = Counter(
    "ballast_extender_abstained_total",
    "Extender calls on which Ballast left the decision to the scheduler.",
    ["route", "reason"],
)


class Abstention(StrEnum):
    STALE = "StaleCache"
    UNREADABLE = "UnreadableObject"


class _BindingTarget(Fields):
    name: str


class _BindingObject(Object):
    target: _BindingTarget | None = None


_decode_pod = msgspec.json.Decoder(Pod).decode
_decode_binding = msgspec.json.Decoder(_BindingObject).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, InvalidInput)

_ALL, _SOME, _NONE = (FILTERED.labels(result) for result in ("AllNodes", "SomeNodes", "NoNode"))
_OUTCOMES = {outcome: BINDINGS.labels(outcome) for outcome in guard.BindingOutcome}


class Extender:
    def __init__(self, live: LiveView, settings: Settings) -> None:
        self._live, self._settings = live, settings
        with live as view:
            view.capacity_policies.obey(settings.mode)

    def filter(self, body: bytes) -> bytes:
        offer = ExtenderArgs(body)
        pod = self._read("/filter", offer.pod)
        if pod and PROBE_ANNOTATION in (pod.metadata.annotations or ()):
            return offer.filtered((), {}, dict.fromkeys(offer.names, PROBE_ANSWER))
        with self._live as view:
            record = self._record(view, "/filter", pod)
            if record is None:
                return offer.pass_all()
            now = view.clock()
            view.bindings.expire(now)
            view.bindings.note_filtered(record, now)
            closed = closed_to(view, record)
            if self._settings.mode is Mode.ENFORCE and closed.any():
                return self._refuse(view, offer, record, closed)
        _ALL.inc()
        return offer.pass_all()

    def prioritize(self, body: bytes) -> bytes:
        offer = ExtenderArgs(body)
        with self._live as view:
            if offer.is_long and not scores.has_preferences(view):
                return priorities()
            record = self._record(view, "/prioritize", self._read("/prioritize", offer.pod))
            if record is None or self._settings.mode is not Mode.ENFORCE:
                return priorities()
            rows = _rows(view, offer)
            known = np.append(view.nodes.present, False)[rows]
            # A node not seen yet is new, so it has room, and is the worst place to pack.
            points = np.full(len(rows), 1 if scores.has_preferences(view) else scores.BEST)
            points[known] = scores.scores(view, record, rows[known])
        if not offer.is_long:
            return priorities(offer.names, points.tolist())
        points -= points.min()
        above = np.flatnonzero(points)
        return priorities(map(offer.names.__getitem__, above.tolist()), points[above].tolist())

    def preempt(self, body: bytes) -> bytes:
        preemption = Preemption(body)
        with self._live as view:
            record = self._record(view, "/preempt", self._read("/preempt", preemption.pod))
            dropped = futile(view, record, preemption.victims) if record else set()
        PREEMPTIONS_DROPPED.inc(len(dropped))
        return preemption.without(dropped)

    def validate_binding(self, body: bytes) -> bytes:
        asked = review.read_review(body)
        binding, dry_run = _binding_in(asked.request), bool(asked.request.dry_run)
        if binding is None:
            ABSTAINED.labels("/validate-binding", Abstention.UNREADABLE).inc()
            return review.admit(asked)
        with self._live as view:
            if not self._is_deciding(view, "/validate-binding"):
                return review.admit(asked)
            outcome, broken = guard.rule_on(
                view, binding, may_refuse=self._settings.binding_guard, dry_run=dry_run
            )
        if not dry_run:
            _OUTCOMES[outcome].inc()
        if broken is None:
            return review.admit(asked)
        fields = {"namespace": binding.namespace, "pod": binding.name, "node": binding.node}
        fields |= {"outcome": outcome, "rule": broken.rule, "resource": broken.resource}
        log.info("a binding breaks a CapacityPolicy", extra=fields)
        if outcome is guard.BindingOutcome.REFUSED:
            return review.deny(asked, f"{binding.node} filled up meanwhile: {broken.reason}")
        return review.admit(asked)

    def cluster_report(self, query: Mapping[str, str]) -> bytes:
        return cluster_report(self._live, self._settings, query)

    def _refuse(
        self, view: ClusterView, offer: ExtenderArgs, pod: PodRecord, closed: Mask
    ) -> bytes:
        rows = _rows(view, offer)
        refused = np.append(closed, False)[rows]
        if not refused.any():
            _ALL.inc()
            return offer.pass_all()
        passing = np.flatnonzero(~refused).tolist()
        (_SOME if passing else _NONE).inc()
        failed: dict[str, str] = {}
        unresolvable: dict[str, str] = {}
        # The scheduler shows reasons only when no node is left.
        if not (passing and offer.is_long):
            among = np.zeros_like(closed)
            among[rows[refused]] = True
            for bound, broken in causes(view, pod, among):
                names = map(view.nodes.names.__getitem__, np.flatnonzero(broken).tolist())
                # Preemption looks for victims by requests alone, and finds none where those fit.
                reasons = failed if bound.rule is BoundKind.REQUESTS else unresolvable
                reasons.update(dict.fromkeys(names, bound.reason))
            if not passing:
                view.bindings.refuse(pod, view.clock(), np.packbits(among).tobytes())
        return offer.filtered(passing, failed, unresolvable)

    def _read(self, route: str, raw: msgspec.Raw) -> Pod | None:
        try:
            return _decode_pod(raw)
        except _UNREADABLE:
            ABSTAINED.labels(route, Abstention.UNREADABLE).inc()
            return None

    def _record(self, view: ClusterView, route: str, pod: Pod | None) -> PodRecord | None:
        """The pod to decide about, or None where Ballast should not."""
        if pod is None or is_reserve(pod) or not self._is_deciding(view, route):
            return None
        try:
            return record_of(pod)
        except InvalidInput:
            ABSTAINED.labels(route, Abstention.UNREADABLE).inc()
            return None

    def _is_deciding(self, view: ClusterView, route: str) -> bool:
        if self._settings.mode is Mode.OFF:
            return False
        if not view.is_current(FOR_CAPACITY):
            ABSTAINED.labels(route, Abstention.STALE).inc()
            return False
        return True


def _rows(view: ClusterView, offer: ExtenderArgs) -> Counts:
    """Each offered node's row, or -1: the place of one value appended to a column."""
    names = offer.names
    return np.fromiter(map(view.nodes.row_of.get, names, repeat(-1)), np.int64, len(names))


def fail_open(route: str, body: bytes) -> bytes:
    """The answer that changes nothing."""
    match route.strip("/"):
        case "filter":
            return ExtenderArgs(body).pass_all()
        case "prioritize":
            ExtenderArgs(body)
            return priorities()
        case "preempt":
            return Preemption(body).without()
    return review.admit_unchanged(body)


def _binding_in(request: review.Request) -> guard.Binding | None:
    try:
        binding = _decode_binding(request.object)
    except _UNREADABLE:
        return None
    if binding.target is None or not binding.target.name:
        return None
    metadata = binding.metadata
    namespace, name = metadata.namespace or request.namespace, metadata.name or request.name
    return guard.Binding(namespace or "", name or "", metadata.uid, binding.target.name)
