"""Asks a notebook's server when it was last used, in a way that does not count as use.

Each kind of server ignores different requests. Jupyter ignores those with `no_track_activity`.
code-server ignores only a bare `/healthz`. An image that imitates Jupyter may ignore only
`/api/kernels`. No request suits all three. So the probe tries the likeliest kind first, and then
remembers the kind. If a wrong guess changed the server's time of last activity, that time is not
counted as use.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import TypeVar

import aiohttp
from msgspec.structs import replace
from yarl import URL

from webhook.api.timestamps import latest
from webhook.culling.evidence import Activity, NotebookProblem, ProblemCause, Recognition, Server
from webhook.culling.notebook import Notebook, ServerAddress
from webhook.culling.probes.fetch import ProbeFailed
from webhook.culling.probes.kernels import KernelProbe
from webhook.culling.probes.visit import JupyterStatus, Kernel, Terminal, Visit
from webhook.culling.probes.web_apps import is_web_app

T = TypeVar("T")

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# How a server can answer for a path that it does not serve, other than with a redirect.
_NOT_SERVED = (
    ProblemCause.NOT_FOUND,
    ProblemCause.LOGIN_PAGE,
    ProblemCause.WRONG_SHAPE,
    ProblemCause.OVERSIZED,
)
# With a password, code-server refuses or redirects everything but /healthz.
_MAY_BE_CODE_SERVER = (*_NOT_SERVED, ProblemCause.REDIRECT, ProblemCause.FORBIDDEN)
# If the proxy counted the probe's own last request to a web app, it did so at most this many
# seconds before the app was recognized.
_TRACE = 0.5
_NO_ENDPOINT = NotebookProblem(ProblemCause.NO_ENDPOINT, "the server reports no activity")


class ServerProbe:
    def __init__(self, session: aiohttp.ClientSession, kernels: KernelProbe, timeout: float):
        self._session = session
        self._kernels = kernels
        self._timeout = timeout

    async def ask(
        self, notebook: Notebook, known: Recognition | None = None, dry_run: bool = False
    ) -> Activity:
        """Probe the server. `known` is the kind that an earlier probe found.

        All the requests of the probe share one time limit.
        """
        if known and known.server is Server.WEB_APP:
            is_own_trace = 0 <= known.at - (notebook.reported or 0) <= _TRACE
            worked = None if is_own_trace else notebook.reported
            return Activity(Server.WEB_APP, worked=worked, recognized_at=known.at)
        address = notebook.address
        if isinstance(address, NotebookProblem):
            return _failed(address, known)
        try:
            async with asyncio.timeout(self._timeout):
                # A dry run stores nothing, so a later run could not tell its requests from real
                # use.
                visit = self._visit(address, leave_no_trace=dry_run and known is None)
                activity = await (_revisit(visit, known) if known else _recognize(visit))
                may_be_app = notebook.reported is not None and _is_unrecognized(activity)
                if may_be_app and await is_web_app(visit):
                    now = time.time()
                    return Activity(Server.WEB_APP, worked=notebook.reported, recognized_at=now)
        except TimeoutError:
            late = NotebookProblem(ProblemCause.TIMEOUT, "the server did not answer in time")
            activity = _failed(late, known)
        except ProbeFailed as failure:
            activity = _failed(failure.problem, known)
        if activity.problem is None or activity.problem.fix:
            return activity
        return replace(activity, problem=activity.problem._replace(fix=address.fix))

    async def measure(self, notebook: Notebook, activity: Activity) -> Activity:
        """Add the server's own figure for CPU use, if it has an extension that gives one.

        That figure cannot show idleness: jupyter-resource-usage 1.2.0 always reports zero.
        """
        is_quiet = activity.server is Server.JUPYTER and not (activity.busy or activity.problem)
        if is_quiet and isinstance(notebook.address, ServerAddress):
            with suppress(ProbeFailed, TimeoutError):
                async with asyncio.timeout(self._timeout):
                    # Each figure covers the time since the previous request for one. The first
                    # figure would measure the server's work on this very probe, so it is discarded.
                    visit = self._visit(notebook.address)
                    await visit.resource_usage()
                    await asyncio.sleep(self._timeout / 5)
                    usage = await visit.resource_usage()
                return replace(activity, millicores=round(10 * usage.cpu_percent))
        return activity

    async def confirm(self, notebook: Notebook, activity: Activity) -> Activity:
        """Make the requests that a server may count as use, which is done only just before its
        stop.

        Each idle kernel must answer for itself, and a web app must show that it is still not
        Jupyter.
        """
        if activity.server is Server.WEB_APP:
            activity = await self.ask(notebook)
        if not (activity.idle_kernels and isinstance(notebook.address, ServerAddress)):
            return activity
        try:
            visit = self._visit(notebook.address)
            busy = await self._kernels.any_busy(visit, activity.idle_kernels)
        except ProbeFailed as failure:
            return replace(activity, problem=failure.problem)
        return replace(activity, busy=activity.busy or busy)

    def _visit(self, address: ServerAddress, leave_no_trace: bool = False) -> Visit:
        try:
            return Visit(self._session, address, URL(address.url), leave_no_trace)
        except ValueError:
            raise ProbeFailed(ProblemCause.UNREACHABLE, "its name makes no valid URL") from None


def _is_unrecognized(activity: Activity) -> bool:
    """Whether the server answers, but not as any kind of server that reports its activity."""
    causes = (*_NOT_SERVED, ProblemCause.NO_ENDPOINT, ProblemCause.REDIRECT)
    return activity.server is None and _failed_with(activity.problem, causes)


def _failed(problem: NotebookProblem, known: Recognition | None) -> Activity:
    """The result of a failed probe. The server keeps its known kind until it is restarted."""
    if known is None:
        return Activity(problem=problem)
    return Activity(known.server, problem, recognized_at=known.at)


async def _revisit(visit: Visit, known: Recognition) -> Activity:
    if known.server is Server.JUPYTER:
        status, terminals = await _tried(visit.status()), await _tried(visit.terminals())
        # The kernels are listed last, because that answer protects running work and must be the
        # most recent.
        activity = _jupyter(await visit.kernels(), status, terminals)
    elif known.server is Server.CODE_SERVER:
        activity = await _code_server(visit, expected=True)
    else:
        listed = await visit.terminals() if known.server is Server.KERNELS_AND_TERMINALS else []
        activity = _of_kernels(known.server, await visit.kernels(), listed)
    activity = replace(activity, recognized_at=known.at)
    is_own_trace = activity.worked is not None and abs(activity.worked - known.at) < 1e-4
    if is_own_trace and known.server is not Server.JUPYTER:
        return replace(activity, busy=False, worked=None)
    return activity


async def _recognize(visit: Visit) -> Activity:
    hint, began = visit.address.hint, time.time()
    if hint is Server.CODE_SERVER:
        with suppress(ProbeFailed):
            return replace(await _code_server(visit, expected=False), recognized_at=began)
    kernels = await _tried(visit.kernels())
    if isinstance(kernels, NotebookProblem):
        return await _recognize_without_kernels(visit, kernels, began)
    if _is_made_up(kernels):
        activity = _of_kernels(Server.KERNELS_ONLY, kernels)
        if hint is Server.CODE_SERVER:
            return _after_wrong_guess(activity, began)
        return replace(activity, recognized_at=began)

    status, terminals = await _tried(visit.status()), await _tried(visit.terminals())
    # If the kernels are real, then a redirect means that a login hides the rest of a real Jupyter.
    is_imitation = bool(kernels) and not any(_UUID.fullmatch(each.id) for each in kernels)
    absent = (*_NOT_SERVED, ProblemCause.REDIRECT) if is_imitation else _NOT_SERVED
    if not _failed_with(status, absent):
        activity = replace(_jupyter(kernels, status, terminals), recognized_at=began)
        return activity if isinstance(status, JupyterStatus) else replace(activity, server=None)
    if not isinstance(terminals, NotebookProblem):
        activity = _of_kernels(Server.KERNELS_AND_TERMINALS, kernels, terminals)
    elif terminals.cause in absent:
        activity = _of_kernels(Server.KERNELS_ONLY, kernels)
    else:
        return replace(_of_kernels(None, kernels), problem=terminals)
    # The first answer about kernels stands. Ask again only to learn whether the requests since then
    # have changed the server's time of last activity.
    trace = _of_kernels(None, await visit.kernels()).worked or 0
    moved = not activity.busy and trace > (activity.worked or 0) and _is_recent(trace, began)
    return replace(activity, recognized_at=trace if moved else began)


async def _recognize_without_kernels(
    visit: Visit, problem: NotebookProblem, began: float
) -> Activity:
    hint, cause = visit.address.hint, problem.cause
    if cause in _MAY_BE_CODE_SERVER and hint is not Server.CODE_SERVER:
        with suppress(ProbeFailed):
            return _after_wrong_guess(await _code_server(visit, expected=False), began)
    if cause is ProblemCause.NOT_FOUND and hint is not Server.JUPYTER:
        return Activity(problem=_NO_ENDPOINT)
    if cause is ProblemCause.LOGIN_PAGE and hint is Server.RSTUDIO:
        return Activity(problem=_NO_ENDPOINT)
    return Activity(problem=problem)


def _after_wrong_guess(activity: Activity, began: float) -> Activity:
    """If a wrong guess overwrote the server's time of last use, start the idle period from now."""
    if activity.worked is not None and _is_recent(activity.worked, began):
        return replace(activity, busy=False, recognized_at=activity.worked)
    return replace(activity, recognized_at=began)


def _is_recent(moment: float, began: float) -> bool:
    """Whether a time falls within this probe, allowing 2 s for rounding and for clock skew."""
    return began - 2 <= moment <= time.time() + 2


def _is_made_up(kernels: Sequence[Kernel]) -> bool:
    """Whether the kernels are an imitation's: one kernel, whose id has the program's name in it."""
    if len(kernels) != 1 or _UUID.fullmatch(kernels[0].id):
        return False
    return bool(kernels[0].name) and kernels[0].name in kernels[0].id


async def _code_server(visit: Visit, expected: bool) -> Activity:
    """Read code-server's /healthz.

    The notebook's Service serves it at the root, and a gateway serves it under the notebook's
    prefix.
    """
    root, prefixed = visit.base.with_path("/healthz"), visit.url("healthz")
    beat = None
    if visit.address.owns_root and root != prefixed:
        try:
            beat = await visit.heartbeat(root)
        except ProbeFailed as failure:
            # If code-server is at the root and just failed once, it would count a request for the
            # prefixed path as use.
            causes = (ProblemCause.NOT_FOUND,) if expected else _MAY_BE_CODE_SERVER
            if failure.problem.cause not in causes:
                raise
    beat = beat or await visit.heartbeat(prefixed)
    # code-server beats once a minute while a browser is connected, so "alive" means in use now.
    worked = beat.last_heartbeat / 1000 or None
    return Activity(Server.CODE_SERVER, busy=beat.status == "alive", worked=worked)


def _jupyter(
    kernels: list[Kernel],
    status: JupyterStatus | NotebookProblem,
    terminals: list[Terminal] | NotebookProblem,
) -> Activity:
    """Combine Jupyter's three answers.

    A 404 for terminals only means that they are turned off. After any other failure, the result can
    still prove use, but not idleness.
    """
    problem = None
    if isinstance(terminals, NotebookProblem):
        problem = None if terminals.cause is ProblemCause.NOT_FOUND else terminals
        terminals = []
    activity = _of_kernels(Server.JUPYTER, kernels, terminals)
    if isinstance(status, NotebookProblem):
        return replace(activity, problem=status)
    return replace(
        activity,
        problem=problem,
        touched=status.last_activity.timestamp(),
        started=status.started.timestamp() if status.started else None,
        idle_kernels=tuple(
            each.id
            for each in kernels
            if each.execution_state == "idle" and _UUID.fullmatch(each.id)
        ),
    )


def _of_kernels(
    server: Server | None, kernels: Sequence[Kernel], terminals: Sequence[Terminal] = ()
) -> Activity:
    return Activity(
        server,
        busy=any(kernel.execution_state == "busy" for kernel in kernels),
        worked=latest(
            *(kernel.worked for kernel in kernels),
            *(terminal.last_activity.timestamp() for terminal in terminals),
        ),
        kernels=len(kernels),
        terminals=len(terminals),
    )


async def _tried(request: Awaitable[T]) -> T | NotebookProblem:
    try:
        return await request
    except ProbeFailed as failure:
        return failure.problem


def _failed_with(answer: object, causes: Sequence[ProblemCause]) -> bool:
    return isinstance(answer, NotebookProblem) and answer.cause in causes
