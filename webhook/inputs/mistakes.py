"""Finds mistakes in a manifest that the API server would refuse, and that would change an answer.

Ballast skips the fields that it does not read, so a misspelt `requests` would give a pod that asks
for nothing. Other unknown fields are accepted, because a newer Kubernetes may have them.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import inspect

from webhook.api import objects
from webhook.api.capacity_policy import NO_SUCH_RESOURCE, is_resource
from webhook.api.errors import InvalidInput
from webhook.api.objects import LabelSelector, PodSpec, Resources
from webhook.api.quantity import NANOS, parse_nanos
from webhook.api.selectors import selector_of

# Ballast reads every field of these types except `resources.claims`, so an unknown field in one of
# them is a mistake.
_FULLY_READ = (
    objects.Resources,
    objects.LabelSelector,
    objects.Affinity,
    objects.NodeAffinity,
    objects.NodeSelector,
    objects.NodeSelectorTerm,
    objects.Expression,
)
# Each of these fields decides where a pod fits. Ballast reads it wherever it belongs, so in any
# other place it is a mistake.
_SCHEDULING_FIELDS = frozenset(
    (
        *("replicas", "initContainers", "resources", "requests", "limits", "cpu", "memory"),
        *("nodeSelector", "affinity", "nodeAffinity", "podAntiAffinity", "tolerations"),
        *("topologySpreadConstraints", "priorityClassName", "matchLabels", "matchExpressions"),
    )
)

_type_info = cache(inspect.type_info)


def is_typo(written: str, meant: str) -> bool:
    """Whether two words differ only in case, by one letter, or by two letters swapped."""
    first, second = (word.lower().replace("_", "") for word in (written, meant))
    while first and first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    while first and first[-1:] == second[-1:]:
        first, second = first[:-1], second[:-1]
    return max(len(first), len(second)) <= 1 or (len(first) == 2 and first == second[::-1])


def misplaced_fields(value: Any, into: type, path: str = "") -> Iterator[str]:
    """Fields that are misspelt or at the wrong depth, in a value that is read as this type."""
    return _misplaced(value, _type_info(into), path)


def _misplaced(value: Any, expected: inspect.Type, path: str) -> Iterator[str]:
    match expected, value:
        case inspect.UnionType(types=(only, inspect.NoneType())), _:
            yield from _misplaced(value, only, path)
        case inspect.VarTupleType(item_type=item), list():
            for index, each in enumerate(value):
                yield from _misplaced(each, item, f"{path}[{index}]")
        case inspect.StructType(cls=cls, fields=fields), dict() if cls is not objects.PodStatus:
            known = {each.encode_name: each.type for each in fields}
            for key, each in value.items():
                name = str(key)[:60]
                field = f"{path}.{name}".lstrip(".")
                if name in known:
                    yield from _misplaced(each, known[name], field)
                elif meant := next((other for other in known if is_typo(name, other)), None):
                    yield f"{field}: no such field; write {meant}"
                elif cls in _FULLY_READ and (cls, name) != (Resources, "claims"):
                    yield f"{field}: no such field; expected {' or '.join(known)}"
                elif name in _SCHEDULING_FIELDS:
                    yield f"{field} does not belong there; check the indentation"


def bad_values(spec: PodSpec) -> Iterator[str]:
    """A message for each invalid value, starting with its field. The quantities must be valid."""
    for kind, containers in (
        ("containers", spec.containers),
        ("initContainers", spec.init_containers),
    ):
        for container in containers or ():
            yield from _resources(f"{kind}[{container.name}].resources", container.resources)
    yield from _resources("resources", spec.resources)

    for index, toleration in enumerate(spec.tolerations or ()):
        field = f"tolerations[{index}]"
        yield from _choice(f"{field}.operator", toleration.operator, "Equal Exists Lt Gt")
        effects = "NoSchedule PreferNoSchedule NoExecute"
        yield from _choice(f"{field}.effect", toleration.effect, effects)

    for index, constraint in enumerate(spec.topology_spread_constraints or ()):
        field = f"topologySpreadConstraints[{index}]"
        if not constraint.topology_key:
            yield f"{field}.topologyKey is missing"
        if constraint.max_skew < 1:
            yield f"{field}.maxSkew must be at least 1"
        for name, value, choices in (
            ("whenUnsatisfiable", constraint.when_unsatisfiable, "DoNotSchedule ScheduleAnyway"),
            ("nodeAffinityPolicy", constraint.node_affinity_policy, "Honor Ignore"),
            ("nodeTaintsPolicy", constraint.node_taints_policy, "Honor Ignore"),
        ):
            yield from _choice(f"{field}.{name}", value, choices)
        yield from _selector(f"{field}.labelSelector", constraint.label_selector)

    affinity = spec.affinity or objects.Affinity()
    required = affinity.node_affinity.required if affinity.node_affinity else None
    for term in (required.node_selector_terms if required else None) or ():
        tests = (*(term.match_expressions or ()), *(term.match_fields or ()))
        plain = tuple(each for each in tests if each.operator not in ("Gt", "Lt"))
        yield from _selector("affinity.nodeAffinity", LabelSelector(match_expressions=plain))
    for name, pods in (
        ("podAffinity", affinity.pod_affinity),
        ("podAntiAffinity", affinity.pod_anti_affinity),
    ):
        for about in (pods and pods.required) or ():
            yield from _selector(f"affinity.{name}", about.label_selector)
            yield from _selector(f"affinity.{name}", about.namespace_selector)


def _resources(field: str, resources: Resources | None) -> Iterator[str]:
    requests, limits = (resources.requests, resources.limits) if resources else (None, None)
    for kind, amounts in (("requests", requests), ("limits", limits)):
        for name, amount in (amounts or {}).items():
            if not is_resource(name):
                yield f"{field}.{kind}.{name[:60]}: {NO_SUCH_RESOURCE}"
            elif "/" in name and "kubernetes.io/" not in name and parse_nanos(amount) % NANOS:
                yield f"{field}.{kind}.{name}: {amount} is not a whole number"
    for name, limit in (limits or {}).items():
        if parse_nanos(request := (requests or {}).get(name)) > parse_nanos(limit):
            yield f"{field}.requests.{name}: {request} is more than the limit of {limit or 0}"


def _choice(field: str, value: str | None, choices: str) -> Iterator[str]:
    if value and value not in choices.split():
        yield f"{field}: {value[:40]!r} is not one of {choices.replace(' ', ', ')}"


def _selector(field: str, selector: LabelSelector | None) -> Iterator[str]:
    try:
        selector_of(selector)
    except InvalidInput as error:
        yield f"{field}: {error}"
