"""Finds a notebook's pod. Other pods may copy the notebook's label, so ownership decides."""

import asyncio
from typing import NamedTuple

from webhook.api.objects import Condition, Fields, Object, OwnerReference, PodSpec, find_condition
from webhook.api.requests import demand_of
from webhook.api.timestamps import parse_timestamp
from webhook.culling.notebook import Notebook, NotebookPod, culling_annotations
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import STATEFUL_SETS


class _Readiness(Fields):
    start_time: str | None = None
    conditions: tuple[Condition, ...] | None = None


class PodObject(Object):
    spec: PodSpec = PodSpec()
    status: _Readiness = _Readiness()


class LabelledPod(NamedTuple):
    pod: NotebookPod
    controller: OwnerReference | None
    annotations: dict[str, str]


def labelled_pod(item: PodObject) -> LabelledPod:
    metadata, status = item.metadata, item.status
    created = parse_timestamp(metadata.creation_timestamp) or 0.0
    ready = find_condition(status.conditions, "Ready") or Condition()
    pod = NotebookPod(
        name=metadata.name,
        namespace=metadata.namespace,
        uid=metadata.uid,
        created=created,
        started=parse_timestamp(status.start_time),
        ready=ready.status == "True",
        since=parse_timestamp(ready.last_transition_time) or created,
        requests=demand_of(item.spec).requests,
        has_claims=bool(item.spec.resource_claims),
    )
    return LabelledPod(pod, metadata.controller, culling_annotations(metadata))


class Ownership:
    """Follows owner references from a pod to its StatefulSet, and from there to the notebook."""

    # Looking up an owner again costs only one request, so the whole cache is cleared when it is
    # full.
    _MAX_REMEMBERED = 50_000

    def __init__(self, client: Client) -> None:
        self._client = client
        self._owners: dict[str, str] = {}

    async def pod_of(self, notebook: Notebook, candidates: list[LabelledPod]) -> NotebookPod | None:
        """The notebook's own pod.

        Usually the pod's name decides, and no StatefulSet has to be read.
        """
        for pod, controller, _ in candidates:
            is_expected = (pod.namespace, pod.name) == notebook.pod_key
            if is_expected and (controller is None or controller.kind == "StatefulSet"):
                return pod
        for pod, controller, _ in candidates:
            if controller and await self._owner_of(pod.namespace, controller) == notebook.uid:
                return pod
        return None

    async def _owner_of(self, namespace: str, controller: OwnerReference) -> str:
        if controller.kind != "StatefulSet":
            return controller.uid
        if len(self._owners) > self._MAX_REMEMBERED:
            self._owners.clear()
        if (owner := self._owners.get(controller.uid)) is None:
            owner = await asyncio.to_thread(self._read_owner, namespace, controller)
            self._owners[controller.uid] = owner
        return owner

    def _read_owner(self, namespace: str, stateful_set: OwnerReference) -> str:
        try:
            found = self._client.get(STATEFUL_SETS, stateful_set.name, namespace, into=Object)
        except NotFound:
            return ""
        owner = found.metadata.controller
        return owner.uid if owner and found.metadata.uid == stateful_set.uid else ""
