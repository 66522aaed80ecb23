"""The objects that a reserve is made of."""

from hashlib import blake2b
from typing import NamedTuple

import msgspec

from webhook.api.annotations import IGNORE, RESERVE
from webhook.api.names import Names
from webhook.api.objects import Taint
from webhook.api.requests import Amounts
from webhook.api.selectors import EVERYTHING, HOSTNAME, NodeTerm, Selector
from webhook.api.settings import Settings
from webhook.capacity.pause_pods import NO_SIDECAR, affinity, pod_spec
from webhook.cluster.eviction_terms import SAFE_TO_EVICT
from webhook.cluster.reserve_pods import RESERVE_PRIORITY, Role
from webhook.kube.client import Json


class Room(NamedTuple):
    """Some room, and the nodes on which it is of the same use to the protected pods."""

    requests: Amounts
    nodes: Selector
    taints: tuple[Taint, ...]  # The taints of those nodes, which a pause pod must tolerate.

    @property
    def node_kind(self) -> str:
        """A short hash that is equal for rooms that ask for the same kind of new node."""
        kind = self.nodes, self.taints, self.requests.get("cpu"), sorted(self.requests)
        return blake2b(msgspec.json.encode(kind), digest_size=5).hexdigest()


def priority_class(settings: Settings, owners: list[Json]) -> Json:
    name = Names(settings.name).reserve
    return {
        "metadata": {"name": name, "labels": {RESERVE: "class"}, "ownerReferences": owners},
        "description": "For the idle pods that hold a reserve. They give way to other pods.",
        "value": RESERVE_PRIORITY,
        "preemptionPolicy": "Never",
    }


def prefix_of(room: Room, settings: Settings) -> str:
    """How the names of the pods that ask for such a node begin."""
    return f"{Names(settings.name).reserve}-{Role.NODE}-{room.node_kind}-"


def pod(room: Room, node: str, owner: Json, settings: Settings) -> Json:
    """A pause pod that holds room on `node`. If `node` is empty, the pod asks for a new node."""
    role, name = Role.ROOM if node else Role.NODE, Names(settings.name).reserve
    # Karpenter ignores the node's name when it consolidates, so the pod needs the labels as well.
    named = EVERYTHING.requiring({"metadata.name": node} if node else {})
    rules = affinity([NodeTerm(room.nodes, named)]) or {}
    if not node:  # Karpenter must not buy one large node, since protected pods may keep apart.
        apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {RESERVE: role.value}}}
        rules["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    tolerations = [{"key": t.key, "value": t.value, "effect": t.effect} for t in room.taints]
    return {
        "metadata": {
            "generateName": f"{name}-{role}-" if node else prefix_of(room, settings),
            "namespace": settings.namespace,
            "labels": {RESERVE: role.value, IGNORE: "true"} | NO_SIDECAR,
            "annotations": {SAFE_TO_EVICT: "true"},
            # `kubectl drain` would refuse to evict a pod that has no controller.
            "ownerReferences": [owner | {"controller": True}],
        },
        "spec": pod_spec(room.requests.items(), name, settings)
        | {"affinity": rules, "tolerations": tolerations},
    }
