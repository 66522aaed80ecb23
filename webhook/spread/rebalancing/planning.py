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
from webhook.spread.rebalancing.rule_skew import RuleSkew, distance_of, excess_of, skews_of
from webhook.spread.rebalancing.skips import Skip, SkipReason
from webhook.spread.rebalancing.workloads import RebalanceTerms, SpreadWorkload, spread_workloads

# Pods in the same domains would have the same destination, so only one of them is tried. This is
# the most pods that are tried for one move.
_PODS_TRIED = 8


class Move(NamedTuple):
    pod: PodRecord
    to: Destination
    surges: bool  # The replacement starts first.


class WorkloadPlan(NamedTuple):
    workload: SpreadWorkload
    before: list[RuleSkew]
    after: list[RuleSkew]
    moves: list[Move]
    skip: Skip | None  # Why the workload is still skewed after the moves, if it is.

    def terms(self, settings: Settings) -> RebalanceTerms:
        is_bent = self.workload.is_bent and _breaks_a_constraint(self.before)
        return self.workload.terms(settings, straightening=is_bent)


def plan(fork: ClusterView, settings: Settings) -> Iterator[WorkloadPlan]:
    """Plan each skewed workload. The fork is left as the moves would leave the cluster."""
    return filter(None, plan_in_steps(fork, settings))


def plan_in_steps(fork: ClusterView, settings: Settings) -> Iterator[WorkloadPlan | None]:
    """Like `plan`, but yields None for a workload with no plan, so that the caller can pause.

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
            is_bent = _breaks_a_constraint(skews_of(fork, workload))
    return workload.terms(settings, straightening=is_bent).mode is Mode.AUDIT


def _plan_or_skip(
    fork: ClusterView, workload: SpreadWorkload, settings: Settings
) -> WorkloadPlan | None:
    with fork.skipped.confine(workload.name.object_name):
        return plan_workload(fork, workload, settings)
    return None


def _breaks_a_constraint(rule_skews: Sequence[RuleSkew]) -> bool:
    return any(each.excess and each.rule.is_own_limit for each in rule_skews)


def plan_workload(
    fork: ClusterView, workload: SpreadWorkload, settings: Settings, *, first_gain: bool = False
) -> WorkloadPlan | None:
    """None if the workload is not skewed. With `first_gain`, stop as soon as the skew falls."""
    before = skews_of(fork, workload)
    if not excess_of(before):
        return None
    moves: list[Move] = []
    steerable = [each for each in before if each.is_steerable]
    skip = _why_no_plan(fork, workload, settings)
    if skip is None and excess_of(steerable):
        rehearsal = _Rehearsal(fork, workload, settings, steerable)
        try:
            moves, skip = rehearsal.run(first_gain)
        except Exception:
            rehearsal.undo()  # Other workloads are planned in the same fork.
            raise
        steerable = rehearsal.rule_skews
    reached = iter(steerable)
    after = [next(reached) if each.is_steerable else each for each in before]
    if skip is None and excess_of(after) and not excess_of(steerable):
        skip = _why_unsteered(after)
    return WorkloadPlan(workload, before, after, moves, skip)


def _why_no_plan(view: ClusterView, workload: SpreadWorkload, settings: Settings) -> Skip | None:
    """Returns None only if every pod is Ready on a node that exists. A rehearsal needs that."""
    if workload.terms(settings).mode is Mode.OFF:
        return Skip(SkipReason.OFF)
    return (
        eligibility.why_never(view, workload, settings)
        or eligibility.why_cluster_waits(view)
        or eligibility.why_wait(view, workload)
    )


def _why_unsteered(rule_skews: Sequence[RuleSkew]) -> Skip:
    policy = next(each.rule.policy for each in rule_skews if each.excess)
    if policy:
        return Skip(SkipReason.NOT_PINNED, f"the {policy.title} is in Audit mode")
    return Skip(SkipReason.NOT_PINNED, "a soft hostname constraint needs a SpreadPolicy on its key")


class _Rehearsal:
    """Makes one workload's moves in a fork, each from the fullest domain to the emptiest."""

    def __init__(
        self,
        fork: ClusterView,
        workload: SpreadWorkload,
        settings: Settings,
        rule_skews: list[RuleSkew],
    ) -> None:
        self._fork, self._workload, self._settings = fork, workload, settings
        self.rule_skews = rule_skews
        # Among equally good pods, move first the one that a scale-down would delete first.
        self._pods = sorted(
            workload.pods, key=lambda pod: (pod.foreign_cost or pod.deletion_cost or 0, pod.name)
        )
        self._rows: Counts = np.array([fork.nodes.row_of[pod.node] for pod in self._pods])
        self._skips = [eligibility.why_pod_is_skipped(fork, pod) for pod in self._pods]
        self._unmoved: Mask = np.ones(len(self._pods), np.bool_)
        self._movable: Mask = np.array([skip is None for skip in self._skips])
        self._no_surge = eligibility.why_no_surge(fork, workload)

    def run(self, first_gain: bool) -> tuple[list[Move], Skip | None]:
        moves: list[Move] = []
        unproven: list[tuple[Move, PodRecord]] = []  # Made since the excess last fell.
        proven, skip = self.rule_skews, None
        while excess_of(self.rule_skews) and not (first_gain and moves):
            if isinstance(made := self._move_one(), Skip):
                skip = made
                break
            unproven.append(made)
            if distance_of(self.rule_skews) < distance_of(proven):
                moves += [move for move, _ in unproven]
                proven, unproven = self.rule_skews, []
        for move, new in unproven:
            self._fork.remove_pod(new.namespace, new.name)
            self._fork.add_pod(move.pod)
        self.rule_skews = proven
        return moves, skip

    def undo(self) -> None:
        for pod in self._pods:
            self._fork.remove_pod(pod.namespace, f"{pod.name}+")
            self._fork.add_pod(pod)

    def _move_one(self) -> tuple[Move, PodRecord] | Skip:
        """Make one move, and return it with its replacement. Or say why the best pod stays."""
        surplus, skips = self._surplus(), list[Skip]()
        for index in islice(self._one_for_each_place(surplus[self._movable[surplus]]), _PODS_TRIED):
            if isinstance(move := self._try(self._pods[index]), Move):
                return move, self._complete(index, move)
            skips.append(move)
        if len(surplus) and (skip := self._skips[int(surplus[0])]):
            return skip
        return skips[0] if skips else Skip(SkipReason.NO_GAIN)

    def _surplus(self) -> Counts:
        """The pods whose leaving could help, those in the fullest domains and nodes first."""
        size = len(self._pods)
        unmet, met, helps = np.zeros(size), np.zeros(size), np.zeros(size, np.bool_)
        for rule_skew in self.rule_skews:
            pressure = rule_skew.pressure()
            own = pressure[rule_skew.axis.domains.of_row[self._rows]]
            if rule_skew.excess:
                helps |= own > np.fmin.reduce(pressure) + 1
            total = unmet if rule_skew.excess else met
            total += np.where(np.isnan(own), 0, own)
        _, node_of, on_node = np.unique(self._rows, return_inverse=True, return_counts=True)
        # A pod that was let past a constraint would not have been running under stock.
        is_within = np.array([not pod.bends for pod in self._pods])
        order = np.lexsort((-on_node[node_of], is_within, -met, -unmet))
        return order[(helps & self._unmoved)[order]]

    def _one_for_each_place(self, indexes: Counts) -> Iterator[int]:
        seen = set()
        for index in map(int, indexes):
            domains = tuple(each.domain_of(self._rows[index]) for each in self.rule_skews)
            if domains not in seen:
                seen.add(domains)
                yield index

    def _try(self, pod: PodRecord) -> Move | Skip:
        """Start the pod's move in the fork. If this returns a Skip, the fork is unchanged."""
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
        may_preempt = self._workload.is_bent and distance_of(self.rule_skews)[0] > 0
        found = destination_for(
            fork, pod, self.rule_skews, self._settings, steered=surges, may_preempt=may_preempt
        )
        if isinstance(found, Skip):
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
            after = [s.after(s.domain_of(source), s.domain_of(row)) for s in self.rule_skews]
        else:
            after = on_a_new_node(self.rule_skews, source, pin) or self.rule_skews
        fork.remove_pod(pod.namespace, pod.name)
        fork.add_pod(new)
        self.rule_skews, self._unmoved[index] = after, False
        return new


def as_released(pod: PodRecord) -> PodRecord:
    labels = {key: value for key, value in pod.identity.labels.items() if key != TEMPLATE_HASH}
    return replace(
        pod,
        identity=replace(
            pod.identity, labels=labels, owner=None, released=True, before_binding=None
        ),
    )
