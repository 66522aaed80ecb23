"""Keeps the scheduler from evicting pods for a node that the filter would then refuse.

The scheduler picks victims by its own checks alone. Naming further victims is left out on
purpose: only the scheduler knows which evictions a disruption budget allows.
"""

from collections.abc import Collection, Mapping

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.limits import limits_on
from webhook.scheduling.resources import policy_bounds


def futile(view: ClusterView, pod: PodRecord, victims: Mapping[str, Collection[str]]) -> set[str]:
    """The nodes that a policy would close to the pod even without their victims, given by uid."""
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
