"""Adds nodes like those that the cluster has, and finds the fewest that are enough."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import islice
from math import ceil

import numpy as np
from msgspec.structs import replace

from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.advice.node_copies import add_copy
from webhook.reports.whatif.answer import NewNodes
from webhook.reports.whatif.displacement import WorkloadKey
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.outcomes import Outcome
from webhook.scheduling import devices, evaluate

Order = Mapping[str, int]  # How many nodes to add, by the name of the node that they copy.


def with_nodes(view: ClusterView, order: Order) -> ClusterView:
    fork = view.fork()
    for original, count in order.items():
        for _ in range(count):
            add_copy(fork, original, f"{original}+{len(fork.nodes.row_of)}")
    return fork


def estimate(view: ClusterView, outcome: Outcome, short: Collection[WorkloadKey]) -> Order:
    """A first guess: each workload's Pending pods, shared among the domains that it may use."""
    disruption = outcome.displacement.disruption
    shapes, shares, apart = (
        _Shapes(view, disruption),
        defaultdict[str, float](float),
        Counter[str](),
    )
    for key in short:
        row = outcome.workloads[key]
        # A workload that only might be preempted needs room for the pods that would preempt it.
        results = outcome.results_of(key) or islice(outcome.recovery.results.items(), 1)
        pods = [(batch.pods[0], result.decision) for batch, result in results]
        for pod, decision in pods:
            keys = {each.key for each in pod.placement.constraints if each.hard}
            keys |= {rule.key for rule in decision.rules} if decision else set()
            homes = shapes.best_for(pod, frozenset(keys - {HOSTNAME}))
            wanted = ceil(row.pending / max(1, len(homes) * len(pods)))
            is_apart = pod.placement.anti_affinity or pod.placement.host_ports or HOSTNAME in keys
            for name, slots in homes.items():
                shares[name] += wanted / slots
                apart[name] = max(apart[name], wanted if is_apart else 0)
    return {name: max(ceil(share), apart[name]) for name, share in sorted(shares.items())}


def for_spreading(view: ClusterView, disruption: Disruption, pod: PodRecord, size: int) -> Order:
    """The nodes that the remaining domains need, so that each can hold its share of a workload."""
    pod = replace(pod, claims=())
    evaluation, domains = evaluate(view, pod), view.nodes.label(disruption.key).codes
    room = evaluation.slots() * evaluation.eligible()
    homes = _Shapes(view, disruption).best_for(pod, frozenset([disruption.key]))
    share, order = ceil(size / (len(homes) + 1)), {}
    for name, slots in homes.items():
        if (lacking := share - room[domains == domains[view.nodes.row_of[name]]].sum()) > 0:
            order[name] = ceil(lacking / slots)
    return order


def trimmed(order: Order, is_enough: Callable[[Order], bool]) -> Order:
    """Cut an order down while it is enough: first all shapes together, then each in turn."""

    def least(most: int, order_of: Callable[[int], Order]) -> Order:
        too_few = -1
        while most - too_few > 1:
            middle = (most + too_few) // 2
            too_few, most = (too_few, middle) if is_enough(order_of(middle)) else (middle, most)
        return order_of(most)

    def scaled(whole: Order, top: int) -> Order:
        return {name: ceil(n * top / max(whole.values())) for name, n in whole.items()}

    def but(whole: Order, name: str, count: int) -> Order:
        return {**whole, name: count}

    order = least(max(order.values()), partial(scaled, order))
    for name in reversed(list(order)):
        order = least(order[name], partial(but, order, name))
    return {name: count for name, count in order.items() if count}


def describe(view: ClusterView, order: Order) -> list[NewNodes]:
    described = []
    for name, count in sorted(order.items()):
        node = view.nodes.get(name)
        assert node
        original = node._replace(name=name.partition("+")[0])  # The node may be a copy itself.
        described.append(NewNodes.like_node(original, count))
    return described


class _Shapes:
    def __init__(self, view: ClusterView, disruption: Disruption) -> None:
        self._view, nodes = view, view.nodes
        self._leaving = np.zeros(nodes.size, np.bool_)
        self._leaving[[nodes.row_of[name] for name in disruption.nodes]] = True
        self._usable: Mask = nodes.present & ~nodes.not_ready
        if not disruption.can_be_replaced:
            self._usable &= ~self._leaving
        self._chosen = np.zeros(nodes.size, np.bool_)
        self._known: dict[object, dict[str, int]] = {}

    def best_for(self, pod: PodRecord, keys: frozenset[str]) -> dict[str, int]:
        """The best node to copy in each domain, and how many such pods it takes when empty."""
        evaluation, nodes = evaluate(self._view, pod.replacement()), self._view.nodes
        claims = pod.placement.device_claims and (pod.namespace, pod.placement.device_claims)
        if (
            key := (pod.placement.rules, pod.demand, evaluation.storage, claims, keys)
        ) in self._known:
            return self._known[key]
        requests = pod.demand.requests.items()
        slots: Counts = np.min([nodes.allocatable[name] // n for name, n in requests], axis=0)
        if claims:
            slots = np.minimum(slots, devices.slots_when_idle(self._view, evaluation.pod))
        rows = np.flatnonzero(evaluation.eligible() & self._usable & (slots > 0))
        # Only a spread rule needs nodes in a domain that is being drained.
        if not (keys or self._leaving[rows].all()):
            rows = rows[~self._leaving[rows]]
        # Prefer a node that another workload has asked for, then one that stays, then the largest.
        rows = rows[np.lexsort((-slots[rows], self._leaving[rows], ~self._chosen[rows]))]
        domains = np.stack([nodes.label(each).codes[rows] for each in {ZONE, *keys}], axis=1)
        best = rows[np.unique(domains, axis=0, return_index=True)[1]] if len(rows) else rows
        self._chosen[best] = True
        self._known[key] = {nodes.names[row]: int(slots[row]) for row in best.tolist()}
        return self._known[key]
