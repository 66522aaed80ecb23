"""Places the replacements in one likely order: by priority, and then the largest first.

Each replacement takes the steps of a real pod. `spread.decide` may pin it, and
`scheduling.simulate` finds it a node. If there is no node, the pod may preempt.
"""

from collections.abc import Container
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.pod_record import PodRecord, Wait
from webhook.cluster.rescue_histories import RescueHistory
from webhook.cluster.spread_policies import SpreadPolicies
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.displacement import PodBatch, batched
from webhook.scheduling import Landing, simulate, skew
from webhook.scheduling.pod_affinity import matching_all
from webhook.scheduling.preemption import outranks_any
from webhook.scheduling.simulation import preempt
from webhook.spread import decide
from webhook.spread.decisions import Decision, Pin, Reason
from webhook.spread.scope import is_rescuable, is_served

REFUSED = Wait(created=0.0, unschedulable_since=0.0)


@dataclass(slots=True)
class BatchResult:
    """What became of one batch."""

    # They have nodes if the order was simulated.
    landed: list[PodRecord] = field(default_factory=list)
    pending: list[Landing] = field(default_factory=list)
    decision: Decision | None = None  # The first pod's decision, if Ballast was asked.

    @property
    def pods(self) -> list[PodRecord]:
        return [*self.landed, *(each.pod for each in self.pending)]

    @property
    def is_pinned(self) -> bool:
        return self.decision is not None and bool(self.decision.labels)

    @property
    def found_no_room(self) -> bool:
        """Whether the batch got no pin for lack of room.

        Ahead of the other batches it might have got a pin, and so have got past maxSkew.
        """
        return self.decision is not None and self.decision.reason is Reason.NO_ROOM


def as_seen_by(view: ClusterView, settings: Settings | None) -> ClusterView:
    """The view with no policies if there is no Ballast, and otherwise the same view."""
    if settings or not (view.spread_policies.by_name or view.capacity_policies.by_name):
        return view
    fork = view.fork()
    fork.spread_policies, fork.capacity_policies = SpreadPolicies(), CapacityPolicies()
    return fork


def ask_ballast(view: ClusterView, pod: PodRecord, settings: Settings | None) -> Decision | None:
    """Ballast's decision for a pod, or None if the API server would not call Ballast."""
    if settings and is_served(view, pod, settings):
        return decide(view, pod, settings)
    return None


def admit(
    view: ClusterView, pods: list[PodRecord], first: Decision | None, settings: Settings | None
) -> list[PodRecord]:
    """The pods with Ballast's pins, given the `first` pod's decision. The view is left as it was.

    A controller creates its pods at once, so every pod is decided before any is bound.
    """
    if not (first and first.rules and settings):
        return pods
    admitted = [_steered(pods[0], first)]
    for pod in pods[1:]:
        view.pods.add_reservation(uid_for(admitted[-1]), admitted[-1])
        view.pods.held_resources.count(admitted[-1], None, +1)
        admitted.append(_steered(pod, decide(view, pod, settings)))
    for pod in admitted[:-1]:
        view.pods.remove_reservation(uid_for(pod), pod)
        view.pods.held_resources.count(pod, None, -1)
    return admitted


def uid_for(pod: PodRecord) -> str:
    """A uid for a pod that exists only on a fork."""
    return f"new/{pod.namespace}/{pod.name}"


def _steered(pod: PodRecord, decision: Decision) -> PodRecord:
    return replace(pod, uid=uid_for(pod), pin=decision.labels, preferred=decision.preferred)


class Recovery:
    def __init__(
        self,
        fork: ClusterView,
        batches: list[PodBatch],
        settings: Settings | None,
        *,
        explains: bool,
        unsteered: Container[PodBatch] = (),
    ) -> None:
        """Simulate the batches on `fork`, which is changed.

        Ballast is not asked about the `unsteered` batches, which run with or without it.
        """
        self.view, self.settings = fork, settings
        self._explains, self._unsteered = explains, unsteered
        self.results: dict[PodBatch, BatchResult] = {}
        self.victims: list[PodRecord] = []
        self._neighbours_then: dict[PodBatch, list[int]] = {}  # As of each batch's last refusal.
        for is_held in (False, True):
            self._settle([batch for batch in batches if batch.is_held is is_held])

    def _settle(self, queue: list[PodBatch]) -> None:
        """Keep trying until nothing moves, since one pod may wait for another to land."""
        while queue:
            known = len(self.victims)
            for batch in sorted(queue, key=_rank):
                self._try(batch)
            evicted = (pod for pod in self.victims[known:] if pod.identity.owner)
            queue = batched(self.view, (pod for pod in evicted if not pod.identity.belongs_to_node))
            queue += filter(self._may_fit_now, self.results)

    def _may_fit_now(self, batch: PodBatch) -> bool:
        is_waiting = bool(self.results[batch].pending)
        return is_waiting and self._neighbour_counts(batch.pods[0]) != self._neighbours_then[batch]

    def _neighbour_counts(self, pod: PodRecord) -> list[int]:
        """How many bound pods each of a pod's hard constraints counts, and its affinity matches."""
        view, placement = self.view, pod.placement
        rows = [skew.tally_of(view, pod, c)[0].on_row for c in placement.constraints if c.hard]
        if placement.affinity:
            rows.append(view.pods.locations(matching_all(view, placement.affinity)).on_row)
        return [sum(each.values()) for each in rows]

    def _try(self, batch: PodBatch) -> None:
        if result := self.results.get(batch):
            pods = [each.pod for each in result.pending]
        else:
            result = self.results[batch] = BatchResult()
            for pod in batch.pods if batch.is_held else ():
                # The terminating pod of the same name.
                self.view.remove_pod(pod.namespace, pod.name)
            is_left_alone = batch.is_admitted or batch in self._unsteered
            pods = batch.pods if is_left_alone else self._admit(batch.pods, result)
        self._schedule(pods, result)
        while stranded := self._fall_back(result):
            kept = [each.pod for each in result.pending if not each.pod.pin]
            self._schedule(self._admit(stranded, result) + kept, result)
        if result.pending:
            self._neighbours_then[batch] = self._neighbour_counts(batch.pods[0])

    def _admit(self, pods: list[PodRecord], result: BatchResult) -> list[PodRecord]:
        first = ask_ballast(self.view, pods[0], self.settings)
        admitted = admit(self.view, pods, first, self.settings)
        result.decision = result.decision or first
        if first and first.labels:
            self.view.reservations.latest_pins.append(first.labels)
        return sorted(admitted, key=lambda pod: (not pod.pin, pod.pin))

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
                # If an unpinned pod could not preempt, the next cannot either.
                may_preempt = may_preempt and bool(landing.pod.pin)
        for landing in result.pending:
            if landing.pod.pin:  # A pinned pod keeps its place in the counts, but holds no room.
                view.add_pod(replace(landing.pod, wait=REFUSED))

    def _simulate(self, pods: list[PodRecord]) -> list[Landing]:
        """Place the pods. A StatefulSet's go one by one, but once one fails the rest do too."""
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
        """Preempt for a pod, unless earlier victims have left it enough room."""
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
        rescue_history = view.rescue_histories.of(stranded[0]) or RescueHistory()
        given_up = {label for pod in stranded for label in pod.pin if label[0] in keys}
        if given_up <= rescue_history.given_up or not is_rescuable(stranded[0], self.settings):
            return []
        rescue_history = rescue_history._replace(given_up=rescue_history.given_up | given_up)
        view.rescue_histories.keep(stranded[0], rescue_history, view.clock())
        for pod in stranded:
            view.remove_pod(pod.namespace, pod.name)
        return [pod.replacement() for pod in stranded]


def _rank(batch: PodBatch) -> tuple[object, ...]:
    pod = batch.pods[0]
    size = (-pod.demand.requests.get(each, 0) for each in ("cpu", "memory"))
    return -pod.placement.priority, *size, batch.workload, pod.name
