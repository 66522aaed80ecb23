"""One notebook's check: gather evidence, judge it, and write what changed."""

import asyncio
import logging
import time
from contextlib import nullcontext
from typing import NamedTuple

from webhook.api.errors import BallastError
from webhook.culling import metrics
from webhook.culling.changes import CULLED, CULLING_SOON, Change, record_stopped, record_verdict
from webhook.culling.clocks import Clocks, recall, recall_server
from webhook.culling.evidence import Evidence, ProblemCause, Server
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.notify import Notifier, notification
from webhook.culling.probes.servers import ServerProbe
from webhook.culling.reasons import State, StopRule
from webhook.culling.settings import CullSettings
from webhook.culling.target import Target
from webhook.culling.usage import UsageProbe
from webhook.culling.verdict import CullVerdict, is_due, judge
from webhook.kube.errors import Conflict, NotFound

log = logging.getLogger(__name__)

# If 250 servers hang, each holds a slot for 10 s. With this many slots they all wait at once, which
# takes 10 s of a 60 s period. With every reply at its size limit, the slots hold 64 MiB.
MAX_PROBES = 256
_ATTEMPTS = 3


class CheckResult(NamedTuple):
    notebook: Notebook
    # The evidence and the verdict are None for a notebook that was already stopped.
    evidence: Evidence | None = None
    verdict: CullVerdict | None = None
    at: float = 0.0

    @property
    def state(self) -> State:
        return self.verdict.state if self.verdict else State.STOPPED


class Checker:
    """Checks the notebooks of one target. Use it from one event loop."""

    def __init__(
        self,
        target: Target,
        servers: ServerProbe,
        usage: UsageProbe,
        notifier: Notifier | None,
        settings: CullSettings,
        dry_run: bool,
    ) -> None:
        self.target = target
        self._servers = servers
        self._usage = usage
        self._notifier = notifier
        self._settings = settings
        self._dry_run = dry_run
        self._probe_slots = asyncio.Semaphore(MAX_PROBES)
        # Stops have their own slots, so no backlog comes between the last probe and the stop.
        self._stop_slots = asyncio.Semaphore(target.max_stops)

    async def check(self, ref: Ref, last: CheckResult | None) -> CheckResult | None:
        """Check one notebook.

        Returns None if it is gone, and starts over if it changes meanwhile.
        """
        for _ in range(_ATTEMPTS):
            try:
                return await self._attempt(ref, last)
            except NotFound:
                return None
            except Conflict:
                metrics.WRITES.labels("conflict").inc()
            except BallastError as error:
                metrics.WRITES.labels("error").inc()
                log.error("the check failed: %s", error, extra=_fields(ref))
                raise
            except Exception as error:
                log.exception("the check crashed", extra=_fields(ref))
                raise BallastError(f"cannot check {ref} ({type(error).__name__})") from error
        raise Conflict(f"{ref} changed during each of {_ATTEMPTS} checks; try again")

    async def _attempt(self, ref: Ref, last: CheckResult | None) -> CheckResult | None:
        async with self._probe_slots:
            result = await self._look(ref, last, fresh=False)
        if result and _was_put_off(result):
            # The server was not probed, so nothing is written and the last verdict stands.
            return last if last and last.notebook.uid == result.notebook.uid else result
        if result and result.verdict and result.state is State.STOPPED:
            async with self._stop_slots:
                result = await self._look(ref, result, fresh=True)
                if result and result.verdict and result.state is State.STOPPED:
                    await self._stop(result, result.verdict)
                    return result
        if result:
            await self._record(result, last)
        return result

    async def _look(self, ref: Ref, last: CheckResult | None, fresh: bool) -> CheckResult | None:
        notebook = await self.target.get(ref, fresh)
        if notebook is None or notebook.stopped:
            return CheckResult(notebook) if notebook else None
        if last and last.notebook.uid != notebook.uid:
            last = None
        found = last.evidence.activity.recognition if last and last.evidence else None
        known, confirms = recall_server(notebook, found), fresh and not self._dry_run
        # Usage is read before the server is probed. The server's answer about running cells is then
        # as recent as it can be when the notebook is stopped.
        usage = await self._usage.ask(notebook, fresh)
        now, settings = time.time(), self._settings
        clocks = self._clocks(notebook, last, now)
        due = fresh or is_due(notebook, clocks, limits_for(notebook, settings), settings, now)
        # A web app is sent nothing until the moment of its stop, so until then it needs no token.
        is_left_alone = known and known.server is Server.WEB_APP and not confirms
        access = nullcontext(notebook) if is_left_alone else self.target.access(notebook, due)
        async with access as admitted:
            activity = await self._servers.ask(admitted, known, self._dry_run)
            if usage.millicores is None and (due or activity.terminals):
                activity = await self._servers.measure(admitted, activity)
            result = self._judge(notebook, Evidence(activity, usage), last)
            if confirms and _stops_as_idle(result):
                activity = await self._servers.confirm(admitted, activity)
                result = self._judge(notebook, Evidence(activity, usage), last)
        metrics.PROBES.labels(activity.problem.cause if activity.problem else "Ok").inc()
        return result

    def _judge(
        self, notebook: Notebook, evidence: Evidence, last: CheckResult | None
    ) -> CheckResult:
        now, settings = time.time(), self._settings
        clocks = self._clocks(notebook, last, now)
        verdict = judge(notebook, evidence, clocks, limits_for(notebook, settings), settings, now)
        return CheckResult(notebook, evidence, verdict, now)

    def _clocks(self, notebook: Notebook, last: CheckResult | None, now: float) -> Clocks:
        before = last.verdict.clocks if last and last.verdict else Clocks()
        # A warning counts only once it is stored. A dry run stores nothing, so it uses its memory.
        warning = before.warning if self._dry_run else None
        return recall(notebook, Clocks(before.worked, notebook.resumed, warning=warning), now)

    async def _stop(self, result: CheckResult, verdict: CullVerdict) -> None:
        assert verdict.deadline
        change = record_verdict(result.notebook, verdict, None, result.at)
        if await self.target.stop(result.notebook, change, result.at):
            metrics.count_stop(result.notebook, verdict.deadline.rule, result.at)
            self._announce(result, change)

    async def _record(self, result: CheckResult, last: CheckResult | None) -> None:
        notebook, evidence, verdict, now = result
        if evidence and verdict:
            before = last.verdict if last and last.notebook.uid == notebook.uid else None
            change = record_verdict(notebook, verdict, before, now, evidence.activity.recognition)
        else:
            change = record_stopped(notebook)
        if change.patch and await self.target.record(notebook, change):
            self._announce(result, change)

    def _announce(self, result: CheckResult, change: Change) -> None:
        notebook, _, verdict, now = result
        metrics.WRITES.labels("ok").inc()
        for notice in change.notices:
            level = logging.WARNING if notice.warning else logging.INFO
            fields = _fields(notebook.ref) | {"reason": notice.reason}
            log.log(level, "%s", notice.message, extra=fields)
            if notice.reason == CULLING_SOON:
                metrics.WARNINGS.labels(notebook.ref.kind).inc()
            if self._notifier and verdict and notice.reason in (CULLING_SOON, CULLED):
                self._notifier.send(notification(self.target, notebook, verdict, now))


def _was_put_off(result: CheckResult) -> bool:
    problem = result.evidence.activity.problem if result.evidence else None
    is_unasked = problem is not None and problem.cause is ProblemCause.NOT_ASKED
    return is_unasked and result.state is State.UNKNOWN


def _stops_as_idle(result: CheckResult) -> bool:
    deadline = result.verdict.deadline if result.verdict else None
    return result.state is State.STOPPED and deadline is not None and deadline.rule is StopRule.IDLE


def _fields(ref: Ref) -> dict[str, str]:
    return {"notebook": str(ref), "kind": ref.kind}
