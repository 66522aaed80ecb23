"""What a node of each type offers to pods, after the system has taken its part."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, floor

from webhook.api.requests import Amounts
from webhook.cluster.node_record import NodeRecord
from webhook.planner.catalog import EC2_NAME, InstanceType

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
STORAGE = "ephemeral-storage"

_BASIC = ("cpu", "memory", "pods")
_MIB, _GIB = 1 << 20, 1 << 30

# The kubelet on EKS's images reserves this share of each millicore past each threshold.
_CPU_TIERS = (
    (4000, Fraction("0.0025")),
    (2000, Fraction("0.005")),
    (1000, Fraction("0.01")),
    (0, Fraction("0.06")),
)
# EKS's managed node groups allow no more pods than this, whatever addresses a type has.
_FEW_CORES, _CAP_WITH_FEW, _CAP_WITH_MANY = 30, 110, 250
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
        observed = self.observed.get(instance.name.lower(), {})
        if self.flat is None:
            cpu = instance.millicores - _reserved_cpu(instance.millicores)
            # EKS's images work out the reserve from a type's addresses, before any cap on pods.
            memory = self._memory_mib(instance, self.max_pods or instance.max_pods) * _MIB
        else:
            cpu = floor(instance.millicores * (1 - self.flat))
            memory = floor(instance.memory_mib * _MIB * (1 - self.flat))
            observed = {name: amount for name, amount in observed.items() if name not in _BASIC}
        amounts = {"cpu": cpu, "memory": memory, "pods": self._pods(instance)}
        if instance.gpus:
            amounts[instance.gpu_resource] = instance.gpus
        amounts |= observed
        if self.max_pods:
            amounts["pods"] = self.max_pods
        if self.root_volume:
            # The kubelet reserves 1Gi, and evicts when less than a tenth is free.
            amounts[STORAGE] = self.root_volume * 9 // 10 - _GIB
        return {name: max(amount, 0) for name, amount in amounts.items()}

    def _pods(self, instance: InstanceType) -> int:
        if self.flat is not None and not EC2_NAME.fullmatch(instance.name):
            return instance.max_pods
        has_few = instance.millicores <= _FEW_CORES * 1000
        return min(instance.max_pods, _CAP_WITH_FEW if has_few else _CAP_WITH_MANY)

    def _memory_mib(self, instance: InstanceType, pods: int) -> int:
        installed = instance.memory_mib - (_ARM_FIRMWARE_MIB if instance.arch == "arm64" else 0)
        return floor(installed * (1 - self.memory_overhead)) - (255 + 11 * pods) - _EVICTION_MIB


def _reserved_cpu(millicores: int) -> int:
    reserved = Fraction(0)
    for threshold, share in _CPU_TIERS:
        reserved += max(millicores - threshold, 0) * share
        millicores = min(millicores, threshold)
    return ceil(reserved)


def instance_type_of(node: NodeRecord) -> str:
    return node.labels.get(INSTANCE_TYPE) or node.labels.get("beta.kubernetes.io/instance-type", "")


def observed_on(nodes: Iterable[NodeRecord], requested: Collection[str]) -> dict[str, Amounts]:
    """For each instance type, the least that one of its running nodes reports.

    That includes what device plugins add, such as shared GPUs, if some pod requests it.
    """
    observed: dict[str, dict[str, int]] = {}
    for node in nodes:
        for name, amount in node.allocatable.items():
            is_wanted = name in _BASIC or ("/" in name and name in requested)
            if is_wanted and amount > 0 and (kind := instance_type_of(node).lower()):
                least = observed.setdefault(kind, {})
                least[name] = min(least.get(name, amount), amount)
    return dict(observed)
