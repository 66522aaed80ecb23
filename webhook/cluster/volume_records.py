"""Claims, volumes, storage classes and CSI objects, as far as they tie a pod to some nodes."""

import sys
from functools import lru_cache
from typing import NamedTuple

from webhook.api.objects import Claim, Fields, Metadata, NodeSelector, Object, ResourceList
from webhook.api.quantity import parse_amount
from webhook.api.selectors import (
    EVERYTHING,
    REGION,
    ZONE,
    Labels,
    NodeTerm,
    Requirement,
    Selector,
    node_terms_of,
    selector_of,
)

# The nodes from which a volume or a device can be used. A node must match one of the terms.
Reach = tuple[NodeTerm, ...]

_LEGACY_LABELS = {
    ZONE: ZONE,
    REGION: REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
}
# The CSI drivers that took over from in-tree plugins, whose limits their volumes count against.
_MIGRATED = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}


class _VolumeAffinity(Fields):
    required: NodeSelector | None = None


class _CsiSource(Fields):
    driver: str = ""
    volume_handle: str = ""


class _VolumeSpec(Fields):
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    storage_class_name: str = ""
    capacity: ResourceList | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str = ""
    claim_ref: Metadata | None = None
    csi: _CsiSource | None = None
    aws_elastic_block_store: Fields | None = None
    gce_persistent_disk: Fields | None = None
    azure_disk: Fields | None = None
    cinder: Fields | None = None
    vsphere_volume: Fields | None = None


class PersistentVolume(Object):
    spec: _VolumeSpec = _VolumeSpec()


class _TopologyLabel(Fields):
    key: str = ""
    values: tuple[str, ...] = ()


class _TopologyTerm(Fields):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()


class _Allocatable(Fields):
    count: int | None = None


class _Driver(Fields):
    name: str = ""
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Fields):
    drivers: tuple[_Driver, ...] | None = None


class CsiNode(Object):
    spec: _CsiNodeSpec = _CsiNodeSpec()


class _CsiDriverSpec(Fields):
    prevent_pod_scheduling_if_missing: bool = False


class CsiDriver(Object):
    spec: _CsiDriverSpec = _CsiDriverSpec()


class _AttachmentSource(Fields):
    persistent_volume_name: str = ""


class _AttachmentSpec(Fields):
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class VolumeAttachment(Object):
    spec: _AttachmentSpec = _AttachmentSpec()


class VolumeRequest(NamedTuple):
    """What a claim asks for. A class of None is the default one."""

    storage_class: str | None
    size: int = 0
    access_modes: frozenset[str] = frozenset()
    is_block: bool = False
    selector: Selector = EVERYTHING

    @property
    def is_shared(self) -> bool:
        """Whether several nodes may use the volume at once."""
        return not self.access_modes.isdisjoint(("ReadWriteMany", "ReadOnlyMany"))


class ClaimRecord(NamedTuple):
    volume: str
    request: VolumeRequest
    provisioning: bool = False  # The scheduler has chosen a node, and the volume is being made.
    is_gone: bool = False  # It has lost its volume, or is being deleted. No new pod may use it.


class Disk(NamedTuple):
    """One volume, as attach limits count it."""

    driver: str
    handle: str


class AvailableVolume(NamedTuple):
    """A volume that no claim has yet, and what it has to offer one."""

    offer: VolumeRequest
    labels: Labels

    def serves(self, request: VolumeRequest) -> bool:
        offer = self.offer
        return (
            offer.size >= request.size
            and offer.access_modes >= request.access_modes
            and offer.is_block == request.is_block
            and request.selector.matches(self.labels)
        )


class VolumeRecord(NamedTuple):
    reaches: tuple[Reach, ...]  # A node must match every one of these.
    disk: Disk | None = None
    spare: AvailableVolume | None = None


class ClassRecord(NamedTuple):
    waits_for_pod: bool  # A claim gets its volume only once its pod has a node.
    driver: str  # Empty if volumes are made by hand.
    reaches: tuple[Reach, ...]
    default_since: str | None = None  # Of several default classes, the newest wins.


class AttachmentRecord(NamedTuple):
    node: str
    volume: str


# Thousands of claims and volumes have only a few distinct requests, reaches and limits.
_shared_request = lru_cache(maxsize=256)(VolumeRequest)
_shared_reaches = lru_cache(maxsize=256)(tuple[Reach, ...])
_shared_limits = lru_cache(maxsize=64)(dict[str, int | None])


def volume_request_of(claim: Claim) -> VolumeRequest:
    spec = claim.spec
    size = ((spec.resources and spec.resources.requests) or {}).get("storage")
    return _shared_request(
        spec.storage_class_name,
        parse_amount("storage", size),
        frozenset(spec.access_modes or ()),
        spec.volume_mode == "Block",
        selector_of(spec.selector),
    )


def claim_record_of(claim: Claim) -> ClaimRecord:
    chosen = "volume.kubernetes.io/selected-node" in (claim.metadata.annotations or ())
    is_gone = claim.status.phase == "Lost" or claim.metadata.deletion_timestamp is not None
    return ClaimRecord(
        sys.intern(claim.spec.volume_name), volume_request_of(claim), chosen, is_gone
    )


def volume_record_of(volume: PersistentVolume) -> VolumeRecord:
    spec, spare = volume.spec, None
    if spec.claim_ref is None and volume.metadata.deletion_timestamp is None:
        size = parse_amount("storage", (spec.capacity or {}).get("storage"))
        modes, is_block = frozenset(spec.access_modes or ()), spec.volume_mode == "Block"
        offer = _shared_request(spec.storage_class_name, size, modes, is_block)
        spare = AvailableVolume(offer, volume.metadata.labels or {})
    return VolumeRecord(_shared_reaches(_reaches_of(volume)), _disk_of(volume), spare)


def _reaches_of(volume: PersistentVolume) -> tuple[Reach, ...]:
    """Every limit on where the volume attaches: its node affinity, and the older zone labels."""
    reaches = []
    if required := volume.spec.node_affinity.required:
        reaches.append(node_terms_of(required.node_selector_terms))
    for label, value in (volume.metadata.labels or {}).items():
        if label in _LEGACY_LABELS:
            zones = tuple(sorted(value.split("__")))
            keys = sorted({label, _LEGACY_LABELS[label]})
            reaches.append(tuple(NodeTerm(Selector((Requirement(k, "In", zones),))) for k in keys))
    return tuple(reaches)


def _disk_of(volume: PersistentVolume) -> Disk | None:
    spec = volume.spec
    if spec.csi:
        return Disk(sys.intern(spec.csi.driver), spec.csi.volume_handle)
    in_tree = (
        *(spec.aws_elastic_block_store, spec.gce_persistent_disk, spec.azure_disk),
        *(spec.cinder, spec.vsphere_volume),
    )
    for driver, source in zip(_MIGRATED.values(), in_tree, strict=True):
        if source is not None:
            return Disk(driver, volume.metadata.name)
    return None


def class_record_of(storage_class: StorageClass) -> ClassRecord:
    metadata, provisioner = storage_class.metadata, storage_class.provisioner
    allowed = tuple(
        NodeTerm(Selector(tuple(Requirement(e.key, "In", e.values) for e in expressions)))
        for expressions in (t.match_label_expressions for t in storage_class.allowed_topologies)
    )
    is_default = "true" in (
        (metadata.annotations or {}).get(f"storageclass.{domain}/is-default-class")
        for domain in ("kubernetes.io", "beta.kubernetes.io")
    )
    is_manual = provisioner == "kubernetes.io/no-provisioner"
    return ClassRecord(
        waits_for_pod=storage_class.volume_binding_mode == "WaitForFirstConsumer",
        driver="" if is_manual else _MIGRATED.get(provisioner, provisioner),
        reaches=(allowed,) if allowed else (),
        default_since=(metadata.creation_timestamp or "") if is_default else None,
    )


def attach_limits_of(node: CsiNode) -> dict[str, int | None]:
    """The most volumes that the node takes for each driver. The dict is shared: never change it."""
    counts = ((each.name, each.allocatable.count) for each in node.spec.drivers or ())
    return _shared_limits(tuple(counts))


def attachment_record_of(attachment: VolumeAttachment) -> AttachmentRecord:
    spec = attachment.spec
    return AttachmentRecord(*map(sys.intern, (spec.node_name, spec.source.persistent_volume_name)))
