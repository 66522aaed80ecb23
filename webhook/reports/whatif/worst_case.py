"""The most pods of each workload that any order of scheduling could leave Pending."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from webhook.api.requests import Demand
from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.displacement import (
    Displacement,
    PodBatch,
    WorkloadKey,
    batched,
    belongs_to_node,
)
from webhook.reports.whatif.guarantee import Guarantee
from webhook.reports.whatif.recovery import BatchResult, Recovery, fork_for
from webhook.reports.whatif.rivals import Rivals
from webhook.reports.whatif.sure_room import SureRoom, Terms
from webhook.scheduling import evaluate
from webhook.scheduling.preemption import outranks_any


@dataclass(slots=True)
class Risk:
    pending: int = 0
    preempted: int = 0
    depends_on_order: bool = False


class _Assurance(NamedTuple):
    """What is kept of a batch's Guarantee."""

    sure: int
    is_exact: bool
    kin: frozenset[PodBatch] = frozenset()
    leaders: frozenset[PodBatch] = frozenset()
    beside_leaders: int = 0


def worst_case(displacement: Displacement, recovery: Recovery) -> dict[WorkloadKey, Risk]:
    results = {batch: recovery.results[batch] for batch in displacement.batches}
    if not results:
        return {}
    victims: dict[WorkloadKey, PodBatch] = {}
    while True:  # A victim's replacement competes too, and may preempt in its turn.
        view = fork_for(displacement.view, recovery.settings)
        evicted = {batch: BatchResult() for batch in victims.values()}
        bounds = _Bounds(view, results | evicted, set(evicted))
        found = bounds.victims()
        more = {k: b for k, b in found.items() if k not in victims or _is_larger(b, victims[k])}
        if not more:
            return bounds.risks()
        victims |= more


def _is_larger(one: PodBatch, other: PodBatch) -> bool:
    return len(one.pods) > len(other.pods)


class _Bounds:
    def __init__(
        self, view: ClusterView, results: Mapping[PodBatch, BatchResult], evicted: set[PodBatch]
    ):
        self._view, self._results, self._evicted = view, results, evicted
        self._rivals = Rivals(view, results)
        self._room = SureRoom(view, self._rivals)
        self._assured: dict[PodBatch, _Assurance] = {}
        self._preemptors: list[PodBatch] = []
        for batch in results:
            self._judge(batch)

    def risks(self) -> dict[WorkloadKey, Risk]:
        risks: dict[WorkloadKey, Risk] = {}
        for batch, result in self._results.items():
            risk, size = risks.setdefault(batch.workload, Risk()), len(batch.pods)
            placed, is_exact = self._placed(batch)
            risk.pending += size - placed
            if batch in self._evicted:
                risk.preempted += size
                risk.depends_on_order = True
            elif placed < size and (not is_exact or self._may_land_early(batch, result)):
                risk.depends_on_order = True
        return risks

    def _guarantee(self, batch: PodBatch, terms: Terms) -> Guarantee:
        return Guarantee(batch, self._results[batch], self._rivals, self._room, terms)

    def _judge(self, batch: PodBatch) -> None:
        pod, size, result = batch.pods[0], len(batch.pods), self._results[batch]
        if batch in self._evicted and not _is_replaced_anywhere(pod):
            self._assured[batch] = _Assurance(0, False)
            return
        guarantee = self._guarantee(batch, Terms())
        is_exact, sure = guarantee.is_exact, 0
        if not guarantee.is_roomy and outranks_any(self._view.nodes, pod) and guarantee.pods < size:
            self._preemptors.append(batch)
            sure, guarantee = guarantee.pods, self._guarantee(batch, Terms(preempting=True))
            # A pod that has to preempt gets no pin, so a domain that is down may hold it back.
            needs_a_pin = result.is_pinned and guarantee.pods < len(result.landed)
            is_exact = guarantee.is_exact and not (pod.placement.affinity or needs_a_pin)
        is_exact = is_exact and batch not in self._evicted
        if not (is_exact and not guarantee.kin):
            sure = max(sure, guarantee.pods)
        is_hopeless = not (result.landed or self._rivals.most(batch) or guarantee.kin)
        related = frozenset(guarantee.kin), frozenset(guarantee.leaders)
        self._assured[batch] = _Assurance(
            sure, is_exact or is_hopeless, *related, guarantee.beside_leaders
        )

    def _placed(self, batch: PodBatch) -> tuple[int, bool]:
        """How many get a node for sure, and whether no order would place more."""
        verdict, landed = self._assured[batch], len(self._results[batch].landed)
        if verdict.is_exact and all(self._assured[each].is_exact for each in verdict.kin):
            return landed, True
        is_led = not verdict.leaders or any(self._lands_first(each) for each in verdict.leaders)
        sure = max(verdict.sure, verdict.beside_leaders * is_led)
        return (sure if batch in self._evicted else min(sure, landed)), False

    def _lands_first(self, batch: PodBatch) -> bool:
        verdict = self._assured[batch]
        return not (verdict.leaders or batch.is_held) and self._placed(batch)[0] > 0

    def _may_land_early(self, batch: PodBatch, result: BatchResult) -> bool:
        """Pods leave one by one. Until the last has, its domain does not hold the minimum at 0."""
        if not batch.came_from or result.is_pinned:
            return False
        is_rescued = len(batch.pods) > len(batch.came_from) and result.decision is not None
        evaluation, row_of = evaluate(self._view, batch.pods[0]), self._view.nodes.row_of
        old = [row_of[name] for name in batch.came_from if name in row_of]
        if not old:
            return False
        for check in evaluation.skew_checks():
            homes = np.bincount(check.domains.of_row[old], minlength=len(check.counts) + 1)[:-1]
            early = check.counts + homes
            if not homes.any():
                continue
            if is_rescued and check.minimum(early) > check.minimum(check.counts):
                return True  # It was Pending already, and may be pinned before any has left.
            early[np.argmax(early * (homes > 0))] -= 1
            if check.minimum(early) > check.minimum(check.counts):
                usable = self._rivals.reach(batch) & (evaluation.slots() > 0)
                if (check._replace(counts=early).allows() & usable).any():
                    return True
        return False

    def victims(self) -> dict[WorkloadKey, PodBatch]:
        """For each workload, as many pods as preemption could take from it."""
        preemptors = [each for each in self._preemptors if self._evictions(each, ())]
        if not preemptors:
            return {}
        nodes = self._view.nodes
        reach: Mask = np.any([self._rivals.reach(each) for each in preemptors], axis=0)
        highest = max(each.pods[0].placement.priority for each in preemptors)
        exposed = (
            pod
            for row in np.flatnonzero(reach)
            for pod in nodes.pods[row]
            if pod.placement.priority < highest and not pod.terminating
        )
        candidates = batched(self._view, exposed)
        # If one workload has every victim, it loses as many whether its own replacements get in
        # first and are evicted, or never get in.
        workloads = {each.workload for each in candidates}
        own = tuple(each for each in self._results if {each.workload} == workloads)
        preemptions = {each: self._evictions(each, own) for each in preemptors}
        tolls: dict[tuple[Demand, int], int] = {}
        found, taken = dict[WorkloadKey, PodBatch](), Counter[WorkloadKey]()
        for batch in candidates:
            pod = batch.pods[0]
            if (key := (pod.demand, pod.placement.priority)) not in tolls:
                tolls[key] = sum(n * self._victims_of(by, pod) for by, n in preemptions.items())
            if more := batch.pods[: max(0, tolls[key] - taken[batch.workload])]:
                found.setdefault(batch.workload, PodBatch(batch.workload)).pods += more
                taken[batch.workload] += len(more)
        return found

    def _evictions(self, batch: PodBatch, spared: tuple[PodBatch, ...]) -> int:
        """How many of a batch's pods may have to preempt."""
        is_known = self._assured[batch].is_exact
        most = len(self._results[batch].landed) if is_known else len(batch.pods)
        others = tuple(each for each in spared if each is not batch)
        return max(0, most - self._guarantee(batch, Terms(spared=others)).pods) if most else 0

    def _victims_of(self, batch: PodBatch, victim: PodRecord) -> int:
        """How many pods like this one a single preemption could evict."""
        pod = batch.pods[0]
        if pod.placement.priority <= victim.placement.priority:
            return 0
        scarce = self._rivals.scarce_for(batch)
        freed = victim.demand.requests
        return max((-(-n // freed[name]) for name, n in scarce.items() if name in freed), default=1)


def _is_replaced_anywhere(pod: PodRecord) -> bool:
    """A victim's replacement is judged only if its own eviction changes no rule for it."""
    placement = pod.placement
    has_rules = placement.affinity or any(each.hard for each in placement.constraints)
    return not (has_rules or pod.identity.owner is None or belongs_to_node(pod))
