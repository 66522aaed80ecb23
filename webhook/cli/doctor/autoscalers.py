"""Which autoscalers Ballast finds, where they can add nodes, and what works against them."""

from collections.abc import Iterator

from webhook.api.capacity_policy import CapacityPolicy, Enforcement, PolicyMode
from webhook.api.names import some_of
from webhook.api.objects import Metadata, Pod, PodSpec, Toleration
from webhook.api.selectors import ZONE
from webhook.capacity.held import NO_NODE_FIX
from webhook.cli.doctor.findings import Doubt
from webhook.cluster.kinds import BOTH_SPREAD_POLICIES, FOR_AUTOSCALERS, Kind
from webhook.cluster.node_groups import STATUS_NAME
from webhook.cluster.pod_record import record_of
from webhook.cluster.sync import snapshot
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client
from webhook.reports.steering import FOREIGN_COSTS_FIX, foreign_costs_note
from webhook.scheduling.growth import growth_for

_SHOWN = 5


def check_autoscalers(client: Client) -> str:
    view = snapshot(client, (Kind.NODES, Kind.CAPACITY_POLICIES, *sorted(FOR_AUTOSCALERS)))
    found = describe(view)
    if doubts := list(doubts_about(view)):
        details, fixes = zip(*doubts, strict=True)
        raise Doubt("; ".join((found, *details)), "; ".join(dict.fromkeys(fixes)))
    return found


def check_scale_downs(client: Client) -> str:
    kinds = Kind.NODES, Kind.PODS, Kind.NAMESPACES, Kind.REPLICA_SETS, *BOTH_SPREAD_POLICIES
    if note := foreign_costs_note(snapshot(client, kinds)):
        raise Doubt(note, FOREIGN_COSTS_FIX)
    return "nothing else sets the deletion costs of a workload that is spread"


def describe(view: ClusterView) -> str:
    autoscalers, names = view.autoscalers, []
    if pools := [pool for pool in autoscalers.pools.values() if pool.is_at_work]:
        names.append(f"Karpenter (NodePools: {len(pools)})")
    if autoscalers.groups:
        names.append(f"Cluster Autoscaler (node groups: {len(autoscalers.groups)})")
    if not names:
        return "found no node autoscaler"
    tolerant = Pod(Metadata(), PodSpec(tolerations=(Toleration(operator="Exists"),)))
    growth = growth_for(view, record_of(tolerant))
    zones = ", ".join(sorted(growth.domains(ZONE)))
    parts = [
        f"found {' and '.join(names)}",
        f"zones that can grow: {zones or ('not known' if growth else 'none')}",
    ]
    if not growth.steers(ZONE):
        parts.append("a node group spans zones, so the cloud picks the zone of its new nodes")
    if autoscalers.shifted:
        parts.append(f"under a zonal shift: {', '.join(sorted(autoscalers.shifted))}")
    return "; ".join(parts)


def doubts_about(view: ClusterView) -> Iterator[tuple[str, str]]:
    """What may work against the autoscalers, each with its fix."""
    autoscalers = view.autoscalers
    policies = view.capacity_policies
    refusing = sorted(
        name
        for name, policy in policies.by_name.items()
        if policies.mode_of(policy) is PolicyMode.ENFORCE and _refuses_by_extender(policy)
    )
    if autoscalers.is_present and refusing:
        held = f"a pod that only CapacityPolicy {some_of(refusing, _SHOWN)} keeps Pending"
        yield f"no node is added for {held}", NO_NODE_FIX
    for failure in view.skipped.failures[:_SHOWN]:
        if failure.kind not in ("Node", "CapacityPolicy"):
            yield f"ignoring {failure}", "correct what Ballast cannot parse"
    if autoscalers.refused:
        kinds = ", ".join(sorted(autoscalers.refused))
        yield f"could not list {kinds}", "run this as a cluster administrator"
    if autoscalers.untrusted and Kind.AUTOSCALER_BINDINGS not in autoscalers.refused:
        yield (
            f"ignoring the ConfigMap {STATUS_NAME} in {some_of(autoscalers.untrusted, _SHOWN)}, "
            "where no ClusterRoleBinding shows a Cluster Autoscaler",
            "if one runs there, label its ClusterRoleBinding k8s-app=cluster-autoscaler",
        )
    for namespace, status in autoscalers.statuses.items():
        logs = "read Cluster Autoscaler's logs"
        if view.clock() >= status.stale_at:
            yield f"Cluster Autoscaler has stopped writing its status in {namespace}", logs
        elif status.is_halted:
            yield "Cluster Autoscaler has halted, as too many nodes are unready", logs
    stuck = [
        *(
            p.name
            for p in autoscalers.pools.values()
            if p.is_at_work and not p.is_within_limits({})
        ),
        *(g.name for g in autoscalers.groups if g.min < g.max and not g.can_grow),
    ]
    if stuck:
        yield (
            f"at a limit, unhealthy or backed off: {some_of(sorted(stuck), _SHOWN)}",
            "raise the limit if pods need more nodes there",
        )


def _refuses_by_extender(policy: CapacityPolicy) -> bool:
    has_rules = bool(policy.headroom or policy.max_limit_ratio or policy.keep_per_free)
    return has_rules and policy.enforcement is Enforcement.EXTENDER
