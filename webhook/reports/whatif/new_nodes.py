"""More nodes like those that the cluster has, and the fewest that would do."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import islice
from math import ceil

import numpy as np
from msgspec.structs import replace

from webhook.api.quantity import describe_amount
from webhook.api.selectors import HOSTNAME, INSTANCE_TYPE, ZONE
from webhook.cluster.columns import Counts, Mask
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import NewNodes
from webhook.reports.whatif.displacement import WorkloadKey, belongs_to_node
from webhook.reports.whatif.outcomes import Outcome
from webhook.scheduling import devices, evaluate

Order = Mapping[str, int]  # How many to add, by the name of the node that they copy.


def add_copy(fork: ClusterView, original: str, name: str) -> None:
    """An empty node of the same shape, with the same DaemonSets' pods and placeholders."""
    nodes = fork.nodes
    node = nodes.get(original)
    assert node
    own = {key: name for key, value in node.labels.items() if key == HOSTNAME or value == original}
    fork.add_node(node._replace(name=name, labels={**node.labels, **own}))
    fork.storage.set_attach_limits(name, fork.storage.attach_limits.get(original))
    fork.devices.copy_node(original, name)
    for pod in filter(belongs_to_node, nodes.pods[nodes.row_of[original]]):
        fork.add_pod(replace(pod, name=f"{pod.name}/{name}", uid=f"{pod.uid}/{name}", node=name))
    for (namespace, _), placeholder in list(fork.placeholders.by_name.items()):
        if placeholder.node == original:
            held = placeholder._replace(node=name, is_bound=True)
            fork.placeholders.set(namespace, f"{held.daemon_set}/{name}", held)


def with_nodes(view: ClusterView, order: Order) -> ClusterView:
    fork = view.fork()
    for original, count in order.items():
        for index in range(count):
            add_copy(fork, original, f"{original}+{index}")
    return fork


def estimate(view: ClusterView, outcome: Outcome, short: Collection[WorkloadKey]) -> Order:
    """A first guess: each workload's Pending pods, shared among the domains that it may use."""
    shapes, shares, apart = _Shapes(view, outcome), defaultdict[str, float](float), Counter[str]()
    for key in short:
        row = outcome.workloads[key]
        # One that only might be preempted needs room for those that would do it.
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


def trimmed(order: Order, is_enough: Callable[[Order], bool]) -> Order:
    """Fewer of every shape together, and then of each in turn."""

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
    for name, count in order.items():
        node = view.nodes.get(name)
        assert node
        size = (describe_amount(each, node.allocatable.get(each, 0)) for each in ("cpu", "memory"))
        shape = node.labels.get(INSTANCE_TYPE) or "{} CPU, {}".format(*size)
        described.append(
            NewNodes(count=count, like=name, shape=shape, zone=node.labels.get(ZONE, ""))
        )
    return described


class _Shapes:
    def __init__(self, view: ClusterView, outcome: Outcome) -> None:
        disruption, nodes = outcome.displacement.disruption, view.nodes
        self._view = view
        self._leaving = np.zeros(nodes.size, np.bool_)
        self._leaving[[nodes.row_of[name] for name in disruption.nodes]] = True
        self._usable: Mask = nodes.present & ~nodes.not_ready
        if not disruption.can_be_made_good:
            self._usable &= ~self._leaving
        self._chosen = np.zeros(nodes.size, np.bool_)
        self._known: dict[object, dict[str, int]] = {}

    def best_for(self, pod: PodRecord, keys: frozenset[str]) -> dict[str, int]:
        """A node in each domain, and how many such pods it takes when it is empty."""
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
        # One that another workload asks for already, then one that stays, then the largest.
        rows = rows[np.lexsort((-slots[rows], self._leaving[rows], ~self._chosen[rows]))]
        domains = np.stack([nodes.label(each).codes[rows] for each in {ZONE, *keys}], axis=1)
        best = rows[np.unique(domains, axis=0, return_index=True)[1]] if len(rows) else rows
        self._chosen[best] = True
        self._known[key] = {nodes.names[row]: int(slots[row]) for row in best.tolist()}
        return self._known[key]
