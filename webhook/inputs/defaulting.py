"""What controllers and the API server add to a template on its way to becoming a pod.

Requests that default to limits are `demand_of`'s business.
"""

from collections.abc import Iterable
from zlib import crc32

from msgspec.structs import replace

from webhook.api.objects import (
    Container,
    Fields,
    Object,
    PodSpec,
    ResourceList,
    Resources,
    Toleration,
)
from webhook.api.selectors import Labels
from webhook.inputs.manifests import Workload, workload_of

_JOB_NAMES = ("job-name", "batch.kubernetes.io/job-name")
_JOB_LABELS = (*_JOB_NAMES, "controller-uid", "batch.kubernetes.io/controller-uid")
_ADDED_LABELS = {
    "Deployment": ("pod-template-hash",),
    "StatefulSet": ("controller-revision-hash",),
    "DaemonSet": ("controller-revision-hash",),
    "Job": _JOB_LABELS,
    "CronJob": _JOB_LABELS,
}


class _Overhead(Fields):
    pod_fixed: ResourceList | None = None


class _Scheduling(Fields):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class _Range(Fields):
    type: str = ""
    min: ResourceList | None = None
    max: ResourceList | None = None
    default: ResourceList | None = None
    default_request: ResourceList | None = None


class _LimitRangeSpec(Fields):
    limits: tuple[_Range, ...] | None = None


class LimitRange(Object):
    spec: _LimitRangeSpec = _LimitRangeSpec()


class _Written(Fields):
    """The fields of a pod's spec that the API server turns into others."""

    runtime_class_name: str = ""


def with_controller_labels(workload: Workload, running: Labels) -> Workload:
    """Its pods join the revision of a sibling with the labels `running`, or start their own."""
    own = f"{crc32(workload.name.encode()):x}"  # Any value serves that no other workload has.
    added = {
        key: running.get(key, workload.name if key in _JOB_NAMES else own)
        for key in _ADDED_LABELS.get(workload.kind, ())
    }
    return workload_of(workload.document, added) or workload


def runtime_class_name(workload: Workload) -> str:
    return workload.document.read(_Written, *workload.spec_path).runtime_class_name


def admitted_spec(
    workload: Workload, runtime: RuntimeClass | None, limit_ranges: Iterable[LimitRange]
) -> PodSpec:
    """The template's spec, under its RuntimeClass and its namespace's LimitRanges."""
    spec = workload.pod.spec
    if runtime:
        spec = replace(
            spec,
            overhead=runtime.overhead.pod_fixed,
            node_selector=(spec.node_selector or {}) | (runtime.scheduling.node_selector or {}),
            tolerations=(*(spec.tolerations or ()), *runtime.scheduling.tolerations),
        )
    for limit_range in limit_ranges:
        for each in limit_range.spec.limits or ():
            if each.type == "Container":
                spec = _within(spec, each)
    return spec


def _within(spec: PodSpec, allowed: _Range) -> PodSpec:
    # A LimitRange has defaults of its own, which one read from a file has not been given yet.
    default_limits = (allowed.max or {}) | (allowed.default or {})
    default_requests = (allowed.min or {}) | default_limits | (allowed.default_request or {})

    def fill(container: Container) -> Container:
        own = container.resources or Resources()
        limits = own.limits or {}
        # A request is copied from the container's own limit before any default applies.
        requests = default_requests | limits | (own.requests or {})
        return replace(container, resources=Resources(requests, default_limits | limits))

    return replace(
        spec,
        containers=tuple(map(fill, spec.containers or ())),
        init_containers=tuple(map(fill, spec.init_containers or ())),
    )
