"""Why a node has a taint: because of the state that it is in, or to keep it for certain pods."""

from webhook.api.objects import Taint
from webhook.cluster.node_record import NodeRecord
from webhook.scheduling.taints import DRAIN_TAINTS, is_blocking

_KUBERNETES = "node.kubernetes.io/"
UNREACHABLE = _KUBERNETES + "unreachable"
_IS_STARTING = "Wait for {} to finish starting"
_IS_LEAVING = ""  # Nothing should be done to keep it.
# By how the key begins: what to do about the node. Whatever set such a taint also lifts it.
_STATES = {
    UNREACHABLE: "Bring {} back",
    _KUBERNETES + "not-ready": "Bring {} back",
    _KUBERNETES + "out-of-service": "Bring {} back into service",
    _KUBERNETES + "unschedulable": "Uncordon {} once its maintenance is over",
    _KUBERNETES + "memory-pressure": "Relieve the memory pressure on {}",
    _KUBERNETES + "disk-pressure": "Relieve the disk pressure on {}",
    _KUBERNETES + "pid-pressure": "Relieve the PID pressure on {}",
    _KUBERNETES + "network-unavailable": "Repair the network of {}",
    _KUBERNETES: "Read the conditions of {}, and repair it",
    "node.cloudprovider.kubernetes.io/shutdown": "Bring {} back",
    "node.cloudprovider.kubernetes.io/": _IS_STARTING,
    "karpenter.sh/unregistered": _IS_STARTING,
    "startup-taint.cluster-autoscaler.kubernetes.io/": _IS_STARTING,
    "ignore-taint.cluster-autoscaler.kubernetes.io/": _IS_STARTING,
    "readiness.k8s.io/": _IS_STARTING,
    "node.cluster.x-k8s.io/uninitialized": _IS_STARTING,
    "eks-arc-zonal-shift/": "Wait for the zonal shift of {} to end",
    "aws-node-termination-handler/": _IS_LEAVING,
    "cloud.google.com/impending-node-termination": _IS_LEAVING,
    **dict.fromkeys(DRAIN_TAINTS, _IS_LEAVING),
}
_AGENT_NOT_READY = "/agent-not-ready"  # Cilium's and the CSI drivers' key ends so.
# These keep a node for the cluster's own pods.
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


def is_state(taint: Taint) -> bool:
    """Whether it says how the node is, and not whom it is for."""
    return taint.key.endswith(_AGENT_NOT_READY) or taint.key.startswith(tuple(_STATES))


def cure_for(taint: Taint, node: str) -> str:
    """What makes a state's taint go away, if anything does."""
    if taint.key.endswith(_AGENT_NOT_READY):
        return _IS_STARTING.format(node)
    return next((v.format(node) for key, v in _STATES.items() if taint.key.startswith(key)), "")


def dedications(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    """The taints that keep a node for certain pods."""
    return tuple(each for each in taints if is_blocking(each) and not is_state(each))


def is_for_the_system(taint: Taint) -> bool:
    return taint.key.startswith(_SYSTEM)


def healthy(node: NodeRecord) -> NodeRecord:
    """The node as it is when nothing is wrong with it."""
    kept = tuple(each for each in node.taints if not is_state(each))
    return NodeRecord(node.name, node.labels, node.allocatable, kept)


def in_words(taint: Taint) -> str:
    return f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
