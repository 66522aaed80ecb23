"""The pod that a manifest would become.

The API server fills in a pod's priority, its RuntimeClass's overhead and its namespace's default
resources, and each changes where the pod fits. A dry run would tell, but needs the right to
create pods; so the same objects are read here instead.
"""

from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object, OwnerReference, Pod, PodSpec, Toleration
from webhook.api.selectors import EVERYTHING, NodeTerm
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.inputs.defaulting import LimitRange, RuntimeClass, admitted_spec, runtime_class_name
from webhook.inputs.manifests import Workload
from webhook.kube.client import Client, Forbidden
from webhook.kube.resources import Resource
from webhook.scheduling import taints

T = TypeVar("T")

PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False)
LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges", True)

# What owns the pods of each kind of workload.
_CONTROLLERS = {
    "Deployment": ("apps/v1", "ReplicaSet"),
    "ReplicaSet": ("apps/v1", "ReplicaSet"),
    "StatefulSet": ("apps/v1", "StatefulSet"),
    "DaemonSet": ("apps/v1", "DaemonSet"),
    "Job": ("batch/v1", "Job"),
    "CronJob": ("batch/v1", "Job"),
}

# The API server adds the first to every pod, and the DaemonSet controller the second to its own.
_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{condition}", "Exists", effect="NoExecute")
    for condition in ("not-ready", "unreachable")
)
_DAEMON_TOLERATIONS = (
    Toleration(taints.CORDON.key, "Exists", effect="NoSchedule"),
    *(
        Toleration(f"node.kubernetes.io/{kind}-pressure", "Exists", effect="NoSchedule")
        for kind in ("disk", "memory", "pid")
    ),
)


class _PriorityClass(Object):
    value: int = 0
    global_default: bool = False


def pod_from_manifest(
    client: Client, workload: Workload, namespace: str
) -> tuple[PodRecord, list[str]]:
    """The pod, and what could not be taken into account. The manifest's own namespace wins."""
    unknowns: list[str] = []
    document, metadata = workload.document, workload.pod.metadata
    own = document.read(Object).metadata
    namespace = own.namespace or namespace

    def listed(resource: Resource, into: type[T]) -> list[T]:
        try:
            return client.list(resource, namespace, into=into)
        except Forbidden:
            unknowns.append(f"{resource.plural}, for want of the right to list them")
            return []

    runtime = None
    if name := runtime_class_name(workload):
        known = {each.metadata.name: each for each in listed(RUNTIME_CLASSES, RuntimeClass)}
        if (runtime := known.get(name)) is None:
            unknowns.append(f"RuntimeClass {name}, which was not found")
    spec = admitted_spec(workload, runtime, listed(LIMIT_RANGES, LimitRange))
    if spec.priority is None:
        classes = listed(PRIORITY_CLASSES, _PriorityClass)
        spec = replace(spec, priority=next(_priorities(spec, classes), None))
        if spec.priority is None and spec.priority_class_name:
            unknowns.append(f"PriorityClass {spec.priority_class_name}, which was not found")
    if workload.has_claim_templates:
        unknowns.append("volume claim templates")

    if workload.kind in _CONTROLLERS:
        owner = OwnerReference(*_CONTROLLERS[workload.kind], workload.name, controller=True)
        metadata = replace(metadata, owner_references=(owner,))
    added = _DEFAULT_TOLERATIONS + (_DAEMON_TOLERATIONS if workload.kind == "DaemonSet" else ())
    spec = replace(spec, tolerations=(*(spec.tolerations or ()), *added))
    try:
        pod = record_of(Pod(replace(metadata, namespace=namespace), replace(spec, node_name="")))
    except InvalidInput as error:
        raise document.error(str(error)) from None
    # A pod read back from the cluster has a nodeName that its author never wrote.
    if spec.node_name and not (workload.kind == "Pod" and own.uid):
        pod = _confined(pod, spec.node_name)
        unknowns.append("nodeName, which takes the pod past the scheduler and every policy")
    return replace(pod, pin=()), unknowns


def _priorities(spec: PodSpec, classes: list[_PriorityClass]) -> Iterator[int]:
    wanted = spec.priority_class_name
    for each in classes:
        if each.metadata.name == wanted if wanted else each.global_default:
            yield each.value


def _confined(pod: PodRecord, node: str) -> PodRecord:
    rules = pod.placement.rules
    terms = tuple(
        term._replace(fields=term.fields.requiring({"metadata.name": node}))
        for term in ((NodeTerm(EVERYTHING),) if rules.terms is None else rules.terms)
    )
    return replace(pod, placement=replace(pod.placement, rules=rules._replace(terms=terms)))
