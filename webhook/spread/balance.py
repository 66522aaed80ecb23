"""Measures how evenly a group of pods is spread now."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from webhook.cluster.columns import Counts
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.axes import Axis, Loads
from webhook.spread.layout import axes_of
from webhook.spread.rules import SpreadRule


class Balance(NamedTuple):
    # The bound or pinned pods of each domain that has any, or could take some.
    pods: dict[str, int]
    skew: int  # If the shares are equal, this is the largest count minus the smallest.


def balance_of(view: ClusterView, pod: PodRecord, rule: SpreadRule) -> Balance:
    """The balance of the group that a rule puts this pod in."""
    (axis,) = axes_of(view, pod, (rule,))
    counts = view.pods.tally(rule.group).placed(axis.domains)
    # A domain that an autoscaler could open is no part of the skew until a pod asks for it.
    unused = np.isin(axis.domains.names, axis.discovered) & (counts == 0)
    axis = replace(axis, live=axis.live & ~unused) if unused.any() else axis
    shown = np.flatnonzero(axis.live | (counts > 0))
    pods = {axis.domains.names[index]: int(counts[index]) for index in shown}
    return Balance(pods, skew_of(axis, counts))


def skew_of(axis: Axis, counts: Counts) -> int:
    excess = (counts - shares_of(axis, int(counts[axis.live].sum())))[axis.live]
    return int(np.ptp(excess) + 1e-6) if len(excess) else 0


def shares_of(axis: Axis, total: int) -> Loads:
    """Each live domain's fair number of pods: by weight, but no less than its minimum."""
    shares = np.zeros(len(axis.live))
    if axis.weights is None:
        return shares
    by_weight = axis.live & (axis.weights > 0)
    shares[axis.live] = axis.minimums[axis.live]
    while by_weight.any():
        left = total - shares[~by_weight].sum()
        fair = left * axis.weights / axis.weights[by_weight].sum()
        short = by_weight & (fair < axis.minimums)
        if not short.any():
            return np.where(by_weight, fair, shares)
        by_weight &= ~short
    return shares * min(1.0, total / max(shares.sum(), 1.0))
