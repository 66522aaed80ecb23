"""What Karpenter publishes: NodePools, the zones of their node classes, and zonal shifts."""

import re
from typing import NamedTuple

import msgspec
from msgspec.structs import force_setattr

from webhook.api.errors import InvalidInput
from webhook.api.objects import (
    Condition,
    Expression,
    Fields,
    Metadata,
    Object,
    ResourceList,
    Taint,
    find_condition,
)
from webhook.api.quantity import parse_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import Labels, Selector, node_selector_of
from webhook.api.timestamps import parse_timestamp

POOL_LABEL = "karpenter.sh/nodepool"
_SHIFT_REASONS = {"ZonalShiftActive": True, "ZonalShiftCleared": False}
_SHIFTED_ZONE = re.compile(r"\bzone ([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)", re.ASCII)
# Every node takes some of these, whatever its pods request.
_ALWAYS_USED = ("cpu", "memory", "nodes", "pods")


class _ClassReference(Fields):
    kind: str = ""
    name: str = ""


class _PoolNodeSpec(Fields):
    requirements: tuple[Expression, ...] | None = None
    taints: tuple[Taint, ...] | None = None
    node_class_ref: _ClassReference = _ClassReference()


class _PoolTemplate(Fields):
    metadata: Metadata = Metadata()
    spec: _PoolNodeSpec = _PoolNodeSpec()


class _PoolSpec(Fields):
    template: _PoolTemplate = _PoolTemplate()
    limits: ResourceList | None = None
    weight: int = 0
    replicas: int | None = None


class _PoolStatus(Fields):
    resources: ResourceList | None = None
    nodes: int | None = None
    conditions: tuple[Condition, ...] | None = None


class NodePoolObject(Object):
    spec: _PoolSpec = _PoolSpec()
    status: _PoolStatus = _PoolStatus()


class NodePool(NamedTuple):
    name: str
    requirements: Selector  # What its nodes' labels satisfy, `labels` included.
    labels: Labels
    taints: tuple[Taint, ...]
    node_class: tuple[str, str]  # Its kind and name.
    limits: Amounts  # `nodes` counts as a resource here.
    usage: Amounts  # The capacity of its nodes, the dead ones included.
    weight: int = 0
    is_static: bool = False
    is_ready: bool = True

    @property
    def is_at_work(self) -> bool:
        """Whether Karpenter launches nodes from this pool for Pending pods."""
        return self.is_ready and not self.is_static

    def is_within_limits(self, requests: Amounts) -> bool:
        """Whether the pool's limits leave room for a node that holds these requests.

        No object gives the sizes of Karpenter's nodes, so Ballast assumes that a node of just the
        right size exists.
        """
        return all(
            limit - self.usage.get(resource, 0)
            >= requests.get(resource, 0) + (resource in _ALWAYS_USED)
            for resource, limit in self.limits.items()
        )


def node_pool_of(pool: NodePoolObject) -> NodePool:
    spec, status, template = pool.spec, pool.status, pool.spec.template
    labels = {**(template.metadata.labels or {}), POOL_LABEL: pool.metadata.name}
    ready = find_condition(status.conditions, "Ready")
    registers = find_condition(status.conditions, "NodeRegistrationHealthy")
    requirements = map(_with_strict_bound, template.spec.requirements or ())
    return NodePool(
        name=pool.metadata.name,
        requirements=node_selector_of(requirements).requiring(labels),
        labels=labels,
        taints=template.spec.taints or (),
        node_class=(template.spec.node_class_ref.kind, template.spec.node_class_ref.name),
        limits=_amounts(spec.limits),
        usage=_amounts(status.resources) | ({"nodes": status.nodes} if status.nodes else {}),
        weight=spec.weight,
        is_static=spec.replicas is not None,
        is_ready=(
            (ready is None or ready.status == "True")
            and (registers is None or registers.status != "False")
            and pool.metadata.deletion_timestamp is None
        ),
    )


def _amounts(quantities: ResourceList | None) -> dict[str, int]:
    return {name: parse_amount(name, quantity) for name, quantity in (quantities or {}).items()}


def _with_strict_bound(written: Expression) -> Expression:
    """Turn Karpenter's own operators, Gte and Lte, into Kubernetes' Gt and Lt."""
    step, values = {"Gte": -1, "Lte": +1}.get(written.operator), written.values or ()
    if step and len(values) == 1 and values[0].isdecimal():
        return Expression(written.key, written.operator[:2], (str(int(values[0]) + step),))
    return written


class _Subnet(Fields):
    zone: str = ""
    zone_id: str = msgspec.field(default="", name="zoneID")


class _ClassStatus(Fields):
    subnets: tuple[_Subnet, ...] | None = None


class NodeClassObject(Object):
    status: _ClassStatus = _ClassStatus()


def zones_of(node_class: NodeClassObject) -> dict[str, str]:
    """The ID of each zone that the class has a subnet in, by the zone's name."""
    return {each.zone: each.zone_id for each in node_class.status.subnets or () if each.zone}


class PoolEvent(Object):
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None

    def __post_init__(self) -> None:
        """Another Event's message may quote a cloud's error, and must not reach a snapshot."""
        if self.reason not in _SHIFT_REASONS:
            force_setattr(self, "message", "")


class ZonalShift(NamedTuple):
    """The start or the end of a zonal shift. They sort by time."""

    at: float
    version: int
    zone: str
    is_active: bool


def zonal_shift_of(event: PoolEvent) -> ZonalShift | None:
    """The zonal shift that an Event reports, or None if the Event is about something else."""
    if event.reason not in _SHIFT_REASONS:
        return None
    if not (zone := _SHIFTED_ZONE.search(event.message)):
        raise InvalidInput(f"the message of this {event.reason} Event names no zone")
    metadata = event.metadata
    at = parse_timestamp(event.last_timestamp or event.event_time or metadata.creation_timestamp)
    version = int(metadata.resource_version) if metadata.resource_version.isdecimal() else 0
    return ZonalShift(at or 0.0, version, zone[1], _SHIFT_REASONS[event.reason])
