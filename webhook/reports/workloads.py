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
_MAX_DOMAINS = 16  # The most domains listed. A spread over hosts has thousands for each workload.


class Spread(msgspec.Struct, rename="camel", gc=False):
    key: str
    pods: dict[str, int]  # The workload's bound pods, in each domain that has or could take some.
    domains_left_out: int  # For a key other than the zone, `pods` has only the fullest domains.
    skew: int
    max_skew: int | None  # None if neither the pods nor a policy ask for this spread.
    hard: bool
    policy: str | None
    skewed: bool
    pending: dict[str, int] = {}  # The pods that are pinned to each domain and have no node yet.
    others: int = 0  # Other workloads' pods, which its constraint counts in the skew too.
    outside: int = 0  # The workload's pods on nodes that lack the key, and so are in no domain.


class RunningWorkload(msgspec.Struct, rename="camel", gc=False):
    namespace: str
    kind: str
    name: str
    placed: int
    pending: int
    largest_zone: str | None
    would_lose: int  # The placed pods in the largest zone.
    spreads: list[Spread]  # One for the zone, and one for each other key that it is spread by.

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
    samples: list[PodRecord]  # One pod of each identity. The most common identity comes first.


def survey_workloads(view: ClusterView, namespace: str | None = None) -> list[Surveyed]:
    """Survey the workloads, worst first."""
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
    by_zone = _bound(view, groups, zones)
    placed = _placed(view, groups)
    would_lose = int(by_zone.max(initial=0))

    rules = [rule for rule in rules_for(view, sample) if rule.adds]
    spreads = [_requested_spread(view, members, groups, rule) for rule in rules]
    if zones.names and all(spread.key != ZONE for spread in spreads):
        spreads.append(_unrequested_zone_spread(view, sample, groups))
    return RunningWorkload(
        *name,
        placed=placed,
        pending=max(0, sum(size for _, size in members) - placed),
        largest_zone=zones.names[int(by_zone.argmax())] if would_lose else None,
        would_lose=would_lose,
        spreads=sorted(spreads, key=lambda spread: spread.key != ZONE),
    )


def _requested_spread(
    view: ClusterView, members: Samples, groups: list[PodGroup], rule: SpreadRule
) -> Spread:
    (axis,) = axes_of(view, members[0][0], (rule,))
    own, pending = _pods_by_domain(view, groups, axis)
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
        others=max(0, int(counted.sum()) - sum(own.values()) - _being_moved(view, members[0][0])),
        outside=_placed(view, groups) - sum(own.values()),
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


def _being_moved(view: ClusterView, sample: PodRecord) -> int:
    """Count the workload's pods that a move has taken from their ReplicaSet, and that still run."""
    released = (pod for pod in view.pods.released.values() if pod.namespace == sample.namespace)
    running = (pod for pod in released if not pod.terminating)
    return sum(view.workload_of(pod) == view.workload_of(sample) for pod in running)


def _placed(view: ClusterView, groups: list[PodGroup]) -> int:
    return sum(sum(view.pods.tally(group).on_row.values()) for group in groups)


def _bound(view: ClusterView, groups: list[PodGroup], domains: DomainMap) -> Counts:
    counts: Counts = np.sum([view.pods.tally(group).bound(domains) for group in groups], axis=0)
    return counts


def _pods_by_domain(
    view: ClusterView, groups: list[PodGroup], axis: Axis
) -> tuple[dict[str, int], dict[str, int]]:
    """Count the pods that have a node, and the Pending pods that are pinned, in each domain.

    A pod counts even if its node would no longer accept it, for example because of a new taint.
    """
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


def _unrequested_zone_spread(view: ClusterView, pod: PodRecord, groups: list[PodGroup]) -> Spread:
    (axis,) = axes_of(view, pod, (zone_rule(pod),))
    pods, pending = _pods_by_domain(view, groups, axis)
    counts = list(pods.values()) or [0]
    avoidable = max(counts) - even_share(counts)
    skewed = avoidable > 0 and avoidable >= _WORTH_EVENING * sum(counts)
    skew, outside = max(counts) - min(counts), _placed(view, groups) - sum(counts)
    return Spread(ZONE, pods, 0, skew, None, False, None, skewed, pending, outside=outside)


def even_share(counts: list[int]) -> int:
    """The most that one domain would hold under an even spread."""
    return -(-sum(counts) // len(counts))


def _severity(workload: RunningWorkload) -> tuple[float, int, bool, str]:
    """Order by the share of its pods that a workload loses with a zone, and then by their count."""
    share = workload.would_lose / max(workload.placed, 1)
    return -share, -workload.would_lose, not workload.skewed, str(workload)
