"""Joins a pod's constraints with the policies that select it: one rule for each thing to spread."""

from typing import NamedTuple

from webhook.api.selectors import EVERYTHING, HOSTNAME
from webhook.api.spread_policy import Domain, SpreadPolicy
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import Group
from webhook.cluster.view import Cluster


class Rule(NamedTuple):
    constraint: Constraint  # The pod's own, or one made from the policy.
    group: Group
    adds: int  # 1 if the pod counts towards its own group.
    own: bool
    policy: SpreadPolicy | None

    @property
    def key(self) -> str:
        return self.constraint.key

    @property
    def declared(self) -> tuple[Domain, ...]:
        return self.policy.domains if self.policy else ()

    @property
    def fallback_after(self) -> float | None:
        return self.policy.fallback_after if self.policy else None

    @property
    def audited(self) -> bool:
        return self.policy is not None and self.policy.audit

    @property
    def insists(self) -> bool:
        """Whether a pod should wait for its domain rather than exceed maxSkew."""
        return self.constraint.hard or self.fallback_after is not None

    @property
    def kept_by_scheduler(self) -> bool:
        """Whether the scheduler would keep this spread for a pod that has no pin."""
        is_plain = not self.declared and self.fallback_after is None
        return self.own and self.constraint.hard and is_plain


def rules_for(cluster: Cluster, pod: PodRecord) -> tuple[Rule, ...]:
    cohort = pod.cohort
    policies: dict[str, SpreadPolicy] = {}
    namespace = cluster.namespace(cohort.namespace)
    for policy in cluster.spread_policies.matching(namespace.labels, cohort.labels):
        policies.setdefault(policy.key, policy)

    rules = []
    revision = cohort.owner if cohort.owner and cohort.owner.deployment else None
    for constraint in pod.placement.constraints:
        selector = constraint.selector_for(cohort.labels)
        if selector is not None and (constraint.key != HOSTNAME or HOSTNAME in policies):
            group = Group(cohort.namespace, selector, revision)
            adds = int(selector.matches(cohort.labels))
            rules.append(Rule(constraint, group, adds, True, policies.get(constraint.key)))

    for key in sorted(policies.keys() - {rule.key for rule in rules}):
        policy = policies[key]
        group = siblings(pod) if cohort.owner else Group(cohort.namespace, policy.pods)
        rules.append(Rule(Constraint(key, policy.max_skew, policy.hard), group, 1, False, policy))

    chosen = {key for key, _ in pod.placement.rules.selector}
    return tuple(rule for rule in rules if rule.key not in chosen)


def siblings(pod: PodRecord) -> Group:
    """The pods of the same controller."""
    return Group(pod.cohort.namespace, EVERYTHING, owner=pod.cohort.owner)


def is_exempt(cluster: Cluster, pod: PodRecord) -> bool:
    """Whether the pod or its namespace has opted out."""
    namespace = cluster.namespaces.get(pod.cohort.namespace)
    return pod.cohort.ignored or (namespace is not None and namespace.ignored)
