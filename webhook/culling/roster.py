"""The notebooks of every kind as the cluster records them, for those who only look."""

from typing import Any

from msgspec.structs import replace

from webhook.api.objects import Object
from webhook.culling.notebook import Notebook, culling_annotations
from webhook.culling.targets.custom import CustomObject
from webhook.culling.targets.jupyterhub.ledger import StoredLedger, decode_ledgers
from webhook.culling.targets.jupyterhub.stores import BARE_KEY, LABEL, ClocksObject
from webhook.culling.targets.notebooks import NOTEBOOKS, KubeflowNotebooks
from webhook.culling.targets.tables import ObjectTable
from webhook.culling.targets.workspaces import (
    WORKSPACE_KINDS,
    WORKSPACES,
    KubeflowWorkspaces,
    kind_template,
    with_requests,
)
from webhook.kube.client import Client, Forbidden
from webhook.kube.resources import CONFIG_MAPS, NAMESPACES, Resource
from webhook.kube.watch import Watch


class Roster:
    """Call `load`, or keep `watches` running."""

    def __init__(
        self, client: Client, namespace: str | None = None, labels: str = "", with_hub: bool = True
    ) -> None:
        self._client = client
        self._notebooks = ObjectTable(KubeflowNotebooks.read)
        self._workspaces = ObjectTable(KubeflowWorkspaces.read)
        self._kinds = ObjectTable(kind_template)
        self._ledgers = ObjectTable(_ledgers_in)
        self._namespaces = ObjectTable(_annotations_of)
        chosen: dict[str, Any] = {"optional": True, "namespace": namespace, "labels": labels}
        watches: list[Watch[Any]] = [
            Watch(client, NOTEBOOKS, CustomObject, self._notebooks, **chosen),
            Watch(client, WORKSPACES, CustomObject, self._workspaces, **chosen),
            Watch(client, WORKSPACE_KINDS, CustomObject, self._kinds, optional=True),
            Watch(client, NAMESPACES, Object, self._namespaces),
        ]
        if with_hub:
            watches.append(Watch(client, CONFIG_MAPS, ClocksObject, self._ledgers, labels=LABEL))
        self.watches = {watch.resource: watch for watch in watches}

    def load(self) -> dict[Resource, Forbidden]:
        """List once. Returns what exists and was refused."""
        refused = {}
        for resource, watch in self.watches.items():
            try:
                watch.load()
            except Forbidden as error:
                # No notebook is left out for a user who may not list the namespaces.
                if resource != NAMESPACES and self._client.serves(resource):
                    refused[resource] = error
        return refused

    @property
    def has_platform(self) -> bool:
        """Whether there is anywhere that a notebook could have been found."""
        kinds = (self.watches[NOTEBOOKS], self.watches[WORKSPACES])
        return bool(self._ledgers.rows) or any(each.listed and not each.absent for each in kinds)

    def hub_ledgers(self) -> list[StoredLedger]:
        return [each for ledgers in self._ledgers.rows.copy().values() for each in ledgers]

    def notebooks(self) -> list[Notebook]:
        kinds, namespaces = self._kinds.rows, self._namespaces.rows
        notebooks = [
            *self._notebooks.rows.copy().values(),
            *(with_requests(each, kinds) for each in self._workspaces.rows.copy().values()),
            *(each for ledgers in self._ledgers.rows.copy().values() for each in _servers(ledgers)),
        ]
        return [
            replace(each, namespace_annotations=namespaces.get(("", each.ref.namespace), {}))
            for each in notebooks
        ]


def _annotations_of(namespace: Object) -> dict[str, str]:
    return culling_annotations(namespace.metadata)


def _ledgers_in(item: ClocksObject) -> list[StoredLedger]:
    return sorted(decode_ledgers(item.contents), key=lambda each: each.written)


def _servers(ledgers: list[StoredLedger]) -> list[Notebook]:
    """Each run of a server once, as it was last recorded. Two hubs can have the same user."""
    runs = {}
    for ledger in ledgers:
        # A later culler has found none of its servers running, or it would have taken it over.
        is_outdated = ledger.key == BARE_KEY and ledger.written < ledgers[-1].written
        for name, entry in ledger.entries.items():
            if entry.stopped_at or not is_outdated:
                runs[name, entry.started] = entry.as_notebook(name)
    return [runs[run] for run in sorted(runs)]
