"""The code shared by platforms on which a notebook is a custom resource with one pod."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from webhook.api.objects import Metadata, Object
from webhook.api.timestamps import parse_timestamp
from webhook.culling.changes import Change, Patch
from webhook.culling.notebook import Key, Notebook, Ref, culling_annotations
from webhook.culling.reasons import State
from webhook.culling.target import MayWrite, Target
from webhook.culling.targets.pods import Ownership, PodObject, labelled_pod
from webhook.culling.targets.tables import (
    GroupedTable,
    ObjectKey,
    ObjectTable,
    WatchGroup,
)
from webhook.kube.client import Client, Conflict
from webhook.kube.events import EventRecorder
from webhook.kube.isolation import Failure
from webhook.kube.resources import PODS, Resource
from webhook.runtime.supervisor import Supervisor

T = TypeVar("T")

_MAX_WRITES = 8
_WATCH_LAG = 2.0


class CustomObject(Object):
    """Spec and status are decoded separately, so a malformed one does not hide the notebook."""

    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")


def read_part(part: msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(part, type=shape)
    except msgspec.ValidationError:
        return shape()


def bare_notebook(resource: Resource, metadata: Metadata) -> Notebook:
    return Notebook(
        Ref(metadata.namespace, metadata.name, resource.kind),
        uid=metadata.uid,
        version=metadata.resource_version,
        annotations=culling_annotations(metadata),
        created=parse_timestamp(metadata.creation_timestamp),
    )


class CustomResourceTarget(Target):
    """A target that stores its clocks in the custom resource's annotations.

    Every write carries the resourceVersion that was judged.
    """

    resource: Resource
    how_to_keep = (
        "To keep it, run a cell, or annotate it with kubeballast.io/notebook-idle-time=never."
    )
    how_to_start = "Its volumes are kept. Start it again from Kubeflow's web app."

    def __init__(self, client: Client, supervisor: Supervisor, may_write: MayWrite) -> None:
        super().__init__()
        self.kind = self.resource.kind
        self._client, self._may_write = client, may_write
        self._events = EventRecorder(client, "ballast-culler")
        self._ownership = Ownership(client)
        self._notebooks = ObjectTable(self._track)
        self._pods = GroupedTable(labelled_pod, self.claimed_by)
        self.watches = WatchGroup(client, supervisor)
        self._watch = self.watches.add(self.resource, CustomObject, self._notebooks, optional=True)
        self.watches.add(PODS, PodObject, self._pods, labels=self.pod_labels)
        # The resourceVersions that are known to be out of date, and that the watch has yet to
        # replace.
        self._superseded: dict[Ref, str] = {}
        # Stops have their own threads, so that they never wait behind other writes.
        self._stop_threads = ThreadPoolExecutor(self.max_stops, "stop")
        self._write_threads = ThreadPoolExecutor(_MAX_WRITES, "write")

    @staticmethod
    @abstractmethod
    def read(item: CustomObject) -> Notebook:
        """The notebook, with the fields that the object alone can supply."""

    @staticmethod
    @abstractmethod
    def switch(annotations: Patch, stopped: bool, now: float) -> dict[str, Any]:
        """The merge patch that stops or starts a notebook, and also sets these annotations."""

    @abstractmethod
    def locate(self, notebook: Notebook) -> Notebook:
        """Add the server's address, and any other field that depends on other objects."""

    def claimed_by(self, metadata: Metadata) -> ObjectKey:
        return metadata.namespace, (metadata.labels or {}).get(self.pod_labels, "")

    async def list(self) -> list[Ref]:
        # If the CRD is not installed, nothing is watched, so the culler needs no permission for it.
        if not (self.watches.started or await asyncio.to_thread(self.is_installed)):
            return []
        await self.watches.follow()
        refs = [each.ref for each in list(self._notebooks.rows.values()) if each]
        for gone in self._superseded.keys() - refs:
            del self._superseded[gone]
        return refs

    def unreadable(self) -> Sequence[Failure]:
        return self._watch.unreadable

    def is_installed(self) -> bool:
        return self._client.serves(self.resource)

    async def get(self, ref: Ref, fresh: bool = False) -> Notebook | None:
        if (notebook := await self._current(ref)) is None or notebook.stopped:
            return notebook
        notebook = self.locate(notebook)
        namespace = self.watches.namespace_annotations(ref.namespace)
        notebook = replace(
            notebook,
            namespace_annotations=namespace,
            owner=notebook.owner or namespace.get("owner", ""),
        )
        if pod := await self._ownership.pod_of(notebook, self._pods.members(ref[:2])):
            # A webhook may have added GPUs to the pod, and the template may be newer than the pod.
            requests = {**notebook.requests, **pod.requests}
            return replace(notebook, pod=pod, pod_key=(pod.namespace, pod.name), requests=requests)
        return notebook

    async def record(self, notebook: Notebook, change: Change) -> bool:
        patch = {"metadata": {"annotations": change.patch}}
        return await self._write(notebook, patch, change, self._write_threads)

    async def stop(self, notebook: Notebook, change: Change, now: float) -> bool:
        patch = self.switch(change.patch, True, now)
        return await self._write(notebook, patch, change, self._stop_threads)

    async def close(self) -> None:
        for threads in (self._stop_threads, self._write_threads):
            threads.shutdown(cancel_futures=True)

    async def _current(self, ref: Ref) -> Notebook | None:
        """The notebook from the watch, after a short wait if the cached version is out of date.

        A GET would be quicker, but it would miss a stop and a start that happened in between.
        """
        old, give_up = self._superseded.pop(ref, None), time.monotonic() + _WATCH_LAG
        while True:
            notebook = self._notebooks.rows.get(ref[:2])
            if notebook is None or notebook.version != old or time.monotonic() > give_up:
                return notebook
            await asyncio.sleep(0.05)

    async def _write(
        self, notebook: Notebook, patch: dict[str, Any], change: Change, threads: ThreadPoolExecutor
    ) -> bool:
        loop = asyncio.get_running_loop()
        try:
            written = await loop.run_in_executor(threads, self._send, notebook, patch, change)
        except Conflict:
            self._superseded[notebook.ref] = notebook.version
            raise
        if written:
            self._superseded[notebook.ref] = notebook.version
        return written

    def _send(self, notebook: Notebook, patch: dict[str, Any], change: Change) -> bool:
        if not self._may_write():
            return False
        self.watches.require_fresh()
        namespace, name, _ = notebook.ref
        self._client.patch(self.resource, name, if_unchanged(notebook, patch), namespace)
        about = Metadata(name=name, namespace=namespace, uid=notebook.uid)
        for notice in change.notices:
            self._events.record(self.resource, about, *notice)
        return True

    def _track(self, item: CustomObject) -> Notebook | None:
        if item.metadata.deletion_timestamp:
            return None
        new = self.read(item)
        old = self._notebooks.rows.get(new.ref[:2])
        if old is None or old.uid != new.uid:
            return new
        if old.stopped != new.stopped:
            self.switched.append(new.ref)
        if new.stopped:
            return new
        # The second condition catches a stop and a start that both happened while the watch was
        # down.
        resumed = old.stopped or (_marked_stopped(new) and not _marked_stopped(old))
        return replace(new, resumed=time.time() if resumed else old.resumed)


def if_unchanged(notebook: Notebook, patch: dict[str, Any]) -> dict[str, Any]:
    """Add the resourceVersion, so that the API server refuses the patch if the object changed."""
    return patch | {"metadata": patch["metadata"] | {"resourceVersion": notebook.version}}


def _marked_stopped(notebook: Notebook) -> bool:
    return notebook.annotations.get(Key.STATE) == State.STOPPED
