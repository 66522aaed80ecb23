"""Every answer that an eviction can get, and why."""

from enum import StrEnum
from typing import NamedTuple


class EvictionReason(StrEnum):
    """The values appear in metrics and in JSON, so they never change."""

    TOO_FEW = "TooFewWouldServe"
    BUDGET = "BudgetWouldBlock"

    SPARE = "WorkloadCanSpareIt"
    REPLACED = "ReplacementReady"
    NOT_SERVING = "PodNotServing"
    OPTED_OUT = "OptedOut"
    DRY_RUN = "DryRun"
    PRECONDITION = "HasPrecondition"
    LEFT_TO_BUDGET = "LeftToBudget"

    NO_SURGE = "CannotSurge"
    QUOTA = "QuotaShort"
    NO_ROOM = "NoRoom"
    NO_TIME = "NoTimeToSpare"
    MISPLACED = "WouldBeMisplaced"
    STUCK = "ReplacementStuck"
    FAILED = "MoveFailed"
    DEADLINE = "DeadlinePassed"

    OFF = "TurnedOff"
    STALE = "StaleCache"
    UNREADABLE = "UnreadableEviction"
    UNKNOWN_POD = "UnknownPod"

    @property
    def holds(self) -> bool:
        return self in (EvictionReason.TOO_FEW, EvictionReason.BUDGET)

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    EvictionReason.TOO_FEW: "too few of the Deployment's pods would be Ready without it",
    EvictionReason.BUDGET: "its PodDisruptionBudget allows no eviction until another pod is Ready",
    EvictionReason.SPARE: "its workload has enough Ready pods without it",
    EvictionReason.REPLACED: "its replacement is Ready",
    EvictionReason.NOT_SERVING: "the pod or its node is not Ready",
    EvictionReason.OPTED_OUT: "it has opted out",
    EvictionReason.DRY_RUN: "a dry run moves nothing",
    EvictionReason.PRECONDITION: "the eviction names a resourceVersion, as Ballast's own do",
    EvictionReason.LEFT_TO_BUDGET: "one more pod would not change its PodDisruptionBudget's answer",
    EvictionReason.NO_SURGE: "a second pod cannot start first",
    EvictionReason.QUOTA: "a ResourceQuota has no room for one more pod",
    EvictionReason.NO_ROOM: "no node would take a replacement while the old pod runs",
    EvictionReason.NO_TIME: "a spot node's notice, or --surge-timeout, leaves no time for a hold",
    EvictionReason.MISPLACED: "a replacement that starts first could land in the wrong place",
    EvictionReason.STUCK: "its replacement was refused, or has found no node",
    EvictionReason.FAILED: "an attempt to start its replacement first has failed",
    EvictionReason.DEADLINE: "its replacement was not Ready by the hold's deadline",
    EvictionReason.OFF: "Ballast runs without --surge-evictions, or not in Enforce mode",
    EvictionReason.STALE: "Ballast's view of the cluster is not up to date",
    EvictionReason.UNREADABLE: "the request is not an eviction that Ballast can read",
    EvictionReason.UNKNOWN_POD: "Ballast has not seen the pod",
}


class Verdict(NamedTuple):
    reason: EvictionReason
    detail: str = ""

    def __str__(self) -> str:
        return self.reason.meaning + (f" ({self.detail})" if self.detail else "")
