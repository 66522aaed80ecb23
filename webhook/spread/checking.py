"""Has the scheduler go on checking a pinned pod's hard constraints.

A node selector leaves the scheduler one domain, and so no skew to check. Under
`nodeAffinityPolicy: Ignore` it compares that domain with all the others again. A pin that was made
from wrong counts then breaks nothing: its pod waits, and is rescued.

A constraint goes unchecked only where a policy or volumes ask for the pin, where Ballast can move
the pod back later, or where the pod could not be rescued and so is pinned only on certain counts.
"""

from typing import NamedTuple

import numpy as np

from webhook.api.annotations import RELEASED, CheckedConstraint
from webhook.api.objects import Expression
from webhook.cluster.columns import Mask, rows_in
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_identity import REVISION_LABELS
from webhook.cluster.tally import DomainMap, PodGroup, add_selected
from webhook.scheduling import Evaluation, skew
from webhook.spread.decisions import Reason
from webhook.spread.domain_stats import DomainStats
from webhook.spread.leeway import Leeway


class Checking(NamedTuple):
    checks: tuple[CheckedConstraint, ...] = ()
    bends: bool = False  # The pod may run where a hard constraint would have held it back.


def checking_for(
    evaluation: Evaluation, stats: DomainStats, cell: int, leeway: Leeway
) -> Checking | Reason:
    """How the pod's hard constraints are kept under a pin to this cell, or why they cannot be."""
    checks, bends = [], False
    is_asked_for = any(rule.is_policys_own for rule in stats.rules)
    for constraint in evaluation.pod.placement.constraints:
        if not constraint.hard:
            continue
        index = stats.index_of(constraint)
        if index is not None:
            if stats.rules[index].is_policys_own or stats.counts_absent_pods:
                continue
            if _goes_past_a_domain(stats, index, cell, leeway):
                if evaluation.storage and evaluation.storage.bound:
                    continue
                if not leeway.can_move:
                    return Reason.WOULD_BEND
                bends = True
                continue
        if not leeway.can_rescue:
            continue
        group = None if index is None else stats.rules[index].group
        if check := _check(evaluation, constraint, group):
            checks.append(check)
        elif not is_asked_for:
            return Reason.UNCHECKABLE
    return Checking(tuple(checks), bends)


def _goes_past_a_domain(stats: DomainStats, index: int, cell: int, leeway: Leeway) -> bool:
    """Whether a lost or a full domain could have the scheduler refuse the pin."""
    layout, rule, counts = stats.layout, stats.rules[index], stats.counts[index]
    axis = layout.axes[index]
    if axis.has_outage and (layout.is_tied or leeway.can_move):
        return True
    if min(stats.room) > 0:
        return False
    if stats.room[cell] <= 0:
        # It asks an autoscaler for a node, which may know of domains that have none yet.
        return True
    # Some pods that wait for a full domain will never land there.
    doomed = np.bincount(layout.domain_of[index], np.maximum(-np.array(stats.room), 0), len(counts))
    add_selected(doomed, axis.domains, stats.tallies[index].stranded)
    has_room = np.bincount(layout.domain_of[index], np.array(stats.room) > 0, len(counts)) > 0
    landed = np.maximum(counts - doomed, stats.tallies[index].bound(axis.domains))
    full = landed[axis.live & ~has_room]
    most = counts[layout.domain_of[index][cell]] - skew.lead_allowed(rule.constraint, rule.adds)
    return bool((full < most).any())


def _check(
    evaluation: Evaluation, constraint: Constraint, group: PodGroup | None
) -> CheckedConstraint | None:
    """None if the scheduler cannot be made to count what the decision counted."""
    if not _counts_the_same_without_affinity(evaluation, constraint):
        return None
    if group is None or group.revision is None:
        return CheckedConstraint(constraint.key)
    left_out = _other_revisions(evaluation, group)
    return None if left_out is None else CheckedConstraint(constraint.key, left_out)


def _counts_the_same_without_affinity(evaluation: Evaluation, constraint: Constraint) -> bool:
    """`Ignore` also drops the pod's own node selector and affinity."""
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
    """Whether the two have the same domains, and the nodes that only the wider counts, if any."""
    added = own.of_row != wider.of_row
    return own.names == wider.names, added if added.any() else None


def _other_revisions(evaluation: Evaluation, group: PodGroup) -> tuple[Expression, ...] | None:
    """Terms that leave out of a label selector the pods that the group leaves out.

    `matchLabelKeys` would also leave out the other workloads that share the selector.
    """
    pod = evaluation.pod
    selected = evaluation.view.pods.identities(pod.namespace, group.selector)
    if not (others := [each for each in selected if not group.includes(each)]):
        return ()
    terms = [Expression(RELEASED, "DoesNotExist")] if any(each.released for each in others) else []
    if not (revisions := [each.labels for each in others if not each.released]):
        return tuple(terms)
    own, counted = pod.identity.labels, [each.labels for each in selected if group.includes(each)]
    for key in (*REVISION_LABELS, *own):
        values = {labels.get(key, "") for labels in revisions}
        if "" not in values and not any(labels.get(key) in values for labels in (own, *counted)):
            return (*terms, Expression(key, "NotIn", tuple(sorted(values))))
    return None
