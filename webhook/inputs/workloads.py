"""Reads the objects that make pods: how many pods each one makes, and from what template."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, Object, Pod
from webhook.api.pod_fields import with_unknown_field
from webhook.api.requests import demand_of
from webhook.api.selectors import Labels
from webhook.inputs.fields import Field, Json, PodCount
from webhook.inputs.manifests import Document
from webhook.inputs.mistakes import bad_values, is_typo
from webhook.inputs.operators import pod_sets_of
from webhook.inputs.operators.batch import parallel_pods
from webhook.inputs.operators.pod_sets import PodSet, labelled
from webhook.inputs.podless import is_kubernetes_own

# The kind that owns the pods of each built-in kind.
_CONTROLLERS = {
    "Pod": "",
    "Deployment": "ReplicaSet",
    "StatefulSet": "StatefulSet",
    "ReplicaSet": "ReplicaSet",
    "ReplicationController": "ReplicationController",
    "DaemonSet": "DaemonSet",
    "Job": "Job",
    "CronJob": "Job",
}
_KINDS_READ = {
    *_CONTROLLERS,
    *("Node", "Namespace", "LimitRange", "ResourceQuota", "PriorityClass", "RuntimeClass"),
    *("HorizontalPodAutoscaler", "PodDisruptionBudget", "ServiceAccount"),
    *("PersistentVolumeClaim", "PersistentVolume", "StorageClass"),
    *("DeviceClass", "ResourceClaim", "ResourceClaimTemplate"),
    *("SpreadPolicy", "NamespacedSpreadPolicy", "CapacityPolicy", "ReservePolicy"),
}
# Custom resources reuse these names: Volcano has a Job of another shape.
_BUILT_IN_GROUPS = (
    *("", "apps", "batch", "extensions", "autoscaling", "scheduling.k8s.io", "node.k8s.io"),
    "kubeballast.io",
)


class Workload(NamedTuple):
    """A Pod, or the identical pods that one object makes."""

    document: Document
    name: str  # It ends with the role if the object makes pods of several roles.
    pod: Pod  # The template, with the workload's namespace filled in.
    pods: PodSet

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def kind(self) -> str:
        return self.document.kind

    @property
    def namespace(self) -> str:
        return self.pod.metadata.namespace

    @property
    def replicas(self) -> int:
        """How many pods run at once. For a DaemonSet, this is how many run on each node."""
        return self.pods.replicas

    @property
    def claim_templates(self) -> list[Field]:
        """The templates from which each pod gets claims of its own."""
        written = Field(self.document.body).at("spec", "volumeClaimTemplates").each()
        return [*written, *map(Field, self.pods.claims)]

    def has_made(self, namespace: str, labels: Labels) -> bool:
        """Whether a pod bears the labels that this workload's operator gives its own."""
        operator_labels = self.pods.operator_labels
        return (
            bool(operator_labels)
            and namespace == self.namespace
            and operator_labels.items() <= labels.items()
        )


class _ControllerSpec(Fields, frozen=True):
    replicas: PodCount = 1
    parallelism: PodCount = 1
    completions: PodCount | None = None


def is_built_in(document: Document) -> bool:
    return document.group in _BUILT_IN_GROUPS


def workloads_in(document: Document, others: Sequence[Document] = ()) -> list[Workload] | None:
    """The object's workloads, or None if it is not known to make pods. It may refer to `others`."""
    if is_built_in(document):
        return [workload] if (workload := workload_of(document)) else None
    if is_kubernetes_own(document.group):
        _refuse_misspelt_kind(document)
    try:
        sets = pod_sets_of(document, others)
        if sets is None:
            return None
        sets = [
            each._replace(template=labelled(each.template, each.operator_labels)) for each in sets
        ]
    except InvalidInput as error:
        raise document.error(str(error)) from None
    workloads = []
    for pods in sets:
        role = pods.role or "template"
        # This has a mistake in the template reported under the role's name.
        holder = document._replace(body=document.body | {role: pods.template})
        workloads.append(_workload(document, _read_pod(holder, (role,)), pods))
    return workloads


def workload_of(document: Document) -> Workload | None:
    """The workload that an object of a built-in kind describes, or None if it runs no pods."""
    kind = document.kind
    if not is_built_in(document):
        return None
    if kind not in _CONTROLLERS:
        _refuse_misspelt_kind(document)
        return None

    document.read_strictly(Object)
    spec = ("spec", "jobTemplate", "spec") if kind == "CronJob" else ("spec",)
    template: tuple[str, ...] = ()
    replicas = 1
    if kind != "Pod":
        template, written = (*spec, "template"), document.read_strictly(_ControllerSpec, *spec)
        if _CONTROLLERS[kind] == "Job":
            replicas = parallel_pods(Field(document.body).at(*spec))
        elif kind != "DaemonSet":
            replicas = written.replicas
    pod, raw = _read_pod(document, template), document.read(Json, *template)
    return _workload(document, pod, PodSet("", replicas, raw, {}, None, _CONTROLLERS[kind], True))


def choose_workload(documents: Sequence[Document], source: str, wanted: str | None) -> Workload:
    """The one workload in a file, or the one called `wanted`, with or without its kind."""
    workloads, faults = list[Workload](), []
    for document in documents:
        try:
            workloads += workloads_in(document, documents) or ()
        except InvalidInput as error:
            if is_built_in(document):
                raise
            faults.append(error)
    names = [f"{each.kind}/{each.name}" for each in workloads]
    if len(set(names)) < len(names):
        names = [f"{each.kind}/{each.namespace}/{each.name}" for each in workloads]
    chosen = [
        each
        for each, name in zip(workloads, names, strict=True)
        if wanted is None
        or wanted.lower() in map(str.lower, (name, each.name, f"{each.kind}/{each.name}"))
    ]
    if len(chosen) == 1:
        return chosen[0]
    if faults and not chosen:
        raise faults[0]
    if not workloads:
        raise InvalidInput(f"{source} holds no Pod, Deployment, Job or other workload")
    listed = ", ".join(names[:10]) + ", ..." * (len(names) > 10)
    lacking = "" if chosen else f"no {wanted}, only "
    raise InvalidInput(f"{source} holds {lacking}{listed}; choose one with --workload")


def _read_pod(document: Document, path: tuple[str, ...]) -> Pod:
    pod, spec = document.read_strictly(Pod, *path), ".".join((*path, "spec"))
    if not pod.spec.containers:
        raise document.error(f"{spec}.containers is missing; check the indentation")
    try:
        demand_of(pod.spec)
    except InvalidInput as error:
        raise document.error(f"{spec}.{error}") from None
    if mistake := next(bad_values(pod.spec), None):
        raise document.error(f"{spec}.{mistake}")
    return with_unknown_field(pod, msgspec.json.encode(document.read(dict, *path)))


def _workload(document: Document, pod: Pod, pods: PodSet) -> Workload:
    metadata = document.metadata
    name = "-".join(filter(None, (metadata.name or metadata.generate_name or "unnamed", pods.role)))
    placed = replace(pod.metadata, namespace=metadata.namespace or "default")
    return Workload(document, name, replace(pod, metadata=placed), pods)


def _refuse_misspelt_kind(document: Document) -> None:
    """Refuse `kind: deployment`, which would otherwise be skipped in silence as a Service is."""
    written = unicodedata.normalize("NFKC", document.kind[:60]).strip()
    for kind in () if document.kind in _KINDS_READ else sorted(_KINDS_READ):
        if is_typo(written, kind):
            raise document.error(f"write the kind as {kind}")
    if not document.kind and "apiVersion" in document.body and "spec" in document.body:
        raise document.error("an object has no `kind`")
