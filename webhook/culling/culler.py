"""The culling loop: every period, check every notebook. No check or target waits for another."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from threading import Event

from webhook.api.errors import BallastError, InvalidInput
from webhook.culling import metrics
from webhook.culling.check import Checker, CheckResult
from webhook.culling.notebook import Ref
from webhook.culling.notify import Notifier
from webhook.culling.probes.fetch import open_session
from webhook.culling.probes.kernels import KernelProbe
from webhook.culling.probes.servers import ServerProbe
from webhook.culling.reasons import State
from webhook.culling.settings import CullSettings
from webhook.culling.target import Target
from webhook.culling.usage import UsageProbe
from webhook.kube.client import Client

log = logging.getLogger(__name__)

_TICK = 0.1
# The longest wait before a target that could not be listed is tried again.
_RETRY = 10.0
# Kubeflow's culler annotates every running notebook at each of its checks, by default once a
# minute. It is taken to be off if it has written nothing for this long.
_BUILTIN_SILENCE = 600.0


class _Passes:
    """What the loop knows of one target."""

    def __init__(self, checker: Checker) -> None:
        self.checker, self.target = checker, checker.target
        self.results: dict[Ref, CheckResult] = {}
        self.listed: set[Ref] = set()
        self.in_flight: set[Ref] = set()
        self.taken_over = self.is_listing = False
        self.failure: Exception | None = None
        self.next = 0.0  # When the next pass is due, on the monotonic clock.
        self.ended = self.seconds = 0.0
        # Why the last check of a notebook failed.
        self.failed: dict[Ref, str] = {}

    def problems(self) -> list[str]:
        """Describe what was skipped.

        Notebooks that failed for the same cause are named together.
        """
        by_cause: dict[str, list[str]] = {}
        for ref, cause in sorted(self.failed.items()):
            by_cause.setdefault(cause, []).append(str(ref))
        return [
            *([str(self.failure)] if self.failure else []),
            *(f"skipped {failure}" for failure in self.target.unreadable()),
            *(f"skipped {', '.join(names)}: {cause}" for cause, names in by_cause.items()),
        ]


class Culler:
    def __init__(
        self,
        targets: Sequence[Target],
        client: Client | None,
        settings: CullSettings,
        dry_run: bool = False,
        leading: Callable[[], bool] = lambda: True,
    ) -> None:
        self._targets = targets
        self._client = client
        # Probes can read the settings, so remove the hub's token. Only the hub's own client may
        # hold it.
        self._settings = replace(settings, hub_token="")
        self._dry_run = dry_run
        self._leading = leading
        self._all: list[_Passes] = []
        self._builtin = False
        self.failure: Exception | None = None

    def once(self) -> list[CheckResult]:
        """Check every notebook once.

        A notebook whose check fails is skipped, and `failure` names it.
        """

        async def one_pass() -> None:
            async with self._working():
                # Try every target first, so that no notebook is stopped if any URL or token is
                # wrong.
                for passes in self._all:
                    await passes.target.take_over()
                    passes.taken_over = True
                await asyncio.gather(*map(self._pass, self._all))

        asyncio.run(one_pass())
        if problems := [problem for passes in self._all for problem in passes.problems()]:
            self.failure = BallastError("; ".join(problems))
        return [passes.results[ref] for passes in self._all for ref in sorted(passes.results)]

    def run(self, stop: Event) -> None:
        asyncio.run(self._run(stop))

    async def _run(self, stop: Event) -> None:
        async with self._working():
            tasks: set[asyncio.Task[None]] = set()
            async with asyncio.TaskGroup() as group:
                while not stop.is_set():
                    tasks = {task for task in tasks if not task.done()}
                    tasks.update(filter(None, (self._tick(each, group) for each in self._all)))
                    await asyncio.sleep(_TICK)
                for task in tasks:
                    task.cancel()

    def _tick(self, passes: _Passes, group: asyncio.TaskGroup) -> asyncio.Task[None] | None:
        switched = passes.target.switched
        if not self._leading():
            switched.clear()
            passes.results.clear()
            passes.taken_over, passes.next = False, 0.0
            self._publish()
        elif time.monotonic() >= passes.next and not passes.is_listing:
            passes.next = time.monotonic() + self._settings.period
            return group.create_task(self._pass(passes))
        elif switched:
            refs = {switched.popleft() for _ in range(len(switched))}
            switched.extend(refs & passes.in_flight)
            return group.create_task(self._check_all(passes, refs))
        return None

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        settings, notifier = self._settings, None
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(open_session())
            kernels = KernelProbe(settings.probe_timeout)
            stack.push_async_callback(kernels.close)
            if settings.notify_url:
                notifier = Notifier(session, settings.notify_url)
                stack.push_async_callback(notifier.close)
            servers = ServerProbe(session, kernels, settings.probe_timeout)
            self._all = []
            for target in self._targets:
                stack.push_async_callback(target.close)
                usage = UsageProbe(self._client, target.pod_labels, session, settings)
                checker = Checker(target, servers, usage, notifier, settings, self._dry_run)
                self._all.append(_Passes(checker))
            yield

    async def _pass(self, passes: _Passes) -> None:
        began = time.monotonic()
        if (refs := await self._list(passes)) is None:
            passes.next = min(passes.next, time.monotonic() + _RETRY)
            return
        for gone in passes.listed.difference(refs):
            passes.results.pop(gone, None)
            passes.failed.pop(gone, None)
            metrics.forget(gone)
        passes.listed = set(refs)
        await self._check_all(passes, refs)
        self._look_for_builtin_culler()
        passes.seconds, passes.ended = time.monotonic() - began, time.time()
        metrics.PASS_SECONDS.set(max(each.seconds for each in self._all))
        metrics.LAST_PASS.set(min(each.ended for each in self._all))

    async def _list(self, passes: _Passes) -> list[Ref] | None:
        target, refs, before = passes.target, None, passes.failure
        passes.is_listing = True
        try:
            if not passes.taken_over:
                await target.take_over()
                passes.taken_over = True
            refs, passes.failure = await target.list(), None
        except BallastError as error:
            passes.failure = error
            if str(error) != str(before):
                log.error("no %s is culled for now: %s", target.kind, error)
        finally:
            passes.is_listing = False
        metrics.UP.labels(target.kind).set(refs is not None)
        metrics.MISCONFIGURED.set(any(isinstance(p.failure, InvalidInput) for p in self._all))
        return refs

    async def _check_all(self, passes: _Passes, refs: Iterable[Ref]) -> None:
        """Check these notebooks, except those whose previous check still waits for a server."""
        due = [ref for ref in refs if ref not in passes.in_flight]
        passes.in_flight.update(due)
        await asyncio.gather(*(self._check(passes, ref) for ref in due))
        self._publish()

    async def _check(self, passes: _Passes, ref: Ref) -> None:
        last = passes.results.get(ref)
        try:
            result = await passes.checker.check(ref, last)
        # Whatever error one notebook causes, the others must still be checked.
        except Exception as error:
            passes.failed[ref] = str(error)
            return
        finally:
            passes.in_flight.discard(ref)
        passes.failed.pop(ref, None)
        if result is None:
            passes.results.pop(ref, None)
            return
        passes.results[ref] = result
        is_new = last is None or last.state is not result.state
        verb = {State.STOPPED: "stop", State.WARNED: "warn"}.get(result.state)
        if self._dry_run and is_new and verb and result.verdict:
            log.info("dry run: would %s %s: %s", verb, ref, result.verdict.deadline)

    def _results(self) -> Iterable[CheckResult]:
        return (result for passes in self._all for result in passes.results.values())

    def _publish(self) -> None:
        metrics.publish(
            states={p.target.kind: [each.state for each in p.results.values()] for p in self._all},
            causes=(p.cause for r in self._results() if r.verdict for p in r.verdict.problems),
        )

    def _look_for_builtin_culler(self) -> None:
        recent = time.time() - max(_BUILTIN_SILENCE, 3 * self._settings.period)
        found = any((each.notebook.other_culler_seen or 0) > recent for each in self._results())
        if found and not self._builtin:
            log.warning(
                "Kubeflow's built-in culler is running too, and stops notebooks by its own rules; "
                "set ENABLE_CULLING=false on the notebook controller, "
                "and take activityRules out of the WorkspaceKinds"
            )
        self._builtin = found
        metrics.BUILTIN.set(found)
