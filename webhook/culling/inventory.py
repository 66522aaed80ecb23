"""The Notebooks, their pods and their namespaces, kept current by watches."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from webhook.api.errors import BallastError
from webhook.api.objects import Metadata, Object
from webhook.culling.notebook import (
    POD_LABEL,
    Key,
    Notebook,
    NotebookObject,
    NotebookPod,
    PodObject,
    Ref,
    culling_annotations,
    notebook_of,
    pod_of,
)
from webhook.culling.reasons import State
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import NAMESPACES, PODS, Resource
from webhook.kube.watch import Watch
from webhook.runtime.supervisor import Supervisor

NOTEBOOKS = Resource("kubeflow.org/v1", "Notebook", "notebooks", True)

T = TypeVar("T", bound=Object)
V = TypeVar("V")


class NoNotebookCrd(BallastError):
    def __init__(self) -> None:
        super().__init__("this cluster has no Notebook CRD (kubeflow.org/v1); check the context")


def list_notebooks(
    client: Client, namespace: str | None = None, labels: str = ""
) -> list[Notebook]:
    try:
        items = client.list(NOTEBOOKS, namespace, into=NotebookObject, labels=labels)
    except NotFound:
        raise NoNotebookCrd from None
    return [notebook_of(item) for item in items]


class Tracked(NamedTuple):
    notebook: Notebook
    # When the watch saw its stop annotation go. A check would miss a quick stop and start.
    resumed: float | None = None


class _Table(Generic[T, V]):
    """A watch's sink. Rows are immutable and replaced whole, so readers need no lock."""

    def __init__(self, key: Callable[[Metadata], Ref | None], row: Callable[[T], V]) -> None:
        self.rows: dict[Ref, V] = {}
        self._key = key
        self._row = row
        self._unlisted: set[Ref] = set()

    def begin_list(self) -> None:
        self._unlisted = set(self.rows)

    def put(self, item: T) -> None:
        if key := self._key(item.metadata):
            self.rows[key] = self._row(item)
            self._unlisted.discard(key)

    def remove(self, metadata: Metadata) -> None:
        if key := self._key(metadata):
            self.rows.pop(key, None)

    def end_list(self) -> None:
        for key in self._unlisted:
            self.rows.pop(key, None)


def _own_name(metadata: Metadata) -> Ref:
    return Ref(metadata.namespace, metadata.name)


def _notebook_of_pod(metadata: Metadata) -> Ref | None:
    """The server is its StatefulSet's only pod. Others may have copied the label from it."""
    name = (metadata.labels or {}).get(POD_LABEL)
    return Ref(metadata.namespace, name) if name and metadata.name.endswith("-0") else None


class Inventory:
    def __init__(self, client: Client) -> None:
        self._notebooks = _Table(_own_name, self._track)
        self._pods = _Table(_notebook_of_pod, pod_of)
        self._namespaces = _Table[Object, dict[str, str]](
            _own_name, lambda namespace: culling_annotations(namespace.metadata)
        )
        self._watches: list[Watch[Any]] = [
            Watch(client, NOTEBOOKS, NotebookObject, self._notebooks, optional=True),
            Watch(client, PODS, PodObject, self._pods, labels=POD_LABEL),
            Watch(client, NAMESPACES, Object, self._namespaces),
        ]
        # Notebooks just stopped or started, to be recorded without waiting for the next pass.
        self.switched: deque[Ref] = deque()

    def load(self) -> None:
        """List once, raising what a watch would only log."""
        for watch in self._watches:
            watch.load()

    def start(self, supervisor: Supervisor) -> None:
        for watch in self._watches:
            supervisor.spawn(f"watch-{watch.resource.plural}", watch.run)

    @property
    def fresh(self) -> bool:
        return all(watch.fresh for watch in self._watches)

    @property
    def has_crd(self) -> bool:
        return not self._watches[0].absent

    def refs(self) -> list[Ref]:
        return list(self._notebooks.rows)

    def get(self, ref: Ref) -> Tracked | None:
        return self._notebooks.rows.get(ref)

    def pod(self, ref: Ref) -> NotebookPod | None:
        return self._pods.rows.get(ref)

    def namespace_annotations(self, name: str) -> dict[str, str]:
        return self._namespaces.rows.get(Ref("", name), {})

    def _track(self, item: NotebookObject) -> Tracked:
        new = notebook_of(item)
        before = self.get(new.ref)
        if before is None or before.notebook.uid != new.uid:
            return Tracked(new)
        old = before.notebook
        if old.stopped != new.stopped:
            self.switched.append(new.ref)
        if new.stopped:
            return Tracked(new)
        # The second case is a stop and a start that both fell into a gap in the watch.
        resumed = old.stopped or (_marked_stopped(new) and not _marked_stopped(old))
        return Tracked(new, time.time() if resumed else before.resumed)


def _marked_stopped(notebook: Notebook) -> bool:
    return notebook.annotations.get(Key.STATE) == State.STOPPED
