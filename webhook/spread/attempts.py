"""What a decision takes from a pod's spec and its policies. Siblings share the answer."""

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, skew
from webhook.spread.decisions import Reason
from webhook.spread.rules import RuleSet, SpreadRule, rules_for, unpinned_constraints
from webhook.spread.scope import is_rescuable, out_of_scope

# Rules to pin together, and why they cannot be if so.
Attempt = tuple[RuleSet, Reason | None]


class Brief:
    """It holds until a policy, a namespace or a workload's revisions change."""

    __slots__ = ("_attempts", "_epoch", "dismissal", "rules", "settings")

    def __init__(self, view: ClusterView, pod: PodRecord, settings: Settings, preview: bool):
        self.settings = settings
        self.dismissal = out_of_scope(view, pod, settings)
        every = () if self.dismissal else rules_for(view, pod)
        if not every:
            self.dismissal = self.dismissal or Reason.NOTHING_TO_SPREAD
        self.rules = tuple([rule for rule in every if preview or not rule.audited])
        self._attempts: list[Attempt] = []
        self._epoch = -1

    def attempts(self, evaluation: Evaluation) -> list[Attempt]:
        """The sets of rules to try, largest first."""
        view, pod = evaluation.view, evaluation.pod
        if self._epoch != view.nodes.epoch:
            # An operator's pod gets here only if it has asked for pins.
            owner = pod.identity.owner
            has_asked = owner is not None and not owner.tolerates_pins
            sets = _rule_sets(view, self.rules, has_asked or is_rescuable(pod, self.settings))
            self._attempts = [(RuleSet(pod, each), objection(pod, each)) for each in sets]
            self._epoch = view.nodes.epoch
        return self._attempts


def brief_for(view: ClusterView, pod: PodRecord, settings: Settings, preview: bool) -> Brief:
    known = view.spread_policies.derived
    key = pod.identity, pod.placement, pod.pin, pod.node, preview
    brief: Brief | None = known.get(key)
    if brief is None or brief.settings is not settings:
        brief = Brief(view, pod, settings, preview)
        known.keep(key, brief)
    return brief


def objection(pod: PodRecord, rules: tuple[SpreadRule, ...]) -> Reason | None:
    """Why these keys cannot be pinned, whatever their domains."""
    keys = tuple([rule.key for rule in rules])
    for other in unpinned_constraints(pod, keys):
        if other.min_domains > 1 and other.honor_affinity:
            return Reason.NARROWS_MIN_DOMAINS
    if pod.identity.owner is None:
        # Applying the manifest again would set these fields back, and they are immutable.
        constraints = pod.placement.constraints
        rewrites = any(each.key in keys and skew.blocks_pin(each) for each in constraints)
        if rewrites or pod.placement.rules.selector:
            return Reason.BREAKS_REAPPLY
    return None


def _rule_sets(
    view: ClusterView, rules: tuple[SpreadRule, ...], pins_soft_rules: bool
) -> list[tuple[SpreadRule, ...]]:
    hard = [rule for rule in rules if rule.constraint.hard]
    if len(hard) == len(rules):
        return [rules]
    sets = [hard]
    if pins_soft_rules:
        # A soft key that no node has would only veto the other keys.
        known = [rule for rule in rules if rule.insists or rule.key in view.nodes.label_keys]
        sets = [known or list(rules), [rule for rule in rules if rule.insists], hard]
    distinct: list[tuple[SpreadRule, ...]] = []
    for each in map(tuple, sets):
        if any(rule.adds for rule in each) and each not in distinct:
            distinct.append(each)
    return distinct
