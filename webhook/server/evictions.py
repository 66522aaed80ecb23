"""POST /validate-eviction. Whatever goes wrong in here, the eviction gets the stock answer."""

import logging
from collections.abc import Callable
from http import HTTPStatus

import msgspec
from prometheus_client import Counter

from webhook.api.objects import Fields, Object
from webhook.api.probe import PROBE_ANNOTATION, PROBE_ANSWER
from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.server import review
from webhook.spread.drains import holding
from webhook.spread.drains.holding import Answer, Eviction
from webhook.spread.drains.verdicts import EvictionReason, Verdict

log = logging.getLogger(__name__)

EVICTIONS = Counter(
    "ballast_evictions_total",
    "Evictions answered, by outcome (held, passed) and reason. Each retry counts.",
    ["outcome", "reason"],
)
_COUNTS = {
    reason: EVICTIONS.labels("held" if reason.holds else "passed", reason)
    for reason in EvictionReason
}

Decide = Callable[[LiveView, Eviction, Settings], Answer]


class _Preconditions(Fields):
    uid: str | None = None
    resource_version: str | None = None


class _DeleteOptions(Fields):
    dry_run: tuple[str, ...] | None = None
    grace_period_seconds: int | None = None
    preconditions: _Preconditions | None = None


class _Eviction(Object):
    delete_options: _DeleteOptions | None = None


_decode = msgspec.json.Decoder(_Eviction).decode


class EvictionGuard:
    """Both methods raise only for a body that is not an AdmissionReview."""

    def __init__(self, live: LiveView, settings: Settings) -> None:
        self._live, self._settings = live, settings

    def handle(self, body: bytes) -> bytes:
        return self._reply(review.read_review(body), holding.answer)

    def handle_without_a_leader(self, body: bytes) -> bytes:
        asked = review.read_review(body)
        try:
            return self._reply(asked, holding.answer_without_a_leader)
        except Exception:  # It is also the answer to a bug, which may strike again.
            return review.admit(asked)

    def _reply(self, asked: review.Review, decide: Decide) -> bytes:
        request = asked.request
        sent = _read(request)
        if sent and self._settings.holds_evictions and _is_probe(request, sent):
            return review.deny(asked, PROBE_ANSWER)
        eviction = self._eviction_in(request, sent)
        if isinstance(eviction, EvictionReason):
            answer = Answer(Verdict(eviction))
        else:
            answer = decide(self._live, eviction, self._settings)
        _COUNTS[answer.verdict.reason].inc()
        if log.isEnabledFor(logging.DEBUG):
            fields = {"namespace": request.namespace, "pod": request.name}
            log.debug("eviction: %s", answer.verdict, extra=fields)
        if not answer.refusal:
            return review.admit(asked)
        # Every drainer tries again after a 429. With any other code, kubectl gives up at once.
        return review.deny(asked, answer.refusal, HTTPStatus.TOO_MANY_REQUESTS)

    def _eviction_in(
        self, request: review.Request, sent: _Eviction | None
    ) -> Eviction | EvictionReason:
        if not self._settings.holds_evictions:
            return EvictionReason.OFF
        if sent is None:
            return EvictionReason.UNREADABLE
        if _is_dry_run(request, sent):
            return EvictionReason.DRY_RUN
        options = sent.delete_options or _DeleteOptions()
        wanted = options.preconditions or _Preconditions()
        if wanted.resource_version:  # A move changes the pod, so every retry would be a conflict.
            return EvictionReason.PRECONDITION
        namespace = request.namespace or sent.metadata.namespace
        name = request.name or sent.metadata.name
        return Eviction(namespace, name, wanted.uid or None, options.grace_period_seconds)


def _read(request: review.Request) -> _Eviction | None:
    is_eviction = request.kind is None or request.kind.kind == "Eviction"
    if request.operation != "CREATE" or not is_eviction:
        return None
    try:
        return _decode(request.object)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _is_probe(request: review.Request, sent: _Eviction) -> bool:
    """Whether `ballast doctor` is asking if evictions reach a Ballast that would hold them."""
    return PROBE_ANNOTATION in (sent.metadata.annotations or ()) and _is_dry_run(request, sent)


def _is_dry_run(request: review.Request, sent: _Eviction) -> bool:
    """`kubectl drain --dry-run=server` says so only in the Eviction itself."""
    return bool(request.dry_run or (sent.delete_options and sent.delete_options.dry_run))
