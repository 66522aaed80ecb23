"""The Priority and RuntimeClass plugins. Each returns the spec, or raises `NotAdmitted`."""

from msgspec.structs import replace

from webhook.api.objects import Fields, Object, PodSpec, ResourceList, Toleration
from webhook.api.quantity import parse_nanos
from webhook.apiserver.surroundings import Surroundings
from webhook.kube.resources import PRIORITY_CLASSES, Resource

RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False)

SYSTEM_PRIORITIES = {
    "system-cluster-critical": 2_000_000_000,
    "system-node-critical": 2_000_001_000,
}


class NotAdmitted(Exception):
    """Why the API server would not create the pod."""


class NotGiven(Exception):
    """The class that the pod names may exist in a cluster, but Ballast cannot see it."""


class PriorityClass(Object):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class _Overhead(Fields):
    pod_fixed: ResourceList | None = None


class _Scheduling(Fields):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


def with_priority(spec: PodSpec, around: Surroundings) -> PodSpec:
    known = {name: each.read(PriorityClass) for name, each in around.all(PRIORITY_CLASSES).items()}
    if not (name := spec.priority_class_name):
        defaults = [name for name in known if known[name].global_default]
        if not (name := min(defaults, key=lambda name: known[name].value, default="")):
            if spec.priority and around.lacks(PRIORITY_CLASSES, name):
                raise NotAdmitted("it has a priority, which only a PriorityClass may set")
            return spec
    if name in SYSTEM_PRIORITIES:
        return replace(spec, priority=SYSTEM_PRIORITIES[name])
    if name not in known:
        raise _absent(PRIORITY_CLASSES, name, around)
    found = known[name]
    if spec.priority not in (None, found.value):
        raise NotAdmitted(
            f"its priority is {spec.priority}, and PriorityClass {name} has {found.value}"
        )
    policy = found.preemption_policy
    return replace(spec, priority=found.value, priority_class_name=name, preemption_policy=policy)


def with_runtime(spec: PodSpec, name: str, around: Surroundings) -> PodSpec:
    if not name:
        if spec.overhead:
            raise NotAdmitted("it has an overhead, which only a RuntimeClass may set")
        return spec
    if (document := around.all(RUNTIME_CLASSES).get(name)) is None:
        raise _absent(RUNTIME_CLASSES, name, around)
    runtime, own = document.read(RuntimeClass), spec.node_selector or {}
    selector, overhead = runtime.scheduling.node_selector or {}, runtime.overhead.pod_fixed
    if clash := next((key for key in selector if own.get(key, selector[key]) != selector[key]), ""):
        raise NotAdmitted(f"it and RuntimeClass {name} select different values of {clash}")
    if spec.overhead and _nanos(spec.overhead) != document.explaining(_nanos, overhead):
        raise NotAdmitted(f"its overhead is not that of RuntimeClass {name}")
    tolerations = (*(spec.tolerations or ()), *runtime.scheduling.tolerations)
    return replace(spec, overhead=overhead, node_selector=own | selector, tolerations=tolerations)


def _absent(resource: Resource, name: str, around: Surroundings) -> Exception:
    if around.lacks(resource, name):
        return NotAdmitted(f"{resource.kind} {name} was not found")
    return NotGiven(f"{resource.kind} {name}, which is in no file")


def _nanos(resources: ResourceList | None) -> dict[str, int]:
    return {name: parse_nanos(quantity) for name, quantity in (resources or {}).items()}
