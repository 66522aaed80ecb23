"""The changes to try for a workload that misses its requirement, chosen by how it fails."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.objects import Taint
from webhook.api.quantity import format_amount
from webhook.api.requests import Demand
from webhook.api.taint_keys import UNREACHABLE
from webhook.cluster.columns import Mask
from webhook.cluster.controllers import kind_of
from webhook.cluster.eviction_terms import EvictionTerms
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.advice import template_changes
from webhook.reports.advice.template_changes import TemplateChange, edited
from webhook.reports.whatif.answer import BlockerKind
from webhook.reports.whatif.displacement import Hold, WorkloadKey, replacement_of
from webhook.reports.whatif.outcomes import Outcome
from webhook.reports.whatif.refusals import QuotaRefusal
from webhook.scheduling import Evaluation, evaluate, node_selection, pod_affinity, taints, volumes
from webhook.scheduling.verdicts import UNLIMITED
from webhook.spread.decisions import Reason

UNDER_A_DEPLOYMENT = "run it under a Deployment"
_LOST = [Taint(UNREACHABLE, effect=each) for each in ("NoExecute", "NoSchedule")]


class Adjustment(NamedTuple):
    """A change to something other than a pod template. It needs no rollout."""

    action: str
    make: Callable[[ClusterView], None]


@dataclass
class RemedyPlan:
    adjustments: list[Adjustment] = field(default_factory=list)
    changes: list[TemplateChange] = field(default_factory=list)
    replicas: int = 0  # The size to scale up to, once the changes have rolled out.

    def add(self, *changes: TemplateChange) -> bool:
        """Add template changes. Returns whether any of them is new."""
        known = {each.action for each in self.changes}
        self.changes = template_changes.combined([*self.changes, *changes])
        return any(each.action not in known for each in changes)


def against_blockers(
    outcome: Outcome, key: WorkloadKey, kinds: Collection[BlockerKind], into: RemedyPlan
) -> None:
    view, lost = outcome.displacement.view, outcome.displacement.lost_by(key)
    tolerating = (p for p in lost if taints.tolerates(p.placement.rules.tolerations, taints.CORDON))
    if {BlockerKind.RETURNS, BlockerKind.BARE} & {*kinds} and (pod := next(tolerating, None)):
        into.add(template_changes.stop_tolerating(view.nodes, pod, [taints.CORDON]))
    if BlockerKind.OPT_OUT in kinds:
        for annotation in sorted({a for pod in lost for a in pod.eviction.opt_outs(view.clock())}):
            action = f"remove the annotation {annotation} from its template"
            into.add(TemplateChange(action, partial(replace, eviction=EvictionTerms())))


def against_holds(outcome: Outcome, key: WorkloadKey, into: RemedyPlan) -> None:
    """Add the changes that give a replacement to lost pods which would get none."""
    displacement = outcome.displacement
    if (loss := displacement.losses.get(key)) is None:
        return
    view, pod = displacement.view, loss.pods[0]
    controller = view.controllers.get(pod.namespace, pod.identity.owner)
    if Hold.BARE in loss.holds:
        into.add(TemplateChange(UNDER_A_DEPLOYMENT, _adopted))
    if Hold.JOB_FAILS in loss.holds and controller:
        # A podFailurePolicy cannot be added to a Job, and makes it wait for the old pod to stop.
        more = len(loss.pods) - (controller.retries or 0)
        raising = partial(_set_controller, pod, retries=len(loss.pods))
        into.adjustments.append(Adjustment(f"raise its backoffLimit by {more}", raising))
    if controller and controller.node_name:
        into.adjustments.append(Adjustment("", partial(_set_controller, pod, node_name="")))
        into.add(TemplateChange("remove nodeName from its template", lambda each: each))
    if displacement.tolerates_lost_node(pod):
        into.add(template_changes.stop_tolerating(view.nodes, pod, _LOST))
    for refused in dict.fromkeys(filter(None, map(view.inadmissible.of, loss.pods))):
        into.adjustments.append(Adjustment(refused.remedy, partial(_admit, loss.pods)))
    refusals = (each for old in loss.pods for each in displacement.refusals.get(old.uid, ()))
    for refusal in dict.fromkeys(refusals):
        _against_quota(view, pod.namespace, refusal, into)


def against_rules(outcome: Outcome, key: WorkloadKey, into: RemedyPlan) -> None:
    """Add the changes that cost nothing, or that no new node could make unnecessary."""
    decisions = (result.decision for _, result in outcome.results_of(key) if result.decision)
    pinning = (each for each in decisions if each.labels or each.reason is Reason.NO_ROOM)
    # Ballast's pins get past the constraints on these keys.
    steered = {rule.key for each in pinning for rule in each.rules}
    for evaluation in _evaluations(outcome, key, into):
        nodes = evaluation.view.nodes
        if not outcome.displacement.disruption.can_be_replaced:
            into.add(*_freeing_changes(evaluation))
        for check in evaluation.skew_checks():
            homes = check.domains.of_row[evaluation.eligible() & _staying(evaluation)]
            endless = np.isin(np.arange(len(check.counts)), homes) * UNLIMITED
            is_stuck = check.most_in_each(endless).sum() < outcome.workloads[key].lost
            if is_stuck and check.constraint.key not in steered:
                pod = evaluation.pod
                into.add(*template_changes.past_unusable_domains(nodes, pod, check.constraint))


def give_up_a_rule(outcome: Outcome, key: WorkloadKey, into: RemedyPlan) -> bool:
    """As a last resort, give up one placement rule. Returns whether there was one to give up."""
    for evaluation in _evaluations(outcome, key, into):
        if any(into.add(change) for change in _rules_in_the_way(evaluation)):
            return True
    return False


def keep_even(pods: Sequence[PodRecord], key: str, into: RemedyPlan) -> None:
    """Make the constraint count each revision apart, or the rollout could leave a skew."""
    owner, new = pods[0].identity.owner, edited(pods[0], into.changes)
    if into.changes and owner and owner.workload[0] == "Deployment" and len(pods) > 1:
        for constraint in (each for each in new.placement.constraints if each.hard):
            if constraint.key == key and not (
                pods[0].pin or TEMPLATE_HASH in constraint.match_keys
            ):
                into.add(template_changes.count_each_revision(key))


def _evaluations(outcome: Outcome, key: WorkloadKey, so_far: RemedyPlan) -> list[Evaluation]:
    """Evaluate one replacement of each kind, with the changes planned so far."""
    displacement = outcome.displacement
    pods = [batch.pods[0] for batch, _ in outcome.results_of(key)]
    pods = pods or [replacement_of(each) for each in displacement.lost_by(key)[:1]]
    return [evaluate(displacement.view, edited(pod, so_far.changes)) for pod in pods]


def _staying(evaluation: Evaluation) -> Mask:
    nodes = evaluation.view.nodes
    return nodes.present & ~nodes.not_ready & ~nodes.cordoned


def _freeing_changes(evaluation: Evaluation) -> Iterator[TemplateChange]:
    """The changes that free a pod which can run only on the lost nodes."""
    nodes, storage, left = evaluation.view.nodes, evaluation.storage, _staying(evaluation)
    if not left.any():
        return
    if storage and not (volumes.within(nodes, storage.bound + storage.future) & left).any():
        yield template_changes.leave_volumes()
    yield from unselecting(evaluation.view, evaluation.pod, left)


def unselecting(view: ClusterView, pod: PodRecord, left: Mask) -> Iterator[TemplateChange]:
    """The fewest labels to stop asking for, if the pod selects none of the nodes that are left."""

    def selects_any(*changes: TemplateChange) -> bool:
        rules = edited(pod, changes).placement.rules
        return bool((node_selection.selected(view.nodes, rules) & left).any())

    if not selects_any():
        needed = list(template_changes.unselect(pod))
        for change in list(needed) if selects_any(*needed) else ():
            if selects_any(*(rest := [each for each in needed if each is not change])):
                needed = rest
        yield from needed if selects_any(*needed) else ()


def _rules_in_the_way(evaluation: Evaluation) -> Iterator[TemplateChange]:
    pod, usable = evaluation.pod, evaluation.eligible()
    yield from _freeing_changes(evaluation)
    if any(each.reason == pod_affinity.ANTI_AFFINITY for each in evaluation.allowances()):
        yield from template_changes.prefer_apart(pod)
    if (affinity_match := evaluation.affinity_match()) and (usable & ~affinity_match.now).any():
        yield template_changes.prefer_together()
    for constraint in (each for each in pod.placement.constraints if each.hard):
        yield template_changes.soften_spread(pod, constraint.key)


def _against_quota(
    view: ClusterView, namespace: str, refusal: QuotaRefusal, into: RemedyPlan
) -> None:
    quota, entry = view.quotas[namespace][refusal.quota], refusal.entry
    resource, on_limits, _ = quota.left[entry]
    if not refusal.lacking:
        into.add(_stating(resource, on_limits))
        return
    hard = quota.hard[entry] + refusal.lacking

    def make(fork: ClusterView) -> None:
        now = fork.quotas[namespace][refusal.quota]
        fork.quotas.store(namespace, refusal.quota, now.with_limit(entry, hard))

    amount = format_amount(resource, hard)
    action = f"raise {quota.names[entry]} to {amount} in the ResourceQuota {refusal.quota}"
    into.adjustments.append(Adjustment(action, make))


def _stating(resource: str, on_limits: bool) -> TemplateChange:
    @cache
    def demand(old: Demand) -> Demand:
        amount = {resource: old.requests.get(resource, 1)}
        limits = {**old.limits, **amount} if on_limits else old.limits
        return replace(old, requests={**old.requests, **amount}, limits=limits)

    action = f"set {'limits' if on_limits else 'requests'}.{resource} in each of its containers"
    return TemplateChange(action, lambda pod: replace(pod, demand=demand(pod.demand)))


def _adopted(pod: PodRecord) -> PodRecord:
    """A bare pod as a Deployment would run it. It keeps its workload's name."""
    owner = Owner("apps/v1", "ReplicaSet", pod.name, f"adopting/{pod.name}", ("Pod", pod.name))
    return replace(pod, identity=replace(pod.identity, owner=owner))


def _admit(pods: Sequence[PodRecord], fork: ClusterView) -> None:
    fork.inadmissible = fork.inadmissible.without(pods)


def _set_controller(pod: PodRecord, fork: ClusterView, **fields: str | int) -> None:
    owner = pod.identity.owner
    if owner and (kind := kind_of(owner)) and (was := fork.controllers.get(pod.namespace, owner)):
        changed = was._replace(**fields)  # type: ignore[arg-type]
        fork.set_controller(kind, pod.namespace, owner.name, changed)
