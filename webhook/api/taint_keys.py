"""The taints that tell of a node's state. Any other taint keeps its node for certain pods."""

from webhook.api.objects import Taint

KUBERNETES = "node.kubernetes.io/"
UNREACHABLE = KUBERNETES + "unreachable"
NOT_READY = KUBERNETES + "not-ready"
SHUT_DOWN = "node.cloudprovider.kubernetes.io/shutdown"
ZONAL_SHIFT = "eks-arc-zonal-shift/"
# Autoscalers mark a node that they are about to drain with these.
KARPENTER_DRAIN = "karpenter.sh/disrupted"
CLUSTER_AUTOSCALER_DRAIN = "ToBeDeletedByClusterAutoscaler"
DRAIN_TAINTS = (KARPENTER_DRAIN, CLUSTER_AUTOSCALER_DRAIN)

# Each of the following is the start of a key.
_STARTUP = (
    NOT_READY,
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cluster.x-k8s.io/uninitialized",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "readiness.k8s.io/",
)
_OTHER_STATES = (
    *(KUBERNETES, SHUT_DOWN, ZONAL_SHIFT, *DRAIN_TAINTS),
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
)
_AGENT_NOT_READY = "/agent-not-ready"  # The keys of Cilium and of the CSI drivers end like this.


def is_startup(taint: Taint) -> bool:
    """Whether a new node has this taint until it can take pods."""
    return taint.key.startswith(_STARTUP) or taint.key.endswith(_AGENT_NOT_READY)


def is_state(taint: Taint) -> bool:
    """Whether the taint says how a node is. Whatever set such a taint also lifts it."""
    return is_startup(taint) or taint.key.startswith(_OTHER_STATES)
