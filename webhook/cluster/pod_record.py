"""The compact record that Ballast keeps of each pod.

A large cluster has 150,000 pods but only thousands of distinct specs. So a record holds little of
its own, and points at an identity, a demand and a placement that it shares with its siblings.
"""

import sys
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import astuple, replace

from webhook.api import annotations
from webhook.api.annotations import MoveNote, Pairs, PinNote
from webhook.api.errors import InvalidInput
from webhook.api.memo import Memo
from webhook.api.objects import Affinity, Metadata, Pod, PodSpec, PodStatus, find_condition
from webhook.api.requests import Demand, demand_of
from webhook.api.selectors import NODE_LABELS_OF_PODS
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.eviction_terms import NO_TERMS, EvictionTerms, eviction_terms_of
from webhook.cluster.placement import Constraint, Placement, constraints_of, placement_of
from webhook.cluster.pod_identity import PodIdentity, identifying_fields, identity_of
from webhook.kube.isolation import ObjectName


class Wait(NamedTuple):
    """What is known of a pod that has no node yet. Times are seconds since the epoch."""

    created: float
    unschedulable_since: float | None = None
    nominated: str = ""
    message: str = ""
    reason: str = ""  # What Ballast noted when it admitted the pod.
    gates: tuple[str, ...] = ()
    error: str = ""  # Why the scheduler's last attempt failed, if not for lack of a node.
    # An unschedulable pod's constraints as its pin rewrote them. The scheduler goes by these.
    constraints: tuple[Constraint, ...] | None = None
    delays_scale_up: bool = False  # Ballast has asked that no node be bought for this pod yet.


class PodRecord(msgspec.Struct, frozen=True, gc=False):
    """One pod. `placement` is what its author wrote, and Ballast added `pin` and `preferred`.

    A pod that the API server has not stored, such as a reservation, has no uid.
    """

    name: str
    uid: str
    identity: PodIdentity
    demand: Demand
    placement: Placement
    pin: Pairs = ()
    bends: bool = False  # The pin may let it run where a hard constraint would have held it back.
    preferred: Pairs = ()  # Domains that it asks for by a preferred node affinity.
    audited_pin: Pairs = ()  # What Audit mode would have added.
    node: str = ""
    wait: Wait | None = None
    claims: tuple[str, ...] = ()
    terminating: bool = False
    ready: bool = False
    deletion_cost: int | None = None  # The deletion cost, if Ballast set it.
    foreign_cost: int | None = None  # The deletion cost, if someone else set it.
    has_lost_cost: bool = False  # Something has removed the cost that Ballast set.
    eviction: EvictionTerms = NO_TERMS
    move: MoveNote | None = None  # Every released pod has one.

    @property
    def namespace(self) -> str:
        return self.identity.namespace

    @property
    def object_name(self) -> ObjectName:
        return ObjectName("Pod", self.namespace, self.name)

    @property
    def ordinal(self) -> int | None:
        """The number that ends the pod's name, as a StatefulSet gives it."""
        suffix = self.name.rpartition("-")[2]
        return int(suffix) if suffix.isdecimal() else None

    @property
    def node_selector(self) -> Pairs:
        return self.placement.rules.selector + self.pin

    @property
    def steered_to(self) -> Pairs:
        return self.pin + self.preferred

    @property
    def equivalence_key(self) -> tuple[object, ...]:
        """A key that is equal for pods that every rule treats alike."""
        return self.identity, self.placement, self.demand, self.pin, self.claims

    @property
    def has_volumes(self) -> bool:
        return bool(self.claims or self.placement.ephemeral)

    @property
    def is_unschedulable(self) -> bool:
        return self.wait is not None and self.wait.unschedulable_since is not None

    @property
    def is_queued(self) -> bool:
        """Whether an unbound pod waits for the scheduler's first attempt, and has no gate."""
        return not (self.placement.gated or self.is_unschedulable)

    def replacement(self) -> "PodRecord":
        """The pod that this pod's controller would create in its place, before admission."""
        return PodRecord(
            self.name,
            "",
            self.identity.as_created,
            self.demand,
            self.placement,
            claims=self.claims,
            eviction=self.eviction,
        )


# These are shared for as long as any pod has them.
_identities: WeakValueDictionary[bytes, PodIdentity] = WeakValueDictionary()
_placements: WeakValueDictionary[tuple[object, ...], Placement] = WeakValueDictionary()
_demands: WeakValueDictionary[bytes, Demand] = WeakValueDictionary()
# Encoding a spec is far cheaper than interpreting it, so results are cached by the digest of the
# encoding. The first two limits are in encoded bytes, and each holds some 3,000 ordinary specs.
_shapes: Memo[bytes, tuple[Demand, Placement]] = Memo(2 << 20)
_resizes: Memo[bytes, Demand] = Memo(2 << 20)
_pins: Memo[Pairs, Pairs] = Memo(10_000)
_costs: Memo[str, int] = Memo(10_000)
_encode = msgspec.msgpack.Encoder().encode


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def record_of(pod: Pod, note: PinNote | None = None, minor_version: int = 0) -> PodRecord:
    """Condense a pod. `note` is its pin annotation, for a caller that has read it already."""
    metadata, spec, node = pod.metadata, pod.spec, pod.spec.node_name
    notes = metadata.annotations or {}
    pin: Pairs = ()
    if note := note or annotations.read_pin(pod):
        pin = _shared_pin(annotations.pinned_pairs(pod, note))
        spec = _unpinned(spec, note, pin)
    if preferred := annotations.read_preference(pod):
        preferred, spec = _shared_pin(preferred), _without_preference(spec, preferred)
    identity = _identity(metadata, has_node_labels=bool(node) and not pod.has_own_node_labels)
    sources = [volume.persistent_volume_claim for volume in spec.volumes or ()]
    spec = _common_part(spec, identity)
    demand, placement = _shape(spec, metadata)
    ready = find_condition(pod.status.conditions, "Ready")
    audit, cost = notes.get(annotations.AUDIT), notes.get(annotations.DELETION_COST)
    own_cost = _integer(cost) if cost == notes.get(annotations.OWN_DELETION_COST) else None
    return PodRecord(
        name=metadata.name,
        uid=metadata.uid,
        identity=identity,
        demand=_resized(spec, pod.status, demand, minor_version) if node else demand,
        placement=placement,
        pin=pin,
        bends=bool(pin and note and note.bends),
        preferred=preferred,
        audited_pin=_shared_pin(annotations.read_pairs(audit)) if audit else (),
        node=sys.intern(node),
        wait=None if node or not metadata.name else _wait(pod, note if pin else None),
        claims=tuple([source.claim_name for source in sources if source]),
        terminating=metadata.deletion_timestamp is not None,
        ready=ready is not None and ready.status == "True",
        deletion_cost=own_cost,
        foreign_cost=(_integer(cost) or 0) if cost is not None and own_cost is None else None,
        has_lost_cost=cost is None and annotations.OWN_DELETION_COST in notes,
        eviction=eviction_terms_of(pod),
        move=annotations.read_move(metadata) if identity.released else None,
    )


def _unpinned(spec: PodSpec, note: PinNote, pin: Pairs) -> PodSpec:
    selector = {k: v for k, v in (spec.node_selector or {}).items() if (k, v) not in pin}
    constraints = spec.topology_spread_constraints
    if constraints and note.constraints:
        constraints = tuple(annotations.restored(each, note) for each in constraints)
    return replace(spec, node_selector=selector or None, topology_spread_constraints=constraints)


def _without_preference(spec: PodSpec, preferred: Pairs) -> PodSpec:
    assert spec.affinity
    assert spec.affinity.node_affinity
    terms = list(annotations.preferred_terms(spec))
    terms.remove(annotations.preferred_term(preferred))
    nodes = replace(spec.affinity.node_affinity, preferred=tuple(terms))
    return replace(spec, affinity=replace(spec.affinity, node_affinity=nodes))


def _common_part(spec: PodSpec, identity: PodIdentity) -> PodSpec:
    """The spec without what differs among siblings: the node, and the names of volumes."""
    affinity = spec.affinity
    if affinity and spec.node_name and identity.is_daemon:  # Its node affinity names its node.
        affinity = Affinity(None, affinity.pod_affinity, affinity.pod_anti_affinity)
    volumes = [each for each in spec.volumes or () if each.ephemeral or each.is_inline_disk]
    return replace(spec, node_name="", affinity=affinity, volumes=tuple(volumes))


def _identity(metadata: Metadata, *, has_node_labels: bool) -> PodIdentity:
    """The shared identity of a pod.

    With `has_node_labels`, any zone or region label was put there when the pod was bound.
    """
    labels, created = metadata.labels or {}, None
    has_node_labels &= not NODE_LABELS_OF_PODS.isdisjoint(labels)
    key, _ = _digest((identifying_fields(metadata), has_node_labels))
    if known := _identities.get(key):
        return known
    if has_node_labels:
        own = {label: value for label, value in labels.items() if label not in NODE_LABELS_OF_PODS}
        created = _identity(replace(metadata, labels=own or None), has_node_labels=False)
    return _identities.setdefault(key, identity_of(metadata, created))


def _shape(spec: PodSpec, metadata: Metadata) -> tuple[Demand, Placement]:
    # The API server merges an affinity term's label keys into its selector as it stores the pod.
    labels = metadata.labels if spec.affinity and not metadata.uid else None
    key, size = _digest((spec, metadata.namespace, labels))
    if shape := _shapes.get(key):
        return shape
    placement = placement_of(spec, metadata.namespace, labels or {})
    placement = _placements.setdefault(astuple(placement), placement)
    return _shapes.keep(key, (_shared(demand_of(spec)), placement), max(size, 700))


def _resized(spec: PodSpec, status: PodStatus, demand: Demand, minor_version: int) -> Demand:
    """The demand of a bound pod, whose containers may hold more than its spec now asks for."""
    held = (status.container_statuses or ()) + (status.init_container_statuses or ())
    if not (held or status.resources):
        return demand
    resize = find_condition(status.conditions, "PodResizePending")
    asked = (spec.containers, spec.init_containers, spec.resources, spec.overhead)
    whole = status.resources, status.allocated_resources
    key, size = _digest((asked, held, whole, resize and resize.reason, minor_version))
    if known := _resizes.get(key):
        return known
    return _resizes.keep(key, _shared(demand_of(spec, status, minor_version)), size)


def _shared(demand: Demand) -> Demand:
    """One object for all equal demands, so that identity can key a cache."""
    return _demands.setdefault(msgspec.msgpack.encode(demand, order="sorted"), demand)


def _shared_pin(pin: Pairs) -> Pairs:
    return _pins.get(pin) or _pins.keep(pin, pin)


def _digest(fields: object) -> tuple[bytes, int]:
    """A short key for some decoded fields, and the size of their encoding."""
    try:
        encoded = _encode(fields)
    except OverflowError:
        raise InvalidInput("the pod has an integer that does not fit in 64 bits") from None
    return blake2b(encoded, digest_size=16).digest(), len(encoded)


def _wait(pod: Pod, pin: PinNote | None) -> Wait:
    created = parse_timestamp(pod.metadata.creation_timestamp) or 0.0
    reason = (pod.metadata.annotations or {}).get(annotations.REASON, "")[:64]
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    if scheduled is None or scheduled.reason != "Unschedulable":
        gates = tuple([gate.name for gate in pod.spec.scheduling_gates or ()])
        error = scheduled.message if scheduled and scheduled.reason == "SchedulerError" else ""
        return Wait(created, reason=reason, gates=gates, error=error)
    since = parse_timestamp(scheduled.last_transition_time) or created
    return Wait(
        created,
        since,
        pod.status.nominated_node_name,
        scheduled.message,
        reason,
        constraints=constraints_of(pod.spec) if pin else None,
        delays_scale_up=annotations.has_own_delay(pod, pin),
    )


def _integer(text: str | None) -> int | None:
    """A deletion cost. Equal ones share one object, which saves 4 MB at 150,000 pods."""
    if not text or len(text) > 20:
        return None
    try:
        return _costs.get(text) or _costs.keep(text, int(text))
    except ValueError:
        return None
