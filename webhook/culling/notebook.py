"""Kubeflow Notebooks and their pods, reduced to what culling needs."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

import msgspec

from webhook.api.devices import is_gpu
from webhook.api.errors import InvalidInput
from webhook.api.objects import Condition, Fields, Metadata, Object, PodSpec, find_condition
from webhook.api.requests import Amounts, demand_of
from webhook.api.timestamps import parse_timestamp

# The label that ties a pod to its Notebook. The pod's name does not: Open Data Hub generates it.
POD_LABEL = "notebook-name"


class Key(StrEnum):
    """The annotations that culling reads or writes.

    Kubeflow copies a Notebook's labels, and its annotations without `notebook` in the key, into
    the pod template. So every key of ours has that word, and no write can restart a pod.
    """

    # Kubeflow's. The presence of the first scales the notebook to zero, whatever its value.
    STOPPED = "kubeflow-resource-stopped"
    LAST_ACTIVITY = "notebooks.kubeflow.org/last-activity"
    BUILTIN_CHECK = "notebooks.kubeflow.org/last_activity_check_timestamp"
    SERVER_TYPE = "notebooks.kubeflow.org/server-type"

    # Set by people.
    IDLE_TIME = "kubeballast.io/notebook-idle-time"
    GPU_IDLE_TIME = "kubeballast.io/notebook-gpu-idle-time"
    MAX_AGE = "kubeballast.io/notebook-max-age"
    NOT_READY_TIME = "kubeballast.io/notebook-not-ready-time"

    # Written by the culler.
    STATE = "kubeballast.io/notebook-state"
    STOP_AT = "kubeballast.io/notebook-stop-at"
    WARNING = "kubeballast.io/notebook-warning"
    PROBLEM = "kubeballast.io/notebook-problem"
    STOP_REASON = "kubeballast.io/notebook-stop-reason"
    RESUMED_AT = "kubeballast.io/notebook-resumed-at"
    NOT_READY_SINCE = "kubeballast.io/notebook-not-ready-since"


class Ref(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Notebook(msgspec.Struct, frozen=True, gc=False):
    ref: Ref
    uid: str = ""
    version: str = ""
    annotations: Mapping[str, str] = {}
    requests: Amounts = {}
    created: float | None = None
    container_started: float | None = None
    deleting: bool = False

    @property
    def stopped(self) -> bool:
        return Key.STOPPED in self.annotations

    @property
    def gpus(self) -> int:
        return sum(amount for name, amount in self.requests.items() if is_gpu(name))

    def time(self, key: Key) -> float | None:
        return parse_timestamp(self.annotations.get(key))


class NotebookPod(msgspec.Struct, frozen=True, gc=False):
    name: str
    created: float
    started: float | None = None
    ready: bool = False
    # When `ready` took its present value.
    since: float = 0.0


class NotebookObject(Object):
    """Spec and status are decoded apart, so that an odd one does not hide the notebook."""

    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")


class _Running(Fields):
    started_at: str | None = None


class _ContainerState(Fields):
    running: _Running | None = None


class _Template(Fields):
    spec: PodSpec = PodSpec()


class _Spec(Fields):
    template: _Template = _Template()


class _Status(Fields):
    container_state: _ContainerState = _ContainerState()


class _PodStatus(Fields):
    start_time: str | None = None
    conditions: tuple[Condition, ...] | None = None


class PodObject(Object):
    status: _PodStatus = _PodStatus()


def notebook_of(item: NotebookObject) -> Notebook:
    metadata = item.metadata
    return Notebook(
        ref=Ref(metadata.namespace, metadata.name),
        uid=metadata.uid,
        version=metadata.resource_version,
        annotations=culling_annotations(metadata),
        requests=_requests(item.spec),
        created=parse_timestamp(metadata.creation_timestamp),
        container_started=_container_start(item.status),
        deleting=metadata.deletion_timestamp is not None,
    )


def pod_of(item: PodObject) -> NotebookPod:
    status = item.status
    created = parse_timestamp(item.metadata.creation_timestamp) or 0.0
    ready = find_condition(status.conditions, "Ready") or Condition()
    return NotebookPod(
        name=item.metadata.name,
        created=created,
        started=parse_timestamp(status.start_time),
        ready=ready.status == "True",
        since=parse_timestamp(ready.last_transition_time) or created,
    )


def culling_annotations(metadata: Metadata) -> dict[str, str]:
    """Leave the others behind: kubectl's alone is a second copy of the object."""
    found = metadata.annotations or {}
    return {key: found[key] for key in Key if key in found}


def _requests(spec: msgspec.Raw) -> Amounts:
    try:
        return demand_of(msgspec.json.decode(spec, type=_Spec).template.spec).requests
    except (msgspec.ValidationError, InvalidInput):
        return {}  # No pod can be made from such a template, so it holds nothing.


def _container_start(status: msgspec.Raw) -> float | None:
    try:
        running = msgspec.json.decode(status, type=_Status).container_state.running
    except msgspec.ValidationError:
        return None
    return parse_timestamp(running.started_at) if running else None
