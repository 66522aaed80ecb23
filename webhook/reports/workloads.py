"""Each workload's pods by domain, and what it would lose with its largest zone."""

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from webhook.api.selectors import ZONE
from webhook.cluster.columns import Counts
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, PodGroup, add_selected
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.scheduling.skew import all_domains
from webhook.spread.axes import Axis
from webhook.spread.balance import skew_of
from webhook.spread.layout import axes_of
from webhook.spread.rules import SpreadRule, rules_for, siblings
from webhook.spread.workloads import Samples, WorkloadName, bare_group, by_workload

# A workload that asks for no spread has broken no promise. It counts as skewed only if an even
# spread would take this share of its pods out of the fullest zone: 4/1/1 does, 101/100/99 does not.
_WORTH_EVENING = 0.1
_MAX_DOMAINS = 16  # A spread over hosts has thousands, for each workload.


class Spread(msgspec.Struct, rename="camel", gc=False):
    key: str
    pods: dict[str, int]  # The workload's own that have a node, where there are or could be any.
    domains_left_out: int  # The emptiest, of a key other than the zone.
    skew: int
    max_skew: int | None  # None if neither the pods nor a policy ask for this spread.
    hard: bool
    policy: str | None
    skewed: bool
    pending: dict[str, int] = {}  # Those with no node yet whose pin names the domain.
    others: int = 0  # Other workloads' pods, which its constraint counts in the skew too.


class RunningWorkload(msgspec.Struct, rename="camel", gc=False):
    namespace: str
    kind: str
    name: str
    placed: int
    pending: int
    largest_zone: str | None
    would_lose: int  # Placed pods in that zone.
    spreads: list[Spread]  # By zone whether it asks for that or not, and by each key that it does.

    @property
    def skewed(self) -> bool:
        return any(spread.skewed for spread in self.spreads)

    @property
    def object_name(self) -> ObjectName:
        return ObjectName(self.kind, self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Surveyed(NamedTuple):
    workload: RunningWorkload
    samples: list[PodRecord]  # One pod of each identity. The first is of the largest.


def survey_workloads(view: ClusterView, namespace: str | None = None) -> list[Surveyed]:
    """Worst first."""
    found = []
    for name, members in by_workload(view, namespace).items():
        with view.skipped.confine(name.object_name):
            found.append(Surveyed(_workload(view, name, members), [pod for pod, _ in members]))
    return sorted(found, key=lambda each: _severity(each.workload))


def zone_rule(pod: PodRecord) -> SpreadRule:
    """The rule that the plainest SpreadPolicy would give a pod that has a controller."""
    return SpreadRule(Constraint(ZONE, hard=False), siblings(pod), adds=1, own=False, policy=None)


def _workload(view: ClusterView, name: WorkloadName, members: Samples) -> RunningWorkload:
    sample = members[0][0]
    groups = [bare_group(sample) or siblings(sample)]
    if sample.identity.owner:  # During a rollout there are several ReplicaSets.
        groups = list(dict.fromkeys(siblings(pod) for pod, _ in members))
    zones = all_domains(view.nodes, ZONE)
    tallies = [view.pods.tally(group) for group in groups]
    by_zone = _bound(view, groups, zones)
    placed = sum(sum(tally.on_row.values()) for tally in tallies)
    would_lose = int(by_zone.max(initial=0))

    rules = [rule for rule in rules_for(view, sample) if rule.adds]
    spreads = [_asked_for(view, members, groups, rule) for rule in rules]
    if zones.names and all(spread.key != ZONE for spread in spreads):
        spreads.append(_as_it_fell(view, sample, groups))
    return RunningWorkload(
        *name,
        placed=placed,
        pending=max(0, sum(size for _, size in members) - placed),
        largest_zone=zones.names[int(by_zone.argmax())] if would_lose else None,
        would_lose=would_lose,
        spreads=sorted(spreads, key=lambda spread: spread.key != ZONE),
    )


def _asked_for(
    view: ClusterView, members: Samples, groups: list[PodGroup], rule: SpreadRule
) -> Spread:
    (axis,) = axes_of(view, members[0][0], (rule,))
    own, pending = _census(view, groups, axis)
    counted = _bound(view, _every_revision(view, members, rule), axis.domains)
    skew, limit = skew_of(axis, counted), rule.constraint.max_skew
    shown = own
    if rule.key != ZONE and len(own) > _MAX_DOMAINS:
        shown = dict(Counter(own).most_common(_MAX_DOMAINS))
    return Spread(
        key=rule.key,
        pods=shown,
        domains_left_out=len(own) - len(shown),
        skew=skew,
        max_skew=limit,
        hard=rule.constraint.hard,
        policy=rule.policy.name if rule.policy else None,
        skewed=skew > limit,
        pending={name: pods for name, pods in pending.items() if name in shown},
        others=max(0, int(counted.sum()) - sum(own.values())),
    )


def _every_revision(view: ClusterView, members: Samples, rule: SpreadRule) -> list[PodGroup]:
    """The pods that a rule counts. A zone's loss takes every revision, so none is left out."""
    groups: list[PodGroup] = []
    for pod, _ in members:
        if not any(group.includes(pod.identity) for group in groups):
            same = (each for each in rules_for(view, pod) if each.key == rule.key and each.adds)
            own = rule if pod is members[0][0] else next(same, None)
            groups.append(own.group._replace(revision=None) if own else siblings(pod))
    return groups


def _bound(view: ClusterView, groups: list[PodGroup], domains: DomainMap) -> Counts:
    counts: Counts = np.sum([view.pods.tally(group).bound(domains) for group in groups], axis=0)
    return counts


def _census(
    view: ClusterView, groups: list[PodGroup], axis: Axis
) -> tuple[dict[str, int], dict[str, int]]:
    """By domain: the pods on a node, even one that they could no longer go to, and the waiting."""
    domains, anywhere = axis.domains, all_domains(view.nodes, axis.domains.key)
    waiting = np.zeros(len(domains.names), np.int64)
    for group in groups:
        for selectors in view.pods.tally(group).waiting.values():
            add_selected(waiting, domains, selectors)
    bound = _bound(view, groups, anywhere)
    pods = {domains.names[index]: 0 for index in np.flatnonzero(axis.live | (waiting > 0))}
    pods |= {anywhere.names[index]: int(bound[index]) for index in np.flatnonzero(bound)}
    pending = {domains.names[index]: int(waiting[index]) for index in np.flatnonzero(waiting)}
    return dict(sorted(pods.items())), pending


def _as_it_fell(view: ClusterView, pod: PodRecord, groups: list[PodGroup]) -> Spread:
    (axis,) = axes_of(view, pod, (zone_rule(pod),))
    pods, pending = _census(view, groups, axis)
    counts = list(pods.values()) or [0]
    avoidable = max(counts) - even_share(counts)
    skewed = avoidable > 0 and avoidable >= _WORTH_EVENING * sum(counts)
    return Spread(ZONE, pods, 0, max(counts) - min(counts), None, False, None, skewed, pending)


def even_share(counts: list[int]) -> int:
    """The most that one domain would hold under an even spread."""
    return -(-sum(counts) // len(counts))


def _severity(workload: RunningWorkload) -> tuple[bool, float, int, bool, str]:
    """By what a zone's loss would take, whether or not the workload asked for that.

    A lone pod always loses everything, which no spread can mend: those come last.
    """
    share = workload.would_lose / max(workload.placed, 1)
    alone = workload.placed + workload.pending < 2
    return alone, -share, -workload.would_lose, not workload.skewed, str(workload)
