"""Picks one cell of a layout for a pod, or none."""

from dataclasses import replace
from operator import neg

import numpy as np

from webhook.api.annotations import Pairs
from webhook.scheduling import Evaluation
from webhook.spread import absent_nodes, new_nodes
from webhook.spread.decisions import Reason
from webhook.spread.domain_stats import (
    DomainStats,
    domain_stats,
    of_all_revisions,
    of_own_controller,
)
from webhook.spread.rules import RuleSet, SpreadRule
from webhook.spread.safeguards import Safeguards

# The chosen cell or None, the reason, and the figures behind the choice.
CellChoice = tuple[int | None, Reason, DomainStats]


def choose(
    evaluation: Evaluation, rule_set: RuleSet, safeguards: Safeguards, keep: Pairs, preview: bool
) -> CellChoice:
    stats = domain_stats(evaluation, rule_set, safeguards, preview=preview)
    viable, storage = stats.viable(), evaluation.storage
    is_tied = storage is not None and bool(storage.bound) and stats.layout.size == 1
    cell = (
        _worth_a_node(evaluation, stats, viable, safeguards, keep) if stats.layout.growing else None
    )
    if cell is None and viable:
        cell = _best(evaluation, stats, absent_nodes.uncrowded(evaluation, stats, viable), keep)
        return cell, Reason.VOLUME if is_tied else Reason.LEAST_LOADED, stats
    if cell is None:
        cell = _demanded(evaluation, stats, safeguards, keep, is_tied)
    if cell is None:
        is_full = max(stats.room, default=0) <= 0 and stats.is_open.any()
        return None, Reason.NO_ROOM if is_full else Reason.NO_DOMAIN, stats
    if not safeguards.can_rescue:
        return None, Reason.NOT_RESCUABLE, stats
    if is_tied:
        return cell, Reason.VOLUME, stats
    if not viable and (other := _rather_than_wait(evaluation, stats, safeguards, keep, preview)):
        return other
    return cell, Reason.NEW_NODE if cell in stats.layout.growing else Reason.DEMANDED, stats


def _worth_a_node(
    evaluation: Evaluation,
    stats: DomainStats,
    viable: list[int],
    safeguards: Safeguards,
    keep: Pairs,
) -> int | None:
    """The full cell in which the pod should wait for an autoscaler's node, if there is one."""
    if not (safeguards.can_rescue and (growable := new_nodes.growable(evaluation, stats))):
        return None
    kept = new_nodes.matching(stats, growable, keep)
    if kept and safeguards.can_wait:
        return None if kept[0] in new_nodes.cells_with_victims(evaluation, stats) else kept[0]
    viable = [cell for cell in viable if cell not in growable]
    if viable and not (kept or new_nodes.may_leave_room_unused(evaluation, stats, viable)):
        return None
    if viable and new_nodes.is_rolling_out(evaluation):
        return None
    cell = _best(evaluation, stats, growable, keep)
    if any(stats.load[other] <= stats.load[cell] for other in viable):
        return None
    if new_nodes.has_room_outside(evaluation, stats):
        return None
    return None if new_nodes.cells_with_victims(evaluation, stats) else cell


def _demanded(
    evaluation: Evaluation, stats: DomainStats, safeguards: Safeguards, keep: Pairs, is_tied: bool
) -> int | None:
    """The full cell that the pod must wait for, under a hard rule or a policy's fallbackAfter."""
    if not all(rule.insists for rule in stats.rules):
        return None
    # If a pin gains nothing, the pod gets none. It can then take a new node in any domain, even in
    # one that Ballast does not know of.
    is_wanted = (
        max(stats.room, default=0) > 0
        or is_tied
        or stats.layout.growing
        or (stats.has_outage and safeguards.can_move)
        or any(map(_needs_a_pin_to_grow, stats.rules))
    )
    allowed = np.logical_and(stats.within_skew, stats.is_open) & stats.layout.is_known
    if not (is_wanted and allowed.any()):
        return None
    cells = np.flatnonzero(allowed).tolist()
    with_victims = [
        each for each in new_nodes.cells_with_victims(evaluation, stats) if allowed[each]
    ]
    return _best(evaluation, stats, with_victims or cells, keep)


def _needs_a_pin_to_grow(rule: SpreadRule) -> bool:
    """Whether an unpinned pod would miss a declared domain, or wait for ever under its maxSkew."""
    return bool(rule.declared) or (rule.is_own_limit and rule.fallback_after is not None)


def _best(evaluation: Evaluation, stats: DomainStats, among: list[int], keep: Pairs) -> int:
    """The best of some cells. An earlier choice stands. Otherwise the lowest load wins.

    A tie goes to the cell with the fewest pods of the same controller, so that workloads which
    share a selector are each even too. Next it goes to the cell with the most unconfirmed pods,
    because those may never exist, and next to the one with the fewest pods of other revisions,
    because a rollout may be paused. Then come the pod's own preferences, and a cell in which some
    node has no sibling. Cells that are still tied take turns in proportion to their room, so that
    small workloads spread too.
    """
    among = new_nodes.matching(stats, among, keep)[:1] or among
    if len(among) == 1:
        return among[0]
    criteria = (
        stats.load,
        of_own_controller(evaluation, stats),
        map(neg, stats.unconfirmed()),
        of_all_revisions(evaluation, stats),
        stats.layout.preference_rank,
        stats.crowding(),
    )
    ranks = list(zip(*criteria, strict=True))
    first = min(map(ranks.__getitem__, among))
    tied = [cell for cell in among if ranks[cell] == first]
    if len(tied) == 1:
        return tied[0]
    free, latest = stats.free, evaluation.view.reservations.latest_pins
    # A layout may have thousands of hostnames. This many of the roomiest always include one that
    # has not had a turn lately.
    roomiest = sorted(tied, key=free.__getitem__, reverse=True)[: len(latest) + 1]
    labels = stats.layout.labels
    return max(roomiest, key=lambda cell: max(free[cell], 1) / (latest.count(labels(cell)) + 0.5))


def _rather_than_wait(
    evaluation: Evaluation, stats: DomainStats, safeguards: Safeguards, keep: Pairs, preview: bool
) -> CellChoice | None:
    """A better choice than waiting for a full domain, if stock Kubernetes would run the pod."""
    # The stock scheduler counts every revision. The domain may be full of the old revision's pods,
    # which leave only as new pods become ready, so waiting would stop the rollout for good.
    if any(rule.group.revision for rule in stats.rules):
        rules = (replace(rule, group=rule.group._replace(revision=None)) for rule in stats.rules)
        rule_set = RuleSet(evaluation.pod, tuple(rules))
        as_stock = domain_stats(evaluation, rule_set, safeguards, preview=preview)
        if viable := as_stock.viable():
            return _best(evaluation, as_stock, viable, keep), Reason.LEAST_LOADED, as_stock
    is_left_to_stock = stats.rule_set.is_all_kept and not (stats.has_outage and safeguards.can_move)
    if is_left_to_stock and new_nodes.cells_with_victims(evaluation, stats):
        return None, Reason.WOULD_PREEMPT, stats
    return None
