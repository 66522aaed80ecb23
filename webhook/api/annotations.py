"""What Ballast writes on a pod, and reads back.

Annotations travel with copies of a pod and anyone may edit them, so they are read with suspicion:
a pin counts only as far as the pod's spec bears it out.
"""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from webhook.api.objects import (
    Expression,
    Fields,
    Metadata,
    NodeSelectorTerm,
    Pod,
    PodSpec,
    PreferredTerm,
    TopologySpreadConstraint,
)

PIN = "kubeballast.io/pin"
PREFERENCE = "kubeballast.io/preference"
REASON = "kubeballast.io/reason"
AUDIT = "kubeballast.io/audit"
# A label or annotation, on a pod or a namespace.
IGNORE = "kubeballast.io/ignore"
# Likewise. It says that the pod's operator accepts a node selector that it did not write.
ALLOW_PIN = "kubeballast.io/allow-pin"
# Likewise, and on a workload too. "false" keeps its running pods where they are.
REBALANCE = "kubeballast.io/rebalance"
# In the same places. "false" has its evictions answered as under stock Kubernetes.
SURGE_EVICTIONS = "kubeballast.io/surge-evictions"
# In the same places. It says what a workload must come through a lost zone or a drain with.
SURVIVE = "kubeballast.io/survive"

# A pod that is being moved has RELEASED in place of TEMPLATE_HASH, with the same value.
TEMPLATE_HASH = "pod-template-hash"
RELEASED = "kubeballast.io/released"
MOVE = "kubeballast.io/move"
# A label on the DaemonSets that hold a CapacityPolicy's headroom, and on their pods.
PLACEHOLDER = "kubeballast.io/placeholder"
# A label on the pause pods that hold a ReservePolicy's room.
RESERVE = "kubeballast.io/reserve"

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
# A copy of the cost that Ballast wrote. A cost that differs from it is someone else's.
OWN_DELETION_COST = "kubeballast.io/deletion-cost"
# Cluster Autoscaler buys no node for a pod that is younger than this.
SCALE_UP_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

Pairs = tuple[tuple[str, str], ...]


class CheckedConstraint(NamedTuple):
    """The scheduler is to go on checking a pinned pod's hard constraint on this key."""

    key: str
    leaving_out: tuple[Expression, ...] = ()  # Terms for its label selector.


class Original(Fields):
    """What a pin changed in one constraint, as its author wrote it."""

    topology_key: str
    when_unsatisfiable: str
    min_domains: int | None = None
    node_affinity_policy: str | None = None
    checked: bool = False  # Its nodeAffinityPolicy was set to Ignore.
    added_terms: tuple[Expression, ...] = ()

    def describes(self, constraint: TopologySpreadConstraint) -> bool:
        return (self.topology_key, self.when_unsatisfiable) == (
            constraint.topology_key,
            constraint.when_unsatisfiable,
        )


class PinNote(Fields):
    """The value of the PIN annotation: enough to recognise the pod and to undo the pin."""

    id: str = ""
    node_selector: dict[str, str] = msgspec.field(default_factory=dict)
    constraints: tuple[Original, ...] = ()
    bends: bool = False  # The pod may run where a hard constraint would have held it back.
    delays_scale_up: bool = False  # The pod's SCALE_UP_DELAY is Ballast's.


class Annotation(Fields):
    key: str = ""
    value: str | None = None  # None if the pod lacks it.


class DrainNote(Fields):
    """What a move records besides, if an eviction began it."""

    held_until: int = 0  # From then on, the eviction gets the stock answer.
    must_serve: int | None = None  # The pod may go once this many others are Ready.
    node_was_draining: bool = False
    grace_seconds: int | None = None  # As the eviction asked.
    excess: int | None = None  # By how many pods the workload broke its hard constraints before.
    replaced: Annotation | None = None  # One that Ballast has set for an autoscaler, as it was.


class MoveNote(Fields):
    """The value of the MOVE annotation: all that it takes to finish a move, or to undo it."""

    pod_uid: str = ""
    replica_set: str = ""
    replica_set_uid: str = ""
    generation: int = 0  # Of the Deployment.
    started: int = 0  # In seconds since the epoch.
    deadline: int = 0
    to: Pairs = ()  # The replacement's pin.
    pinned_there: int = 0  # How many of the ReplicaSet's pods had that pin before.
    drain: DrainNote | None = None


_decode_note = msgspec.json.Decoder(PinNote).decode
_decode_move = msgspec.json.Decoder(MoveNote).decode


def is_released(metadata: Metadata) -> bool:
    """Whether Ballast has taken the pod from its ReplicaSet, and left it with the Deployment."""
    if RELEASED not in (metadata.labels or ()):
        return False
    return metadata.controller is None or metadata.controller.kind == "Deployment"


def read_move(metadata: Metadata) -> MoveNote:
    """An empty note for one that is missing, damaged or copied from another pod."""
    try:
        note = _decode_move((metadata.annotations or {}).get(MOVE, ""))
    except (msgspec.DecodeError, RecursionError):
        return MoveNote()
    return note if note.pod_uid == metadata.uid else MoveNote()


def read_pin(pod: Pod) -> PinNote | None:
    text = (pod.metadata.annotations or {}).get(PIN)
    try:
        return None if text is None else _decode_note(text)
    except (msgspec.DecodeError, RecursionError):
        return PinNote()


def has_own_delay(pod: Pod, note: PinNote | None) -> bool:
    is_noted = note is not None and note.delays_scale_up
    return is_noted and SCALE_UP_DELAY in (pod.metadata.annotations or ())


def pinned_pairs(pod: Pod, note: PinNote) -> Pairs:
    """The part of the note's pin that is really in the node selector."""
    selector = pod.spec.node_selector or {}
    return tuple(pair for pair in note.node_selector.items() if selector.get(pair[0]) == pair[1])


def restored(constraint: TopologySpreadConstraint, note: PinNote) -> TopologySpreadConstraint:
    """The constraint as its author wrote it. Only values that the API accepts come back."""
    for original in note.constraints:
        if not original.describes(constraint):
            continue
        hard = constraint.when_unsatisfiable == "DoNotSchedule"
        if hard and 0 < (original.min_domains or 0) < 2**31:
            constraint = replace(constraint, min_domains=original.min_domains)
        policy = original.node_affinity_policy
        if policy in ("Honor", "Ignore") or (original.checked and policy is None):
            constraint = replace(constraint, node_affinity_policy=policy)
        if original.added_terms and (selector := constraint.label_selector):
            terms = selector.match_expressions or ()
            own = tuple(term for term in terms if term not in original.added_terms)
            selector = replace(selector, match_expressions=own or None)
            constraint = replace(constraint, label_selector=selector)
    return constraint


def preferred_term(domains: Pairs) -> PreferredTerm:
    """The preferred node affinity, of the highest weight, that asks for these domains."""
    tests = tuple(Expression(key, "In", (name,)) for key, name in domains)
    return PreferredTerm(100, NodeSelectorTerm(tests))


def preferred_terms(spec: PodSpec) -> tuple[PreferredTerm, ...]:
    nodes = spec.affinity and spec.affinity.node_affinity
    return (nodes and nodes.preferred) or ()


def read_preference(pod: Pod) -> Pairs:
    """The domains in the PREFERENCE annotation, if the pod's affinity really asks for them."""
    if (text := (pod.metadata.annotations or {}).get(PREFERENCE)) is None:
        return ()
    domains = read_pairs(text)
    return domains if preferred_term(domains) in preferred_terms(pod.spec) else ()


def format_pairs(pairs: Pairs) -> str:
    return ",".join(f"{key}={value}" for key, value in pairs)


def read_pairs(text: str) -> Pairs:
    """The labels that an annotation begins with, as in `zone=a,rack=3 (LeastLoaded)`."""
    pairs = (each.partition("=") for each in text[:4096].partition(" ")[0].split(","))
    return tuple((key, value) for key, sign, value in pairs if sign)


def is_set(switch: str, metadata: Metadata) -> bool:
    """Whether an object has a switch such as IGNORE turned on, as a label or an annotation."""
    return _position(switch, metadata) == "true"


def declines_rebalancing(metadata: Metadata) -> bool:
    return _position(REBALANCE, metadata) in ("false", "off")


def declines_surge(metadata: Metadata) -> bool:
    return _position(SURGE_EVICTIONS, metadata) in ("false", "off")


def read_survive(metadata: Metadata) -> str | None:
    """The value of SURVIVE as it is written, valid or not."""
    value = (metadata.annotations or {}).get(SURVIVE, (metadata.labels or {}).get(SURVIVE))
    return value and value[:64]


def _position(switch: str, metadata: Metadata) -> str:
    value = (metadata.labels or {}).get(switch) or (metadata.annotations or {}).get(switch)
    return value.lower() if value else ""
