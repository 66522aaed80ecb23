"""A DaemonSet has one pod a node. It is its controller that sees to this, not the scheduler."""

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.verdicts import EACH_NODE, Allowance, TakenNodes


def allowances(view: ClusterView, pod: PodRecord) -> list[Allowance]:
    if (owner := pod.identity.owner) is None or owner.kind != "DaemonSet":
        return []
    taken = TakenNodes(set(), view.nodes.size)
    for other in view.pods.in_namespace(pod.namespace):
        # By name, since a manifest's DaemonSet has no uid.
        if other.node and other.identity.owner and other.identity.owner.workload == owner.workload:
            taken.rows.add(view.nodes.row_of[other.node])
    return [Allowance("one pod a node", EACH_NODE, taken, lambda _: "it runs there already", True)]
