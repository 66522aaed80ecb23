"""How each cell of a layout stands for one pod, right now."""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from webhook.api.selectors import EVERYTHING
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, Tally, add_selected
from webhook.cluster.view import ClusterView
from webhook.scheduling import masks, room, skew
from webhook.scheduling.volumes import Storage
from webhook.spread.layout import Axis, Layout, Loads, layout_of
from webhook.spread.rules import SpreadRule


class DomainStats(NamedTuple):
    """Every array has one entry a cell, except `counts`, which has one a domain for each rule."""

    layout: Layout
    counts: list[Counts]
    room: Counts  # Pods like this one that still fit, after those on their way. May be negative.
    fits: Mask  # There is room, on a node that passes the constraints that are not pinned.
    passes_others: Mask  # Some node passes those constraints, with room or without.
    within_skew: Mask
    load: Loads | Counts
    unconfirmed: Counts  # Reservations, any of which may turn out to have been refused.


def domain_stats(
    view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...], storage: Storage
) -> DomainStats:
    layout = layout_of(view.nodes, pod.placement, rules, storage)
    free = layout.room.after_inbound(view, pod)
    fits, passes_others = free > 0, layout.everywhere
    if others := unpinned_constraints(pod, layout.keys):
        has_room = room.slots(view, pod) > 0
        passing = _passing(view, pod, others, layout.usable & has_room)
        fits &= layout.any_node(passing & has_room)
        passes_others = layout.any_node(passing) | ~layout.has_nodes

    fallback = view.fallbacks.of(pod)
    all_counts, within_skew, unconfirmed = [], layout.everywhere, layout.zeros
    load: Loads | Counts = layout.zeros
    for rule, axis, domain_of in zip(rules, layout.axes, layout.domain_of, strict=True):
        tally = view.pods.groups.tally(rule.group)
        counts = tally.bound(axis.domains)
        for pods in skew.arriving(view.nodes, tally, axis.domains, pod.placement.rules):
            add_selected(counts, axis.domains, pods)
        all_counts.append(counts)
        load = load + axis.load(counts)[domain_of]
        if tally.reserved:
            reserved = add_selected(np.zeros(len(counts), np.int64), axis.domains, tally.reserved)
            unconfirmed = unconfirmed + reserved[domain_of]
        if fallback and rule.fallback_after is not None:
            # A domain that was given up leaves the minimum, and is used only where it has room.
            wanted = ~_named(axis.domains, fallback.given_up)
            within = _within_skew(rule, axis, counts, axis.live & wanted)
            within_skew = within_skew & within[domain_of] & (wanted[domain_of] | fits)
        elif rule.insists:
            within_skew = within_skew & _within_skew(rule, axis, counts, axis.live)[domain_of]
    return DomainStats(
        layout, all_counts, free, fits, passes_others, within_skew, load, unconfirmed
    )


def unpinned_constraints(pod: PodRecord, keys: tuple[str, ...]) -> list[Constraint]:
    """The hard constraints that the scheduler would still check, but only within the pin."""
    return [each for each in pod.placement.constraints if each.hard and each.key not in keys]


def _within_skew(rule: SpreadRule, axis: Axis, counts: Counts, in_minimum: Mask) -> Mask:
    loads = axis.load(counts)[in_minimum]
    if not len(loads):
        return axis.live
    spare = counts + (rule.adds - rule.constraint.max_skew)
    within: Mask = axis.live & (axis.load(spare) <= loads[loads.argmin()])
    return within & (spare <= 0) if axis.too_few else within


def _named(domains: DomainMap, labels: Set[tuple[str, str]]) -> Mask:
    named = np.zeros(len(domains.names), np.bool_)
    for key, name in labels:
        if key == domains.key and name in domains.index_of:
            named[domains.index_of[name]] = True
    return named


def _passing(view: ClusterView, pod: PodRecord, others: list[Constraint], open_: Mask) -> Mask:
    """The nodes that pass these constraints over the whole cluster, as for an unpinned pod."""
    passing = view.nodes.present
    for constraint in others:
        domains = skew.domains_of(view.nodes, pod, constraint)
        tally, adds = skew.tally_of(view, pod, constraint)
        counts = _once_settled(view, pod, tally, domains, open_)
        passing = passing & skew.within_skew(constraint, domains, counts, adds)
    return passing


def _once_settled(
    view: ClusterView, pod: PodRecord, tally: Tally, domains: DomainMap, open_: Mask
) -> Counts:
    """The counts once pods pinned on other keys have gone to the emptiest domains in reach."""
    counts = tally.bound(domains)
    arriving = list(skew.arriving(view.nodes, tally, domains, pod.placement.rules))
    for pods in arriving:
        add_selected(counts, domains, pods)
    for selector, left in (each for pods in arriving for each in pods.items()):
        if domains.key in dict(selector):
            continue
        rows = open_ & masks.labelled(view.nodes, EVERYTHING.requiring(dict(selector)))
        in_reach = np.flatnonzero(np.bincount(domains.of_row[rows])[: len(counts)])
        while left and len(in_reach):
            emptiest = in_reach[counts[in_reach] == counts[in_reach].min()][:left]
            counts[emptiest] += 1
            left -= len(emptiest)
    return counts
