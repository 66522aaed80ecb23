"""The pods to plan for, wherever they were read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from webhook.api.objects import Node, Pod
from webhook.api.requests import Amounts
from webhook.api.selectors import EVERYTHING, HOSTNAME, Labels, Selector
from webhook.cluster.placement import Placement, placement_of

# Kubernetes is tested to 150,000 pods. This leaves room for several clusters' worth.
MAX_PODS = 1_000_000
# A spread takes a rule for each pair of zones.
MAX_ZONES = 10


@dataclass(frozen=True, eq=False)
class Replicas:
    """Identical pods. For a DaemonSet, `count` is 1: one on each node that it matches."""

    name: str
    count: int
    requests: Amounts
    pod: Pod

    @property
    def labels(self) -> Labels:
        return self.pod.metadata.labels or {}

    @cached_property
    def placement(self) -> Placement:
        return placement_of(self.pod.spec, self.pod.metadata.namespace, self.labels)

    @cached_property
    def wants(self) -> tuple[Selector, ...]:
        """The node selector and node affinity as alternatives. Planned nodes have no names yet, so
        tests of a node's name are left out."""
        rules = self.placement.rules
        terms = [EVERYTHING] if rules.terms is None else [term.labels for term in rules.terms]
        narrowed = (term.requiring(dict(rules.selector)) for term in terms)
        return tuple(
            Selector(tuple(each for each in term.requirements if each.key != HOSTNAME))
            for term in narrowed
        )

    def accepts(self, labels: Labels) -> bool:
        return any(term.matches(labels) for term in self.wants)

    def tests(self, key: str) -> bool:
        """Whether its choice of nodes depends on this label."""
        return any(each.key == key for term in self.wants for each in term.requirements)


@dataclass
class Inputs:
    """All that the files or the cluster said."""

    groups: list[Replicas] = field(default_factory=list)
    daemons: list[Replicas] = field(default_factory=list)
    scales: dict[str, int] = field(default_factory=dict)  # Autoscaled replicas, by group name.
    nodes: list[Node] = field(default_factory=list)  # Those that run today.
    namespaces: Mapping[str, Labels] = field(default_factory=dict)
    instance_types: list[str] = field(default_factory=list)  # A kubesurvival file's candidates.
    region: str = ""
    warnings: list[str] = field(default_factory=list)
    not_modelled: list[str] = field(default_factory=list)


def some_of(names: list[str], shown: int = 3) -> str:
    """A list for a one-line message."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
