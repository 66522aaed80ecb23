"""What the control plane does about nodes that stop answering, or are cordoned."""

from collections import Counter
from collections.abc import Collection

from webhook.api.objects import Taint, Toleration
from webhook.api.selectors import ZONE
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.nodes import NodeTable
from webhook.scheduling import taints

UNREACHABLE = "node.kubernetes.io/unreachable"
_CLOSED, _EVICTING = (Taint(UNREACHABLE, effect=each) for each in ("NoSchedule", "NoExecute"))

# The node controller's defaults: --unhealthy-zone-threshold and --large-cluster-size-threshold.
_UNHEALTHY_SHARE = 0.55
_LARGE_ZONE = 50
_FEWEST_UNHEALTHY = 3
_LEFT_OUT = "node.kubernetes.io/exclude-disruption"


def unreachable(node: NodeRecord) -> NodeRecord:
    """The node stays, and so its domain still counts for spread constraints."""
    return node._replace(ready=False, taints=(*node.taints, _CLOSED, _EVICTING))


def cordoned(node: NodeRecord) -> NodeRecord:
    """The node controller adds the taint, which `nodeTaintsPolicy: Honor` goes by."""
    return node._replace(cordoned=True, taints=(*node.taints, taints.CORDON))


def clings(tolerations: tuple[Toleration, ...]) -> bool:
    """Whether a pod is never evicted from a lost node, or its replacement may be bound to one."""
    used = next((each for each in tolerations if taints.tolerates([each], _EVICTING)), None)
    if used is None:
        return False
    return used.toleration_seconds is None or taints.tolerates(tolerations, _CLOSED)


def frozen_zones(nodes: NodeTable, lost: Collection[str]) -> set[str]:
    """The zones in which the node controller would evict nothing.

    It takes the loss of most of a small zone, but not all of it, for a fault of the network.
    """
    if not nodes.not_ready.any() and len(lost) < _FEWEST_UNHEALTHY:
        return set()
    sizes, down, gone = Counter[str](), Counter[str](), set(lost)
    for _, node in nodes:
        if _LEFT_OUT not in node.labels:
            sizes[zone := node.labels.get(ZONE, "")] += 1
            down[zone] += node.name in gone or not node.ready
    return {
        zone
        for zone, size in sizes.items()
        if max(_FEWEST_UNHEALTHY, _UNHEALTHY_SHARE * size) <= down[zone] < size <= _LARGE_ZONE
    }
