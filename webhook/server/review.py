"""The AdmissionReview wire format, which both webhooks speak."""

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields
from webhook.server.limits import REVIEW, check_shape

_API_VERSIONS = ("admission.k8s.io/v1", "admission.k8s.io/v1beta1")


class _GroupResource(Fields):
    group: str = ""
    resource: str = ""
    kind: str = ""


class Request(Fields):
    uid: str
    operation: str = ""
    kind: _GroupResource | None = None
    resource: _GroupResource | None = None
    sub_resource: str | None = None
    namespace: str | None = None
    name: str | None = None
    dry_run: bool | None = None
    # The object is left undecoded here, so that a review whose object makes no sense can still be
    # read and admitted.
    object: msgspec.Raw = msgspec.Raw(b"null")


class Review(Fields):
    request: Request
    api_version: str = _API_VERSIONS[0]


class _AdmissionResponse(Fields):
    uid: str
    allowed: bool
    patch_type: str | None = None
    patch: bytes | None = None  # Bytes are encoded as base64, as the API wants.
    status: dict[str, object] | None = None


class _AnsweredReview(Fields):
    api_version: str
    kind: str
    response: _AdmissionResponse


_decode = msgspec.json.Decoder(Review).decode
_encode = msgspec.json.Encoder().encode


def read_review(body: bytes) -> Review:
    check_shape(body, REVIEW)
    try:
        review = _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"the body is not an AdmissionReview: {error}") from None
    if review.api_version not in _API_VERSIONS or not review.request.uid:
        raise InvalidInput(f"an AdmissionReview needs apiVersion {_API_VERSIONS[0]} and a uid")
    return review


def allow(api_version: str, uid: str, patch: bytes = b"") -> bytes:
    response = _AdmissionResponse(uid, True, "JSONPatch" if patch else None, patch or None)
    return _encode(_AnsweredReview(api_version, "AdmissionReview", response))


def admit(review: Review) -> bytes:
    return allow(review.api_version, review.request.uid)


def deny(review: Review, message: str, code: int = 403) -> bytes:
    response = _AdmissionResponse(
        review.request.uid, False, status={"code": code, "message": message}
    )
    return _encode(_AnsweredReview(review.api_version, "AdmissionReview", response))


def admit_unchanged(body: bytes) -> bytes:
    return admit(read_review(body))
