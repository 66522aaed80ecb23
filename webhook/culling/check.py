"""One notebook's check: gather evidence, judge it, and write what changed."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from webhook.api.objects import Metadata
from webhook.api.timestamps import latest
from webhook.culling import metrics
from webhook.culling.changes import Change, record_stopped, record_verdict
from webhook.culling.clocks import Clocks, recall
from webhook.culling.evidence import Evidence, Server
from webhook.culling.inventory import NOTEBOOKS, Inventory, Tracked
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Notebook, NotebookPod, Ref
from webhook.culling.probes.servers import ServerProbe
from webhook.culling.reasons import State
from webhook.culling.settings import CullSettings
from webhook.culling.usage import UsageProbe
from webhook.culling.verdict import Verdict, judge
from webhook.kube.client import ApiError, Client, Conflict, NotFound, Unreachable
from webhook.kube.events import EventRecorder

log = logging.getLogger(__name__)

# 250 hanging servers hold a slot for 10 s each, which at this width is 10 s of a 60 s period.
# With every reply at its size limit, the slots hold 64 MiB.
MAX_PROBES = 256
# Stops have their own slots and threads, so no backlog comes between the last probe and the write.
MAX_STOPS = 8
MAX_WRITES = 8
_ATTEMPTS = 3
_WATCH_LAG = 2.0


class Outcome(NamedTuple):
    notebook: Notebook
    # All None for a notebook that was already stopped.
    evidence: Evidence | None = None
    verdict: Verdict | None = None
    at: float = 0.0

    @property
    def state(self) -> State:
        return self.verdict.state if self.verdict else State.STOPPED


class Checker:
    """Use it from one event loop. `may_write` is asked before every write."""

    def __init__(
        self,
        client: Client,
        inventory: Inventory,
        servers: ServerProbe,
        usage: UsageProbe,
        settings: CullSettings,
        may_write: Callable[[], bool],
    ) -> None:
        self._client = client
        self._events = EventRecorder(client, "ballast-culler")
        self._inventory = inventory
        self._servers = servers
        self._usage = usage
        self._settings = settings
        self._may_write = may_write
        self._probe_slots = asyncio.Semaphore(MAX_PROBES)
        self._stop_slots = asyncio.Semaphore(MAX_STOPS)
        self._stop_threads = ThreadPoolExecutor(MAX_STOPS, "stop")
        self._write_threads = ThreadPoolExecutor(MAX_WRITES, "write")

    def close(self) -> None:
        for threads in (self._stop_threads, self._write_threads):
            threads.shutdown(cancel_futures=True)

    async def check(self, ref: Ref, last: Outcome | None) -> Outcome | None:
        """None if the notebook is gone. If it changes meanwhile, the check starts over."""
        for _ in range(_ATTEMPTS):
            tracked = self._inventory.get(ref)
            if tracked is None or tracked.notebook.deleting:
                return None
            if last and last.notebook.uid != tracked.notebook.uid:
                last = None
            try:
                return await self._attempt(tracked, last)
            except NotFound:
                return None
            except Conflict:
                metrics.WRITES.labels("conflict").inc()
                await self._await_change(tracked.notebook)
            except ApiError as error:
                metrics.WRITES.labels("error").inc()
                log.error("cannot annotate: %s", error, extra={"notebook": str(ref)})
                raise
            except Exception:
                log.exception("the check crashed", extra={"notebook": str(ref)})
                raise
        raise Conflict(f"{ref} changed during each of {_ATTEMPTS} checks; try again")

    async def _attempt(self, tracked: Tracked, last: Outcome | None) -> Outcome:
        notebook = tracked.notebook
        if notebook.stopped:
            await self._write(notebook, record_stopped(notebook), self._write_threads)
            return Outcome(notebook)

        async with self._probe_slots:
            evidence, verdict, now = await self._look(tracked, last, fresh=False)
        if verdict.state is State.STOPPED:
            async with self._stop_slots:
                first = Outcome(notebook, evidence, verdict, now)
                evidence, verdict, now = await self._look(tracked, first, fresh=True)
                if verdict.state is State.STOPPED:
                    await self._stop(notebook, verdict, now)
        if verdict.state is not State.STOPPED:
            change = record_verdict(notebook, verdict, last.verdict if last else None, now)
            await self._write(notebook, change, self._write_threads)
        return Outcome(notebook, evidence, verdict, now)

    async def _look(
        self, tracked: Tracked, last: Outcome | None, fresh: bool
    ) -> tuple[Evidence, Verdict, float]:
        notebook, inventory = tracked.notebook, self._inventory
        known = _known_server(tracked, inventory.pod(notebook.ref), last)
        # The server comes last, so that nothing slow follows the answer about running cells.
        usage = await self._usage.ask(notebook, inventory.pod(notebook.ref), fresh)
        activity = await self._servers.ask(notebook, known)
        metrics.PROBES.labels(activity.problem.cause if activity.problem else "Ok").inc()

        now, evidence = time.time(), Evidence(activity, usage)
        worked = last.verdict.clocks.worked if last and last.verdict else None
        clocks = recall(notebook, Clocks(worked, tracked.resumed), now)
        namespace = inventory.namespace_annotations(notebook.ref.namespace)
        limits = limits_for(notebook, namespace, self._settings)
        pod = inventory.pod(notebook.ref)
        return evidence, judge(notebook, pod, evidence, clocks, limits, self._settings, now), now

    async def _stop(self, notebook: Notebook, verdict: Verdict, now: float) -> None:
        assert verdict.deadline
        change = record_verdict(notebook, verdict, None, now)
        if await self._write(notebook, change, self._stop_threads):
            metrics.count_stop(notebook, verdict.deadline.rule, now)

    async def _write(self, notebook: Notebook, change: Change, threads: ThreadPoolExecutor) -> bool:
        if not change.patch:
            return False
        loop = asyncio.get_running_loop()
        if written := await loop.run_in_executor(threads, self._send, notebook, change):
            await self._await_change(notebook)  # Or the next check would start from the old copy.
        return written

    def _send(self, notebook: Notebook, change: Change) -> bool:
        if not self._may_write():
            return False
        if not self._inventory.fresh:
            raise Unreachable("the watches are stale, so a limit or a pod may have changed unseen")
        namespace, name = notebook.ref
        # The version makes the API server refuse the write if anything has changed unseen.
        metadata = {"resourceVersion": notebook.version, "annotations": change.patch}
        self._client.patch(NOTEBOOKS, name, {"metadata": metadata}, namespace)
        metrics.WRITES.labels("ok").inc()
        about = Metadata(name=name, namespace=namespace, uid=notebook.uid)
        for notice in change.notices:
            level = logging.WARNING if notice.warning else logging.INFO
            fields = {"notebook": str(notebook.ref), "reason": notice.reason}
            log.log(level, "%s", notice.message, extra=fields)
            self._events.record(NOTEBOOKS, about, *notice)
        return True

    async def _await_change(self, notebook: Notebook) -> None:
        """Take the change from the watch: a GET would hide a stop and a start in between."""
        give_up = time.monotonic() + _WATCH_LAG
        while time.monotonic() < give_up:
            tracked = self._inventory.get(notebook.ref)
            if tracked is None or tracked.notebook.version != notebook.version:
                return
            await asyncio.sleep(0.05)


def _known_server(tracked: Tracked, pod: NotebookPod | None, last: Outcome | None) -> Server | None:
    """What the last check found, unless the notebook has since started again with any image."""
    started = latest(
        tracked.resumed, tracked.notebook.container_started, pod.created if pod else None
    )
    if last is None or last.evidence is None or last.at <= (started or 0):
        return None
    return last.evidence.activity.server
