"""The ExtendedResourceToleration plugin: a pod tolerates the taints named after what it requests.

It is off by default, and no object says whether it is on. EKS, GKE and AKS turn it on.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from webhook.api.objects import Toleration
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_record import PodRecord

_MANAGED = ("eks.amazonaws.com/", "cloud.google.com/gke-", "kubernetes.azure.com/")


def with_tolerations(pod: PodRecord, nodes: Sequence[NodeRecord]) -> tuple[PodRecord, list[str]]:
    """The pod with the plugin's tolerations, or a note that the plugin may be off."""
    rules = pod.placement.rules
    named = {each.key for each in rules.tolerations}
    tainted = {taint.key for node in nodes for taint in node.taints if "/" in taint.key}
    keys = sorted((tainted - named) & pod.demand.requests.keys())
    if not keys:
        return pod, []
    if not any(key.startswith(_MANAGED) for node in nodes for key in node.labels):
        plugin = "which ExtendedResourceToleration adds if it is on; see --server-side"
        return pod, [f"a toleration of {', '.join(keys)}, {plugin}"]
    added = (Toleration(key, "Exists", effect="NoSchedule") for key in keys)
    rules = rules._replace(tolerations=(*rules.tolerations, *added))
    return replace(pod, placement=replace(pod.placement, rules=rules)), []
