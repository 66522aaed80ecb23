"""What a review asks of /mutate. The reviews of one template's replicas are read only once."""

import logging
import re

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.memo import Memo
from webhook.api.objects import Pod
from webhook.api.probe import PROBE_ANNOTATION
from webhook.api.settings import Mode
from webhook.server.limits import SMALL_BODY
from webhook.server.review import Request, read_review
from webhook.spread.decisions import Reason
from webhook.spread.submission import Submission, submission_of

log = logging.getLogger(__name__)

# Replicas reach a webhook with no name. Their reviews differ only in their own uid, in the time in
# the pod's managedFields, and in what the volume of its service account token is called.
_UID = re.compile(rb'"request": ?\{"uid": ?"([\w-]+)"')
_BLANKS = (
    re.compile(rb'"time":"([\w:-]{20})","fieldsType":"FieldsV1","fieldsV1":\{'),
    re.compile(  # A search is quickest when it starts with a rare letter.
        rb'kube-api-access-(?<=name":"kube-api-access-)(\w{5})","(?:projected":\{|readOnly":true)'
    ),
)
_PREFIX = re.compile(rb'"generateName": ?"[^"]*')
_REMEMBERED = 1 << 20  # In bytes of JSON: some 200 workloads that create pods at one time.

_PROBE_KEY = PROBE_ANNOTATION.encode()  # Spares other dry runs a second decoding.
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, InvalidInput)
_decode_pod = msgspec.json.Decoder(Pod).decode


class PodQuestion(msgspec.Struct, frozen=True, gc=False):
    api_version: str
    namespace: str | None
    pod: Submission | Reason  # Or why there is nothing to decide about.
    dry_run: bool
    is_probe: bool  # `ballast doctor` is asking how Ballast is set up.


class _Precedent:
    """A review that has been read, as the pieces of its text that a sibling's will have too."""

    __slots__ = ("_pieces", "_starts", "question")

    def __init__(self, text: bytes, question: PodQuestion) -> None:
        blanks = sorted(found.span(1) for each in _BLANKS for found in each.finditer(text))
        self._starts = [0] + [end for _, end in blanks]
        ends = [start for start, _ in blanks] + [len(text)]
        self._pieces = [text[start:end] for start, end in zip(self._starts, ends, strict=True)]
        self.question = question

    def covers(self, text: bytes) -> bool:
        return all(map(text.startswith, self._pieces, self._starts))


class Questions:
    def __init__(self, mode: Mode = Mode.ENFORCE) -> None:
        self._is_off = mode is Mode.OFF
        # By length, and by the text up to the pod's generateName, which includes its namespace.
        self._precedents: Memo[tuple[int, bytes], _Precedent] = Memo(_REMEMBERED)

    def read(self, body: bytes) -> tuple[str, PodQuestion]:
        """A review's uid and question. Raises only for a body that is not an AdmissionReview."""
        if len(body) > SMALL_BODY or not (own := _UID.search(body)):
            return self._decode(body)
        text = body[: own.start(1)] + body[own.end(1) :]
        if not (prefix := _PREFIX.search(text)):
            return self._decode(body)
        key = len(text), text[: prefix.end()]
        if (known := self._precedents.get(key)) and known.covers(text):
            return own[1].decode(), known.question
        uid, question = self._decode(body)
        pod = question.pod
        is_replica = isinstance(pod, Submission) and not (pod.record.name or pod.note)
        if is_replica and uid == own[1].decode():
            self._precedents.keep(key, _Precedent(text, question), max(len(body), 4000))
        return uid, question

    def _decode(self, body: bytes) -> tuple[str, PodQuestion]:
        review = read_review(body)
        request, dry_run = review.request, bool(review.request.dry_run)
        is_probe = dry_run and _PROBE_KEY in body and _is_probe(request)
        pod = Reason.OFF if self._is_off else _pod_in(request)
        question = PodQuestion(review.api_version, request.namespace, pod, dry_run, is_probe)
        return request.uid, question


def failure(error: Exception, uid: str) -> Reason:
    """Log why a pod is admitted unchanged."""
    if isinstance(error, _UNREADABLE):
        log.warning("cannot read the pod: %s", error, extra={"uid": uid})
        return Reason.UNREADABLE
    log.error("cannot decide", exc_info=error, extra={"uid": uid})
    return Reason.ERROR


def _pod_in(request: Request) -> Submission | Reason:
    # A pod's spec is immutable, so a patch to anything but a creation would be refused.
    is_pod = request.kind is None or request.kind.kind == "Pod"
    if request.operation != "CREATE" or request.sub_resource or not is_pod:
        return Reason.UNREADABLE
    try:
        return submission_of(request.object, request.namespace)
    except Exception as error:
        return failure(error, request.uid)


def _is_probe(request: Request) -> bool:
    try:
        return PROBE_ANNOTATION in (_decode_pod(request.object).metadata.annotations or ())
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
