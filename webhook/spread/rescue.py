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
from webhook.cluster.view import ClusterView
from webhook.scheduling import masks, room, volumes
from webhook.spread.choice import choose, could_preempt, is_rescuable
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.rules import SpreadRule, is_exempt, rules_for

MAX_ROUNDS = 3


class RescueCause(StrEnum):
    FALLBACK = "FallbackExpired"
    UNAVAILABLE = "DomainUnavailable"
    FULL = "DomainFull"
    UNEXPLAINED = "StillUnschedulable"


class Rescue(NamedTuple):
    cause: RescueCause
    lesson: Fallback  # To be kept before the pod is deleted, since its replacement follows at once.


def stranded_for(pod: PodRecord, now: float) -> float | None:
    """How long the scheduler has found no node within the pod's pin, if it has not."""
    wait = pod.wait
    if not pod.pin or pod.terminating or wait is None or wait.unschedulable_since is None:
        return None
    # The timestamp is cut to the second, and a pod must never be rescued early.
    return None if wait.nominated else max(0.0, now - wait.unschedulable_since - 1)


def assess(view: ClusterView, pod: PodRecord, settings: Settings) -> Rescue | None:
    now = view.clock()
    waited, owner = stranded_for(pod, now), pod.identity.owner
    if waited is None or owner is None or not is_rescuable(pod, settings):
        return None
    controller = view.controller(pod.namespace, owner)
    if controller is None or not controller.replicas:
        return None

    rules = () if is_exempt(view, pod) else rules_for(view, pod)
    rules = tuple(rule for rule in rules if not rule.audited)
    expired = {label for label in pod.pin if _has_waited_out(rules, label[0], waited)}
    if not expired and waited < settings.rescue_after:
        return None

    nodes = view.nodes
    pinned = masks.labelled(nodes, EVERYTHING.requiring(dict(pod.pin)))
    lesson = _next_lesson(view, pod, expired)
    if lesson.rounds > MAX_ROUNDS + 1 or _is_held_by_volumes(view, pod, pinned):
        return None

    replacement = _replacement(view, pod, rules, settings, lesson._replace(hands_off=False))
    if isinstance(replacement, Pin) and dict(replacement.labels) == dict(pod.pin):
        if replacement.reason is not Reason.LEAST_LOADED or waited < settings.rescue_after:
            return None
        # Ballast sees room where the scheduler sees none, so it would only make the same mistake.
        return Rescue(RescueCause.UNEXPLAINED, lesson._replace(hands_off=True))

    usable = masks.schedulable(nodes, pod.placement.rules) & ~nodes.not_ready
    if expired and isinstance(replacement, Pin):
        return Rescue(RescueCause.FALLBACK, lesson)
    if pinned.any() and not (usable & pinned).any():
        return Rescue(RescueCause.UNAVAILABLE, lesson)
    if isinstance(replacement, Pin):
        runs_elsewhere = replacement.reason is not Reason.DEMANDED
    else:
        elsewhere = usable & ~pinned
        has_room = bool(room.slots(view, pod)[elsewhere].any())
        runs_elsewhere = has_room or could_preempt(view, pod, elsewhere)
    cause = (
        RescueCause.FALLBACK
        if expired
        else RescueCause.FULL
        if pinned.any()
        else RescueCause.UNAVAILABLE
    )
    return Rescue(cause, lesson) if runs_elsewhere else None


def _is_held_by_volumes(view: ClusterView, pod: PodRecord, pinned: Mask) -> bool:
    """Whether a replacement would wait as well: for a volume, or for the same nodes."""
    storage = volumes.storage_of(view, pod)
    if storage is None:
        return True
    reached = volumes.within(view.nodes, storage.bound)
    return bool(storage.bound) and bool(reached.any()) and not (reached & ~pinned).any()


def _has_waited_out(rules: tuple[SpreadRule, ...], key: str, waited: float) -> bool:
    limits = (rule.fallback_after for rule in rules if rule.key == key)
    return any(limit is not None and waited >= limit for limit in limits)


def _next_lesson(view: ClusterView, pod: PodRecord, expired: set[tuple[str, str]]) -> Fallback:
    lesson = view.fallbacks.of(pod) or Fallback()
    if pod.wait and pod.wait.created >= floor(lesson.round_began):
        learnt_nothing = expired <= lesson.given_up
        lesson = lesson._replace(rounds=lesson.rounds + learnt_nothing, round_began=view.clock())
    hands_off = lesson.hands_off or lesson.rounds >= MAX_ROUNDS
    return lesson._replace(given_up=lesson.given_up | expired, hands_off=hands_off)


def _replacement(
    view: ClusterView,
    pod: PodRecord,
    rules: tuple[SpreadRule, ...],
    settings: Settings,
    lesson: Fallback,
) -> Decision:
    """What would be decided for the pod's replacement. A tie goes to where the pod already is."""
    if not rules:
        return Abstain(Reason.NOTHING_TO_SPREAD)
    known, now = view.fallbacks.of(pod), view.clock()
    view.fallbacks.keep(pod, lesson, now)
    try:
        with view.pods.without(pod):
            return choose(view, pod, rules, settings, keep=pod.pin)
    finally:
        view.fallbacks.keep(pod, known, now)
