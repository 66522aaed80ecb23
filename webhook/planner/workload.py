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
from webhook.planner.option_values import NodeImage
from webhook.scheduling import node_selection, skew

# Kubernetes is tested up to 150,000 pods. This limit leaves room for several such clusters.
MAX_PODS = 1_000_000


@dataclass(frozen=True, eq=False)
class Replicas:
    """A group of identical pods. For a DaemonSet, `count` is 1, which is its pods on each node."""

    name: str
    count: int
    requests: Amounts
    record: PodRecord
    node_selectors: tuple[Selector, ...]  # A node must match at least one of these.
    # Each topology spread constraint, with the pods that it counts.
    spreads: tuple[tuple[Constraint, PodGroup | None], ...]
    prefers_pods: bool = False  # Whether the pods have preferred pod affinity or anti-affinity.
    # Warnings about requests that are valid, but can hardly have been meant.
    amount_warnings: tuple[str, ...] = ()
    # If true, pods that fit no node are an error. If false, they make the plan partial.
    is_required: bool = False
    # How many of these pods each node runs today.
    hosts: Mapping[str, int] = field(default_factory=dict)
    # What one pod takes of the room that CapacityPolicies leave.
    policy_needs: Amounts = field(default_factory=dict)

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
        return any(term.matches(labels) for term in self.node_selectors)

    def selects_by(self, key: str) -> bool:
        """Whether the pods' node selectors use this label key."""
        return any(each.key == key for term in self.node_selectors for each in term.requirements)

    def may_use(self, key: str, value: str) -> bool:
        """Whether the pods' node selectors accept some node that has this label."""
        return any(
            all(each.accepts(value) for each in term.requirements if each.key == key)
            for term in self.node_selectors
        )

    def restricted_to(self, count: int, key: str, value: str) -> "Replicas":
        """A group of `count` of these pods, which may run only on nodes that have this label."""
        only = [Requirement(key, "In", (value,))]
        return replace(
            self,
            count=count,
            node_selectors=tuple(term.narrowed(only) for term in self.node_selectors),
        )


def replicas_of(name: str, count: int, record: PodRecord, spec: PodSpec) -> Replicas:
    """A group of pods. Planned nodes have no names, so selectors on the hostname are dropped."""
    placement, affinity = record.placement, spec.affinity
    node_selectors = tuple(
        Selector(tuple(each for each in term.labels.requirements if each.key != HOSTNAME))
        for term in node_selection.alternatives(placement.rules)
    )
    spreads = tuple((each, skew.group_of(record, each)) for each in placement.constraints)
    prefers_pods = affinity is not None and any(
        each and not each.required for each in (affinity.pod_affinity, affinity.pod_anti_affinity)
    )
    amount_warnings, requests = implausible_amounts(spec), record.demand.requests
    return Replicas(
        name, count, requests, record, node_selectors, spreads, prefers_pods, amount_warnings
    )


def autoscaled(groups: Iterable[Replicas], scales: Mapping[str, int]) -> Iterator[Replicas]:
    """Give each autoscaled workload its count from `scales`.

    During a rollout, a workload has several groups. The first, which is the largest, is then used
    for all its pods.
    """
    scaled = set()
    for group in groups:
        if group.name not in scales:
            yield group
        elif group.name not in scaled:
            scaled.add(group.name)
            yield replace(group, count=scales[group.name])


class Omission(NamedTuple):
    """Something in the input that may need nodes, and for which the plan has none."""

    name: str
    reason: str


class Unplaceable(InvalidInput):
    """Some groups fit no fleet. The message names the first, and `reasons` has them all."""

    def __init__(self, message: str, reasons: Mapping[Replicas, str]) -> None:
        super().__init__(message)
        self.reasons = reasons


@dataclass
class Inputs:
    """Everything that was read from the files and the cluster."""

    groups: list[Replicas] = field(default_factory=list)
    daemons: list[Replicas] = field(default_factory=list)
    # The replicas that autoscalers ask for, by the group's name.
    scales: dict[str, int] = field(default_factory=dict)
    # It holds the namespaces, the policies and today's nodes.
    view: ClusterView = field(default_factory=ClusterView)
    # Today's pods, before any file or autoscaler changes them.
    running: list[Replicas] = field(default_factory=list)
    running_daemons: list[Replicas] = field(default_factory=list)
    # How many of today's nodes have each image.
    images: Counter[NodeImage] = field(default_factory=Counter)
    is_at_max: bool = False  # Whether `scales` holds each autoscaler's maximum.
    # The instance types that a kubesurvival file allows.
    instance_types: list[str] = field(default_factory=list)
    region: str = ""
    warnings: list[str] = field(default_factory=list)
    left_out: list[Omission] = field(default_factory=list)
    # Why the API server would refuse some pods. The plan still has room for those pods.
    refused: list[str] = field(default_factory=list)
    # Each thing that the plan ignores, with the names of the objects that have it.
    not_modelled: dict[str, dict[str, None]] = field(default_factory=dict)

    @property
    def nodes(self) -> list[NodeRecord]:
        """Those of today's nodes that the plan would replace."""
        return [node for _, node in self.view.nodes]

    def note(self, what: str, names: Iterable[str]) -> None:
        """Record that the plan ignores `what` for the objects with these names."""
        for name in names:
            self.not_modelled.setdefault(what, {})[name] = None
