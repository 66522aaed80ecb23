"""The pods to plan for, wherever they were read from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.objects import PodSpec
from webhook.api.requests import Amounts
from webhook.api.selectors import HOSTNAME, Labels, Requirement, Selector
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.placement import Constraint, Placement
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.inputs.amounts import implausible_amounts
from webhook.planner.terms import NodeImage
from webhook.scheduling import node_selection, skew

# Kubernetes is tested to 150,000 pods. This leaves room for several clusters' worth.
MAX_PODS = 1_000_000


@dataclass(frozen=True, eq=False)
class Replicas:
    """Identical pods. For a DaemonSet, `count` is 1: one on each node that it matches."""

    name: str
    count: int
    requests: Amounts
    record: PodRecord
    wants: tuple[Selector, ...]  # A node must match one of these.
    spreads: tuple[tuple[Constraint, PodGroup | None], ...]  # Each with the pods that it counts.
    prefers_pods: bool = False  # It has pod affinity or anti-affinity that is only preferred.
    doubts: tuple[str, ...] = ()  # Amounts that are valid, and can hardly have been meant.
    is_required: bool = False  # If it fits no node, that is an error and no partial plan.
    hosts: Mapping[str, int] = field(default_factory=dict)  # Its pods today, by node.
    policy_needs: Amounts = field(default_factory=dict)  # Of what CapacityPolicies leave.

    @property
    def labels(self) -> Labels:
        return self.record.identity.labels

    @property
    def placement(self) -> Placement:
        return self.record.placement

    @property
    def needs(self) -> Amounts:
        return {**self.requests, **self.policy_needs} if self.policy_needs else self.requests

    def accepts(self, labels: Labels) -> bool:
        return any(term.matches(labels) for term in self.wants)

    def tests(self, key: str) -> bool:
        """Whether its choice of nodes depends on this label."""
        return any(each.key == key for term in self.wants for each in term.requirements)

    def may_use(self, key: str, value: str) -> bool:
        """Whether some node with this label would do."""
        return any(
            all(each.accepts(value) for each in term.requirements if each.key == key)
            for term in self.wants
        )

    def confined(self, count: int, key: str, value: str) -> "Replicas":
        """Some of these pods, kept to nodes with a label."""
        only = [Requirement(key, "In", (value,))]
        return replace(self, count=count, wants=tuple(term.narrowed(only) for term in self.wants))


def replicas_of(name: str, count: int, record: PodRecord, spec: PodSpec) -> Replicas:
    """Planned nodes have no names yet, so tests of a node's name are left out."""
    placement, affinity = record.placement, spec.affinity
    wants = tuple(
        Selector(tuple(each for each in term.labels.requirements if each.key != HOSTNAME))
        for term in node_selection.alternatives(placement.rules)
    )
    spreads = tuple((each, skew.group_of(record, each)) for each in placement.constraints)
    prefers_pods = affinity is not None and any(
        each and not each.required for each in (affinity.pod_affinity, affinity.pod_anti_affinity)
    )
    doubts, requests = implausible_amounts(spec), record.demand.requests
    return Replicas(name, count, requests, record, wants, spreads, prefers_pods, doubts)


def autoscaled(groups: Iterable[Replicas], scales: Mapping[str, int]) -> Iterator[Replicas]:
    """In a rollout, the commonest shape stands for all."""
    scaled = set()
    for group in groups:
        if group.name not in scales:
            yield group
        elif group.name not in scaled:
            scaled.add(group.name)
            yield replace(group, count=scales[group.name])


class Omission(NamedTuple):
    """Something in the input that needs nodes, or may, and that the plan has none for."""

    name: str
    reason: str


class Unplaceable(InvalidInput):
    """Some groups fit no fleet. The message is about the first."""

    def __init__(self, message: str, reasons: Mapping[Replicas, str]) -> None:
        super().__init__(message)
        self.reasons = reasons


@dataclass
class Inputs:
    """All that the files or the cluster said."""

    groups: list[Replicas] = field(default_factory=list)
    daemons: list[Replicas] = field(default_factory=list)
    scales: dict[str, int] = field(default_factory=dict)  # Autoscaled replicas, by group name.
    view: ClusterView = field(default_factory=ClusterView)  # Namespaces, policies and `nodes`.
    running: list[Replicas] = field(default_factory=list)  # Today's pods, as they are.
    running_daemons: list[Replicas] = field(default_factory=list)
    images: Counter[NodeImage] = field(default_factory=Counter)  # Of today's nodes.
    is_at_max: bool = False  # `scales` has each autoscaler's maximum.
    instance_types: list[str] = field(default_factory=list)  # A kubesurvival file's candidates.
    region: str = ""
    warnings: list[str] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # Planned for, as if it were put right.
    not_modelled: dict[str, dict[str, None]] = field(default_factory=dict)  # What, and of whom.

    @property
    def nodes(self) -> list[NodeRecord]:
        """Those of today's nodes that the plan would replace."""
        return [node for _, node in self.view.nodes]

    def note(self, what: str, names: Iterable[str]) -> None:
        """Say that something about these is not modelled."""
        for name in names:
            self.not_modelled.setdefault(what, {})[name] = None
