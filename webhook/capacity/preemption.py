"""Keeps the scheduler from evicting pods for a node that the filter would then refuse.

The scheduler picks the pods to evict by its own checks, and knows nothing of policies. Ballast
never names more pods to evict, because only the scheduler knows which evictions a
PodDisruptionBudget allows.
"""

from collections.abc import Collection, Mapping

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.limits import limits_on
from webhook.scheduling.resources import policy_bounds


def futile(view: ClusterView, pod: PodRecord, victims: Mapping[str, Collection[str]]) -> set[str]:
    """The nodes that a policy would close to the pod even after the proposed evictions.

    `victims` has, for each node, the uids of the pods that the scheduler would evict there.
    """
    nodes, limits = view.nodes, limits_on(view, pod)
    if not limits.has_rules:
        return set()
    rows = {name: nodes.row_of[name] for name in victims if nodes.get(name)}
    charged = [(rows.get(each.node), each.pod) for each in view.bindings.charges.values()]
    bound = [(row, other) for row in rows.values() for other in nodes.pods[row]]
    afterwards = nodes.usage.without(
        (row, other.demand)
        for row, other in (*bound, *charged)
        if row is not None and other.uid in victims[nodes.names[row]]
    )
    return {
        name
        for each in policy_bounds(afterwards, limits, pod.demand)
        for name, row in rows.items()
        if each.left[row] < each.need
    }
