"""Places the replacements in one likely order: by priority, and then the largest first.

Each goes the way of a real pod: `spread.decide` may pin it, `scheduling.simulate` finds it a node,
and with none it may preempt.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.fallbacks import Fallback
from webhook.cluster.pod_record import PodRecord, Wait
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.displacement import Batch, batched, belongs_to_node
from webhook.scheduling import Landing, simulate
from webhook.scheduling.preemption import outranks_any
from webhook.scheduling.simulation import preempt
from webhook.spread import decide
from webhook.spread.decisions import Decision, Pin
from webhook.spread.scope import is_rescuable


@dataclass(slots=True)
class Result:
    """What became of one batch."""

    landed: list[PodRecord] = field(default_factory=list)
    pending: list[Landing] = field(default_factory=list)
    decision: Decision | None = None  # For its first pod, if Ballast was asked.


def fork_for(view: ClusterView, settings: Settings | None) -> ClusterView:
    """With no settings there is no Ballast, and so no policy."""
    fork = view.fork()
    if settings is None:
        fork.spread_policies, fork.capacity_policies = SpreadPolicies(), CapacityPolicies()
    return fork


class Recovery:
    def __init__(
        self,
        view: ClusterView,
        batches: list[Batch],
        settings: Settings | None,
        advance: Callable[[float], None],
    ) -> None:
        """`advance` is told each share of the work that gets done."""
        self.view, self.settings = fork_for(view, settings), settings
        self.results: dict[Batch, Result] = {}
        self.victims: list[PodRecord] = []
        self._steps = count()
        self._tried_at: dict[Batch, int] = {}
        self._landed_at: dict[str, int] = {}  # By namespace.
        for is_held in (False, True):
            queue = [batch for batch in batches if batch.is_held is is_held]
            self._settle(queue, lambda: advance(1 / len(batches)))

    def _settle(self, queue: list[Batch], tick: Callable[[], None]) -> None:
        """Go on until nothing moves: one pod's landing may be what another has waited for."""
        while queue:
            known = len(self.victims)
            for batch in sorted(queue, key=_rank):
                self._try(batch)
                tick()
            evicted = (pod for pod in self.victims[known:] if pod.identity.owner)
            queue = batched(self.view, (pod for pod in evicted if not belongs_to_node(pod)))
            queue += filter(self._may_fit_now, self.results)
            tick = _nothing

    def _may_fit_now(self, batch: Batch) -> bool:
        if not self.results[batch].pending:
            return False
        pod, tried_at = batch.pods[0], self._tried_at[batch]
        if pod.placement.affinity:
            return max(self._landed_at.values(), default=-1) > tried_at
        has_skew = any(each.hard for each in pod.placement.constraints)
        return has_skew and self._landed_at.get(pod.namespace, -1) > tried_at

    def _try(self, batch: Batch) -> None:
        if result := self.results.get(batch):
            pods = [each.pod for each in result.pending]
        else:
            result = self.results[batch] = Result()
            pods = batch.pods if batch.is_admitted else self._admit(batch.pods, result)
        before = len(result.landed)
        self._schedule(pods, result)
        while stranded := self._fall_back(result):
            kept = [each.pod for each in result.pending if not each.pod.pin]
            self._schedule(self._admit(stranded, result) + kept, result)
        self._tried_at[batch] = step = next(self._steps)
        if len(result.landed) > before:
            self._landed_at[pods[0].namespace] = step

    def _admit(self, pods: list[PodRecord], result: Result) -> list[PodRecord]:
        """A controller creates its pods at once, so each pin is made before any pod is bound."""
        view, settings = self.view, self.settings
        if not (
            settings and settings.namespaces.matches(view.namespaces[pods[0].namespace].labels)
        ):
            return pods
        admitted: list[PodRecord] = []
        for index, pod in enumerate(pods):
            view.remove_pod(pod.namespace, pod.name)
            decision = decide(view, pod, settings)
            result.decision = result.decision or decision
            if not decision.rules:
                return admitted + pods[index:]
            admitted.append(
                replace(pod, uid=f"new/{pod.namespace}/{pod.name}", pin=decision.labels)
            )
            if index + 1 < len(pods):
                view.add_pod(admitted[-1])
        return sorted(admitted, key=lambda pod: (not pod.pin, pod.pin))

    def _schedule(self, pods: list[PodRecord], result: Result) -> None:
        view, result.pending = self.view, []
        may_preempt = outranks_any(view.nodes, pods[0])
        for landing in simulate(view, pods):
            if landing.pod.node:
                result.landed.append(landing.pod)
            elif may_preempt and (made_room := self._preempt(landing.pod)):
                result.landed.append(made_room)
            else:
                result.pending.append(landing)
        for landing in result.pending:
            if landing.pod.pin:  # It holds its place in the counts, but no room.
                view.add_pod(replace(landing.pod, wait=_REFUSED))

    def _preempt(self, pod: PodRecord) -> PodRecord | None:
        """The last victims may have left room enough."""
        if self.victims and (landed := simulate(self.view, [pod])[0].pod).node:
            return landed
        bound, victims = preempt(self.view, pod) or (None, [])
        self.victims += (each for each in victims if not each.terminating)
        return bound

    def _fall_back(self, result: Result) -> list[PodRecord]:
        """The pods that rescue replaces once a policy's fallbackAfter has run out."""
        decision, view = result.decision, self.view
        stranded = [each.pod for each in result.pending if each.pod.pin]
        if not (stranded and self.settings and isinstance(decision, Pin)):
            return []
        keys = {rule.key for rule in decision.rules if rule.fallback_after is not None}
        lesson = view.fallbacks.of(stranded[0]) or Fallback()
        given_up = {label for pod in stranded for label in pod.pin if label[0] in keys}
        if given_up <= lesson.given_up or not is_rescuable(stranded[0], self.settings):
            return []
        lesson = lesson._replace(given_up=lesson.given_up | given_up)
        view.fallbacks.keep(stranded[0], lesson, view.clock())
        for pod in stranded:
            view.remove_pod(pod.namespace, pod.name)
        return [pod.replacement() for pod in stranded]


_REFUSED = Wait(created=0.0, unschedulable_since=0.0)


def _nothing() -> None:
    """Later rounds are short, and are not reported."""


def _rank(batch: Batch) -> tuple[object, ...]:
    pod = batch.pods[0]
    requests = pod.demand.requests
    size = requests.get("cpu", 0), requests.get("memory", 0)
    return -pod.placement.priority, -size[0], -size[1], batch.workload, pod.name
