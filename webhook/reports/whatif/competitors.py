"""The pods that compete for room, as columns: what each batch asks for and where it may land."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Placement
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import Arrival
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.batch_rules import BatchRules
from webhook.reports.whatif.crowding import Floats
from webhook.reports.whatif.displacement import PodBatch
from webhook.scheduling import evaluate, pod_affinity
from webhook.scheduling.filling import fill
from webhook.scheduling.preemption import outranks_any
from webhook.scheduling.resources import Bound, BoundKind
from webhook.scheduling.verdicts import Allowance

# The scheduler prefers emptier nodes, so many pods that are free to choose do not all pick one
# zone. They may stray from their share by this many times the square root of their number, which is
# four standard deviations of a coin toss. Between two zones, up to 16 pods may all go one way.
_STRAY = 2.0


class CompetingPods:
    def __init__(self, view: ClusterView, rules_by_batch: Mapping[PodBatch, BatchRules]) -> None:
        self.view, self.rules_by_batch = view, rules_by_batch
        self.index = {batch: index for index, batch in enumerate(rules_by_batch)}
        self._pods = pods = [batch.pods[0] for batch in rules_by_batch]
        self.priority = np.array([pod.placement.priority for pod in pods], np.int64)
        self.most = np.array([_most_of(each) for each in rules_by_batch.values()], np.float64)

        self._reaches = list(
            {id(each.reach): each.reach for each in rules_by_batch.values()}.values()
        )
        numbers = {id(reach): number for number, reach in enumerate(self._reaches)}
        self._reach_of = np.array([numbers[id(p.reach)] for p in rules_by_batch.values()], np.int64)
        self._asked: dict[tuple[bool, str], Counts] = {}
        self._scarce: dict[PodBatch, dict[str, int]] = {}
        self._domain_loads: dict[tuple[str, int], Floats] = {}
        self._places: dict[tuple[str, int], Counts] = {}
        self._by_equivalence: dict[tuple[PodIdentity, Placement], set[PodBatch]] = {}
        for batch, pod in zip(rules_by_batch, pods, strict=True):
            self._by_equivalence.setdefault((pod.identity, pod.placement), set()).add(batch)

    @contextmanager
    def arriving(self) -> Iterator[None]:
        """Put one pod of each batch in the view for now, so that rules between pods find it."""
        table = self.view.pods
        coming = (each.batch.pods[0] for each in self.rules_by_batch.values() if each.can_reach)
        pods = [replace(pod, uid="competitor", pin=(), wait=None) for pod in coming]
        for index, pod in enumerate(pods):
            table.add_reservation(f"competitor/{index}", pod)
            table.held_resources.count(pod, None, +1)
        yield
        for index, pod in enumerate(pods):
            table.remove_reservation(f"competitor/{index}", pod)
            table.held_resources.count(pod, None, -1)

    @cached_property
    def may_preempt(self) -> Mask:
        return np.array([outranks_any(self.view.nodes, pod) for pod in self._pods])

    def arriving_as(self, arrivals: Iterable[Arrival | PodRecord]) -> set[PodBatch]:
        found = (self._by_equivalence.get((each.identity, each.placement), ()) for each in arrivals)
        return {batch for batches in found for batch in batches}

    def places_taken(self, allowance: Allowance, batch: PodBatch) -> int:
        """How much of a counted allowance other batches could take, in pods of this batch."""
        if (key := (allowance.reason, allowance.need)) not in self._places:
            each = np.zeros(len(self.index), np.int64)
            for arrival, units in allowance.competitors.items():
                alike = [self.index[other] for other in self.arriving_as([arrival])]
                each[alike] = -(-units // (max(1, len(alike)) * allowance.need))
            self._places[key] = each * self.most.astype(np.int64)
        return int(self._places[key].sum() - self._places[key][self.index[batch]])

    def followed_by(self, pod: PodRecord) -> set[PodBatch]:
        group = pod_affinity.matching_all(self.view, pod.placement.affinity)
        return self.arriving_as(self.view.pods.locations(group).arriving)

    def reach(self, batch: PodBatch) -> Mask:
        return self.rules_by_batch[batch].reach

    def asked(self, bound: Bound) -> Counts:
        """What one pod of each batch takes of a bound's resource."""
        is_limit, resource = key = bound.rule is BoundKind.LIMIT_RATIO, bound.resource
        if key not in self._asked:
            amounts = (p.demand.ceilings if is_limit else p.demand.requests for p in self._pods)
            self._asked[key] = np.array([min(a.get(resource, 0), 1 << 54) for a in amounts])
        return self._asked[key]

    def scarce_for(self, batch: PodBatch) -> dict[str, int]:
        """The requests of a batch that some node within its reach could run short of."""
        if batch not in self._scarce:
            reach, bounds = self.reach(batch), evaluate(self.view, batch.pods[0]).bounds()
            self._scarce[batch] = {
                each.resource: each.need
                for each in bounds
                if (each.left[reach] < self.most @ self.asked(each)).any()
            }
        return self._scarce[batch]

    def on(self, rows: Counts, keys: Collection[str]) -> Floats:
        """How many pods of each batch may land on these nodes, which share a value of each key."""
        pods: Floats = self.most * np.array([m[rows].any() for m in self._reaches])[self._reach_of]
        for key in keys:
            domain = key, int(self.view.nodes.label(key).codes[rows[0]])
            if domain not in self._domain_loads:
                self._domain_loads[domain] = self._in_domain(*domain)
            pods = np.minimum(pods, self._domain_loads[domain])
        return pods

    def _in_domain(self, key: str, code: int) -> Floats:
        """The most pods of each batch in one domain: its likely share, plus what it may stray."""
        column, most = self.view.nodes.label(key), self.most
        here = column.codes == code
        parts = [self._part_of(reach, column.codes, here) for reach in self._reaches]
        share, ceiling = most * np.array(parts)[self._reach_of], most.copy()
        for index, batch_rules in enumerate(self.rules_by_batch.values()):
            if bounds := _bounds_in(batch_rules, key, column.values[code]):
                share[index], ceiling[index] = bounds
            elif batch_rules.batch.pods[0].placement.preferences:
                share[index] = most[index]
        share = np.maximum(
            share, np.bincount(self._landings[0], here[self._landings[1]], len(most))
        )
        ceiling = np.maximum(np.minimum(ceiling, most), share)
        # A few large pods among many small ones stray as far as a few pods do.
        sizes = self._sizes * (share < ceiling)
        spread = np.sqrt(most @ sizes**2) / max(most @ sizes, 1e-9)
        pods: Floats = np.minimum(ceiling, share + most * _STRAY * spread)
        return pods

    def _part_of(self, reach: Mask, codes: Counts, here: Mask) -> float:
        """A domain's likely part of a batch: an equal part, or its part of the free CPU if more."""
        free = self.view.nodes.usage.open("cpu").clip(0) * reach
        domains = max(int(np.count_nonzero(np.bincount(codes[reach]))), 1)
        return max(1 / domains, float(free[here].sum() / max(free.sum(), 1)))

    @cached_property
    def _landings(self) -> Counts:
        """The batch and the row of each pod that the likely order bound, if it was simulated."""
        found = [
            (index, self.view.nodes.row_of[pod.node])
            for index, batch_rules in enumerate(self.rules_by_batch.values())
            for pod in batch_rules.result.landed
            if pod.node
        ]
        return np.array(found, np.int64).reshape(-1, 2).T

    @cached_property
    def _sizes(self) -> Floats:
        """Each pod's largest share of the cluster's resources."""
        totals = {name: column.sum() for name, column in self.view.nodes.allocatable.items()}
        demands = {pod.demand: pod.demand.requests.items() for pod in self._pods}
        shares = {d: max(n / totals.get(name, np.inf) for name, n in r) for d, r in demands.items()}
        return np.array([shares[pod.demand] for pod in self._pods])


def _bounds_in(batch_rules: BatchRules, key: str, name: str | None) -> tuple[float, float] | None:
    """How many of a batch's pods a spread rule sends to one domain: likely, and at most."""
    for domains, pods in batch_rules.pinned_counts:
        if domains.key == key and name in domains.index_of:
            return pods[domains.index_of[name]], pods[domains.index_of[name]] + 1
    for check in (*batch_rules.kept, *batch_rules.checks, *batch_rules.soft_checks):
        if check.constraint.key == key and check.adds and name in check.domains.index_of:
            among = batch_rules.open_domains(check.domains)
            return check.share_of(check.domains.index_of[name], among, batch_rules.most)
    return None


def _most_of(batch_rules: BatchRules) -> int:
    """The most pods of a batch that compete for room.

    Pods that would find no node even with the cluster to themselves take nobody's room.
    """
    pod, result = batch_rules.batch.pods[0], batch_rules.result
    most = batch_rules.most
    if result.pending and not (result.is_pinned or pod.placement.affinity):
        evaluation = evaluate(batch_rules.view, pod)
        if result.found_no_room and evaluation.slots()[batch_rules.reach].any():
            return batch_rules.size
        if not outranks_any(batch_rules.view.nodes, pod):
            filling = fill(evaluation, most)
            most = most if filling.order_matters else int(filling.placed.sum())
    return max(most, sum(bool(each.node) for each in result.landed))
