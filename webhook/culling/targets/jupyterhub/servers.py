"""A hub's servers. They are asked through the hub's proxy, so they need not be pods."""

import asyncio
import logging
import random
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace
from yarl import URL

from webhook.api.devices import is_gpu
from webhook.api.errors import BallastError
from webhook.api.objects import Metadata
from webhook.api.timestamps import parse_timestamp
from webhook.culling.changes import Change, patched
from webhook.culling.evidence import NotebookProblem, ProblemCause
from webhook.culling.notebook import Key, Notebook, Ref, ServerAddress
from webhook.culling.settings import CullSettings
from webhook.culling.target import MayWrite, Target
from webhook.culling.targets.jupyterhub.api import HubApi, HubServer
from webhook.culling.targets.jupyterhub.ledger import KIND, Ledger, LedgerEntry
from webhook.culling.targets.jupyterhub.pods import POD_LABEL, HubPods
from webhook.culling.targets.jupyterhub.scopes import (
    TOKENS,
    holds,
    may_mint,
    require_scopes,
    scopes_to_cull,
)
from webhook.culling.targets.jupyterhub.tokens import ServerTokens
from webhook.kube.errors import NotFound

log = logging.getLogger(__name__)

# A stop is remembered for this long, so that `ballast notebooks` can say why a server is gone.
_REMEMBER_STOPS = 86400.0
_FIX = (
    "check the server's log, and that --jupyterhub-url leads to the hub's proxy, not its API port"
)
# It takes the hub about 13 ms to create and revoke a token. So among the servers that have no token
# and are not due, a pass probes only this many. It picks those that have waited longest.
_MAX_TURNS = 500
_NOBODY = f"ballast-{uuid.uuid4().hex}"
_NOT_ASKED = NotebookProblem(ProblemCause.NOT_ASKED, "it waits its turn")
_NO_SCOPE = NotebookProblem(
    ProblemCause.NO_TOKEN,
    f"JUPYTERHUB_API_TOKEN lacks the scope {TOKENS} for its owner",
    "add that to the scopes of its role in the hub's configuration",
)


class JupyterHubServers(Target):
    kind = KIND
    pod_labels = POD_LABEL
    how_to_keep = "To keep it, run a cell or type in a terminal. An open tab is not enough."
    how_to_start = "Start it again from the hub's home page."

    def __init__(
        self,
        api: HubApi,
        ledger: Ledger,
        pods: HubPods | None,
        settings: CullSettings,
        may_write: MayWrite,
    ) -> None:
        super().__init__()
        self.max_stops = settings.hub_concurrency
        self._api, self._ledger, self._pods = api, ledger, pods
        self._settings, self._may_write = settings, may_write
        self._tokens = ServerTokens(api, settings)
        # When each server last had its turn, and the servers whose turn it is in this pass.
        self._last_turn: dict[str, float] = {}
        self._turns: set[str] = set()
        self._scopes: frozenset[str] = frozenset()
        self._servers: dict[str, HubServer] = {}
        # When each server was stopped. An entry is kept until a list that began after the stop is
        # read.
        self._just_stopped: dict[str, float] = {}
        self._saves: set[asyncio.Task[None]] = set()

    async def take_over(self) -> None:
        await self._check_token()
        if self._pods:
            await self._pods.follow()
        await self._ledger.load()
        if self._may_write():
            # Save once now, so that a store that cannot be written is reported before it is needed.
            await self._ledger.put({})
        log.info("the hub's clocks are in %s", self._ledger.store)
        if not holds(self._scopes, TOKENS):
            log.warning(
                "JUPYTERHUB_API_TOKEN lacks the scope %s, so no server is asked, and none is "
                "stopped for being idle; add that to the scopes of its role",
                TOKENS,
            )

    async def list(self) -> list[Ref]:
        await self._check_token()
        if self._pods:
            await self._pods.follow()
        began, entries = time.time(), self._ledger.entries
        listed, is_complete = await self._api.servers()
        servers = {server.full_name: server for server in listed}
        running = {name: server.started for name, server in servers.items()}
        entries = {**await self._ledger.tidy(running, self._may_write()), **entries}
        gone: dict[str, LedgerEntry | None] = {}
        for name in entries.keys() - servers.keys() - self._just_stopped.keys():
            if (stopped_at := entries[name].stopped_at) is not None:
                if stopped_at < began - _REMEMBER_STOPS:
                    gone[name] = None
            elif not is_complete and (missed := await self._reread(name)):
                servers[name] = missed
            else:
                gone[name] = None
        self._just_stopped = {name: at for name, at in self._just_stopped.items() if at >= began}
        self._servers = {name: s for name, s in servers.items() if name not in self._just_stopped}
        await self._tokens.keep_only(self._servers.keys())
        self._take_turns()
        if gone and self._may_write():
            await self._ledger.put(gone)
        return [Ref("", name, KIND) for name in {*servers, *self._ledger.entries}]

    async def get(self, ref: Ref, fresh: bool = False) -> Notebook | None:
        server = await self._reread(ref.name) if fresh else self._servers.get(ref.name)
        entry = self._ledger.entries.get(ref.name)
        if server is None:
            return entry.as_notebook(ref.name) if entry and entry.stopped_at else None
        notebook = as_notebook(server, entry)
        self._servers[ref.name] = server
        if self._pods:
            notebook = self._pods.attach(notebook, server)
        if not (self._settings.named_servers if server.name else self._settings.default_servers):
            return replace(notebook, annotations={**notebook.annotations, Key.IDLE_TIME: "never"})
        return notebook

    @asynccontextmanager
    async def access(self, notebook: Notebook, is_due: bool) -> AsyncIterator[Notebook]:
        # If the check is cancelled or crashes, `list` or `close` revokes its token.
        yield replace(notebook, address=await self._address(notebook, is_due))
        await self._tokens.release(notebook.ref.name)

    async def record(self, notebook: Notebook, change: Change) -> bool:
        if not self._may_write():
            return False
        await self._ledger.put({notebook.ref.name: _entry(notebook, change)})
        await self._record_events(notebook, change)
        return True

    async def stop(self, notebook: Notebook, change: Change, now: float) -> bool:
        if not self._may_write():
            return False
        if self._pods:
            self._pods.watches.require_fresh()
        user, _, name = notebook.ref.name.partition("/")
        if not await self._api.switch(user, name, stopped=True):
            # The hub also answers 404 for a server that a filter on delete:servers excludes.
            if await self._reread(notebook.ref.name):
                raise BallastError(f"JUPYTERHUB_API_TOKEN lacks delete:servers for {notebook.ref}")
            raise NotFound(f"{notebook.ref} is gone")
        self._servers.pop(notebook.ref.name, None)
        self._just_stopped[notebook.ref.name] = time.time()
        # The server has been stopped, and the next stop need not wait until that is recorded.
        self._saves.add(task := asyncio.create_task(self._note_stop(notebook, change, now)))
        task.add_done_callback(self._saves.discard)
        return True

    async def close(self) -> None:
        await asyncio.gather(self._tokens.close(), *self._saves)
        await self._api.close()

    async def _check_token(self) -> None:
        self._scopes = await self._api.scopes()
        needed = scopes_to_cull(self._settings, to_stop=self._may_write())
        require_scopes(self._scopes, *needed)

    async def _reread(self, full_name: str) -> HubServer | None:
        user, _, name = full_name.partition("/")
        return await self._api.server(user, name)

    async def _note_stop(self, notebook: Notebook, change: Change, now: float) -> None:
        try:
            entry = replace(_entry(notebook, change), stopped_at=now)
            await self._ledger.put({notebook.ref.name: entry})
        except BallastError as error:
            log.warning("%s was stopped, but: %s", notebook.ref, error)
        await self._tokens.revoke(notebook.ref.name)
        await self._record_events(notebook, change)

    async def _record_events(self, notebook: Notebook, change: Change) -> None:
        if self._pods and (pod := notebook.pod) and change.notices:
            about = Metadata(name=pod.name, namespace=pod.namespace, uid=pod.uid)
            await asyncio.to_thread(self._pods.record_events, about, change.notices)

    def _take_turns(self) -> None:
        # New servers come first, in random order. Otherwise every `--once` run would probe the same
        # ones.
        self._last_turn = {n: self._last_turn.get(n) or -random.random() for n in self._servers}
        waiting = (name for name in self._last_turn if not self._tokens.keeps(name))
        self._turns = set(sorted(waiting, key=self._last_turn.__getitem__)[:_MAX_TURNS])
        # A server that does not use its turn, such as a web app, also goes to the back of the
        # queue.
        self._last_turn |= dict.fromkeys(self._turns, time.monotonic())

    async def _address(self, notebook: Notebook, is_due: bool) -> ServerAddress | NotebookProblem:
        name = notebook.ref.name
        if (server := self._servers.get(name)) is None:
            raise NotFound(f"{notebook.ref} is gone")
        if not may_mint(self._scopes, server):
            return _NO_SCOPE
        if not (is_due or name in self._turns or self._tokens.keeps(name)):
            return _NOT_ASKED
        was_refused = ProblemCause.FORBIDDEN in notebook.annotations.get(Key.PROBLEM, "")
        try:
            token = await self._tokens.take(server, verify=was_refused)
        except BallastError as error:
            return NotebookProblem(ProblemCause.NO_TOKEN, f"it has no token, because {error}")
        # If the user has a subdomain, it goes in the Host header, so that all requests go to one
        # address.
        own = URL(server.url, encoded=True)
        return ServerAddress(
            f"{self._api.base.origin()}{own.raw_path.rstrip('/')}",
            owns_root=False,
            proxied=True,
            shadowed=server.shadowed,
            host=own.raw_authority,
            token=token,
            tls=self._api.tls,
            vacant_url=str(self._api.base / "user" / _NOBODY),
            fix=_FIX,
        )


def as_notebook(server: HubServer, entry: LedgerEntry | None) -> Notebook:
    started = parse_timestamp(server.started)
    is_same_run = entry is not None and entry.started == server.started
    return Notebook(
        Ref("", server.full_name, KIND),
        uid=server.started,
        annotations=entry.annotations if entry and is_same_run else {},
        requests=entry.gpus if entry and is_same_run else {},
        started=started,
        owner=server.user,
        groups=server.groups,
        profile=server.profile,
        reported=parse_timestamp(server.last_activity) or started,
    )


def _entry(notebook: Notebook, change: Change) -> LedgerEntry:
    # The idle limit comes from the pod or the settings. It is not stored, or it would outlive them.
    annotations = patched(notebook.annotations, change.patch | {Key.IDLE_TIME: None})
    gpus = {name: amount for name, amount in notebook.requests.items() if is_gpu(name)}
    return LedgerEntry(notebook.uid, annotations, gpus)
