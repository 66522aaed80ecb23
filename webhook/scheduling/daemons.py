"""A DaemonSet has one pod a node. It is its controller that sees to this, not the scheduler."""

import numpy as np

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.verdicts import EACH_NODE, Allowance


def allowances(view: ClusterView, pod: PodRecord) -> list[Allowance]:
    if not (pod.identity.is_daemon and (owner := pod.identity.owner)):
        return []
    free = np.ones(view.nodes.size, np.bool_)
    for other in view.pods.in_namespace(pod.namespace):
        # By name, since a manifest's DaemonSet has no uid.
        if other.node and other.identity.owner and other.identity.owner.workload == owner.workload:
            free[view.nodes.row_of[other.node]] = False
    return [Allowance("one pod a node", EACH_NODE, free, lambda _: "it runs there already", True)]
