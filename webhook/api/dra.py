"""The fields of resource.k8s.io/v1 that Ballast reads: devices, their classes, and claims."""

import msgspec

from webhook.api.objects import Fields, NodeSelector, Object, Taint, Toleration
from webhook.api.quantity import Quantity

# The extended resource that stands for a DeviceClass is this, and then the name of the class.
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"
# On a claim made from a template: the entry of its pod's `resourceClaims` that it is for.
POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
# On a claim that the scheduler has made for a pod's extended resources.
EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"


class Attribute(Fields):
    """One of the four is set."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Amount(Fields):
    value: Quantity = 0


class CounterSet(Fields):
    name: str = ""
    counter_set: str = ""  # The same, where a device consumes from it.
    counters: dict[str, Amount] | None = None


class Located(Fields):
    """On one node, on those that a selector matches, or with neither on all."""

    node_name: str = ""
    node_selector: NodeSelector | None = None


class SliceDevice(Located):
    name: str = ""
    attributes: dict[str, Attribute] | None = None
    capacity: dict[str, Amount] | None = None
    taints: tuple[Taint, ...] | None = None
    consumes_counters: tuple[CounterSet, ...] | None = None
    allow_multiple_allocations: bool | None = None


class SlicePool(Fields):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Located):
    driver: str = ""
    pool: SlicePool = SlicePool()
    per_device_node_selection: bool | None = None
    devices: tuple[SliceDevice, ...] | None = None
    shared_counters: tuple[CounterSet, ...] | None = None


class ResourceSlice(Object):
    spec: SliceSpec = SliceSpec()


class _Cel(Fields):
    expression: str = ""


class DeviceSelector(Fields):
    cel: _Cel = _Cel()


class DeviceClassSpec(Fields):
    selectors: tuple[DeviceSelector, ...] | None = None
    extended_resource_name: str | None = None


class DeviceClass(Object):
    spec: DeviceClassSpec = DeviceClassSpec()


class TaintedDevices(Fields):
    """Each field that is set narrows the choice."""

    driver: str | None = None
    pool: str | None = None
    device: str | None = None


class TaintRuleSpec(Fields):
    device_selector: TaintedDevices | None = None  # With none, the rule taints no device.
    taint: Taint = Taint()

    def covers(self, driver: str, pool: str, device: str) -> bool:
        wanted = self.device_selector
        return wanted is not None and (
            wanted.driver in (None, driver)
            and wanted.pool in (None, pool)
            and wanted.device in (None, device)
        )


class DeviceTaintRule(Object):
    spec: TaintRuleSpec = TaintRuleSpec()


class ExactRequest(Fields):
    name: str = ""  # Only one of several alternatives has its own.
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] | None = None
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool | None = None
    capacity: Fields | None = None
    tolerations: tuple[Toleration, ...] | None = None


class DeviceRequest(Fields):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] | None = None

    @property
    def alternatives(self) -> tuple[ExactRequest, ...]:
        return (self.exactly,) if self.exactly else self.first_available or ()


class DeviceConstraint(Fields):
    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None


class DeviceClaim(Fields):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ResourceClaimSpec(Fields):
    devices: DeviceClaim = DeviceClaim()


class _AllocatedDevice(Fields):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None


class _AllocatedDevices(Fields):
    results: tuple[_AllocatedDevice, ...] | None = None


class _Allocation(Fields):
    devices: _AllocatedDevices = _AllocatedDevices()
    node_selector: NodeSelector | None = None


class _Consumer(Fields):
    uid: str = ""


class _ResourceClaimStatus(Fields):
    allocation: _Allocation | None = None
    reserved_for: tuple[_Consumer, ...] | None = None


class ResourceClaim(Object):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: _ResourceClaimStatus = _ResourceClaimStatus()


class _TemplateSpec(Fields):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(Object):
    spec: _TemplateSpec = _TemplateSpec()
