"""Lists the nodes that could be bought: each candidate type, in each zone and node pool.

The catalogue decides some labels, such as the architecture. Any other label that a pod selects must
be one that an operator puts on a node pool. So each distinct set of such labels becomes a pool of
its own.
"""

from collections.abc import Sequence
from functools import cache, partial

from webhook.api.errors import InvalidInput
from webhook.api.selectors import INSTANCE_TYPE, REGION, ZONE, Labels, Requirement, Selector
from webhook.cluster.node_record import NodeRecord
from webhook.planner.allocatable import Reserves
from webhook.planner.catalog import EC2_NAME, InstanceType
from webhook.planner.fleet import Offer
from webhook.planner.node_labels import inherited
from webhook.planner.spot import means_spot, spot_label
from webhook.planner.workload import Replicas

ARCH = "kubernetes.io/arch"
_KARPENTER = "karpenter.k8s.aws/instance-"
_NVIDIA = ("nvidia.com/gpu.present", "nvidia.com/gpu.count")
_KARPENTER_FACTS = ("category", "generation", "family", "size", "cpu", "memory")
_KARPENTER_GPU_FACTS = ("gpu-count", "gpu-name", "gpu-manufacturer")

# Each offer is a row of the solver's arrays. EC2's whole catalogue in 3 zones and 12 pools fits.
MAX_OFFERS = 50_000


def offers_for(
    types: Sequence[InstanceType],
    groups: Sequence[Replicas],
    tested: set[str],
    nodes: Sequence[NodeRecord],
    zones: Sequence[str],
    reserves: Reserves,
    volume_price: float = 0.0,
) -> list[Offer]:
    """One offer for each type, node pool and zone. If `zones` is empty, the offers have no zone.

    `tested` holds the label keys that DaemonSets and policies select by. Their values are copied
    from `nodes`. `volume_price` is the price of one root volume for an hour.
    """
    facts = [_labels(instance) for instance in types]
    decided = {key for labels in facts for key in labels}
    decided.update((ZONE, *_NVIDIA))
    decided.update(_KARPENTER + name for name in (*_KARPENTER_FACTS, *_KARPENTER_GPU_FACTS))
    terms = dict.fromkeys(term for group in groups for term in group.node_selectors)
    wanted = (_pool_for(term, decided, spot) for term in terms for spot in (False, True))
    pools = [dict(pool) for pool in dict.fromkeys([(), *wanted])]
    places = [{ZONE: zone} for zone in zones] or [{}]
    if len(types) * len(pools) * len(places) > MAX_OFFERS:
        raise InvalidInput(
            f"{len(types):,} instance types in {len(pools)} node pools make more than "
            f"{MAX_OFFERS:,} kinds of node; narrow them with --types"
        )
    inherits = cache(partial(inherited, nodes, tested - decided))
    offers = []
    for instance, labels in zip(types, facts, strict=True):
        allocatable = reserves.allocatable(instance)
        for pool in pools:
            is_spot = spot_label(pool) is not None
            price, more = (
                instance.price_of(is_spot) + volume_price,
                inherits(bool(instance.gpus), is_spot),
            )
            offers += [
                Offer(
                    instance, {**labels, **pool, **place}, pool, price, allocatable, is_spot, more
                )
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
    if name := EC2_NAME.fullmatch(instance.name):
        parts = {"family": name[1], "category": name[2], "generation": name[3], "size": name[4]}
        labels |= {_KARPENTER + key: value for key, value in parts.items()}
    if instance.gpus:
        facts = (str(instance.gpus), instance.gpu_model, instance.gpu_manufacturer)
        for key, value in zip(_KARPENTER_GPU_FACTS, facts, strict=True):
            labels[_KARPENTER + key] = value.lower().replace(" ", "-")
        if instance.gpu_resource == "nvidia.com/gpu":
            labels |= zip(_NVIDIA, ("true", str(instance.gpus)), strict=True)
    return labels


def _pool_for(term: Selector, decided: set[str], spot: bool) -> tuple[tuple[str, str], ...]:
    """Labels that satisfy the part of a selector that the catalogue does not decide.

    If the selector accepts both spot and on-demand nodes, `spot` says which to choose.
    """
    tests: dict[str, list[Requirement]] = {}
    for each in term.requirements:
        if each.key not in decided:
            tests.setdefault(each.key, []).append(each)
    pool = []
    for key, requirements in tests.items():
        examples = (value for each in requirements for value in _examples(each))
        values = [None, *sorted(examples, key=lambda value: means_spot(key, value) != spot)]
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
