"""Everything in a pod's spec, resources aside, that decides where it may run, in a normal form.

This only parses. What each rule means is in `webhook.scheduling`.
"""

import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from webhook.api.annotations import Pairs
from webhook.api.objects import (
    Affinity,
    NodeAffinity,
    PodAffinity,
    PodAffinityTerm,
    PodClaim,
    PodSpec,
    Toleration,
    TopologySpreadConstraint,
)
from webhook.api.selectors import (
    NOTHING,
    Labels,
    NodeTerm,
    Requirement,
    Selector,
    node_terms_of,
    selector_of,
)
from webhook.cluster.volume_records import VolumeRequest, volume_request_of

ANY_ADDRESS = "0.0.0.0"


class NodeRules(NamedTuple):
    """A pod's node selector, required node affinity and tolerations.

    `terms` is None if the pod has no required node affinity.
    """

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
    states_honor: bool = False  # Its author wrote out the default nodeAffinityPolicy.

    def has_empty_selector(self, labels: Labels) -> bool:
        """Whether the selector is empty.

        It then counts no pod up to 1.37, and every pod from 1.38.
        """
        return self.selector is not None and self.selector_for(labels) is None

    def selector_for(self, labels: Labels) -> Selector | None:
        """The selector to count by for a pod with these labels, or None if no pod counts.

        The API server merges matchLabelKeys into the selector after admission. Merging twice
        changes nothing, so a pod gets the same selector in the webhook and on the watch.
        """
        if self.selector is None:
            return None
        own = {key: labels[key] for key in self.match_keys if key in labels}
        merged = self.selector.requiring(own) if own else self.selector
        return merged if merged.requirements else None


class AffinityTerm(NamedTuple):
    """A required pod affinity term. It covers `namespaces`, and any that its selector matches."""

    key: str
    selector: Selector
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None


AntiAffinityTerm = AffinityTerm


class HostPort(NamedTuple):
    number: int
    protocol: str = "TCP"
    address: str = ANY_ADDRESS


class Placement(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """A pod's placement rules. Pods with the same spec share one, so it is compared by identity."""

    rules: NodeRules
    constraints: tuple[Constraint, ...]
    preferences: tuple[tuple[int, NodeTerm], ...]
    affinity: tuple[AffinityTerm, ...]
    anti_affinity: tuple[AntiAffinityTerm, ...]
    host_ports: tuple[HostPort, ...]
    ephemeral: tuple[tuple[str, VolumeRequest], ...]  # Generic ephemeral volumes, by name.
    device_claims: tuple[PodClaim, ...]
    # Rules that may confine the pod, but that Ballast does not evaluate.
    unmodelled: tuple[str, ...]
    priority: int
    priority_class: str
    preempts: bool
    scheduler: str
    gated: bool
    has_deadline: bool


# Nearly every pod has one of a few sets of rules, with the same two default tolerations.
_shared_rules = lru_cache(maxsize=256)(NodeRules)


def placement_of(spec: PodSpec, namespace: str, labels: Labels) -> Placement:
    """Parse a spec. `labels` fill in the label keys of affinity terms, unless the pod is stored."""
    affinity = spec.affinity or Affinity()
    nodes = affinity.node_affinity or NodeAffinity()

    def terms(written: PodAffinity | None) -> tuple[AffinityTerm, ...]:
        required = (written and written.required) or ()
        return tuple(_affinity_term(term, namespace, labels) for term in required)

    return Placement(
        rules=_shared_rules(
            selector=tuple(sorted((spec.node_selector or {}).items())),
            terms=node_terms_of(nodes.required.node_selector_terms) if nodes.required else None,
            tolerations=spec.tolerations or (),
        ),
        constraints=constraints_of(spec),
        preferences=tuple(
            (preferred.weight, term)
            for preferred in nodes.preferred or ()
            for term in node_terms_of([preferred.preference])
        ),
        affinity=terms(affinity.pod_affinity),
        anti_affinity=tuple(dict.fromkeys(terms(affinity.pod_anti_affinity))),
        host_ports=tuple(sorted(set(_host_ports(spec)))),
        ephemeral=tuple(
            (volume.name, volume_request_of(volume.ephemeral.volume_claim_template))
            for volume in spec.volumes or ()
            if volume.ephemeral
        ),
        device_claims=spec.resource_claims or (),
        unmodelled=tuple(_unmodelled(spec)),
        priority=spec.priority or 0,
        priority_class=spec.priority_class_name,
        preempts=spec.preemption_policy != "Never",
        scheduler=sys.intern(spec.scheduler_name or "default-scheduler"),
        gated=bool(spec.scheduling_gates),
        has_deadline=spec.active_deadline_seconds is not None,
    )


def constraints_of(spec: PodSpec) -> tuple[Constraint, ...]:
    return tuple(map(_constraint, spec.topology_spread_constraints or ()))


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
        states_honor=written.node_affinity_policy == "Honor",
    )


def _int32(count: int) -> int:
    """Clamp a count. Admission comes before validation, so it may still be out of range."""
    return max(1, min(count, 2**31 - 1))


def _affinity_term(term: PodAffinityTerm, namespace: str, labels: Labels) -> AffinityTerm:
    selector = NOTHING
    if term.label_selector is not None:
        selector = selector_of(term.label_selector).narrowed(
            Requirement(key, operator, (labels[key],))
            for operator, keys in (
                ("In", term.match_label_keys),
                ("NotIn", term.mismatch_label_keys),
            )
            for key in keys or ()
            if key in labels
        )
    key, listed = sys.intern(term.topology_key), tuple(sorted(term.namespaces or ()))
    if term.namespace_selector is None:
        return AffinityTerm(key, selector, listed or (namespace,))
    return AffinityTerm(key, selector, listed, selector_of(term.namespace_selector))


def _host_ports(spec: PodSpec) -> Iterator[HostPort]:
    """The pod's host ports. An ordinary init container holds none, since it has ended by then."""
    sidecars = (each for each in spec.init_containers or () if each.restart_policy == "Always")
    for container in (*(spec.containers or ()), *sidecars):
        for port in container.ports or ():
            # On the host's network every container port is a host port.
            if (number := port.host_port or spec.host_network * port.container_port) > 0:
                yield HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)


def _unmodelled(spec: PodSpec) -> Iterator[str]:
    if spec.unknown_field:
        yield f"the field {spec.unknown_field}"
    if any(volume.is_inline_disk for volume in spec.volumes or ()):
        yield "cloud disks with no PersistentVolume"
    # The scheduler gives these pods only to a node whose kubelet declares the feature.
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    rules = (rule for each in containers for rule in each.restart_policy_rules or ())
    for action in sorted({rule.action[:60] for rule in rules} - {"Restart"}):
        yield f"the node feature that a {action} rule needs"
    if spec.host_network and spec.host_users is False:
        yield "the node feature that hostNetwork needs beside hostUsers: false"
