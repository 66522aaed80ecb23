"""The counts and the room of each cell of a layout, for one pod at this moment.

Most layouts have three cells. So these figures are lists, which at that size are several times
quicker than arrays.
"""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import add, and_, le
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from webhook.api.selectors import HOSTNAME
from webhook.cluster.columns import Mask
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import AuditTally, DomainMap, Tally, add_selected
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, node_selection, skew
from webhook.scheduling.verdicts import EACH_NODE
from webhook.spread import stateful
from webhook.spread.axes import Axis, Minimum
from webhook.spread.layout import Layout, layout_of
from webhook.spread.rules import RuleSet, SpreadRule, siblings
from webhook.spread.scale_up_options import paused_for

if TYPE_CHECKING:
    from webhook.spread.safeguards import Safeguards


class DomainStats(Struct, frozen=True, gc=False):
    rule_set: RuleSet
    rules: tuple[SpreadRule, ...]
    layout: Layout
    # For each rule:
    tallies: list[Tally]
    counts: list[list[int]]  # The group's pods in each domain: bound, pinned or reserved.
    # The StatefulSet pods in `counts` that have yet to come back to their volumes. Empty if there
    # are none.
    absent: list[list[int]]
    minimums: list[Minimum]
    # For each cell:
    # How many more such pods the resources allow, once the pods on their way have landed.
    free: list[int]
    # Like `free`, but under every rule except the pinned constraints. It may be negative.
    room: list[int]
    is_open: Mask  # Whether a new node in the cell could take the pod.
    within_skew: Sequence[bool]
    load: Sequence[float]

    def index_of(self, constraint: Constraint) -> int | None:
        """The position of the rule that was made from one of the pod's own constraints."""
        found = (
            i for i, rule in enumerate(self.rules) if rule.own and rule.constraint == constraint
        )
        return next(found, None)

    @property
    def has_outage(self) -> bool:
        """Whether a domain that cannot take the pod would keep it Pending without Ballast."""
        return any(axis.has_outage for axis in self.layout.axes)

    def viable(self) -> list[int]:
        """The cells that are within maxSkew and have room."""
        room = self.room
        return [cell for cell in compress(range(len(room)), self.within_skew) if room[cell] > 0]

    def crowding(self) -> Sequence[bool | tuple[bool, int]]:
        """For each cell, whether the first rule's group already has as many pods there as nodes.

        Under several keys, the number of those pods comes next. Otherwise the pods could be even on
        each key, and yet have all of their on-demand pods in one zone.
        """
        layout = self.layout
        if len(layout.keys) == 1:
            return list(map(le, layout.node_counts, layout.by_cell(0, self.counts[0])))
        pods = self.tallies[0].bound_as_list(layout.cells)
        for waiting in self.tallies[0].waiting.values():
            for selector, count in waiting.items():
                if (cell := layout.cell_named_by(selector)) is not None:
                    pods[cell] += count
        return list(zip(map(le, layout.node_counts, pods), pods, strict=True))

    def unconfirmed(self) -> Sequence[int]:
        """The number of reservations in each cell. Any of them may turn out to have been refused.

        Under several keys this gives zeros. Following the reservations there would tie one key to
        another, and could put every on-demand pod in one zone.
        """
        layout = self.layout
        if len(layout.keys) > 1:
            return [0] * layout.size
        return layout.by_cell(0, reserved_in(self.tallies[0], layout.axes[0].domains))


def domain_stats(
    evaluation: Evaluation, rule_set: RuleSet, safeguards: "Safeguards", *, preview: bool = False
) -> DomainStats:
    """Count the pods and the room in each cell.

    With `preview`, each pod counts where Audit mode would have pinned it. Room is then counted
    exactly even where there is plenty, because a report shows the figure.
    """
    view, pod, rules = evaluation.view, evaluation.pod, rule_set.rules
    layout = layout_of(evaluation, rule_set)
    free, room, is_open = _room(evaluation, layout, rule_set.unpinned, exactly=preview)
    absent = list(stateful.absent_volumes(view, pod)) if pod.claims else None
    tallies, all_counts, all_absent, minimums = [], [], [], []
    load: Sequence[float] = ()
    within_skew: Sequence[bool] = ()
    for index, rule in enumerate(rules):
        axis = layout.axes[index]
        tally = view.pods.tallies.get(AuditTally if preview else Tally, rule.group)
        counts = tally.bound_as_list(axis.domains)
        for pods in skew.arriving(view.nodes, tally, axis.domains, pod.placement.rules):
            add_selected(counts, axis.domains, pods)
        # Pods that wait for a domain which is not live will not land soon.
        if False in axis.is_live:
            counts = np.where(axis.live, counts, tally.bound(axis.domains)).tolist()
        if absent:
            all_absent.append((stateful.held_in(view, axis.domains, absent) * rule.adds).tolist())
            counts = list(map(add, counts, all_absent[-1]))
        if rule.adds:
            loads = layout.by_cell(index, axis.load(counts))
            load = list(map(add, load, loads)) if load else loads
        tallies.append(tally)
        all_counts.append(counts)
        minimum = (
            axis.minimum_in_an_outage if axis.has_outage and safeguards.can_move else axis.minimum
        )
        minimums.append(minimum)
        if rule.fallback_after is not None and (given_up := _given_up(view, pod)):
            # A domain that was given up is left out of the minimum, and is used only if it has
            # room.
            wanted = [(rule.key, name) not in given_up for name in axis.domains.names]
            within = _within_skew(
                rule,
                axis,
                counts,
                minimum._replace(domains=list(map(and_, minimum.domains, wanted))),
            )
            cells = zip(
                layout.by_cell(index, within), layout.by_cell(index, wanted), room, strict=True
            )
            allowed: Sequence[bool] = [
                ok and (is_wanted or pods > 0) for ok, is_wanted, pods in cells
            ]
        elif rule.insists:
            allowed = layout.by_cell(index, _within_skew(rule, axis, counts, minimum))
        else:
            continue
        within_skew = list(map(and_, within_skew, allowed)) if within_skew else allowed
    within_skew, load = within_skew or [True] * layout.size, load or [0] * layout.size
    return DomainStats(
        rule_set,
        rules,
        layout,
        tallies,
        all_counts,
        all_absent,
        minimums,
        free,
        room,
        is_open,
        within_skew,
        load,
    )


def _given_up(view: ClusterView, pod: PodRecord) -> set[tuple[str, str]]:
    """The domains for which the workload's fallbackAfter has passed, or that could not grow."""
    fallback, stockouts = view.rescue_histories.of(pod), paused_for(view, pod)
    return {
        *(fallback.given_up if fallback else ()),
        *(pin[0] for pin in stockouts if len(pin) == 1),
    }


def reserved_in(tally: Tally, domains: DomainMap) -> list[int]:
    counts = [0] * len(domains.names)
    add_selected(counts, domains, tally.reserved)
    return counts


def of_all_revisions(evaluation: Evaluation, stats: DomainStats) -> Sequence[int]:
    """The bound pods of all revisions in each cell, as a hard constraint's selector counts them.

    This gives zeros if the workload has only one revision.
    """
    pod, pods, layout = evaluation.pod, evaluation.view.pods, stats.layout
    for index, rule in enumerate(stats.rules):
        group = rule.group
        if not (rule.own and rule.constraint.hard and group.revision):
            continue
        if pods.has_others_than(pod.identity, group.selector):
            tally = pods.tally(group._replace(revision=None))
            return layout.by_cell(index, tally.bound_as_list(layout.axes[index].domains))
    return [0] * layout.size


def of_own_controller(evaluation: Evaluation, stats: DomainStats) -> Sequence[int]:
    """The pods of the pod's own controller in each cell, if its constraint counts others too."""
    pod, pods, layout = evaluation.pod, evaluation.view.pods, stats.layout
    rule = stats.rules[0]
    is_plain = rule.own and pod.identity.owner and not rule.declared
    if not (is_plain and pods.has_others_than(pod.identity, rule.group.selector)):
        return [0] * layout.size
    return layout.by_cell(0, pods.tally(siblings(pod)).placed(layout.axes[0].domains).tolist())


def needs_a_minimum_to_rise(evaluation: Evaluation, stats: DomainStats, cell: int) -> bool:
    """Whether the cell passes a constraint on another key only once other pods have landed.

    The pods on their way would first have to fill that key's emptiest domains. The scheduler may
    put them elsewhere, or try this pod first, and Karpenter would then buy a node for this pod. In
    a rollout the minimum also falls, as old pods leave.
    """
    if not (others := stats.rule_set.unpinned):
        return False
    usable = stats.layout.usable & (evaluation.slots() > 0)
    passing = _passing(evaluation, others, usable, from_todays_minimum=True)
    return not stats.layout.any_node(passing & usable)[cell]


def _room(
    evaluation: Evaluation, layout: Layout, others: list[Constraint], *, exactly: bool
) -> tuple[list[int], list[int], Mask]:
    """The `free`, `room` and `is_open` of DomainStats.

    `others` are the hard constraints on the keys that are not pinned.
    """
    allowances, affinity_match = evaluation.allowances(), evaluation.affinity_match()
    if not (allowances or affinity_match or others):
        free = layout.room.anywhere(evaluation, exactly=exactly)
        return free, free, layout.everywhere
    if not (exactly or affinity_match or others) and (ample := layout.room.to_spare(evaluation)):
        return *ample, layout.everywhere

    # These limits hold on a new node too. A new node has free ports and its own hostname, but it is
    # not a new zone, and it runs no pod that satisfies a pod affinity.
    lasting = [each.open for each in allowances if each.key != EACH_NODE]
    lasting += [affinity_match.soon] if affinity_match else []
    slots = evaluation.slots()
    usable = slots > 0
    for mask in (*lasting, *(each.open for each in allowances if each.key == EACH_NODE)):
        usable &= mask
    # Later pods with the same pin may use any of these nodes, as a constraint's minimum rises.
    free = room = layout.room.on(evaluation, slots * usable)
    if allowances:
        room = np.minimum(free, layout.room.under(evaluation, usable)).tolist()
    if others:
        passing = _passing(evaluation, others, layout.usable & usable)
        room = np.where(layout.any_node(passing & usable), room, 0).tolist()
        if not (layout.growing and all(each.key == HOSTNAME for each in others)):
            lasting.append(passing)
    if not lasting:
        return free, room, layout.everywhere
    return free, room, layout.any_node(np.logical_and.reduce(lasting)) | ~layout.has_nodes


def _within_skew(rule: SpreadRule, axis: Axis, counts: list[int], minimum: Minimum) -> list[bool]:
    if True not in minimum.domains:
        return axis.is_live
    lead, is_live = skew.lead_allowed(rule.constraint, rule.adds), axis.is_live
    if minimum.is_zero:
        is_live = [is_live[index] and count <= lead for index, count in enumerate(counts)]
    loads = axis.load(counts)
    least = min(compress(loads, minimum.domains))
    without_lead = axis.load([count - lead for count in counts]) if lead else loads
    return list(map(and_, is_live, map(le, without_lead, repeat(least))))


def _passing(
    evaluation: Evaluation,
    others: list[Constraint],
    open_: Mask,
    *,
    from_todays_minimum: bool = False,
) -> Mask:
    """The nodes that pass these constraints over the whole cluster, as for an unpinned pod."""
    passing = evaluation.view.nodes.present
    for check in evaluation.skew_checks():
        if check.constraint in others:
            today = 0 if _is_rolling(evaluation) else check.minimum(check.counts)
            add_arrivals(evaluation, check, open_)
            passing = passing & check.allows(today if from_todays_minimum else None)
    return passing


def _is_rolling(evaluation: Evaluation) -> bool:
    pod, controllers = evaluation.pod, evaluation.view.controllers
    owner = pod.identity.owner
    workload = controllers.deployment_of(pod.namespace, owner) or controllers.get(
        pod.namespace, owner
    )
    return workload is not None and workload.is_rolling


def add_arrivals(evaluation: Evaluation, check: skew.SkewCheck, open_: Mask) -> None:
    """Add the pods that are pinned on other keys to the emptiest domains that they can reach."""
    view, pod, (constraint, domains, counts, _) = evaluation.view, evaluation.pod, check
    tally, _ = skew.tally_of(view, pod, constraint)
    arriving = skew.arriving(view.nodes, tally, domains, pod.placement.rules)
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
