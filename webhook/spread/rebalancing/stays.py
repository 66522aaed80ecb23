"""Every reason for which a skewed workload is left as it is."""

from enum import StrEnum
from typing import NamedTuple


class StayReason(StrEnum):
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
    StayReason.OFF: "rebalancing is off for it",
    StayReason.OPTED_OUT: "it has opted out",
    StayReason.NOT_REPLACEABLE: "only the pods of a ReplicaSet or StatefulSet are moved",
    StayReason.NOTEBOOK: "a notebook is never moved",
    StayReason.VOLUME: "a volume ties its pods down",
    StayReason.NO_SURGE: "a second pod cannot start first, and no policy sets evictFirst",
    StayReason.NOT_PINNED: "Ballast could not choose where a replacement goes",
    StayReason.NODES_UNREADY: "too many nodes are not Ready",
    StayReason.MOVING: "a move has yet to end",
    StayReason.ROLLOUT: "its rollout is paused or has yet to end",
    StayReason.SCALING: "it is being scaled",
    StayReason.DRAIN: "one of its nodes is being drained or is not Ready",
    StayReason.UNREADY: "not all of its pods are Ready",
    StayReason.BUDGET: "a PodDisruptionBudget would refuse the eviction",
    StayReason.QUOTA: "a ResourceQuota has no room for one more pod",
    StayReason.NO_ROOM: "no node where it is short would take a replacement",
    StayReason.NO_GAIN: "no move lowers one skew without raising another",
}


class Stay(NamedTuple):
    reason: StayReason
    detail: str = ""

    def __str__(self) -> str:
        return self.reason.meaning + (f" ({self.detail})" if self.detail else "")
