"""Reads the nodes and pods that run today, whether a cluster or a file lists them."""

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

# The labels of nodes that a catalogue of Linux machines cannot replace, and what each stands for.
_UNSUPPORTED_PLATFORMS = {
    ("kubernetes.io/os", "windows"): "Windows",
    ("beta.kubernetes.io/os", "windows"): "Windows",
    ("eks.amazonaws.com/compute-type", "fargate"): "Fargate",
    ("eks.amazonaws.com/compute-type", "hybrid"): "EKS Hybrid Nodes",
    ("type", "virtual-kubelet"): "a virtual kubelet",
}
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
# These labels differ between the pods of one controller, and selectors are not meant to use them.
# They are dropped, so that such pods form one group.
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
)


def add_current_fleet(inputs: Inputs, nodes: Iterable[Node], pods: Iterable[Pod]) -> None:
    """Add today's nodes to `inputs.view`, and their pods to `running` and `running_daemons`.

    In `running`, the group with the most pods comes first.
    """
    elsewhere = {}
    for each in nodes:
        with inputs.view.skipped.confine(ObjectName("Node", "", each.metadata.name)):
            if place := _platform_of(node := node_record_of(each)):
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
    """Whether the plan must have room for this pod.

    A placeholder needs none, because the plan takes headroom from the CapacityPolicy itself. Nor do
    the pods of a reserve, because they stand for the room that `--survive zone` plans.
    """
    is_placeholder = annotations.PLACEHOLDER in (pod.metadata.labels or {})
    is_idle = is_placeholder or is_reserve(pod)
    return not (is_finished(pod) or pod.metadata.deletion_timestamp or is_idle)


def with_larger_requests(group: Replicas, other: Replicas) -> Replicas:
    return replace(group, requests=dict(Counter(group.requests) | Counter(other.requests)))


def unsupported_platform_of(group: Replicas) -> str:
    """The platform that a group requires, such as Windows, if a plan cannot have such nodes."""
    if group.placement.scheduler == "fargate-scheduler":
        return "Fargate"
    places = [_platform_selected_by(term) for term in group.node_selectors]
    return places[0] if places and all(places) else ""


def _platform_selected_by(term: Selector) -> str:
    for key, operator, values in term.requirements:
        if (
            operator == "In"
            and values
            and all((key, value) in _UNSUPPORTED_PLATFORMS for value in values)
        ):
            return _UNSUPPORTED_PLATFORMS[key, values[0]]
        if (key, operator) == ("kubernetes.io/os", "NotIn") and "linux" in values:
            return "Windows"
    return ""


def _platform_of(node: NodeRecord) -> str:
    if any(taint.key in _CONTROL_PLANE for taint in node.taints):
        return "the control plane"
    return next(
        (
            _UNSUPPORTED_PLATFORMS[pair]
            for pair in node.labels.items()
            if pair in _UNSUPPORTED_PLATFORMS
        ),
        "",
    )


def _group_of(pod: Pod) -> Replicas:
    """A group of one pod, without what ties the pod to its node and without Ballast's pin."""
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
