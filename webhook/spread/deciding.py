"""Whether to pin a pod, and where. Admission, explain, rescue and costs all ask here."""

from webhook.api.annotations import Pairs
from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.controllers import kind_of
from webhook.cluster.kinds import FOR_SPREAD, OPTIONAL, Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, evaluate, volumes
from webhook.spread import stateful
from webhook.spread.checking import checking_beside_a_volume, checking_for
from webhook.spread.choice import choose
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.domain_stats import DomainStats
from webhook.spread.pod_rules import PodRules, pod_rules_for
from webhook.spread.risks import risk_of_pin, takes_a_preference
from webhook.spread.rules import SpreadRule
from webhook.spread.safeguards import Safeguards
from webhook.spread.scope import why_owner_gets_no_pin


def decide(
    view: ClusterView,
    pod: PodRecord,
    settings: Settings = DEFAULTS,
    *,
    keep: Pairs = (),
    is_moving: bool = False,
    preview: bool = False,
) -> Decision:
    """Decide for a new pod. The view is not changed.

    To ask about a pod that exists, remove it from a fork and pass `pod.replacement()`. `keep` is an
    earlier choice, which stands if it is still sound. `is_moving` says that the pod replaces one
    that is being moved, so it may wait for a node in the `keep` domain. With `preview`, audited
    policies count as enforced, and audited pods as pinned.
    """
    if view.stale and not view.is_current(FOR_SPREAD):
        return Abstain(Reason.STALE)
    pod_rules = pod_rules_for(view, pod, settings, preview)
    if reason := pod_rules.out_of_scope_reason or why_owner_gets_no_pin(view, pod):
        # A pin to the pod's volume strands nothing, and may be all that lets the pod run.
        tied = reason is Reason.RESCUED and volumes_domain(
            evaluate(view, pod), pod_rules.rules, None
        )
        return tied or Abstain(reason, pod_rules.rules if reason is Reason.RESCUED else ())
    if view.stale and not _is_current_for(view, pod):
        return Abstain(Reason.STALE)
    if not (rules := pod_rules.rules):
        return Abstain(Reason.AUDITED)

    evaluation = evaluate(view, pod)
    decision = _decide(
        evaluation, pod_rules, Safeguards(view, pod, settings, is_moving), keep, preview
    )
    if _buys_nothing(view, pod, rules, decision.stats):
        return Abstain(Reason.NO_GAIN, rules, decision.stats)
    if decision.labels:
        return decision
    return volumes_domain(evaluation, rules, decision.stats) or decision


def decide_again(fork: ClusterView, pod: PodRecord, settings: Settings = DEFAULTS) -> Decision:
    """What the replacement of a pod would get. The pod is taken out of the fork, and put back."""
    is_there = fork.pods.get(pod.namespace, pod.name) is pod
    if is_there:
        fork.remove_pod(pod.namespace, pod.name)
    try:
        return decide(fork, pod.replacement(), settings, preview=True)
    finally:
        if is_there:
            fork.add_pod(pod)


def _decide(
    evaluation: Evaluation, pod_rules: PodRules, safeguards: Safeguards, keep: Pairs, preview: bool
) -> Decision:
    """Pin every key if that is safe, or else only those of the rules that insist.

    The pod may get a preference on the other keys.
    """
    pod, storage, rules = evaluation.pod, evaluation.storage, pod_rules.rules
    if evaluation.unmodelled() or (devices := evaluation.devices).unknown:
        return Abstain(Reason.UNMODELLED, rules)
    if devices.shares_a_place:
        return Abstain(Reason.SHARED_CLAIM, rules)
    if storage is None or (storage.provisions and not safeguards.can_rescue):
        return Abstain(Reason.UNKNOWN_VOLUME, rules)

    reason, stats, preference = Reason.NOT_RESCUABLE, None, None
    for rule_set in pod_rules.attempts(evaluation):
        cell, reason, stats = choose(evaluation, rule_set, safeguards, keep, preview)
        if cell is None:
            continue
        labels, checking = (
            stats.layout.labels(cell),
            checking_for(evaluation, stats, cell, safeguards),
        )
        if isinstance(checking, Reason):
            reason = checking
        elif reason is Reason.LEAST_LOADED and (
            risk := risk_of_pin(evaluation, stats, cell, safeguards, checking)
        ):
            reason = risk
            if preference is None and takes_a_preference(pod):
                preference, keep = Abstain(risk, rules, stats, labels), labels
        else:
            rest = _on_other_keys(preference.preferred, labels) if preference else ()
            return Pin(labels, reason, rules, stats, *checking, rest)
    return preference or Abstain(reason, rules, stats)


def _on_other_keys(preferred: Pairs, pinned: Pairs) -> Pairs:
    return tuple(each for each in preferred if each[0] not in dict(pinned))


def volumes_domain(
    evaluation: Evaluation, rules: tuple[SpreadRule, ...], stats: DomainStats | None
) -> Pin | None:
    """Pin the keys on which the pod's volumes leave it one domain, whatever else is in doubt.

    Such a pin rules out no node that the pod could use, and without the pin, maxSkew could keep the
    pod from its volume.
    """
    if evaluation.storage is None or not (bound := evaluation.storage.bound):
        return None
    if evaluation.unmodelled():
        return None
    names = {rule.key: stateful.domains_reached(evaluation.view, rule.key, bound) for rule in rules}
    hard = (rule.key for rule in rules if rule.constraint.hard)
    if not (tied := {key: names[key][0] for key in hard if len(names[key]) == 1}):
        return None
    if isinstance(checking := checking_beside_a_volume(evaluation, tuple(tied)), Reason):
        return None
    return Pin(tuple(tied.items()), Reason.VOLUME, rules, stats, *checking)


def _is_current_for(view: ClusterView, pod: PodRecord) -> bool:
    if Kind.TEAM_POLICIES in view.stale and any(view.spread_policies.valid_in(pod.namespace)):
        return False
    kind = pod.identity.owner and kind_of(pod.identity.owner)
    needed = volumes.kinds_read(view, pod) | ({kind} if kind else set())
    return view.is_current(needed - OPTIONAL)


def _buys_nothing(
    view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...], stats: DomainStats | None
) -> bool:
    """Whether a pin gains nothing, because the workload has only one pod or only one domain."""
    has_no_choice = stats is not None and stats.layout.offers_no_choice
    if stats is not None and not has_no_choice and any(stats.tallies):
        return False
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    if controller is None or any(rule.declared for rule in rules):
        return False
    is_single = max(controller.replicas, controller.final_size) <= 1
    if has_no_choice or not is_single:
        return has_no_choice
    return stats is not None or not any(view.pods.tally(rule.group) for rule in rules)
