"""Decides whether it would help to delete a pod that its pin, or the lack of one, keeps Pending.

Rescue cannot loop. Each round of replacements either gives up one more domain or counts towards
MAX_ROUNDS. After MAX_ROUNDS, the workload's new pods get no pin and are left alone. One more round
frees the pods that were pinned by then. If a pinned pod turns up after that, deleting pods
evidently does not remove the pin, so rescue stops.
"""

from enum import StrEnum
from math import floor
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.columns import Mask
from webhook.cluster.paused_owners import PauseCause
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.rescue_histories import RescueHistory
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, evaluate, node_selection, preemption, volumes
from webhook.spread import stockouts
from webhook.spread.deciding import decide
from webhook.spread.decisions import Decision, Pin, Reason
from webhook.spread.rebalancing.steering import replaces_a_moving_pod
from webhook.spread.rules import SpreadRule, rules_for
from webhook.spread.scale_up import needs_a_node
from webhook.spread.scope import is_exempt, is_rescuable

MAX_ROUNDS = 3
# The wait for a pod that needs no new node, and so needs no time for an autoscaler. It is long
# enough for the pod's siblings to be bound first.
_AT_ONCE = 1.0
# Reasons for no pin that say more about the moment of admission than about the pod.
_PASSING = {Reason.NO_ROOM, Reason.NO_DOMAIN, Reason.BEHIND, Reason.UNSETTLED, Reason.UNCONFIRMED}


class RescueCause(StrEnum):
    FALLBACK = "FallbackExpired"
    UNAVAILABLE = "DomainUnavailable"
    FULL = "DomainFull"
    NO_NODE = "DomainCannotGrow"
    SKEWED = "WouldExceedMaxSkew"
    UNEXPLAINED = "StillUnschedulable"
    MISSED = "MissedItsPin"


class Rescue(NamedTuple):
    cause: RescueCause
    # Store this before deleting the pod, since the replacement follows at once.
    rescue_history: RescueHistory
    pauses_pins: bool = False
    # If true, the pod is left alone while an autoscaler brings a node.
    could_use_a_node: bool = True

    def remember(self, view: ClusterView, pod: PodRecord, settings: Settings) -> None:
        if self.cause is RescueCause.FALLBACK and stockouts.deadline_applies_to_all(view, pod):
            stockouts.remember(view, pod, settings, None)
        view.rescue_histories.keep(pod, self.rescue_history, view.clock())
        if self.pauses_pins:
            view.paused.pause(pod, PauseCause.RESCUED, view.clock())


def is_steered(pod: PodRecord) -> bool:
    """Whether an unbound pod has a pin, or would have had one at a better moment."""
    return bool(pod.pin) or (pod.wait is not None and pod.wait.reason in _PASSING)


def stranded_for(pod: PodRecord, now: float) -> float | None:
    """How long a steered pod has been unschedulable, or None if it is not stranded."""
    wait = pod.wait
    if wait is None or wait.unschedulable_since is None or pod.terminating or not is_steered(pod):
        return None
    # The timestamp is cut to the second, and a pod must never be rescued early.
    return None if wait.nominated else max(0.0, now - wait.unschedulable_since - 1)


def is_due(view: ClusterView, pod: PodRecord, settings: Settings) -> bool:
    """Whether the pod can be rescued and has waited long enough. Unlike `assess`, this is quick."""
    waited = stranded_for(pod, view.clock())
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    if waited is None or not (controller and controller.replicas and is_rescuable(pod, settings)):
        return False
    if replaces_a_moving_pod(view, pod):
        return False  # If the replacement finds no node, the move is undone instead.
    if waited >= settings.rescue_after or _expired(view, pod, waited) or _is_in_vain(view, pod):
        return True
    return waited >= _AT_ONCE and (_is_held_by_skew(view, pod) or _waits_needlessly(view, pod))


def _is_in_vain(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod waits for a node in a domain that has turned out not to grow."""
    return bool(pod.pin) and stockouts.waits_in_vain(view, pod) and needs_a_node(view, pod)


def _waits_needlessly(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pin keeps Pending a pod that stock would run now, and no policy asks for it."""
    rules = (rule for rule in rules_for(view, pod) if rule.key in dict(pod.pin))
    if not pod.pin or any(rule.insists and rule.is_policys_own for rule in rules):
        return False
    unpinned, nodes = evaluate(view, pod.replacement()), view.nodes
    if (unpinned.passing_but_for_skew() & node_selection.reached_by(nodes, pod.pin)).any():
        return False
    return bool((unpinned.passing() & ~nodes.not_ready).any())


def _is_held_by_skew(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the scheduler's check of the pod's pin leaves the pod no node."""
    if not pod.pin:
        return False
    allowed = eligible = node_selection.reached_by(view.nodes, pod.node_selector)
    for check in evaluate(view, pod).skew_checks():
        allowed = allowed & check.allows()
    return bool(eligible.any() and not allowed.any())


def assess(view: ClusterView, pod: PodRecord, settings: Settings) -> Rescue | None:
    if not is_due(view, pod, settings):
        return None
    waited = stranded_for(pod, view.clock()) or 0.0
    expired, is_in_vain = _expired(view, pod, waited), _is_in_vain(view, pod)
    rescue_history = _next_history(view, pod, expired, is_in_vain)
    is_last = rescue_history.rounds >= MAX_ROUNDS
    fork, new = view.fork(), pod.replacement()
    fork.remove_pod(pod.namespace, pod.name)
    if not pod.pin:
        is_cure = not is_last and _runs_only_with_a_pin(fork, new, settings)
        return Rescue(RescueCause.MISSED, rescue_history) if is_cure else None
    fork.rescue_histories.keep(pod, rescue_history, view.clock())
    fork.paused.resume(pod, PauseCause.RESCUED)
    unpinned, nodes = evaluate(fork, new), fork.nodes
    pinned = node_selection.reached_by(nodes, pod.pin)
    if rescue_history.rounds > MAX_ROUNDS + 1 or _is_held_by_volumes(unpinned, pinned):
        return None
    # A tie goes to the pod's present domain.
    replacement = decide(fork, new, settings, keep=pod.pin)
    is_needless = _waits_needlessly(fork, pod) and not _may_have_used_up_its_pool(pod, replacement)
    could_use_a_node = not (is_needless or expired or is_in_vain)
    if replacement.reason is Reason.STALE or (
        could_use_a_node and stockouts.has_a_starting_node(fork, pod)
    ):
        return None

    is_same_pin = dict(replacement.labels) == dict(pod.pin)
    would_differ = not is_same_pin or (replacement.bends and not pod.bends)
    if replacement.labels and would_differ and not expired and _is_held_by_skew(view, pod):
        return Rescue(RescueCause.SKEWED, rescue_history, is_last, could_use_a_node=False)
    if is_same_pin:
        if replacement.reason is not Reason.LEAST_LOADED or waited < settings.rescue_after:
            return None
        # Ballast sees room where the scheduler sees none, so a new pin would repeat the mistake.
        return Rescue(RescueCause.UNEXPLAINED, rescue_history, pauses_pins=True)

    has_asked = stockouts.asks_for_a_node(view, pod)
    if expired and (has_asked or isinstance(replacement, Pin)):
        return Rescue(RescueCause.FALLBACK, rescue_history, is_last, could_use_a_node)
    if is_in_vain:
        is_no_better = stockouts.waits_in_vain(view, replace(new, pin=replacement.labels))
        return None if is_no_better else Rescue(RescueCause.NO_NODE, rescue_history, is_last, False)
    if waited < settings.rescue_after and not (expired or is_needless):
        return None
    usable = unpinned.eligible() & ~nodes.not_ready
    if pinned.any() and not ((usable & pinned).any() or stockouts.was_pinned_for_a_node(pod)):
        return Rescue(RescueCause.UNAVAILABLE, rescue_history, is_last, could_use_a_node)
    if isinstance(replacement, Pin):
        runs_elsewhere = replacement.reason is not Reason.DEMANDED
    else:
        takes_it = unpinned.passing() | preemption.could_preempt(nodes, new)
        runs_elsewhere = bool((takes_it & usable & ~pinned).any())
    if not runs_elsewhere:
        return None
    cause = RescueCause.FULL if pinned.any() or has_asked else RescueCause.UNAVAILABLE
    return Rescue(
        RescueCause.FALLBACK if expired else cause, rescue_history, is_last, could_use_a_node
    )


def _may_have_used_up_its_pool(pod: PodRecord, replacement: Decision) -> bool:
    """Whether the pod's domain can grow no further.

    For example, the node that was bought for this very pod may have taken the pool to its limit.
    """
    if not (stockouts.was_pinned_for_a_node(pod) and replacement.stats):
        return False
    layout = replacement.stats.layout
    return all(dict(layout.labels(cell)) != dict(pod.pin) for cell in layout.growing)


def _runs_only_with_a_pin(view: ClusterView, pod: PodRecord, settings: Settings) -> bool:
    """Whether the pod can run with a pin, but not without one.

    That happens while a zone is down and holds the minimum of the pod's hard constraint at 0.
    """
    decision = decide(view, pod, settings)
    is_past_an_outage = decision.bends and decision.stats and decision.stats.has_outage
    has_a_domain = decision.reason is Reason.LEAST_LOADED or is_past_an_outage
    return bool(has_a_domain) and not evaluate(view, pod).passing().any()


def _expired(view: ClusterView, pod: PodRecord, waited: float) -> set[tuple[str, str]]:
    """The parts of the pod's pin for which it has waited a policy's fallbackAfter."""
    rules = () if is_exempt(view, pod) else rules_for(view, pod)
    rules = tuple(rule for rule in rules if not rule.audited)
    return {label for label in pod.pin if _has_waited_out(rules, label[0], waited)}


def _is_held_by_volumes(unpinned: Evaluation, pinned: Mask) -> bool:
    """Whether a replacement would wait as well: for a volume, or for the same nodes."""
    if (storage := unpinned.storage) is None:
        return True
    reached = volumes.within(unpinned.view.nodes, storage.bound)
    return bool(storage.bound) and bool(reached.any()) and not (reached & ~pinned).any()


def _has_waited_out(rules: tuple[SpreadRule, ...], key: str, waited: float) -> bool:
    limits = (rule.fallback_after for rule in rules if rule.key == key)
    return any(limit is not None and waited >= limit for limit in limits)


def _next_history(
    view: ClusterView, pod: PodRecord, expired: set[tuple[str, str]], is_in_vain: bool
) -> RescueHistory:
    rescue_history = view.rescue_histories.of(pod) or RescueHistory()
    if pod.wait and pod.wait.created >= floor(rescue_history.round_began):
        learnt_nothing = expired <= rescue_history.given_up and not is_in_vain
        rescue_history = rescue_history._replace(
            rounds=rescue_history.rounds + learnt_nothing, round_began=view.clock()
        )
    return rescue_history._replace(given_up=rescue_history.given_up | expired)
