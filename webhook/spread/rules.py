"""Joins a pod's constraints with the policies that select it: one rule for each thing to spread."""

from typing import NamedTuple

from webhook.api.selectors import EVERYTHING, HOSTNAME
from webhook.api.spread_policy import Domain, SpreadPolicy
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView


class SpreadRule(NamedTuple):
    constraint: Constraint  # The pod's own, or one made from the policy.
    group: PodGroup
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


def rules_for(view: ClusterView, pod: PodRecord) -> tuple[SpreadRule, ...]:
    identity = pod.identity
    policies: dict[str, SpreadPolicy] = {}
    namespace = view.namespace(identity.namespace)
    for policy in view.spread_policies.matching(namespace.labels, identity.labels):
        policies.setdefault(policy.key, policy)

    rules = []
    revision = identity.owner if identity.owner and identity.owner.deployment else None
    for constraint in pod.placement.constraints:
        selector = constraint.selector_for(identity.labels)
        if selector is not None and (constraint.key != HOSTNAME or HOSTNAME in policies):
            group = PodGroup(identity.namespace, selector, revision)
            adds = int(selector.matches(identity.labels))
            rules.append(SpreadRule(constraint, group, adds, True, policies.get(constraint.key)))

    for key in sorted(policies.keys() - {rule.key for rule in rules}):
        policy = policies[key]
        group = siblings(pod) if identity.owner else PodGroup(identity.namespace, policy.pods)
        rules.append(
            SpreadRule(Constraint(key, policy.max_skew, policy.hard), group, 1, False, policy)
        )

    chosen = {key for key, _ in pod.placement.rules.selector}
    return tuple(rule for rule in rules if rule.key not in chosen)


def siblings(pod: PodRecord) -> PodGroup:
    """The pods of the same controller."""
    return PodGroup(pod.identity.namespace, EVERYTHING, owner=pod.identity.owner)


def is_exempt(view: ClusterView, pod: PodRecord) -> bool:
    """Whether the pod or its namespace has opted out."""
    namespace = view.namespaces.get(pod.identity.namespace)
    return pod.identity.ignored or (namespace is not None and namespace.ignored)
