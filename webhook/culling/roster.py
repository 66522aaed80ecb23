"""The notebooks of every kind as the cluster records them, for those who only look."""

from contextlib import suppress
from typing import Any

from webhook.api.errors import InvalidInput
from webhook.culling.notebook import Notebook
from webhook.culling.targets.custom import CustomObject
from webhook.culling.targets.jupyterhub.ledger import LedgerEntry, decode_ledger
from webhook.culling.targets.jupyterhub.stores import CONFIG_MAPS, LABEL, ClocksObject
from webhook.culling.targets.notebooks import NOTEBOOKS, KubeflowNotebooks
from webhook.culling.targets.tables import ObjectTable, is_served
from webhook.culling.targets.workspaces import (
    WORKSPACE_KINDS,
    WORKSPACES,
    KubeflowWorkspaces,
    kind_template,
    with_requests,
)
from webhook.kube.client import Client, Forbidden
from webhook.kube.resources import Resource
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
        self._ledgers = ObjectTable(_entries)
        chosen: dict[str, Any] = {"optional": True, "namespace": namespace, "labels": labels}
        watches: list[Watch[Any]] = [
            Watch(client, NOTEBOOKS, CustomObject, self._notebooks, **chosen),
            Watch(client, WORKSPACES, CustomObject, self._workspaces, **chosen),
            Watch(client, WORKSPACE_KINDS, CustomObject, self._kinds, optional=True),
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
                if is_served(self._client, resource):
                    refused[resource] = error
        return refused

    @property
    def has_platform(self) -> bool:
        """Whether there is anywhere that a notebook could have been found."""
        kinds = (self.watches[NOTEBOOKS], self.watches[WORKSPACES])
        return bool(self._ledgers.rows) or any(each.listed and not each.absent for each in kinds)

    def hub_entries(self) -> dict[str, LedgerEntry]:
        return {k: v for entries in list(self._ledgers.rows.values()) for k, v in entries.items()}

    def notebooks(self) -> list[Notebook]:
        kinds = self._kinds.rows
        return [
            *self._notebooks.rows.copy().values(),
            *(with_requests(each, kinds) for each in self._workspaces.rows.copy().values()),
            *(
                entry.as_notebook(name)
                for entries in self._ledgers.rows.copy().values()
                for name, entry in sorted(entries.items())
            ),
        ]


def _entries(item: ClocksObject) -> dict[str, LedgerEntry]:
    entries: dict[str, LedgerEntry] = {}
    for content in item.contents:
        with suppress(InvalidInput):  # Anyone can label a ConfigMap.
            entries |= decode_ledger(content)
    return entries
