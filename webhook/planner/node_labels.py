"""The labels that a planned node would be given. DaemonSets and policies select by them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from webhook.api.devices import is_gpu
from webhook.api.selectors import Labels
from webhook.cluster.node_record import NodeRecord
from webhook.planner.spot import CAPACITY_TYPES, means_spot, spot_label

# The labels that Karpenter, EKS, GKE and AKS put on every node that they start. The values are used
# when there are no running nodes to copy from.
_PROVISIONER_LABELS = {
    "karpenter.sh/registered": "true",
    "karpenter.sh/initialized": "true",
    "karpenter.sh/nodepool": "default",
    "karpenter.sh/provisioner-name": "default",
    "karpenter.k8s.aws/ec2nodeclass": "default",
    "eks.amazonaws.com/nodegroup": "default",
    "cloud.google.com/gke-nodepool": "default-pool",
    "kubernetes.azure.com/agentpool": "default",
    "kubernetes.azure.com/cluster": "default",
    "node-role.kubernetes.io/worker": "",
}


def inherited(
    nodes: Sequence[NodeRecord], keys: Collection[str], has_gpus: bool, is_spot: bool
) -> Labels:
    """The labels, among `keys`, that a new node would get.

    They are copied from the running nodes that are like the new one in having GPUs and being spot.
    A provisioner's label is copied if any such node has it, and any other label if half of them do.
    """
    peers = [node for node in nodes if _has_gpus(node) == has_gpus] or nodes
    peers = [node for node in peers if bool(spot_label(node.labels)) == is_spot] or peers
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for labels in [node.labels for node in peers] or [_PROVISIONER_LABELS]:
        for key in labels.keys() & keys:
            seen[key][labels[key]] += 1
    common = {
        key: values.most_common(1)[0][0]
        for key, values in seen.items()
        if key in _PROVISIONER_LABELS or 2 * values.total() >= len(peers)
    }
    markets = {
        key: both[is_spot]
        for key, both in CAPACITY_TYPES.items()
        if key in seen or (key in keys and not nodes)
    }
    return {
        key: value for key, value in common.items() if is_spot or not means_spot(key, value)
    } | markets


def _has_gpus(node: NodeRecord) -> bool:
    return any(amount and is_gpu(name) for name, amount in node.allocatable.items())
