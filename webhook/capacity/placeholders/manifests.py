"""The objects that placeholders are made of, as written and as read back."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from webhook.api.annotations import PLACEHOLDER
from webhook.api.names import Names
from webhook.api.objects import Metadata
from webhook.api.selectors import NodeTerm
from webhook.api.settings import Settings
from webhook.capacity.pause_pods import NO_SIDECAR, affinity, pod_spec
from webhook.capacity.placeholders.groups import Group, GroupKey
from webhook.cluster.node_record import NodeRecord
from webhook.kube.client import Json

POLICIES_ANNOTATION = "kubeballast.io/policies"
SHAPES_ANNOTATION = "kubeballast.io/node-shapes"
# The highest that a class may have, so that only the system's own pods outrank a placeholder.
PRIORITY = 1_000_000_000
# So that a placeholder is on a new node before the node opens to other pods.
_EVERY_TAINT = [{"operator": "Exists"}]
_Shapes = list[tuple[dict[str, str], dict[str, int]]]  # Labels, and allocatable.


def name_of(key: GroupKey, settings: Settings) -> str:
    return f"{Names(settings.name).placeholder}-{_digest(key)}"


def priority_class(settings: Settings, owners: list[Json]) -> Json:
    name = Names(settings.name).placeholder
    return {
        "metadata": {"name": name, "labels": {PLACEHOLDER: "class"}, "ownerReferences": owners},
        "description": "For the idle pods that hold headroom. They evict nobody.",
        "value": PRIORITY,
        "preemptionPolicy": "Never",
    }


def daemon_set(
    key: GroupKey, group: Group, terms: list[NodeTerm], owner: Json, settings: Settings
) -> Json:
    own = {PLACEHOLDER: _digest(key)}
    shapes = [(each.labels, each.allocatable) for each in group.shapes]
    return {
        "metadata": {
            "name": name_of(key, settings),
            "namespace": settings.namespace,
            "labels": own,
            "annotations": {
                POLICIES_ANNOTATION: ",".join(key.policies),
                SHAPES_ANNOTATION: msgspec.json.encode(shapes, order="sorted").decode(),
            },
            "ownerReferences": [owner],
        },
        "spec": {
            "selector": {"matchLabels": own},
            # The affinity changes as nodes come and go. A rolling update would let go of the room.
            "updateStrategy": {"type": "OnDelete"},
            "revisionHistoryLimit": 0,
            "template": {
                "metadata": {"labels": own | NO_SIDECAR},
                "spec": pod_spec(key.requests, Names(settings.name).placeholder, settings)
                | {"affinity": affinity(terms), "tolerations": _EVERY_TAINT},
            },
        },
    }


def shapes_in(daemon_sets: Iterable[Metadata]) -> Iterable[NodeRecord]:
    for metadata in daemon_sets:
        text = (metadata.annotations or {}).get(SHAPES_ANNOTATION, "[]")
        try:
            shapes = msgspec.json.decode(text, type=_Shapes)
        except msgspec.DecodeError:  # Edited by hand. It is written again from the nodes.
            continue
        yield from (NodeRecord("", labels, allocatable) for labels, allocatable in shapes)


def _digest(key: GroupKey) -> str:
    return blake2b(msgspec.json.encode(key), digest_size=5).hexdigest()
