"""How rebalancing shows itself: metrics, the log, and Events on the workload."""

import logging

from prometheus_client import Counter, Gauge

from webhook.api.annotations import Pairs, format_pairs
from webhook.api.objects import Metadata
from webhook.cluster.pod_identity import Owner
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client
from webhook.kube.events import EventRecorder
from webhook.kube.resources import Resource
from webhook.spread.rebalancing.planning import WorkloadPlan
from webhook.spread.rebalancing.rule_skew import RuleSkew
from webhook.spread.rebalancing.workloads import SpreadWorkload

log = logging.getLogger(__name__)

MOVES = Counter(
    "ballast_rebalance_moves_total",
    "Moves that have ended. The outcome is Moved, or the reason why the move was undone.",
    ["outcome"],
)
PLANNED = Gauge("ballast_rebalance_planned_moves", "Moves that are still needed.", ["mode"])
SKIPPED = Gauge(
    "ballast_rebalance_stuck_workloads",
    "Skewed workloads whose pods Ballast cannot move for now.",
    ["reason"],
)
RELEASED = Gauge(
    "ballast_rebalance_moves_in_progress",
    "Pods that are being moved, and wait for their replacements.",
)
HALTED = Gauge("ballast_rebalance_halted", "1 while no move may start.", ["reason"])
DRAIN_MOVES = Counter(
    "ballast_drain_moves_total",
    "Moves that an eviction began. The outcome is Moved, EvictedFirst, NotStarted, "
    "or the reason why the move was undone.",
    ["outcome"],
)
HELD = Gauge(
    "ballast_drain_moves_in_progress",
    "Pods whose evictions are delayed until their replacements are Ready.",
)

MOVED = "Moved"
_DOMAINS_SHOWN = 12


class Announcer:
    def __init__(self, client: Client) -> None:
        self._events = EventRecorder(client)

    def say(
        self, namespace: str, about: Owner | None, reason: str, message: str, warning: bool = False
    ) -> None:
        names = {"namespace": namespace, "workload": about and about.name}
        log.log(logging.WARNING if warning else logging.INFO, message, extra=names)
        if about:
            kind = Resource(about.api_version, about.kind, "", True)
            metadata = Metadata(name=about.name, namespace=namespace, uid=about.uid)
            self._events.record(kind, metadata, reason, message, warning)


def subject_of(view: ClusterView, workload: SpreadWorkload) -> Owner | None:
    """The object that gets the workload's Events, such as a Deployment and not its ReplicaSet."""
    own = view.controllers.get(workload.namespace, workload.owner)
    is_revision = workload.owner is not None and workload.owner.kind == "ReplicaSet"
    return own.parent if own and own.parent and is_revision else workload.owner


def describe_plan(planned: WorkloadPlan) -> str:
    changes = (
        f"{old.rule.key} from {describe_counts(old)} to {describe_counts(new)}"
        for old, new in zip(planned.before, planned.after, strict=True)
        if new.excess < old.excess
    )
    moves = len(planned.moves)
    return f"{moves} pod{'s' * (moves != 1)}, to take {', and '.join(changes)}"


def describe_counts(rule_skew: RuleSkew) -> str:
    if len(pods := rule_skew.pods) > _DOMAINS_SHOWN:
        return f"a skew of {rule_skew.skew}"
    return ",".join(f"{name}={count}" for name, count in pods.items())


def describe_pin(pin: Pairs) -> str:
    return format_pairs(pin) or "an emptier node"
