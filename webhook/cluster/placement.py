"""Everything in a pod's spec, resources aside, that decides where it may run."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import msgspec

from webhook.api.annotations import Pairs
from webhook.api.objects import (
    Affinity,
    NodeAffinity,
    PodAffinityTerm,
    PodSpec,
    Toleration,
    TopologySpreadConstraint,
)
from webhook.api.selectors import Labels, NodeTerm, Selector, node_terms_of, selector_of


class Unmodelled(StrEnum):
    """Hard scheduling rules that Ballast recognises but does not evaluate."""

    POD_AFFINITY = "required pod affinity"
    POD_ANTI_AFFINITY = "required pod anti-affinity"
    HOST_PORTS = "host ports"
    RESOURCE_CLAIMS = "resource claims"
    EPHEMERAL_VOLUMES = "generic ephemeral volumes"


class NodeRules(NamedTuple):
    """Which nodes a pod asks for and puts up with. `terms` is None without required affinity."""

    selector: Pairs = ()
    terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()


class Constraint(NamedTuple):
    """A topology spread constraint, with the API's defaults filled in."""

    key: str
    max_skew: int = 1
    hard: bool = True
    selector: Selector | None = None
    match_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False

    def selector_for(self, labels: Labels) -> Selector | None:
        """The pods that count for a pod with these labels; None if none can.

        The API server merges matchLabelKeys into the selector after admission. Merging twice
        changes nothing, so a pod gets the same selector in the webhook and on the watch.
        """
        if self.selector is None:
            return None
        merged = self.selector.requiring({k: labels[k] for k in self.match_keys if k in labels})
        return merged if merged.requirements else None


class Repulsion(NamedTuple):
    """A required anti-affinity term. `namespaces` is None where a selector picks them."""

    key: str
    selector: Selector
    namespaces: tuple[str, ...] | None


class Placement(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """Shared by every pod with the same spec, and so compared by identity."""

    rules: NodeRules
    constraints: tuple[Constraint, ...]
    preferences: tuple[tuple[int, NodeTerm], ...]
    unmodelled: tuple[Unmodelled, ...]
    repulsions: tuple[Repulsion, ...]
    priority: int
    priority_class: str
    preempts: bool
    scheduler: str
    gated: bool
    has_deadline: bool


# Nearly every pod has one of a few sets of rules, with the same two default tolerations.
_shared_rules = lru_cache(maxsize=256)(NodeRules)


def placement_of(spec: PodSpec, namespace: str) -> Placement:
    affinity = spec.affinity or Affinity()
    nodes = affinity.node_affinity or NodeAffinity()
    avoided = affinity.pod_anti_affinity.required if affinity.pod_anti_affinity else None
    return Placement(
        rules=_shared_rules(
            selector=tuple(sorted((spec.node_selector or {}).items())),
            terms=node_terms_of(nodes.required.node_selector_terms) if nodes.required else None,
            tolerations=spec.tolerations or (),
        ),
        constraints=tuple(map(_constraint, spec.topology_spread_constraints or ())),
        preferences=tuple(
            (preferred.weight, term)
            for preferred in nodes.preferred or ()
            for term in node_terms_of([preferred.preference])
        ),
        unmodelled=tuple(_unmodelled(spec, affinity)),
        repulsions=tuple(
            _repulsion(term, namespace) for term in avoided or () if term.label_selector
        ),
        priority=spec.priority or 0,
        priority_class=spec.priority_class_name,
        preempts=spec.preemption_policy != "Never",
        scheduler=sys.intern(spec.scheduler_name or "default-scheduler"),
        gated=bool(spec.scheduling_gates),
        has_deadline=spec.active_deadline_seconds is not None,
    )


def _constraint(written: TopologySpreadConstraint) -> Constraint:
    selector = written.label_selector
    return Constraint(
        key=sys.intern(written.topology_key),
        max_skew=_int32(written.max_skew),
        hard=written.when_unsatisfiable == "DoNotSchedule",
        selector=None if selector is None else selector_of(selector),
        match_keys=written.match_label_keys or (),
        min_domains=_int32(written.min_domains or 1),
        honor_affinity=written.node_affinity_policy != "Ignore",
        honor_taints=written.node_taints_policy == "Honor",
    )


def _int32(count: int) -> int:
    """Admission comes before validation, so a count may still be out of range."""
    return max(1, min(count, 2**31 - 1))


def _repulsion(term: PodAffinityTerm, namespace: str) -> Repulsion:
    namespaces = None if term.namespace_selector else term.namespaces or (namespace,)
    return Repulsion(term.topology_key, selector_of(term.label_selector), namespaces)


def _unmodelled(spec: PodSpec, affinity: Affinity) -> Iterator[Unmodelled]:
    if affinity.pod_affinity and affinity.pod_affinity.required:
        yield Unmodelled.POD_AFFINITY
    if affinity.pod_anti_affinity and affinity.pod_anti_affinity.required:
        yield Unmodelled.POD_ANTI_AFFINITY
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    ports = [port for container in containers for port in container.ports or ()]
    # On the host's network every container port is a host port.
    if any(port.host_port or spec.host_network for port in ports):
        yield Unmodelled.HOST_PORTS
    if spec.resource_claims:
        yield Unmodelled.RESOURCE_CLAIMS
    if any(volume.ephemeral is not None for volume in spec.volumes or ()):
        yield Unmodelled.EPHEMERAL_VOLUMES
