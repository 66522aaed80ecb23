"""What a node of each type offers to pods, after the system has taken its part."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, floor

from webhook.api.objects import Node
from webhook.api.quantity import parse_amount
from webhook.api.requests import Amounts
from webhook.planner.catalog import InstanceType

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
STORAGE = "ephemeral-storage"

_MIB, _GIB = 1 << 20, 1 << 30

# The kubelet on EKS's images reserves this share of each millicore past each threshold.
_CPU_TIERS = (
    (4000, Fraction("0.0025")),
    (2000, Fraction("0.005")),
    (1000, Fraction("0.01")),
    (0, Fraction("0.06")),
)
_EVICTION_MIB = 100
_ARM_FIRMWARE_MIB = 64
# Karpenter's estimate of the memory that the hypervisor and the kernel keep. Real nodes differ.
MEMORY_OVERHEAD = Fraction("0.075")


@dataclass(frozen=True)
class Reserves:
    flat: Fraction | None = None  # A share of CPU and memory, in place of all that follows.
    memory_overhead: Fraction = MEMORY_OVERHEAD
    observed: Mapping[str, Amounts] = field(default_factory=dict)  # By lower-case type name.
    max_pods: int | None = None
    root_volume: int = 0  # Bytes.

    def allocatable(self, instance: InstanceType) -> dict[str, int]:
        pods = self.max_pods or instance.max_pods
        if self.flat is None:
            amounts = {
                "cpu": instance.millicores - _reserved_cpu(instance.millicores),
                "memory": self._memory_mib(instance, pods) * _MIB,
                "pods": pods,
                **self.observed.get(instance.name.lower(), {}),
            }
        else:
            amounts = {
                "cpu": floor(instance.millicores * (1 - self.flat)),
                "memory": floor(instance.memory_mib * _MIB * (1 - self.flat)),
                "pods": pods,
            }
        if self.max_pods:
            amounts["pods"] = self.max_pods
        if instance.gpus:
            amounts[instance.gpu_resource] = instance.gpus
        if self.root_volume:
            # The kubelet reserves 1Gi, and evicts when less than a tenth is free.
            amounts[STORAGE] = self.root_volume * 9 // 10 - _GIB
        return {name: max(amount, 0) for name, amount in amounts.items()}

    def _memory_mib(self, instance: InstanceType, pods: int) -> int:
        installed = instance.memory_mib - (_ARM_FIRMWARE_MIB if instance.arch == "arm64" else 0)
        return floor(installed * (1 - self.memory_overhead)) - (255 + 11 * pods) - _EVICTION_MIB


def _reserved_cpu(millicores: int) -> int:
    reserved = Fraction(0)
    for threshold, share in _CPU_TIERS:
        reserved += max(millicores - threshold, 0) * share
        millicores = min(millicores, threshold)
    return ceil(reserved)


def instance_type_of(node: Node) -> str:
    labels = node.metadata.labels or {}
    return labels.get(INSTANCE_TYPE) or labels.get("beta.kubernetes.io/instance-type", "")


def observed_on(nodes: Iterable[Node]) -> dict[str, Amounts]:
    """For each instance type, the least that one of its running nodes reports."""
    observed: dict[str, dict[str, int]] = {}
    for node in nodes:
        for name in ("cpu", "memory", "pods"):
            amount = parse_amount(name, (node.status.allocatable or {}).get(name))
            if amount > 0 and (kind := instance_type_of(node).lower()):
                least = observed.setdefault(kind, {})
                least[name] = min(least.get(name, amount), amount)
    return dict(observed)
