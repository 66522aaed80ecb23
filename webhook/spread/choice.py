"""Picks one cell of a layout for a pod, or none."""

from dataclasses import replace
from operator import neg

import numpy as np

from webhook.api.annotations import Pairs
from webhook.scheduling import Evaluation, preemption
from webhook.spread.decisions import Reason
from webhook.spread.domain_stats import DomainStats, domain_stats, of_all_revisions
from webhook.spread.leeway import Leeway
from webhook.spread.rules import RuleSet, SpreadRule

# The cell if there is one, why, and the figures that it was chosen by.
CellChoice = tuple[int | None, Reason, DomainStats]


def choose(
    evaluation: Evaluation, rule_set: RuleSet, leeway: Leeway, keep: Pairs, preview: bool
) -> CellChoice:
    stats = domain_stats(evaluation, rule_set, leeway, preview=preview)
    cell, reason = _pick(evaluation, stats, leeway.can_rescue, keep)
    if reason is Reason.DEMANDED and (
        other := _rather_than_wait(evaluation, stats, leeway, keep, preview)
    ):
        return other
    return cell, reason, stats


def _pick(
    evaluation: Evaluation, stats: DomainStats, rescuable: bool, keep: Pairs
) -> tuple[int | None, Reason]:
    """Pick the allowed cell that is furthest below its share, with room if any has it."""
    layout, storage = stats.layout, evaluation.storage
    is_tied = storage is not None and bool(storage.bound) and layout.size == 1
    if viable := stats.viable():
        kept = [cell for cell in viable if set(layout.labels(cell)) <= set(keep)] if keep else None
        cell = kept[0] if kept else _best(evaluation, stats, viable)
        return cell, Reason.VOLUME if is_tied else Reason.LEAST_LOADED

    # An undeclared domain is asked for only while others have room. When all are full, a pin
    # would stop an autoscaler from opening a zone that has no nodes yet.
    room_elsewhere = max(stats.room, default=0) > 0
    allowed = np.flatnonzero(np.logical_and(stats.within_skew, stats.is_open)).tolist()
    is_wanted = room_elsewhere or is_tied or any(map(_needs_a_pin_to_grow, stats.rules))
    if not (allowed and is_wanted and all(rule.insists for rule in stats.rules)):
        is_full = not room_elsewhere and stats.is_open.any()
        return None, Reason.NO_ROOM if is_full else Reason.NO_DOMAIN
    if not rescuable:
        return None, Reason.NOT_RESCUABLE
    return _best(evaluation, stats, allowed), Reason.VOLUME if is_tied else Reason.DEMANDED


def _needs_a_pin_to_grow(rule: SpreadRule) -> bool:
    """Unpinned, a pod would miss a declared domain, or wait for good under its own maxSkew."""
    gives_way = rule.fallback_after is not None and rule.own and rule.constraint.hard
    return bool(rule.declared) or gives_way


def _best(evaluation: Evaluation, stats: DomainStats, among: list[int]) -> int:
    """The lowest load. Then the most unconfirmed pods, which may never come to exist; then the
    fewest of other revisions, since a rollout may be held; then the pod's own preferences; then
    a node that has no sibling. Ties go round in proportion to room, so that small workloads
    spread too.
    """
    if len(among) == 1:
        return among[0]
    unconfirmed, others = map(neg, stats.unconfirmed()), of_all_revisions(evaluation, stats)
    dislike, crowding = stats.layout.dislike, stats.shares_a_node()
    ranks = list(zip(stats.load, unconfirmed, others, dislike, crowding, strict=True))
    first = min(map(ranks.__getitem__, among))
    tied = [cell for cell in among if ranks[cell] == first]
    if len(tied) == 1:
        return tied[0]
    free, latest = stats.free, evaluation.view.reservations.latest_pins
    # Of thousands of hostnames, the roomiest that has not had a turn lately is among these.
    roomiest = sorted(tied, key=free.__getitem__, reverse=True)[: len(latest) + 1]
    labels = stats.layout.labels
    return max(roomiest, key=lambda cell: max(free[cell], 1) / (latest.count(labels(cell)) + 0.5))


def _rather_than_wait(
    evaluation: Evaluation, stats: DomainStats, leeway: Leeway, keep: Pairs, preview: bool
) -> CellChoice | None:
    """The two ways in which stock could run a pod that would wait for a full domain."""
    # Stock counts every revision. The domain may be full of the old one, which leaves only as
    # new pods become ready, so waiting would stop the rollout for good.
    if any(rule.group.revision for rule in stats.rules):
        rules = (replace(rule, group=rule.group._replace(revision=None)) for rule in stats.rules)
        rule_set = RuleSet(evaluation.pod, tuple(rules))
        as_stock = domain_stats(evaluation, rule_set, leeway, preview=preview)
        cell, reason = _pick(evaluation, as_stock, False, keep)
        if cell is not None:
            return cell, reason, as_stock
    with_victims = preemption.could_preempt(evaluation.view.nodes, evaluation.pod)
    cells = np.logical_and(stats.layout.any_node(with_victims), stats.within_skew)
    if stats.rule_set.is_all_kept and cells.any():
        return None, Reason.WOULD_PREEMPT, stats
    return None
