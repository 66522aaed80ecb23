"""Why a node has a taint: because of the state that it is in, or to keep it for certain pods."""

from webhook.api.objects import Taint
from webhook.api.taint_keys import (
    KUBERNETES,
    NOT_READY,
    SHUT_DOWN,
    UNREACHABLE,
    ZONAL_SHIFT,
    is_startup,
    is_state,
)
from webhook.cluster.node_record import NodeRecord
from webhook.scheduling.taints import is_blocking

# What to do about a node, by how the key of its taint begins. A node that is leaving has no entry.
_CURES = {
    UNREACHABLE: "Bring {} back",
    NOT_READY: "Bring {} back",
    SHUT_DOWN: "Bring {} back",
    KUBERNETES + "out-of-service": "Bring {} back into service",
    KUBERNETES + "unschedulable": "Uncordon {} once its maintenance is over",
    KUBERNETES + "memory-pressure": "Relieve the memory pressure on {}",
    KUBERNETES + "disk-pressure": "Relieve the disk pressure on {}",
    KUBERNETES + "pid-pressure": "Relieve the PID pressure on {}",
    KUBERNETES + "network-unavailable": "Repair the network of {}",
    KUBERNETES: "Read the conditions of {}, and repair it",
    ZONAL_SHIFT: "Wait for the zonal shift of {} to end",
}
# These taints keep a node for the cluster's own pods.
_SYSTEM = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
    "CriticalAddonsOnly",
    "components.gke.io/",
    "eks.amazonaws.com/compute-type",
    "virtual-kubelet.io/",
)


def cure_for(taint: Taint, node: str) -> str:
    """What removes a taint that shows a node's state, or "" if nothing does."""
    otherwise = "Wait for {} to finish starting" if is_startup(taint) else ""
    cures = (cure for key, cure in _CURES.items() if taint.key.startswith(key))
    return next(cures, otherwise).format(node)


def dedications(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    """The taints that keep a node for certain pods."""
    return tuple(each for each in taints if is_blocking(each) and not is_state(each))


def is_for_the_system(taint: Taint) -> bool:
    return taint.key.startswith(_SYSTEM)


def healthy(node: NodeRecord) -> NodeRecord:
    """The node as it is when nothing is wrong with it."""
    kept = tuple(each for each in node.taints if not is_state(each))
    return NodeRecord(node.name, node.labels, node.allocatable, kept)
