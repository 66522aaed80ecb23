"""The requests of a move: release a pod, and then evict it or give it back.

Each write is one request, and names the version or the uid of the pod that it was decided for.
"""

from collections.abc import Mapping

import msgspec

from webhook.api import annotations
from webhook.api.annotations import MOVE, RELEASED, TEMPLATE_HASH, MoveNote
from webhook.api.objects import Metadata, Object, OwnerReference, Pod
from webhook.cluster.controllers import Controller, ControllerRecord, controller_record_of
from webhook.cluster.pod_identity import Owner, owner_of
from webhook.cluster.pod_record import is_finished
from webhook.kube import evictions
from webhook.kube.client import Client, Json
from webhook.kube.resources import DEPLOYMENTS, PODS, REPLICA_SETS, STATEFUL_SETS
from webhook.spread.costs import LOWEST
from webhook.spread.rebalancing.workloads import SpreadWorkload

_CONTROLLERS = {each.kind: each for each in (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS)}
_FOR_AUTOSCALERS = (annotations.DO_NOT_DISRUPT, annotations.SCALE_UP_DELAY)


def release(
    client: Client,
    pod: Metadata,
    deployment: Owner,
    note: MoveNote,
    more_annotations: Mapping[str, str] | None = None,
) -> None:
    """Record the move, and hand the pod from its ReplicaSet to its Deployment, which ignores it.

    The pod therefore always has a controller. It is deleted with the Deployment, a drain may evict
    it, and no other controller adopts it.
    """
    owner = OwnerReference(*deployment[:4], controller=True)
    labels = {TEMPLATE_HASH: None, RELEASED: (pod.labels or {})[TEMPLATE_HASH]}
    notes = {MOVE: msgspec.json.encode(note).decode(), **(more_annotations or {})}
    _patch(client, pod, labels, notes, [owner])


def restore(client: Client, pod: Metadata, replica_set: Owner | None) -> None:
    """Give the pod back. If its ReplicaSet is gone, the garbage collector deletes the pod."""
    labels = {TEMPLATE_HASH: (pod.labels or {})[RELEASED], RELEASED: None}
    drain = annotations.read_move(pod).drain
    notes: dict[str, str | None] = {MOVE: None}
    if drain and drain.replaced and drain.replaced.key in _FOR_AUTOSCALERS:
        notes[drain.replaced.key] = drain.replaced.value
    _patch(
        client,
        pod,
        labels,
        notes,
        [OwnerReference(*replica_set[:4])] if replica_set else [],
    )


def evict(client: Client, pod: Metadata, grace_seconds: int | None = None) -> None:
    """Evict only this version of the pod.

    If the move has just been undone, the ReplicaSet deletes the replacement, so the pod must stay.
    """
    preconditions = {"uid": pod.uid, "resourceVersion": pod.resource_version}
    options = {"preconditions": preconditions, "gracePeriodSeconds": grace_seconds}
    evictions.evict(client, pod.namespace, pod.name, options)


def annotate(client: Client, pod: Metadata, notes: Mapping[str, str]) -> None:
    patch = {"metadata": {"resourceVersion": pod.resource_version, "annotations": notes}}
    client.patch(PODS, pod.name, patch, pod.namespace)


def mark_as_surplus(client: Client, pod: Metadata) -> None:
    """Make it the pod that its ReplicaSet deletes on finding one too many."""
    costs = dict.fromkeys((annotations.DELETION_COST, annotations.OWN_DELETION_COST), str(LOWEST))
    patch = {"metadata": {"uid": pod.uid, "annotations": costs}}
    client.patch(PODS, pod.name, patch, pod.namespace)


def read_siblings(client: Client, workload: SpreadWorkload) -> list[Pod]:
    """Read the workload's running pods from the API server, because the watch may be behind."""
    shared = set.intersection(*(set(pod.identity.labels.items()) for pod in workload.pods))
    labels = ",".join(f"{key}={value}" for key, value in sorted(shared))
    return [
        pod
        for pod in client.list(PODS, workload.namespace, into=Pod, labels=labels)
        if owner_of(pod.metadata) == workload.owner and not _is_going(pod)
    ]


def read_pod(client: Client, namespace: str, name: str, uid: str) -> Pod | None:
    """None if the pod has gone or is going. Ballast may not get a pod, so it lists by name."""
    found = client.list(PODS, namespace, into=Pod, fields=f"metadata.name={name}")
    return next((pod for pod in found if pod.metadata.uid == uid and not _is_going(pod)), None)


def read_controller(
    client: Client, namespace: str, kind: str, name: str
) -> ControllerRecord | None:
    """Ballast has no right to get a controller, so it lists by name."""
    resource, fields = _CONTROLLERS[kind], f"metadata.name={name}"
    found = client.list(resource, namespace, into=Controller, fields=fields)
    return controller_record_of(found[0]) if found else None


def list_running(
    client: Client, namespace: str | None, labels: str, fields: str = ""
) -> list[Metadata]:
    """The pods that have neither finished nor been deleted.

    Only their metadata is decoded, so a spec that Ballast cannot read hides no pod.
    """
    fields = f"status.phase!=Succeeded,status.phase!=Failed,{fields}".rstrip(",")
    pods = client.list(PODS, namespace, into=Object, labels=labels, fields=fields)
    return [pod.metadata for pod in pods if not pod.metadata.deletion_timestamp]


def list_released(
    client: Client, namespace: str | None = None, labels: str = "", fields: str = ""
) -> list[Metadata]:
    """The old pod of each move in progress."""
    pods = list_running(client, namespace, f"{RELEASED},{labels}".rstrip(","), fields)
    return list(filter(annotations.is_released, pods))


def read_released(client: Client, namespace: str, name: str, uid: str) -> Metadata | None:
    """None if the pod's move has ended since the pod was last seen."""
    found = list_released(client, namespace, fields=f"metadata.name={name}")
    return next((pod for pod in found if pod.uid == uid), None)


def _is_going(pod: Pod) -> bool:
    return pod.metadata.deletion_timestamp is not None or is_finished(pod)


def _patch(
    client: Client,
    pod: Metadata,
    labels: dict[str, str | None],
    notes: Mapping[str, str | None],
    owners: list[OwnerReference],
) -> None:
    others = [each for each in pod.owner_references or () if not each.controller]
    metadata: Json = {
        "resourceVersion": pod.resource_version,
        "labels": labels,
        "annotations": notes,
        "ownerReferences": others + owners,
    }
    client.patch(PODS, pod.name, {"metadata": metadata}, pod.namespace)
