"""The idle pods that hold headroom. The view keeps them apart, so they never count as workloads."""

from typing import NamedTuple

from webhook.api.annotations import PLACEHOLDER
from webhook.api.objects import Metadata, Pod, find_condition
from webhook.api.requests import Amounts
from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.nodes import NodeTable
from webhook.cluster.pod_record import PodRecord, record_of


class Placeholder(NamedTuple):
    daemon_set: str
    node: str  # The node that it is on, or waits for.
    requests: Amounts
    is_bound: bool
    is_refused: bool  # The scheduler has tried it, and found no room.
    is_nominated: bool  # The scheduler keeps its room for it.
    is_terminating: bool


def is_placeholder(metadata: Metadata) -> bool:
    if PLACEHOLDER not in (metadata.labels or ()):
        return False
    return metadata.controller is not None and metadata.controller.kind == "DaemonSet"


def node_named_by(pod: PodRecord) -> str:
    """The node that a pod's affinity names, as the DaemonSet controller writes it."""
    terms = pod.placement.rules.terms or ()
    named = (name for term in terms for each in term.fields.requirements for name in each.values)
    return next(named, "")


def placeholder_of(pod: Pod) -> Placeholder:
    record, owner = record_of(pod), pod.metadata.controller
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    return Placeholder(
        daemon_set=owner.name if owner else "",
        node=record.node or node_named_by(record),
        requests=record.demand.requests,
        is_bound=bool(record.node),
        is_refused=scheduled is not None and scheduled.reason == "Unschedulable",
        is_nominated=bool(pod.status.nominated_node_name),
        is_terminating=record.terminating,
    )


class PlaceholderTable:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.by_name: dict[tuple[str, str], Placeholder] = {}  # By namespace and name.
        self.version = 0

    def fork(self, nodes: NodeTable) -> "PlaceholderTable":
        fork = shallow_fork(self, "by_name")
        fork._nodes = nodes
        return fork

    def set(self, namespace: str, name: str, placeholder: Placeholder | None) -> None:
        old = self.by_name.get((namespace, name))
        if placeholder == old:
            return
        self.version += 1
        for each, sign in ((placeholder, +1), (old, -1)):
            if each and each.is_bound:
                self._nodes.hold(each.node, each.requests, sign)
        if placeholder:
            self.by_name[namespace, name] = placeholder
        else:
            del self.by_name[namespace, name]

    def clear(self) -> None:
        for namespace, name in list(self.by_name):
            self.set(namespace, name, None)
