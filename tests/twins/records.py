"""Plain records of how a twin stands, and the arithmetic of spreading on them.

They say where pods are. They leave out pins, reasons and costs, so the judge cannot assign blame.
Nothing here comes from the product, whose own arithmetic is under test.
"""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from math import ceil
from types import MappingProxyType
from typing import NamedTuple

ZONE, TIER, HOST = "zone", "tier", "host"
READY, CORDONED, LOST = "ready", "cordoned", "lost"
_NONE = MappingProxyType({})


class Node(NamedTuple):
    name: str
    cpu: int  # In millicores, as everywhere here.
    domains: Mapping[str, str]  # By key.
    health: str = READY  # A cordon that has lasted for minutes counts as LOST.


class Rule(NamedTuple):
    """A topology spread constraint, a policy, or both on one key."""

    key: str
    is_hard: bool = False
    max_skew: int = 1
    min_domains: int = 1
    honors_taints: bool = False
    by_revision: bool = False  # It has matchLabelKeys.
    is_in_pod: bool = True  # Otherwise only a policy states it.
    weights: Mapping[str, int] = _NONE
    falls_back: bool = False  # A policy gives it a fallbackAfter.


class Workload(NamedTuple):
    name: str
    replicas: int
    rules: tuple[Rule, ...] = ()
    cpu: int = 100
    shares_with: tuple[str, ...] = ()  # The other workloads that its constraints select.
    selector: Mapping[str, str] = _NONE
    is_exclusive: bool = False  # No two of its pods can share a node.
    revision: int = 0


class Pod(NamedTuple):
    workload: str
    node: str | None  # None while it is Pending.
    cpu: int = 100
    revision: int = 0
    volume: str | None = None  # The zone of its bound volume.


class State(NamedTuple):
    """One twin at rest."""

    nodes: tuple[Node, ...]
    workloads: Mapping[str, Workload]
    pods: tuple[Pod, ...] = ()
    volumes: Mapping[str, tuple[str, ...]] = _NONE  # The zone of each, by workload.
    victims: tuple[Pod, ...] = ()  # Every pod that has been preempted so far, in order.

    def pods_of(self, *names):
        return [pod for pod in self.pods if pod.workload in names]

    def not_running(self, workload):
        """An ordered StatefulSet lacks more pods than are Pending, and a stuck rollout fewer."""
        pods = self.pods_of(workload.name)
        pending = sum(pod.node is None for pod in pods)
        return max(pending, workload.replicas - (len(pods) - pending))

    def nodes_for(self, workload):
        return [node for node in self.nodes if workload.selector.items() <= node.domains.items()]

    def has_room(self, node, workload):
        there = [pod for pod in self.pods if pod.node == node.name]
        is_taken = workload.is_exclusive and any(pod.workload == workload.name for pod in there)
        return not is_taken and sum(pod.cpu for pod in there) + workload.cpu <= node.cpu

    def counts(self, workload, rule, revision=None):
        """The bound pods that a rule counts, in every domain that the workload may use."""
        domain_of = {node.name: node.domains[rule.key] for node in self.nodes_for(workload)}
        pods = self.pods_of(workload.name, *workload.shares_with)
        if rule.by_revision:
            revision = workload.revision if revision is None else revision
            pods = [pod for pod in self.pods_of(workload.name) if pod.revision == revision]
        found = Counter(domain_of.get(pod.node) for pod in pods)
        return {domain: found[domain] for domain in domain_of.values()}

    def eligible(self, workload, rule):
        """The domains over which the scheduler takes its minimum."""
        nodes = self.nodes_for(workload)
        return {n.domains[rule.key] for n in nodes if n.health == READY or not rule.honors_taints}

    def lost_or_full(self, workload, rule, cordons_too=False):
        """The domains that have no node for one more pod. One full node is no outage."""
        nodes, out = self.nodes_for(workload), {LOST, CORDONED} if cordons_too else {LOST}
        up = [node for node in nodes if node.health not in out]
        usable = [node for node in up if self.has_room(node, workload)]
        if rule.key == HOST:
            zones = {node.domains[ZONE] for node in usable}
            usable = [node for node in up if node.domains[ZONE] in zones]
        return {n.domains[rule.key] for n in nodes} - {n.domains[rule.key] for n in usable}

    def excess(self, workload, rule):
        """How far the skew is beyond maxSkew, against the domains that could take a pod."""
        closed = self.lost_or_full(workload, rule, cordons_too=True)
        return excess(self.counts(workload, rule), rule, closed)

    def stranded(self, workload):
        """Whether a pod is Pending although a node meets everything that its template asks."""
        pending = {pod for pod in self.pods_of(workload.name) if pod.node is None}
        nodes = self.nodes_for(workload)
        return any(self._would_take(node, workload, pod) for pod in pending for node in nodes)

    def _would_take(self, node, workload, pod):
        if node.health != READY or pod.volume not in (None, node.domains[ZONE]):
            return False
        for rule in (rule for rule in workload.rules if rule.is_hard):
            counts = self.counts(workload, rule, pod.revision)
            eligible = [counts[domain] for domain in self.eligible(workload, rule)]
            least = min(eligible) if len(eligible) >= rule.min_domains else 0
            if counts[node.domains[rule.key]] + 1 - least > rule.max_skew:
                return False
        return self.has_room(node, workload)


class Moment(NamedTuple):
    """Both twins after one step of a history."""

    ballast: State
    stock: State
    was_blind: bool = False  # In this step Ballast was down, or pods that it admitted were refused.


def excess(counts, rule, closed=frozenset()):
    """Under weights, the skew is that of each domain's distance from its share."""
    each = Fraction(sum(counts.values()), sum(rule.weights.values())) if rule.weights else 0
    ahead = {name: count - each * rule.weights.get(name, 0) for name, count in counts.items()}
    lows = [lead for name, lead in ahead.items() if name not in closed]
    return max(0, ceil(max(ahead.values()) - min(lows) - rule.max_skew)) if lows else 0
