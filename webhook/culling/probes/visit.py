"""The requests of one probe to one server, and the shapes of its answers."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Annotated, Literal, TypeVar

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from webhook.culling.evidence import ProblemCause
from webhook.culling.notebook import ServerAddress
from webhook.culling.probes.fetch import ProbeFailed, Reply, fetch

T = TypeVar("T")
_Time = Annotated[datetime, msgspec.Meta(tz=True)]

# JupyterHub's proxy counts every plain request as activity, but of a request to upgrade only the
# data that follows it. Jupyter declines the upgrade, as HTTP allows, and answers as usual.
_UNCOUNTED = {"Connection": "Upgrade", "Upgrade": "websocket"}


class JupyterStatus(msgspec.Struct):
    last_activity: _Time
    started: _Time | None = None


class JupyterVersion(msgspec.Struct):
    version: str


class Terminal(msgspec.Struct):
    last_activity: _Time


class Kernel(msgspec.Struct):
    # Text, since Open Data Hub's images leave it empty until they are first opened.
    last_activity: str
    # A state that is not listed might mean work, so it makes the answer unreadable.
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

    # Of one core, summed over the server and its descendants.
    cpu_percent: Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Visit:
    """Every method raises ProbeFailed."""

    def __init__(self, session: aiohttp.ClientSession, address: ServerAddress, base: URL) -> None:
        self.address, self.base = address, base
        self._session = session
        self._uncounted = address.proxied

    async def kernels(self) -> list[Kernel]:
        """Kubeflow's culler follows any redirect from here, so images rely on that."""
        return await self._api("kernels", list[Kernel], follow=lambda _: True)

    async def status(self) -> JupyterStatus:
        return await self._api("status", JupyterStatus, _same_endpoint("status"))

    async def terminals(self) -> list[Terminal]:
        return await self._api("terminals", list[Terminal], _same_endpoint("terminals"))

    async def resource_usage(self) -> ResourceUsage:
        return await self._api("metrics/v1", ResourceUsage, _same_endpoint("v1"))

    async def page(self, endpoint: str) -> Reply:
        """Whatever it sends in place of one of Jupyter's endpoints."""
        return await self._fetch(self._api_url(endpoint), f"/api/{endpoint}", truncate=True)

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

    def _api_url(self, endpoint: str) -> URL:
        return self.url("api", endpoint).update_query(no_track_activity=1)

    async def _api(self, endpoint: str, shape: type[T], follow: Callable[[URL], bool]) -> T:
        return await self._get(self._api_url(endpoint), f"/api/{endpoint}", shape, follow)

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
                # Behind a shared proxy, a server could send the token on to anyone else's.
                follow=lambda target: not address.proxied and follow(target),
                headers={**address.headers, **extra},
                tls=address.tls,
                truncate=truncate,
            )

        if self._uncounted:
            try:
                if not (reply := await send(_UNCOUNTED)).is_server_error:
                    return reply
            except ProbeFailed as failure:
                if failure.problem.cause is not ProblemCause.SERVER_ERROR:
                    raise
            self._uncounted = False  # Some proxies pass on nothing but a real websocket.
        return await send({})


def _same_endpoint(name: str) -> Callable[[URL], bool]:
    """Any other page, such as an editor's front page, may count the visit as use."""
    return lambda target: target.path.rstrip("/").endswith(f"/{name}")
