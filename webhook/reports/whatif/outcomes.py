"""Plays one disruption to its end, and counts what becomes of each workload."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from webhook.api.settings import Settings
from webhook.cluster.budgets import budgets_covering
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import LossTotals, WorkloadOutcome
from webhook.reports.whatif.displacement import (
    Displacement,
    LostPods,
    PodBatch,
    WorkloadKey,
    belongs_to_node,
    workload_of,
)
from webhook.reports.whatif.recovery import BatchResult, Recovery
from webhook.reports.whatif.worst_case import Risk, worst_case
from webhook.scheduling import Landing, evaluate

CROWDED = "others may take its room"
PREEMPTED = "preempted by pods of higher priority"


@dataclass(slots=True)
class Headcount:
    pods: int = 0
    ready: int = 0
    unbound: int = 0


class Headcounts:
    """Each workload's pods before the disruption, counted a namespace at a time."""

    def __init__(self, view: ClusterView) -> None:
        self.view = view
        self._namespaces: dict[str, dict[WorkloadKey, Headcount]] = {}

    def __getitem__(self, key: WorkloadKey) -> Headcount:
        if (counts := self._namespaces.get(key[0])) is None:
            counts = self._namespaces[key[0]] = self._count(key[0])
        return counts[key]

    def _count(self, namespace: str) -> dict[WorkloadKey, Headcount]:
        counts: dict[WorkloadKey, Headcount] = defaultdict(Headcount)
        by_identity: dict[PodIdentity, Headcount] = {}
        for pod in self.view.pods.in_namespace(namespace):
            if pod.terminating or pod.identity.released:
                continue
            if (count := by_identity.get(pod.identity)) is None:
                count = counts[workload_of(self.view, pod)]
                if pod.identity.owner and not pod.identity.mirror:
                    by_identity[pod.identity] = count
            count.pods += 1
            # A pod still reads as Ready for a while after its node has been deleted.
            count.ready += pod.ready and self.view.nodes.get(pod.node) is not None
            count.unbound += not pod.node
        return counts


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
        advance: Callable[[float], None] = lambda _: None,
        *,
        explains: bool = True,
    ) -> None:
        """Without `explains`, the rules that refuse a pod are left out of its reasons."""
        self.displacement, self._before, self._explains = displacement, before, explains
        self.recovery = Recovery(
            displacement.view, displacement.batches, settings, advance, explains=explains
        )
        risks = worst_case(displacement, self.recovery)
        self._accounts: dict[WorkloadKey, _Account] = defaultdict(_Account)
        for batch, result in self.recovery.results.items():
            self._accounts[batch.workload].results.append((batch, result))
        for pod in self.recovery.victims:
            self._accounts[workload_of(displacement.view, pod)].victims.append(pod)

        keys = dict.fromkeys([*displacement.losses, *self._accounts, *risks])
        rows = (self._row(key, risks.get(key) or Risk()) for key in keys)
        affected = (row for row in rows if row.lost or row.preempted or not row.recovers)
        self.workloads = {row.key: row for row in sorted(affected, key=_worst_first)}

    @property
    def totals(self) -> LossTotals:
        rows = self.workloads.values()
        return LossTotals(
            lost=sum(row.lost for row in rows),
            pending=sum(row.pending for row in rows),
            likely_pending=sum(row.likely_pending for row in rows),
            down=sum(row.goes_down for row in rows),
            not_recovering=sum(not row.recovers for row in rows),
        )

    def results_of(self, key: WorkloadKey) -> list[tuple[PodBatch, BatchResult]]:
        return self._accounts[key].results

    def recovers(self, key: WorkloadKey) -> bool:
        return key not in self.workloads or self.workloads[key].recovers

    def _row(self, key: WorkloadKey, risk: Risk) -> WorkloadOutcome:
        displacement, account = self.displacement, self._accounts[key]
        loss, before = displacement.losses.get(key) or LostPods(), self._before[key]
        refused = [each for _, result in account.results for each in result.pending]
        stranded = sum(
            pod.identity.owner is None or belongs_to_node(pod) for pod in account.victims
        )
        likely, worst = len(refused) + stranded, max(len(refused) + stranded, risk.pending)
        created = sum(len(batch.came_from) for batch, _ in account.results if not batch.is_held)
        reasons = [str(hold) for hold in loss.holds]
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
            recovers=worst + waiting <= before.unbound and not loss.holds,
            depends_on_order=risk.depends_on_order or worst > likely or bool(account.victims),
            reasons=reasons,
        )

    def _reasons(self, refused: list[Landing]) -> Iterable[str]:
        """The rules that refuse the nodes which the pod could otherwise use."""
        view = self.displacement.view
        for landing in {id(each.why_not): each for each in refused}.values():
            pod, reasons = landing.pod, list(landing.why_not)
            fixed = {each.reason for each in evaluate(view, pod).fixed_obstacles()}
            if view.nodes.present.sum() == len(self.displacement.disruption.nodes):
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
        """Under OrderedReady, a StatefulSet creates no pod after one that is Pending."""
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
        is_one_line = len(account.results) == 1  # Its pods are alike, so the first ones land.
        return max(behind, worst if is_one_line or worst == likely else len(ordinals)), behind

    def _is_outage(self, pods: list[PodRecord]) -> bool:
        """Whether to lose all of these at once is to lose a service. A budget paces a drain."""
        pod, view = pods[0], self.displacement.view
        if belongs_to_node(pod) or (pod.identity.owner and pod.identity.owner.kind == "Job"):
            return False
        budgets = budgets_covering(view.budgets, pod.identity)
        is_paced = any(each.disruptions_allowed < len(pods) for each in budgets)
        return not (self.displacement.disruption.is_drain and is_paced)


def _worst_first(row: WorkloadOutcome) -> tuple[object, ...]:
    short = row.pending - row.already_pending + row.unreplaced
    return not row.goes_down, row.recovers, -short, -row.lost, row.key
