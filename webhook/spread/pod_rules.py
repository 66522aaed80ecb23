"""What a decision takes from a pod's spec and its policies. Siblings share the answer."""

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation
from webhook.spread.decisions import Reason
from webhook.spread.rules import RuleSet, SpreadRule, rules_for
from webhook.spread.scope import is_rescuable, out_of_scope


class PodRules:
    """The rules of one pod spec. They hold until a policy, a namespace or the revisions change."""

    __slots__ = ("_attempts", "_epoch", "out_of_scope_reason", "rules", "settings")

    def __init__(self, view: ClusterView, pod: PodRecord, settings: Settings, preview: bool):
        self.settings = settings
        self.out_of_scope_reason = out_of_scope(view, pod, settings)
        every = () if self.out_of_scope_reason else rules_for(view, pod)
        if not every:
            self.out_of_scope_reason = self.out_of_scope_reason or Reason.NOTHING_TO_SPREAD
        self.rules = tuple([rule for rule in every if preview or not rule.audited])
        self._attempts: list[RuleSet] = []
        self._epoch = -1, False

    def attempts(self, evaluation: Evaluation) -> list[RuleSet]:
        """The sets of rules to try to pin together, largest first."""
        view, pod = evaluation.view, evaluation.pod
        if self._epoch != (epoch := (view.nodes.epoch, view.autoscalers.is_present)):
            # An operator's pod gets this far only if it has opted in to pins.
            owner = pod.identity.owner
            has_asked = owner is not None and not owner.tolerates_pins
            sets = _rule_sets(view, self.rules, has_asked or is_rescuable(pod, self.settings))
            self._attempts = [RuleSet(pod, each) for each in sets]
            self._epoch = epoch
        return self._attempts


def pod_rules_for(view: ClusterView, pod: PodRecord, settings: Settings, preview: bool) -> PodRules:
    known = view.spread_policies.derived
    key = pod.identity, pod.placement, pod.pin, pod.node, preview
    pod_rules: PodRules | None = known.get(key)
    if pod_rules is None or pod_rules.settings is not settings:
        pod_rules = PodRules(view, pod, settings, preview)
        known.keep(key, pod_rules)
    return pod_rules


def _rule_sets(
    view: ClusterView, rules: tuple[SpreadRule, ...], pins_soft_rules: bool
) -> list[tuple[SpreadRule, ...]]:
    """The sets of rules to try in turn, until some node meets a whole set.

    A team's policy on one key gives way before a SpreadPolicy on another that forbids overrides.
    """
    sets = _hard_rules_last(view, rules, pins_soft_rules)
    reserved = [rule for rule in rules if rule.policy and not rule.policy.allows_override]
    if not reserved:
        return sets
    others = tuple(r for r in rules if r.own or not (r.policy and r.policy.namespace))
    sets += [each for each in _hard_rules_last(view, others, pins_soft_rules) if each not in sets]
    return sorted(sets, key=lambda each: sum(rule not in each for rule in reserved))


def _hard_rules_last(
    view: ClusterView, rules: tuple[SpreadRule, ...], pins_soft_rules: bool
) -> list[tuple[SpreadRule, ...]]:
    hard = [rule for rule in rules if rule.constraint.hard]
    if len(hard) == len(rules):
        return [rules]
    sets = [hard]
    if pins_soft_rules:
        # Leave out a soft key that no node has or could come to have. It would only keep the other
        # keys from being pinned.
        known = [
            rule
            for rule in rules
            if rule.insists
            or rule.key in view.nodes.label_keys
            or (rule.declared and view.autoscalers.is_present)
        ]
        sets = [known or list(rules), [rule for rule in rules if rule.insists], hard]
    distinct: list[tuple[SpreadRule, ...]] = []
    for each in map(tuple, sets):
        if any(rule.adds for rule in each) and each not in distinct:
            distinct.append(each)
    return distinct
