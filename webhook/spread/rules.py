"""Joins a pod's constraints with the policies that select it: one rule for each thing to spread."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from webhook.api.selectors import EVERYTHING, HOSTNAME, Selector
from webhook.api.spread_policy import Domain, SpreadPolicy
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.spread_policies import governing
from webhook.cluster.tally import PodGroup, Revision
from webhook.cluster.view import ClusterView


@dataclass(frozen=True)
class SpreadRule:
    constraint: Constraint  # The pod's own constraint, or one made from the policy.
    group: PodGroup
    adds: int  # 1 if the pod counts towards its own group, and otherwise 0.
    own: bool
    policy: SpreadPolicy | None

    @cached_property
    def key(self) -> str:
        return self.constraint.key

    @cached_property
    def declared(self) -> tuple[Domain, ...]:
        return self.policy.domains if self.policy else ()

    @cached_property
    def fallback_after(self) -> float | None:
        return self.policy.fallback_after if self.policy else None

    @cached_property
    def audited(self) -> bool:
        return self.policy is not None and self.policy.audit

    @cached_property
    def insists(self) -> bool:
        """Whether a pod should wait for its domain rather than exceed maxSkew."""
        return self.constraint.hard or self.fallback_after is not None

    @cached_property
    def is_own_limit(self) -> bool:
        """Whether this is the pod's own hard constraint, and no policy's domains replace it."""
        return self.own and self.constraint.hard and not self.declared

    @cached_property
    def kept_by_scheduler(self) -> bool:
        """Whether the scheduler would keep this spread for a pod that has no pin."""
        return self.is_own_limit and self.fallback_after is None

    @cached_property
    def is_policys_own(self) -> bool:
        """Whether a policy asks for something that nothing but a pin can give."""
        is_hard_by_policy = self.constraint.hard and not self.own
        return bool(self.declared) or self.fallback_after is not None or is_hard_by_policy


class RuleSet:
    """Rules that are pinned together, for the pods of one spec."""

    __slots__ = ("is_all_kept", "is_policys_own", "is_soft", "layout_key", "rules", "unpinned")

    def __init__(self, pod: PodRecord, rules: tuple[SpreadRule, ...]) -> None:
        placement = pod.placement
        self.rules = rules
        self.is_all_kept = all(rule.kept_by_scheduler for rule in rules)
        self.is_policys_own = any(rule.is_policys_own for rule in rules)
        self.is_soft = not all(rule.insists for rule in rules)  # Some rule is only a preference.
        self.unpinned = unpinned_constraints(pod, tuple([rule.key for rule in rules]))
        hard_keys = tuple([each.key for each in placement.constraints if each.hard])
        axes = tuple([_axis_key(rule) for rule in rules])
        # A cache key for all that a layout reads of the pod and its rules. It is quick to hash.
        self.layout_key = _token(placement.rules, placement.preferences, hard_keys, axes)


def unpinned_constraints(pod: PodRecord, keys: tuple[str, ...]) -> list[Constraint]:
    """The hard constraints that the scheduler would still check, but only within the pin."""
    return [each for each in pod.placement.constraints if each.hard and each.key not in keys]


def _axis_key(rule: SpreadRule) -> tuple[object, ...]:
    c = rule.constraint
    policies = c.honor_affinity, c.honor_taints
    return c.key, c.hard, c.min_domains, policies, rule.declared, rule.fallback_after


@lru_cache(maxsize=1024)
def _token(*_: object) -> object:
    return object()


def rules_for(view: ClusterView, pod: PodRecord) -> tuple[SpreadRule, ...]:
    known, key = view.spread_policies.derived, (pod.identity, pod.placement)
    rules: tuple[SpreadRule, ...] | None = known.get(key)
    return known.keep(key, _rules_for(view, pod)) if rules is None else rules


def _rules_for(view: ClusterView, pod: PodRecord) -> tuple[SpreadRule, ...]:
    identity, namespace = pod.identity.as_created, pod.namespace
    of_namespace = view.namespaces[namespace].labels
    policies = governing(view.spread_policies.matching(namespace, of_namespace, identity.labels))

    rules = []
    for constraint in pod.placement.constraints:
        selector, policy = constraint.selector_for(identity.labels), policies.get(constraint.key)
        if selector is None or (constraint.key == HOSTNAME and not policy):
            continue
        if selector.matches(identity.labels):
            group = revision_group(view, pod, selector)
            rules.append(SpreadRule(constraint, group, 1, True, policy))
        elif policy and constraint.hard:
            # The pod does not count towards this constraint, but a pin on its key must still obey
            # it.
            bound_by = policy._replace(domains=(), fallback_after=None)
            rules.append(SpreadRule(constraint, PodGroup(namespace, selector), 0, True, bound_by))

    for key in sorted(policies.keys() - {rule.key for rule in rules if rule.adds}):
        policy = policies[key]
        group = siblings(pod) if identity.owner else PodGroup(namespace, policy.pods)
        constraint = Constraint(key, policy.max_skew, policy.hard)
        rules.append(SpreadRule(constraint, group, 1, False, policy))

    chosen = {key for key, _ in pod.placement.rules.selector}
    return tuple(rule for rule in rules if rule.key not in chosen)


def revision_group(view: ClusterView, pod: PodRecord, selector: Selector) -> PodGroup:
    """The pods that a constraint selects, without the workload's other revisions."""
    return PodGroup(pod.namespace, selector, _revision(view, pod))


def _revision(view: ClusterView, pod: PodRecord) -> Revision | None:
    if (owner := pod.identity.owner) is None:
        return None
    others = view.controllers.other_revisions(pod.namespace, owner)
    own_hash = pod.identity.revision_hash
    return Revision(owner, others, own_hash) if others or owner.revision_of or own_hash else None


def siblings(pod: PodRecord) -> PodGroup:
    """The pods of the same controller and revision."""
    owner, own_hash = pod.identity.owner, pod.identity.revision_hash
    revision = Revision(owner, hash=own_hash) if owner and own_hash else None
    return PodGroup(pod.namespace, EVERYTHING, revision, owner)
