"""Whether to pin a pod, and where. Admission, explain, rescue and costs all ask here."""

from webhook.api.annotations import Pairs
from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.controllers import kind_of
from webhook.cluster.kinds import FOR_SPREAD, OPTIONAL
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import Evaluation, evaluate, skew, volumes
from webhook.spread import stateful
from webhook.spread.choice import choose
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.domain_stats import DomainStats, unpinned_constraints
from webhook.spread.rules import SpreadRule, rules_for
from webhook.spread.scope import is_rescuable, out_of_scope, owner_objects


def decide(
    view: ClusterView,
    pod: PodRecord,
    settings: Settings = DEFAULTS,
    *,
    keep: Pairs = (),
    preview: bool = False,
) -> Decision:
    """Decide for a new pod. The view is left as it is.

    To ask about a pod that exists, remove it from a fork and pass `pod.replacement()`. `keep` is an
    earlier choice, which stands if it is still sound. With `preview`, audited policies count as
    enforced, and audited pods as pinned.
    """
    if view.stale and not view.is_current(FOR_SPREAD):
        return Abstain(Reason.STALE)
    if reason := out_of_scope(view, pod, settings):
        return Abstain(reason)
    if not (every := rules_for(view, pod)):
        return Abstain(Reason.NOTHING_TO_SPREAD)
    if reason := owner_objects(view, pod):
        return Abstain(reason)
    if view.stale and not _is_current_for(view, pod):
        return Abstain(Reason.STALE)
    if not (rules := every if preview else tuple([rule for rule in every if not rule.audited])):
        return Abstain(Reason.AUDITED)

    evaluation = evaluate(view, pod)
    labels, reason, stats = _decide(evaluation, rules, is_rescuable(pod, settings), keep, preview)
    if _buys_nothing(view, pod, rules, stats):
        return Abstain(Reason.NO_GAIN, rules, stats)
    if labels:
        return Pin(labels, reason, rules, stats)
    return volumes_domain(evaluation, rules, stats) or Abstain(reason, rules, stats)


def decide_again(fork: ClusterView, pod: PodRecord, settings: Settings = DEFAULTS) -> Decision:
    """What the replacement of a pod would get. The pod is taken out of the fork, and put back."""
    is_there = fork.pods.get(pod.namespace, pod.name) is pod
    if is_there:
        fork.remove_pod(pod.namespace, pod.name)
    decision = decide(fork, pod.replacement(), settings, preview=True)
    if is_there:
        fork.add_pod(pod)
    return decision


def _decide(
    evaluation: Evaluation,
    rules: tuple[SpreadRule, ...],
    rescuable: bool,
    keep: Pairs,
    preview: bool,
) -> tuple[Pairs, Reason, DomainStats | None]:
    """Pin every rule's key if the pod can run there, and otherwise only those that insist."""
    view, pod, storage = evaluation.view, evaluation.pod, evaluation.storage
    if pod.placement.unmodelled or evaluation.devices.unknown:
        return (), Reason.UNMODELLED, None
    if evaluation.devices.shares_a_place:
        return (), Reason.SHARED_CLAIM, None
    if (fallback := view.fallbacks.of(pod)) and fallback.hands_off:
        return (), Reason.RESCUED, None
    if storage is None or (storage.provisions and not rescuable):
        return (), Reason.UNKNOWN_VOLUME, None

    reason, stats = Reason.NOT_RESCUABLE, None
    for attempt in _attempts(view, rules, rescuable):
        if objection := _objection(pod, attempt):
            reason = objection
            continue
        cell, reason, stats = choose(evaluation, attempt, rescuable, keep, preview)
        if cell is not None:
            return stats.layout.labels(cell), reason, stats
    return (), reason, stats


def volumes_domain(
    evaluation: Evaluation, rules: tuple[SpreadRule, ...], stats: DomainStats | None
) -> Pin | None:
    """Pin the keys on which the pod's volumes leave it one domain, whatever else is in doubt.

    Such a pin takes no node away, and without it maxSkew could keep the pod from its volume.
    """
    if evaluation.storage is None or not (bound := evaluation.storage.bound):
        return None
    names = {rule.key: stateful.domains_reached(evaluation.view, rule.key, bound) for rule in rules}
    tied = tuple(rule for rule in rules if rule.constraint.hard and len(names[rule.key]) == 1)
    if not tied or _objection(evaluation.pod, tied):
        return None
    labels = tuple({rule.key: names[rule.key][0] for rule in tied}.items())
    return Pin(labels, Reason.VOLUME, rules, stats)


def _is_current_for(view: ClusterView, pod: PodRecord) -> bool:
    kind = pod.identity.owner and kind_of(pod.identity.owner)
    needed = volumes.kinds_read(view, pod) | ({kind} if kind else set())
    return view.is_current(needed - OPTIONAL)


def _buys_nothing(
    view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...], stats: DomainStats | None
) -> bool:
    """Whether a workload has nothing to be spread against, or nowhere to be spread over."""
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    if controller is None:
        return False
    is_pointless = stats is not None and stats.layout.offers_no_choice
    if not is_pointless and max(controller.replicas, controller.final_size) <= 1:
        tallies = stats.tallies if stats else [view.pods.tally(rule.group) for rule in rules]
        is_pointless = not any(tallies)
    return is_pointless and not any(rule.declared for rule in rules)


def _attempts(
    view: ClusterView, rules: tuple[SpreadRule, ...], rescuable: bool
) -> list[tuple[SpreadRule, ...]]:
    """The sets of rules to try, largest first."""
    hard = [rule for rule in rules if rule.constraint.hard]
    if len(hard) == len(rules):
        return [rules]
    sets = [hard]
    if rescuable:
        # A soft key that no node has would only veto the other keys.
        known = [rule for rule in rules if rule.insists or rule.key in view.nodes.label_keys]
        sets = [known or list(rules), [rule for rule in rules if rule.insists], hard]
    attempts: list[tuple[SpreadRule, ...]] = []
    for each in map(tuple, sets):
        if any(rule.adds for rule in each) and each not in attempts:
            attempts.append(each)
    return attempts


def _objection(pod: PodRecord, rules: tuple[SpreadRule, ...]) -> Reason | None:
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
