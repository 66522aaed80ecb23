"""Claims, volumes and storage classes, as far as they tie a pod to some nodes."""

from typing import NamedTuple

from webhook.api.objects import Fields, NodeSelector, Object
from webhook.api.selectors import ZONE, NodeTerm, Requirement, Selector, node_terms_of

# A node must match one of the terms.
Reach = tuple[NodeTerm, ...]

_REGION = "topology.kubernetes.io/region"
_LEGACY_LABELS = {
    ZONE: ZONE,
    _REGION: _REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
}


class _ClaimSpec(Fields):
    volume_name: str = ""
    storage_class_name: str | None = None


class Claim(Object):
    spec: _ClaimSpec = _ClaimSpec()


class _VolumeAffinity(Fields):
    required: NodeSelector | None = None


class _VolumeSpec(Fields):
    node_affinity: _VolumeAffinity = _VolumeAffinity()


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


class ClaimRecord(NamedTuple):
    volume: str
    storage_class: str
    provisioning: bool  # The scheduler has chosen a node, and the volume is being made there.


class ClassRecord(NamedTuple):
    follows_pod: bool  # Whether a new volume is made wherever the pod is placed.
    reaches: tuple[Reach, ...]


def claim_record_of(claim: Claim) -> ClaimRecord:
    chosen = "volume.kubernetes.io/selected-node" in (claim.metadata.annotations or ())
    return ClaimRecord(claim.spec.volume_name, claim.spec.storage_class_name or "", chosen)


def reaches_of(volume: PersistentVolume) -> tuple[Reach, ...]:
    """Every limit on where the volume attaches: its node affinity, and zone labels of old."""
    reaches = []
    if required := volume.spec.node_affinity.required:
        reaches.append(node_terms_of(required.node_selector_terms))
    for label, value in (volume.metadata.labels or {}).items():
        if label in _LEGACY_LABELS:
            zones = tuple(sorted(value.split("__")))
            keys = sorted({label, _LEGACY_LABELS[label]})
            reaches.append(tuple(NodeTerm(Selector((Requirement(k, "In", zones),))) for k in keys))
    return tuple(reaches)


def class_record_of(storage_class: StorageClass) -> ClassRecord:
    allowed = tuple(
        NodeTerm(Selector(tuple(Requirement(e.key, "In", e.values) for e in expressions)))
        for expressions in (t.match_label_expressions for t in storage_class.allowed_topologies)
    )
    follows_pod = (
        storage_class.volume_binding_mode == "WaitForFirstConsumer"
        and storage_class.provisioner != "kubernetes.io/no-provisioner"
    )
    return ClassRecord(follows_pod, (allowed,) if allowed else ())
