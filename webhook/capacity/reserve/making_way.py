"""Clears nodes for the pods that cannot preempt a reserve, and that would run but for it.

Those are pods with `preemptionPolicy: Never` or a priority no higher than the reserve's, the pods
of a scheduler that does not preempt, and placeholders.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reserve_pods import RESERVE_PRIORITY
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.scheduling.filling import fill

# The scheduler tries a refused pod again within 10 s of another pod's leaving.
_SCHEDULER_BACKOFF = 10.0
_KEPT_CLEAR = 3 * _SCHEDULER_BACKOFF
# A pod that has not used its chance waits for something that Ballast does not see.
_NEXT_CHANCE = 300.0
_KINDS_A_PASS, _PODS_A_KIND = 20, 50  # Each look holds the view's lock.


class MakingWay:
    def __init__(self, live: LiveView) -> None:
        self._live = live
        self._cleared: dict[str, tuple[str, float]] = {}  # For each pod's uid, a node and when.
        self._looked_at: dict[object, float] = {}  # For each kind of pod.

    def nodes_to_clear(self, held: set[str]) -> set[str]:
        """`held` are the nodes that have some of the reserve."""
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
            with self._live as view:
                nodes = list(_nodes_for(view, waiting[kind], held))
            self._looked_at[kind] = now
            self._cleared |= {p.uid: (n, now) for p, n in zip(waiting[kind], nodes, strict=False)}
        for_pods = {node for node, at in self._cleared.values() if now < at + _KEPT_CLEAR}
        return for_pods | {each.node for each in placeholders if each.is_refused}


def _is_stuck(pod: PodRecord, now: float) -> bool:
    wait, placement = pod.wait, pod.placement
    if wait is None or wait.unschedulable_since is None or wait.nominated or pod.terminating:
        return False
    can_preempt = placement.preempts and placement.priority > RESERVE_PRIORITY
    return not can_preempt or now > wait.unschedulable_since + _SCHEDULER_BACKOFF


def _nodes_for(view: ClusterView, pods: list[PodRecord], held: set[str]) -> Iterator[str]:
    """A node with some of the reserve for each pod that would fit on one."""
    evaluation, names = evaluate(view, pods[0]), view.nodes.names
    passing = np.flatnonzero(evaluation.passing()).tolist()
    closed = [row for row in passing if names[row] not in held]
    if len(closed) < len(passing):
        placed = fill(evaluation, min(len(pods), _PODS_A_KIND), closed).placed
        rows = np.flatnonzero(placed)
        yield from (names[row] for row in np.repeat(rows, placed[rows]).tolist())
