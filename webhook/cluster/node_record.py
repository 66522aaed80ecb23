"""The compact record that Ballast keeps of each node."""

import sys
from typing import NamedTuple

from webhook.api.objects import Node, Taint, find_condition
from webhook.api.quantity import parse_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import Labels


class NodeRecord(NamedTuple):
    name: str
    labels: Labels
    allocatable: Amounts
    taints: tuple[Taint, ...] = ()
    cordoned: bool = False
    ready: bool | None = True  # None until the node has reported at all.


def node_record_of(node: Node) -> NodeRecord:
    ready = find_condition(node.status.conditions, "Ready")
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
    )
