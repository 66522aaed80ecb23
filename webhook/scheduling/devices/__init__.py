"""Resource claims: which nodes have the devices that a pod asks for through DRA."""

from webhook.scheduling.devices.claims import (
    SHARED_CLAIM,
    DeviceVerdict,
    allocate,
    judge,
    slots_when_idle,
)

__all__ = ["SHARED_CLAIM", "DeviceVerdict", "allocate", "judge", "slots_when_idle"]
