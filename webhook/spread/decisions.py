"""What can be decided about a pod, and every reason for it."""

from enum import StrEnum
from typing import ClassVar

from msgspec import Struct

from webhook.api.annotations import CheckedConstraint, Pairs, format_pairs
from webhook.spread.domain_stats import DomainStats
from webhook.spread.rules import SpreadRule


class Reason(StrEnum):
    """The values appear in annotations and metrics, so they never change."""

    LEAST_LOADED = "LeastLoaded"
    VOLUME = "VolumeDomain"
    NEW_NODE = "NodeRequested"
    DEMANDED = "DomainDemanded"
    KEPT = "AlreadyPinned"

    NOTHING_TO_SPREAD = "NothingToSpread"
    HAS_NODE = "HasNode"
    GATED = "SchedulingGated"
    OTHER_SCHEDULER = "OtherScheduler"
    OPTED_OUT = "OptedOut"
    NOT_SELECTED = "NamespaceNotSelected"
    NOT_OPTED_IN = "OwnerNotOptedIn"
    REPLACED = "OwnerReplacesPinnedPods"
    REFUSED = "PinnedPodsRefused"
    BUFFER = "CapacityBuffer"
    OFF = "ModeOff"
    AUDITED = "Audited"
    STALE = "StaleCache"
    UNREADABLE = "UnreadablePod"
    TOO_LARGE = "TooLarge"
    ERROR = "InternalError"

    NO_GAIN = "NothingToGain"
    UNMODELLED = "UnmodelledRule"
    SHARED_CLAIM = "SharedClaim"
    UNKNOWN_VOLUME = "UnknownVolume"
    NOT_RESCUABLE = "NotRescuable"
    WOULD_PREEMPT = "WouldPreempt"
    MAY_FILL = "DomainMayFill"
    ORDER_MATTERS = "SiblingsMustBindFirst"
    BREAKS_REAPPLY = "WouldBreakReapply"
    UNCHECKABLE = "SchedulerCannotCheck"
    WOULD_BEND = "CannotMoveBack"
    NO_DOMAIN = "NoViableDomain"
    NO_ROOM = "NoRoom"
    QUOTA = "QuotaShort"
    UNSETTLED = "UnpinnedPodsInFlight"
    BEHIND = "WatchBehind"
    UNCONFIRMED = "SiblingsUnconfirmed"
    FAILING = "CreationsFailing"
    RESCUED = "RescuedTooOften"
    OVERLOADED = "TooManyReservations"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self]


_MEANINGS = {
    Reason.LEAST_LOADED: "the viable domain that is furthest below its share",
    Reason.VOLUME: "the pod's volume is in this domain",
    Reason.NEW_NODE: "the domain has no room, but an autoscaler can add a node there",
    Reason.DEMANDED: "the domain has no room, but a hard constraint or a policy demands it",
    Reason.KEPT: "the API server asked again about a pinned pod that has not changed",
    Reason.NOTHING_TO_SPREAD: "no constraint or policy names a key that Ballast could pin",
    Reason.HAS_NODE: "the pod is tied to a node: by nodeName, as a mirror pod or by a DaemonSet",
    Reason.GATED: "the pod has scheduling gates, and the cluster may change before they lift",
    Reason.OTHER_SCHEDULER: "the pod's scheduler is not listed in --scheduler-name",
    Reason.OPTED_OUT: "the pod or its namespace has opted out",
    Reason.NOT_SELECTED: "the webhook is not called for pods of this namespace",
    Reason.NOT_OPTED_IN: "an operator owns the pod, and might keep replacing a pod that has a pin",
    Reason.REPLACED: (
        "the pod's owner kept replacing healthy pinned pods, so for now its pods get no pin"
    ),
    Reason.REFUSED: (
        "the API server refuses the owner's pinned pods, so for now its pods get no pin"
    ),
    Reason.BUFFER: (
        "the pod is Cluster Autoscaler's dry run for a capacity buffer, and every pod "
        "of the buffer would copy its pin"
    ),
    Reason.OFF: "Ballast runs with --mode Off",
    Reason.AUDITED: "Audit mode only records the decision",
    Reason.STALE: "Ballast's view of the cluster is not up to date",
    Reason.UNREADABLE: "the request is not the creation of a pod that Ballast can read",
    Reason.TOO_LARGE: "the pod exceeds 3 MiB, 256 labels, 16 constraints or 240 KiB of annotations",
    Reason.ERROR: "a bug in Ballast; its log has the details",
    Reason.NO_GAIN: (
        "the workload has one pod, or the cluster has one domain, so a pin would not help"
    ),
    Reason.SHARED_CLAIM: "the pod must run where the devices of a shared ResourceClaim are",
    Reason.UNMODELLED: "the pod has a field or a scheduling rule that Ballast does not evaluate",
    Reason.UNKNOWN_VOLUME: "it is not yet known where one of the pod's volumes will be",
    Reason.NOT_RESCUABLE: "a pin might keep the pod Pending, and the pod could not be rescued",
    Reason.WOULD_PREEMPT: (
        "the pod may preempt other pods, and a pin could change whether it does, or which"
    ),
    Reason.MAY_FILL: "pods that already wait could fill the domain",
    Reason.ORDER_MATTERS: "another hard constraint admits the pod only after its siblings",
    Reason.BREAKS_REAPPLY: "a pin would make applying this bare pod's manifest again fail",
    Reason.UNCHECKABLE: (
        "the pod's own node selector or affinity would keep the scheduler from checking a pin"
    ),
    Reason.WOULD_BEND: (
        "a domain is full, so a pin could exceed maxSkew, and the pod could not be moved back"
    ),
    Reason.NO_DOMAIN: "no domain has a usable node that passes every hard constraint",
    Reason.NO_ROOM: (
        "no node has room, and either the pod may preempt or no autoscaler is known to add nodes"
    ),
    Reason.QUOTA: "a ResourceQuota is about to refuse this pod or one of its siblings",
    Reason.UNSETTLED: "the scheduler is placing other pods of the group, so counts are uncertain",
    Reason.BEHIND: "the pod's controller has seen a change that Ballast's watch has yet to show",
    Reason.UNCONFIRMED: (
        "the pin would keep the pod Pending if a sibling were refused or had finished"
    ),
    Reason.FAILING: "the API server is refusing some of the controller's pods",
    Reason.RESCUED: (
        "pins have repeatedly kept this workload's pods Pending, so for now they get no pin"
    ),
    Reason.OVERLOADED: (
        "too many of the pods that Ballast has admitted have yet to appear on its watch"
    ),
}


class Pin(Struct, frozen=True, gc=False):
    labels: Pairs
    reason: Reason
    rules: tuple[SpreadRule, ...] = ()  # All the rules that apply to the pod, pinned or not.
    stats: DomainStats | None = None  # The figures behind the decision, if it got that far.
    # The hard constraints that the scheduler goes on checking.
    checks: tuple[CheckedConstraint, ...] = ()
    bends: bool = False  # The pod may run where a hard constraint would have held it back.
    preferred: Pairs = ()  # The domains on the other keys, which the pod only prefers.

    @property
    def steered_to(self) -> Pairs:
        return self.labels + self.preferred

    def __str__(self) -> str:
        return f"{format_pairs(self.labels)} ({self.reason})"


class Abstain(Struct, frozen=True, gc=False):
    """A decision not to pin. The pod may still get a preference for some domains."""

    reason: Reason
    rules: tuple[SpreadRule, ...] = ()
    stats: DomainStats | None = None
    preferred: Pairs = ()
    labels: ClassVar[Pairs] = ()
    bends: ClassVar[bool] = False

    @property
    def steered_to(self) -> Pairs:
        return self.preferred

    def __str__(self) -> str:
        preference = f", but a preference for {format_pairs(self.preferred)}"
        return f"no pin{preference if self.preferred else ''} ({self.reason})"


Decision = Pin | Abstain
