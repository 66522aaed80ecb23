"""Every reason for which a skewed workload is left as it is."""

from enum import StrEnum
from typing import NamedTuple


class SkipReason(StrEnum):
    """The values appear in metrics and in JSON, so they never change."""

    OFF = "RebalancingOff"
    OPTED_OUT = "OptedOut"
    NOT_REPLACEABLE = "NotReplaceable"
    NOTEBOOK = "Notebook"
    VOLUME = "TiedToVolume"
    NO_SURGE = "CannotSurge"
    NOT_PINNED = "NotPinned"

    NODES_UNREADY = "NodesUnready"
    MOVING = "MoveInProgress"
    ROLLOUT = "RolloutInProgress"
    SCALING = "ScalingInProgress"
    DRAIN = "DrainInProgress"
    UNREADY = "PodsUnready"

    BUDGET = "DisruptionBudget"
    QUOTA = "QuotaShort"
    NO_ROOM = "NoRoom"
    NO_GAIN = "NoMoveHelps"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    SkipReason.OFF: "rebalancing is off for it",
    SkipReason.OPTED_OUT: "it has opted out",
    SkipReason.NOT_REPLACEABLE: "only the pods of a ReplicaSet or StatefulSet are moved",
    SkipReason.NOTEBOOK: "a notebook is never moved",
    SkipReason.VOLUME: "a volume ties its pods down",
    SkipReason.NO_SURGE: "a second pod cannot start first, and no policy sets evictFirst",
    SkipReason.NOT_PINNED: "Ballast could not choose where a replacement goes",
    SkipReason.NODES_UNREADY: "too many nodes are not Ready",
    SkipReason.MOVING: "a move has yet to end",
    SkipReason.ROLLOUT: "its rollout is paused or has yet to end",
    SkipReason.SCALING: "it is being scaled",
    SkipReason.DRAIN: "one of its nodes is being drained or is not Ready",
    SkipReason.UNREADY: "not all of its pods are Ready",
    SkipReason.BUDGET: "a PodDisruptionBudget would refuse the eviction",
    SkipReason.QUOTA: "a ResourceQuota has no room for one more pod",
    SkipReason.NO_ROOM: "no node where it is short would take a replacement",
    SkipReason.NO_GAIN: "no move lowers one skew without raising another",
}


class Skip(NamedTuple):
    reason: SkipReason
    detail: str = ""

    def __str__(self) -> str:
        return self.reason.meaning + (f" ({self.detail})" if self.detail else "")
