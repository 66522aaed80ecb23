"""The LimitRanger plugin: a namespace's default resources, and the bounds that it holds pods to."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from webhook.api.objects import Container, Fields, Object, PodSpec, ResourceList, Resources
from webhook.api.quantity import NANOS, format_amount, parse_amount, parse_nanos
from webhook.api.requests import demand_of
from webhook.kube.resources import Resource

LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges", True)


class _Range(Fields):
    type: str = ""
    min: ResourceList | None = None
    max: ResourceList | None = None
    default: ResourceList | None = None
    default_request: ResourceList | None = None
    max_limit_request_ratio: ResourceList | None = None


class _LimitRangeSpec(Fields):
    limits: tuple[_Range, ...] = ()


class LimitRange(Object):
    spec: _LimitRangeSpec = _LimitRangeSpec()


def with_defaults(spec: PodSpec, limit_range: LimitRange) -> PodSpec:
    for allowed in limit_range.spec.limits:
        if allowed.type == "Container":
            spec = replace(
                spec,
                containers=tuple(_filled(each, allowed) for each in spec.containers or ()),
                init_containers=tuple(
                    _filled(each, allowed) for each in spec.init_containers or ()
                ),
            )
    return spec


def _filled(container: Container, allowed: _Range) -> Container:
    # The API server fills in a LimitRange's own defaults, which one from a file still lacks.
    default_limits = (allowed.max or {}) | (allowed.default or {})
    default_requests = (allowed.min or {}) | default_limits | (allowed.default_request or {})
    own = container.resources or Resources()
    limits = own.limits or {}
    # A request is copied from the container's own limit before any default applies.
    requests = default_requests | limits | (own.requests or {})
    return replace(container, resources=Resources(requests, default_limits | limits))


def violations(spec: PodSpec, limit_range: LimitRange) -> Iterator[str]:
    for allowed in limit_range.spec.limits:
        parts = {}
        if allowed.type == "Pod":
            parts = {"the pod": replace(spec, overhead=None)}
        elif allowed.type == "Container":
            containers = (*(spec.containers or ()), *(spec.init_containers or ()))
            parts = {f"container {each.name}": PodSpec((each,)) for each in containers}
        for name, part in parts.items():
            demand = demand_of(part)
            for fault in _out_of_range(demand.requests, demand.limits, allowed):
                yield f"{name} {fault}"


def _out_of_range(
    requests: Mapping[str, int], limits: Mapping[str, int], allowed: _Range
) -> Iterator[str]:
    def has(resource: str) -> str:
        request, limit = (
            format_amount(resource, each.get(resource, 0)) for each in (requests, limits)
        )
        limited = f"a limit of {limit}" if resource in limits else "no limit"
        return f"has a {resource} request of {request} and {limited}"

    for resource, least in (allowed.min or {}).items():
        request = requests.get(resource, 0)
        if min(request, limits.get(resource, request)) < parse_amount(resource, least):
            yield f"{has(resource)}, and the minimum is {least}"
    for resource, most in (allowed.max or {}).items():
        highest = max(requests.get(resource, 0), limits.get(resource, 0))
        if resource not in limits or highest > parse_amount(resource, most):
            yield f"{has(resource)}, and the maximum is {most}"
    for resource, ratio in (allowed.max_limit_request_ratio or {}).items():
        request, limit = requests.get(resource, 0), limits.get(resource, 0)
        if not limit or limit * NANOS > request * parse_nanos(ratio):
            yield f"{has(resource)}, and the highest ratio is {ratio}"
