"""The HTTP requests that one probe sends to one server, and the types of the answers."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from typing import Annotated, Literal, TypeVar
from urllib.parse import unquote

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from webhook.culling.evidence import ProblemCause
from webhook.culling.notebook import ServerAddress
from webhook.culling.probes.fetch import ProbeFailed, Reply, fetch

T = TypeVar("T")
_Time = Annotated[datetime, msgspec.Meta(tz=True)]

# JupyterHub's proxy counts every plain request as activity. For a request to upgrade to a
# websocket, it counts only the data that follows the upgrade. Jupyter declines the upgrade, as HTTP
# allows, and answers as usual. So the proxy does not count a request with these headers.
_UNCOUNTED = (
    {"Connection": "Upgrade", "Upgrade": "websocket"},
    # Flask answers 400 to the first form. The proxy treats this second form as an upgrade too, but
    # Flask does not.
    {"Proxy-Connection": "Upgrade", "Upgrade": "websocket"},
)


class JupyterStatus(msgspec.Struct):
    last_activity: _Time
    started: _Time | None = None


class JupyterVersion(msgspec.Struct):
    version: str


class Terminal(msgspec.Struct):
    last_activity: _Time


class Kernel(msgspec.Struct):
    # This is a string, because Open Data Hub's images leave it empty until they are first opened.
    last_activity: str
    # Any other state might mean work, so an answer with such a state is refused as unreadable.
    execution_state: Literal[
        "busy", "idle", "starting", "restarting", "autorestarting", "terminating", "dead", "unknown"
    ]
    id: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        _ = self.worked

    @property
    def worked(self) -> float | None:
        if not self.last_activity:
            return None
        moment: datetime = msgspec.convert(self.last_activity, _Time)
        return moment.timestamp()


class Heartbeat(msgspec.Struct, rename="camel"):
    status: Literal["alive", "expired"]
    # Milliseconds since the epoch, and 0 until the first request.
    last_heartbeat: Annotated[float, msgspec.Meta(ge=0, le=1e14)]


class ResourceUsage(msgspec.Struct):
    """From the extension jupyter-resource-usage, if `track_cpu_percent` is on."""

    # A percentage of one core, summed over the server and its child processes.
    cpu_percent: Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Visit:
    """Sends the requests of one probe to one server. Every request may raise ProbeFailed.

    Behind a proxy, requests are sent in a form that the proxy does not count as activity. If the
    server refuses those, it gets an ordinary request, unless `leave_no_trace` is set.
    """

    def __init__(
        self,
        session: aiohttp.ClientSession,
        address: ServerAddress,
        base: URL,
        leave_no_trace: bool = False,
    ) -> None:
        self.address, self.base = address, base
        self._session = session
        self._uncounted = list(_UNCOUNTED)
        self._leave_no_trace = leave_no_trace

    async def kernels(self) -> list[Kernel]:
        """List the kernels.

        Any redirect is followed, since images expect that of Kubeflow's culler.
        """
        return await self._api("kernels", list[Kernel], follow=lambda _: True)

    async def status(self) -> JupyterStatus:
        return await self._api("status", JupyterStatus, _same_endpoint("status"))

    async def terminals(self) -> list[Terminal]:
        return await self._api("terminals", list[Terminal], _same_endpoint("terminals"))

    async def resource_usage(self) -> ResourceUsage:
        return await self._api("metrics/v1", ResourceUsage, _same_endpoint("v1"))

    async def page(self, url: URL) -> Reply:
        """Fetch a page of any content, without following a redirect."""
        return await self._fetch(url, "its page", truncate=True)

    def owns(self, url: URL) -> bool:
        """Whether a request for the URL reaches this server, and no other behind the same proxy."""
        if not url.absolute or url.user or url.origin() != self.base.origin():
            return False
        prefix, path = _segments(self.base), _segments(url)
        below = path[len(prefix) :]
        is_below = path[: len(prefix)] == prefix and {".", ".."}.isdisjoint(below)
        return is_below and self.address.shadowed.isdisjoint(below[:1])

    def require_own(self, url: URL, subject: str) -> None:
        if not self.owns(url):
            detail = f"{subject} leads to a named server of its owner's"
            raise ProbeFailed(ProblemCause.UNREACHABLE, detail, "stop that named server")

    def of_vacant_url(self) -> "Visit":
        address = replace(self.address, token="", proxied=False)
        return Visit(self._session, address, URL(address.vacant_url))

    async def version(self) -> str:
        url = self.url("api")
        return (await self._get(url, "/api", JupyterVersion, _same_endpoint("api"))).version

    async def heartbeat(self, url: URL) -> Heartbeat:
        return await self._get(url, "/healthz", Heartbeat, _same_endpoint("healthz"))

    def url(self, *segments: str) -> URL:
        return self.base.joinpath(*segments).with_query(self.base.query)

    def api_url(self, endpoint: str) -> URL:
        return self.url("api", endpoint).update_query(no_track_activity=1)

    async def _api(self, endpoint: str, shape: type[T], follow: Callable[[URL], bool]) -> T:
        return await self._get(self.api_url(endpoint), f"/api/{endpoint}", shape, follow)

    async def _get(
        self, url: URL, subject: str, shape: type[T], follow: Callable[[URL], bool]
    ) -> T:
        return (await self._fetch(url, subject, follow)).read(shape)

    async def _fetch(
        self,
        url: URL,
        subject: str,
        follow: Callable[[URL], bool] = lambda _: False,
        truncate: bool = False,
    ) -> Reply:
        address = self.address

        async def send(extra: Mapping[str, str]) -> Reply:
            return await fetch(
                self._session,
                url,
                subject,
                # Behind a shared proxy, a redirect could send the token to another user's server.
                follow=lambda target: not address.proxied and follow(target),
                headers={**address.headers, **extra},
                tls=address.tls,
                truncate=truncate,
            )

        if not address.proxied:
            return await send({})
        self.require_own(url, subject)
        while self._uncounted:
            if reply := await _unless_refused(send(self._uncounted[0])):
                return reply
            del self._uncounted[0]
        # If the proxy refuses the uncounted forms for every URL, an ordinary request is the only
        # way to ask any server, so it is sent even then.
        if self._leave_no_trace and await self._reaches_hub_uncounted():
            detail = f"{subject} fails for a request that the hub does not count as activity"
            fix = "check the server's log; outside a dry run it is also asked plainly"
            raise ProbeFailed(ProblemCause.SERVER_ERROR, detail, fix)
        return await send({})

    async def _reaches_hub_uncounted(self) -> bool:
        nobody = self.of_vacant_url()
        headers, tls = nobody.address.headers | _UNCOUNTED[0], nobody.address.tls
        request = fetch(self._session, nobody.base, "the hub", headers=headers, tls=tls)
        try:
            return await _unless_refused(request) is not None
        except ProbeFailed as failure:
            return failure.problem.cause is ProblemCause.REDIRECT


async def _unless_refused(request: Awaitable[Reply]) -> Reply | None:
    try:
        reply = await request
    except ProbeFailed as failure:
        if failure.problem.cause is not ProblemCause.SERVER_ERROR:
            raise
        return None
    return None if reply.is_server_error else reply


def _segments(url: URL) -> list[str]:
    """Split a path as a proxy does: it is decoded first, and a backslash counts as a slash."""
    return [each for each in unquote(url.raw_path).replace("\\", "/").split("/") if each]


def _same_endpoint(name: str) -> Callable[[URL], bool]:
    """Follow a redirect only to the same endpoint. Any other page may count the request as use."""
    return lambda target: target.path.rstrip("/").endswith(f"/{name}")
