"""The compact record that Ballast keeps of each node."""

import sys
from typing import NamedTuple

from webhook.api.objects import Condition, Node, Taint, find_condition
from webhook.api.quantity import parse_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import Labels
from webhook.api.taint_keys import is_startup
from webhook.api.timestamps import parse_timestamp


class NodeRecord(NamedTuple):
    name: str
    labels: Labels
    allocatable: Amounts
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool | None = True  # None until the node has reported at all.
    # When the node was created. None once it has been seen able to take pods.
    starting_since: float | None = None
    is_rebooting: bool = False  # It became NotReady while cordoned, as in an upgrade.
    created: float = 0.0


def node_record_of(node: Node) -> NodeRecord:
    ready = find_condition(node.status.conditions, "Ready")
    created = parse_timestamp(node.metadata.creation_timestamp)
    return NodeRecord(
        name=sys.intern(node.metadata.name),
        labels={sys.intern(k): sys.intern(v) for k, v in (node.metadata.labels or {}).items()},
        allocatable={
            sys.intern(resource): max(0, parse_amount(resource, quantity))
            for resource, quantity in (node.status.allocatable or {}).items()
        },
        taints=node.spec.taints or (),
        cordoned=node.spec.unschedulable,
        ready=None if ready is None else ready.status == "True",
        starting_since=created if _is_starting(node, ready) else None,
        created=created or 0.0,
    )


def _is_starting(node: Node, ready: Condition | None) -> bool:
    labels = node.metadata.labels or {}
    return (
        ready is None
        or ready.status == "False"  # A node that is lost reports Unknown.
        or any(map(is_startup, node.spec.taints or ()))
        or ("karpenter.sh/registered" in labels and "karpenter.sh/initialized" not in labels)
    )
