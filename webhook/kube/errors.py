"""What can go wrong between Ballast and the API server, each said in one line."""

import msgspec

from webhook.api.errors import BallastError
from webhook.api.objects import Fields


class ApiError(BallastError):
    """A request that the API server refused or never answered."""


class Unreachable(ApiError):
    pass


class Forbidden(ApiError):
    pass


class Unauthorized(Forbidden):
    """The credentials were rejected, so every other request will be too."""


class Unavailable(ApiError):
    """The API server, its storage or a proxy before it is out of order."""


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object exists already, or changed since it was read."""


class Gone(ApiError):
    """The resource version has expired; only a new list can continue."""


class Invalid(ApiError):
    """The object failed validation, or a JSON patch failed one of its tests."""


class Throttled(ApiError):
    """The API server asks for the request to be sent again later."""


class Status(Fields):
    code: int = 0
    message: str = ""


def refusal(body: bytes | msgspec.Raw, code: int | None = None) -> ApiError:
    """The error for a failed response, or for a watch's ERROR event, which carries its own code."""
    try:
        status = msgspec.json.decode(body, type=Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = Status(message=bytes(body)[:200].decode(errors="replace"))
    code = code or status.code
    message = " ".join(status.message.split())
    if code == 401:
        return Unauthorized(
            "the cluster rejected the credentials; log in again, or check the context"
        )
    if code == 403:
        hint = "; grant that right with a Role or ClusterRole" if " cannot " in message else ""
        return Forbidden(message + hint)
    kind = {404: NotFound, 409: Conflict, 410: Gone, 422: Invalid}.get(code)
    if kind and (" denied request" in message or " denied the request" in message):
        kind = Forbidden  # An admission webhook or policy may answer with any code.
    # A 500 is also what one namespace's broken admission webhook causes.
    is_down = code in (502, 503, 504) or (code == 500 and "etcdserver" in message)
    other = Throttled if code == 429 else Unavailable if is_down else ApiError
    return kind(message) if kind else other(f"the API server answered {code}: {message}")
