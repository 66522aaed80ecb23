"""How many volumes a node can attach.

Where that limit is known, volumes are one more resource to pack. One limit applies to all CSI
drivers together, and a claim that replicas share counts once for each replica. Both simplifications
can only make a plan larger than it has to be.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from webhook.api.names import some_of
from webhook.api.objects import Claim
from webhook.cluster import volume_records as records
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.storage import StorageTable
from webhook.cluster.volume_records import ClaimRecord
from webhook.inputs.manifests import Document
from webhook.planner.allocatable import instance_type_of
from webhook.planner.fleet import Fleet, FleetSpec, Offer
from webhook.planner.workload import Inputs, Omission, Replicas

# Volumes get the name of an extended resource, so that the real scheduler enforces the limit too
# when `--verify` tries a plan.
VOLUMES = "storage.k8s.io/volumes"
# Every cloud's machines attach at least this many. It is the limit of Azure's smallest.
_ALWAYS_ATTACHED = 2
# A node reports the limits of in-tree drivers in its allocatable, under this prefix.
_IN_TREE = "attachable-volumes-"


def add_storage(storage: StorageTable, documents: Iterable[Document]) -> None:
    """Add the CSINodes, StorageClasses and PersistentVolumeClaims of the files to `storage`."""
    for each in documents:
        name = each.metadata.name
        match each.group, each.kind:
            case "storage.k8s.io", "CSINode":
                storage.set_attach_limits(
                    name, records.attach_limits_of(each.read(records.CsiNode))
                )
            case "storage.k8s.io", "StorageClass":
                storage.set_class(name, records.class_record_of(each.read(records.StorageClass)))
            case "", "PersistentVolumeClaim":
                claim = each.explaining(records.claim_record_of, each.read(Claim))
                storage.set_claim(each.namespace, name, claim)


def with_volume_limits(
    groups: Sequence[Replicas], daemons: Sequence[Replicas], offers: Sequence[Offer], inputs: Inputs
) -> tuple[list[Replicas], list[Replicas], list[Offer]]:
    """Add volumes to the pods' requests, and attachment limits to the offers' allocatable.

    A type whose limit is not known gets the lowest known limit. Otherwise the solver would prefer
    that type just because it seems to have no limit.
    """
    observed, storage = _observed(inputs), inputs.view.storage
    limits = [_limit(offer, observed) for offer in offers]
    known = [each for each in (*limits, *observed.values()) if each is not None]
    if not (known and any(_disks(storage, each) for each in (*groups, *daemons))):
        return list(groups), list(daemons), list(offers)

    def charged(group: Replicas) -> Replicas:
        disks = _disks(storage, group)
        return replace(group, requests={**group.requests, VOLUMES: disks}) if disks else group

    lowest = max(min(known), _ALWAYS_ATTACHED)
    limited = [
        replace(offer, allocatable={**offer.allocatable, VOLUMES: lowest if most is None else most})
        for offer, most in zip(offers, limits, strict=True)
    ]
    return list(map(charged, groups)), list(map(charged, daemons)), limited


def unchecked(spec: FleetSpec, fleet: Fleet, inputs: Inputs) -> Iterator[Omission]:
    """The workloads whose volumes are planned onto nodes with an unknown attachment limit."""
    observed, disks = _observed(inputs), partial(_disks, inputs.view.storage)
    crowded: dict[str, dict[str, int]] = {}
    for batch in (each for each in fleet.batches if _limit(each.offer, observed) is None):
        pods = {**batch.pods, **{each: 1 for each in spec.daemons if batch.offer.runs(each)}}
        if (total := sum(disks(group) * n for group, n in pods.items())) > _ALWAYS_ATTACHED:
            for group in filter(disks, pods):
                types = crowded.setdefault(group.name, {})
                kind = batch.offer.instance.name
                types[kind] = max(total, types.get(kind, 0))
    for name, types in crowded.items():
        yield Omission(
            name,
            f"its pods are counted, with up to {max(types.values())} volumes on a node, but the "
            f"attachment limit of {some_of(sorted(types))} is not known; "
            "give the catalogue a max_volumes column",
        )


def _limit(offer: Offer, observed: dict[str, int]) -> int | None:
    return observed.get(offer.instance.name.lower(), offer.instance.max_volumes)


def _observed(inputs: Inputs) -> dict[str, int]:
    """The lowest limit that a running node reports, by the lower-case name of its type."""
    least: dict[str, int] = {}
    for node in inputs.nodes:
        if (kind := instance_type_of(node).lower()) and (limits := _reported(inputs, node)):
            least[kind] = min(least.get(kind, limits[0]), *limits)
    return least


def _reported(inputs: Inputs, node: NodeRecord) -> list[int]:
    by_driver = inputs.view.storage.attach_limits.get(node.name, {})
    in_tree = [n for name, n in node.allocatable.items() if name.startswith(_IN_TREE) and n]
    return [limit for limit in by_driver.values() if limit is not None] or in_tree


def _disks(storage: StorageTable, group: Replicas) -> int:
    """How many volumes one pod of the group needs to have attached."""
    claims = storage.claims_of(group.record) if group.record.has_volumes else ()
    return sum(claim is None or _is_attached(storage, claim) for _, claim in claims)


def _is_attached(storage: StorageTable, claim: ClaimRecord) -> bool:
    """Whether a claim uses up an attachment. If that is unclear, the claim is taken to.

    A local volume or a shared file system is only mounted, and not attached.
    """
    kind = storage.classes.get(storage.class_name(claim.request))
    if kind and not kind.driver:
        return False
    if kind and any(each.get(kind.driver) is not None for each in storage.attach_limits.values()):
        return True
    return claim.request.is_block or not claim.request.is_shared
