"""When a workload may have its next move.

A plan cannot loop by itself, but a flapping zone or another controller can undo each move.
A skew that returns after a move is a relapse. Every relapse and every failed move doubles the wait.
A new leader does not know this history, so it begins each wait again.
"""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from math import inf

from webhook.cluster.node_record import NodeRecord
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_identity import Owner
from webhook.scheduling.taints import is_blocking
from webhook.spread.rebalancing.planning import WorkloadPlan
from webhook.spread.rebalancing.rule_skew import hard_of
from webhook.spread.workloads import WorkloadName

FIRST_BACKOFF = 60.0
# Scaling comes in steps, between which the workload looks settled. An HPA takes one every 15 s.
AFTER_A_CHANGE = 20.0
MOVES_FOR_EACH_REPLICA = 2  # In any hour.
_HOUR = 3600.0
_MAX_DOUBLINGS = 10
_MEMORY = _MAX_DOUBLINGS * _HOUR  # Each quiet hour forgives one relapse.


_Strain = tuple[float, float]  # The strain of the hard rules, and the strain of all rules.


@dataclass
class _History:
    skewed_since: float | None = None
    starts: list[float] = field(default_factory=list)  # When the last hour's moves started.
    last_start: float = -inf
    has_moved: bool = False  # Whether a move has started since `skewed_since` was set.
    before_last_move: tuple[int, _Strain] | None = None  # Its replicas, and its strain.
    shape: tuple[Owner | None, int] | None = None  # Its revision and size, when last seen skewed.
    relapses: int = 0
    failures: int = 0
    not_before: float = 0.0


class Pacing:
    def __init__(self) -> None:
        self._histories: dict[WorkloadName, _History] = {}
        # Each node, and the time at which its health last changed.
        self._nodes: dict[str, tuple[NodeRecord, float]] = {}
        self._epoch = -1

    def has_seen(self, nodes: NodeTable) -> bool:
        is_known, self._epoch = nodes.epoch == self._epoch, nodes.epoch
        return is_known

    def forget_nodes(self) -> None:
        self._nodes, self._epoch = {}, -1

    def see_nodes(self, nodes: Iterable[NodeRecord | None], now: float) -> None:
        known, self._nodes = self._nodes, {}
        for node in filter(None, nodes):
            old, since = known.get(node.name, (node, now))
            is_same = old is node or _health(old) == _health(node)
            self._nodes[node.name] = node, since if is_same else now

    def see_skewed(self, name: WorkloadName, now: float) -> None:
        history = self._histories.setdefault(name, _History())
        if history.skewed_since is None:
            quiet_hours = int(min((now - history.last_start) / _HOUR, _MAX_DOUBLINGS + 1))
            history.relapses = max(0, history.relapses + history.has_moved - quiet_hours)
            history.skewed_since, history.has_moved = now, False

    def see_balanced(self, name: WorkloadName) -> None:
        if history := self._histories.get(name):
            history.skewed_since = history.before_last_move = history.shape = None

    def forget_all_but(self, skewed: Set[WorkloadName], now: float) -> None:
        for name in self._histories.keys() - skewed:
            self.see_balanced(name)
            history = self._histories[name]
            if now > max(history.last_start, history.not_before) + _MEMORY:
                del self._histories[name]

    def is_due(self, planned: WorkloadPlan, nodes: NodeTable, after: float, now: float) -> bool:
        """Whether the plan's first move may start. `nodes` must be from the plan's own fork."""
        history = self._histories.get(planned.workload.name)
        if history is None or history.skewed_since is None:
            return False
        last_shape, history.shape = (
            history.shape,
            (planned.workload.owner, len(planned.workload.pods)),
        )
        if last_shape not in (None, history.shape):
            self.see_change(planned.workload.name, now)
        if now < history.not_before:
            return False
        if now < history.skewed_since + after * 2 ** min(history.relapses, _MAX_DOUBLINGS):
            return False
        history.starts = [start for start in history.starts if now < start + _HOUR]
        if len(history.starts) >= MOVES_FOR_EACH_REPLICA * len(planned.workload.pods):
            return False
        rows = planned.moves[0].to.rows  # There are none if the move asks for a node.
        known = (self._nodes.get(nodes.names[row]) for row in rows)
        return not len(rows) or any(now >= since + after for _, since in filter(None, known))

    def last_move_helped(self, planned: WorkloadPlan) -> bool:
        history, (replicas, strain) = (
            self._histories[planned.workload.name],
            _size_and_strain(planned),
        )
        if history.before_last_move is None or history.before_last_move[0] != replicas:
            return True
        if has_helped := strain < history.before_last_move[1]:
            history.failures = 0
        return has_helped

    def start(self, planned: WorkloadPlan, now: float) -> None:
        history = self._histories[planned.workload.name]
        history.starts.append(now)
        history.last_start, history.has_moved = now, True
        history.before_last_move = _size_and_strain(planned)

    def back_off(self, name: WorkloadName, now: float) -> float:
        """Put off the workload's next move after a failure. Returns the wait in seconds."""
        history = self._histories.setdefault(name, _History())
        wait: float = FIRST_BACKOFF * 2 ** min(history.failures, _MAX_DOUBLINGS)
        history.failures += 1
        history.not_before, history.before_last_move = now + wait, None
        return wait

    def see_change(self, name: WorkloadName, now: float) -> None:
        """Something else has changed the workload, and more of that may follow."""
        history = self._histories.setdefault(name, _History())
        history.not_before = max(history.not_before, now + AFTER_A_CHANGE)

    def call_off(self, name: WorkloadName) -> None:
        """A move was undone although it had not failed, so do not judge whether it helped."""
        if history := self._histories.get(name):
            history.before_last_move = None


def _size_and_strain(planned: WorkloadPlan) -> tuple[int, _Strain]:
    unmet = [each for each in planned.before if each.is_steerable and each.excess]
    hard, every = (sum(each.strain for each in some) for some in (hard_of(unmet), unmet))
    return len(planned.workload.pods), (hard, every)


def _health(node: NodeRecord) -> object:
    return node.ready, node.cordoned, set(filter(is_blocking, node.taints))
