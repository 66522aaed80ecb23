"""The fewest moves that bring each workload to its target, worked out on a fork."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.settings import Mode, Settings
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.destinations import Destination, destination_for, on_a_new_node
from webhook.spread.rebalancing.standing import Standing, distance_of, excess_of, standings_of
from webhook.spread.rebalancing.stays import Stay, StayReason
from webhook.spread.rebalancing.workloads import RebalanceTerms, SpreadWorkload, spread_workloads

# Pods in the same domains fare alike, so one is tried for each such set, and only so many sets.
_PODS_TRIED = 8


class Move(NamedTuple):
    pod: PodRecord
    to: Destination
    surges: bool  # The replacement starts first.


class WorkloadPlan(NamedTuple):
    workload: SpreadWorkload
    before: list[Standing]
    after: list[Standing]
    moves: list[Move]
    stay: Stay | None  # Why it is still skewed after them, if it is.

    def terms(self, settings: Settings) -> RebalanceTerms:
        is_bent = self.workload.is_bent and _breaks_a_constraint(self.before)
        return self.workload.terms(settings, straightening=is_bent)


def plan(fork: ClusterView, settings: Settings) -> Iterator[WorkloadPlan]:
    """One for each skewed workload. The fork is left as the moves would leave the cluster."""
    return filter(None, plan_in_steps(fork, settings))


def plan_in_steps(fork: ClusterView, settings: Settings) -> Iterator[WorkloadPlan | None]:
    """The same, with a None for each workload that has no plan yet, so that a caller can pause.

    Moves that Audit only reports are planned last. In the fork they would otherwise take the room,
    or the skew of a shared selector, from moves that are really made.
    """
    audited = []
    for workload in spread_workloads(fork):
        if _is_audited(fork, workload, settings):
            audited.append(workload)
            yield None
        else:
            yield _plan_or_skip(fork, workload, settings)
    for workload in audited:
        yield _plan_or_skip(fork, workload, settings)


def _is_audited(fork: ClusterView, workload: SpreadWorkload, settings: Settings) -> bool:
    is_bent = False
    if workload.is_bent:
        with fork.skipped.confine(workload.name.object_name):
            is_bent = _breaks_a_constraint(standings_of(fork, workload))
    return workload.terms(settings, straightening=is_bent).mode is Mode.AUDIT


def _plan_or_skip(
    fork: ClusterView, workload: SpreadWorkload, settings: Settings
) -> WorkloadPlan | None:
    with fork.skipped.confine(workload.name.object_name):
        return plan_workload(fork, workload, settings)
    return None


def _breaks_a_constraint(standings: Sequence[Standing]) -> bool:
    return any(each.excess and each.rule.is_own_limit for each in standings)


def plan_workload(
    fork: ClusterView, workload: SpreadWorkload, settings: Settings, *, first_gain: bool = False
) -> WorkloadPlan | None:
    """None if it is on target. With `first_gain`, the plan ends once the skew has fallen at all."""
    before = standings_of(fork, workload)
    if not excess_of(before):
        return None
    moves: list[Move] = []
    steerable = [each for each in before if each.is_steerable]
    stay = _why_no_plan(fork, workload, settings)
    if stay is None and excess_of(steerable):
        rehearsal = _Rehearsal(fork, workload, settings, steerable)
        try:
            moves, stay = rehearsal.run(first_gain)
        except Exception:
            rehearsal.undo()  # Other workloads are planned in the same fork.
            raise
        steerable = rehearsal.standings
    reached = iter(steerable)
    after = [next(reached) if each.is_steerable else each for each in before]
    if stay is None and excess_of(after) and not excess_of(steerable):
        stay = _why_unsteered(after)
    return WorkloadPlan(workload, before, after, moves, stay)


def _why_no_plan(view: ClusterView, workload: SpreadWorkload, settings: Settings) -> Stay | None:
    """None only if each of its pods is Ready on a node that exists, which a rehearsal relies on."""
    if workload.terms(settings).mode is Mode.OFF:
        return Stay(StayReason.OFF)
    return (
        eligibility.why_never(view, workload, settings)
        or eligibility.why_cluster_waits(view)
        or eligibility.why_wait(view, workload)
    )


def _why_unsteered(standings: Sequence[Standing]) -> Stay:
    policy = next(each.rule.policy for each in standings if each.excess)
    if policy:
        return Stay(StayReason.NOT_PINNED, f"the {policy.title} is in Audit mode")
    return Stay(StayReason.NOT_PINNED, "a soft hostname constraint needs a SpreadPolicy on its key")


class _Rehearsal:
    """Makes one workload's moves in a fork, each from the fullest domain to the emptiest."""

    def __init__(
        self,
        fork: ClusterView,
        workload: SpreadWorkload,
        settings: Settings,
        standings: list[Standing],
    ) -> None:
        self._fork, self._workload, self._settings = fork, workload, settings
        self.standings = standings
        # Of equals, the pod that a scale-down would take first leaves first.
        self._pods = sorted(
            workload.pods, key=lambda pod: (pod.foreign_cost or pod.deletion_cost or 0, pod.name)
        )
        self._rows: Counts = np.array([fork.nodes.row_of[pod.node] for pod in self._pods])
        self._held = [eligibility.why_pod_stays(fork, pod) for pod in self._pods]
        self._unmoved: Mask = np.ones(len(self._pods), np.bool_)
        self._free: Mask = np.array([stay is None for stay in self._held])
        self._no_surge = eligibility.why_no_surge(fork, workload)

    def run(self, first_gain: bool) -> tuple[list[Move], Stay | None]:
        moves: list[Move] = []
        unproven: list[tuple[Move, PodRecord]] = []  # Made since the excess last fell.
        proven, stay = self.standings, None
        while excess_of(self.standings) and not (first_gain and moves):
            if isinstance(made := self._move_one(), Stay):
                stay = made
                break
            unproven.append(made)
            if distance_of(self.standings) < distance_of(proven):
                moves += [move for move, _ in unproven]
                proven, unproven = self.standings, []
        for move, new in unproven:
            self._fork.remove_pod(new.namespace, new.name)
            self._fork.add_pod(move.pod)
        self.standings = proven
        return moves, stay

    def undo(self) -> None:
        for pod in self._pods:
            self._fork.remove_pod(pod.namespace, f"{pod.name}+")
            self._fork.add_pod(pod)

    def _move_one(self) -> tuple[Move, PodRecord] | Stay:
        """A move and its replacement, or why the most promising pod stays."""
        surplus, stays = self._surplus(), list[Stay]()
        for index in islice(self._unlike(surplus[self._free[surplus]]), _PODS_TRIED):
            if isinstance(move := self._try(self._pods[index]), Move):
                return move, self._complete(index, move)
            stays.append(move)
        if len(surplus) and (held := self._held[int(surplus[0])]):
            return held
        return stays[0] if stays else Stay(StayReason.NO_GAIN)

    def _surplus(self) -> Counts:
        """The pods whose leaving could help, those in the fullest domains and nodes first."""
        size = len(self._pods)
        unmet, met, helps = np.zeros(size), np.zeros(size), np.zeros(size, np.bool_)
        for standing in self.standings:
            pressure = standing.pressure()
            own = pressure[standing.axis.domains.of_row[self._rows]]
            if standing.excess:
                helps |= own > np.fmin.reduce(pressure) + 1
            total = unmet if standing.excess else met
            total += np.where(np.isnan(own), 0, own)
        _, node_of, on_node = np.unique(self._rows, return_inverse=True, return_counts=True)
        # A pod that was let past a constraint would not have been running under stock.
        is_within = np.array([not pod.bends for pod in self._pods])
        order = np.lexsort((-on_node[node_of], is_within, -met, -unmet))
        return order[(helps & self._unmoved)[order]]

    def _unlike(self, indexes: Counts) -> Iterator[int]:
        seen = set()
        for index in map(int, indexes):
            domains = tuple(each.domain_of(self._rows[index]) for each in self.standings)
            if domains not in seen:
                seen.add(domains)
                yield index

    def _try(self, pod: PodRecord) -> Move | Stay:
        """After a Stay the fork is as it was."""
        fork, surges = self._fork, self._no_surge is None
        if self._no_surge and not self._workload.terms(self._settings).evict_first:
            return self._no_surge
        if refusal := eligibility.why_refused(fork, self._workload, pod, surges):
            return refusal
        if surges:
            fork.add_pod(as_released(pod))
        else:
            fork.remove_pod(pod.namespace, pod.name)
        # Under stock, the pods that Ballast let past a domain would now preempt there.
        may_preempt = self._workload.is_bent and distance_of(self.standings)[0] > 0
        found = destination_for(
            fork, pod, self.standings, self._settings, steered=surges, may_preempt=may_preempt
        )
        if isinstance(found, Stay):
            fork.add_pod(pod)
            return found
        return Move(pod, found, surges)

    def _complete(self, index: int, move: Move) -> PodRecord:
        """Bind the replacement where the scheduler is likely to: on the emptiest node."""
        fork, pod, (pin, rows), source = self._fork, move.pod, move.to, self._rows[index]
        new = replace(pod, name=f"{pod.name}+", uid=f"{pod.uid}+", pin=pin, bends=False, node="")
        if len(rows):
            row = int(rows[fork.nodes.usage.free("cpu")[rows].argmax()])
            new, self._rows[index] = replace(new, node=fork.nodes.names[row]), row
            after = [s.after(s.domain_of(source), s.domain_of(row)) for s in self.standings]
        else:
            after = on_a_new_node(self.standings, source, pin) or self.standings
        fork.remove_pod(pod.namespace, pod.name)
        fork.add_pod(new)
        self.standings, self._unmoved[index] = after, False
        return new


def as_released(pod: PodRecord) -> PodRecord:
    labels = {key: value for key, value in pod.identity.labels.items() if key != TEMPLATE_HASH}
    return replace(
        pod,
        identity=replace(
            pod.identity, labels=labels, owner=None, released=True, before_binding=None
        ),
    )
