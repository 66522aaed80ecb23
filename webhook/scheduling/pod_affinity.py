"""Required pod affinity and anti-affinity: the pod's own terms, and those of the pods around it.

Unlike a spread constraint, these count a terminating pod until it is gone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from webhook.api.selectors import EVERYTHING, Labels
from webhook.cluster.columns import Mask, rows_in
from webhook.cluster.placement import AffinityTerm
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import Arrival, Namespaces, PodGroup, PodLocations
from webhook.cluster.view import ClusterView
from webhook.scheduling import node_selection
from webhook.scheduling.verdicts import EACH_NODE, Allowance, Obstacle, TakenNodes

ANTI_AFFINITY = "pod anti-affinity"
AFFINITY = "pod affinity"


class AffinityMatch(NamedTuple):
    """The nodes that a pod's affinity terms accept."""

    now: Mask
    soon: Mask  # The same, once the pods that are on their way have landed.
    is_first: bool  # Only this pod matches, so it may go anywhere and its siblings must follow.

    @property
    def obstacle(self) -> Obstacle:
        return Obstacle(AFFINITY, ~self.now, lambda _: "no pod there matches every term")


def affinity_match(view: ClusterView, pod: PodRecord) -> AffinityMatch | None:
    """The pod's required affinity. Another pod satisfies it only by matching every term at once."""
    if not (terms := pod.placement.affinity):
        return None
    nodes, keys = view.nodes, {term.key for term in terms}
    group = matching_all(view, terms)
    wanted = view.pods.locations(group)
    bound = np.zeros(nodes.size, np.bool_)
    bound[rows_in(wanted.on_row)] = True
    coming = bound.copy()
    for destination in {arrival.destination for arrival in wanted.arriving} - {()}:
        coming |= node_selection.reached_by(nodes, destination)

    def near(rows: Mask) -> Mask:
        mask: Mask = np.all([node_selection.beside(nodes, key, rows) for key in keys], axis=0)
        return mask

    is_anywhere = any(nodes.label(key).codes[bound].any() for key in keys)
    if is_anywhere or not group.includes(pod.identity):
        return AffinityMatch(near(bound), near(coming), is_first=False)
    labelled = node_selection.having(nodes, keys)
    return AffinityMatch(labelled, near(coming) if wanted.arriving else labelled, is_first=True)


def allowances(view: ClusterView, pod: PodRecord) -> list[Allowance]:
    """For each topology key, the domains that anti-affinity leaves open to the pod."""
    held_resources, identity = view.pods.held_resources, pod.identity
    if not (pod.placement.anti_affinity or held_resources.anti_affinity):
        return []
    competitors: dict[str, list[PodLocations]] = {}
    keeps_apart = set()  # The keys on which the pod avoids its own siblings.
    for term in pod.placement.anti_affinity:
        group = group_of(view, term)
        competitors.setdefault(term.key, []).append(view.pods.locations(group))
        if group.includes(identity):
            keeps_apart.add(term.key)
    for term in held_resources.terms_matching(identity.labels):
        if covers(term, identity.namespace, view.namespaces[identity.namespace].labels):
            competitors.setdefault(term.key, []).append(held_resources.anti_affinity[term])

    nodes, by_key = view.nodes, []
    for key, found in competitors.items():
        taken = TakenNodes(set(), nodes.size)
        arriving: dict[Arrival, int] = {}
        for each in found:
            taken.rows.update(each.on_row)
            arriving |= each.arriving
        places: TakenNodes | Mask
        if node_selection.names_each_node(nodes, key):
            scope, places = EACH_NODE, taken
        else:
            scope, places = key, ~node_selection.beside(nodes, key, ~taken.free)
        detail = _AntiAffinityPods(view, pod, key, taken.rows).describe
        by_key.append(Allowance(ANTI_AFFINITY, scope, places, detail, key in keeps_apart, arriving))
    return by_key


def group_of(view: ClusterView, term: AffinityTerm) -> PodGroup:
    return PodGroup(_namespaces(view, term), term.selector)


def _namespaces(view: ClusterView, term: AffinityTerm) -> Namespaces:
    if term.namespace_selector is None:
        return term.namespaces[0] if len(term.namespaces) == 1 else frozenset(term.namespaces)
    if term.namespace_selector == EVERYTHING:
        return None
    selected = view.namespaces.matching(term.namespace_selector)
    return selected.union(term.namespaces) if term.namespaces else selected


def covers(term: AffinityTerm, namespace: str, labels: Labels) -> bool:
    """Whether a term is about the pods of a namespace that has these labels."""
    selector = term.namespace_selector
    return namespace in term.namespaces or (selector is not None and selector.matches(labels))


def matching_all(view: ClusterView, terms: tuple[AffinityTerm, ...]) -> PodGroup:
    if len(terms) == 1:
        return group_of(view, terms[0])
    scopes = (scope for term in terms if (scope := _namespaces(view, term)) is not None)
    sets = [frozenset([scope]) if isinstance(scope, str) else scope for scope in scopes]
    selector = EVERYTHING.narrowed(each for term in terms for each in term.selector.requirements)
    return PodGroup(frozenset.intersection(*sets) if sets else None, selector)


@dataclass
class _AntiAffinityPods:
    """Finds the pods whose anti-affinity closes domains to this pod, only when someone asks."""

    view: ClusterView
    pod: PodRecord
    key: str
    taken: set[int]

    def describe(self, row: int) -> str:
        column = self.view.nodes.label(self.key)
        competitor = self._by_domain[code := int(column.codes[row])]
        return f"{competitor.namespace}/{competitor.name} is in {self.key}={column.values[code]}"

    @cached_property
    def _by_domain(self) -> dict[int, PodRecord]:
        nodes, pod = self.view.nodes, self.pod
        codes = nodes.label(self.key).codes
        return {
            int(codes[row]): other
            for row in sorted(self.taken)
            for other in nodes.pods[row]
            if self._avoids(pod, other.identity) or self._avoids(other, pod.identity)
        }

    def _avoids(self, one: PodRecord, other: PodIdentity) -> bool:
        terms = (term for term in one.placement.anti_affinity if term.key == self.key)
        return any(group_of(self.view, term).includes(other) for term in terms)
