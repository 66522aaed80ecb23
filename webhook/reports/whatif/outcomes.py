"""Simulates one disruption to its end, and counts what becomes of each workload."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.autoscalers import AutoscalerTable
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import LossTotals, RecoveryKind, WorkloadOutcome
from webhook.reports.whatif.displacement import (
    Displacement,
    LostPods,
    PodBatch,
    WorkloadKey,
    workload_of,
)
from webhook.reports.whatif.forecast import Forecast
from webhook.reports.whatif.headcounts import Headcounts as Headcounts
from webhook.reports.whatif.recovery import BatchResult, Recovery
from webhook.reports.whatif.requirements import Requirements, SurvivalRequirement
from webhook.reports.whatif.scale_up import ScaleUp
from webhook.reports.whatif.surges import Surges
from webhook.reports.whatif.worst_case import Risk
from webhook.scheduling import Landing, evaluate

CROWDED = "others may take its room"
PREEMPTED = "preempted by pods of higher priority"


@dataclass(slots=True)
class _Account:
    results: list[tuple[PodBatch, BatchResult]] = field(default_factory=list)
    victims: list[PodRecord] = field(default_factory=list)


class Outcome:
    def __init__(
        self,
        displacement: Displacement,
        before: Headcounts,
        settings: Settings | None,
        *,
        explains: bool = True,
        plays: bool = True,
    ) -> None:
        """Without `explains`, the rules that refuse a pod are left out of its reasons."""
        self.displacement, self._before, self._explains = displacement, before, explains
        self._requirements = Requirements(before)
        is_drain, view = displacement.disruption.is_drain, displacement.view
        self.holds_evictions = is_drain and settings is not None and settings.holds_evictions
        self._surges = Surges(before.view, displacement, settings or DEFAULTS)
        if self.holds_evictions:
            view = self._surges.as_admission_sees(view)
        self.forecast = Forecast(
            view, displacement.batches, settings, explains=explains, plays=plays
        )
        risks = self.forecast.risks
        self._accounts: dict[WorkloadKey, _Account] = defaultdict(_Account)
        for batch, result in self.forecast.results.items():
            self._accounts[batch.workload].results.append((batch, result))
        for pod in self.forecast.victims:
            self._accounts[workload_of(displacement.view, pod)].victims.append(pod)

        keys = dict.fromkeys([*displacement.losses, *self._accounts, *risks])
        rows = (self._row(key, risks.get(key) or Risk()) for key in keys)
        affected = (row for row in rows if row.lost or row.preempted or not row.recovers)
        self.workloads = {row.key: row for row in affected}
        self.scale_up: ScaleUp[Outcome] | None = None
        is_short = any(row.pending > row.already_pending for row in self.workloads.values())
        if is_short and before.view.autoscalers.is_present:
            self._ask_autoscalers(settings)
        if self.holds_evictions or (is_drain and explains):
            for key in displacement.losses:
                self._count_on_surges(self.workloads[key])
        self.workloads = {r.key: r for r in sorted(self.workloads.values(), key=_worst_first)}

    @property
    def recovery(self) -> Recovery:
        return self.forecast.recovery

    @property
    def totals(self) -> LossTotals:
        return totals_of(self.workloads.values())

    def results_of(self, key: WorkloadKey) -> list[tuple[PodBatch, BatchResult]]:
        return self._accounts[key].results

    def recovers(self, key: WorkloadKey) -> bool:
        return key not in self.workloads or self.workloads[key].recovers

    def passes(self, key: WorkloadKey) -> bool:
        return key not in self.workloads or self.workloads[key].passes

    def could_surge(self, key: WorkloadKey) -> bool:
        """Whether a drain's replacements for this workload could all start before their pods go."""
        row = self.workloads[key]
        return not (row.stranded or row.unreplaced) and self._surges.is_possible(key)

    def _count_on_surges(self, row: WorkloadOutcome) -> None:
        key = row.key
        kept = min(self._surges.pods_kept(key), self._before[key].ready) - row.preempted
        has_gap = row.kept_serving < kept
        if not self.holds_evictions:
            row.surge_would_help = has_gap and self.could_surge(key)
            return
        ready = (pod.identity for pod in self.displacement.lost_by(key) if pod.ready)
        is_blocked = any(
            not b.disruptions_allowed for e in ready for b in self._before.budgets_of(e)
        )
        row.surges = (has_gap or is_blocked) and self.could_surge(key)
        if row.surges and has_gap:
            row.kept_serving, row.goes_down = kept, False
            recovers = row.recovery is not RecoveryKind.NONE
            row.misses = _misses(self._requirements.of(key), kept, recovers)
            row.passes = not row.misses

    def _ask_autoscalers(self, settings: Settings | None) -> None:
        def play(larger: ClusterView) -> Outcome:
            view = larger.fork()
            view.autoscalers = AutoscalerTable(view.clock)
            displacement = Displacement(view, self.displacement.disruption)
            return Outcome(displacement, Headcounts(view), settings, explains=False)

        scale_up = ScaleUp(self._before, self, play)
        for key, row in self.workloads.items():
            if row.recovers:
                continue
            if scale_up.outcome.recovers(key):
                self.scale_up, row.recovery = scale_up, RecoveryKind.NEW_NODES
                row.misses = _misses(self._requirements.of(key), row.kept_serving, recovers=True)
                row.passes = not row.misses
                row.recovery_seconds = self.displacement.seconds_to_replace(key)
            else:
                row.reasons += scale_up.refusals[key]

    def _row(self, key: WorkloadKey, risk: Risk) -> WorkloadOutcome:
        displacement, account = self.displacement, self._accounts[key]
        loss, before = displacement.losses.get(key) or LostPods(), self._before[key]
        refused = [each for _, result in account.results for each in result.pending]
        stranded = sum(
            pod.identity.owner is None or pod.identity.belongs_to_node for pod in account.victims
        )
        likely, worst = len(refused) + stranded, max(len(refused) + stranded, risk.pending)
        created = sum(len(batch.came_from) for batch, _ in account.results if not batch.is_held)
        reasons = [str(hold) for hold in loss.holds]
        refusals = map(displacement.view.inadmissible.of, loss.pods) if loss.holds else ()
        reasons += dict.fromkeys(each.cause for each in refusals if each)
        reasons += dict.fromkeys(self._reasons(refused)) if self._explains else ()
        if (behind := self._held_in_line(account, worst, likely)) > (worst, likely):
            worst, likely = behind
            reasons.append("waits for an earlier ordinal")
        if preempted := max(risk.preempted, len(account.victims)):
            reasons.append(PREEMPTED)
        elif worst > likely:
            reasons.append(CROWDED)
        waiting = displacement.left_waiting[key]
        serving = before.ready - sum(pod.ready for pod in loss.pods)
        recovers = worst + waiting <= before.unbound and not loss.holds
        requirement, kept = self._requirements.of(key), self._kept_serving(key, preempted)
        misses = _misses(requirement, kept, recovers)
        namespace, kind, name = key
        return WorkloadOutcome(
            namespace=namespace,
            kind=kind,
            name=name,
            replicas=before.pods,
            lost=len(loss.pods),
            serving=serving,
            replaced=max(0, created - max(0, worst + waiting - before.unbound)),
            pending=worst + waiting,
            likely_pending=likely + waiting,
            already_pending=before.unbound,
            unreplaced=loss.holds.total(),
            preempted=preempted,
            goes_down=before.ready > 0 and not serving and self._is_outage(loss.pods),
            recovers=recovers,
            recovery=RecoveryKind.TODAYS_NODES if recovers else RecoveryKind.NONE,
            depends_on_order=risk.depends_on_order or worst > likely or bool(account.victims),
            reasons=reasons,
            requirement=requirement.name,
            must_serve=requirement.must_serve,
            must_recover=requirement.must_recover,
            kept_serving=kept,
            misses=misses,
            passes=not misses,
            recovery_seconds=displacement.seconds_to_replace(key) if recovers else None,
        )

    def _kept_serving(self, key: WorkloadKey, preempted: int) -> int:
        """The fewest pods that keep serving. If none is Ready today, bound pods count instead."""
        before, lost = self._before[key], self.displacement.lost_by(key)
        if not before.ready:
            return max(0, before.pods - before.unbound - len(lost) - preempted)
        return max(0, before.ready - self._down_at_once(lost) - preempted)

    def _down_at_once(self, lost: list[PodRecord]) -> int:
        """How many Ready pods go together. A budget paces a drain, and not an outage."""
        displacement, ready = self.displacement, [pod for pod in lost if pod.ready]
        if not displacement.disruption.is_drain:
            return len(ready)
        guarded = Counter(next(iter(self._before.budgets_of(pod.identity)), None) for pod in ready)
        return sum(min(n, by.disruptions_allowed) if by else n for by, n in guarded.items())

    def _reasons(self, refused: list[Landing]) -> Iterable[str]:
        """The rules that refuse the nodes which the pod could otherwise use."""
        view = self.displacement.view
        for landing in {id(each.why_not): each for each in refused}.values():
            pod, reasons = landing.pod, list(landing.why_not)
            fixed = {each.reason for each in evaluate(view, pod).fixed_obstacles()}
            if self._before.view.nodes.present.sum() == len(self.displacement.disruption.nodes):
                yield "no node is left"
                continue
            within = "".join(f" in {value}" for _, value in pod.pin)
            if contested := [each + within for each in reasons if each not in fixed]:
                yield from contested
            elif not pod.pin:
                yield reasons[-1]
            elif (unpinned := evaluate(view, pod.replacement())).eligible().any():
                yield f"no usable node{within}"
            else:
                yield list(unpinned.why_not())[-1]

    def _held_in_line(self, account: _Account, worst: int, likely: int) -> tuple[int, int]:
        """The worst and the likely Pending counts, with the pods that wait for an earlier ordinal.

        Under OrderedReady, a StatefulSet creates no pod after one that is Pending.
        """
        if not (worst and account.results):
            return worst, likely
        sample = account.results[0][0].pods[0]
        controller = self.displacement.view.controllers.get(sample.namespace, sample.identity.owner)
        if not (controller and controller.in_order):
            return worst, likely
        ordinals = [pod.ordinal or 0 for batch, _ in account.results for pod in batch.pods]
        refused = [
            each.pod.ordinal or 0 for _, result in account.results for each in result.pending
        ]
        behind = sum(each >= min(refused) for each in ordinals) if refused else 0
        is_one_line = len(account.results) == 1  # The pods are alike, so the first ones land.
        return max(behind, worst if is_one_line or worst == likely else len(ordinals)), behind

    def _is_outage(self, pods: list[PodRecord]) -> bool:
        """Whether losing these pods takes a service down.

        A budget may pace a drain so it is not.
        """
        pod = pods[0]
        if pod.identity.belongs_to_node or (
            pod.identity.owner and pod.identity.owner.kind == "Job"
        ):
            return False
        return self._down_at_once(pods) == sum(each.ready for each in pods)


def totals_of(rows: Collection[WorkloadOutcome]) -> LossTotals:
    return LossTotals(
        lost=sum(row.lost for row in rows),
        pending=sum(row.pending for row in rows),
        likely_pending=sum(row.likely_pending for row in rows),
        down=sum(row.goes_down for row in rows),
        not_recovering=sum(not row.recovers for row in rows),
        needing_nodes=sum(row.recovery is RecoveryKind.NEW_NODES for row in rows),
        failing=sum(not row.passes for row in rows),
    )


def _misses(requirement: SurvivalRequirement, kept: int, recovers: bool) -> list[str]:
    misses = [requirement.error] if requirement.error else []
    if kept < requirement.must_serve:
        misses.append(f"keeps {kept} serving and needs {requirement.must_serve}")
    if requirement.must_recover and not recovers:
        misses.append("does not recover")
    return misses


def _worst_first(row: WorkloadOutcome) -> tuple[object, ...]:
    short = row.pending - row.already_pending + row.unreplaced
    return row.passes, not row.goes_down, row.recovers, -short, -row.lost, row.key
