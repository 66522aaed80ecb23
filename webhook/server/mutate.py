"""POST /mutate. Whatever goes wrong in here, the pod is admitted unchanged."""

import logging
import time

import msgspec
from prometheus_client import Counter, Histogram

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object
from webhook.api.probe import PROBE_ANNOTATION, ProbeAnswer
from webhook.api.settings import Mode, Settings
from webhook.cluster.live import LiveView
from webhook.server import review
from webhook.server.new_workloads import NewWorkloads
from webhook.spread.admission import Admission, Admitter, Creation, NotYet
from webhook.spread.decisions import Abstain, Reason
from webhook.spread.submission import submission_of

log = logging.getLogger(__name__)

ADMISSIONS = Counter(
    "ballast_admissions_total",
    "Pods admitted, by outcome (pinned, unpinned, failed_open) and reason. Dry runs count too.",
    ["outcome", "reason"],
)
AUDITED = Counter(
    "ballast_audited_admissions_total",
    "What Audit mode would have decided, by outcome and reason.",
    ["outcome", "reason"],
)
WAITS = Histogram(
    "ballast_admission_wait_seconds",
    "How long an admission waited for Ballast's watch to catch up, if it had to wait.",
    buckets=(0.005, 0.025, 0.1, 0.25, 0.5, 1),
)

# How long a pod may wait for the watch. A follower gives the leader a second to answer.
PATIENCE = 0.7
_POLL = 0.002

_PINNED = {Reason.LEAST_LOADED, Reason.VOLUME, Reason.NEW_NODE, Reason.DEMANDED, Reason.KEPT}
_FAILURES = {Reason.STALE, Reason.UNREADABLE, Reason.ERROR, Reason.OVERLOADED}


def _outcome(reason: Reason) -> str:
    return "pinned" if reason in _PINNED else "failed_open" if reason in _FAILURES else "unpinned"


# Binding the labels here exports each series from the start, so that an alert sees the first rise
# of a counter.
_COUNTS = {reason: ADMISSIONS.labels(_outcome(reason), reason) for reason in Reason}
_PROBE_PATH = "/metadata/annotations/" + PROBE_ANNOTATION.replace("/", "~1")


class Mutator:
    def __init__(self, live: LiveView, settings: Settings, patience: float = PATIENCE) -> None:
        self._live = live
        self._settings = settings
        self._admitter = Admitter(settings)
        self._patience = patience
        self.new_workloads = NewWorkloads()

    def handle(self, body: bytes) -> bytes:
        """Raises only for a body that is not an AdmissionReview."""
        received = review.read_review(body)
        request = received.request
        if request.dry_run and _is_probe(request):
            return review.allow(received.api_version, request.uid, self._probe_patch())
        try:
            admission = self._admit(request)
        except (msgspec.DecodeError, UnicodeDecodeError, InvalidInput) as error:
            log.warning("cannot read the pod: %s", error, extra={"uid": request.uid})
            admission = _unchanged(Reason.UNREADABLE)
        except Exception:
            log.exception("cannot decide", extra={"uid": request.uid})
            admission = _unchanged(Reason.ERROR)

        _COUNTS[admission.decision.reason].inc()
        if admission.audited:
            AUDITED.labels(_outcome(admission.audited.reason), admission.audited.reason).inc()
        if log.isEnabledFor(logging.DEBUG):
            fields = {"uid": request.uid, "namespace": request.namespace}
            log.debug("admitted: %s", admission.decision, extra=fields)
        return review.allow(received.api_version, request.uid, admission.patch)

    def _admit(self, request: review.Request) -> Admission:
        if self._settings.mode is Mode.OFF:
            return _unchanged(Reason.OFF)
        # A pod's spec is immutable, so a patch to anything but a creation would be refused.
        is_pod = request.kind is None or request.kind.kind == "Pod"
        if request.operation != "CREATE" or request.sub_resource or not is_pod:
            return _unchanged(Reason.UNREADABLE)
        submission = submission_of(request.object, request.namespace)
        if isinstance(submission, Reason):
            return _unchanged(submission)
        return self._once_current(Creation(submission, self._live.clock(), bool(request.dry_run)))

    def _once_current(self, creation: Creation) -> Admission:
        """Decide on the pod. While the watch is about to show something that matters, wait and
        decide again.
        """
        waited = 0.0
        started = time.monotonic()
        while True:
            try:
                with self._live as view:
                    admission = self._admitter.admit(
                        view, creation, may_wait=waited < self._patience
                    )
                if waited < self._patience and self._awaits_policy(creation, admission):
                    raise NotYet
            except NotYet:
                time.sleep(_POLL + waited / 16)
                waited = time.monotonic() - started
            else:
                if waited:
                    WAITS.observe(waited)
                return admission

    def _awaits_policy(self, creation: Creation, admission: Admission) -> bool:
        """Whether a policy for the pod may be about to arrive.

        A pod with nothing to spread has no reservation, so it is safe to decide on that pod again.
        """
        pod = creation.submission.record
        return (
            admission.decision.reason is Reason.NOTHING_TO_SPREAD
            and pod.identity.owner is not None
            and self.new_workloads.may_get_a_policy(pod.namespace)
        )

    def _probe_patch(self) -> bytes:
        answer = ProbeAnswer(
            mode=self._settings.mode,
            schedulers=sorted(self._settings.schedulers),
            rebalance=self._settings.rebalance,
            surge_evictions=self._settings.surge_evictions,
        )
        text = msgspec.json.encode(answer).decode()
        return msgspec.json.encode([{"op": "add", "path": _PROBE_PATH, "value": text}])


def _is_probe(request: review.Request) -> bool:
    """Whether `ballast doctor` is asking how Ballast is set up."""
    try:
        notes = msgspec.json.decode(request.object, type=Object).metadata.annotations
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return PROBE_ANNOTATION in (notes or ())


def _unchanged(reason: Reason) -> Admission:
    return Admission(Abstain(reason))
