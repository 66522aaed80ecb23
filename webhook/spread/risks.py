"""Finds the cases in which a node selector could harm a pod, so that it gets a preference instead.

A domain can fill between a pod's admission and its binding. A pinned pod then preempts there, or
waits, while stock would run it elsewhere. A preferred node affinity can cause neither.
"""

from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.scheduling import Evaluation, preemption
from webhook.spread.checking import PinChecks
from webhook.spread.decisions import Reason
from webhook.spread.domain_stats import DomainStats, needs_a_minimum_to_rise
from webhook.spread.safeguards import Safeguards

# A cell with room for fewer pods than this counts as nearly full.
_SAFE_ROOM = 2


def risk_of_pin(
    evaluation: Evaluation,
    stats: DomainStats,
    cell: int,
    safeguards: Safeguards,
    checking: PinChecks,
) -> Reason | None:
    """Why a pod should get no pin to a cell that has room for it now."""
    rule_set = stats.rule_set
    is_asked_for = rule_set.is_policys_own and not rule_set.is_soft
    if not safeguards.can_rescue:
        # The pod's other constraints could refuse every node of the cell, and no rescue would
        # follow.
        has_other_limits = rule_set.unpinned and (rule_set.is_soft or not rule_set.is_policys_own)
        woken = stats.layout.room.taken_by_refused(evaluation, cell)
        if has_other_limits or stats.room[cell] <= _taken_by_others(evaluation, stats) + woken:
            return Reason.NOT_RESCUABLE
        is_all_checked = {check.key for check in checking.checks}.issuperset(stats.layout.keys)
        if is_all_checked and _could_be_overtaken(evaluation, stats):
            return Reason.NOT_RESCUABLE
    if not (is_asked_for or checking.bends) and needs_a_minimum_to_rise(evaluation, stats, cell):
        return Reason.ORDER_MATTERS
    if rule_set.is_soft and (
        stats.free[cell] <= _taken_by_others(evaluation, stats)
        or stats.room[cell] <= len(stats.tallies[0].unpinned)
    ):
        return Reason.MAY_FILL
    if is_asked_for or not preemption.outranks_any(evaluation.view.nodes, evaluation.pod):
        return None
    if not checking.bends and _counts_a_victim(evaluation):
        return Reason.WOULD_PREEMPT
    if not rule_set.is_soft and _has_no_other_choice(evaluation, stats, cell, checking.bends):
        return None
    return Reason.WOULD_PREEMPT if _has_a_victim(evaluation, stats)[cell] else None


def takes_a_preference(pod: PodRecord) -> bool:
    """Whether Ballast may add a preferred node affinity to the pod.

    A bare pod gets none, because its manifest may be applied again. Nor does a pod that has
    preferences of its own: the scheduler scales them to their sum, so one more would weaken them.
    """
    return pod.identity.owner is not None and not pod.placement.preferences


def _counts_a_victim(evaluation: Evaluation) -> bool:
    """Whether a hard constraint counts a pod of lower priority.

    If the scheduler tried the pinned pod before its siblings, it would evict the lower-priority pod
    to lower the skew.
    """
    pod, pods = evaluation.pod, evaluation.view.pods
    selectors = (c.selector_for(pod.identity.labels) for c in pod.placement.constraints if c.hard)
    lowest = (pods.lowest_priority(pod.namespace, each) for each in selectors if each)
    return any(each is not None and each < pod.placement.priority for each in lowest)


def _has_a_victim(evaluation: Evaluation, stats: DomainStats) -> Mask:
    """For each cell, whether the pod could preempt there if other pods took all of its room."""
    return stats.layout.any_node(preemption.could_preempt(evaluation.view.nodes, evaluation.pod))


def _could_be_overtaken(evaluation: Evaluation, stats: DomainStats) -> bool:
    """Whether the pod's next siblings might get no pin.

    The scheduler may try such a sibling first, and give it the last place that maxSkew leaves in
    the pinned pod's domain. A Job's pods come in bursts that one refusal or a late watch can split
    in that way, and the scheduler spreads them just as well with no pin.
    """
    owner = evaluation.pod.identity.owner
    if owner and owner.kind == "Job":
        return True
    waits_for_a_domain = any(
        minimum.is_zero or not axis.live[minimum.domains].all()
        for axis, minimum in zip(stats.layout.axes, stats.minimums, strict=True)
    )
    may_fill = min(stats.room) <= _taken_by_others(evaluation, stats)
    return waits_for_a_domain or may_fill or bool(_has_a_victim(evaluation, stats).any())


def _taken_by_others(evaluation: Evaluation, stats: DomainStats) -> int:
    """The room that pods which already wait, and may land anywhere, could take from one cell."""
    return stats.layout.room.taken_by_unpinned(evaluation)


def _has_no_other_choice(
    evaluation: Evaluation, stats: DomainStats, cell: int, bends: bool
) -> bool:
    """Whether the hard constraints would send some pod to this cell even without pins."""
    if len(stats.viable()) == 1:
        return True
    if stats.free[cell] - _taken_by_others(evaluation, stats) < _SAFE_ROOM:
        return not evaluation.passing().any()  # For example, while a domain is down.
    return bends or _is_below_its_least_share(evaluation, stats, cell)


def _is_below_its_least_share(evaluation: Evaluation, stats: DomainStats, cell: int) -> bool:
    """Whether the domain has fewer pods than maxSkew guarantees it.

    For example, with 8 replicas in three zones, a maxSkew of 1 gives each zone at least 2.
    """
    pod = evaluation.pod
    controller = evaluation.view.controllers.get(pod.namespace, pod.identity.owner)
    if controller is None or len(stats.rules) > 1:
        return False
    domains, max_skew = sum(stats.minimums[0].domains), stats.rules[0].constraint.max_skew
    replicas = max(controller.replicas, controller.final_size)
    here: int = stats.counts[0][stats.layout.domain_of[0][cell]]
    return here + (domains - 1) * (here + max_skew) < replicas
