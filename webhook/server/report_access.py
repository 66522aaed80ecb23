"""Checks who may read the capacity report, by asking the API server about the caller's token."""

import threading

from werkzeug.exceptions import ServiceUnavailable, TooManyRequests

from webhook.kube.client import ApiError, Client, Json
from webhook.kube.resources import ACCESS_REVIEWS, BALLAST_GROUP, TOKEN_REVIEWS, Resource
from webhook.server.refused_callers import WhyRefused

# The resource `capacityreports` exists only in RBAC rules. A right to the route's own URL would
# protect nothing, since Kubernetes lets every account get /api/*.
RIGHT = {"verb": "get", "group": BALLAST_GROUP, "resource": "capacityreports"}

_TIMEOUT = 5.0


class ReportAccess:
    def __init__(self, client: Client) -> None:
        self._client = client
        # Tokens are reviewed one at a time, so that unknown callers cannot use up Ballast's share
        # of the API server.
        self._turn = threading.Lock()

    def refusal_of(self, authorization: str) -> WhyRefused | None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            return WhyRefused.MISSING
        if not self._turn.acquire(timeout=_TIMEOUT):
            raise TooManyRequests("too many tokens are waiting to be checked; try again")
        try:
            return self._review(token.strip())
        except ApiError:
            raise ServiceUnavailable(
                "Ballast cannot ask the API server about this token; run `ballast doctor`"
            ) from None
        finally:
            self._turn.release()

    def _review(self, token: str) -> WhyRefused | None:
        identity = self._ask(TOKEN_REVIEWS, {"token": token})
        if not identity.get("authenticated"):
            return WhyRefused.WRONG
        user = identity["user"]
        subject = {field: user.get(field) for field in ("uid", "groups", "extra")}
        question = subject | {"user": user["username"], "resourceAttributes": RIGHT}
        return None if self._ask(ACCESS_REVIEWS, question)["allowed"] else WhyRefused.NO_RIGHT

    def _ask(self, kind: Resource, spec: Json) -> Json:
        review = self._client.create(kind, {"metadata": {}, "spec": spec}, timeout=_TIMEOUT)
        status: Json = review["status"]
        return status
