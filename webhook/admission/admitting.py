"""One workload's pod through each admission plugin, in the API server's order."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from webhook.admission import classes, extended_resources, extensions, limit_ranges, pod_security
from webhook.admission.controllers import submitted_pod
from webhook.admission.limit_ranges import LimitRange
from webhook.admission.surroundings import Surroundings
from webhook.api.objects import Pod, PodSpec, Resources, Toleration
from webhook.api.quantity import format_amount, parse_amount
from webhook.api.requests import demand_of
from webhook.api.selectors import EVERYTHING, LABEL_VALUE, NodeTerm, Requirement
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.inputs.fields import Field
from webhook.inputs.manifests import Document
from webhook.inputs.mistakes import bad_values
from webhook.inputs.workloads import Workload
from webhook.kube.resources import NAMESPACES, Resource

_LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges", True)
_SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", True)
_OTHER_SYSTEM = {"linux": "windows", "windows": "linux"}
_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{condition}", "Exists", effect="NoExecute")
    for condition in ("not-ready", "unreachable")
)


class AdmittedPod(NamedTuple):
    record: PodRecord  # If it is refused, as far as it got.
    refusals: list[str]  # Why the API server would not create it.
    unknowns: list[str]  # What may change the pod, and could not be taken into account.


def admit(
    workload: Workload,
    around: Surroundings,
    sibling: PodIdentity | None = None,
    nodes: Sequence[NodeRecord] = (),
    *,
    server_side: bool = False,
) -> AdmittedPod:
    """`sibling` is one of its running pods. With `server_side`, a dry run has the last word."""
    document = workload.document
    submitted = document.explaining(submitted_pod, workload, sibling)
    written, spec = Document(document.source, submitted).read(Pod), Field(submitted).at("spec")
    pod, refusals, unknowns = _through_plugins(written, spec, workload, around)

    asks = server_side and workload.pods.is_whole and not _has_unapplied(around, pod, spec)
    if asks and around.client:
        answer = extensions.dry_run(around.client, submitted)
        pod, refusals = (pod, [answer]) if isinstance(answer, str) else (answer, [])
    else:
        namespace = around.namespace(workload.namespace).metadata
        unknowns += extensions.not_run(pod.metadata, namespace, around)
        if server_side and workload.pods.is_whole:
            unknowns.append("the dry run, which needs objects that are not in the cluster yet")
    if not workload.pods.is_whole:
        unknowns.append("the containers that its operator adds")
    if pod.spec.node_name:
        unknowns.append("nodeName, which takes the pod past the scheduler and every policy")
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
    ranges = around.all(_LIMIT_RANGES, namespace)
    for found in ranges.values():
        spec = limit_ranges.with_defaults(spec, found.read_strictly(LimitRange))
        found.explaining(demand_of, spec)
    spec = replace(spec, tolerations=(*(spec.tolerations or ()), *_DEFAULT_TOLERATIONS))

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
    elif workload.pods.is_whole:  # Otherwise the operator may put right whatever is wrong here.
        refusals += document.explaining(lambda: list(_refusals(pod, written, around)))
    return pod, refusals, unknowns


def _with_pod_requests(spec: PodSpec) -> PodSpec:
    """Pod-level limits give pod-level requests, before any plugin has touched the containers."""
    if not (spec.resources and spec.resources.limits):
        return spec
    taken = demand_of(replace(spec, overhead=None)).requests
    requests = {
        name: format_amount(name, taken[name]) for name in ("cpu", "memory") if name in taken
    }
    own = spec.resources.requests or {}
    return replace(spec, resources=Resources({**requests, **own}, spec.resources.limits))


def _refusals(pod: Pod, written: Field, around: Surroundings) -> Iterator[str]:
    name, spec = pod.metadata.namespace, pod.spec
    namespace = around.namespace(name)
    if Field(namespace.body).at("status", "phase").value == "Terminating":
        yield f"namespace {name} is being deleted"
    if (account := _account(written)) != "default" and around.lacks(
        _SERVICE_ACCOUNTS, account, name
    ):
        yield f"ServiceAccount {account} was not found"
    for fault in (*bad_values(spec), *_beyond_the_pod(spec)):
        yield (
            f"with its namespace's defaults, {fault}" if around.all(_LIMIT_RANGES, name) else fault
        )
    for key, value in (spec.node_selector or {}).items():
        if not LABEL_VALUE.fullmatch(value):
            yield f"its nodeSelector has {value[:70]!r} for {key[:70]}, which no label can be"
    for range_name, found in around.all(_LIMIT_RANGES, name).items():
        faults = limit_ranges.violations(spec, found.read(LimitRange))
        yield from (f"LimitRange {range_name}: {fault}" for fault in faults)
    level = (namespace.metadata.labels or {}).get(pod_security.ENFORCE, "")
    if faults_found := pod_security.violations(written, level):
        yield f"PodSecurity level {level} forbids {', '.join(faults_found)}"
    for quota_name, quota in around.quotas(name).items():
        if unstated := quota.unstated_by(record_of(pod), spec):
            yield f"ResourceQuota {quota_name} needs every container to state {', '.join(unstated)}"


def _beyond_the_pod(spec: PodSpec) -> Iterator[str]:
    if spec.resources is None:
        return
    inside = demand_of(replace(spec, resources=None, overhead=None)).requests
    for resource, request in (spec.resources.requests or {}).items():
        if inside.get(resource, 0) > parse_amount(resource, request):
            yield f"its containers request more {resource} than the pod's {request}"
    for resource, limit in (spec.resources.limits or {}).items():
        for each in spec.containers or ():
            if demand_of(PodSpec((each,))).limits.get(resource, 0) > parse_amount(resource, limit):
                yield f"container {each.name} has a higher {resource} limit than the pod's {limit}"


def _account(spec: Field) -> str:
    return spec.at("serviceAccountName").text() or spec.at("serviceAccount").text() or "default"


def _has_unapplied(around: Surroundings, pod: Pod, spec: Field) -> bool:
    """Whether the pod depends on objects that a dry run would not find in the cluster."""
    namespace = pod.metadata.namespace
    needed = [
        (NAMESPACES, namespace),
        (_SERVICE_ACCOUNTS, _account(spec)),
        (classes.PRIORITY_CLASSES, pod.spec.priority_class_name),
        (classes.RUNTIME_CLASSES, spec.at("runtimeClassName").text()),
        *((_LIMIT_RANGES, name) for name in around.written(_LIMIT_RANGES, namespace)),
    ]
    return around.lacks(NAMESPACES, namespace) or any(
        name in around.written(resource, namespace) and name not in around.live(resource, namespace)
        for resource, name in needed
    )


def _as_the_kubelet_takes_it(pod: Pod, system: str) -> PodRecord:
    """The scheduler reads neither `nodeName` nor `os`. Both become terms of the node affinity."""
    node = pod.spec.node_name
    record = replace(
        record_of(replace(pod, spec=replace(pod.spec, node_name=""))),
        pin=(),
        uid="",
        name="",
        wait=None,
    )
    if not (node or system in _OTHER_SYSTEM):
        return record
    other = (
        [Requirement("kubernetes.io/os", "NotIn", (_OTHER_SYSTEM[system],))]
        if system in _OTHER_SYSTEM
        else []
    )
    rules, named = record.placement.rules, {"metadata.name": node} if node else {}
    terms = tuple(
        NodeTerm(term.labels.narrowed(other), term.fields.requiring(named))
        for term in ((NodeTerm(EVERYTHING),) if rules.terms is None else rules.terms)
    )
    return replace(record, placement=replace(record.placement, rules=rules._replace(terms=terms)))
