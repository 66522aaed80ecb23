"""Where an autoscaler could add a node for a pod.

This says what the autoscaler is allowed to do, not what the cloud has in stock. The cloud may still
refuse, and a zone whose nodes are all dead is still listed. So whoever waits for such a node needs
a deadline.
"""

from collections.abc import Iterable
from itertools import product

from webhook.api.annotations import Pairs
from webhook.api.selectors import HOSTNAME, ZONE, Selector
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.spread_policies import governing
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import Reach
from webhook.scheduling import node_selection, volumes
from webhook.scheduling.growth import groups, pools
from webhook.scheduling.growth.offers import CAPACITY_TYPE, NodeNeed, Offer, in_usual_keys

# By default, Cluster Autoscaler adds no node for a pod below this priority.
EXPENDABLE_BELOW = -10


class Growth:
    """The labels that a new node could have. The object is falsy if no autoscaler could add one."""

    __slots__ = ("_allowed", "_domains", "_offers", "_unsteered")

    def __init__(self, offers: Iterable[Offer] = (), unsteered: Iterable[str] = ()) -> None:
        self._offers, self._unsteered = frozenset(offers), frozenset(unsteered)
        self._allowed: dict[Pairs, bool] = {}
        self._domains: dict[str, frozenset[str]] = {}
        for offer in self._offers:
            for key, values in offer:
                self._domains[key] = self.domains(key) | values

    def __bool__(self) -> bool:
        return bool(self._offers)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Growth)
            and self._offers == other._offers
            and self._unsteered == other._unsteered
        )

    def __hash__(self) -> int:
        return hash(self._offers)

    def __repr__(self) -> str:
        return f"Growth({ {key: sorted(values) for key, values in self._domains.items()} })"

    def domains(self, key: str) -> frozenset[str]:
        """The domains of a key in which a node could be added, with or without nodes today.

        No existing hostname is among them.
        """
        return self._domains.get(key, frozenset())

    def steers(self, key: str) -> bool:
        """Whether a node selector on this key decides where the new node comes up.

        It does not if a node group of Cluster Autoscaler spans domains, because the cloud then
        decides.
        """
        return key not in self._unsteered

    def allows(self, labels: Pairs) -> bool:
        """Whether one new node could have all these labels."""
        if not all(value in self.domains(key) for key, value in labels):
            return False
        if labels not in self._allowed:
            self._allowed[labels] = any(
                all(value in offered.get(key, ()) for key, value in labels)
                for offered in map(dict, self._offers)
            )
        return self._allowed[labels]


NO_GROWTH = Growth()


def growth_for(view: ClusterView, pod: PodRecord) -> Growth:
    """Where an autoscaler could add a node for this pod, ignoring the pod's pin.

    The answer covers the zone, the capacity type, the keys of the pod's constraints, and the keys
    of every policy that could select the pod.
    """
    autoscalers = view.autoscalers
    if not autoscalers.is_present or pod.identity.is_daemon:
        return NO_GROWTH
    reaches: tuple[Reach, ...] = ()
    if pod.has_volumes and (storage := volumes.storage_of(view, pod)):
        reaches = storage.bound + storage.future
    question = pod.placement, pod.demand, reaches, _policy_keys(view, pod)
    known: tuple[int, Growth] | None = autoscalers.answers.get(question)
    if known and known[0] == view.nodes.epoch:
        return known[1]
    growth = _growth(view, pod, need_of(view, pod))
    if known and known[1] == growth:
        growth = known[1]  # Reuse the object, which callers' caches compare faster.
    autoscalers.answers.keep(question, (view.nodes.epoch, growth), 0 if known else 1)
    return growth


def sources_for(view: ClusterView, pod: PodRecord) -> frozenset[str]:
    """The NodePools and node groups whose nodes would suit the pod, whatever their limits."""
    nodes, answers = view.nodes, view.autoscalers.answers
    question = sources_for, pod.placement, pod.demand, pod.claims
    known: tuple[int, frozenset[str]] | None = answers.get(question)
    if known and known[0] == nodes.epoch:
        return known[1]
    need = need_of(view, pod)
    sources = {name for name, offers in pools.offers_by_pool(view, need).items() if offers}
    if view.autoscalers.group_states:
        suitable = groups.could_hold(nodes, need, pod.demand.requests)
        suitable = suitable & node_selection.selected(nodes, pod.placement.rules)
        by_group = groups.nodes_by_group(view).items()
        sources.update(name for name, group in by_group if (group.models & suitable).any())
    answers.keep(question, (nodes.epoch, frozenset(sources)), 0 if known else 1)
    return frozenset(sources)


def need_of(view: ClusterView, pod: PodRecord) -> NodeNeed:
    placement = pod.placement
    storage = volumes.storage_of(view, pod) or volumes.NO_STORAGE
    choices = product(node_selection.alternatives(placement.rules), *storage.bound, *storage.future)
    selectors = (
        in_usual_keys(Selector().narrowed(r for term in terms for r in term.labels.requirements))
        for terms in choices
        if not any(each.operator == "In" for term in terms for each in term.fields.requirements)
    )
    wanted = {ZONE, CAPACITY_TYPE, *_policy_keys(view, pod)}
    wanted.update(each.key for each in placement.constraints)
    return NodeNeed(
        selectors=tuple(dict.fromkeys(selectors)),
        tolerations=placement.rules.tolerations,
        keys=tuple(sorted(wanted - {HOSTNAME})),
    )


def _growth(view: ClusterView, pod: PodRecord, need: NodeNeed) -> Growth:
    placement, requests = pod.placement, pod.demand.requests
    # A new node runs no pod that satisfies a pod affinity, and no object says which devices it
    # would have.
    if placement.device_claims or any(term.key == HOSTNAME for term in placement.affinity):
        return NO_GROWTH
    offers: set[Offer] = set()
    for name, of_pool in pools.offers_by_pool(view, need).items():
        if not of_pool <= offers and view.autoscalers.pools[name].is_within_limits(requests):
            offers |= of_pool
    if placement.priority < EXPENDABLE_BELOW:
        return Growth(offers)
    offers.update(groups.offers(view, need, requests))
    return Growth(offers, groups.unsteered_keys(view, need, requests))


def _policy_keys(view: ClusterView, pod: PodRecord) -> frozenset[str]:
    """The keys of all cluster-wide policies, and of the team's policies that govern this pod."""
    policies, identity = view.spread_policies, pod.identity
    keys: frozenset[str] | None = policies.derived.get(_policy_keys)
    if keys is None:
        keys = frozenset(policy.key for policy in policies.valid_in(""))
        policies.derived.keep(_policy_keys, keys)
    if not any(policies.valid_in(pod.namespace)):
        return keys
    own: frozenset[str] | None = policies.derived.get((_policy_keys, identity))
    if own is None:
        labels = view.namespaces[pod.namespace].labels
        own = keys.union(governing(policies.matching(pod.namespace, labels, identity.labels)))
        policies.derived.keep((_policy_keys, identity), own)
    return own
