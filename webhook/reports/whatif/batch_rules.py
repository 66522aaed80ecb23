"""What the placement rules alone say about a batch, before it competes with others for room."""

from collections import Counter
from functools import cached_property
from operator import add
from typing import NamedTuple

import numpy as np

from webhook.cluster.columns import Counts, Mask
from webhook.cluster.tally import DomainMap
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.displacement import PodBatch
from webhook.reports.whatif.recovery import BatchResult
from webhook.scheduling import Evaluation, evaluate, node_selection, skew
from webhook.scheduling.skew import SkewCheck
from webhook.scheduling.verdicts import UNLIMITED
from webhook.spread.decisions import Pin, Reason
from webhook.spread.domain_stats import DomainStats


class PinnedCounts(NamedTuple):
    """How many of a batch's pods Ballast has pinned to each domain, under a policy's weights."""

    domains: DomainMap
    pods: Counts


class BatchRules:
    def __init__(self, view: ClusterView, batch: PodBatch) -> None:
        """The rules under stock Kubernetes. `follow` then adds what Ballast decided."""
        self.view, self.batch, self.size = view, batch, len(batch.pods)
        evaluation = evaluate(view, batch.pods[0])
        self.reach = _reach(evaluation)  # The nodes that the batch could use if they were empty.
        self.can_reach = bool(np.count_nonzero(self.reach))
        self.checks = evaluation.skew_checks()  # The hard constraints that the scheduler keeps.
        self.kept: list[SkewCheck] = []  # The hard constraints that Ballast's pins keep instead.
        self.pinned_counts: list[PinnedCounts] = []
        self.result = BatchResult()
        self.most = self._most_under(self.checks)  # How many pods could land with unlimited room.

    @property
    def is_held_back(self) -> bool:
        """Whether a constraint could keep a pod from a node, however much room there is."""
        return self.most < self.size or not all(check.adds for check in self.checks)

    @property
    def is_shut_out(self) -> bool:
        """Whether no pod of the batch could land, however much room there were."""
        return not (self.most and self.can_reach)

    @cached_property
    def soft_checks(self) -> list[SkewCheck]:
        """The batch's soft constraints, which say where its pods are likely to go."""
        view, pod = self.view, self.batch.pods[0]
        return [skew.check_of(view, pod, c) for c in pod.placement.constraints if not c.hard]

    def follow(self, result: BatchResult) -> None:
        """Take in Ballast's decision, whose figures say which constraints its pins keep."""
        self.result, decision = result, result.decision
        if not isinstance(decision, Pin):
            return
        keys, stats = dict(decision.labels), decision.stats
        self.checks = [each for each in self.checks if each.constraint.key not in keys]
        self.most = self.size
        if stats is None or decision.reason is Reason.VOLUME:
            return
        for index, rule in enumerate(stats.rules):
            if not (rule.key in keys and rule.constraint.hard and rule.fallback_after is None):
                continue
            if rule.declared or not rule.adds:
                domains = stats.layout.axes[index].domains
                pins = Counter(dict(pod.pin).get(rule.key) for pod in result.pods)
                pods = np.array([pins[name] for name in domains.names], np.int64)
                self.pinned_counts.append(PinnedCounts(domains, pods))
            else:
                self.kept.append(_as_check(stats, index))

    def open_domains(self, domains: DomainMap) -> Mask:
        """The domains in which the batch can reach a node."""
        reach = self.reach

        def compute() -> tuple[Mask, Mask]:
            return np.bincount(domains.of_row[reach], None, len(domains.names) + 1)[:-1] > 0, reach

        # The mask is kept with the answer, so that no other mask can come to have its id.
        return self.view.nodes.derived((BatchRules, id(reach), domains), compute)[0]

    def may_land_early(self) -> bool:
        """Whether some replacements could land early, and so get past a spread constraint.

        Old pods leave one by one. Until the last has left, its domain does not hold the minimum at
        0.
        """
        if self.most == self.size:
            return False
        row_of = self.view.nodes.row_of
        old = [row_of[name] for name in self.batch.came_from if name in row_of]
        for check in self.checks:
            homes = np.bincount(check.domains.of_row[old], None, len(check.counts) + 1)[:-1]
            counts = check.counts + homes
            # A pod that is Pending already may be admitted again before any other has left.
            if homes.any() and len(self.batch.came_from) == self.size:
                counts[np.argmax(counts * (homes > 0))] -= 1
            if self._most_under([check._replace(counts=counts)]) > self._most_under([check]):
                return True
        return False

    def _most_under(self, checks: list[SkewCheck]) -> int:
        most = self.size
        for check in checks:
            if check.adds:
                room = self.open_domains(check.domains) * UNLIMITED
                most = min(most, int(check.most_in_each(room).sum()))
        return most


def _as_check(stats: DomainStats, index: int) -> SkewCheck:
    """A SkewCheck for one rule of a decision, over the domains of that decision's minimum."""
    minimum, counts = stats.minimums[index], stats.counts[index]
    left_out = [0 if is_counted else UNLIMITED for is_counted in minimum.domains]
    min_domains = len(counts) + 1 if minimum.is_zero else 1
    constraint = stats.rules[index].constraint._replace(min_domains=min_domains)
    domains = stats.layout.axes[index].domains
    return SkewCheck(constraint, domains, np.array(list(map(add, counts, left_out))), 1)


def _reach(evaluation: Evaluation) -> Mask:
    """The nodes that a batch could use. Batches share the mask, so never write to it."""
    view, pod, storage = evaluation.view, evaluation.pod, evaluation.storage
    keys = frozenset(each.key for each in pod.placement.constraints if each.hard)

    def compute() -> Mask:
        return evaluation.eligible() & node_selection.having(view.nodes, keys)

    if storage is None:  # The answer is not shared, since one of the pod's own claims may be lost.
        return compute()
    return view.nodes.derived((_reach, pod.placement.rules, storage, keys), compute)
