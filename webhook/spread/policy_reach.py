"""Which pods each policy selects and governs, where those pods run, and why."""

from collections import Counter
from dataclasses import dataclass, field

from webhook.api.settings import Settings
from webhook.api.spread_policy import SpreadPolicy, WorkloadPlacement
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.spread_policies import governing
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.spread.balance import Balance, balance_of
from webhook.spread.rebalancing.workloads import SpreadWorkload
from webhook.spread.rules import SpreadRule, rules_for
from webhook.spread.scope import is_exempt
from webhook.spread.spelling import COMMON_KEYS
from webhook.spread.steering import steering_of
from webhook.spread.workloads import WorkloadName

MAX_PLACEMENTS = 20
_MAX_DOMAINS = 20  # The most domains listed for one workload.


@dataclass(slots=True)
class Reach:
    matched: int = 0
    overridden: int = 0
    beyond_limit: int = 0  # Pods for which their namespace's policies name too many keys.
    is_untried: bool = False  # Too many of its namespace's policies come before it, for some pod.
    # There may be thousands of policies, so those with no names share one empty set.
    overridden_by: frozenset[str] = frozenset()
    overrides: frozenset[str] = frozenset()
    skew: int = 0
    groups: set[PodGroup] = field(default_factory=set)
    domains: Counter[str] = field(default_factory=Counter)
    # The next two fields are kept only for a team's policy.
    placements: list[WorkloadPlacement] = field(default_factory=list)
    refused: frozenset[str] = frozenset()  # Policy fields that ask for too many moves.


def add_pods(
    reaches: dict[str, Reach], fork: ClusterView, pod: PodRecord, size: int, settings: Settings
) -> None:
    """Count `size` pods like this one towards each policy in `reaches` that selects them."""
    labels = fork.namespaces[pod.namespace].labels
    policies, own_labels = fork.spread_policies, pod.identity.as_created.labels
    if pod.identity.belongs_to_node or is_exempt(fork, pod):
        return
    for name in reaches.keys() & policies.untried(pod.namespace, own_labels):
        reaches[name].is_untried = True
    if not (matching := policies.matching(pod.namespace, labels, own_labels)):
        return
    winners = governing(matching)
    for policy in matching:
        reach, winner = reaches.get(policy.name) or Reach(), winners.get(policy.key)
        reach.matched += size
        if winner is None:
            reach.beyond_limit += size
        elif winner.name != policy.name:
            reach.overridden += size
            reach.overridden_by = _with(reach.overridden_by, winner.name)
            if winning := reaches.get(winner.name):
                winning.overrides = _with(winning.overrides, policy.name)
    for rule in rules_for(fork, pod):
        if rule.adds and rule.policy and rule.policy.name in reaches:
            _add_group(reaches[rule.policy.name], fork, pod, rule, settings)


def _with(names: frozenset[str], name: str) -> frozenset[str]:
    return names if name in names else names | {name}


def _add_group(
    reach: Reach, fork: ClusterView, pod: PodRecord, rule: SpreadRule, settings: Settings
) -> None:
    if rule.group in reach.groups or (policy := rule.policy) is None:
        return
    balance = _as_shown(balance_of(fork, pod, rule), policy)
    reach.groups.add(rule.group)
    reach.domains.update(balance.pods)
    reach.skew = max(reach.skew, balance.skew)
    if not policy.namespace or len(reach.placements) == MAX_PLACEMENTS:
        return
    kind, namespace, name = fork.workload_of(pod)
    workload = SpreadWorkload(
        WorkloadName(namespace, kind, name), pod.identity.owner, [pod], rules_for(fork, pod)
    )
    for asked in workload.cluster_terms(settings).exceeded_by(policy.rebalance):
        reach.refused = _with(reach.refused, asked)
    steering = steering_of(fork, pod, settings)
    reach.placements.append(
        WorkloadPlacement(
            workload=f"{kind.lower()}/{name}",
            domains=dict(Counter(balance.pods).most_common(_MAX_DOMAINS)),
            skew=balance.skew,
            steered=steering.steered,
            reason=steering.reason.value,
            message=steering.reason.meaning,
            rebalance=workload.terms(settings).mode.value,
        )
    )


def _as_shown(balance: Balance, policy: SpreadPolicy) -> Balance:
    """Hide a team's empty domains, so that its policy is no way to list the labels of nodes.

    A team may have no right to read nodes. The common keys and the declared domains are shown.
    """
    if not policy.namespace or policy.key in COMMON_KEYS:
        return balance
    declared = {domain.name for domain in policy.domains}
    pods = {name: count for name, count in balance.pods.items() if count or name in declared}
    return balance._replace(pods=pods)
