"""The compact records that Ballast keeps of devices and of the claims on them."""

import sys
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from webhook.api import dra
from webhook.api.memo import Memo
from webhook.api.objects import NodeSelector, Taint
from webhook.api.quantity import parse_nanos
from webhook.api.selectors import node_terms_of
from webhook.cluster.volume_records import Reach

T = TypeVar("T", bound=Hashable)

PoolKey = tuple[str, str]  # Driver and name.
CounterKey = tuple[str, str]  # Set and name.

_SELECTIONS = 64


class Device(msgspec.Struct, frozen=True, eq=False, gc=False):
    """One device. Attributes and capacities are keyed by their full names, domain included."""

    pool: PoolKey
    name: str
    node: str  # Empty if the device is attached over the network.
    reach: Reach | None  # The nodes that can use a network device, or None for all nodes.
    attributes: Mapping[str, dra.Attribute]
    capacity: Mapping[str, int]  # In billionths of a unit. Counters are too.
    taints: tuple[Taint, ...]
    consumes: tuple[tuple[CounterKey, int], ...]  # What the device takes of its parent card.
    is_divisible: bool  # Several claims can each have some of its capacity.

    def __str__(self) -> str:
        return "/".join((*self.pool, self.name))


class SliceRecord(NamedTuple):
    pool: PoolKey
    generation: int
    slices_in_pool: int
    devices: tuple[Device, ...]
    counters: Mapping[CounterKey, int]


class DevicePool:
    """The slices of one pool's newest generation. A change makes a new DevicePool."""

    def __init__(self, key: PoolKey, slices: Iterable[SliceRecord]) -> None:
        slices = list(slices)
        newest = max(each.generation for each in slices)
        current = [each for each in slices if each.generation == newest]
        self.key = key
        self.devices = {device.name: device for each in current for device in each.devices}
        self.counters = {name: amount for each in current for name, amount in each.counters.items()}
        self.nodes = {device.node for device in self.devices.values()}  # "" is the network.
        self.selections: Memo[Hashable, Any] = Memo(_SELECTIONS)
        self.fault = ""
        if len(current) != (expected := current[0].slices_in_pool):
            self.fault = f"is incomplete: it has {len(current)} of {expected} ResourceSlices"
        elif len(self.devices) < sum(len(each.devices) for each in current):
            self.fault = "is invalid: it lists a device twice"

    @property
    def complaint(self) -> str:
        return f"device pool {'/'.join(self.key)} {self.fault}"


class ResourceClaimRecord(NamedTuple):
    spec: dra.DeviceClaim
    # The devices that the claim keeps from others, by pool and name. None until it is allocated.
    devices: tuple[tuple[PoolKey, str], ...] | None = None
    reach: Reach | None = None
    users: tuple[str, ...] = ()  # The uids of the pods that it is reserved for.
    # For a claim from a template: the pod's uid and the name of its resourceClaims entry.
    made_for: tuple[str, str] | None = None
    is_extended: bool = False  # It stands for a pod's request of an extended resource.


@lru_cache(maxsize=1024)
def _shared(value: T) -> T:
    """One object for equal values. Devices, and claims from one template, are nearly alike."""
    return value


def slice_record_of(resource_slice: dra.ResourceSlice) -> SliceRecord:
    spec = resource_slice.spec
    pool = sys.intern(spec.driver), spec.pool.name

    def qualified(name: str) -> str:
        return sys.intern(name if "/" in name else f"{spec.driver}/{name}")

    def device_of(device: dra.SliceDevice) -> Device:
        place = device if spec.per_device_node_selection else spec
        return Device(
            pool=pool,
            name=sys.intern(device.name),
            node=sys.intern(place.node_name),
            reach=_reach_of(place.node_selector),
            attributes={qualified(k): _shared(v) for k, v in (device.attributes or {}).items()},
            capacity={
                qualified(k): parse_nanos(v.value) for k, v in (device.capacity or {}).items()
            },
            taints=device.taints or (),
            consumes=_shared(tuple(_counters(device.consumes_counters).items())),
            is_divisible=bool(device.allow_multiple_allocations),
        )

    devices = tuple(map(device_of, spec.devices or ()))
    counters = _counters(spec.shared_counters)
    return SliceRecord(
        pool, spec.pool.generation, spec.pool.resource_slice_count, devices, counters
    )


def resource_claim_record_of(claim: dra.ResourceClaim) -> ResourceClaimRecord:
    metadata, allocation = claim.metadata, claim.status.allocation
    owner, entry = metadata.controller, (metadata.annotations or {}).get(dra.POD_CLAIM_NAME)
    record = ResourceClaimRecord(
        spec=_shared(claim.spec.devices),
        users=tuple(each.uid for each in claim.status.reserved_for or ()),
        made_for=(owner.uid, entry) if owner and entry else None,
        is_extended=dra.EXTENDED_CLAIM in (metadata.annotations or ()),
    )
    if allocation is None:
        return record
    kept = (each for each in allocation.devices.results or () if not each.admin_access)
    return record._replace(
        devices=tuple(((each.driver, each.pool), each.device) for each in kept),
        reach=_reach_of(allocation.node_selector),
    )


def _reach_of(selector: NodeSelector | None) -> Reach | None:
    return None if selector is None else _shared(node_terms_of(selector.node_selector_terms))


def _counters(sets: tuple[dra.CounterSet, ...] | None) -> dict[CounterKey, int]:
    return {
        (each.name or each.counter_set, name): parse_nanos(amount.value)
        for each in sets or ()
        for name, amount in (each.counters or {}).items()
    }
