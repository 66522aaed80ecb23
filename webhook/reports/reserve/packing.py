"""Picks the room to keep: a place for each displaced pod, which all the losses share.

A pod goes first to room that is kept for another loss, or that pods of lower priority take. Then it
goes to free room, and last to a new node. Where it has a choice, it goes to the domain with the
least load, which keeps the total small. The result is only a proposal, which what-if then checks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import ceil

import numpy as np

from webhook.api.requests import Amounts
from webhook.api.selectors import HOSTNAME
from webhook.cluster.columns import Counts, Sums
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.reserve_pods import Role, is_idle
from webhook.cluster.view import ClusterView
from webhook.reports.advice.node_copies import add_copy
from webhook.reports.reserve.needs import LossNeeds, Need, level, needs_own_node
from webhook.reports.reserve.shapes import Shapes
from webhook.scheduling import Evaluation, evaluate
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED


class Packing:
    def __init__(
        self,
        view: ClusterView,
        key: str,
        shapes: Shapes,
        losses: Iterable[LossNeeds],
        order: Mapping[str, int] | None = None,
    ) -> None:
        """With an `order`, only those new nodes are used. Without one, nodes are added at need."""
        self.view, self._key, self._shapes = view.fork(), key, shapes
        self.added: dict[str, str] = {}  # The node that each new one is like.
        self._may_add, self._totals = order is None, {}
        for resource, column in view.nodes.allocatable.items():
            self._totals[resource] = float(column.sum(dtype=float))
        self._kept, self._used = Sums[str](view.nodes.size), Sums[str](view.nodes.size)
        # For each kind of pod that keeps apart, the row of each that the current loss has placed.
        self._apart: dict[object, list[int]] = defaultdict(list)
        self._yielding, self._ladder = shapes.yielding.copy(), _ladder(view, losses)
        self._loads: dict[bytes, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for each in losses:
            for need in each.needs:
                self._loads[self._pool(need.pod)][each.domain] += need.pods * self.size(need.pod)
        for model, count in (order or {}).items():
            self._add(model, count)

    def size(self, pod: PodRecord) -> float:
        """The pod's largest share of any one of the cluster's resources."""
        return max(n / self._totals.get(name, np.inf) for name, n in pod.demand.requests.items())

    def cover(self, lost: str, needs: Iterable[Need]) -> None:
        """Keep room for all of these needs at once, outside the lost domain."""
        self._used = Sums[str](self.view.nodes.size)
        self._apart.clear()
        loads = {pool: defaultdict(float, by_domain) for pool, by_domain in self._loads.items()}
        for need in sorted(needs, key=self._rank):
            own = loads.setdefault(self._pool(need.pod), defaultdict(float))
            left = self._place(need, own, lost)
            models = {d: m for d, m in self._shapes.models(need.pod).items() if d in need.domains}
            if len(models) > 1:  # Nobody could tell whether a node with no domain would be lost.
                models.pop("", None)
            if left and self._may_add:
                first, room = len(self._ladder), dict.fromkeys(models, left)
                for domain, pods in level(own, room, left, self.size(need.pod)).items():
                    self._add_for(need._replace(pods=pods), models[domain].name)
                self._place(need._replace(pods=left), own, lost, self._ladder[first:])

    def kept(self) -> dict[str, Amounts]:
        """The room to keep, by node. It is empty where preemption alone makes enough room."""
        names, columns = self.view.nodes.names, self._kept.copy()
        return {
            names[row]: {r: int(on[row]) for r, on in columns.items() if on[row] and r != "pods"}
            for row in np.flatnonzero(columns["pods"]).tolist()
        }

    def closed(self) -> ClusterView:
        """The cluster once consolidation has left it no free room but what is kept.

        A node keeps the same share of each resource. If the reserve holds half of a node's free
        CPU, other pods are taken to leave half of the node's free memory too.
        """
        fork = self.view.fork()
        usage = fork.nodes.usage
        free = {resource: usage.open(resource) for resource in self._kept if resource != "pods"}
        shares = [self._kept[resource] / np.maximum(free[resource], 1) for resource in free]
        share = np.max(shares, axis=0) if shares else 0
        for resource, room in free.items():
            spare = room - np.maximum(room * share, self._kept[resource]).astype(np.int64)
            for row in np.flatnonzero(spare > 0).tolist():
                usage.held.add(resource, row, int(spare[row]))
        return fork

    def _rank(self, need: Need) -> tuple[object, ...]:
        """The pods with the fewest choices go first."""
        pod, nodes = need.pod, int(self._shapes.reach(need.pod).sum())
        return pod.placement.preempts, nodes, -self.size(pod), len(need.domains)

    def _pool(self, pod: PodRecord) -> bytes:
        return np.packbits(self._shapes.reach(pod)).tobytes()

    def _place(
        self, need: Need, loads: dict[str, float], lost: str, among: Counts | None = None
    ) -> int:
        """Keep room for the need's pods, and return how many of them found none."""
        nodes, pod, left = self.view.nodes, need.pod, need.pods
        evaluation, column = evaluate(self.view, pod), nodes.label(self._key)
        places = _places(evaluation, self._key) * ~nodes.not_ready
        keeps_apart = needs_own_node(pod) and not need.is_padding
        siblings = self._apart[pod.identity, pod.placement] if keeps_apart else []
        np.subtract.at(places, siblings, 1)
        rows = self._ladder if among is None else among
        rows = rows[places[rows] > 0]
        domains = need.domains
        if self._key == HOSTNAME:  # Each new node is a domain of its own.
            domains = tuple(name for name in column.values if name and name != lost)
        members = {d: rows[column.codes[rows] == column.code_of.get(d or None)] for d in domains}
        for is_kept in (True, False):
            room = np.minimum(places, self._slots(evaluation, is_kept))
            totals = {domain: int(room[own].sum()) for domain, own in members.items()}
            for domain, pods in level(loads, totals, left, self.size(pod)).items():
                own = members[domain]
                taken = np.clip(pods - (np.cumsum(room[own]) - room[own]), 0, room[own])
                self._take(pod, own, taken)
                places[own] -= taken
                siblings += np.repeat(own, taken).tolist()
                loads[domain] += pods * self.size(pod)
                left -= pods
            if not left:
                break
        return left

    def _slots(self, evaluation: Evaluation, is_kept: bool) -> Counts:
        lefts = [(each.resource, each.need, each.left) for each in evaluation.bounds()]
        if is_kept:
            requests = evaluation.pod.demand.requests.items()
            lefts += ((r, need, self._kept[r]) for r, need in requests if r != "pods")
        preempts = evaluation.pod.placement.preempts
        slots = [
            (left + self._yielding[resource] * preempts - self._used[resource]) // need
            for resource, need, left in lefts
        ]
        least: Counts = np.maximum(np.min(slots, axis=0), 0)
        return least

    def _take(self, pod: PodRecord, rows: Counts, pods: Counts) -> None:
        for resource, amount in pod.demand.requests.items():
            used = self._used[resource] = self._used[resource].copy()
            used[rows] += pods * amount
            gives_way = pod.placement.preempts and resource != "pods"
            kept = self._kept[resource] = self._kept[resource].copy()
            beyond = used[rows] - self._yielding[resource][rows] * gives_way
            kept[rows] = np.maximum(kept[rows], beyond)

    def _add_for(self, need: Need, model: str) -> None:
        """Add enough copies of `model`. The first copy shows how many of the pods a node takes."""
        self._add(model, 1)
        evaluation, row = evaluate(self.view, need.pod), self._ladder[-1]
        each = min(_places(evaluation, self._key)[row], self._slots(evaluation, False)[row])
        self._add(model, ceil(need.pods / each) - 1 if each else 0)

    def _add(self, model: str, count: int) -> None:
        nodes, size = self.view.nodes, self.view.nodes.size
        names = [f"{model}+{len(self.added) + index}" for index in range(count)]
        for name in names:
            add_copy(self.view, model, name)
            self.added[name] = model
        self._ladder = np.append(self._ladder, [nodes.row_of[n] for n in names]).astype(np.int64)
        if nodes.size > size:
            for sums in (self._kept, self._used, self._yielding):
                sums.grow(nodes.size - size)


def _ladder(view: ClusterView, losses: Iterable[LossNeeds]) -> Counts:
    """The nodes in the order in which their room is kept.

    Idle nodes come last, so that an autoscaler can remove those that the reserve does not need.
    Apart from that, the nodes that hold the reserve today come first, so that it stays where it is.
    Then the roomiest nodes come first, so that the reserve needs few pause pods.
    """
    nodes, standing = view.nodes, np.zeros(view.nodes.size, np.int64)
    for pod in view.reserve_pods.values():
        if pod.is_holding and (row := nodes.row_of.get(pod.node)) is not None:
            standing[row] = max(standing[row], 2 if pod.role is Role.NODE else 1)
    asked = Counter[str]()
    for need in (need for each in losses for need in each.needs):
        asked.update({r: n * need.pods for r, n in need.pod.demand.requests.items()})
    shares = [nodes.usage.open(r) / asked[r] for r in ("cpu", "memory", "pods") if asked[r]]
    room = np.min(shares, axis=0) if shares else standing
    idle = np.array([is_idle(pods) for pods in nodes.pods])
    rows = np.lexsort((np.array(nodes.names), -room, -standing, idle))
    return rows[nodes.present[rows]]


def _places(evaluation: Evaluation, key: str) -> Counts:
    """How many such pods each node takes by every rule but resources, before the loss.

    A rule about a wider domain is left out, since the pod's own lost siblings would count in it.
    """
    places: Counts = evaluation.eligible() * UNLIMITED
    for each in evaluation.allowances():
        if each.key in (EACH_NODE, HOSTNAME, key):
            is_counted = each.is_used_up and each.key in (EACH_NODE, HOSTNAME)
            places = np.minimum(places, each.left if is_counted else each.open * UNLIMITED)
    for check in evaluation.skew_checks() if needs_own_node(evaluation.pod) else ():
        if check.constraint.key == HOSTNAME:  # A lost node holds the minimum at 0.
            below = np.append(check.constraint.max_skew - check.counts, 0)[check.domains.of_row]
            places = np.minimum(places, below)
    return np.maximum(places, 0)
