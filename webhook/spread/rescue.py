"""Whether deleting a pod that its pin has stranded would do any good.

Rescue cannot loop. Only pinned pods are deleted; each round of replacements either gives up one
more domain or is counted; and after MAX_ROUNDS the workload's new pods get no pin. One more round
frees the pods that were pinned by then. If a pin turns up after that, deleting does not remove it.
"""

from enum import StrEnum
from math import floor
from typing import NamedTuple

from webhook.api.selectors import EVERYTHING
from webhook.api.settings import Settings
from webhook.cluster.columns import Mask
from webhook.cluster.fallbacks import Fallback
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import Cluster
from webhook.scheduling import masks, room, volumes
from webhook.spread.choice import choose, could_preempt, is_rescuable
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.rules import Rule, is_exempt, rules_for

MAX_ROUNDS = 3


class Cause(StrEnum):
    FALLBACK = "FallbackExpired"
    UNAVAILABLE = "DomainUnavailable"
    FULL = "DomainFull"
    UNEXPLAINED = "StillUnschedulable"


class Rescue(NamedTuple):
    cause: Cause
    lesson: Fallback  # To be kept before the pod is deleted, since its replacement follows at once.


def stranded_for(pod: PodRecord, now: float) -> float | None:
    """How long the scheduler has found no node within the pod's pin, if it has not."""
    wait = pod.wait
    if not pod.pin or pod.terminating or wait is None or wait.unschedulable_since is None:
        return None
    # The timestamp is cut to the second, and a pod must never be rescued early.
    return None if wait.nominated else max(0.0, now - wait.unschedulable_since - 1)


def assess(cluster: Cluster, pod: PodRecord, settings: Settings) -> Rescue | None:
    now = cluster.clock()
    waited, owner = stranded_for(pod, now), pod.cohort.owner
    if waited is None or owner is None or not is_rescuable(pod, settings):
        return None
    controller = cluster.controller(pod.namespace, owner)
    if controller is None or not controller.replicas:
        return None

    rules = () if is_exempt(cluster, pod) else rules_for(cluster, pod)
    rules = tuple(rule for rule in rules if not rule.audited)
    expired = {label for label in pod.pin if _has_waited_out(rules, label[0], waited)}
    if not expired and waited < settings.rescue_after:
        return None

    nodes = cluster.nodes
    pinned = masks.labelled(nodes, EVERYTHING.requiring(dict(pod.pin)))
    lesson = _next_lesson(cluster, pod, expired)
    if lesson.rounds > MAX_ROUNDS + 1 or _is_held_by_volumes(cluster, pod, pinned):
        return None

    replacement = _replacement(cluster, pod, rules, settings, lesson._replace(hands_off=False))
    if isinstance(replacement, Pin) and dict(replacement.labels) == dict(pod.pin):
        if replacement.reason is not Reason.LEAST_LOADED or waited < settings.rescue_after:
            return None
        # Ballast sees room where the scheduler sees none, so it would only make the same mistake.
        return Rescue(Cause.UNEXPLAINED, lesson._replace(hands_off=True))

    usable = masks.schedulable(nodes, pod.placement.rules) & ~nodes.not_ready
    if expired and isinstance(replacement, Pin):
        return Rescue(Cause.FALLBACK, lesson)
    if pinned.any() and not (usable & pinned).any():
        return Rescue(Cause.UNAVAILABLE, lesson)
    if isinstance(replacement, Pin):
        runs_elsewhere = replacement.reason is not Reason.DEMANDED
    else:
        elsewhere = usable & ~pinned
        has_room = bool(room.slots(cluster, pod)[elsewhere].any())
        runs_elsewhere = has_room or could_preempt(cluster, pod, elsewhere)
    cause = Cause.FALLBACK if expired else Cause.FULL if pinned.any() else Cause.UNAVAILABLE
    return Rescue(cause, lesson) if runs_elsewhere else None


def _is_held_by_volumes(cluster: Cluster, pod: PodRecord, pinned: Mask) -> bool:
    """Whether a replacement would wait as well: for a volume, or for the same nodes."""
    storage = volumes.storage_of(cluster, pod)
    if storage is None:
        return True
    reached = volumes.within(cluster.nodes, storage.bound)
    return bool(storage.bound) and bool(reached.any()) and not (reached & ~pinned).any()


def _has_waited_out(rules: tuple[Rule, ...], key: str, waited: float) -> bool:
    limits = (rule.fallback_after for rule in rules if rule.key == key)
    return any(limit is not None and waited >= limit for limit in limits)


def _next_lesson(cluster: Cluster, pod: PodRecord, expired: set[tuple[str, str]]) -> Fallback:
    lesson = cluster.fallbacks.of(pod) or Fallback()
    if pod.wait and pod.wait.created >= floor(lesson.round_began):
        learnt_nothing = expired <= lesson.given_up
        lesson = lesson._replace(rounds=lesson.rounds + learnt_nothing, round_began=cluster.clock())
    hands_off = lesson.hands_off or lesson.rounds >= MAX_ROUNDS
    return lesson._replace(given_up=lesson.given_up | expired, hands_off=hands_off)


def _replacement(
    cluster: Cluster, pod: PodRecord, rules: tuple[Rule, ...], settings: Settings, lesson: Fallback
) -> Decision:
    """What would be decided for the pod's replacement. A tie goes to where the pod already is."""
    if not rules:
        return Abstain(Reason.NOTHING_TO_SPREAD)
    known, now = cluster.fallbacks.of(pod), cluster.clock()
    cluster.fallbacks.keep(pod, lesson, now)
    try:
        with cluster.pods.without(pod):
            return choose(cluster, pod, rules, settings, keep=pod.pin)
    finally:
        cluster.fallbacks.keep(pod, known, now)
