"""How far a workload is from its target, and whether a move brings it closer.

A rule's excess is the number of pods by which the workload breaks that rule. Its strain is the sum
of the squares of each domain's distance from its share, and falls with every move that helps.

These two are why rebalancing cannot loop. A move may raise no rule's excess, so a rule that is met
stays met. A move must also lower the strain of the unmet rules, which can fall only so often. Hard
rules come first: a move that helps a hard rule may worsen a soft one, but never the reverse.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from webhook.api.selectors import HOSTNAME
from webhook.cluster.columns import Counts
from webhook.cluster.view import ClusterView
from webhook.spread.axes import Axis, Loads
from webhook.spread.balance import shares_of, skew_of
from webhook.spread.layout import axes_of
from webhook.spread.rebalancing.workloads import SpreadWorkload
from webhook.spread.rules import SpreadRule, revision_group

# A misplaced pod outweighs any unevenness.
_MISPLACED = 1e7
_ROUNDING = 1e-6
_MOST_EMPTY_DOMAINS = 100


class RuleSkew:
    """A workload's skew under one rule.

    `counts` has the pods of each domain, and then the workload's pods that are in no domain.
    """

    def __init__(self, rule: SpreadRule, axis: Axis, counts: Counts) -> None:
        self.rule, self.axis, self.counts = rule, axis, counts
        inside, live = counts[:-1], axis.live
        shares = shares_of(axis, int(inside[live].sum()))
        self._over = inside - shares
        over = self._over[live]
        self.skew = skew_of(axis, inside)
        self._misplaced = _misplaced(axis, counts, shares)
        misplaced = 0 if self._misplaced is None else int(np.abs(self._misplaced).sum())
        self.excess = max(0, self.skew - rule.constraint.max_skew) + misplaced
        self.strain = float(over @ over) + _MISPLACED * misplaced

    @property
    def is_steerable(self) -> bool:
        """Whether a pin or the scheduler holds a replacement to this rule."""
        rule = self.rule
        if rule.policy:
            return not rule.audited
        return rule.key != HOSTNAME or rule.constraint.hard

    @property
    def pods(self) -> dict[str, int]:
        """The number of pods in each domain. Empty domains are left out if there are very many."""
        is_short = len(self.axis.live) <= _MOST_EMPTY_DOMAINS
        shown = np.flatnonzero((self.axis.live & is_short) | (self.counts[:-1] > 0))
        return {self.axis.domains.names[index]: int(self.counts[index]) for index in shown}

    def pressure(self) -> Loads:
        """A number for each of `counts`. Pods should move from the highest to the lowest.

        It is NaN for a domain that should neither give nor take a pod.
        """
        pressure = np.append(np.where(self.axis.live, self._over, np.nan), np.nan)
        if self._misplaced is not None:
            pressure[-1] = 0
            pressure += _MISPLACED * np.sign(self._misplaced)
        return pressure

    def domain_of(self, row: int) -> int:
        return int(self.axis.domains.of_row[row])

    def after(self, source: int, destination: int | None) -> "RuleSkew":
        """The skew after one move. With no destination, the pod goes to a new domain."""
        counts = self.counts.copy()
        counts[source] -= 1
        if destination is not None:
            counts[destination] += 1
        return RuleSkew(self.rule, self.axis, counts)


def skews_of(view: ClusterView, workload: SpreadWorkload) -> list[RuleSkew]:
    pod, row_of = workload.pods[0], view.nodes.row_of
    rule_skews = []
    for rule in (*workload.rules, *_left_to_the_scheduler(view, workload)):
        if rule.adds:
            (axis,) = axes_of(view, pod, (rule,))
            counts = np.append(view.pods.tally(rule.group).placed(axis.domains), 0)
            if rule.declared:
                rows = [row_of[each.node] for each in workload.pods if each.node]
                counts[-1] = (axis.domains.of_row[rows] == len(axis.live)).sum()
            rule_skews.append(RuleSkew(rule, axis, counts))
    return rule_skews


def is_closer(before: Sequence[RuleSkew], after: Sequence[RuleSkew]) -> bool:
    gain = _gain(hard_of(before), hard_of(after))
    return (gain if abs(gain) > _ROUNDING else _gain(before, after)) > _ROUNDING


def _gain(before: Sequence[RuleSkew], after: Sequence[RuleSkew]) -> float:
    pairs = list(zip(before, after, strict=True))
    if any(new.excess > old.excess for old, new in pairs):
        return -inf
    return sum(old.strain - new.strain for old, new in pairs if old.excess)


def hard_of(rule_skews: Sequence[RuleSkew]) -> list[RuleSkew]:
    return [each for each in rule_skews if each.rule.constraint.hard]


def distance_of(rule_skews: Sequence[RuleSkew]) -> tuple[int, int]:
    """How far a workload is from its target, in an order that puts the hard rules first."""
    return excess_of(hard_of(rule_skews)), excess_of(rule_skews)


def excess_of(rule_skews: Sequence[RuleSkew]) -> int:
    return sum(each.excess for each in rule_skews)


def _misplaced(axis: Axis, counts: Counts, shares: Loads) -> Counts | None:
    """What a policy forbids at any maxSkew: pods in a last resort, and pods short of a minimum."""
    if axis.weights is None:
        return None
    beyond = counts[:-1] - np.minimum(axis.minimums, (shares + _ROUNDING).astype(np.int64))
    is_last_resort = (axis.weights == 0) & axis.weights[axis.live].any()
    misplaced = np.where(is_last_resort, beyond, np.minimum(beyond, 0)) * axis.live
    return np.append(misplaced, counts[-1])


def _left_to_the_scheduler(view: ClusterView, workload: SpreadWorkload) -> list[SpreadRule]:
    """The pod's hostname constraints. Without a policy, Ballast pins no pod to a node."""
    pod = workload.pods[0]
    if any(rule.key == HOSTNAME for rule in workload.rules):
        return []
    return [
        SpreadRule(constraint, revision_group(view, pod, selector), 1, True, None)
        for constraint in pod.placement.constraints
        if constraint.key == HOSTNAME
        and (selector := constraint.selector_for(pod.identity.labels))
        and selector.matches(pod.identity.labels)
    ]
