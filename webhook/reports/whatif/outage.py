"""What the control plane does about nodes that stop answering, or are cordoned."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from webhook.api.objects import Taint, Toleration
from webhook.api.selectors import ZONE
from webhook.api.taint_keys import UNREACHABLE
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.nodes import NodeTable
from webhook.scheduling import taints

_CLOSED, _EVICTING = (Taint(UNREACHABLE, effect=each) for each in ("NoSchedule", "NoExecute"))

# The node controller's defaults: --unhealthy-zone-threshold and --large-cluster-size-threshold.
_UNHEALTHY_SHARE = 0.55
_LARGE_ZONE = 50
_FEWEST_UNHEALTHY = 3
_LEFT_OUT = "node.kubernetes.io/exclude-disruption"
# In seconds: --node-monitor-grace-period, and the inverses of the two eviction rates.
_GRACE, _BETWEEN_NODES, _BETWEEN_NODES_IF_UNHEALTHY = 50, 10, 100
# The pod garbage collector looks every 20 s, and acts once a node has been missing for 40 s.
COLLECTED_AFTER = 80


def unreachable(node: NodeRecord) -> NodeRecord:
    """A lost node. It stays in the cluster, so its domain still counts for spread constraints."""
    return node._replace(ready=False, taints=(*node.taints, _CLOSED, _EVICTING))


def cordoned(node: NodeRecord) -> NodeRecord:
    """A cordoned node, with the node controller's taint, which `nodeTaintsPolicy: Honor` reads."""
    return node._replace(cordoned=True, taints=(*node.taints, taints.CORDON))


@lru_cache(maxsize=256)  # This is called for each lost pod, and most have the same tolerations.
def tolerates_lost_node(tolerations: tuple[Toleration, ...]) -> bool:
    """Whether a pod is never evicted from a lost node, or its replacement may be bound to one."""
    if (used := _toleration(tolerations)) is None:
        return False
    return used.toleration_seconds is None or taints.tolerates(tolerations, _CLOSED)


def tolerated_for(tolerations: tuple[Toleration, ...]) -> int:
    """How many seconds a pod stays on a lost node, if it is evicted at all."""
    used = _toleration(tolerations)
    return max(0, used.toleration_seconds or 0) if used else 0


def _toleration(tolerations: tuple[Toleration, ...]) -> Toleration | None:
    return next((each for each in tolerations if taints.tolerates([each], _EVICTING)), None)


def tainted_after(nodes: NodeTable, lost: Collection[str]) -> dict[str, int | None]:
    """For each lost node, the most seconds until the node controller has tainted it.

    The controller takes a zone's nodes one at a time, in no set order. If most of a zone is lost,
    but not all of it, the controller assumes a network fault and slows down. In a small zone it
    then stops altogether, and the result is None.
    """
    zones, rows = nodes.label(ZONE).codes, [nodes.row_of[name] for name in lost]
    is_down = nodes.not_ready.copy()
    is_down[rows] = True
    counted = nodes.present & (nodes.label(_LEFT_OUT).codes == 0)
    delays: dict[int, int | None] = {}
    for zone, queued in Counter(zones[rows].tolist()).items():
        members = counted & (zones == zone)
        size, down = int(members.sum()), int((members & is_down).sum())
        if not max(_FEWEST_UNHEALTHY, _UNHEALTHY_SHARE * size) <= down < size:
            delays[zone] = _GRACE + queued * _BETWEEN_NODES
        elif size > _LARGE_ZONE:
            delays[zone] = _GRACE + queued * _BETWEEN_NODES_IF_UNHEALTHY
    return {name: delays.get(zone) for name, zone in zip(lost, zones[rows].tolist(), strict=True)}
