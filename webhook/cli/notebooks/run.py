"""Where `ballast notebooks` looks, and how it stops and starts each kind."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from webhook.api.errors import BallastError
from webhook.cli.output import progress, progress_bar
from webhook.cli.source import open_cluster
from webhook.culling import changes
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.reasons import StopRule
from webhook.culling.roster import Roster
from webhook.culling.targets.custom import CustomObject, CustomResourceTarget, if_unchanged
from webhook.culling.targets.jupyterhub.api import HubApi, HubServer, parse_hub_url
from webhook.culling.targets.jupyterhub.ledger import (
    KIND,
    StoredLedger,
    decode_ledgers,
    latest_entries,
    read_ledger,
)
from webhook.culling.targets.jupyterhub.scopes import require_scopes
from webhook.culling.targets.jupyterhub.servers import as_notebook
from webhook.culling.targets.jupyterhub.stores import FileStore, key_for
from webhook.culling.targets.notebooks import KubeflowNotebooks
from webhook.culling.targets.workspaces import KubeflowWorkspaces
from webhook.culling.variables import read_settings
from webhook.kube.client import Client, Conflict, NotFound, connect
from webhook.kube.config import is_configured
from webhook.kube.isolation import Skipped

T = TypeVar("T")

_KINDS: tuple[type[CustomResourceTarget], ...] = (KubeflowNotebooks, KubeflowWorkspaces)
_ATTEMPTS = 5


class NotebookSources(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    jupyterhub_url: str | None = None
    state_file: Path | None = None
    snapshot_file: Path | None = None


@progress_bar("Finding notebooks")
def find(
    where: NotebookSources, namespace: str | None, everywhere: bool, labels: str, skipped: Skipped
) -> tuple[list[Notebook], str | None, float]:
    """The notebooks, the one namespace that was searched, and the time of the answer.

    Whatever could not be read is added to `skipped`.
    """
    hub, found, scope, ledgers = where.jupyterhub_url, [], None, []
    if where.state_file and not hub:
        progress("warning: --state-file has no effect without --jupyterhub-url")
    now = time.time()
    if not hub or where.snapshot_file or is_configured(where.kubeconfig, where.context):
        client = open_cluster(where.kubeconfig, where.context, where.snapshot_file)
        now = client.clock()
        scope = None if everywhere else namespace or client.namespace
        roster = Roster(client, scope, labels, with_hub=bool(hub) or not (scope or labels))
        refused = roster.load()
        if not (hub or roster.has_platform):
            raise next(iter(refused.values()), None) or BallastError(
                "this cluster has no Notebook CRD (kubeflow.org/v1) or Workspace CRD; "
                "check the context, or for a JupyterHub pass -A or --jupyterhub-url"
            )
        for resource, error in refused.items():
            progress(f"warning: {resource.plural} are left out: {error}")
        for watch in roster.watches.values():
            skipped.include(watch.unreadable)
        found, ledgers = roster.notebooks(), roster.hub_ledgers()
    if not hub or labels:
        return found, scope, now
    return (
        [each for each in found if each.ref.kind != KIND] + _on_hub(hub, where.state_file, ledgers),
        scope,
        now,
    )


def _on_hub(url: str, state_file: Path | None, in_cluster: list[StoredLedger]) -> list[Notebook]:
    async def list_servers(api: HubApi) -> list[HubServer]:
        require_scopes(await api.scopes(), "list:users", "read:servers")
        return (await api.servers())[0]

    hub, servers = parse_hub_url(url), _ask_hub(url, list_servers)
    file = FileStore(state_file) if state_file else FileStore.for_hub(hub)
    others = [] if state_file else in_cluster + decode_ledgers(file.others())
    started = {server.full_name: server.started for server in servers}
    own = [each for each in others if each.key == key_for(hub) or each.is_of_hub(started)]
    entries = latest_entries([*own, read_ledger(file)])
    stopped = {name: entry.as_notebook(name) for name, entry in entries.items() if entry.stopped_at}
    running = {s.full_name: as_notebook(s, entries.get(s.full_name)) for s in servers}
    return [notebook for _, notebook in sorted((stopped | running).items())]


def switch(
    where: NotebookSources, names: list[str], namespace: str | None, kind: str | None, stopped: bool
) -> None:
    if (hub := where.jupyterhub_url) and not kind:
        _each(names, lambda name: _report(name, stopped, _switch_server(hub, name, stopped)))
        return
    client = connect(where.kubeconfig, where.context)
    kinds = [each for each in _KINDS if kind in (None, each.resource.kind.lower())]
    served = [each for each in kinds if client.serves(each.resource)]

    def switch_one(target: str) -> None:
        prefix, _, name = target.rpartition("/")
        if not name or "/" in prefix:
            raise BallastError(f"{target!r} is not a notebook; write NAME or NAMESPACE/NAME")
        ref = Ref(prefix or namespace or client.namespace, name)
        _report(str(ref), stopped, _switch_object(client, served, ref, stopped))

    _each(names, switch_one)


def _each(names: list[str], act: Callable[[str], None]) -> None:
    """Act on each name. As in kubectl, one that fails does not hold back the others."""
    errors = []
    for name in names:
        try:
            act(name)
        except BallastError as error:
            errors.append(str(error))
    if errors:
        raise BallastError("; ".join(dict.fromkeys(errors)))


def _report(name: str, stopped: bool, changed: bool) -> None:
    if changed:
        print(f"{name} {'stopped' if stopped else 'started'}")
    else:
        print(f"{name} is already {'stopped' if stopped else 'running'}")


def _switch_object(
    client: Client, kinds: list[type[CustomResourceTarget]], ref: Ref, stopped: bool
) -> bool:
    for _attempt in range(_ATTEMPTS):
        found = [(kind, each) for kind in kinds if (each := _get(client, kind, ref))]
        if not found:
            raise BallastError(f"there is no notebook {ref}; see `ballast notebooks -A`")
        if len(found) > 1:
            raise BallastError(f"{ref} is both a Notebook and a Workspace; choose with --kind")
        ((kind, notebook),) = found
        if notebook.stopped == stopped:
            return False
        now = time.time()
        notes = changes.start(now)
        if stopped:
            notes = changes.stop(StopRule.REQUESTED, "by `ballast notebooks stop`")
        patch = if_unchanged(notebook, kind.switch(notes, stopped, now))
        with suppress(Conflict, NotFound):
            client.patch(kind.resource, ref.name, patch, ref.namespace)
            return True
    raise BallastError(f"{ref} keeps changing; try again")


def _get(client: Client, kind: type[CustomResourceTarget], ref: Ref) -> Notebook | None:
    try:
        return kind.read(client.get(kind.resource, ref.name, ref.namespace, into=CustomObject))
    except NotFound:
        return None


def _switch_server(url: str, full_name: str, stopped: bool) -> bool:
    user, slash, name = full_name.partition("/")
    if not user or (slash and not name) or "/" in name or {user, name} & {".", ".."}:
        raise BallastError(f"{full_name!r} is not a hub's server; write USER or USER/SERVER")

    async def act(api: HubApi) -> bool:
        require_scopes(await api.scopes(), "read:servers")
        # Asked to start a named server that it does not know, the hub would create one.
        running = await api.is_running(user, name)
        if running is not None and running != stopped:
            return False
        if running is None or not await api.switch(user, name, stopped):
            raise BallastError(f"the hub has no server {full_name}, or the token may not reach it")
        return True

    return _ask_hub(url, act)


def _ask_hub(url: str, question: Callable[[HubApi], Awaitable[T]]) -> T:
    variables = {name: text for name, text in os.environ.items() if name.startswith("JUPYTERHUB_")}
    api = HubApi(url, read_settings(variables)[0])

    async def ask() -> T:
        try:
            return await question(api)
        finally:
            await api.close()

    return asyncio.run(ask())
