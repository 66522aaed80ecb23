"""Recognises the extended resources that are GPUs, and what one unit of each is.

Vendors agree on no name for them.
"""

from enum import StrEnum

from webhook.api.requests import Amounts
from webhook.api.selectors import Labels

# GPU-sharing plugins count megabytes and percentages under names such as nvidia.com/gpumem.
_NOT_DEVICES = ("mem", "core", "ratio")
_NVIDIA_GPU, _MIG = "nvidia.com/gpu", "nvidia.com/mig-"
_GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
_GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"


class DeviceKind(StrEnum):
    CARD = "Card"
    MIG_SLICE = "MIGSlice"
    SHARE = "Share"  # Of a card or a slice, by time-slicing or MPS.
    DEVICE_CLASS = "DeviceClass"  # Whatever a class of DRA devices selects.


def is_gpu(resource: str) -> bool:
    """Whether a resource counts GPUs.

    Examples are nvidia.com/gpu with its shared and MIG forms, amd.com/gpu, gpu.intel.com/i915 and
    Habana's Gaudi.
    """
    domain, _, name = resource.lower().partition("/")
    if not name or any(word in name for word in _NOT_DEVICES):
        return False
    return "gpu" in domain + name or resource.startswith((_MIG, "habana.ai/"))


def unit_of(resource: str, labels: Labels, allocatable: Amounts) -> tuple[DeviceKind, int]:
    """What one unit of a node's GPU resource is, going by NVIDIA's or GKE's node labels.

    For shares, the second result is the number of cards behind them. That number is 0 if the labels
    do not tell, or if the shares are of MIG slices.
    """
    base, total = resource.removesuffix(".shared"), allocatable.get(resource, 0)
    if base != _NVIDIA_GPU and not base.startswith(_MIG):
        return DeviceKind.CARD, 0
    is_slice = (
        base.startswith(_MIG)
        or "-MIG-" in labels.get(f"{base}.product", "")
        or _GKE_PARTITION in labels
    )
    count = _number(labels.get(f"{base}.count"))
    replicas = _number(labels.get(f"{base}.replicas") or labels.get(_GKE_CLIENTS))
    # Where shares have a name of their own, the plain name is for the cards that are left whole.
    is_renamed = bool(allocatable.get(f"{base}.shared"))
    if resource == base and (is_renamed or not (replicas > 1 or 0 < count < total)):
        return DeviceKind.MIG_SLICE if is_slice else DeviceKind.CARD, 0
    if count:
        cards = count - (allocatable.get(base, 0) if is_renamed else 0)
    else:
        cards = total // replicas if replicas else 0
    return DeviceKind.SHARE, 0 if is_slice else max(cards, 0)


def _number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else 0
