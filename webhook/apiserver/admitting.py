"""Passes one workload's pod through each admission plugin, in the API server's order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api.objects import Pod, PodSpec, Resources, Toleration
from webhook.api.quantity import format_amount
from webhook.api.requests import demand_of
from webhook.api.selectors import EVERYTHING, NodeTerm, Requirement
from webhook.apiserver import classes, extended_resources, extensions, limit_ranges
from webhook.apiserver.controllers import submitted_pod
from webhook.apiserver.limit_ranges import LIMIT_RANGES, LimitRange
from webhook.apiserver.refusals import account_of, refusals_of
from webhook.apiserver.surroundings import Surroundings
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.inputs.fields import Field
from webhook.inputs.manifests import Document
from webhook.inputs.workloads import Workload
from webhook.kube.resources import NAMESPACES, PRIORITY_CLASSES, SERVICE_ACCOUNTS

_NOT_ELSEWHERE = {
    "linux": [Requirement("kubernetes.io/os", "NotIn", ("windows",))],
    "windows": [Requirement("kubernetes.io/os", "NotIn", ("linux",))],
}
_DEFAULT_TOLERATIONS = tuple(
    Toleration(
        f"node.kubernetes.io/{condition}", "Exists", effect="NoExecute", toleration_seconds=300
    )
    for condition in ("not-ready", "unreachable")
)


class AdmittedPod(NamedTuple):
    record: PodRecord  # If the pod is refused, this is the pod as far as admission got.
    refusals: list[str]  # Why the API server would not create the pod.
    unknowns: list[str]  # What may change the pod, and could not be taken into account.


def admit(
    workload: Workload,
    around: Surroundings,
    sibling: PodIdentity | None = None,
    nodes: Sequence[NodeRecord] = (),
    *,
    server_side: bool = False,
) -> AdmittedPod:
    """Admit a workload's next pod.

    `sibling` is one of the workload's running pods. With `server_side`, a dry run on the API server
    has the last word.
    """
    document = workload.document
    submitted = document.explaining(submitted_pod, workload, sibling)
    written, spec = Document(document.source, submitted).read(Pod), Field(submitted).at("spec")
    pod, refusals, unknowns = _through_plugins(written, spec, workload, around)

    asks = server_side and workload.pods.is_complete and not _has_unapplied(around, pod, spec)
    if asks and around.client:
        answer = extensions.dry_run(around.client, submitted)
        pod, refusals = (pod, [answer]) if isinstance(answer, str) else (answer, [])
    else:
        namespace = around.namespace(workload.namespace).metadata
        unknowns += extensions.not_run(pod.metadata, namespace, around)
        if server_side and workload.pods.is_complete:
            unknowns.append("the dry run, which needs objects that are not in the cluster yet")
    if not workload.pods.is_complete:
        unknowns.append("the containers that its operator adds")
    if pod.spec.node_name:
        unknowns.append("nodeName, which takes the pod past the scheduler and every policy")
    pod = replace(pod, spec=replace(pod.spec, unknown_field=workload.pod.spec.unknown_field))
    system = document.explaining(lambda: spec.at("os", "name").text())
    record = document.explaining(_as_the_kubelet_takes_it, pod, system)
    record, more = (record, []) if asks else extended_resources.with_tolerations(record, nodes)
    return AdmittedPod(record, refusals, unknowns + more)


def _through_plugins(
    pod: Pod, written: Field, workload: Workload, around: Surroundings
) -> tuple[Pod, list[str], list[str]]:
    document, namespace = workload.document, workload.namespace
    refusals, unknowns = list[str](), list[str]()
    spec = _with_pod_requests(pod.spec)
    for found in around.all(LIMIT_RANGES, namespace).values():
        spec = limit_ranges.with_defaults(spec, found.read_strictly(LimitRange))
        found.explaining(demand_of, spec)
    spec = _with_default_tolerations(spec)

    runtime = document.explaining(written.at("runtimeClassName").text)
    plugins: list[Callable[..., PodSpec]] = [
        classes.with_priority,
        partial(classes.with_runtime, name=runtime),
    ]
    for plugin in plugins:
        try:
            spec = plugin(spec, around=around)
        except classes.NotAdmitted as refusal:
            refusals.append(str(refusal))
        except classes.NotGiven as unknown:
            unknowns.append(str(unknown))

    pod = replace(pod, spec=spec)
    if around.lacks(NAMESPACES, namespace):
        unknowns.append(f"the defaults of namespace {namespace}, which does not exist yet")
    elif workload.pods.is_complete:  # Otherwise the operator may fix whatever is wrong here.
        refusals += document.explaining(refusals_of, pod, written, around)
    return pod, refusals, unknowns


def _with_default_tolerations(spec: PodSpec) -> PodSpec:
    """Add each default toleration, unless the pod has its own for that key or for every key."""
    own = spec.tolerations or ()
    keys = {each.key for each in own if each.effect in ("", "NoExecute")}
    added = (each for each in _DEFAULT_TOLERATIONS if keys.isdisjoint(("", each.key)))
    return replace(spec, tolerations=(*own, *added))


def _with_pod_requests(spec: PodSpec) -> PodSpec:
    """Default pod-level requests if there are pod-level limits, as happens before any plugin."""
    if not (spec.resources and spec.resources.limits):
        return spec
    taken = demand_of(replace(spec, overhead=None)).requests
    requests = {
        name: format_amount(name, taken[name]) for name in ("cpu", "memory") if name in taken
    }
    own = spec.resources.requests or {}
    return replace(spec, resources=Resources({**requests, **own}, spec.resources.limits))


def _has_unapplied(around: Surroundings, pod: Pod, spec: Field) -> bool:
    """Whether the pod depends on objects that a dry run would not find in the cluster."""
    namespace = pod.metadata.namespace
    needed = [
        (NAMESPACES, namespace),
        (SERVICE_ACCOUNTS, account_of(spec)),
        (PRIORITY_CLASSES, pod.spec.priority_class_name),
        (classes.RUNTIME_CLASSES, spec.at("runtimeClassName").text()),
        *((LIMIT_RANGES, name) for name in around.written(LIMIT_RANGES, namespace)),
    ]
    return around.lacks(NAMESPACES, namespace) or any(
        name in around.written(resource, namespace) and name not in around.live(resource, namespace)
        for resource, name in needed
    )


def _as_the_kubelet_takes_it(pod: Pod, system: str) -> PodRecord:
    """The pod with its `nodeName` and `os` as node affinity, since the scheduler reads neither."""
    node, other = pod.spec.node_name, _NOT_ELSEWHERE.get(system, [])
    unbound = replace(pod, spec=replace(pod.spec, node_name=""))
    record = replace(record_of(unbound).replacement(), name="")
    if not (node or other):
        return record
    rules, named = record.placement.rules, {"metadata.name": node} if node else {}
    terms = tuple(
        NodeTerm(term.labels.narrowed(other), term.fields.requiring(named))
        for term in ((NodeTerm(EVERYTHING),) if rules.terms is None else rules.terms)
    )
    return replace(record, placement=replace(record.placement, rules=rules._replace(terms=terms)))
