"""The fields of core Kubernetes objects that Ballast reads.

msgspec skips everything else while decoding, which is most of a pod. These types are for reading
only: writing one back would drop the fields that it leaves out.
"""

from typing import dataclass_transform

import msgspec

from webhook.api.quantity import Quantity

ResourceList = dict[str, Quantity]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Fields(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """Base of every decoded API type."""


class OwnerReference(Fields):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class Metadata(Fields):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[OwnerReference, ...] | None = None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references or ():
            if owner.controller:
                return owner
        return None


class Object(Fields):
    """Any API object."""

    metadata: Metadata = Metadata()


class Condition(Fields):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


def find_condition(conditions: tuple[Condition, ...] | None, type_: str) -> Condition | None:
    for condition in conditions or ():
        if condition.type == type_:
            return condition
    return None


class Expression(Fields):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] | None = None


class LabelSelector(Fields):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] | None = None


class NodeSelectorTerm(Fields):
    match_expressions: tuple[Expression, ...] | None = None
    match_fields: tuple[Expression, ...] | None = None


class NodeSelector(Fields):
    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


class PreferredTerm(Fields):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Fields):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredTerm, ...] | None = msgspec.field(default=None, name=_PREFERRED)


class PodAffinityTerm(Fields):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None


class PodAffinity(Fields):
    required: tuple[PodAffinityTerm, ...] | None = msgspec.field(default=None, name=_REQUIRED)


class Affinity(Fields):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Taint(Fields):
    key: str = ""
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


class Toleration(Fields):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class TopologySpreadConstraint(Fields):
    topology_key: str = ""
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    node_taints_policy: str | None = None


class Resources(Fields):
    requests: ResourceList | None = None
    limits: ResourceList | None = None


class Port(Fields):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = ""


class RestartRule(Fields):
    action: str = ""


class Container(Fields):
    name: str = ""
    resources: Resources | None = None
    restart_policy: str | None = None
    restart_policy_rules: tuple[RestartRule, ...] | None = None
    ports: tuple[Port, ...] | None = None


class ClaimSource(Fields):
    claim_name: str = ""


class ClaimSpec(Fields):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None
    volume_mode: str = ""
    resources: Resources | None = None
    selector: LabelSelector | None = None


class ClaimStatus(Fields):
    phase: str = ""


class Claim(Object):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class EphemeralSource(Fields):
    volume_claim_template: Claim = Claim()


class EmptyDirSource(Fields):
    medium: str = ""


class Volume(Fields):
    name: str = ""
    empty_dir: EmptyDirSource | None = None
    host_path: Fields | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    aws_elastic_block_store: Fields | None = None
    azure_disk: Fields | None = None
    gce_persistent_disk: Fields | None = None

    @property
    def is_inline_disk(self) -> bool:
        """Whether it names a cloud disk directly, so that no object says where the disk is."""
        disks = (self.aws_elastic_block_store, self.azure_disk, self.gce_persistent_disk)
        return disks != (None, None, None)


class SchedulingGate(Fields):
    name: str = ""


class PodClaim(Fields):
    """Devices: those of a claim that pods share, or those of a template, for each pod anew."""

    name: str = ""
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class PodSpec(Fields):
    containers: tuple[Container, ...] | None = None
    init_containers: tuple[Container, ...] | None = None
    resources: Resources | None = None
    overhead: ResourceList | None = None
    node_name: str = ""
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] | None = None
    scheduler_name: str = ""
    scheduling_gates: tuple[SchedulingGate, ...] | None = None
    resource_claims: tuple[PodClaim, ...] | None = None
    volumes: tuple[Volume, ...] | None = None
    host_network: bool = False
    host_users: bool | None = None
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str | None = None
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int | None = None
    unknown_field: str = ""  # Not the API's. `pod_fields` sets it, and a snapshot keeps it.


class ContainerStatus(Fields):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList | None = None


class PodStatus(Fields):
    phase: str = ""
    start_time: str | None = None
    conditions: tuple[Condition, ...] | None = None
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None
    resources: Resources | None = None
    allocated_resources: ResourceList | None = None


class Pod(Object):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
    has_own_node_labels: bool = False  # Likewise: its creator wrote its zone or region label.


class NodeSpec(Fields):
    unschedulable: bool = False
    taints: tuple[Taint, ...] | None = None


class NodeInfo(Fields):
    os_image: str = ""


class NodeStatus(Fields):
    allocatable: ResourceList | None = None
    conditions: tuple[Condition, ...] | None = None
    node_info: NodeInfo = NodeInfo()


class Node(Object):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()
