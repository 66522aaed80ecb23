"""POST /mutate. Whatever goes wrong in here, the pod is admitted unchanged."""

import logging
import time

import msgspec
from prometheus_client import Counter, Histogram

from webhook.api.probe import PROBE_ANNOTATION, ProbeAnswer
from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.server import review
from webhook.server.questions import Questions, failure
from webhook.spread.admission import Admission, Admitter, Creation, NotYet
from webhook.spread.decisions import Abstain, Reason
from webhook.spread.submission import Submission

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
    "Time spent waiting for the watch, by the admissions that had to.",
    buckets=(0.005, 0.025, 0.1, 0.25, 0.5, 1),
)

# How long a pod may wait for the watch. A follower gives the leader a second to answer.
PATIENCE = 0.7
_POLL = 0.002

_PINNED = {Reason.LEAST_LOADED, Reason.VOLUME, Reason.DEMANDED, Reason.KEPT}
_FAILURES = {Reason.STALE, Reason.UNREADABLE, Reason.ERROR, Reason.OVERLOADED}


def _outcome(reason: Reason) -> str:
    return "pinned" if reason in _PINNED else "failed_open" if reason in _FAILURES else "unpinned"


# Bound once, which also exports each series from the start, so that an alert sees its first rise.
_COUNTS = {reason: ADMISSIONS.labels(_outcome(reason), reason) for reason in Reason}
_PROBE_PATH = "/metadata/annotations/" + PROBE_ANNOTATION.replace("/", "~1")


class Mutator:
    def __init__(self, live: LiveView, settings: Settings, patience: float = PATIENCE) -> None:
        self._live = live
        self._settings = settings
        self._questions = Questions(settings.mode)
        self._admitter = Admitter(settings)
        self._patience = patience

    def handle(self, body: bytes) -> bytes:
        """Raises only for a body that is not an AdmissionReview."""
        uid, question = self._questions.read(body)
        pod = question.pod
        if question.is_probe:
            return review.allow(question.api_version, uid, self._probe_patch())
        if not isinstance(pod, Submission):
            admission = _unchanged(pod)
        else:
            try:
                admission = self._once_current(Creation(pod, self._live.clock(), question.dry_run))
            except Exception as error:
                admission = _unchanged(failure(error, uid))

        _COUNTS[admission.decision.reason].inc()
        if admission.audited:
            AUDITED.labels(_outcome(admission.audited.reason), admission.audited.reason).inc()
        if log.isEnabledFor(logging.DEBUG):
            fields = {"uid": uid, "namespace": question.namespace}
            log.debug("admitted: %s", admission.decision, extra=fields)
        return review.allow(question.api_version, uid, admission.patch)

    def _once_current(self, creation: Creation) -> Admission:
        """Decide, and again for as long as the watch is about to show something that matters."""
        waited = 0.0
        started = time.monotonic()
        while True:
            try:
                with self._live as view:
                    admission = self._admitter.admit(
                        view, creation, may_wait=waited < self._patience
                    )
                    self._live.put_off(admission.reserve)
            except NotYet:
                time.sleep(_POLL + waited / 16)
                waited = time.monotonic() - started
            else:
                if waited:
                    WAITS.observe(waited)
                return admission

    def _probe_patch(self) -> bytes:
        answer = ProbeAnswer(
            mode=self._settings.mode,
            schedulers=sorted(self._settings.schedulers),
            rebalance=self._settings.rebalance,
        )
        text = msgspec.json.encode(answer).decode()
        return msgspec.json.encode([{"op": "add", "path": _PROBE_PATH, "value": text}])


def _unchanged(reason: Reason) -> Admission:
    return Admission(Abstain(reason))
