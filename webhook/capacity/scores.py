"""Scores each node for a pod, on the extender's scale of 0 to 10.

At the shipped weight, one point is worth as much as the whole score of a built-in plugin. So nodes
with room get different scores only where a policy asks for that. Otherwise the scheduler's own
preferences decide.
"""

import numpy as np

from webhook.api.capacity_policy import PolicyMode
from webhook.capacity import packing
from webhook.capacity.filter import closed_to
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling.limits import limits_of, limits_on
from webhook.scheduling.resources import policy_bounds

BEST = 10
_SCORING_MODES = (PolicyMode.ENFORCE, PolicyMode.SCORE)


def has_preferences(view: ClusterView) -> bool:
    """Whether any policy ranks nodes. Otherwise all nodes that pass the filter score the same."""
    return limits_of(view, PolicyMode.SCORE).has_rules or any(
        limits_of(view, mode).packed for mode in _SCORING_MODES
    )


def scores(view: ClusterView, pod: PodRecord, rows: Counts) -> Counts:
    """Score each node from 1 to 10, by how well the pod packs there.

    A node scores 0 if it has no room, or if the pod would break a policy in Score mode there.
    """
    welcome = ~closed_to(view, pod)[rows]
    advice = limits_on(view, pod, PolicyMode.SCORE)
    for bound in policy_bounds(view.nodes.usage, advice, pod.demand):
        welcome &= bound.left[rows] >= bound.need
    points = np.zeros(len(rows), np.int64)
    if welcome.any():
        points[welcome] = _by_packing(view, pod, rows[welcome])
    return points


def _by_packing(view: ClusterView, pod: PodRecord, rows: Counts) -> Counts:
    """Packing refuses no pod, so a policy's exemptions do not apply to it."""
    packed: dict[str, Mask] = {}
    for mode in _SCORING_MODES:
        for device, column in limits_of(view, mode).packed.items():
            packed[device] = packed.get(device, False) | (column > 0)
    cost = np.zeros(len(rows))
    for device, where in packed.items():
        cost += packing.cost(view, device, where, pod, rows)
    # The score goes by the rank of a node's cost, and not by its size, so that even a small
    # difference in cost outweighs the built-in scores.
    rank = np.unique(cost.round(9), return_inverse=True)[1]
    return np.maximum(BEST - 3 * rank, 1)
