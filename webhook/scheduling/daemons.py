"""A DaemonSet has one pod on each node. Its controller enforces that, not the scheduler."""

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.verdicts import EACH_NODE, Allowance, TakenNodes


def allowances(view: ClusterView, pod: PodRecord) -> list[Allowance]:
    if (owner := pod.identity.owner) is None or owner.kind != "DaemonSet":
        return []
    taken = TakenNodes(set(), view.nodes.size)
    for other in view.pods.in_namespace(pod.namespace):
        # Compare by name, since a DaemonSet from a manifest has no uid.
        if other.node and other.identity.owner and other.identity.owner.workload == owner.workload:
            taken.rows.add(view.nodes.row_of[other.node])
    return [Allowance("one pod a node", EACH_NODE, taken, lambda _: "it runs there already", True)]
