"""Why validation, or a validating plugin, would turn a pod away once it has its defaults."""

from collections.abc import Iterator

from msgspec.structs import replace

from webhook.api.objects import Pod, PodSpec
from webhook.api.quantity import parse_amount
from webhook.api.requests import demand_of
from webhook.api.selectors import LABEL_VALUE
from webhook.apiserver import limit_ranges, pod_security
from webhook.apiserver.limit_ranges import LIMIT_RANGES, LimitRange
from webhook.apiserver.surroundings import Surroundings
from webhook.cluster.pod_record import record_of
from webhook.inputs.fields import Field
from webhook.inputs.mistakes import bad_values
from webhook.kube.resources import SERVICE_ACCOUNTS


def refusals_of(pod: Pod, written: Field, around: Surroundings) -> list[str]:
    """Every refusal. `written` is the whole spec, with the fields that `Pod` leaves out."""
    return [*_invalid(pod, around), *_forbidden(pod, written, around)]


def account_of(spec: Field) -> str:
    return spec.at("serviceAccountName").text() or spec.at("serviceAccount").text() or "default"


def _invalid(pod: Pod, around: Surroundings) -> Iterator[str]:
    has_defaults = bool(around.all(LIMIT_RANGES, pod.metadata.namespace))
    for fault in (*bad_values(pod.spec), *_beyond_the_pod(pod.spec)):
        yield f"with its namespace's defaults, {fault}" if has_defaults else fault
    for key, value in (pod.spec.node_selector or {}).items():
        if not LABEL_VALUE.fullmatch(value):
            yield f"its nodeSelector has {value[:70]!r} for {key[:70]}, which no label can be"


def _forbidden(pod: Pod, written: Field, around: Surroundings) -> Iterator[str]:
    namespace, account = pod.metadata.namespace, account_of(written)
    document = around.namespace(namespace)
    if Field(document.body).at("status", "phase").value == "Terminating":
        yield f"namespace {namespace} is being deleted"
    if account != "default" and around.lacks(SERVICE_ACCOUNTS, account, namespace):
        yield f"ServiceAccount {account} was not found"
    for name, found in around.all(LIMIT_RANGES, namespace).items():
        for fault in limit_ranges.violations(pod.spec, found.read(LimitRange)):
            yield f"LimitRange {name}: {fault}"
    level = (document.metadata.labels or {}).get(pod_security.ENFORCE, "")
    if fault := pod_security.refusal(written, level):
        yield fault
    for name, quota in around.quotas(namespace).items():
        if unstated := quota.unstated_by(record_of(pod), pod.spec):
            yield f"ResourceQuota {name} needs every container to state {', '.join(unstated)}"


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
