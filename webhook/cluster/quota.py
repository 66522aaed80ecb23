"""ResourceQuotas, read to foresee that a pod will be refused after Ballast admits it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.api.objects import Fields, Object, PodSpec, ResourceList, Resources
from webhook.api.quantity import parse_amount
from webhook.api.selectors import Requirement, Selector
from webhook.cluster.pod_record import PodRecord

_ANY = 1 << 40


class _QuotaScope(Fields):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class _ScopeSelector(Fields):
    match_expressions: tuple[_QuotaScope, ...] = ()


class _QuotaSpec(Fields):
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _QuotaStatus(Fields):
    hard: ResourceList | None = None
    used: ResourceList | None = None


class ResourceQuota(Object):
    spec: _QuotaSpec = _QuotaSpec()
    status: _QuotaStatus = _QuotaStatus()


class Quota(NamedTuple):
    scopes: Selector
    # What is left of each limited resource, and whether limits or requests are charged to it.
    left: tuple[tuple[str, bool, int], ...]
    hard: tuple[int, ...]  # The limit of each resource, in the same order.
    names: tuple[str, ...] = ()  # The name of each resource, as the quota spells it.

    def room_for(self, pod: PodRecord, gone: Sequence[PodRecord] = ()) -> int | None:
        """How many more such pods the quota admits once `gone` have gone. None means no limit."""
        if not self.covers(pod):
            return None
        gone = [each for each in gone if self.covers(each)]
        rooms = (
            max(0, left + sum(_charge(each, resource, on_limits) for each in gone)) // charge
            for resource, on_limits, left in self.left
            if (charge := _charge(pod, resource, on_limits))
        )
        return min(rooms, default=None)

    def holds(self, pods: Sequence[tuple[PodRecord, int]]) -> bool:
        """Whether these numbers of these pods, and no other pods, are within every limit."""
        covered = [(pod, count) for pod, count in pods if self.covers(pod)]
        return all(
            sum(count * _charge(pod, resource, on_limits) for pod, count in covered) <= hard
            for (resource, on_limits, _), hard in zip(self.left, self.hard, strict=True)
        )

    def charge(self, pod: PodRecord, entry: int) -> int:
        """What a pod takes of one of the quota's limits."""
        return _charge(pod, *self.left[entry][:2])

    def with_limit(self, entry: int, limit: int) -> "Quota":
        left, hard = list(self.left), list(self.hard)
        resource, on_limits, amount = left[entry]
        left[entry], hard[entry] = (resource, on_limits, amount + limit - hard[entry]), limit
        return self._replace(left=tuple(left), hard=tuple(hard))

    def charged(self, pods: Sequence[PodRecord], sign: int) -> "Quota":
        """The quota once these pods have been created, or deleted if `sign` is -1."""
        covered = [pod for pod in pods if self.covers(pod)]
        left = (
            (name, on_limits, amount - sign * sum(_charge(p, name, on_limits) for p in covered))
            for name, on_limits, amount in self.left
        )
        return self._replace(left=tuple(left))

    def charged_for_claims(self, claims: Sequence[tuple[str, int]]) -> "Quota":
        """The quota once claims of these storage classes and sizes have been created."""
        used = Counter[str]()
        for storage_class, size in claims:
            own = f"{storage_class}.storageclass.storage.k8s.io"
            used.update({"persistentvolumeclaims": 1, f"{own}/persistentvolumeclaims": 1})
            used.update({"storage": size, f"{own}/requests.storage": size})
        left = ((name, on_limits, amount - used[name]) for name, on_limits, amount in self.left)
        return self._replace(left=tuple(left))

    def covers(self, pod: PodRecord) -> bool:
        return not self.scopes.requirements or self.scopes.matches(_scopes_of(pod))

    def unstated_by(self, pod: PodRecord, spec: PodSpec) -> list[str]:
        """The CPU and memory amounts that the quota requires, but some container omits."""
        if spec.resources or not self.scopes.matches(_scopes_of(pod)):
            return []
        containers = (*(spec.containers or ()), *(spec.init_containers or ()))
        stated = [each.resources or Resources() for each in containers]
        return [
            f"{'limits' if on_limits else 'requests'}.{resource}"
            for resource, on_limits, _ in self.left
            if resource in ("cpu", "memory")
            and any(
                resource not in (each.limits or {}) | ({} if on_limits else each.requests or {})
                for each in stated
            )
        ]


def admitted_by(
    quotas: Mapping[str, Quota], pod: PodRecord, gone: Sequence[PodRecord] = ()
) -> tuple[int, str]:
    """How many such pods every quota admits, and the name of the tightest quota."""
    rooms = ((quota.room_for(pod, gone), name) for name, quota in quotas.items())
    return min(((room, name) for room, name in rooms if room is not None), default=(_ANY, ""))


def quota_of(quota: ResourceQuota) -> Quota:
    scopes = [_QuotaScope(name) for name in quota.spec.scopes]
    scopes += quota.spec.scope_selector.match_expressions
    left, limits = [], []
    for name, hard in (quota.status.hard or {}).items():
        resource = name.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
        used = (quota.status.used or {}).get(name)
        limits.append(parse_amount(resource, hard))
        amount = limits[-1] - parse_amount(resource, used)
        left.append((resource, name.startswith("limits."), amount))
    requirements = (Requirement(s.scope_name, s.operator, s.values) for s in scopes)
    return Quota(
        Selector(tuple(requirements)), tuple(left), tuple(limits), tuple(quota.status.hard or ())
    )


def _charge(pod: PodRecord, resource: str, on_limits: bool) -> int:
    return (pod.demand.limits if on_limits else pod.demand.requests).get(resource, 0)


def _scopes_of(pod: PodRecord) -> dict[str, str]:
    """The quota scopes that a pod is in, as labels for a selector."""
    best_effort = not {"cpu", "memory"} & {*pod.demand.requests, *pod.demand.limits}
    scopes = {
        "BestEffort" if best_effort else "NotBestEffort": "",
        "Terminating" if pod.placement.has_deadline else "NotTerminating": "",
    }
    if pod.placement.priority_class:
        scopes["PriorityClass"] = pod.placement.priority_class
    return scopes
