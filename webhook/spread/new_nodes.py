"""When a pod should ask an autoscaler for a node, and in which cells it may.

A pod asks by being pinned to a cell that has no room. It does so only if some pod would have to
wait for a node under stock Kubernetes too.
"""

from collections import Counter

import numpy as np

from webhook.api.annotations import Pairs
from webhook.cluster.quota import admitted_by
from webhook.scheduling import Evaluation, preemption
from webhook.scheduling.verdicts import EACH_NODE
from webhook.spread.domain_stats import DomainStats
from webhook.spread.scale_up_options import PROVISIONING_TIME


def growable(evaluation: Evaluation, stats: DomainStats) -> list[int]:
    """The full cells that are within maxSkew, and in which a new node would take the pod."""
    # Siblings that may land anywhere, such as those with only a preference, count against the total
    # room, and not against one cell's.
    room = stats.room
    is_all_taken = len(stats.tallies[0].unpinned) >= sum(max(each, 0) for each in room)
    cells = [
        cell
        for cell in stats.layout.growing
        if (is_all_taken or room[cell] <= 0) and stats.within_skew[cell] and stats.is_open[cell]
    ]
    # A new node does not help a pod that must run beside another pod, or that another pod keeps out
    # of a whole zone.
    is_bound_to_others = cells and (
        evaluation.affinity_match()
        or any(each.key != EACH_NODE for each in evaluation.allowances())
    )
    return [] if is_bound_to_others else cells


def may_leave_room_unused(evaluation: Evaluation, stats: DomainStats, viable: list[int]) -> bool:
    """Whether a new pod may wait for a node in an emptier cell, although `viable` cells have room.

    It may wait only in a burst that needs new nodes anyway. At most one node's room is left unused
    in a cell, which limits what an even spread can cost.
    """
    view, pod = evaluation.view, evaluation.pod
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    # The pods of an ordered StatefulSet would wait for one node after another.
    if controller is None or controller.in_order:
        return False
    to_come = view.yet_to_create(pod, controller)
    room = stats.free if stats.rule_set.unpinned else stats.room
    if to_come + _waiting_beyond_room(stats) <= sum(room):
        return False
    allowed, _ = admitted_by(view.quotas.get(pod.namespace, {}), pod)
    if allowed < to_come:
        return False
    if view.clock() < view.stockouts.node_died_at + PROVISIONING_TIME:
        return False  # A zone may be empty because it is down.
    return max(stats.room[cell] for cell in viable) <= _room_of_a_node(evaluation, stats)


def is_rolling_out(evaluation: Evaluation) -> bool:
    """Whether the workload is in a rollout. A rollout frees room, which its new pods should use."""
    pod, controllers = evaluation.pod, evaluation.view.controllers
    own = controllers.get(pod.namespace, pod.identity.owner)
    workload = controllers.deployment_of(pod.namespace, pod.identity.owner) or own
    return bool(own and own.final_size > own.replicas) or bool(workload and workload.is_mixed)


def has_room_outside(evaluation: Evaluation, stats: DomainStats) -> bool:
    """Whether stock would run the pod on a node that is in none of a soft rule's domains."""
    outside = stats.layout.outside
    if not (stats.rule_set.is_soft and outside.any()):
        return False
    slots = evaluation.slots()[outside & evaluation.passing()].sum()
    return bool(slots > len(stats.tallies[0].unpinned))


def cells_with_victims(evaluation: Evaluation, stats: DomainStats) -> list[int]:
    """The cells within maxSkew in which the pod could preempt, after the pods that already wait."""
    nodes, pod, layout = evaluation.view.nodes, evaluation.pod, stats.layout
    if not preemption.outranks_any(nodes, pod):
        return []
    gained = np.maximum(preemption.slots_without_victims(nodes, pod) - evaluation.slots(), 0)
    gained = np.bincount(layout.of_row, gained, layout.size + 1)[:-1]
    left = np.maximum(stats.free + gained, 0) * np.array(stats.within_skew)
    is_taken = left.sum() <= layout.room.taken_by_unpinned(evaluation)
    return [] if is_taken else np.flatnonzero(left * gained).tolist()


def matching(stats: DomainStats, cells: list[int], labels: Pairs) -> list[int]:
    """The cells that agree with the labels of an earlier choice."""
    if not labels:
        return []
    return [cell for cell in cells if set(stats.layout.labels(cell)) <= set(labels)]


def _waiting_beyond_room(stats: DomainStats) -> int:
    """How many of the group's pinned pods are not counted in any cell's room.

    They are the pods that the scheduler has refused, and those on their way to a cell with no node.
    """
    layout, tally = stats.layout, stats.tallies[0]
    empty = [set(layout.labels(cell)) for cell in layout.growing if not layout.has_nodes[cell]]
    waiting = sum(map(Counter, tally.waiting.values()), Counter[Pairs]())
    return sum(
        count
        if any(labels <= set(selector) for labels in empty)
        else tally.stranded.get(selector, 0)
        for selector, count in waiting.items()
    )


def _room_of_a_node(evaluation: Evaluation, stats: DomainStats) -> int:
    """How many such pods the largest of the layout's nodes would take, if it were empty."""
    if any(each.is_whole_node for each in evaluation.allowances()):
        return 1
    allocatable, requests = evaluation.view.nodes.allocatable, evaluation.pod.demand.requests
    slots = np.min([allocatable[name] // need for name, need in requests.items()], axis=0)
    return int(slots.max(where=stats.layout.usable, initial=0))
