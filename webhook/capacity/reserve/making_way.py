"""Clears nodes for the pods that need a reserve's room, and cannot get it by preemption.

Those are pods with `preemptionPolicy: Never` or a priority no higher than the reserve's, the pods
of a scheduler that does not preempt, placeholders, and pods that are being resized in place.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reserve_pods import (
    ReservePod,
    Role,
    can_preempt_reserve,
    held_by_node,
    is_expendable,
)
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.scheduling.filling import fill

# The scheduler tries a refused pod again within 10 s of another pod's leaving.
_SCHEDULER_BACKOFF = 10.0
_KEPT_CLEAR = 3 * _SCHEDULER_BACKOFF
# A pod that did not take a cleared node waits for something that Ballast does not see. It gets no
# other node for this long.
_NEXT_CHANCE = 300.0
_KINDS_A_PASS, _PODS_A_KIND = 20, 50  # Each look holds the view's lock.


class MakingWay:
    def __init__(self, live: LiveView) -> None:
        self._live = live
        self._cleared: dict[str, tuple[str, float]] = {}  # By pod's uid: which node, and when.
        self._looked_at: dict[object, float] = {}  # By the pods' likeness.

    def nodes_to_clear(self, pods: Sequence[ReservePod], *, guards_new_nodes: bool) -> set[str]:
        """The nodes that should have none of these pause pods just now.

        With `guards_new_nodes`, expendable pods do not get a node that the reserve has bought. The
        protected pods could not take it back, so a queue of such pods would buy node after node.
        """
        held = {pod.node for pod in pods if pod.is_bound}
        guarded = {pod.node for pod in pods if guards_new_nodes and pod.role is Role.NODE}
        with self._live as view:
            now, unbound = view.clock(), view.pods.unbound.copy()
            placeholders = list(view.placeholders.by_name.values())
        self._cleared = {
            uid: (node, at)
            for uid, (node, at) in self._cleared.items()
            if uid in unbound and now < at + _NEXT_CHANCE
        }
        waiting: dict[object, list[PodRecord]] = defaultdict(list)
        for pod in unbound.values():
            if pod.uid not in self._cleared and _is_stuck(pod, now):
                waiting[pod.equivalence_key].append(pod)
        self._looked_at = {kind: self._looked_at.get(kind, 0.0) for kind in waiting}
        for kind in sorted(waiting, key=self._looked_at.__getitem__)[:_KINDS_A_PASS]:
            among = held - guarded if is_expendable(waiting[kind][0]) else held
            with self._live as view:
                nodes = list(_nodes_for(view, waiting[kind], among))
            self._looked_at[kind] = now
            self._cleared |= {p.uid: (n, now) for p, n in zip(waiting[kind], nodes, strict=False)}
        for_pods = {node for node, at in self._cleared.values() if now < at + _KEPT_CLEAR}
        for_placeholders = {each.node for each in placeholders if each.is_refused}
        return for_pods | for_placeholders | self._overcommitted(pods)

    def _overcommitted(self, pods: Sequence[ReservePod]) -> set[str]:
        """The nodes on which a resize would grow a pod into the reserve, and so has to wait."""
        with self._live as view:
            row_of, usage = view.nodes.row_of.copy(), view.nodes.usage.without()
        free = {resource: usage.free(resource).tolist() for resource in usage.allocatable}
        return {
            node
            for node, held in held_by_node(pods).items()
            if node in row_of and any(held[r] > max(0, on[row_of[node]]) for r, on in free.items())
        }


def _is_stuck(pod: PodRecord, now: float) -> bool:
    wait = pod.wait
    if wait is None or wait.unschedulable_since is None or wait.nominated or pod.terminating:
        return False
    has_had_its_try = now > wait.unschedulable_since + _SCHEDULER_BACKOFF
    return has_had_its_try or not can_preempt_reserve(pod.placement)


def _nodes_for(view: ClusterView, pods: list[PodRecord], held: set[str]) -> Iterator[str]:
    """One of the `held` nodes for each of these pods that would fit there."""
    evaluation, names = evaluate(view, pods[0]), view.nodes.names
    passing = np.flatnonzero(evaluation.passing()).tolist()
    closed = [row for row in passing if names[row] not in held]
    if len(closed) < len(passing):
        placed = fill(evaluation, min(len(pods), _PODS_A_KIND), closed).placed
        rows = np.flatnonzero(placed)
        yield from (names[row] for row in np.repeat(rows, placed[rows]).tolist())
