"""Places the replacements in one likely order: by priority, and then the largest first.

Each goes the way of a real pod: `spread.decide` may pin it, `scheduling.simulate` finds it a node,
and with none it may preempt.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from webhook.api.selectors import HOSTNAME
from webhook.api.settings import Settings
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.fallbacks import Fallback
from webhook.cluster.pod_record import PodRecord, Wait
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.view import ClusterView
from webhook.reports.whatif import pins
from webhook.reports.whatif.displacement import PodBatch, batched, belongs_to_node
from webhook.scheduling import Landing, evaluate, simulate, skew
from webhook.scheduling.limits import limits_on
from webhook.scheduling.pod_affinity import matching_all
from webhook.scheduling.preemption import outranks_any
from webhook.scheduling.simulation import is_indifferent, preempt, simulate_alike
from webhook.spread.decisions import Decision, Pin, Reason
from webhook.spread.scope import is_rescuable


@dataclass(slots=True)
class BatchResult:
    """What became of one batch."""

    landed: list[PodRecord] = field(default_factory=list)
    pending: list[Landing] = field(default_factory=list)
    decision: Decision | None = None  # For its first pod, if Ballast was asked.

    @property
    def is_pinned(self) -> bool:
        return self.decision is not None and bool(self.decision.labels)

    @property
    def found_no_room(self) -> bool:
        """Then it got no pin. Ahead of the others it might have, and so have got past maxSkew."""
        return self.decision is not None and self.decision.reason is Reason.NO_ROOM


def fork_for(view: ClusterView, settings: Settings | None) -> ClusterView:
    """With no settings there is no Ballast, and so no policy and no placeholder."""
    fork = view.fork()
    if settings is None:
        fork.spread_policies, fork.capacity_policies = SpreadPolicies(), CapacityPolicies()
        fork.placeholders.clear()
    return fork


class Recovery:
    def __init__(
        self,
        view: ClusterView,
        batches: list[PodBatch],
        settings: Settings | None,
        advance: Callable[[float], None],
        *,
        explains: bool,
    ) -> None:
        """`advance` is told each share of the work that gets done."""
        self.view, self.settings = fork_for(view, settings), settings
        self._explains = explains
        self.results: dict[PodBatch, BatchResult] = {}
        self.victims: list[PodRecord] = []
        self._company_then: dict[PodBatch, list[int]] = {}  # When it was last refused.
        for is_held in (False, True):
            queue = [batch for batch in batches if batch.is_held is is_held]
            self._settle(queue, lambda: advance(1 / len(batches)))

    def _settle(self, queue: list[PodBatch], tick: Callable[[], None]) -> None:
        """Go on until nothing moves: one pod's landing may be what another has waited for."""
        while queue:
            known = len(self.victims)
            for _, peers in groupby(sorted(queue, key=_rank), _size):
                for batch in self._place_together(peers, tick):
                    self._try(batch)
                    tick()
            evicted = (pod for pod in self.victims[known:] if pod.identity.owner)
            queue = batched(self.view, (pod for pod in evicted if not belongs_to_node(pod)))
            queue += filter(self._may_fit_now, self.results)
            tick = _nothing

    def _may_fit_now(self, batch: PodBatch) -> bool:
        is_waiting = bool(self.results[batch].pending)
        return is_waiting and self._company(batch.pods[0]) != self._company_then[batch]

    def _company(self, pod: PodRecord) -> list[int]:
        """How many bound pods each of its constraints counts, and how many it could run beside."""
        view, placement = self.view, pod.placement
        rows = [skew.tally_of(view, pod, c)[0].on_row for c in placement.constraints if c.hard]
        if placement.affinity:
            rows.append(view.pods.whereabouts(matching_all(view, placement.affinity)).on_row)
        return [sum(each.values()) for each in rows]

    def _place_together(
        self, batches: Iterable[PodBatch], tick: Callable[[], None]
    ) -> list[PodBatch]:
        """Most pods mind no other, so that those of many workloads can be placed in one go.

        Returns the batches that are left to try.
        """
        view, left, taken = self.view, [], 0
        alike: dict[tuple[object, ...], list[tuple[PodBatch, PodRecord]]] = {}
        for batch in batches:
            pod = batch.pods[0]
            is_new = not (batch in self.results or batch.is_admitted or batch.is_held)
            keys = {each.key for each in pod.placement.constraints if each.hard}
            can_be_pinned = keys - {HOSTNAME} if self.settings else ()
            if is_new and is_indifferent(evaluate(view, pod), can_be_pinned):
                decision = pins.first_decision(view, pod, self.settings)
                is_free = keys <= dict(decision.labels if decision else ()).keys()
                if is_free and (admitted := pins.at_once(batch.pods, decision, taken)):
                    self.results[batch] = BatchResult(decision=decision)
                    self._note_pin(decision)
                    taken += len(admitted)
                    likeness = pod.demand, pod.placement.rules, limits_on(view, pod)
                    for each in admitted:
                        alike.setdefault((likeness, each.pin), []).append((batch, each))
                    tick()
                    continue
            left.append(batch)

        refused: dict[PodBatch, list[PodRecord]] = {}
        for _, members in sorted(alike.items(), key=lambda each: not each[0][1]):
            landings = simulate_alike(view, [pod for _, pod in members], explains=False)
            for (batch, _), (pod, *_) in zip(members, landings, strict=True):
                landed = self.results[batch].landed
                (landed if pod.node else refused.setdefault(batch, [])).append(pod)
        for batch, pods in refused.items():
            self._schedule(pods, self.results[batch])
            self._company_then[batch] = self._company(batch.pods[0])
        return left

    def _try(self, batch: PodBatch) -> None:
        if result := self.results.get(batch):
            pods = [each.pod for each in result.pending]
        else:
            result = self.results[batch] = BatchResult()
            for pod in batch.pods if batch.is_held else ():
                self.view.remove_pod(pod.namespace, pod.name)  # A namesake that is terminating.
            pods = batch.pods if batch.is_admitted else self._admit(batch.pods, result)
        self._schedule(pods, result)
        while stranded := self._fall_back(result):
            kept = [each.pod for each in result.pending if not each.pod.pin]
            self._schedule(self._admit(stranded, result) + kept, result)
        if result.pending:
            self._company_then[batch] = self._company(batch.pods[0])

    def _admit(self, pods: list[PodRecord], result: BatchResult) -> list[PodRecord]:
        first = pins.first_decision(self.view, pods[0], self.settings)
        result.decision = result.decision or first
        if (admitted := pins.at_once(pods, first)) is None:
            assert first
            assert self.settings
            admitted = pins.one_by_one(self.view, pods, first, self.settings)
        self._note_pin(first)
        return sorted(admitted, key=lambda pod: (not pod.pin, pod.pin))

    def _note_pin(self, decision: Decision | None) -> None:
        if decision and decision.labels:
            self.view.reservations.latest_pins.append(decision.labels)

    def _schedule(self, pods: list[PodRecord], result: BatchResult) -> None:
        view, result.pending = self.view, []
        may_preempt = outranks_any(view.nodes, pods[0])
        for landing in self._simulate(pods):
            if landing.pod.node:
                result.landed.append(landing.pod)
            elif may_preempt and (made_room := self._preempt(landing.pod)):
                result.landed.append(made_room)
            else:
                result.pending.append(landing)
                may_preempt = may_preempt and bool(landing.pod.pin)  # Nor could the next.
        for landing in result.pending:
            if landing.pod.pin:  # It holds its place in the counts, but no room.
                view.add_pod(replace(landing.pod, wait=_REFUSED))

    def _simulate(self, pods: list[PodRecord]) -> list[Landing]:
        """A StatefulSet's pods differ, and go singly. But after one fails, so would the rest."""
        landings: list[Landing] = []
        for _, alike in groupby(pods, lambda pod: (pod.identity, pod.pin, pod.claims)):
            group, last = list(alike), landings[-1] if landings else None
            if last and not last.pod.node and last.pod.pin == group[0].pin:
                for pod in group:
                    self.view.remove_pod(pod.namespace, pod.name)
                    landings.append(last._replace(pod=pod))
            else:
                landings += simulate(self.view, group, explains=self._explains)
        return landings

    def _preempt(self, pod: PodRecord) -> PodRecord | None:
        """The last victims may have left room enough."""
        if self.victims and (landed := simulate(self.view, [pod])[0].pod).node:
            return landed
        bound, victims = preempt(self.view, pod) or (None, [])
        self.victims += (each for each in victims if not each.terminating)
        return bound

    def _fall_back(self, result: BatchResult) -> list[PodRecord]:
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


def _size(batch: PodBatch) -> tuple[int, int, int]:
    pod = batch.pods[0]
    requests = pod.demand.requests
    return -pod.placement.priority, -requests.get("cpu", 0), -requests.get("memory", 0)


def _rank(batch: PodBatch) -> tuple[object, ...]:
    return _size(batch), batch.workload, batch.pods[0].name
