"""The most pods of each workload that any order of scheduling could leave Pending."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from webhook.api.requests import Demand
from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.displacement import PodBatch, WorkloadKey, batched
from webhook.reports.whatif.guarantee import Guarantee
from webhook.reports.whatif.prospects import Prospect
from webhook.reports.whatif.recovery import BatchResult
from webhook.reports.whatif.rivals import Rivals
from webhook.reports.whatif.sure_room import SureRoom, Terms
from webhook.scheduling.preemption import outranks_any


@dataclass(slots=True)
class Risk:
    pending: int = 0
    preempted: int = 0
    depends_on_order: bool = False


class _Assurance(NamedTuple):
    """The parts of a batch's Guarantee that are needed later."""

    sure: int
    is_exact: bool
    kin: Set[PodBatch] = frozenset()
    leaders: Set[PodBatch] = frozenset()
    beside_leaders: int = 0


def worst_case(
    view: ClusterView, results: Mapping[PodBatch, BatchResult]
) -> dict[WorkloadKey, Risk]:
    """Each workload's risk. `results` are the likely order's, and `view` is from before it."""
    prospects = {batch: Prospect(view, batch) for batch in results}
    for batch, result in results.items():
        prospects[batch].follow(result)
    victims: dict[WorkloadKey, PodBatch] = {}
    while True:  # A victim's replacement competes too, and may preempt in its turn.
        evicted = {batch: Prospect(view, batch) for batch in victims.values()}
        rivals = Rivals(view, prospects | evicted)
        with rivals.arriving():
            bounds = Bounds(rivals, evicted.keys())
            found = bounds.victims()
        more = {k: b for k, b in found.items() if k not in victims or _is_larger(b, victims[k])}
        if not more:
            return bounds.risks()
        victims |= more


def _is_larger(one: PodBatch, other: PodBatch) -> bool:
    return len(one.pods) > len(other.pods)


class Bounds:
    def __init__(self, rivals: Rivals, evicted: Set[PodBatch] = frozenset()) -> None:
        """Call this inside `competitors.arriving()`."""
        self._view, self._rivals, self._evicted = rivals.view, rivals, evicted
        self._prospects, self._room = rivals.prospects, SureRoom(rivals.view, rivals)
        self._preemptors: list[PodBatch] = []
        self._assured = {batch: self._judge(each) for batch, each in self._prospects.items()}

    def sure(self, batch: PodBatch) -> int:
        """How many of a batch's pods get a node in every order."""
        verdict = self._assured[batch]
        is_led = not verdict.leaders or any(self._lands_first(each) for each in verdict.leaders)
        return max(verdict.sure, verdict.beside_leaders * is_led)

    def is_independent(self, batch: PodBatch) -> bool:
        """Whether a batch ends the same in every order, as it would with the cluster to itself."""
        verdict = self._assured[batch]
        return verdict.is_exact and not verdict.kin and batch not in self._preemptors

    @property
    def may_preempt(self) -> bool:
        return bool(self._preemptors)

    def risks(self) -> dict[WorkloadKey, Risk]:
        risks: dict[WorkloadKey, Risk] = {}
        for batch, prospect in self._prospects.items():
            risk, size = risks.setdefault(batch.workload, Risk()), prospect.size
            placed, is_exact = self._placed(batch)
            risk.pending += size - placed
            if batch in self._evicted:
                risk.preempted += size
                risk.depends_on_order = True
            elif placed < size and (not is_exact or prospect.may_land_early()):
                risk.depends_on_order = True
        return risks

    def _guarantee(self, batch: PodBatch, terms: Terms) -> Guarantee:
        return Guarantee(self._prospects[batch], self._rivals, self._room, terms)

    def _judge(self, prospect: Prospect) -> _Assurance:
        batch, size, result = prospect.batch, prospect.size, prospect.result
        pod = batch.pods[0]
        if batch in self._evicted and not _is_replaced_anywhere(pod):
            return _Assurance(0, False)
        if prospect.is_shut_out and not result.found_no_room:
            return _Assurance(0, True)
        guarantee = self._guarantee(batch, Terms())
        is_exact, sure = guarantee.is_exact, guarantee.pods
        if sure < size and not guarantee.is_roomy and outranks_any(self._view.nodes, pod):
            self._preemptors.append(batch)
            guarantee = self._guarantee(batch, Terms(preempting=True))
            is_exact = guarantee.is_exact and not pod.placement.affinity
            sure = max(sure, guarantee.pods)
        related = guarantee.kin, guarantee.leaders, guarantee.beside_leaders
        is_hopeless = not (self._rivals.most[self._rivals.index[batch]] or guarantee.kin)
        return _Assurance(sure, (is_exact and batch not in self._evicted) or is_hopeless, *related)

    def _placed(self, batch: PodBatch) -> tuple[int, bool]:
        """How many pods get a node for certain, and whether no order would place more."""
        verdict, landed = self._assured[batch], len(self._prospects[batch].result.landed)
        if verdict.is_exact and all(self._assured[each].is_exact for each in verdict.kin):
            return landed, True
        sure = self.sure(batch)
        return (sure if batch in self._evicted else min(sure, landed)), False

    def _lands_first(self, batch: PodBatch) -> bool:
        verdict = self._assured[batch]
        return not (verdict.leaders or batch.is_held) and verdict.sure > 0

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
        # If all the victims belong to one workload, its own replacements do not count as
        # competitors. It loses as many pods whether they land first and are evicted, or never land.
        workloads = {each.workload for each in candidates}
        own = tuple(each for each in self._prospects if {each.workload} == workloads)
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
        most = len(self._prospects[batch].result.landed) if is_known else len(batch.pods)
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
    """Whether a victim's replacement can be judged: its eviction must change no rule for it."""
    placement = pod.placement
    has_rules = placement.affinity or any(each.hard for each in placement.constraints)
    return not (has_rules or pod.identity.owner is None or pod.identity.belongs_to_node)
