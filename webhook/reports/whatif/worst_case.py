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
from webhook.reports.whatif.batch_rules import BatchRules
from webhook.reports.whatif.competitors import CompetingPods
from webhook.reports.whatif.displacement import PodBatch, WorkloadKey, batched
from webhook.reports.whatif.guarantee import Guarantee
from webhook.reports.whatif.recovery import BatchResult
from webhook.reports.whatif.sure_room import Assumptions, SureRoom
from webhook.scheduling.preemption import outranks_any


@dataclass(slots=True)
class Risk:
    pending: int = 0
    preempted: int = 0
    depends_on_order: bool = False


class _GuaranteeSummary(NamedTuple):
    """The parts of a batch's Guarantee that are needed later."""

    sure: int
    is_exact: bool
    counted_batches: Set[PodBatch] = frozenset()
    affinity_targets: Set[PodBatch] = frozenset()
    beside_targets: int = 0


def worst_case(
    view: ClusterView, results: Mapping[PodBatch, BatchResult]
) -> dict[WorkloadKey, Risk]:
    """Each workload's risk. `results` are the likely order's, and `view` is from before it."""
    rules_by_batch = {batch: BatchRules(view, batch) for batch in results}
    for batch, result in results.items():
        rules_by_batch[batch].follow(result)
    victims: dict[WorkloadKey, PodBatch] = {}
    while True:  # A victim's replacement competes too, and may preempt in its turn.
        evicted = {batch: BatchRules(view, batch) for batch in victims.values()}
        competitors = CompetingPods(view, rules_by_batch | evicted)
        with competitors.arriving():
            bounds = Bounds(competitors, evicted.keys())
            bounds.judge_each()
            found = bounds.victims()
        more = {k: b for k, b in found.items() if k not in victims or _is_larger(b, victims[k])}
        if not more:
            return bounds.risks()
        victims |= more


def _is_larger(one: PodBatch, other: PodBatch) -> bool:
    return len(one.pods) > len(other.pods)


class Bounds:
    def __init__(self, competitors: CompetingPods, evicted: Set[PodBatch] = frozenset()) -> None:
        """Make it inside `competitors.arriving()`, and call `judge_each` there too."""
        self._view, self._competitors, self._evicted = competitors.view, competitors, evicted
        self._rules_by_batch, self._room = (
            competitors.rules_by_batch,
            SureRoom(competitors.view, competitors),
        )
        self._preemptors: list[PodBatch] = []
        self._summaries: dict[PodBatch, _GuaranteeSummary] = {}

    def judge_each(self, *, only_while_independent: bool = False) -> bool:
        """Returns False if it has stopped early, at a batch whose count depends on the order."""
        for batch, rules in self._rules_by_batch.items():
            summary = self._summaries[batch] = self._judge(rules)
            is_short = max(summary.sure, summary.beside_targets) < rules.size
            if only_while_independent and is_short and not self.is_independent(batch):
                return False
        return True

    def sure(self, batch: PodBatch) -> int:
        """How many of a batch's pods get a node in every order."""
        verdict = self._summaries[batch]
        has_a_target = not verdict.affinity_targets or any(
            self._lands_first(each) for each in verdict.affinity_targets
        )
        return max(verdict.sure, verdict.beside_targets * has_a_target)

    def is_independent(self, batch: PodBatch) -> bool:
        """Whether a batch ends the same in every order, as it would with the cluster to itself."""
        verdict = self._summaries[batch]
        return verdict.is_exact and not verdict.counted_batches and batch not in self._preemptors

    @property
    def may_preempt(self) -> bool:
        return bool(self._preemptors)

    def risks(self) -> dict[WorkloadKey, Risk]:
        risks: dict[WorkloadKey, Risk] = {}
        for batch, batch_rules in self._rules_by_batch.items():
            risk, size = risks.setdefault(batch.workload, Risk()), batch_rules.size
            placed, is_exact = self._placed(batch)
            risk.pending += size - placed
            if batch in self._evicted:
                risk.preempted += size
                risk.depends_on_order = True
            elif placed < size and (not is_exact or batch_rules.may_land_early()):
                risk.depends_on_order = True
        return risks

    def _guarantee(self, batch: PodBatch, assumptions: Assumptions) -> Guarantee:
        return Guarantee(self._rules_by_batch[batch], self._competitors, self._room, assumptions)

    def _judge(self, batch_rules: BatchRules) -> _GuaranteeSummary:
        batch, size, result = batch_rules.batch, batch_rules.size, batch_rules.result
        pod = batch.pods[0]
        if batch in self._evicted and not _is_replaced_anywhere(pod):
            return _GuaranteeSummary(0, False)
        if batch_rules.is_shut_out and not result.found_no_room:
            return _GuaranteeSummary(0, True)
        guarantee = self._guarantee(batch, Assumptions())
        is_exact, sure = guarantee.is_exact, guarantee.pods
        if sure < size and not guarantee.is_roomy and outranks_any(self._view.nodes, pod):
            self._preemptors.append(batch)
            guarantee = self._guarantee(batch, Assumptions(preempting=True))
            is_exact = guarantee.is_exact and not pod.placement.affinity
            sure = max(sure, guarantee.pods)
        related = guarantee.counted_batches, guarantee.affinity_targets, guarantee.beside_targets
        is_hopeless = not (
            self._competitors.most[self._competitors.index[batch]] or guarantee.counted_batches
        )
        return _GuaranteeSummary(
            sure, (is_exact and batch not in self._evicted) or is_hopeless, *related
        )

    def _placed(self, batch: PodBatch) -> tuple[int, bool]:
        """How many pods get a node for certain, and whether no order would place more."""
        verdict, landed = self._summaries[batch], len(self._rules_by_batch[batch].result.landed)
        if verdict.is_exact and all(
            self._summaries[each].is_exact for each in verdict.counted_batches
        ):
            return landed, True
        sure = self.sure(batch)
        return (sure if batch in self._evicted else min(sure, landed)), False

    def _lands_first(self, batch: PodBatch) -> bool:
        verdict = self._summaries[batch]
        return not (verdict.affinity_targets or batch.is_held) and verdict.sure > 0

    def victims(self) -> dict[WorkloadKey, PodBatch]:
        """For each workload, as many pods as preemption could take from it."""
        preemptors = [each for each in self._preemptors if self._evictions(each, ())]
        if not preemptors:
            return {}
        nodes = self._view.nodes
        reach: Mask = np.any([self._competitors.reach(each) for each in preemptors], axis=0)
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
        own = tuple(each for each in self._rules_by_batch if {each.workload} == workloads)
        preemptions = {each: self._evictions(each, own) for each in preemptors}
        victim_counts: dict[tuple[Demand, int], int] = {}
        found, taken = dict[WorkloadKey, PodBatch](), Counter[WorkloadKey]()
        for batch in candidates:
            pod = batch.pods[0]
            if (key := (pod.demand, pod.placement.priority)) not in victim_counts:
                victim_counts[key] = sum(
                    n * self._victims_of(by, pod) for by, n in preemptions.items()
                )
            if more := batch.pods[: max(0, victim_counts[key] - taken[batch.workload])]:
                found.setdefault(batch.workload, PodBatch(batch.workload)).pods += more
                taken[batch.workload] += len(more)
        return found

    def _evictions(self, batch: PodBatch, spared: tuple[PodBatch, ...]) -> int:
        """How many of a batch's pods may have to preempt."""
        is_known = self._summaries[batch].is_exact
        most = len(self._rules_by_batch[batch].result.landed) if is_known else len(batch.pods)
        others = tuple(each for each in spared if each is not batch)
        return max(0, most - self._guarantee(batch, Assumptions(spared=others)).pods) if most else 0

    def _victims_of(self, batch: PodBatch, victim: PodRecord) -> int:
        """How many pods like this one a single preemption could evict."""
        pod = batch.pods[0]
        if pod.placement.priority <= victim.placement.priority:
            return 0
        scarce = self._competitors.scarce_for(batch)
        freed = victim.demand.requests
        return max((-(-n // freed[name]) for name, n in scarce.items() if name in freed), default=1)


def _is_replaced_anywhere(pod: PodRecord) -> bool:
    """Whether a victim's replacement can be judged: its eviction must change no rule for it."""
    placement = pod.placement
    has_rules = placement.affinity or any(each.hard for each in placement.constraints)
    return not (has_rules or pod.identity.owner is None or pod.identity.belongs_to_node)
