"""Each workload's pods by domain, and what it would lose with its largest zone."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from webhook.api.selectors import ZONE
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.scheduling.skew import all_domains
from webhook.spread.balance import balance_of
from webhook.spread.rules import SpreadRule, rules_for, siblings
from webhook.spread.workloads import Samples, WorkloadName, bare_group, by_workload

# A workload that asks for no spread has broken no promise. It counts as skewed only if an even
# spread would take this share of its pods out of the fullest zone: 4/1/1 does, 101/100/99 does not.
_WORTH_EVENING = 0.1
_MAX_DOMAINS = 16  # A spread over hosts has thousands, for each workload.


class Spread(msgspec.Struct, rename="camel", gc=False):
    key: str
    pods: dict[str, int]  # Bound or pinned, in each domain that has any or could take some.
    domains_left_out: int  # The emptiest, of a key other than the zone.
    skew: int
    max_skew: int | None  # None if neither the pods nor a policy ask for this spread.
    hard: bool
    policy: str | None
    skewed: bool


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

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


class Surveyed(NamedTuple):
    workload: RunningWorkload
    samples: list[PodRecord]  # One pod of each identity. The first is of the largest.


def survey_workloads(view: ClusterView, namespace: str | None = None) -> list[Surveyed]:
    """Worst first."""
    found = []
    for name, members in by_workload(view, namespace).items():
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
    by_zone = np.sum([tally.bound(zones) for tally in tallies], axis=0)
    placed = sum(sum(tally.on_row.values()) for tally in tallies)
    would_lose = int(by_zone.max(initial=0))

    spreads = [_asked_for(view, sample, rule) for rule in rules_for(view, sample) if rule.adds]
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


def _asked_for(view: ClusterView, pod: PodRecord, rule: SpreadRule) -> Spread:
    pods, skew = balance_of(view, pod, rule)
    limit, policy = rule.constraint.max_skew, rule.policy.name if rule.policy else None
    domains = len(pods)
    if rule.key != ZONE and domains > _MAX_DOMAINS:
        pods = dict(Counter(pods).most_common(_MAX_DOMAINS))
    hard = rule.constraint.hard
    return Spread(rule.key, pods, domains - len(pods), skew, limit, hard, policy, skew > limit)


def _as_it_fell(view: ClusterView, pod: PodRecord, groups: Iterable[PodGroup]) -> Spread:
    pods: dict[str, int] = {}
    for group in groups:
        for zone, count in balance_of(view, pod, zone_rule(pod)._replace(group=group))[0].items():
            pods[zone] = pods.get(zone, 0) + count
    counts = list(pods.values()) or [0]
    avoidable = max(counts) - even_share(counts)
    skewed = avoidable > 0 and avoidable >= _WORTH_EVENING * sum(counts)
    return Spread(ZONE, pods, 0, max(counts) - min(counts), None, False, None, skewed)


def even_share(counts: list[int]) -> int:
    """The most that one domain would hold under an even spread."""
    return -(-sum(counts) // len(counts))


def _severity(workload: RunningWorkload) -> tuple[bool, bool, float, int, str]:
    """A lone pod always loses everything, which no spread can mend: those come last."""
    share = workload.would_lose / max(workload.placed, 1)
    alone = workload.placed + workload.pending < 2
    return not workload.skewed, alone, -share, -workload.would_lose, str(workload)
