"""Whether a pin is right whatever becomes of the pod's siblings.

Two kinds of pin need to be. The first is the pin of a bare pod or of a Job's pod, because that pod
waits for good if the scheduler refuses the pin. The second is a pin for a soft rule, because the
scheduler does not check it.
"""

from itertools import compress
from math import ceil, inf

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.settings import Settings
from webhook.cluster.columns import Counts, rows_in
from webhook.cluster.controllers import kind_of
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, PodGroup, Tally
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, skew
from webhook.spread.decisions import Decision, Pin, Reason
from webhook.spread.domain_stats import DomainStats, reserved_in
from webhook.spread.risks import takes_a_preference

# A pod that the scheduler has not even tried after this long holds up no pin for a soft rule.
_NEW_FOR = 60.0


def is_checked(decision: Decision) -> bool:
    """Whether the scheduler checks a constraint on a pinned key, and so could refuse the pin."""
    pinned = dict(decision.labels)
    return isinstance(decision, Pin) and any(check.key in pinned for check in decision.checks)


def preference_for(pod: PodRecord, decision: Decision, doubt: Reason) -> Pairs:
    """What a pod that cannot be rescued gets in place of a pin that its siblings put in doubt.

    With no preference, the pod could overtake a pinned sibling and take the last place that maxSkew
    leaves in that sibling's domain. The sibling would then wait for good.
    """
    is_about_siblings = doubt in (Reason.UNSETTLED, Reason.UNCONFIRMED)
    is_wanted = is_about_siblings and is_checked(decision) and takes_a_preference(pod)
    return decision.labels if is_wanted else ()


def has_unknown_arrivals(view: ClusterView, stats: DomainStats, settings: Settings) -> bool:
    """Whether pods of the group may be landing where Ballast cannot tell."""
    return any(
        other.placement.scheduler in settings.schedulers
        and rule.key not in dict(other.node_selector)
        for rule, tally in zip(stats.rules, stats.tallies, strict=True)
        if rule.is_own_limit
        for other in _about_to_land(view, tally, since=-inf)
    )


def could_overfill(
    view: ClusterView, decision: Decision, stats: DomainStats, yet_to_create: int
) -> bool:
    """Whether siblings that may land anywhere could take the domain past its share of a soft rule.

    The scheduler sees where they land. So Ballast leaves the last few pods of such a burst to the
    scheduler.
    """
    domain_of = dict(decision.steered_to)
    for rule, axis, tally, counts in zip(
        stats.rules, stats.layout.axes, stats.tallies, stats.counts, strict=True
    ):
        if not tally.unpinned or rule.constraint.hard or rule.declared or rule.key not in domain_of:
            continue
        index_of, live = axis.domains.index_of, set(compress(axis.domains.names, axis.is_live))
        unknown = sum(
            dict(other.node_selector + other.preferred).get(rule.key) not in live
            for other in _about_to_land(view, tally, since=view.clock() - _NEW_FOR)
        )
        total = sum(compress(counts, axis.is_live)) + unknown + max(yet_to_create, 1)
        most = ceil(total / len(live)) + rule.constraint.max_skew - 1
        if unknown and counts[index_of[domain_of[rule.key]]] + 1 + unknown > most:
            return True
    return False


def _about_to_land(view: ClusterView, tally: Tally, since: float) -> list[PodRecord]:
    """The unpinned pods that were created since then, or were unschedulable and now fit a node."""
    found = [
        pod
        for pod in tally.unpinned.values()
        if not pod.uid or (pod.wait and pod.wait.created > since)
    ]
    if tally.refused:
        unlike = {(pod.placement, pod.demand): pod for pod in tally.refused.values()}
        found += (pod for pod in unlike.values() if evaluate(view, pod).passing().any())
    return found


def could_be_refused(view: ClusterView, pod: PodRecord, pin: Pin, *, trusting: bool) -> bool:
    """Whether the pin would exceed maxSkew if some siblings in other domains were not there.

    Unless `trusting` is set, that includes reserved siblings, which may never be created.
    """
    stats, domain_of = pin.stats, dict(pin.labels)
    assert stats
    for rule, axis, tally, counts, minimum in zip(
        stats.rules, stats.layout.axes, stats.tallies, stats.counts, stats.minimums, strict=True
    ):
        if not (rule.adds and rule.constraint.hard) or rule.declared:
            continue
        unsure = _may_have_ended(view, pod, rule.group, axis.domains)
        if not (trusting or _is_first_burst(pod, tally)):
            unsure += reserved_in(tally, axis.domains)
        chosen = axis.domains.index_of[domain_of[rule.key]]
        unsure[chosen] = 0
        least = (counts - unsure)[minimum.domains & (unsure > 0)]
        if (least < counts[chosen] - skew.lead_allowed(rule.constraint, rule.adds)).any():
            return True
    return False


def _is_first_burst(pod: PodRecord, tally: Tally) -> bool:
    """Whether the group consists only of reservations for bare pods like this one.

    Whatever refuses those pods refuses this pod too. Otherwise this pod is the first of them to
    run.
    """
    return pod.identity.owner is None and (tally.on_row, tally.waiting) == (
        {},
        {pod.placement: tally.reserved},
    )


def _may_have_ended(
    view: ClusterView, pod: PodRecord, group: PodGroup, domains: DomainMap
) -> Counts:
    """For each domain, the bound siblings that may be gone before the scheduler tries this pod.

    A controller's replica count shows when one of its pods has been deleted. An operator gives no
    such sign, and a bare pod is expected to go only in a drain.
    """
    owner, tally = pod.identity.owner, view.pods.tally(group)
    controller, rows = view.controllers.get(pod.namespace, owner), rows_in(tally.on_row)
    counted = () if group.owner else view.pods.identities(pod.namespace, group.selector)
    other_owners = {each.owner for each in counted} - {owner}
    counts_another_job = any(each and each.kind == "Job" for each in other_owners)
    if counts_another_job or (controller and controller.has_ending_pods):
        return tally.bound(domains)
    gone = np.zeros(len(domains.names) + 1, np.int64)
    if owner is None:
        gone[domains.of_row[rows[view.nodes.cordoned[rows]]]] = 1
    elif kind_of(owner) in (None, *view.stale):
        gone[domains.of_row[rows]] = 1
    return gone[:-1]
