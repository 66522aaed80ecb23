"""Simulates an autoscaler, which adds a node for each Pending pod that a new node would take."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from itertools import groupby
from math import ceil
from typing import Generic, Protocol, TypeVar

from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.capacity_policies import CapacityPolicies
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import NewNodes, WorkloadOutcome
from webhook.reports.whatif.displacement import Displacement, PodBatch, WorkloadKey
from webhook.reports.whatif.forecast import Forecast
from webhook.reports.whatif.headcounts import Headcounts
from webhook.reports.whatif.node_sources import POOL, NodeOption, NodeSources
from webhook.reports.whatif.recovery import BatchResult
from webhook.scheduling import evaluate, simulate

# The most rounds of adding nodes. Nodes are added for the likely order first, and then for the
# worst.
_ROUNDS = 5
NO_SOURCE = "no autoscaler has a node that would take it"
UNSEEN_POLICY = "an autoscaler does not see the CapacityPolicy, and adds no node"


class Played(Protocol):
    displacement: Displacement
    forecast: Forecast
    workloads: dict[WorkloadKey, WorkloadOutcome]


P = TypeVar("P", bound=Played)


class ScaleUp(Generic[P]):
    def __init__(self, before: Headcounts, first: P, play: Callable[[ClusterView], P]) -> None:
        """`play` simulates the same disruption on a cluster with more nodes."""
        self.sources = NodeSources(before.view, first.displacement.disruption)
        self.refusals: dict[WorkloadKey, dict[str, None]] = defaultdict(dict)
        self.outcome, self._before, self._larger = first, before, before.view.fork()
        self._added: list[NodeOption] = []
        for attempt in range(_ROUNDS):
            known = len(self._added)
            if short := self._short():
                self._place(short)
                if len(self._added) == known:
                    self._add_spares(short, 2**attempt)
            if len(self._added) == known:
                break
            self.outcome = play(self._larger)

    def new_nodes(self) -> list[NewNodes]:
        counts, found = Counter(self._added), []
        for option, count in sorted(counts.items()):
            nodes = NewNodes.like_node(self.sources.node(option.like), count)
            nodes.zone = self.sources.labels(option).get(ZONE, "")
            nodes.source = f"{option.kind} {option.source}"
            found.append(nodes)
        return found

    def _short(self) -> dict[PodBatch, BatchResult]:
        """The batches that may lack a node, and that some new node could take."""
        outcome, short = self.outcome, {}
        for batch, result in outcome.forecast.results.items():
            row = outcome.workloads.get(batch.workload)
            if row and row.pending > row.already_pending and not batch.is_held:
                if result.landed or self._options(outcome.displacement.view, result.pods[0]):
                    short[batch] = result
                else:
                    self.refusals[batch.workload][NO_SOURCE] = None
        known = {batch.workload for batch in outcome.forecast.results}
        # These workloads are preempted only in a worse order.
        for key, row in outcome.workloads.items():
            if row.preempted and key not in known and (pod := self._before[key].sample):
                short[PodBatch(key, [pod.replacement()])] = BatchResult()
        return short

    def _options(self, view: ClusterView, pod: PodRecord) -> list[NodeOption]:
        """The new nodes that are in a domain which the pod's pin and constraints allow."""
        options, labels = self.sources.options_for(pod), self.sources.labels
        options = [each for each in options if labels(each).items() >= dict(pod.pin).items()]
        for check in evaluate(view, pod).skew_checks() if options else ():
            key, is_open = check.constraint.key, check.open_in_each() >= check.adds
            full = {name for name, ok in zip(check.domains.names, is_open, strict=True) if not ok}
            # Each new node has a hostname of its own.
            options = [o for o in options if labels(o).get(key) not in full or key == HOSTNAME]
        return options

    def _place(self, short: Mapping[PodBatch, BatchResult]) -> None:
        recovery = self.outcome.forecast.recovery
        view, workloads = recovery.view.fork(), {batch.workload for batch in short}
        waiting = [
            (batch.workload, [each.pod for each in result.pending])
            for batch, result in recovery.results.items()
            if result.pending and batch.workload in workloads and not batch.is_held
        ]
        cpu = sum(_cpu(pod) for _, pods in waiting for pod in pods)
        for key, pods in waiting:
            for _, alike in groupby(pods, lambda pod: pod.pin):
                left = list(alike)
                while left:
                    landings = simulate(view, left, explains=False)
                    left = [each.pod for each in landings if not each.pod.node]
                    cpu -= sum(_cpu(each.pod) for each in landings if each.pod.node)
                    if left and not self._add_for(view, key, left[0], cpu):
                        break

    def _add_for(self, view: ClusterView, key: WorkloadKey, pod: PodRecord, cpu: int) -> bool:
        """Add the smallest node that has the CPU still wanted, or else the largest."""
        if waits_for_a_policy(view, pod):
            self.refusals[key][UNSEEN_POLICY] = None
            return False
        options = self._options(view, pod)
        zones = len({self.sources.labels(each).get(ZONE) for each in self.sources.options_for(pod)})
        order = list(dict.fromkeys(each.source for each in options))

        def rank(option: NodeOption) -> tuple[int, bool, int, int]:
            size = self.sources.node(option.like).allocatable.get("cpu", 0)
            is_small = size * zones < cpu
            by_weight = order.index(option.source) if option.kind == POOL else 0
            return by_weight, is_small, -size if is_small else size, self._added.count(option)

        refusals = []
        for option in sorted(options, key=rank):
            if refusal := self.sources.refusal(option):
                refusals.append(refusal)
            elif self._would_take(view, option, pod):
                self._take(option)
                return True
        self.refusals[key] |= dict.fromkeys(refusals or [NO_SOURCE])
        return False

    def _would_take(self, view: ClusterView, option: NodeOption, pod: PodRecord) -> bool:
        """Whether a new node would take the pod. If it would, the node stays in the view."""
        name, scratch = self._next_name(option), self._larger.fork()
        self.sources.add_to(scratch, option, name)  # In this fork, the node to copy still exists.
        node, daemons = scratch.nodes.get(name), scratch.nodes.pods[scratch.nodes.row_of[name]]
        assert node
        view.add_node(node)
        for daemon in daemons:
            view.add_pod(daemon)
        if evaluate(view, pod).passing()[view.nodes.row_of[name]]:
            return True
        for daemon in daemons:
            view.remove_pod(daemon.namespace, daemon.name)
        view.remove_node(name)
        return False

    def _add_spares(self, short: Mapping[PodBatch, BatchResult], times: int) -> None:
        """Add nodes for the pods that wait only in a worse order, as an autoscaler would."""
        wanted = Counter[NodeOption]()
        for batch in short:
            pod, row = batch.pods[0], self.outcome.workloads[batch.workload]
            if row.likely_pending > row.already_pending:
                continue
            by_zone: dict[str | None, NodeOption] = {}
            for option in self.sources.options_for(pod):
                if refusal := self.sources.refusal(option):
                    self.refusals[batch.workload][refusal] = None
                else:
                    by_zone.setdefault(self.sources.labels(option).get(ZONE), option)
            is_spread = any(each.hard for each in pod.placement.constraints)
            for option in list(by_zone.values())[: None if is_spread else 1]:
                size = self.sources.node(option.like).allocatable
                share = max(n / size[name] for name, n in pod.demand.requests.items())
                gap = row.pending - row.likely_pending
                wanted[option] = max(wanted[option], ceil(gap * share * times / len(by_zone)))
        for option in wanted.elements():
            if not self.sources.refusal(option):
                self._take(option)

    def _take(self, option: NodeOption) -> None:
        self.sources.add_to(self._larger, option, self._next_name(option))
        self.sources.take(option)
        self._added.append(option)

    def _next_name(self, option: NodeOption) -> str:
        return f"{option.like}+{len(self._added)}/{self.outcome.displacement.disruption.nodes[0]}"


def _cpu(pod: PodRecord) -> int:
    return pod.demand.requests.get("cpu", 0)


def waits_for_a_policy(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod would have a node but for a rule that only Ballast's extender knows."""
    if not view.capacity_policies.by_name:
        return False
    stock = view.fork()
    stock.capacity_policies = CapacityPolicies()
    return bool(evaluate(stock, pod).passing().any())
