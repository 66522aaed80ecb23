"""What a pod takes from its node, by the scheduler's own arithmetic."""

from collections.abc import Callable, Mapping

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.objects import (
    Container,
    ContainerStatus,
    PodSpec,
    PodStatus,
    ResourceList,
    Resources,
    find_condition,
)
from webhook.api.quantity import parse_nanos, to_amount

Amounts = Mapping[str, int]
_Nanos = dict[str, int]
_NO_RESOURCES = Resources()
# From this minor version, a pod that moves CPU from one container to another holds it only once.
_RESIZES_ARE_SUMMED_FIRST = 37


class Demand(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """A pod's effective resources. Zero amounts are left out; `requests` includes one pod slot."""

    requests: Amounts
    limits: Amounts
    # The same as `limits`, except that a container with no limit counts as much as it requests.
    ceilings: Amounts


def demand_of(spec: PodSpec, status: PodStatus | None = None, minor_version: int = 0) -> Demand:
    """Add up a pod's containers, pod-level resources and overhead.

    A missing request defaults to the limit, as the API server has it, so a template gives the
    same answer as its pods. Pass `status` for a pod on a node, where a resize may be under way.
    """
    requests = (
        _held_by_containers(spec, status, minor_version) if status else _total(spec, _requests)
    )
    limits = _total(spec, _limits)

    pod = spec.resources or _NO_RESOURCES
    pod_limits = _pod_level(_read(pod.limits, "resources.limits"))
    pod_requests = _pod_level(_read(pod.requests, "resources.requests"))
    if status and status.resources and pod_requests:
        held = _pod_level(_resized(pod_requests, status, _is_infeasible(status)))
        pod_requests = {name: held.get(name, 0) for name in pod_requests}
    requests = pod_limits | requests | pod_requests
    limits |= pod_limits
    ceilings = _total(spec, _ceilings) | pod_limits

    overhead = _read(spec.overhead, "overhead")
    _add(requests, overhead)
    _add(ceilings, overhead)
    _raise(ceilings, requests)
    _add(limits, {name: nanos for name, nanos in overhead.items() if limits.get(name)})
    return Demand(_rounded(requests) | {"pods": 1}, _rounded(limits), _rounded(ceilings))


def _total(spec: PodSpec, read: Callable[[Container], _Nanos]) -> _Nanos:
    """Add up the containers, both once the pod runs and at the peak of its init containers.

    The larger of the two is returned, for each resource.
    """
    running: _Nanos = {}
    peak: _Nanos = {}
    for container in spec.init_containers or ():
        if container.restart_policy == "Always":
            _add(running, read(container))
        else:
            # An init container runs beside only the sidecars that are declared before it.
            moment = dict(running)
            _add(moment, read(container))
            _raise(peak, moment)
    for container in spec.containers or ():
        _add(running, read(container))
    _raise(running, peak)
    return running


def _limits(container: Container) -> _Nanos:
    limits = (container.resources or _NO_RESOURCES).limits
    return _read(limits, f"containers[{container.name}].resources.limits")


def _requests(container: Container) -> _Nanos:
    requests = (container.resources or _NO_RESOURCES).requests
    return _limits(container) | _read(requests, f"containers[{container.name}].resources.requests")


def _ceilings(container: Container) -> _Nanos:
    ceilings = _requests(container)
    _raise(ceilings, _limits(container))
    return ceilings


def _held_by_containers(spec: PodSpec, status: PodStatus, minor_version: int) -> _Nanos:
    """What the containers of a bound pod hold, which during a resize is more than they ask for."""
    infeasible = _is_infeasible(status)
    apps = _by_name(status.container_statuses)
    sidecars = _by_name(status.init_container_statuses)

    def largest(container: Container) -> _Nanos:
        known = (sidecars if container.restart_policy == "Always" else apps).get(container.name)
        return _resized(_requests(container), known, infeasible) if known else _requests(container)

    if minor_version < _RESIZES_ARE_SUMMED_FIRST:
        return _total(spec, largest)

    def asked(container: Container) -> _Nanos:
        return {} if infeasible else _requests(container)

    def allocated(container: Container) -> _Nanos:
        known = apps.get(container.name) or sidecars.get(container.name)
        granted = known.allocated_resources if known else None
        return _read(granted, "status.allocatedResources") or asked(container)

    def in_use(container: Container) -> _Nanos:
        known = apps.get(container.name) or sidecars.get(container.name)
        applied = known.resources.requests if known and known.resources else None
        return _read(applied, "status.resources.requests") or allocated(container)

    held: _Nanos = {}
    for read in (asked, allocated, in_use):
        _raise(held, _total(spec, read))
    return held


def _resized(asked: _Nanos, status: ContainerStatus | PodStatus, infeasible: bool) -> _Nanos:
    """What a container or a pod holds during a resize: the largest of the requests in its spec, the
    requests in its status, and what the kubelet has allocated.
    """
    if status.resources is None:
        return asked
    held = {} if infeasible else dict(asked)
    _raise(held, _read(status.resources.requests, "status.resources.requests"))
    _raise(held, _read(status.allocated_resources, "status.allocatedResources"))
    return held


def _is_infeasible(status: PodStatus) -> bool:
    pending = find_condition(status.conditions, "PodResizePending")
    return pending is not None and pending.reason == "Infeasible"


def _by_name(statuses: tuple[ContainerStatus, ...] | None) -> dict[str, ContainerStatus]:
    return {status.name: status for status in statuses or ()}


def _read(resources: ResourceList | None, field: str) -> _Nanos:
    read = {}
    for name, quantity in (resources or {}).items():
        try:
            read[name] = parse_nanos(quantity)
        except InvalidInput as error:
            raise InvalidInput(f"{field}.{name}: {error}") from None
        if read[name] < 0:
            raise InvalidInput(f"{field}.{name}: {quantity} is negative")
    return read


def _pod_level(resources: _Nanos) -> _Nanos:
    return {
        name: nanos
        for name, nanos in resources.items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def _add(total: _Nanos, more: _Nanos) -> None:
    for name, nanos in more.items():
        total[name] = total.get(name, 0) + nanos


def _raise(total: _Nanos, floor: _Nanos) -> None:
    for name, nanos in floor.items():
        total[name] = max(total.get(name, 0), nanos)


def _rounded(total: _Nanos) -> dict[str, int]:
    return {name: to_amount(name, nanos) for name, nanos in total.items() if nanos}
