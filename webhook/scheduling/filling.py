"""Where many identical pods would land, worked out for all of them at once.

Under one rule between pods, the count does not depend on the scheduler's order. Under several rules
it may. This module then follows one likely order: the emptiest domains first, and within those the
roomiest nodes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from webhook.cluster.columns import Counts, Mask
from webhook.scheduling import node_selection
from webhook.scheduling.devices import SHARED_CLAIM
from webhook.scheduling.evaluation import Evaluation
from webhook.scheduling.pod_affinity import AFFINITY
from webhook.scheduling.skew import SkewCheck
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED, WHOLE_CLUSTER

# Under several constraints, pods are placed one by one. This many take about 3 s at 5,000 nodes.
MAX_ONE_BY_ONE = 20_000


class Filling(NamedTuple):
    placed: Counts  # The pods placed in each row.
    stopped_by: list[tuple[str, Mask]]  # Rules that left resources unused, and on which nodes.
    order_matters: bool
    is_cut_short: bool  # Placing stopped at MAX_ONE_BY_ONE, and more pods would fit.


def fill(evaluation: Evaluation, most: int = UNLIMITED, closed: Sequence[int] = ()) -> Filling:
    """Place up to `most` copies of a pod, with no preemption and not on the `closed` rows.

    The view is not changed.
    """
    nodes, checks = evaluation.view.nodes, evaluation.skew_checks()
    room = evaluation.slots().copy()
    for row in closed:
        room[row] = 0
    for obstacle in evaluation.closing_obstacles():
        room[obstacle.rows] = 0
    moving = [check for check in checks if check.adds]
    stopped_by: list[tuple[str, Mask]] = []

    def limit(reason: str, lower: Counts) -> bool:
        """Lower each node's room. Returns whether that leaves some node with none."""
        stopped_by.append((reason, lower < room))
        is_emptied = bool(((lower == 0) & (room > 0)).any())
        room[:] = lower
        return is_emptied

    # A constraint that does not count this pod allows the same nodes throughout.
    for check in checks:
        counted = check.domains.of_row < len(check.counts)
        limit(check.reason, room * (counted if check.adds else check.allows()))
    # Counts the rules under which one pod's node changes what is left for the next pod.
    choices = len(moving)
    if (affinity_match := evaluation.affinity_match()) and affinity_match.is_first and room.any():
        choices += 2 * limit(AFFINITY, room * _beside_the_first(evaluation, room, moving))
    for allowance in evaluation.allowances():
        if allowance.is_used_up and allowance.key == EACH_NODE:
            limit(allowance.reason, np.minimum(room, allowance.left))
        elif allowance.is_used_up:
            shared = _share(allowance.domains(nodes), allowance.left, room)
            choices += limit(allowance.reason, shared)
    if (key := evaluation.devices.first_picks) not in ("", WHOLE_CLUSTER):
        first = np.arange(nodes.size) == room.argmax()
        near = first if key == EACH_NODE else node_selection.beside(nodes, key, first)
        choices += 2 * limit(SHARED_CLAIM, room * near)

    is_cut_short = False
    if not moving:
        placed = _deal(most, room)
    elif most == 1:
        placed = _under_several(room, moving, most)
    elif len(moving) == 1:
        placed = _under_one(room, moving[0], most)
    else:
        placed = _under_several(room, moving, min(most, MAX_ONE_BY_ONE))
        is_cut_short = placed.sum() == MAX_ONE_BY_ONE < most
    stopped_by += ((check.reason, (placed < room) & ~check.allows()) for check in moving[::-1])
    return Filling(placed, stopped_by, choices > 1, is_cut_short)


def _beside_the_first(evaluation: Evaluation, room: Counts, checks: list[SkewCheck]) -> Mask:
    """The nodes near the first pod of a group with affinity to itself. The others must follow."""
    nodes, allowed = evaluation.view.nodes, room.copy()
    for check in checks:
        allowed *= check.allows()
    first = np.array([allowed.argmax() if allowed.any() else room.argmax()])
    terms = evaluation.pod.placement.affinity
    near: Mask = np.all([node_selection.beside(nodes, each.key, first) for each in terms], axis=0)
    return near


def _share(domains: Counts, left: Mask | Counts, room: Counts) -> Counts:
    """Give what each domain has left to its roomiest nodes. Domain 0 has no limit."""
    rows = np.flatnonzero((room > 0) & (domains > 0))
    rows = rows[np.lexsort((-room[rows], domains[rows]))]
    before = np.cumsum(room[rows]) - room[rows]
    _, starts, sizes = np.unique(domains[rows], return_index=True, return_counts=True)
    before -= np.repeat(before[starts], sizes)
    shared = room.copy()
    shared[rows] = np.clip(left[rows] - before, 0, room[rows])
    return shared


def _under_one(room: Counts, check: SkewCheck, most: int) -> Counts:
    """Place pods under one spread constraint, and add them to the check's counts."""
    of_row, counts = check.domains.of_row, check.counts
    capacity = np.bincount(of_row, room, len(counts) + 1)[:-1].astype(np.int64)
    shares = _level(counts, check.most_in_each(capacity), most)
    counts += shares
    # A domain of one usable node, or one that fills up, leaves nothing to choose.
    usable = np.bincount(of_row, room > 0, len(counts) + 1)[:-1]
    placed: Counts = np.minimum(room, np.append(shares, 0)[of_row])
    for index in np.flatnonzero((shares > 0) & (shares < capacity) & (usable > 1)):
        rows = np.flatnonzero(of_row == index)
        placed[rows] = _deal(int(shares[index]), room[rows])
    return placed


def _level(counts: Counts, room: Counts, pods: int) -> Counts:
    """Add pods to the lowest counts first."""
    if pods >= room.sum():
        return room
    added = np.zeros_like(room)
    while pods:
        able = np.flatnonzero(added < room)
        levels = (counts + added)[able]
        lowest = able[levels == levels.min()][:pods]
        added[lowest] += 1
        pods -= len(lowest)
    return added


def _deal(pods: int, room: Counts) -> Counts:
    """Share pods out as evenly as room allows, which is what the scheduler tends to do."""
    if pods >= room.sum():
        return room.copy()
    dealt = np.zeros_like(room)
    if pods == 1:
        dealt[room.argmax()] = 1
        return dealt
    while pods:
        able = np.flatnonzero(dealt < room)
        if pods < len(able):
            able = able[np.argpartition((dealt - room)[able], pods)[:pods]]
        more = np.minimum(room[able] - dealt[able], pods // len(able))
        dealt[able] += more
        pods -= int(more.sum())
    return dealt


def _under_several(room: Counts, checks: list[SkewCheck], most: int) -> Counts:
    """Place each pod in the emptiest domains that all constraints allow, on the roomiest node."""
    placed = np.zeros_like(room)
    for _ in range(most):
        allowed = placed < room
        for check in checks:
            allowed &= check.allows()
        if not (rows := np.flatnonzero(allowed)).size:
            break
        loads = sum(each.counts[each.domains.of_row[rows]] for each in checks)
        rows = rows[loads == np.min(loads)]
        row = rows[(room - placed)[rows].argmax()]
        placed[row] += 1
        for check in checks:
            check.counts[check.domains.of_row[row]] += 1
    return placed
