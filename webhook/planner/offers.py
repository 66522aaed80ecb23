"""The nodes that could be bought: each candidate type, in each zone and pool that pods tell apart.

A catalogue decides some labels, such as the architecture. Any other label that a pod selects is one
that an operator puts on a node pool, so each distinct set of those becomes a pool of its own.
"""

import re
from collections.abc import Sequence

from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE, Labels, Requirement, Selector
from webhook.planner.allocatable import INSTANCE_TYPE, Reserves
from webhook.planner.catalog import InstanceType
from webhook.planner.fleet import Offer
from webhook.planner.workload import Replicas

ARCH = "kubernetes.io/arch"
REGION = "topology.kubernetes.io/region"
_KARPENTER = "karpenter.k8s.aws/instance-"
_NVIDIA = ("nvidia.com/gpu.present", "nvidia.com/gpu.count")
_KARPENTER_FACTS = ("category", "generation", "family", "size", "cpu", "memory")
_KARPENTER_GPU_FACTS = ("gpu-count", "gpu-name", "gpu-manufacturer")

# Each offer is a row of the solver's arrays. EC2's whole catalogue in 3 zones and 12 pools fits.
MAX_OFFERS = 50_000


def offers_for(
    types: Sequence[InstanceType],
    groups: Sequence[Replicas],
    zones: Sequence[str],
    reserves: Reserves,
    volume_price: float = 0.0,
) -> list[Offer]:
    """With no `zones`, offers have none. `volume_price` is an hour of one root volume."""
    facts = [_labels(instance) for instance in types]
    decided = {key for labels in facts for key in labels}
    decided.update((ZONE, *_NVIDIA))
    decided.update(_KARPENTER + name for name in (*_KARPENTER_FACTS, *_KARPENTER_GPU_FACTS))
    wanted = (_pool_for(term, decided) for group in groups for term in group.wants)
    pools = [dict(pool) for pool in dict.fromkeys([(), *wanted])]
    places = [{ZONE: zone} for zone in zones] or [{}]
    if len(types) * len(pools) * len(places) > MAX_OFFERS:
        raise InvalidInput(
            f"{len(types):,} instance types in {len(pools)} node pools make more than "
            f"{MAX_OFFERS:,} kinds of node; narrow them with --types"
        )
    offers = []
    for instance, labels in zip(types, facts, strict=True):
        price, allocatable = instance.price + volume_price, reserves.allocatable(instance)
        offers += [
            Offer(instance, {**labels, **pool, **place}, pool, price, allocatable)
            for pool in pools
            for place in places
        ]
    return offers


def _labels(instance: InstanceType) -> Labels:
    labels = {
        ARCH: instance.arch,
        "beta.kubernetes.io/arch": instance.arch,
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        INSTANCE_TYPE: instance.name,
        "beta.kubernetes.io/instance-type": instance.name,
        _KARPENTER + "cpu": str(instance.millicores // 1000),
        _KARPENTER + "memory": str(instance.memory_mib),
    }
    if instance.region:
        labels[REGION] = instance.region
    if name := re.fullmatch(r"(([a-z]+)-?(\d+)[\w-]*)\.([\w-]+)", instance.name):
        parts = {"family": name[1], "category": name[2], "generation": name[3], "size": name[4]}
        labels |= {_KARPENTER + key: value for key, value in parts.items()}
    if instance.gpus:
        facts = (str(instance.gpus), instance.gpu_model, instance.gpu_manufacturer)
        for key, value in zip(_KARPENTER_GPU_FACTS, facts, strict=True):
            labels[_KARPENTER + key] = value.lower().replace(" ", "-")
        if instance.gpu_resource == "nvidia.com/gpu":
            labels |= zip(_NVIDIA, ("true", str(instance.gpus)), strict=True)
    return labels


def _pool_for(term: Selector, decided: set[str]) -> tuple[tuple[str, str], ...]:
    """Labels that satisfy the part of a selector that the catalogue does not decide."""
    tests: dict[str, list[Requirement]] = {}
    for each in term.requirements:
        if each.key not in decided:
            tests.setdefault(each.key, []).append(each)
    pool = []
    for key, requirements in tests.items():
        values = [None, *(value for each in requirements for value in _examples(each))]
        value = next((v for v in values if all(each.accepts(v) for each in requirements)), None)
        if value is not None:
            pool.append((key, value))
    return tuple(pool)


def _examples(requirement: Requirement) -> tuple[str, ...]:
    match requirement.operator:
        case "In":
            return requirement.values
        case "Gt":
            return (str(int(requirement.values[0]) + 1),)
        case "Lt":
            return (str(int(requirement.values[0]) - 1),)
    return ("true",)
