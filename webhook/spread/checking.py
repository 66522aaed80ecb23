"""Keeps the scheduler checking the hard constraints of a pinned pod.

A node selector leaves the scheduler one domain, and so no skew to check. With `nodeAffinityPolicy:
Ignore`, the scheduler compares that domain with all the others again. A pin that was made from
wrong counts then breaks no constraint: its pod waits, and is rescued.

A constraint goes unchecked only if a policy or a volume asks for the pin, or if Ballast can move
the pod back later.
"""

from typing import NamedTuple

import numpy as np

from webhook.api.annotations import RELEASED, CheckedConstraint
from webhook.api.objects import Expression
from webhook.cluster.columns import Mask, rows_in
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_identity import REVISION_LABELS
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import DomainMap, PodGroup, add_selected
from webhook.scheduling import Evaluation, skew
from webhook.spread.decisions import Reason
from webhook.spread.domain_stats import DomainStats
from webhook.spread.rules import unpinned_constraints
from webhook.spread.safeguards import Safeguards


class PinChecks(NamedTuple):
    checks: tuple[CheckedConstraint, ...] = ()
    bends: bool = False  # The pod may run where a hard constraint would have held it back.


def checking_for(
    evaluation: Evaluation, stats: DomainStats, cell: int, safeguards: Safeguards
) -> PinChecks | Reason:
    """How the pod's hard constraints are kept under a pin to this cell, or why they cannot be."""
    checks, bends = [], False
    for constraint in evaluation.pod.placement.constraints:
        if not constraint.hard:
            continue
        index = stats.index_of(constraint)
        if index is not None:
            rule = stats.rules[index]
            if rule.declared or _needs_absent_pods(stats, index, cell):
                continue
            if _falls_back(evaluation, stats, index) or _goes_past_a_domain(
                stats, index, cell, safeguards
            ):
                if evaluation.storage and evaluation.storage.bound:
                    continue
                if not safeguards.can_move and rule.fallback_after is None:
                    return Reason.WOULD_BEND
                bends |= safeguards.can_move
                continue
        group = None if index is None else stats.rules[index].group
        if check := _check(evaluation, constraint, group):
            checks.append(check)
        elif not stats.rule_set.is_policys_own or (index is None and constraint.min_domains > 1):
            return Reason.UNCHECKABLE
    return _if_reapplicable(evaluation.pod, stats.layout.keys, PinChecks(tuple(checks), bends))


def checking_beside_a_volume(evaluation: Evaluation, keys: tuple[str, ...]) -> PinChecks | Reason:
    """Like `checking_for`, but for a pin on `keys` to the domains of the pod's volumes."""
    checks = []
    for constraint in unpinned_constraints(evaluation.pod, keys):
        if check := _check(evaluation, constraint, None):
            checks.append(check)
        elif constraint.min_domains > 1:  # The pin may leave fewer domains than minDomains.
            return Reason.UNCHECKABLE
    return _if_reapplicable(evaluation.pod, keys, PinChecks(tuple(checks)))


def _if_reapplicable(
    pod: PodRecord, keys: tuple[str, ...], checking: PinChecks
) -> PinChecks | Reason:
    """Refuse a pin that would change a field which a bare pod's manifest sets.

    Applying the manifest again would set that field back, and the API server would refuse the
    update.
    """
    if pod.identity.owner:
        return checking
    checked = {check.key for check in checking.checks}
    is_changed = pod.placement.rules.selector or any(
        each.states_honor if each.key in checked else each.key in keys and skew.blocks_pin(each)
        for each in pod.placement.constraints
        if each.hard
    )
    return Reason.BREAKS_REAPPLY if is_changed else checking


def _needs_absent_pods(stats: DomainStats, index: int, cell: int) -> bool:
    """Whether the pin is within maxSkew only once a StatefulSet's absent pods are back."""
    if not stats.absent:
        return False
    rule, counts = stats.rules[index], stats.counts[index]
    present = np.subtract(counts, stats.absent[index])[stats.minimums[index].domains]
    most = counts[stats.layout.domain_of[index][cell]] - skew.lead_allowed(
        rule.constraint, rule.adds
    )
    return bool((present < most).any())


def _falls_back(evaluation: Evaluation, stats: DomainStats, index: int) -> bool:
    """Whether fallbackAfter has Ballast leave out a domain that the scheduler would wait for."""
    rule, axis = stats.rules[index], stats.layout.axes[index]
    if rule.fallback_after is None:
        return False
    counted = skew.domains_of(evaluation.view.nodes, evaluation.pod, rule.constraint).names
    return sum(axis.is_live) - len(axis.empty) < max(len(counted), rule.constraint.min_domains)


def _goes_past_a_domain(stats: DomainStats, index: int, cell: int, safeguards: Safeguards) -> bool:
    """Whether the scheduler could refuse the pin because another domain is lost or full."""
    layout, rule, counts = stats.layout, stats.rules[index], stats.counts[index]
    axis = layout.axes[index]
    if axis.has_outage and (layout.is_tied or safeguards.can_move):
        return True
    if stats.room[cell] <= 0:
        # The pod asks for a new node. Cluster Autoscaler grows one domain at a time, so for a burst
        # of checked pins it would buy only a few nodes in each scan. The pin stays checked all the
        # same if the pod cannot be moved, or if an unpinned sibling may take its place.
        tally = stats.tallies[index]
        is_checked = (
            safeguards.can_wait or tally.unpinned or tally.refused or not safeguards.can_move
        )
        return not (cell in layout.growing and is_checked)
    if min(stats.room) > 0:
        return False
    # Some pods that wait for a full domain will never land there.
    doomed = np.bincount(layout.domain_of[index], np.maximum(-np.array(stats.room), 0), len(counts))
    add_selected(doomed, axis.domains, stats.tallies[index].stranded)
    has_room = np.bincount(layout.domain_of[index], np.array(stats.room) > 0, len(counts)) > 0
    landed = np.maximum(counts - doomed, stats.tallies[index].bound(axis.domains))
    full = landed[axis.live & stats.minimums[index].domains & ~has_room]
    most = counts[layout.domain_of[index][cell]] - skew.lead_allowed(rule.constraint, rule.adds)
    return bool((full < most).any())


def _check(
    evaluation: Evaluation, constraint: Constraint, group: PodGroup | None
) -> CheckedConstraint | None:
    """A constraint that makes the scheduler count what Ballast counted, if there is one."""
    if not _counts_the_same_without_affinity(evaluation, constraint):
        return None
    if group is None or group.revision is None:
        return CheckedConstraint(constraint.key)
    left_out = _other_revisions(evaluation, group)
    return None if left_out is None else CheckedConstraint(constraint.key, left_out)


def _counts_the_same_without_affinity(evaluation: Evaluation, constraint: Constraint) -> bool:
    """Whether `nodeAffinityPolicy: Ignore` leaves the counts as they are.

    That policy ignores the pod's own node selector and affinity, as well as the pin.
    """
    view, pod = evaluation.view, evaluation.pod
    nodes, rules = view.nodes, pod.placement.rules
    if not constraint.honor_affinity or (not rules.selector and rules.terms is None):
        return True
    own = skew.domains_of(nodes, pod, constraint)
    wider = skew.domains_of(nodes, pod, constraint._replace(honor_affinity=False))
    has_same_domains, added = nodes.derived(
        (_difference, own, wider), lambda: _difference(own, wider)
    )
    if not has_same_domains or added is None:
        return has_same_domains
    tally, _ = skew.tally_of(view, pod, constraint)
    arriving = (len(skew.arriving(nodes, tally, each, rules)) for each in (own, wider))
    return len(set(arriving)) == 1 and not added[rows_in(tally.on_row)].any()


def _difference(own: DomainMap, wider: DomainMap) -> tuple[bool, Mask | None]:
    """Whether both maps have the same domains, and the nodes that only `wider` counts, if any."""
    added = own.of_row != wider.of_row
    return own.names == wider.names, added if added.any() else None


def _other_revisions(evaluation: Evaluation, group: PodGroup) -> tuple[Expression, ...] | None:
    """The terms to add to a label selector, so that it leaves out the pods that the group does.

    `matchLabelKeys` would not do: it also leaves out other workloads that share the selector.
    """
    pod, pods = evaluation.pod, evaluation.view.pods
    if not pods.has_others_than(pod.identity, group.selector):
        return ()
    selected = pods.identities(pod.namespace, group.selector)
    others = [each for each in selected if not group.includes(each)]
    terms = [Expression(RELEASED, "DoesNotExist")] if any(each.released for each in others) else []
    if not (revisions := [each.labels for each in others if not each.released]):
        return tuple(terms)
    own, counted = pod.identity.labels, [each.labels for each in selected if group.includes(each)]
    for key in (*REVISION_LABELS, *own):
        values = {labels.get(key, "") for labels in revisions}
        if "" not in values and not any(labels.get(key) in values for labels in (own, *counted)):
            return (*terms, Expression(key, "NotIn", tuple(sorted(values))))
    return None
