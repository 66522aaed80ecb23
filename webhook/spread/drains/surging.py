"""Whether a pod's replacement could start while the pod runs. If not, its eviction must pass."""

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.budgets import budgets_covering, scaled
from webhook.cluster.columns import Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate
from webhook.scheduling.simulation import preemption_candidates, simulate
from webhook.scheduling.taints import draining
from webhook.scheduling.verdicts import EACH_NODE
from webhook.spread.deciding import decide
from webhook.spread.decisions import Reason
from webhook.spread.drains.competition import quota_short_of, replacements_to_come
from webhook.spread.drains.needs import DeploymentPod, is_draining
from webhook.spread.drains.verdicts import EvictionReason, Verdict
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.planning import as_released
from webhook.spread.rebalancing.skips import SkipReason
from webhook.spread.rebalancing.workloads import SpreadWorkload
from webhook.spread.scale_up_options import options_for, starting_nodes
from webhook.spread.workloads import WorkloadName


def why_cannot_surge(view: ClusterView, subject: DeploymentPod) -> Verdict | None:
    """Why no replacement could start first, however much room the nodes have."""
    pod = subject.pod
    name = WorkloadName(pod.namespace, subject.owner.kind, subject.owner.name)
    workload = SpreadWorkload(name, subject.replica_set, [pod], ())
    if skip := eligibility.why_no_surge(view, workload):
        return Verdict(EvictionReason.NO_SURGE, skip.detail)
    if subject.deployment.node_name:
        return Verdict(EvictionReason.NO_SURGE, "its template has a nodeName")
    if skip := eligibility.why_refused(view, workload, pod, surges=True):
        is_quota = skip.reason is SkipReason.QUOTA
        reason = EvictionReason.QUOTA if is_quota else EvictionReason.LEFT_TO_BUDGET
        return Verdict(reason, skip.detail)
    if quota := quota_short_of(view, [pod]):
        return Verdict(EvictionReason.QUOTA, quota)
    broken = next((b for b in budgets_covering(view.budgets, pod.identity) if b.failure), None)
    return Verdict(EvictionReason.LEFT_TO_BUDGET, broken.name) if broken else None


def is_at_max_surge(view: ClusterView, subject: DeploymentPod) -> bool:
    deployment = subject.deployment
    most = scaled(deployment.strategy.max_surge, deployment.replicas, round_up=True)
    return view.evictions.moves_of(subject.replica_set) >= most


def why_no_place(fork: ClusterView, pod: PodRecord, settings: Settings) -> Verdict | None:
    """Why no suitable node would take the replacement. This starts the move in the fork."""
    if not is_draining(fork, pod.node):
        # Without a hold, the replacement would have the old pod's room. So it must not end up
        # waiting for a new node, because an earlier move has taken the room that is free now.
        simulate(fork, list(replacements_to_come(fork, unbound_too=True)), explains=False)
    fork.add_pod(as_released(pod))
    decision = decide(fork, pod.replacement(), settings)
    new = replace(pod.replacement(), pin=decision.labels)
    evaluation = evaluate(fork, new)
    if unknown := next(evaluation.not_modelled(), None):
        return Verdict(EvictionReason.NO_SURGE, f"Ballast does not evaluate {unknown}")
    passing = evaluation.passing()
    if (passing & draining(fork.nodes)).any():
        return Verdict(EvictionReason.MISPLACED, "it tolerates a node that is being drained")
    if (passing & ~fork.nodes.not_ready).any():
        return _why_misplaced(fork, pod, new, passing)
    # If the node is not being drained, the replacement can have the old pod's room once that pod
    # has gone. So only a drain is worth a preemption or a new node.
    if is_draining(fork, pod.node):
        may_ask = not decision.labels or decision.reason is Reason.NEW_NODE
        if preemption_candidates(fork, new).any() or (may_ask and could_get_a_node(fork, new)):
            return None
    return Verdict(EvictionReason.NO_ROOM)


def could_get_a_node(view: ClusterView, pod: PodRecord) -> bool:
    """Whether a node is starting, or an autoscaler could add one, that would help the pod."""
    evaluation = evaluate(view, pod)
    if evaluation.affinity_match() or any(
        each.key != EACH_NODE for each in evaluation.allowances()
    ):
        # A new node satisfies neither a pod affinity nor an anti-affinity across a whole zone.
        return False
    options = options_for(view, pod)
    if options.growth and not options.is_ruled_out(pod.pin):
        return True
    return bool((starting_nodes(view) & view.nodes.present).any())


def _why_misplaced(
    fork: ClusterView, old: PodRecord, new: PodRecord, passing: Mask
) -> Verdict | None:
    """The scheduler counts the old pod, and may then allow a node that breaks a hard constraint."""
    if not any(each.hard for each in new.placement.constraints):
        return None
    fork.remove_pod(old.namespace, old.name)
    if (passing & ~evaluate(fork, new).passing()).any():
        return Verdict(EvictionReason.MISPLACED, "it could break a hard spread constraint")
    return None
