"""What a node of each type offers to pods, after the system has taken its part."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, floor

from webhook.api.objects import Node
from webhook.api.requests import Amounts
from webhook.api.selectors import INSTANCE_TYPE
from webhook.cluster.node_record import NodeRecord
from webhook.planner.catalog import EC2_NAME, InstanceType
from webhook.planner.option_values import NodeImage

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
# EKS's managed node groups cap the pods on a node, however many IP addresses its type has.
_FEW_CORES, _CAP_WITH_FEW, _CAP_WITH_MANY = 30, 110, 250
_EVICTION_MIB, _MIB_A_POD = 100, 11
_ARM_FIRMWARE_MIB = 64
# Karpenter's estimate of the memory that the hypervisor and the kernel keep. Real nodes differ.
MEMORY_OVERHEAD = Fraction("0.075")


@dataclass(frozen=True)
class Reserves:
    # If set, this share of CPU and memory is reserved, and EKS's formula is not used.
    flat: Fraction | None = None
    memory_overhead: Fraction = MEMORY_OVERHEAD
    # What running nodes report, by the lower-case name of their instance type.
    observed: Mapping[str, Amounts] = field(default_factory=dict)
    max_pods: int | None = None
    root_volume: int = 0  # Bytes.
    # None stands for the image of today's nodes, or else for AL2023.
    image: NodeImage | None = None

    def allocatable(self, instance: InstanceType) -> dict[str, int]:
        observed, pods = self.observed.get(instance.name.lower(), {}), self._pods(instance)
        if self.flat is None:
            cpu = instance.millicores - _reserved_cpu(instance.millicores)
            # Amazon Linux reserves memory for as many pods as the type has IP addresses, whatever
            # the kubelet's limit on pods is. The other images go by the kubelet's limit.
            by_pods = self.image in (NodeImage.BOTTLEROCKET, NodeImage.AUTO_MODE)
            memory = self._memory_mib(instance, pods if by_pods else instance.max_pods) * _MIB
            if by_pods and self.max_pods and {"memory", "pods"} <= observed.keys():
                more = _MIB_A_POD * (pods - observed["pods"]) * _MIB
                observed = {**observed, "memory": observed["memory"] - more}
        else:
            cpu = floor(instance.millicores * (1 - self.flat))
            memory = floor(instance.memory_mib * _MIB * (1 - self.flat))
            observed = {name: amount for name, amount in observed.items() if name not in _BASIC}
        amounts = {"cpu": cpu, "memory": memory, "pods": pods}
        if instance.gpus:
            amounts[instance.gpu_resource] = instance.gpus
        amounts |= observed
        if self.max_pods:
            amounts["pods"] = pods
        if self.root_volume:
            # The kubelet reserves 1Gi, and evicts when less than a tenth is free.
            amounts[STORAGE] = self.root_volume * 9 // 10 - _GIB
        return {name: max(amount, 0) for name, amount in amounts.items()}

    def _pods(self, instance: InstanceType) -> int:
        if self.image is NodeImage.AUTO_MODE:
            return min(self.max_pods or instance.max_pods, _CAP_WITH_FEW)
        if self.max_pods:
            return self.max_pods
        if self.flat is not None and not EC2_NAME.fullmatch(instance.name):
            return instance.max_pods
        has_few = instance.millicores <= _FEW_CORES * 1000
        return min(instance.max_pods, _CAP_WITH_FEW if has_few else _CAP_WITH_MANY)

    def _memory_mib(self, instance: InstanceType, pods: int) -> int:
        installed = instance.memory_mib - (_ARM_FIRMWARE_MIB if instance.arch == "arm64" else 0)
        reserved = 255 + _MIB_A_POD * pods
        return floor(installed * (1 - self.memory_overhead)) - reserved - _EVICTION_MIB


def _reserved_cpu(millicores: int) -> int:
    reserved = Fraction(0)
    for threshold, share in _CPU_TIERS:
        reserved += max(millicores - threshold, 0) * share
        millicores = min(millicores, threshold)
    return ceil(reserved)


def instance_type_of(node: NodeRecord) -> str:
    return node.labels.get(INSTANCE_TYPE) or node.labels.get("beta.kubernetes.io/instance-type", "")


def image_of(node: Node) -> NodeImage:
    if (node.metadata.labels or {}).get("eks.amazonaws.com/compute-type") == "auto":
        return NodeImage.AUTO_MODE
    is_bottlerocket = node.status.node_info.os_image.startswith("Bottlerocket")
    return NodeImage.BOTTLEROCKET if is_bottlerocket else NodeImage.AL2023


def observed_on(nodes: Iterable[NodeRecord], requested: Collection[str]) -> dict[str, Amounts]:
    """For each instance type, the smallest allocatable that one of its running nodes reports.

    A resource that a device plugin adds, such as shared GPUs, is included if some pod requests it.
    """
    observed: dict[str, dict[str, int]] = {}
    for node in nodes:
        for name, amount in node.allocatable.items():
            is_wanted = name in _BASIC or ("/" in name and name in requested)
            if is_wanted and amount > 0 and (kind := instance_type_of(node).lower()):
                least = observed.setdefault(kind, {})
                least[name] = min(least.get(name, amount), amount)
    return dict(observed)
