"""An autoscaler's own picture of where pods would go. It takes pods as stored, pins and all."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from tests.support.autoscalers.cloud import NOT_READY
from webhook.api.objects import Node, NodeSelector
from webhook.api.quantity import parse_amount
from webhook.api.requests import demand_of
from webhook.api.selectors import HOSTNAME, node_terms_of
from webhook.cluster.placement import placement_of
from webhook.kube.resources import CLAIMS, VOLUMES
from webhook.scheduling.taints import CORDON, admits


class Tenant:
    """A pod, parsed."""

    def __init__(self, pod):
        self.pod, self.labels = pod, pod.metadata.labels or {}
        self.placement = placement_of(pod.spec, pod.metadata.namespace, self.labels)
        self.requests = demand_of(pod.spec).requests
        self.reaches = []

    def with_volumes(self, client):
        for volume in self.pod.spec.volumes or ():
            if source := volume.persistent_volume_claim:
                claim = client.get(CLAIMS, source.claim_name, self.pod.metadata.namespace)
                name = claim["spec"].get("volumeName")
                if affinity := name and client.get(VOLUMES, name)["spec"].get("nodeAffinity"):
                    required = msgspec.convert(affinity["required"], NodeSelector)
                    self.reaches.append(node_terms_of(required.node_selector_terms))
        return self

    def selects(self, host):
        rules = self.placement.rules
        return all(host.labels.get(key) == value for key, value in rules.selector) and (
            rules.terms is None or host.matches(rules.terms)
        )

    def tolerates(self, host):
        return admits(host.taints, self.placement.rules.tolerations)


@dataclass(eq=False)
class Host:
    """A node, or one that the autoscaler thinks of buying. One that boots counts as Ready."""

    name: str
    labels: dict
    taints: list
    allocatable: dict
    tenants: list = field(default_factory=list)

    @classmethod
    def of(cls, node):
        node = node if isinstance(node, Node) else msgspec.convert(node, Node)
        taints = [taint for taint in node.spec.taints or () if taint.key != NOT_READY]
        amounts = {key: parse_amount(key, each) for key, each in node.status.allocatable.items()}
        taints += [CORDON] * node.spec.unschedulable
        return cls(node.metadata.name, node.metadata.labels, taints, amounts)

    def matches(self, terms):
        return any(term.matches(self.name, self.labels) for term in terms)

    def requested(self, resource):
        return sum(tenant.requests.get(resource, 0) for tenant in self.tenants)


class Packing:
    """`candidates` are nodes that could be bought, whose domains count though they are empty.

    With `own_domains`, a skew is over the pod's own domains, whatever its nodeAffinityPolicy.
    """

    def __init__(self, hosts, candidates=(), *, own_domains=False):
        self.hosts, self._candidates, self._own_domains = hosts, candidates, own_domains

    def place(self, tenant, among=None, *, preferences=False):
        """The first host that takes the pod, or None. A host that is new joins the others."""
        for host in self.hosts if among is None else among:
            if self._fits(tenant, host, preferences):
                host.tenants.append(tenant)
                self.hosts += [host] * (host not in self.hosts)
                return host
        return None

    def _fits(self, tenant, host, preferences):
        placement = tenant.placement
        preferred = max(placement.preferences, default=None) if preferences else None
        return (
            all(
                host.requested(resource) + amount <= host.allocatable.get(resource, 0)
                for resource, amount in tenant.requests.items()
            )
            and tenant.selects(host)
            and tenant.tolerates(host)
            and all(map(host.matches, tenant.reaches))
            and (preferred is None or host.matches(preferred[1:]))
            and not any({*placement.host_ports} & {*t.placement.host_ports} for t in host.tenants)
            and not any(self._repels(term, host) for term in placement.anti_affinity)
            and all(
                self._keeps_skew(tenant, constraint, host)
                for constraint in placement.constraints
                if constraint.hard or preferences
            )
        )

    def _repels(self, term, host):
        return any(
            term.selector.matches(tenant.labels)
            for other in self.hosts
            if other.labels.get(term.key) == host.labels.get(term.key)
            for tenant in other.tenants
        )

    def _keeps_skew(self, tenant, constraint, host):
        key, selector = constraint.key, constraint.selector_for(tenant.labels)
        if key not in host.labels:
            return False
        counts = Counter({host.labels[key]: 0})
        for other in (*self.hosts, *(self._candidates if key != HOSTNAME else ())):
            is_counted = (
                key in other.labels
                and (tenant.selects(other) or not (constraint.honor_affinity or self._own_domains))
                and (tenant.tolerates(other) or not constraint.honor_taints)
            )
            if is_counted:
                found = (t for t in other.tenants if selector and selector.matches(t.labels))
                counts[other.labels[key]] += sum(1 for _ in found)
        least = min(counts.values()) if len(counts) >= constraint.min_domains else 0
        return counts[host.labels[key]] + 1 - least <= constraint.max_skew
