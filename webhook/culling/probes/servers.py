"""Asks a notebook's server when it was last used, without that counting as use.

The two kinds of server need opposite care. Jupyter counts any API request that lacks
`no_track_activity`. code-server counts any request but a bare `/healthz`, so it must be
recognised before Jupyter's endpoints are tried.
"""

import asyncio
from datetime import datetime
from typing import Annotated, Literal, TypeVar

import aiohttp
import msgspec
from yarl import URL

from webhook.api.timestamps import latest
from webhook.culling.evidence import Activity, Cause, Problem, Server
from webhook.culling.notebook import Key, Notebook
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.probes.fetch import ProbeFailed, Reply, fetch

T = TypeVar("T")
_Time = Annotated[datetime, msgspec.Meta(tz=True)]

# Kubeflow's web app gives this server type to RStudio, which has no activity endpoint.
_RSTUDIO = "group-two"


class _Status(msgspec.Struct):
    last_activity: _Time
    started: _Time | None = None


class _Terminal(msgspec.Struct):
    last_activity: _Time


class _Kernel(msgspec.Struct):
    last_activity: _Time
    # A state that is not listed might mean work, so it makes the answer unreadable.
    execution_state: Literal[
        "busy", "idle", "starting", "restarting", "autorestarting", "terminating", "dead", "unknown"
    ]


class _Health(msgspec.Struct):
    status: Literal["alive", "expired"]


class _Heartbeat(_Health, rename="camel"):
    # Milliseconds, and 0 until the first request.
    last_heartbeat: Annotated[float, msgspec.Meta(ge=0)]


class ServerProbe:
    def __init__(self, session: aiohttp.ClientSession, urls: UrlTemplate, timeout: float) -> None:
        self._session = session
        self._urls = urls
        self._timeout = timeout

    async def ask(self, notebook: Notebook, known: Server | None = None) -> Activity:
        """`known` is the kind of server that the last probe found. All requests share one limit."""
        try:
            base = self._urls.base(notebook.ref)
        except ValueError:
            return Activity(problem=Problem(Cause.UNREACHABLE, "its name makes no valid URL"))
        try:
            async with asyncio.timeout(self._timeout):
                return await self._ask(notebook, base, known)
        except TimeoutError:
            return Activity(known, Problem(Cause.TIMEOUT, "the server did not answer in time"))
        except ProbeFailed as failure:
            return Activity(known, failure.problem)

    async def _ask(self, notebook: Notebook, base: URL, known: Server | None) -> Activity:
        hint = notebook.annotations.get(Key.SERVER_TYPE)
        if known is not Server.JUPYTER:
            skip_root = hint == Server.JUPYTER and self._urls.shares_origin
            if found := await self._code_server(base, skip_root, known is Server.CODE_SERVER):
                return found
        activity = await self._jupyter(base)
        if activity.server or activity.problem is None:
            return activity
        cause = activity.problem.cause
        if known is None and (
            (cause is Cause.NOT_FOUND and hint != Server.JUPYTER)
            or (cause is Cause.LOGIN_PAGE and hint == _RSTUDIO)
        ):
            return Activity(problem=Problem(Cause.NO_ENDPOINT, "the server reports no activity"))
        # A server that used to answer is in doubt until it answers again or is restarted.
        return msgspec.structs.replace(activity, server=known)

    async def _code_server(self, base: URL, skip_root: bool, expected: bool) -> Activity | None:
        """Its Service serves it at the root; a gateway serves it under the notebook's prefix."""
        root, prefixed = base.with_path("/healthz"), (base / "healthz").with_query(base.query)
        failure = None
        for url in dict.fromkeys([prefixed] if skip_root else [root, prefixed]):
            try:
                beat = (await fetch(self._session, url, "/healthz")).read(_Heartbeat)
            except ProbeFailed as error:
                failure = error
                if error.problem.cause is Cause.UNREACHABLE:
                    raise
                if expected and error.problem.cause is not Cause.NOT_FOUND:
                    raise
            else:
                # It beats once a minute while connected, so "alive" is in use right now.
                worked = beat.last_heartbeat / 1000 or None
                return Activity(Server.CODE_SERVER, busy=beat.status == "alive", worked=worked)
        if expected and failure:
            raise failure
        return None

    async def _jupyter(self, base: URL) -> Activity:
        """Kernels must answer. Status and terminals may be absent, but may not fail."""
        problems: list[Problem] = []

        async def ask(endpoint: str, shape: type[T], optional: bool) -> T | None:
            url = (base / "api" / endpoint).with_query(base.query).update_query(no_track_activity=1)
            try:
                reply = await fetch(self._session, url, f"/api/{endpoint}")
                return None if optional and _is_absent(reply) else reply.read(shape)
            except ProbeFailed as failure:
                problems.append(failure.problem)
                return None

        status = await ask("status", _Status, optional=True)
        terminals = await ask("terminals", list[_Terminal], optional=True) or []
        # Last, so that the answer that protects running work is the freshest.
        answer = await ask("kernels", list[_Kernel], optional=False)
        kernels = answer or []
        return Activity(
            server=Server.JUPYTER if status or answer is not None else None,
            problem=problems[0] if problems else None,
            busy=any(kernel.execution_state == "busy" for kernel in kernels),
            worked=latest(
                *(kernel.last_activity.timestamp() for kernel in kernels),
                *(terminal.last_activity.timestamp() for terminal in terminals),
            ),
            touched=status.last_activity.timestamp() if status else None,
            started=status.started.timestamp() if status and status.started else None,
            kernels=len(kernels),
            terminals=len(terminals),
        )


def _is_absent(reply: Reply) -> bool:
    """Open Data Hub's shim fakes /api/kernels, and sends all else to code-server's health check."""
    return reply.missing or reply.read_if(_Health) is not None
