"""Which pods may be moved at all, and whether now is the time."""

from webhook.api import annotations
from webhook.api.settings import Settings
from webhook.api.taint_keys import DRAIN_TAINTS
from webhook.cluster.budgets import budgets_covering
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.eviction_terms import DISPOSABLE_VOLUMES
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.scheduling import evaluate, volumes
from webhook.spread.rebalancing.skips import Skip, SkipReason
from webhook.spread.rebalancing.workloads import SpreadWorkload
from webhook.spread.scale_up_options import starting_nodes
from webhook.spread.scope import is_exempt, is_served

# It is routine for one node to be down. If several are, and they make up this share of the
# cluster, an outage may be spreading.
UNREADY_SHARE = 0.1

_NOTEBOOK_KINDS = ("Notebook", "Workspace")
_NOTEBOOK_LABELS = {
    "notebook-name",
    "notebooks.kubeflow.org/workspace-name",
    "hub.jupyter.org/username",
}


def why_cluster_waits(view: ClusterView) -> Skip | None:
    failed = view.nodes.not_ready
    if view.autoscalers.is_present:  # Moves themselves may have asked for the nodes that start.
        failed = failed & ~starting_nodes(view)
    unready, nodes = int(failed.sum()), int(view.nodes.present.sum())
    if unready > 1 and unready >= UNREADY_SHARE * nodes:
        return Skip(SkipReason.NODES_UNREADY, f"{unready} of {nodes}")
    return None


def why_never(view: ClusterView, workload: SpreadWorkload, settings: Settings) -> Skip | None:
    """Why the workload's pods may not be moved, however long Ballast waits."""
    pod, owner, namespace = workload.pods[0], workload.owner, view.namespaces[workload.namespace]
    controllers = controllers_of(view, workload)
    parents = (each.parent.kind for each in controllers if each.parent)
    if _NOTEBOOK_LABELS & pod.identity.labels.keys() or set(_NOTEBOOK_KINDS).intersection(parents):
        return Skip(SkipReason.NOTEBOOK)
    if owner is None or not owner.replaces_freely:
        return Skip(SkipReason.NOT_REPLACEABLE)
    if namespace.declines_rebalancing or any(c.strategy.declines_rebalancing for c in controllers):
        return Skip(SkipReason.OPTED_OUT, annotations.REBALANCE)
    if is_exempt(view, pod):
        return Skip(SkipReason.OPTED_OUT, annotations.IGNORE)
    if not is_served(view, pod, settings):
        return Skip(SkipReason.NOT_PINNED, "its namespace is outside --namespaces")
    return None


def why_wait(view: ClusterView, workload: SpreadWorkload) -> Skip | None:
    """Whether something else is changing the workload, or it cannot spare a pod."""
    controllers = controllers_of(view, workload)
    if any(_shares_a_group(workload, pod) for pod in view.pods.released.values()):
        return Skip(SkipReason.MOVING)
    if view.pods.has_orphan_like(workload.pods[0].identity):  # Its move has just been undone.
        return Skip(SkipReason.MOVING)
    if any(each.is_rolling for each in controllers):
        return Skip(SkipReason.ROLLOUT)
    if {each.replicas for each in controllers} != {len(workload.pods)}:
        return Skip(SkipReason.SCALING)
    for pod in workload.pods:
        if pod.node and _is_leaving(view.nodes.get(pod.node)):
            return Skip(SkipReason.DRAIN, pod.node)
        if not (pod.node and pod.ready):
            return Skip(SkipReason.UNREADY, pod.name)
    return None


def why_pod_is_skipped(view: ClusterView, pod: PodRecord) -> Skip | None:
    terms = pod.eviction
    if unknown := evaluate(view, pod).unmodelled():
        return Skip(SkipReason.NOT_PINNED, f"it does not evaluate {unknown[0]}")
    if terms.declines_rebalancing:
        return Skip(SkipReason.OPTED_OUT, annotations.REBALANCE)
    if pod.identity.ignored:
        return Skip(SkipReason.OPTED_OUT, annotations.IGNORE)
    if annotation := terms.opt_out(view.clock()):
        return Skip(SkipReason.OPTED_OUT, annotation)
    # Every rollout loses an emptyDir. So an emptyDir keeps a pod from moving only if the pod lists
    # its disposable volumes, and leaves that emptyDir out.
    local = terms.kept_host_paths + terms.kept_empty_dirs * terms.lists_disposable_volumes
    if local and not (terms.safe_to_evict or terms.invites_eviction):
        return Skip(SkipReason.VOLUME, f"{local[0]} is local, and not in {DISPOSABLE_VOLUMES}")
    if pod.claims and ((storage := volumes.storage_of(view, pod)) is None or storage.bound):
        return Skip(SkipReason.VOLUME, "only some nodes can reach it")
    return None


def why_no_surge(view: ClusterView, workload: SpreadWorkload) -> Skip | None:
    """Why the workload cannot run one pod more than it has asked for."""
    pod, controllers = workload.pods[0], controllers_of(view, workload)
    labels = pod.identity.labels
    services = view.revision_services.get(pod.namespace, {}).items()
    if workload.name.kind != "Deployment" or annotations.TEMPLATE_HASH not in labels:
        detail = f"it is a {workload.name.kind}"
    elif not all(each.strategy.surges for each in controllers[1:]):
        detail = "its strategy is Recreate, or its maxSurge is 0"
    elif claim := exclusive_claim(view, pod):
        detail = f"only one node can mount {claim}"
    elif service := next((name for name, each in services if each.matches(labels)), None):
        detail = f"the Service {service} selects on {annotations.TEMPLATE_HASH}"
    elif budget := _budget_of_the_revision(view, pod):
        detail = f"the PodDisruptionBudget {budget} selects on {annotations.TEMPLATE_HASH}"
    else:
        return None
    return Skip(SkipReason.NO_SURGE, detail)


def why_refused(
    view: ClusterView, workload: SpreadWorkload, pod: PodRecord, surges: bool
) -> Skip | None:
    """Why a budget, a quota or a volume would stop the move halfway."""
    budgets = budgets_covering(view.budgets, pod.identity)
    if len(budgets) > 1:
        return Skip(SkipReason.BUDGET, f"{budgets[0].name} and {budgets[1].name} overlap")
    for budget in budgets:
        is_met = budget.current_healthy >= budget.desired_healthy
        if not (is_met if surges else budget.disruptions_allowed):
            return Skip(SkipReason.BUDGET, budget.name)
    if surges:
        quotas = view.quotas.get(pod.namespace, {}).items()
        full = next((name for name, quota in quotas if quota.room_for(pod) == 0), None)
        return Skip(SkipReason.QUOTA, full) if full else None
    claim = exclusive_claim(view, pod)
    if claim and sum(claim in each.claims for each in workload.pods) > 1:
        return Skip(SkipReason.VOLUME, f"they share {claim}, which only one node can mount")
    return None


def controllers_of(view: ClusterView, workload: SpreadWorkload) -> list[ControllerRecord]:
    """The pods' own controller, and then its Deployment, as far as they are known."""
    own = view.controllers.get(workload.namespace, workload.owner)
    parent = own and view.controllers.get(workload.namespace, own.parent)
    return [each for each in (own, parent) if each]


def _shares_a_group(workload: SpreadWorkload, released: PodRecord) -> bool:
    if released.namespace != workload.namespace:
        return False
    owner, labels = released.identity.owner, released.identity.labels
    return (owner is not None and owner.workload == workload.name[1:]) or any(
        rule.own and rule.group.selector.matches(labels) for rule in workload.rules
    )


def _is_leaving(node: NodeRecord | None) -> bool:
    if node is None or node.cordoned or node.ready is False:
        return True
    return any(taint.key in DRAIN_TAINTS for taint in node.taints)


def _budget_of_the_revision(view: ClusterView, pod: PodRecord) -> str | None:
    """A budget that would stop covering the pod when the pod is released."""
    for budget in budgets_covering(view.budgets, pod.identity):
        labels = {k: v for k, v in pod.identity.labels.items() if k != annotations.TEMPLATE_HASH}
        if not budget.selector.matches(labels):
            return budget.name
    return None


def exclusive_claim(view: ClusterView, pod: PodRecord) -> str | None:
    for name in pod.claims:
        claim = view.storage.claims.find(pod.namespace, name)
        if claim is None or not claim.request.is_shared:
            return name
    return None
