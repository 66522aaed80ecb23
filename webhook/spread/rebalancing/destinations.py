"""Finds where one pod's replacement could go, in a fork in which the pod's move has begun."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.api.annotations import Pairs
from webhook.api.selectors import HOSTNAME
from webhook.api.settings import Settings
from webhook.cluster.columns import Counts
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.scheduling.simulation import preemption_candidates
from webhook.spread import new_nodes
from webhook.spread.deciding import decide
from webhook.spread.decisions import Decision, Reason
from webhook.spread.domain_stats import DomainStats
from webhook.spread.rebalancing.rule_skew import RuleSkew, is_closer
from webhook.spread.rebalancing.skips import Skip, SkipReason

# For these reasons, admission adds no pin because the scheduler needs none.
_NEEDS_NO_PIN = (Reason.NOTHING_TO_SPREAD, Reason.NO_GAIN)
_HAS_A_PLACE = (Reason.LEAST_LOADED, *_NEEDS_NO_PIN)
_FULL = (Reason.NEW_NODE, Reason.DEMANDED, Reason.NO_ROOM, Reason.NO_DOMAIN)
_CELLS_TRIED = 8


class Destination(NamedTuple):
    pin: Pairs
    # The nodes that would take the replacement now, of which the scheduler picks one. If there
    # are none, the replacement waits for an autoscaler's node.
    rows: Counts


def destination_for(
    fork: ClusterView,
    pod: PodRecord,
    rule_skews: Sequence[RuleSkew],
    settings: Settings,
    *,
    steered: bool,
    may_preempt: bool,
) -> Destination | Skip:
    """`rule_skews` are from before the move.

    A move is `steered` if its record tells admission where to pin the replacement. A pod that is
    evicted first leaves no record, so its replacement goes wherever admission would pin it.
    """
    new, source = pod.replacement(), fork.nodes.row_of[pod.node]
    decision = decide(fork, new, settings)
    if may_preempt and decision.reason is Reason.WOULD_PREEMPT and not decision.preferred:
        rows = _within_reach(fork, new)
        if len(rows) and is_closer(rule_skews, [_at_worst(s, source, rows) for s in rule_skews]):
            return Destination((), rows)
    is_full = decision.reason in _FULL
    if not (is_full or decision.preferred or decision.reason in _HAS_A_PLACE):
        return Skip(SkipReason.NOT_PINNED, decision.reason.meaning)
    if unknown := next(evaluate(fork, new).not_modelled(), None):
        return Skip(SkipReason.NOT_PINNED, f"it does not evaluate {unknown}")

    pins = _pins(decision, rule_skews) if steered else [decision.steered_to]
    for pin in () if is_full else pins:
        rows = np.flatnonzero(evaluate(fork, replace(new, pin=pin)).passing())
        if len(rows) and is_closer(rule_skews, [_at_worst(s, source, rows) for s in rule_skews]):
            is_first = pin == decision.steered_to
            admitted = decision if is_first else decide(fork, new, settings, keep=pin)
            if set(pin) <= set(admitted.steered_to):
                return Destination(admitted.steered_to, rows)
    if steered and (stats := decision.stats):
        growable = new_nodes.growable(evaluate(fork, new), stats)
        for pin in _most_wanted(stats, growable, rule_skews):
            after = on_a_new_node(rule_skews, source, pin)
            if after and is_closer(rule_skews, after):
                admitted = decide(fork, new, settings, keep=pin, is_moving=True)
                if (admitted.labels, admitted.reason) == (pin, Reason.NEW_NODE):
                    return Destination(pin, np.zeros(0, np.int64))
    return Skip(SkipReason.NO_GAIN if len(rule_skews) > 1 and not is_full else SkipReason.NO_ROOM)


def on_a_new_node(rule_skews: Sequence[RuleSkew], source: int, pin: Pairs) -> list[RuleSkew] | None:
    """The skews after a pod has moved to a new node. None if the pin omits a rule's domain."""
    domain_of, after = dict(pin), []
    for rule_skew in rule_skews:
        key = rule_skew.rule.key
        destination = rule_skew.axis.domains.index_of.get(domain_of.get(key, ""))
        if destination is None and key != HOSTNAME:
            return None
        after.append(rule_skew.after(rule_skew.domain_of(source), destination))
    return after


def _within_reach(fork: ClusterView, pod: PodRecord) -> Counts:
    """The nodes that an unpinned pod would take, or failing any, those where it could preempt."""
    evaluation = evaluate(fork, pod)
    passing = evaluation.passing()
    return np.flatnonzero(passing if passing.any() else preemption_candidates(fork, pod))


def _pins(decision: Decision, rule_skews: Sequence[RuleSkew]) -> Iterator[Pairs]:
    """The pins that admission would accept and that have room, with the best first."""
    if not decision.steered_to or (stats := decision.stats) is None:
        return iter([()])
    return _most_wanted(stats, stats.viable(), rule_skews)


def _most_wanted(
    stats: DomainStats, among: list[int], rule_skews: Sequence[RuleSkew]
) -> Iterator[Pairs]:
    """The pins of the few cells that are furthest below their shares."""
    cells = np.array(among, np.int64)
    unmet, met = np.zeros(len(cells)), np.zeros(len(cells))
    for rule, domain_of in zip(stats.rules, stats.layout.domain_of, strict=True):
        for rule_skew in (each for each in rule_skews if each.rule == rule):
            total = unmet if rule_skew.excess else met
            total += rule_skew.pressure()[domain_of[cells]]
    room, preference_rank = np.take(stats.room, cells), np.take(stats.layout.preference_rank, cells)
    order = np.lexsort((-room, preference_rank, met, unmet))
    for cell in cells[order[:_CELLS_TRIED]].tolist():
        yield stats.layout.labels(cell)


def _at_worst(rule_skew: RuleSkew, source: int, rows: Counts) -> RuleSkew:
    """The skew if the scheduler picks the least helpful of these nodes."""
    domains = rule_skew.axis.domains.of_row[rows]
    worst = domains[rule_skew.pressure()[domains].argmax()]
    return rule_skew.after(rule_skew.domain_of(source), int(worst))
