"""Requests to the API server.

The Kubernetes client library supplies credentials and transport. Bodies stay JSON, decoded into
only the fields that the caller names: the library's models are ten times slower, and drop fields.
"""

import builtins
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, overload
from urllib.parse import urlencode

import msgspec
import urllib3

from webhook.api.objects import Fields
from webhook.kube import config
from webhook.kube.decoding import decoder_of
from webhook.kube.errors import (
    ApiError,
    Conflict,
    Forbidden,
    Gone,
    Invalid,
    NotFound,
    Unreachable,
    refusal,
)
from webhook.kube.resources import Resource

__all__ = [
    "ApiError",
    "Client",
    "Conflict",
    "Forbidden",
    "Gone",
    "Invalid",
    "NotFound",
    "Unreachable",
    "connect",
]

T = TypeVar("T")
Json = dict[str, Any]
Query = Mapping[str, str | int | None]

CONNECT_TIMEOUT = 3.0
TIMEOUT = 15.0
# How long, in total, a request waits for an API server that asks it to retry later.
PATIENCE = 60.0
# kubectl's own page size: about 3 MB of pods, so that a list never holds much at once.
PAGE_SIZE = 500


class _ListMetadata(Fields):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class Page(Fields):
    """Part of a list. Items stay undecoded, so that one odd object cannot spoil the rest."""

    metadata: _ListMetadata = _ListMetadata()
    items: list[msgspec.Raw] | None = None


def connect(
    kubeconfig: Path | None = None, context: str | None = None, *, patience: float = PATIENCE
) -> "Client":
    """A client for the chosen cluster. Nothing is sent until the first request.

    A process that acts under a Lease passes a `patience` of 0, since a write that waited could land
    after the process has stopped leading.
    """
    return Client(config.load(kubeconfig, context), patience)


class Client:
    """An API client that threads can share. It repeats only a request that got a 429."""

    def __init__(self, access: config.Access, patience: float = PATIENCE) -> None:
        self._access, self._pool, self._patience = access, access.pool, patience
        # A user and password in the address are never sent, and errors quote the address.
        self.host: str = re.sub("//[^/]*@", "//", access.configuration.host, count=1).rstrip("/")
        self.namespace = access.namespace

    def clock(self) -> float:
        """The moment that this client's answers describe, in seconds since the epoch."""
        return time.time()

    def close(self) -> None:
        self._pool.clear()

    def server_version(self) -> str:
        """The cluster's version, or "" if the cluster does not say."""
        try:
            return str(self._decode(self.request("GET", "/version"), Json).get("gitVersion", ""))
        except (Forbidden, NotFound):
            return ""

    def serves(self, resource: Resource) -> bool:
        """Whether a kind is served. Discovery needs no right, so this tells a missing CRD apart."""
        try:
            listed = self.get(Resource(resource.api_version, "", "", False), "")
        except NotFound:
            return False
        return any(each["name"] == resource.plural for each in listed.get("resources", ()))

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        timeout: float = TIMEOUT,
    ) -> bytes:
        with self._open(method, path, body, query, content_type, timeout) as response:
            return response.read(decode_content=True)

    def lines(self, path: str, query: Query, timeout: float) -> Iterator[builtins.list[bytes]]:
        """Stream a response as batches of whole lines.

        An empty first batch says that it is open.
        """
        with self._open("GET", path, None, query, "application/json", timeout) as response:
            yield []
            rest = b""
            while chunk := response.read1(1 << 18):
                *whole, rest = (rest + chunk).split(b"\n")
                yield whole

    @overload
    def get(self, resource: Resource, name: str, namespace: str | None = None) -> Json: ...
    @overload
    def get(
        self, resource: Resource, name: str, namespace: str | None = None, *, into: type[T]
    ) -> T: ...
    def get(
        self, resource: Resource, name: str, namespace: str | None = None, *, into: Any = dict
    ) -> Any:
        return self._decode(self.request("GET", resource.path(namespace, name)), into)

    def pages(
        self, resource: Resource, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> Iterator[Page]:
        token = ""
        while True:
            query: Query = {
                "limit": PAGE_SIZE,
                "continue": token,
                "labelSelector": labels,
                "fieldSelector": fields,
            }
            page = self._decode(self.request("GET", resource.path(namespace), query=query), Page)
            yield page
            if not (token := page.metadata.token):
                return

    @overload
    def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
    ) -> builtins.list[Json]: ...
    @overload
    def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        into: type[T],
        labels: str = "",
        fields: str = "",
    ) -> builtins.list[T]: ...
    def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        into: Any = dict,
        labels: str = "",
        fields: str = "",
    ) -> builtins.list[Any]:
        decode = decoder_of(into)
        pages = self.pages(resource, namespace, labels, fields)
        return [decode(item) for page in pages for item in page.items or ()]

    def create(
        self, resource: Resource, body: Json, *, dry_run: bool = False, timeout: float = TIMEOUT
    ) -> Json:
        path = resource.path(body["metadata"].get("namespace"))
        query = {"dryRun": "All" if dry_run else None}
        return self._write("POST", path, _typed(resource, body), query=query, timeout=timeout)

    def replace(self, resource: Resource, body: Json, *, timeout: float = TIMEOUT) -> Json:
        """Replace an object. Raises Conflict if its resourceVersion is no longer the latest."""
        return self._write("PUT", _path_of(resource, body), _typed(resource, body), timeout=timeout)

    def apply(self, resource: Resource, body: Json, *, manager: str = "ballast") -> Json:
        """Server-side apply, taking over any field that another manager holds."""
        return self._write(
            "PATCH",
            _path_of(resource, body),
            _typed(resource, body),
            query={"fieldManager": manager, "force": "true"},
            content_type="application/apply-patch+yaml",
        )

    def patch(
        self,
        resource: Resource,
        name: str,
        patch: Json | builtins.list[Json],
        namespace: str | None = None,
        *,
        subresource: str = "",
    ) -> Json:
        """Patch an object. A dict is a JSON merge patch, and a list is a JSON patch."""
        kind = "merge-patch" if isinstance(patch, dict) else "json-patch"
        path = resource.path(namespace, name, subresource)
        return self._write("PATCH", path, patch, content_type=f"application/{kind}+json")

    def delete(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        uid: str | None = None,
        resource_version: str | None = None,
        grace_seconds: int | None = None,
    ) -> None:
        """Delete an object. Raises Conflict if it no longer has the given uid or version."""
        options = {
            "preconditions": {"uid": uid, "resourceVersion": resource_version},
            "gracePeriodSeconds": grace_seconds,
        }
        self.request("DELETE", resource.path(namespace, name), options)

    def _write(self, method: str, path: str, body: object, **options: Any) -> Json:
        return self._decode(self.request(method, path, body, **options), Json)

    def _decode(self, body: bytes, into: type[T]) -> T:
        try:
            return decoder_of(into)(body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unreachable(
                f"{self.host} does not answer like a Kubernetes API server; "
                "check the kubeconfig's server address"
            ) from None

    @contextmanager
    def _open(self, *request: Any) -> Iterator[urllib3.BaseHTTPResponse]:
        give_up_at = time.monotonic() + self._patience
        while True:
            with self._send(*request) as response:
                if response.status < 300:
                    yield response
                    return
                error, pause = refusal(response.read(), response.status), _retry_after(response)
            if pause is None or time.monotonic() + pause > give_up_at:
                raise error
            time.sleep(pause)

    @contextmanager
    def _send(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None,
        content_type: str,
        timeout: float,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        headers = urllib3.HTTPHeaderDict(
            {"Accept": "application/json", "Content-Type": content_type, "User-Agent": "ballast"}
        )
        headers.extend(self._access.headers())
        given = {name: value for name, value in (query or {}).items() if value not in (None, "")}
        try:
            response = self._pool.urlopen(
                method,
                self.host + path + (f"?{urlencode(given)}" if given else ""),
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(CONNECT_TIMEOUT, timeout), read=timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            try:
                yield response
            finally:
                # A response read to its end has already gone back to the pool, and stays open.
                response.close()
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            # If a load balancer's backend has vanished, each idle connection would cost another
            # time-out.
            self._pool.clear()
            raise Unreachable(
                f"cannot reach the cluster at {self.host} ({_root_cause(error)}); "
                "check that it is up, and the kubeconfig's context"
            ) from None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    """Seconds to wait. A 429 means that nothing was done, so any method may be sent again."""
    seconds = response.headers.get("Retry-After", "")
    return max(float(seconds), 1) if response.status == 429 and seconds.isdecimal() else None


def _typed(resource: Resource, body: Json) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind} | body


def _path_of(resource: Resource, body: Json) -> str:
    return resource.path(body["metadata"].get("namespace"), body["metadata"]["name"])


def _root_cause(error: BaseException) -> str:
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the connection was cut"
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
