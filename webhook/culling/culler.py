"""The culling loop: every period, check every notebook. No check waits for another."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing
from threading import Event

from webhook.culling import metrics
from webhook.culling.check import Checker, Outcome
from webhook.culling.inventory import Inventory
from webhook.culling.notebook import Key, Ref
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.probes.fetch import open_session
from webhook.culling.probes.servers import ServerProbe
from webhook.culling.reasons import State
from webhook.culling.settings import CullSettings
from webhook.culling.usage import UsageProbe
from webhook.kube.client import Client

log = logging.getLogger(__name__)

_TICK = 0.1
# Kubeflow's culler stamps every running notebook at each of its checks, by default once a minute.
_BUILTIN_SILENCE = 600.0


class Culler:
    def __init__(
        self,
        client: Client,
        inventory: Inventory,
        settings: CullSettings,
        urls: UrlTemplate,
        dry_run: bool,
        leading: Callable[[], bool],
    ) -> None:
        self._client = client
        self._inventory = inventory
        self._settings = settings
        self._urls = urls
        self._dry_run = dry_run
        self._leading = leading
        self._outcomes: dict[Ref, Outcome] = {}
        self._in_flight: set[Ref] = set()
        self._known: set[Ref] = set()
        self._builtin = False
        self.failure: Exception | None = None

    def once(self) -> list[Outcome]:
        """Check every notebook. One that fails is left out, and sets `failure`."""

        async def one_pass() -> None:
            async with self._checker() as checker:
                await self._pass(checker)

        asyncio.run(one_pass())
        return [outcome for _, outcome in sorted(self._outcomes.items())]

    def run(self, stop: Event) -> None:
        asyncio.run(self._run(stop))

    async def _run(self, stop: Event) -> None:
        switched, next_pass = self._inventory.switched, 0.0
        async with self._checker() as checker, asyncio.TaskGroup() as group:
            while not stop.is_set():
                if not self._leading():
                    # A follower only watches, so that it knows who was started when it takes over.
                    switched.clear()
                    self._outcomes.clear()
                    self._publish()
                    next_pass = 0.0
                elif self._inventory.fresh and time.monotonic() >= next_pass:
                    next_pass = time.monotonic() + self._settings.period
                    group.create_task(self._pass(checker))
                elif switched:
                    refs = {switched.popleft() for _ in range(len(switched))}
                    switched.extend(refs & self._in_flight)
                    group.create_task(self._check_all(checker, refs))
                await asyncio.sleep(_TICK)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

    @asynccontextmanager
    async def _checker(self) -> AsyncIterator[Checker]:
        client, settings = self._client, self._settings
        async with open_session() as session:
            checker = Checker(
                client,
                self._inventory,
                ServerProbe(session, self._urls, settings.probe_timeout),
                UsageProbe(client, session, settings),
                settings,
                may_write=lambda: not self._dry_run and self._leading(),
            )
            with closing(checker):
                yield checker

    async def _pass(self, checker: Checker) -> None:
        began, refs = time.monotonic(), self._inventory.refs()
        for deleted in self._known.difference(refs):
            self._outcomes.pop(deleted, None)
            metrics.forget(deleted)
        self._known = set(refs)
        await self._check_all(checker, refs)
        self._look_for_builtin_culler()
        metrics.PASS_SECONDS.set(time.monotonic() - began)
        metrics.LAST_PASS.set_to_current_time()

    async def _check_all(self, checker: Checker, refs: Iterable[Ref]) -> None:
        """A notebook whose last check is still waiting on its server is left to that check."""
        due = [ref for ref in refs if ref not in self._in_flight]
        self._in_flight.update(due)
        try:
            await asyncio.gather(*(self._check(checker, ref) for ref in due))
        except asyncio.CancelledError:
            self._in_flight.difference_update(due)
            raise
        self._publish()

    async def _check(self, checker: Checker, ref: Ref) -> None:
        last = self._outcomes.get(ref)
        try:
            outcome = await checker.check(ref, last)
        except Exception as error:  # Whatever one notebook causes, the others are still checked.
            self.failure = error
            return
        finally:
            self._in_flight.discard(ref)
        if outcome is None:
            self._outcomes.pop(ref, None)
            return
        self._outcomes[ref] = outcome
        is_new = last is None or last.state is not outcome.state
        if self._dry_run and is_new and outcome.verdict and outcome.state is State.STOPPED:
            log.info("dry run: would stop %s: %s", ref, outcome.verdict.deadline)

    def _publish(self) -> None:
        outcomes = self._outcomes.values()
        metrics.publish(
            states=(outcome.state for outcome in outcomes),
            causes=(p.cause for o in outcomes if o.verdict for p in o.verdict.problems),
        )

    def _look_for_builtin_culler(self) -> None:
        recent = time.time() - max(_BUILTIN_SILENCE, 3 * self._settings.period)
        stamps = (o.notebook.time(Key.BUILTIN_CHECK) or 0 for o in self._outcomes.values())
        found = any(stamp > recent for stamp in stamps)
        if found and not self._builtin:
            log.warning(
                "Kubeflow's built-in culler is running too, and stops notebooks by its own rules; "
                "set ENABLE_CULLING=false on the notebook controller"
            )
        self._builtin = found
        metrics.BUILTIN.set(found)
