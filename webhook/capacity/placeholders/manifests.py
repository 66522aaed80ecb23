"""The objects that placeholders are made of, as written and as read back."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec

from webhook.api.annotations import PLACEHOLDER
from webhook.api.names import Names
from webhook.api.objects import Metadata
from webhook.api.quantity import format_amount
from webhook.api.selectors import NodeTerm, Selector
from webhook.api.settings import Settings
from webhook.capacity.placeholders.groups import Group, GroupKey
from webhook.cluster.node_record import NodeRecord
from webhook.kube.client import Json

POLICIES_ANNOTATION = "kubeballast.io/policies"
SHAPES_ANNOTATION = "kubeballast.io/node-shapes"
# The highest that a class may have, so that only the system's own pods outrank a placeholder.
PRIORITY = 1_000_000_000
# The scheduler and the kubelet let these be requested with no limit. One would do harm: under the
# static CPU manager, a Guaranteed pod has its cores to itself.
_OVERCOMMITTED = ("cpu", "memory", "ephemeral-storage")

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
                "metadata": {"labels": own | {"sidecar.istio.io/inject": "false"}},
                "spec": _pod_spec(key, settings) | {"affinity": affinity(terms)},
            },
        },
    }


def affinity(terms: list[NodeTerm]) -> Json | None:
    """None for every node, since an empty term would match none."""
    written = [
        {"matchExpressions": _expressions(labels), "matchFields": _expressions(fields)}
        for labels, fields in terms
    ]
    written = [{field: tests for field, tests in term.items() if tests} for term in written]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": written}}
    return {"nodeAffinity": required} if all(written) else None


def shapes_in(daemon_sets: Iterable[Metadata]) -> Iterable[NodeRecord]:
    for metadata in daemon_sets:
        text = (metadata.annotations or {}).get(SHAPES_ANNOTATION, "[]")
        try:
            shapes = msgspec.json.decode(text, type=_Shapes)
        except msgspec.DecodeError:  # Edited by hand. It is written again from the nodes.
            continue
        yield from (NodeRecord("", labels, allocatable) for labels, allocatable in shapes)


def _pod_spec(key: GroupKey, settings: Settings) -> Json:
    requests = {resource: format_amount(resource, amount) for resource, amount in key.requests}
    if any(name.startswith("hugepages-") for name in requests) and "memory" not in requests:
        requests.setdefault("cpu", "0")  # The API server wants one of the two beside huge pages.
    limits = {name: amount for name, amount in requests.items() if name not in _OVERCOMMITTED}
    container = {
        "name": "pause",
        "image": settings.placeholder_image,
        "resources": {"requests": requests} | ({"limits": limits} if limits else {}),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    secrets = [{"name": name} for name in settings.placeholder_pull_secrets]
    return {
        "containers": [container],
        "priorityClassName": Names(settings.name).placeholder,
        # Every taint, so that it is on a new node before the node opens to other pods.
        "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # It names no user: the pause image has its own, and OpenShift assigns one.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": secrets or None,
    }


def _expressions(selector: Selector) -> list[Json]:
    return [
        {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
        for key, operator, values in selector.requirements
    ]


def _digest(key: GroupKey) -> str:
    return blake2b(msgspec.json.encode(key), digest_size=5).hexdigest()
