"""Gather the pods to plan for: from manifests, kubesurvival files or a cluster's objects."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec

from webhook.api.annotations import pinned_pairs, read_pin, restored
from webhook.api.files import read_text, source_name
from webhook.api.objects import (
    ClaimSource,
    Fields,
    Metadata,
    Node,
    OwnerReference,
    Pod,
    PodStatus,
    Volume,
)
from webhook.api.requests import demand_of
from webhook.cluster.pod_identity import owner_of
from webhook.cluster.pod_record import is_finished
from webhook.inputs.manifests import Document, Workload, documents_in, files_at, workload_of
from webhook.planner.kubesurvival import add_configuration, is_configuration
from webhook.planner.templates import Templates
from webhook.planner.workload import Inputs, Replicas, some_of

# An object's kind, namespace and name.
_Identity = tuple[str, str, str]

# Labels that tell one pod of a controller from its siblings, and that no selector is meant for.
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
)
_CLAIM = Volume(persistent_volume_claim=ClaimSource())
_CHANGES_PODS = {
    "VerticalPodAutoscaler": "requests set by a VerticalPodAutoscaler",
    "ScaledObject": "replicas set by a ScaledObject",
}


class AutoscalerSpec(Fields, frozen=True):
    scale_target_ref: OwnerReference
    max_replicas: Annotated[int, msgspec.Meta(ge=1)]
    min_replicas: Annotated[int, msgspec.Meta(ge=0)] = 1

    def __post_init__(self) -> None:
        if self.min_replicas > self.max_replicas:
            raise ValueError("minReplicas is above maxReplicas")

    def scale(self, namespace: str, at_max: bool) -> dict[str, int]:
        """Its entry for `Inputs.scales`."""
        target = self.scale_target_ref
        name = f"{target.kind} {namespace or 'default'}/{target.name}"
        return {name: self.max_replicas if at_max else self.min_replicas}


def read_inputs(paths: Iterable[str | Path], hpa_at_max: bool) -> Inputs:
    inputs, documents = Inputs(), []
    for file in dict.fromkeys(file for path in paths for file in files_at(path)):
        text = read_text(file)
        for document in documents_in(text, source_name(file)):
            if is_configuration(document):
                add_configuration(inputs, document, text)
            else:
                documents.append(document)
    _add_documents(inputs, documents, hpa_at_max)
    autoscale(inputs)
    return inputs


def _add_documents(inputs: Inputs, documents: Sequence[Document], hpa_at_max: bool) -> None:
    workloads: dict[_Identity, Workload] = {}
    for at, document in enumerate(documents):
        if workload := workload_of(document):
            name = document.read(Metadata, "metadata").name or f"#{at}"
            identity = (workload.kind, workload.namespace, name)
            if identity in workloads:
                inputs.warnings.append(
                    f"{workload} is defined twice; the last, in {workload.source}, is used"
                )
            workloads[identity] = workload
        elif document.kind == "HorizontalPodAutoscaler":
            namespace = document.read(Metadata, "metadata").namespace
            inputs.scales |= document.read(AutoscalerSpec, "spec").scale(namespace, hpa_at_max)
        else:
            _add_other(inputs, document)

    pods, templates = [], Templates(documents)
    for workload in workloads.values():
        # `kubectl get all` lists a Deployment, its ReplicaSets and their pods. One is enough.
        owner = workload.document.read(Metadata, "metadata").controller
        if owner and (owner.kind, workload.namespace, owner.name) in workloads:
            continue
        if workload.kind == "Pod" and owner:
            if _owner(workload.pod) not in workloads:
                pods.append(workload.pod)
        elif not _finished(workload.pod) and not _ended(workload):
            group = templates.group_of(workload, inputs.not_modelled)
            (inputs.daemons if workload.kind == "DaemonSet" else inputs.groups).append(group)
    add_running_pods(inputs, pods)


def _add_other(inputs: Inputs, document: Document) -> None:
    spec = document.body.get("spec")
    if document.kind == "Node":
        inputs.nodes.append(document.read(Node))
    elif document.kind == "Namespace":
        metadata = document.read(Metadata, "metadata")
        inputs.namespaces = {**inputs.namespaces, metadata.name: metadata.labels or {}}
    elif document.kind in _CHANGES_PODS:
        inputs.not_modelled.append(f"{_CHANGES_PODS[document.kind]}: {document.source}")
    elif isinstance(spec, dict) and any(
        word in str(key).lower() for key in spec for word in ("template", "replica", "containers")
    ):
        inputs.not_modelled.append(f"any pods of a {document.kind}: {document.source}")


def autoscale(inputs: Inputs) -> None:
    """Give autoscaled workloads their replicas. In a rollout, the first shape stands for all."""
    groups, scaled = [], set()
    for group in inputs.groups:
        if group.name not in inputs.scales:
            groups.append(group)
        elif group.name not in scaled:
            scaled.add(group.name)
            groups.append(replace(group, count=inputs.scales[group.name]))
    inputs.groups = groups


def add_running_pods(inputs: Inputs, pods: Iterable[Pod]) -> None:
    """Group pods by controller and shape, the most common first."""
    groups: dict[tuple[_Identity, bytes], Replicas] = {}
    counts: Counter[tuple[_Identity, bytes]] = Counter()
    static = []
    for pod in pods:
        if _finished(pod):
            continue
        kind, namespace, name = owner = _owner(pod)
        if kind == "Node":
            static.append(pod.metadata.name)
            continue
        template = _as_template(pod)
        requests = demand_of(pod.spec, pod.status).requests
        shape = msgspec.json.encode((template, requests), order="sorted")
        key = (owner, b"" if kind == "DaemonSet" else shape)
        groups.setdefault(key, Replicas(f"{kind} {namespace}/{name}", 1, requests, template))
        counts[key] += 1

    for key, count in counts.most_common():
        if key[0][0] == "DaemonSet":
            inputs.daemons.append(groups[key])
        else:
            inputs.groups.append(replace(groups[key], count=count))
    if static:
        inputs.not_modelled.append(f"static pods: {some_of(static)}")


def _finished(pod: Pod) -> bool:
    return is_finished(pod) or bool(pod.metadata.deletion_timestamp)


def _ended(workload: Workload) -> bool:
    """Whether it is a Job, read back from a cluster, that will run no more pods."""
    return workload.kind == "Job" and any(
        each.type in ("Complete", "Failed") and each.status == "True"
        for each in workload.document.read(PodStatus, "status").conditions or ()
    )


def _owner(pod: Pod) -> _Identity:
    metadata = pod.metadata
    owner = owner_of(metadata)
    kind, name = owner.workload if owner else ("Pod", metadata.name)
    return kind, metadata.namespace, name


def _as_template(pod: Pod) -> Pod:
    """A running pod without what ties it to today's nodes, or tells it from its siblings."""
    labels = {k: v for k, v in (pod.metadata.labels or {}).items() if k not in _PER_POD_LABELS}
    claims = tuple(_CLAIM for each in pod.spec.volumes or () if each.persistent_volume_claim)
    spec = msgspec.structs.replace(pod.spec, node_name="", volumes=claims)
    if note := read_pin(pod):
        # Ballast chose this pod's zone. Its author asked only for the spread.
        selector = (spec.node_selector or {}).items() - set(pinned_pairs(pod, note))
        spread = tuple(restored(each, note) for each in spec.topology_spread_constraints or ())
        spec = msgspec.structs.replace(
            spec, node_selector=dict(selector) or None, topology_spread_constraints=spread or None
        )
    return Pod(Metadata(namespace=pod.metadata.namespace, labels=labels), spec)
