"""The pods that compete for room, as columns: what each batch asks for and where it may land."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Placement
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import Arrival
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.crowding import Floats
from webhook.reports.whatif.displacement import PodBatch
from webhook.reports.whatif.recovery import BatchResult
from webhook.scheduling import Evaluation, evaluate, pod_affinity, skew
from webhook.scheduling.filling import fill
from webhook.scheduling.preemption import outranks_any
from webhook.scheduling.resources import Bound, BoundKind
from webhook.scheduling.verdicts import Allowance

# The scheduler prefers emptier nodes, so many pods that are free to choose do not all pick one
# zone. They may stray from their share by this many times the root of their number: four standard
# deviations of a coin toss. Between two zones, up to 16 may all go one way.
_STRAY = 2.0


class Rivals:
    def __init__(self, view: ClusterView, results: Mapping[PodBatch, BatchResult]) -> None:
        """One pod of each batch is added to the view, for the rules between pods to find."""
        self.view, self.batches, self._results = view, list(results), results
        self.index = {batch: index for index, batch in enumerate(self.batches)}
        self._pods = pods = [batch.pods[0] for batch in self.batches]
        self.priority = np.array([pod.placement.priority for pod in pods], np.int64)
        self.may_preempt = np.array([outranks_any(view.nodes, pod) for pod in pods])
        self._has_preferences = np.array([bool(pod.placement.preferences) for pod in pods])
        self._most = np.array([self._most_of(*each) for each in results.items()], np.float64)

        reaches: dict[object, int] = {}
        self._reaches: list[Mask] = []
        self._reach_of = np.zeros(len(pods), np.int64)
        for index, pod in enumerate(pods):
            evaluation = evaluate(view, pod)
            key = evaluation.pod.placement.rules, evaluation.storage
            if key not in reaches:
                reaches[key] = len(self._reaches)
                self._reaches.append(evaluation.eligible())
            self._reach_of[index] = reaches[key]

        landings = [
            (index, view.nodes.row_of[pod.node])
            for index, result in enumerate(results.values())
            for pod in result.landed
        ]
        self._landed_batch, self._landed_row = np.array(landings, np.int64).reshape(-1, 2).T
        self._asked: dict[tuple[bool, str], Counts] = {}
        self._scarce: dict[PodBatch, dict[str, int]] = {}
        self._leeways: dict[str, Floats] = {}
        self._choices: dict[str, Counts] = {}
        self._domain_loads: dict[tuple[str, int], Floats] = {}

        self._by_likeness: dict[tuple[PodIdentity, Placement], set[PodBatch]] = {}
        self._places: dict[tuple[str, int], Counts] = {}
        for index, (batch, pod) in enumerate(zip(self.batches, pods, strict=True)):
            self._by_likeness.setdefault((pod.identity, pod.placement), set()).add(batch)
            name = f"rival/{index}"
            view.add_pod(replace(pod.replacement(), name=name, uid=name))

    def arriving_as(self, arrivals: Iterable[Arrival]) -> set[PodBatch]:
        found = (self._by_likeness.get((each.identity, each.placement), ()) for each in arrivals)
        return {batch for batches in found for batch in batches}

    def arriving_like(self, pods: Iterable[PodRecord]) -> set[PodBatch]:
        return self.arriving_as(Arrival(pod.identity, pod.placement, ()) for pod in pods)

    def places_taken(self, allowance: Allowance, batch: PodBatch) -> int:
        """How many of a batch's places the others could take, of something that is counted."""
        if (key := (allowance.reason, allowance.need)) not in self._places:
            each = np.zeros(len(self.batches), np.int64)
            for arrival, units in allowance.rivals.items():
                alike = [self.index[other] for other in self.arriving_as([arrival])]
                each[alike] = -(-units // (max(1, len(alike)) * allowance.need))
            self._places[key] = each * self._most.astype(np.int64)
        return int(self._places[key].sum() - self._places[key][self.index[batch]])

    def followed_by(self, pod: PodRecord) -> set[PodBatch]:
        group = pod_affinity.matching_all(self.view, pod.placement.affinity)
        return self.arriving_as(self.view.pods.whereabouts(group).arriving)

    def reach(self, batch: PodBatch) -> Mask:
        """The nodes that a batch could use if they were empty. Never write to it."""
        return self._reaches[int(self._reach_of[self.index[batch]])]

    def most(self, batch: PodBatch) -> int:
        return int(self._most[self.index[batch]])

    def asked(self, bound: Bound) -> Counts:
        """What one pod of each batch takes of a bound's resource."""
        is_limit, resource = key = bound.rule is BoundKind.LIMIT_RATIO, bound.resource
        if key not in self._asked:
            amounts = (p.demand.ceilings if is_limit else p.demand.requests for p in self._pods)
            self._asked[key] = np.array([min(a.get(resource, 0), 1 << 54) for a in amounts])
        return self._asked[key]

    def scarce_for(self, batch: PodBatch) -> dict[str, int]:
        """Those of a batch's requests that some node in its reach could come to lack."""
        if batch not in self._scarce:
            reach, bounds = self.reach(batch), evaluate(self.view, batch.pods[0]).bounds()
            self._scarce[batch] = {
                each.resource: each.need
                for each in bounds
                if (each.left[reach] < self._most @ self.asked(each)).any()
            }
        return self._scarce[batch]

    def on(self, rows: Counts, keys: Collection[str]) -> Floats:
        """How many pods of each batch may land on these nodes, which share a value of each key."""
        pods: Floats = self._most * self._per_batch([mask[rows].any() for mask in self._reaches])
        for key in keys:
            domain = key, int(self.view.nodes.label(key).codes[rows[0]])
            if domain not in self._domain_loads:
                self._domain_loads[domain] = self._in_domain(*domain)
            pods = np.minimum(pods, self._domain_loads[domain])
        return pods

    def _in_domain(self, key: str, code: int) -> Floats:
        codes, most = self.view.nodes.label(key).codes, self._most
        size = len(most)
        there = np.bincount(self._landed_batch[codes[self._landed_row] == code], None, size)
        unplaced = np.maximum(most - np.bincount(self._landed_batch, None, size), 0)
        ceiling = np.minimum(most, there + unplaced + self._leeway(key))
        share = np.maximum(there, most / np.where(self._has_preferences, 1, self._domains(key)))
        # A few large pods among many small ones stray as far as a few pods do.
        sizes = self._sizes * (share < ceiling)
        spread = np.sqrt(most @ sizes**2) / max(most @ sizes, 1e-9)
        pods: Floats = np.minimum(ceiling, share + most * _STRAY * spread)
        return pods

    def _domains(self, key: str) -> Counts:
        """How many domains each batch has to choose from."""
        if key not in self._choices:
            codes = self.view.nodes.label(key).codes
            counts = [max(len(np.unique(codes[mask])), 1) for mask in self._reaches]
            self._choices[key] = self._per_batch(counts)
        return self._choices[key]

    def _leeway(self, key: str) -> Floats:
        """How many more pods than in the likely order a hard constraint lets into one domain."""
        if key not in self._leeways:
            found = (self._leeway_of(key, *each) for each in self._results.items())
            self._leeways[key] = np.fromiter(found, np.float64)
        return self._leeways[key]

    def _leeway_of(self, key: str, batch: PodBatch, result: BatchResult) -> float:
        pod, stats = batch.pods[0], result.decision and result.decision.stats
        constraint = next((c for c in pod.placement.constraints if c.hard and c.key == key), None)
        if constraint is None or not result.landed:
            return constraint.max_skew if constraint else np.inf
        if stats and key in dict(result.landed[0].pin):
            index = [rule.key for rule in stats.rules].index(key)
            if stats.rules[index].fallback_after is not None:
                return np.inf
            counts = np.array(stats.counts[index])[stats.minimums[index].domains]
        else:
            tally, adds = skew.tally_of(self.view, pod, constraint)
            if not adds:
                return np.inf
            counts = tally.bound(skew.domains_of(self.view.nodes, pod, constraint))
        is_level = len(counts) and not (counts.sum() + len(batch.pods)) % len(counts)
        return constraint.max_skew - bool(is_level)

    @cached_property
    def _sizes(self) -> Floats:
        """Each pod's largest share of the cluster's resources."""
        totals = {name: column.sum() for name, column in self.view.nodes.allocatable.items()}
        requests = (pod.demand.requests.items() for pod in self._pods)
        return np.array([max(n / totals.get(name, np.inf) for name, n in r) for r in requests])

    def _per_batch(self, per_reach: list[int] | list[np.bool_]) -> Counts:
        return np.array(per_reach, np.int64)[self._reach_of]

    def _most_of(self, batch: PodBatch, result: BatchResult) -> int:
        """Pods that would find no node even with the cluster to themselves take nobody's room."""
        pod, size = batch.pods[0], len(batch.pods)
        if not result.pending or result.is_pinned or pod.placement.affinity:
            return size
        evaluation = evaluate(self.view, pod)
        if result.found_no_room and evaluation.slots()[evaluation.eligible()].any():
            return size
        if not (result.landed or _has_an_open_node(evaluation)):
            return 0
        if outranks_any(self.view.nodes, pod) and evaluation.slots().sum() < size:
            return size
        filling = fill(evaluation, size)
        return size if filling.order_matters else max(len(result.landed), filling.placed.sum())


def _has_an_open_node(evaluation: Evaluation) -> bool:
    """Whether some node would take the pod if it had the room."""
    nodes = evaluation.eligible()
    for check in evaluation.skew_checks() if nodes.any() else ():
        nodes &= check.allows()
    return bool(nodes.any())
