"""The compact record that Ballast keeps of each pod.

A large cluster has 150,000 pods but only thousands of distinct specs. So a record holds little of
its own, and points at a cohort, a demand and a placement that it shares with its siblings.
"""

import sys
from hashlib import blake2b
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import astuple, replace

from webhook.api import annotations
from webhook.api.annotations import Pairs, PinNote
from webhook.api.errors import InvalidInput
from webhook.api.memo import Memo
from webhook.api.objects import Metadata, Pod, PodSpec, PodStatus, find_condition
from webhook.api.requests import Demand, demand_of
from webhook.api.selectors import Labels
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.placement import Placement, placement_of


class Owner(NamedTuple):
    """A pod's controller. `deployment` is set for a ReplicaSet that is one revision of one."""

    api_version: str
    kind: str
    name: str
    uid: str
    deployment: str = ""

    @property
    def workload(self) -> tuple[str, str]:
        """The kind and name that the user knows it by."""
        return ("Deployment", self.deployment) if self.deployment else (self.kind, self.name)

    @property
    def replaces_freely(self) -> bool:
        """Whether deleting an unbound pod only makes it create another. A Job counts a failure."""
        return (self.api_version, self.kind) in _FREE_REPLACERS

    @property
    def reads_deletion_cost(self) -> bool:
        return (self.api_version, self.kind) == ("apps/v1", "ReplicaSet")


_FREE_REPLACERS = {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}


class PodIdentity(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """Pods that no selector can tell apart. Compared by identity."""

    namespace: str
    labels: Labels
    owner: Owner | None
    mirror: bool
    ignored: bool

    @property
    def is_daemon(self) -> bool:
        return self.owner is not None and self.owner.kind == "DaemonSet"


class Wait(NamedTuple):
    """What is known of a pod that has no node yet. Times are seconds since the epoch."""

    created: float
    unschedulable_since: float | None = None
    nominated: str = ""
    message: str = ""
    reason: str = ""  # What Ballast noted when it admitted the pod.


class PodRecord(msgspec.Struct, frozen=True, gc=False):
    """`placement` is the pod as its author wrote it; `pin` is what Ballast added."""

    name: str
    uid: str
    identity: PodIdentity
    demand: Demand
    placement: Placement
    pin: Pairs = ()
    node: str = ""
    wait: Wait | None = None
    claims: tuple[str, ...] = ()
    terminating: bool = False
    ready: bool = False
    deletion_cost: int | None = None  # Only a cost that Ballast set.
    foreign_cost: int | None = None  # Anyone else's.

    @property
    def namespace(self) -> str:
        return self.identity.namespace

    @property
    def node_selector(self) -> Pairs:
        return self.placement.rules.selector + self.pin


# Cohorts and placements are shared for as long as any pod has them.
_identities: WeakValueDictionary[bytes, PodIdentity] = WeakValueDictionary()
_placements: WeakValueDictionary[tuple[object, ...], Placement] = WeakValueDictionary()
# Encoding a spec is far cheaper than interpreting it, so answers are kept by the encoding's digest.
# A budget is in encoded bytes, and holds some 20,000 ordinary specs.
_shapes: Memo[bytes, tuple[Demand, Placement]] = Memo(8 << 20)
_demands: Memo[bytes, Demand] = Memo(8 << 20)
_pins: Memo[Pairs, Pairs] = Memo(20_000)
_encode = msgspec.msgpack.Encoder().encode


def is_finished(pod: Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def record_of(pod: Pod, note: PinNote | None = None) -> PodRecord:
    """Condense a pod. `note` is its pin annotation, for a caller that has read it already."""
    metadata, spec = pod.metadata, pod.spec
    node = spec.node_name
    pin: Pairs = ()
    if note := note or annotations.read_pin(pod):
        pin = annotations.pinned_pairs(pod, note)
        pin = _pins.get(pin) or _pins.keep(pin, pin)
        spec = _unpinned(spec, note, pin)
    identity = _identity(metadata)
    if node:
        # A DaemonSet pod's affinity names its node, and would make every one of them distinct.
        spec = replace(spec, node_name="", affinity=None if identity.is_daemon else spec.affinity)
    sources = [volume.persistent_volume_claim for volume in spec.volumes or ()]
    if claims := tuple([source.claim_name for source in sources if source]):
        # So would the names of a StatefulSet's claims.
        others = (volume for volume in spec.volumes or () if not volume.persistent_volume_claim)
        spec = replace(spec, volumes=tuple(others))
    demand, placement = _shape(spec, metadata.namespace)
    ready = find_condition(pod.status.conditions, "Ready")
    notes = metadata.annotations or {}
    cost = notes.get(annotations.DELETION_COST)
    own_cost = _integer(cost) if cost == notes.get(annotations.OWN_DELETION_COST) else None
    return PodRecord(
        name=metadata.name,
        uid=metadata.uid,
        identity=identity,
        demand=_resized(spec, pod.status, demand) if node else demand,
        placement=placement,
        pin=pin,
        node=sys.intern(node),
        wait=None if node else _wait(pod),
        claims=claims,
        terminating=metadata.deletion_timestamp is not None,
        ready=ready is not None and ready.status == "True",
        deletion_cost=own_cost,
        foreign_cost=(_integer(cost) or 0) if cost is not None and own_cost is None else None,
    )


def _unpinned(spec: PodSpec, note: PinNote, pin: Pairs) -> PodSpec:
    selector = {k: v for k, v in (spec.node_selector or {}).items() if (k, v) not in pin}
    constraints = spec.topology_spread_constraints
    if constraints and note.constraints:
        constraints = tuple(annotations.restored(each, note) for each in constraints)
    return replace(spec, node_selector=selector or None, topology_spread_constraints=constraints)


def _identity(metadata: Metadata) -> PodIdentity:
    mirror = "kubernetes.io/config.mirror" in (metadata.annotations or ())
    ignored = annotations.is_ignored(metadata.labels, metadata.annotations)
    owners = metadata.owner_references
    key, _ = _digest((metadata.namespace, metadata.labels, owners, mirror, ignored))
    if identity := _identities.get(key):
        return identity
    labels = {sys.intern(k): sys.intern(v) for k, v in (metadata.labels or {}).items()}
    identity = PodIdentity(
        sys.intern(metadata.namespace), labels, owner_of(metadata), mirror, ignored
    )
    return _identities.setdefault(key, identity)


def owner_of(metadata: Metadata) -> Owner | None:
    if (controller := metadata.controller) is None:
        return None
    # A Deployment names each ReplicaSet after itself and the hash that it labels the pods with.
    revision = "-" + (metadata.labels or {}).get("pod-template-hash", "")
    is_revision = controller.kind == "ReplicaSet" and controller.name.endswith(revision)
    deployment = controller.name.removesuffix(revision) if is_revision else ""
    names = (controller.api_version, controller.kind, controller.name, controller.uid, deployment)
    return Owner(*map(sys.intern, names))


def _shape(spec: PodSpec, namespace: str) -> tuple[Demand, Placement]:
    key, size = _digest((spec, namespace))
    if shape := _shapes.get(key):
        return shape
    placement = placement_of(spec, namespace)
    placement = _placements.setdefault(astuple(placement), placement)
    return _shapes.keep(key, (_shared(demand_of(spec)), placement), size)


def _resized(spec: PodSpec, status: PodStatus, demand: Demand) -> Demand:
    """The demand of a bound pod, whose containers may hold more than its spec now asks for."""
    held = (status.container_statuses or ()) + (status.init_container_statuses or ())
    if not held:
        return demand
    resize = find_condition(status.conditions, "PodResizePending")
    asked = (spec.containers, spec.init_containers, spec.resources, spec.overhead)
    key, size = _digest((asked, held, resize and resize.reason))
    return _demands.get(key) or _demands.keep(key, _shared(demand_of(spec, status)), size)


def _shared(demand: Demand) -> Demand:
    """One object for all equal demands, so that identity can key a cache."""
    key = msgspec.msgpack.encode(demand, order="sorted")
    return _demands.get(key) or _demands.keep(key, demand, len(key))


def _digest(fields: object) -> tuple[bytes, int]:
    """A short key for some decoded fields, and the size of their encoding."""
    try:
        encoded = _encode(fields)
    except OverflowError:
        raise InvalidInput("the pod has an integer that does not fit in 64 bits") from None
    return blake2b(encoded, digest_size=16).digest(), len(encoded)


def _wait(pod: Pod) -> Wait:
    created = parse_timestamp(pod.metadata.creation_timestamp) or 0.0
    reason = (pod.metadata.annotations or {}).get(annotations.REASON, "")[:64]
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    if scheduled is None or scheduled.reason != "Unschedulable":
        return Wait(created, reason=reason)
    since = parse_timestamp(scheduled.last_transition_time) or created
    return Wait(created, since, pod.status.nominated_node_name, scheduled.message, reason)


def _integer(text: str | None) -> int | None:
    try:
        return int(text) if text else None
    except ValueError:
        return None
