"""Whether to pin a pod, and where. Nothing here changes the state."""

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.settings import Settings
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import skew, volumes
from webhook.scheduling.volumes import Storage, storage_of
from webhook.spread.decisions import Abstain, Decision, Pin, Reason
from webhook.spread.domain_stats import DomainStats, domain_stats, unpinned_constraints
from webhook.spread.rules import SpreadRule, is_exempt

_RESTORED_BY_VELERO = "velero.io/restore-name"


def out_of_scope(view: ClusterView, pod: PodRecord, settings: Settings) -> Reason | None:
    """Why a pod is none of Ballast's business, whatever it asks for."""
    if pod.node or pod.identity.mirror or pod.identity.is_daemon:
        return Reason.HAS_NODE
    if pod.placement.gated:
        return Reason.GATED
    if pod.placement.scheduler not in settings.schedulers:
        return Reason.OTHER_SCHEDULER
    if is_exempt(view, pod):
        return Reason.OPTED_OUT
    return None


def is_rescuable(pod: PodRecord, settings: Settings) -> bool:
    """Whether the pod could be deleted, at no cost, if its pin strands it."""
    owner = pod.identity.owner
    restored = _RESTORED_BY_VELERO in pod.identity.labels
    return settings.rescue and owner is not None and owner.replaces_freely and not restored


def choose(
    view: ClusterView,
    pod: PodRecord,
    rules: tuple[SpreadRule, ...],
    settings: Settings,
    keep: Pairs = (),
) -> Decision:
    """`keep` is an earlier choice for this very pod, which stands if it is still sound."""
    storage = storage_of(view, pod)
    decision = _choose(view, pod, rules, storage, is_rescuable(pod, settings), keep)
    if isinstance(decision, Abstain):
        return volumes_domain(view, pod, rules) or decision
    return decision


def _choose(
    view: ClusterView,
    pod: PodRecord,
    rules: tuple[SpreadRule, ...],
    storage: Storage | None,
    rescuable: bool,
    keep: Pairs,
) -> Decision:
    """Pin every rule's key if the pod can run there, and otherwise only those that insist."""
    if pod.placement.unmodelled:
        return Abstain(Reason.UNMODELLED)
    if view.pods.repels(pod.identity):
        return Abstain(Reason.REPELLED)
    if (fallback := view.fallbacks.of(pod)) and fallback.hands_off:
        return Abstain(Reason.RESCUED)
    if storage is None or (storage.provisions and not rescuable):
        return Abstain(Reason.UNKNOWN_VOLUME)

    decision: Decision = Abstain(Reason.NOT_RESCUABLE)
    for attempt in attempts(view, rules, rescuable):
        if objection := _objection(pod, attempt):
            decision = Abstain(objection)
            continue
        cells = domain_stats(view, pod, attempt, storage)
        decision = _pick(cells, attempt, storage, rescuable, keep)
        if decision.reason is Reason.DEMANDED:
            decision = _rather_than_wait(view, pod, cells, attempt, storage, keep) or decision
        if isinstance(decision, Pin) and _risks_eviction(view, pod, cells, attempt, decision):
            decision = Abstain(Reason.WOULD_PREEMPT)
        if isinstance(decision, Pin):
            break
    return decision


def volumes_domain(view: ClusterView, pod: PodRecord, rules: tuple[SpreadRule, ...]) -> Pin | None:
    """Pin the keys on which the pod's volumes leave it one domain, whatever else is in doubt.

    Such a pin takes no node away, and without it maxSkew could keep the pod from its volume.
    """
    storage = storage_of(view, pod)
    if storage is None or not storage.bound:
        return None
    reached = volumes.within(view.nodes, storage.bound)
    names = {rule.key: skew.domain_names(view.nodes, rule.key, reached) for rule in rules}
    tied = tuple(rule for rule in rules if rule.constraint.hard and len(names[rule.key]) == 1)
    if not tied or _objection(pod, tied):
        return None
    return Pin(tuple({rule.key: names[rule.key][0] for rule in tied}.items()), Reason.VOLUME)


def attempts(
    view: ClusterView, rules: tuple[SpreadRule, ...], rescuable: bool
) -> list[tuple[SpreadRule, ...]]:
    """The sets of rules to try, largest first."""
    hard = [rule for rule in rules if rule.constraint.hard]
    if len(hard) == len(rules):
        return [rules]
    sets = [hard]
    if rescuable:
        # A soft key that no node has would only veto the other keys.
        known = [r for r in rules if r.insists or len(view.nodes.label(r.key).values) > 1]
        sets = [known or list(rules), [rule for rule in rules if rule.insists], hard]
    return [each for each in dict.fromkeys(map(tuple, sets)) if each]


def blocks_pin(constraint: Constraint) -> bool:
    """Whether the scheduler would refuse a pin on this constraint's key, unless it is rewritten.

    A pin leaves one eligible domain, which is fewer than any minDomains. And under
    `nodeAffinityPolicy: Ignore` the scheduler goes on comparing it with the others.
    """
    return constraint.hard and (constraint.min_domains > 1 or not constraint.honor_affinity)


def could_preempt(view: ClusterView, pod: PodRecord, among: Mask) -> bool:
    return pod.placement.preempts and any(
        priority < pod.placement.priority and pods[among].any()
        for priority, pods in view.nodes.priorities.items()
    )


def _objection(pod: PodRecord, rules: tuple[SpreadRule, ...]) -> Reason | None:
    keys = tuple([rule.key for rule in rules])
    for other in unpinned_constraints(pod, keys):
        if other.min_domains > 1 and other.honor_affinity:
            return Reason.NARROWS_MIN_DOMAINS
    if pod.identity.owner is None:
        # Applying the manifest again would set these fields back, and they are immutable.
        rewrites = any(each.key in keys and blocks_pin(each) for each in pod.placement.constraints)
        if rewrites or pod.placement.rules.selector:
            return Reason.BREAKS_REAPPLY
    return None


def _pick(
    cells: DomainStats,
    rules: tuple[SpreadRule, ...],
    storage: Storage,
    rescuable: bool,
    keep: Pairs,
) -> Decision:
    """Pick the allowed cell that is furthest below its share, with room if any has it."""
    is_tied = bool(storage.bound) and cells.layout.size == 1
    viable = (cells.within_skew & cells.fits).nonzero()[0]
    if len(viable):
        reason = Reason.VOLUME if is_tied else Reason.LEAST_LOADED
        if keep and any(cells.layout.labels(cell) == keep for cell in viable.tolist()):
            return Pin(keep, reason)
        return Pin(cells.layout.labels(_best(cells, viable)), reason)

    # An undeclared domain is asked for only while others have room. When all are full, a pin
    # would stop an autoscaler from opening a zone that has no nodes yet.
    room_elsewhere = bool((cells.room > 0).any())
    allowed = np.flatnonzero(cells.within_skew & cells.passes_others)
    if not len(allowed):
        return Abstain(
            Reason.NO_DOMAIN if room_elsewhere or not len(cells.room) else Reason.NO_ROOM
        )
    wanted = room_elsewhere or is_tied or any(rule.declared for rule in rules)
    if not (wanted and all(rule.insists for rule in rules)):
        return Abstain(Reason.NO_DOMAIN if room_elsewhere else Reason.NO_ROOM)
    if not rescuable:
        return Abstain(Reason.NOT_RESCUABLE)
    return Pin(
        cells.layout.labels(_best(cells, allowed)), Reason.VOLUME if is_tied else Reason.DEMANDED
    )


def _rather_than_wait(
    view: ClusterView,
    pod: PodRecord,
    cells: DomainStats,
    rules: tuple[SpreadRule, ...],
    storage: Storage,
    keep: Pairs,
) -> Decision | None:
    """The two ways in which stock could run a pod that would wait for a full domain."""
    # Stock counts every revision. The domain may be full of the old one, which leaves only as
    # new pods become ready, so waiting would stop the rollout for good.
    as_stock = tuple(rule._replace(group=rule.group._replace(revision=None)) for rule in rules)
    decision = _pick(domain_stats(view, pod, as_stock, storage), as_stock, storage, False, keep)
    if isinstance(decision, Pin):
        return decision
    allowed = np.append(cells.within_skew, False)[cells.layout.of_row]
    if all(rule.kept_by_scheduler for rule in rules) and could_preempt(view, pod, allowed):
        return Abstain(Reason.WOULD_PREEMPT)
    return None


def _best(cells: DomainStats, among: Counts) -> int:
    """The lowest load. Then the most unconfirmed pods, which may never come to exist; then the
    pod's own preferences; then the most room, so that small workloads do not all pick one zone.
    """
    if len(among) == 1:
        return int(among[0])
    keys = (-cells.room, cells.layout.dislike, -cells.unconfirmed, cells.load)
    return int(among[np.lexsort([key[among] for key in keys])[0]])


def _risks_eviction(
    view: ClusterView, pod: PodRecord, cells: DomainStats, rules: tuple[SpreadRule, ...], pin: Pin
) -> bool:
    """If its domain filled up, a pinned pod would preempt there, where stock goes elsewhere."""
    if all(rule.constraint.hard for rule in rules) or pin.reason is Reason.VOLUME:
        return False
    if not any(priority < pod.placement.priority for priority in view.nodes.priorities):
        return False
    in_cell = cells.layout.usable.copy()
    for key, name in pin.labels:
        in_cell &= view.nodes.label(key).among((name,))
    return could_preempt(view, pod, in_cell)
