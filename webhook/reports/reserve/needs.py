"""Which pods need room after one loss, and which could not follow however much room there were."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from webhook.api.selectors import HOSTNAME
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.reserve.shapes import Shapes
from webhook.reports.reserve.trials import Trials
from webhook.reports.whatif.displacement import Hold, LostPods, PodBatch, WorkloadKey
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.new_nodes import with_nodes
from webhook.reports.whatif.outcomes import CROWDED, Outcome
from webhook.reports.whatif.recovery import BatchResult
from webhook.scheduling import skew

_AMPLE = 64  # A node with this many times its size has room for whatever comes.
_TOO_LARGE = "no node in another domain is large enough"
_ORDER = "its rules keep it out in some orders of scheduling"
FOLLOWS_LATER = "room is kept for it"


class Need(NamedTuple):
    """Room for some pods that are alike."""

    pod: PodRecord
    pods: int
    domains: tuple[str, ...]  # Each of the pods may go to any of these domains.
    is_padding: bool = False  # The pods stand for more room beside real ones, and not for nodes.


class Stranded(NamedTuple):
    """The pods of a protected workload that no room would bring back."""

    pods: int
    reason: str


@dataclass
class LossNeeds:
    loss: Disruption
    needs: list[Need] = field(default_factory=list)
    stranded: dict[WorkloadKey, Stranded] = field(default_factory=dict)
    # The pods that stay Pending with any amount of room, and so count as no shortfall.
    excused: Counter[WorkloadKey] = field(default_factory=Counter)
    rivals: set[WorkloadKey] = field(default_factory=set)  # Unprotected, and yet given room.
    cpu: Counter[WorkloadKey] = field(default_factory=Counter)  # What each workload needs.
    # Some pods come back only once the cloud has deleted the lost Nodes, and then take room too.
    has_latecomers: bool = False

    @property
    def forms(self) -> list[Disruption]:
        """The loss as it is, and with its Nodes deleted if that brings more pods back."""
        return [self.loss, *[self.loss._replace(is_deleted=True)] * self.has_latecomers]

    @property
    def domain(self) -> str:
        return self.loss.name.partition("=")[2]


def needs_after(loss: Disruption, trials: Trials, shapes: Shapes) -> LossNeeds:
    """What-if plays the loss with ample room, so that only a rule can leave a pod Pending."""
    found = _needs(loss, trials, shapes, trials.protected.keys())
    found.has_latecomers &= bool(found.needs) and not loss.is_deleted
    if found.has_latecomers:
        later = _needs(found.forms[-1], trials, shapes, trials.protected.keys() & found.cpu.keys())
        found.excused |= later.excused
        found.stranded = later.stranded | found.stranded
        found.rivals |= later.rivals
        if later.cpu.total() >= found.cpu.total():
            found.needs, found.cpu = later.needs, later.cpu
    return found


def needs_own_node(pod: PodRecord) -> bool:
    """Whether a node may refuse the pod for what it runs, however large the node is."""
    placement = pod.placement
    is_spread = any(each.hard and each.key == HOSTNAME for each in placement.constraints)
    return is_spread or bool(
        placement.anti_affinity or placement.host_ports or placement.device_claims
    )


def level(
    loads: Mapping[str, float], room: Mapping[str, int], pods: int, size: float = 1
) -> Counter[str]:
    """Give each pod to the domain with the least load, of those that still have room."""
    added = Counter[str]()
    queue = sorted((loads[domain], domain) for domain in room if room[domain] > 0)
    while queue and pods:
        load, domain = heapq.heappop(queue)
        added[domain] += 1
        pods -= 1
        if added[domain] < room[domain]:
            heapq.heappush(queue, (load + size, domain))
    return added


def _needs(loss: Disruption, trials: Trials, shapes: Shapes, kept: Set[WorkloadKey]) -> LossNeeds:
    """The needs of the `kept` workloads, and of the workloads that could take their room."""
    found, lacking = _with_ample_room(trials.view, loss, trials, shapes, kept)
    if lacking:
        found, _ = _with_ample_room(with_nodes(trials.view, lacking), loss, trials, shapes, kept)
    return found


def _with_ample_room(
    view: ClusterView, loss: Disruption, trials: Trials, shapes: Shapes, kept: Set[WorkloadKey]
) -> tuple[LossNeeds, Counter[str]]:
    """The needs, and the new nodes that may help pods which keep apart, by the node to copy."""
    roomy, found, lacking = view.fork(), LossNeeds(loss), Counter[str]()
    for column in roomy.nodes.allocatable.values():
        column *= _AMPLE
    merged: dict[object, Need] = {}
    with trials.play(roomy, loss, explains=True) as outcome:
        _note_stranded(found, outcome, trials)
        found.has_latecomers = _has_latecomers(outcome, found.domain, shapes)
        for batch, result in _competing(outcome, kept, shapes):
            pod, key = batch.pods[0], batch.workload
            models = {d: m for d, m in shapes.models(pod).items() if d != found.domain}
            if needs_own_node(pod) or pod.has_volumes:
                lacking |= {each.name: 2 * found.excused[key] for each in models.values()}
            if not result.landed:
                continue
            if not models:
                if key in trials.protected:
                    found.excused[key] += len(result.landed)
                    found.stranded[key] = Stranded(found.excused[key], _TOO_LARGE)
                continue
            found.cpu[key] += len(result.landed) * pod.demand.requests.get("cpu", 0)
            found.rivals |= set() if key in kept else {key}
            kind = shapes.node_rules(pod), pod.demand, pod.placement.preempts
            for domains, pods in _shares(outcome, result.landed, tuple(models)):
                equivalence_key = (
                    kind,
                    domains,
                    needs_own_node(pod) and (pod.identity, pod.placement),
                )
                before = merged[equivalence_key].pods if equivalence_key in merged else 0
                merged[equivalence_key] = Need(pod, before + pods, domains)
    found.needs = list(merged.values())
    return found, lacking


def _note_stranded(found: LossNeeds, outcome: Outcome, trials: Trials) -> None:
    for key, row in outcome.workloads.items():
        if key in trials.protected and not row.recovers:
            reason = "; ".join(_ORDER if each == CROWDED else each for each in row.reasons)
            holds = outcome.displacement.losses.get(key, LostPods()).holds
            if not (row.pending or any(hold.is_final for hold in holds)):
                reason += f", and {FOLLOWS_LATER}"
            found.stranded[key] = Stranded(max(row.pending, row.unreplaced), reason)
            found.excused[key] = row.pending


def _has_latecomers(outcome: Outcome, domain: str, shapes: Shapes) -> bool:
    """Whether some pods wait until the lost Nodes are deleted.

    Until then, those Nodes hold a hard constraint's minimum at 0, and their pods count in a quota.
    """
    lost = outcome.displacement.losses.values()
    if any(Hold.TOLERATES in each.holds or Hold.QUOTA in each.holds for each in lost):
        return True
    results = outcome.forecast.results.items()
    waiting = (batch.pods[0] for batch, result in results if result.pending)
    spread = (pod for pod in waiting if any(each.hard for each in pod.placement.constraints))
    return any(shapes.models(pod).keys() - {domain} for pod in spread)


def _competing(
    outcome: Outcome, kept: Set[WorkloadKey], shapes: Shapes
) -> Iterator[tuple[PodBatch, BatchResult]]:
    """The protected pods, and any others that could take their room and would not give it back."""
    results, rules = outcome.forecast.results, {}
    for batch, result in results.items():
        if batch.workload in kept and result.landed:
            pod = batch.pods[0]
            rules[shapes.node_rules(pod), pod.placement.priority, pod.placement.preempts] = pod
    # On each node, the highest priority that every protected pod which may come there evicts.
    evicted = np.full(shapes.size, np.inf)
    for (_, priority, preempts), pod in rules.items():
        reach = shapes.reach(pod)
        evicted[reach] = np.minimum(evicted[reach], priority - 1 if preempts else -np.inf)
    for batch, result in results.items():
        pod = batch.pods[0]
        if batch.workload in kept or (evicted[shapes.reach(pod)] < pod.placement.priority).any():
            yield batch, result


def _shares(
    outcome: Outcome, pods: list[PodRecord], domains: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], int]]:
    """How many of a batch's pods must go to each domain, and how many have a choice."""
    view, key, pod = outcome.displacement.view, outcome.displacement.disruption.key, pods[0]
    hard = [each for each in pod.placement.constraints if each.hard and each.key == key]
    pins = Counter(dict(each.pin).get(key, "") for each in pods if each.pin)
    if view.spread_policies.by_name and pins.total() == len(pods) and pins.keys() <= set(domains):
        yield from (((domain,), count) for domain, count in pins.items())
        return
    if not hard or key == HOSTNAME:
        yield domains, len(pods)
        return
    check = skew.check_of(view, pod.replacement(), hard[0])
    counts = Counter(dict(zip(check.domains.names, check.counts.tolist(), strict=True)))
    added = level(counts, dict.fromkeys(domains, len(pods)), len(pods))
    top = max(counts[domain] + count for domain, count in added.items())
    tied = tuple(domain for domain in domains if counts[domain] < top)
    last = [domain for domain in added if counts[domain] + added[domain] == top]
    if len(last) < len(tied):
        added -= Counter(last)
        yield tied, len(last)
    yield from (((domain,), count) for domain, count in added.items())
