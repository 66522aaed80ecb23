"""How each cell of a layout stands for one pod, right now."""

from collections.abc import Set
from functools import reduce
from operator import add, and_

import numpy as np
from msgspec import Struct

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Constraint
from webhook.cluster.tally import AuditTally, DomainMap, Tally, add_selected
from webhook.scheduling import Evaluation, node_selection, skew
from webhook.scheduling.verdicts import EACH_NODE
from webhook.spread import stateful
from webhook.spread.layout import ALL, Axis, Layout, Loads, layout_of
from webhook.spread.rules import RuleSet, SpreadRule


class DomainStats(Struct, frozen=True, gc=False):
    """The lists have one entry a rule, and the arrays one a cell."""

    rules: tuple[SpreadRule, ...]
    layout: Layout
    tallies: list[Tally]
    counts: list[Counts]  # The group's pods in each domain: bound, pinned or reserved.
    free: Counts  # Pods like this one that resources allow, after those on their way.
    room: Counts  # The same, under ports, anti-affinity and attach limits too. May be negative.
    fits: Mask  # There is room, on a node that passes every rule but the pinned constraints.
    is_open: Mask  # A new node there could take the pod, if no present one does.
    within_skew: Mask
    load: Loads | Counts

    @property
    def fits_everywhere(self) -> bool:
        return all(self.fits.tolist())

    def unconfirmed(self) -> list[int]:
        """Reservations, any of which may turn out to have been refused."""
        layout = self.layout
        by_rule = [
            reserved_in(tally, axis.domains)[to_cells]
            for tally, axis, to_cells in zip(
                self.tallies, layout.axes, layout.to_cells, strict=True
            )
            if tally.reserved
        ]
        total: list[int] = reduce(np.add, by_rule or [layout.zeros]).tolist()
        return total


def domain_stats(
    evaluation: Evaluation, rule_set: RuleSet, *, preview: bool = False
) -> DomainStats:
    """With `preview`, each pod counts where Audit mode would have pinned it."""
    view, pod, rules = evaluation.view, evaluation.pod, rule_set.rules
    layout = layout_of(evaluation, rule_set)
    free, room, is_open = _room(evaluation, layout, rule_set.unpinned)
    fits = room > 0
    fallback = view.fallbacks.of(pod)
    absent = list(stateful.absent_volumes(view, pod)) if pod.claims else None
    tallies, all_counts, loads, allowed = [], [], [], []
    for index, rule in enumerate(rules):
        axis, to_cells = layout.axes[index], layout.to_cells[index]
        tally = view.pods.tallies.get(AuditTally if preview else Tally, rule.group)
        counts = tally.bound(axis.domains)
        for pods in skew.arriving(view.nodes, tally, axis.domains, pod.placement.rules):
            add_selected(counts, axis.domains, pods)
        if rule.adds:
            if absent:
                counts += stateful.held_in(view, axis.domains, absent)
            loads.append(axis.load(counts)[to_cells])
        tallies.append(tally)
        all_counts.append(counts)
        if fallback and rule.fallback_after is not None:
            # A domain that was given up leaves the minimum, and is used only where it has room.
            wanted = ~_named(axis.domains, fallback.given_up)
            within = _within_skew(rule, axis, counts, axis.live & wanted)
            allowed.append(within[to_cells] & (wanted[to_cells] | fits))
        elif rule.insists:
            allowed.append(_within_skew(rule, axis, counts, axis.in_minimum)[to_cells])
    within_skew = reduce(and_, allowed or [layout.everywhere])
    load = reduce(add, loads or [layout.zeros])
    return DomainStats(
        rules, layout, tallies, all_counts, free, room, fits, is_open, within_skew, load
    )


def reserved_in(tally: Tally, domains: DomainMap) -> Counts:
    return add_selected(np.zeros(len(domains.names), np.int64), domains, tally.reserved)


def _room(
    evaluation: Evaluation, layout: Layout, others: list[Constraint]
) -> tuple[Counts, Counts, Mask]:
    """`free`, `room` and `is_open`. `others` are the hard constraints on keys not pinned."""
    allowances, attraction = evaluation.allowances(), evaluation.attraction()
    if not (allowances or attraction or others):
        free = layout.room.anywhere(evaluation)
        return free, free, layout.everywhere

    # A new node brings its own ports and its own hostname, but not a new zone, nor a pod to join.
    lasting = [each.open for each in allowances if each.key != EACH_NODE]
    lasting += [attraction.soon] if attraction else []
    slots = evaluation.slots()
    usable = slots > 0
    for mask in (*lasting, *(each.open for each in allowances if each.key == EACH_NODE)):
        usable &= mask
    # Within a pin the pods still to come may use any of these, as a constraint's minimum rises.
    free = room = layout.room.on(evaluation, slots * usable)
    if allowances:
        room = np.minimum(free, layout.room.under(evaluation, usable))
    if others:
        passing = _passing(evaluation, others, layout.usable & usable)
        room = np.where(layout.any_node(passing & usable), room, 0)
        lasting.append(passing)
    if not lasting:
        return free, room, layout.everywhere
    return free, room, layout.any_node(np.logical_and.reduce(lasting)) | ~layout.has_nodes


def _within_skew(rule: SpreadRule, axis: Axis, counts: Counts, in_minimum: Mask | slice) -> Mask:
    loads, max_skew = axis.load(counts)[in_minimum].tolist(), rule.constraint.max_skew
    if not loads:
        return axis.live
    within = skew.is_within(max_skew, counts, rule.adds, min(loads), axis.load)
    if axis.too_few:
        within &= skew.is_within(max_skew, counts, rule.adds, 0, np.asarray)
    return within if in_minimum is ALL else within & axis.live


def _named(domains: DomainMap, labels: Set[tuple[str, str]]) -> Mask:
    named = np.zeros(len(domains.names), np.bool_)
    for key, name in labels:
        if key == domains.key and name in domains.index_of:
            named[domains.index_of[name]] = True
    return named


def _passing(evaluation: Evaluation, others: list[Constraint], open_: Mask) -> Mask:
    """The nodes that pass these constraints over the whole cluster, as for an unpinned pod."""
    passing = evaluation.view.nodes.present
    for check in evaluation.skew_checks():
        if check.constraint in others:
            _add_arrivals(evaluation, check, open_)
            passing = passing & check.allows()
    return passing


def _add_arrivals(evaluation: Evaluation, check: skew.SkewCheck, open_: Mask) -> None:
    """Count pods that are pinned on other keys as gone to the emptiest domains in their reach."""
    view, pod, (constraint, domains, counts, _) = evaluation.view, evaluation.pod, check
    tally, _ = skew.tally_of(view, pod, constraint)
    arriving = list(skew.arriving(view.nodes, tally, domains, pod.placement.rules))
    for pods in arriving:
        add_selected(counts, domains, pods)
    for selector, left in (each for pods in arriving for each in pods.items()):
        if domains.key in dict(selector):
            continue
        rows = open_ & node_selection.reached_by(view.nodes, selector)
        in_reach = np.flatnonzero(np.bincount(domains.of_row[rows])[: len(counts)])
        while left and len(in_reach):
            emptiest = in_reach[counts[in_reach] == counts[in_reach].min()][:left]
            counts[emptiest] += 1
            left -= len(emptiest)
