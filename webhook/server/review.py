"""The AdmissionReview wire format, which both webhooks speak."""

from typing import Any

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields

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
    # Left undecoded: a review whose object makes no sense is still a review, and is admitted.
    object: msgspec.Raw = msgspec.Raw(b"null")


class Review(Fields):
    request: Request
    api_version: str = _API_VERSIONS[0]


_decode = msgspec.json.Decoder(Review).decode
_encode = msgspec.json.Encoder().encode


def read_review(body: bytes) -> Review:
    try:
        review = _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"the body is not an AdmissionReview: {error}") from None
    if review.api_version not in _API_VERSIONS or not review.request.uid:
        raise InvalidInput(f"an AdmissionReview needs apiVersion {_API_VERSIONS[0]} and a uid")
    return review


def admit(review: Review, patch: list[dict[str, Any]] | None = None) -> bytes:
    response: dict[str, object] = {"uid": review.request.uid, "allowed": True}
    if patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = _encode(patch)  # Bytes are encoded as base64, as the API wants.
    return _reply(review, response)


def deny(review: Review, message: str, code: int = 403) -> bytes:
    status = {"code": code, "message": message}
    return _reply(review, {"uid": review.request.uid, "allowed": False, "status": status})


def admit_unchanged(body: bytes) -> bytes:
    return admit(read_review(body))


def _reply(review: Review, response: dict[str, object]) -> bytes:
    return _encode(
        {"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response}
    )
