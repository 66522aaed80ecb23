"""The nodes and pods that run today, whether a cluster listed them or a file did."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from webhook.api import annotations
from webhook.api.objects import Node, Pod
from webhook.api.selectors import Selector
from webhook.cluster.node_record import NodeRecord, node_record_of
from webhook.cluster.pod_record import is_finished, record_of
from webhook.cluster.reserve_pods import is_reserve
from webhook.kube.isolation import ObjectName
from webhook.planner.allocatable import image_of
from webhook.planner.workload import Inputs, Omission, Replicas, replicas_of

# Labels of nodes that no catalogue of Linux machines can replace.
_ELSEWHERE = {
    ("kubernetes.io/os", "windows"): "Windows",
    ("beta.kubernetes.io/os", "windows"): "Windows",
    ("eks.amazonaws.com/compute-type", "fargate"): "Fargate",
    ("eks.amazonaws.com/compute-type", "hybrid"): "EKS Hybrid Nodes",
    ("type", "virtual-kubelet"): "a virtual kubelet",
}
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# Labels that tell one pod of a controller from its siblings, and that no selector is meant for.
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
)


def add_today(inputs: Inputs, nodes: Iterable[Node], pods: Iterable[Pod]) -> None:
    """Fills `running`, the commonest shape first, and `running_daemons`."""
    elsewhere = {}
    for each in nodes:
        with inputs.view.skipped.confine(ObjectName("Node", "", each.metadata.name)):
            if place := _place_of(node := node_record_of(each)):
                elsewhere[node.name] = place
                inputs.left_out.append(Omission(f"Node {node.name}", f"it runs on {place}"))
            else:
                inputs.view.add_node(node)
                inputs.images[image_of(each)] += 1

    groups: dict[object, Replicas] = {}
    hosts: defaultdict[object, Counter[str]] = defaultdict(Counter)
    for pod in filter(needs_room, pods):
        group, host = None, pod.spec.node_name
        with inputs.view.skipped.confine(
            ObjectName("Pod", pod.metadata.namespace, pod.metadata.name)
        ):
            group = _group_of(pod)
        if group is None:
            continue
        record = group.record
        if host in elsewhere:
            if not record.identity.belongs_to_node:
                inputs.left_out.append(Omission(group.name, f"it runs on {elsewhere[host]}"))
            continue
        shape = record.identity, record.placement, record.demand, len(record.claims)
        key: object = group.name if record.identity.belongs_to_node else (group.name, shape)
        known = groups.setdefault(key, group)
        if known.requests != group.requests:
            groups[key] = with_larger_requests(known, group)
        hosts[key][host] += 1

    for key in sorted(groups, key=lambda key: -hosts[key].total()):
        group = replace(groups[key], hosts=hosts[key])
        if group.record.identity.mirror and 2 * len(group.hosts) < len(inputs.nodes):
            inputs.left_out.append(Omission(group.name, "only some nodes have this static pod"))
        elif group.record.identity.belongs_to_node:
            inputs.running_daemons.append(group)
        else:
            inputs.running.append(replace(group, count=hosts[key].total()))


def needs_room(pod: Pod) -> bool:
    """A placeholder stands for headroom, which the plan takes from its CapacityPolicy.

    The pods of a reserve stand for what `--survive zone` plans.
    """
    is_placeholder = annotations.PLACEHOLDER in (pod.metadata.labels or {})
    is_idle = is_placeholder or is_reserve(pod)
    return not (is_finished(pod) or pod.metadata.deletion_timestamp or is_idle)


def with_larger_requests(group: Replicas, other: Replicas) -> Replicas:
    return replace(group, requests=dict(Counter(group.requests) | Counter(other.requests)))


def bound_for(group: Replicas) -> str:
    """The kind of node that a group insists on, if it is none that a plan can have."""
    if group.placement.scheduler == "fargate-scheduler":
        return "Fargate"
    places = [_place_asked_by(term) for term in group.wants]
    return places[0] if places and all(places) else ""


def _place_asked_by(term: Selector) -> str:
    for key, operator, values in term.requirements:
        if operator == "In" and values and all((key, value) in _ELSEWHERE for value in values):
            return _ELSEWHERE[key, values[0]]
        if (key, operator) == ("kubernetes.io/os", "NotIn") and "linux" in values:
            return "Windows"
    return ""


def _place_of(node: NodeRecord) -> str:
    if any(taint.key in _CONTROL_PLANE for taint in node.taints):
        return "the control plane"
    return next((_ELSEWHERE[pair] for pair in node.labels.items() if pair in _ELSEWHERE), "")


def _group_of(pod: Pod) -> Replicas:
    """One pod, without what ties it to its node. Its record leaves out any pin of Ballast's."""
    metadata = pod.metadata
    labels = {k: v for k, v in (metadata.labels or {}).items() if k not in _PER_POD_LABELS}
    record = record_of(
        msgspec.structs.replace(pod, metadata=msgspec.structs.replace(metadata, labels=labels))
    ).replacement()
    owner = record.identity.owner
    kind, name = owner.workload if owner else ("Pod", metadata.name)
    if record.identity.mirror or kind == "Node":
        kind, name = "Pod", metadata.name.removesuffix(f"-{pod.spec.node_name}")
        identity = msgspec.structs.replace(record.identity, mirror=True)
        record = msgspec.structs.replace(record, identity=identity)
    return replicas_of(f"{kind} {metadata.namespace}/{name}", 1, record, pod.spec)
