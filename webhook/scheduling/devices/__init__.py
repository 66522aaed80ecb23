"""Resource claims: which nodes have the devices that a pod asks for through DRA."""

from webhook.scheduling.devices.claims import (
    SHARED_CLAIM,
    DeviceVerdict,
    allocate,
    devices_asked,
    judge,
    slots_when_idle,
)
from webhook.scheduling.devices.extended import count_as_allocatable, named_resources
from webhook.scheduling.devices.supply import of_class

__all__ = [
    "SHARED_CLAIM",
    "DeviceVerdict",
    "allocate",
    "count_as_allocatable",
    "devices_asked",
    "judge",
    "named_resources",
    "of_class",
    "slots_when_idle",
]
