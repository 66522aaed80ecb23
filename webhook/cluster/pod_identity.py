"""Who a pod is to a selector or a controller: its namespace, its labels and its owner."""

import sys
from typing import NamedTuple

import msgspec

from webhook.api import annotations
from webhook.api.objects import Metadata
from webhook.api.selectors import Labels

MIRROR = "kubernetes.io/config.mirror"

# Each of these kinds names its ReplicaSets after itself and a hash, and labels their pods with that
# hash.
_HASH_LABELS = {annotations.TEMPLATE_HASH: "Deployment", "rollouts-pod-template-hash": "Rollout"}
# By this label an owner such as a CloneSet tells its own revisions apart.
_REVISION_HASH = "controller-revision-hash"
REVISION_LABELS = (*_HASH_LABELS, _REVISION_HASH)
_FREE_REPLACERS = {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet")}
_PIN_TOLERANT = _FREE_REPLACERS | {("batch/v1", "Job"), ("v1", "ReplicationController")}


class Owner(NamedTuple):
    """A pod's controller."""

    api_version: str
    kind: str
    name: str
    uid: str
    # The kind and name of the Deployment or Rollout that a ReplicaSet is a revision of, as far as
    # the pod alone shows that.
    revision_of: tuple[str, str] | None = None

    @property
    def workload(self) -> tuple[str, str]:
        """The kind and name that the user knows this owner by."""
        return self.revision_of or (self.kind, self.name)

    @property
    def replaces_freely(self) -> bool:
        """Whether the owner replaces a deleted unbound pod at no cost. A Job counts a failure."""
        return (self.api_version, self.kind) in _FREE_REPLACERS

    @property
    def tolerates_pins(self) -> bool:
        """Whether the owner is known to keep a pod whose spec differs from its template."""
        return (self.api_version, self.kind) in _PIN_TOLERANT

    @property
    def reads_deletion_cost(self) -> bool:
        return (self.api_version, self.kind) == ("apps/v1", "ReplicaSet")


class PodIdentity(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """Pods that no selector can tell apart share one identity, so it is compared with `is`."""

    namespace: str
    labels: Labels
    owner: Owner | None
    mirror: bool = False
    ignored: bool = False
    needs_opt_in: bool = False  # An operator owns the pod, and has not said that it accepts a pin.
    released: bool = False  # It is being moved, and runs only until its replacement is Ready.
    survive: str | None = None
    # The identity before the pod was bound, if binding gave the pod its node's labels.
    before_binding: "PodIdentity | None" = None

    @property
    def as_created(self) -> "PodIdentity":
        """The identity at admission. Policies select by it, and a replacement will have it."""
        return self.before_binding or self

    @property
    def revision_hash(self) -> str | None:
        """The revision of an operator's pod.

        A StatefulSet replaces pods in place, so needs none.
        """
        is_operators = self.owner is not None and not self.owner.tolerates_pins
        return self.labels.get(_REVISION_HASH) if is_operators else None

    @property
    def is_daemon(self) -> bool:
        return self.owner is not None and self.owner.kind == "DaemonSet"

    @property
    def belongs_to_node(self) -> bool:
        """Whether the pod serves only its node, so that it is not missed when the node goes."""
        return self.is_daemon or self.mirror


def identity_of(metadata: Metadata, before_binding: PodIdentity | None = None) -> PodIdentity:
    owner = owner_of(metadata)
    is_tolerated = owner.tolerates_pins if owner else not metadata.owner_references
    return PodIdentity(
        namespace=sys.intern(metadata.namespace),
        labels={sys.intern(k): sys.intern(v) for k, v in (metadata.labels or {}).items()},
        owner=owner,
        mirror=MIRROR in (metadata.annotations or ()),
        ignored=annotations.is_set(annotations.IGNORE, metadata),
        needs_opt_in=not (is_tolerated or annotations.is_set(annotations.ALLOW_PIN, metadata)),
        released=annotations.is_released(metadata),
        survive=annotations.read_survive(metadata),
        before_binding=before_binding,
    )


def identifying_fields(metadata: Metadata) -> tuple[object, ...]:
    """All that `identity_of` reads."""
    notes = metadata.annotations or {}
    switches = notes.get(annotations.IGNORE), notes.get(annotations.ALLOW_PIN), MIRROR in notes
    survive = notes.get(annotations.SURVIVE)
    return metadata.namespace, metadata.labels, metadata.owner_references, switches, survive


def owner_of(metadata: Metadata) -> Owner | None:
    if (controller := metadata.controller) is None:
        return None
    api_version, kind, name, uid = map(
        sys.intern, (controller.api_version, controller.kind, controller.name, controller.uid)
    )
    labels = metadata.labels or {}
    for label, parent in _HASH_LABELS.items():
        if (
            kind == "ReplicaSet"
            and label in labels
            and name.endswith(suffix := f"-{labels[label]}")
        ):
            return Owner(api_version, kind, name, uid, (parent, name.removesuffix(suffix)))
    return Owner(api_version, kind, name, uid)
