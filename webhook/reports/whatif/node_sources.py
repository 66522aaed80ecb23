"""The nodes that an autoscaler could add once some are lost, and what would stop it.

No object gives the sizes that a cloud offers, so a new node is like one that the cluster has.
"""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from webhook.api.annotations import Pairs
from webhook.api.quantity import describe_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE, Labels, Selector
from webhook.cluster.columns import Mask
from webhook.cluster.node_groups import ScalingGroup
from webhook.cluster.node_pools import POOL_LABEL, NodePool
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.advice.node_copies import add_copy
from webhook.reports.whatif.disruptions import Disruption
from webhook.scheduling import node_selection
from webhook.scheduling.growth import EXPENDABLE_BELOW, groups, need_of, pools
from webhook.scheduling.growth.offers import NodeNeed, Offer

POOL, GROUP = "NodePool", "node group"
# Cluster Autoscaler's --max-total-unready-percentage and --ok-total-unready-count.
_MOST_UNREADY, _UNREADY_IN_ANY_CASE = 0.45, 3
_MAX_CELLS = 24


class NodeOption(NamedTuple):
    """One node that a NodePool or a node group could add."""

    kind: str
    source: str
    like: str
    changes: Pairs  # How its labels differ from those of the `like` node.


class NodeSources:
    def __init__(self, view: ClusterView, disruption: Disruption) -> None:
        """`view` is the cluster before the disruption."""
        self._view, nodes = view, view.nodes
        self.autoscalers = view.autoscalers.fork()  # This fork counts the nodes that `take` adds.
        self._lost = np.zeros(nodes.size, np.bool_)
        self._lost[[nodes.row_of[name] for name in disruption.nodes]] = not disruption.is_drain
        self._gone = self._lost & disruption.is_deleted
        self._unready = (nodes.not_ready | self._lost) & ~self._gone
        self._known: dict[object, list[NodeOption]] = {}

        # No node comes up in the lost domain, or in a zone that is down already.
        zones = nodes.label(ZONE)
        down = set(zones.codes[nodes.not_ready]) - set(
            zones.codes[nodes.present & ~nodes.not_ready]
        )
        self._closed = {(ZONE, zones.values[code]) for code in down}
        self._closed |= {(ZONE, zone) for zone in view.autoscalers.shifted}
        if not disruption.can_be_replaced:
            self._closed.add(
                (disruption.key, self.node(disruption.nodes[0]).labels[disruption.key])
            )

    def node(self, name: str) -> NodeRecord:
        node = self._view.nodes.get(name)
        assert node
        return node

    def labels(self, option: NodeOption) -> Labels:
        return {**self.node(option.like).labels, **dict(option.changes)}

    def options_for(self, pod: PodRecord) -> list[NodeOption]:
        """The new nodes that could take the pod, whatever the limits of their sources.

        A pod with device claims has none, since no object says which devices a new node would have.
        """
        if pod.identity.is_daemon or pod.placement.device_claims:
            return []
        need, is_expendable = need_of(self._view, pod), pod.placement.priority < EXPENDABLE_BELOW
        if (key := (need, pod.demand, is_expendable)) not in self._known:
            found = list(self._of_pools(need, pod.demand.requests))
            found += () if is_expendable else self._of_groups(need, pod.demand.requests)
            self._known[key] = [o for o in found if self._closed.isdisjoint(self.labels(o).items())]
        return self._known[key]

    def refusal(self, option: NodeOption) -> str | None:
        """Why the NodePool or node group would not add one more such node."""
        if option.kind == POOL:
            return self._over_limit(self.autoscalers.pools[option.source], option)
        namespace, group = self._group(option.source)
        if self.autoscalers.statuses[namespace].is_halted:
            return "Cluster Autoscaler has halted"
        if why := self._too_many_unready(self._view.nodes.present):
            return f"Cluster Autoscaler halts with {why}"
        if group.target >= group.max:
            return f"node group {group.name} is at its maximum of {group.max}"
        if not group.can_grow:
            return f"node group {group.name} cannot grow: {group.backoff or 'Unhealthy'}"
        own = groups.nodes_by_group(self._view)[group.name]
        if own.peers == 1 and (why := self._too_many_unready(own.members)):
            return f"node group {group.name} is unhealthy with {why}"
        return None

    def take(self, option: NodeOption) -> None:
        if option.kind == POOL:
            pool = self.autoscalers.pools[option.source]
            more = {name: self._capacity(pool, option.like, name) for name in pool.limits}
            usage = {name: pool.usage.get(name, 0) + amount for name, amount in more.items()}
            self.autoscalers.set_pool(pool.name, pool._replace(usage={**pool.usage, **usage}))
            return
        namespace, group = self._group(option.source)
        status, grown = (
            self.autoscalers.statuses[namespace],
            group._replace(target=group.target + 1),
        )
        every = tuple(grown if each is group else each for each in status.groups)
        self.autoscalers.set_status(namespace, status._replace(groups=every))

    def add_to(self, fork: ClusterView, option: NodeOption, name: str) -> None:
        """Add a new node to a fork, which must have the node that the new one is like."""
        add_copy(fork, option.like, name, dict(option.changes))
        if option.kind == POOL and (node := fork.nodes.get(name)):
            fork.add_node(node._replace(taints=self.autoscalers.pools[option.source].taints))

    def _of_pools(self, need: NodeNeed, requests: Amounts) -> Iterator[NodeOption]:
        view, nodes = self._view, self._view.nodes
        offers, large = pools.offers_by_pool(view, need), nodes.present.copy()
        for resource, amount in requests.items():
            large &= nodes.allocatable[resource] >= amount
        by_weight = sorted(offers, key=lambda name: (-view.autoscalers.pools[name].weight, name))
        for pool in map(view.autoscalers.pools.__getitem__, by_weight):
            own = large & node_selection.reached_by(nodes, ((POOL_LABEL, pool.name),))
            for cell in sorted({cell for offer in offers[pool.name] for cell in _cells(offer)}):
                changes = {**pool.labels, **dict(cell)}
                rules = [each.narrowed(pool.requirements.requirements) for each in need.selectors]
                # A pool with no suitable node yet borrows the size of another pool's node.
                for models in (own, large):
                    if found := list(self._like(models, rules, changes, invents=models is large)):
                        yield from (NodeOption(POOL, pool.name, *each) for each in found)
                        break

    def _of_groups(self, need: NodeNeed, requests: Amounts) -> Iterator[NodeOption]:
        view, nodes = self._view, self._view.nodes
        suitable = groups.could_hold(nodes, need, requests)
        for name, group in groups.nodes_by_group(view).items():
            changes = {ZONE: group.zone} if group.zone else {}
            models = group.models & suitable
            columns = [nodes.label(key).codes for key in need.keys if key not in changes]
            cells = np.unique(np.stack(columns, axis=1), axis=0, return_inverse=True)[1].ravel()
            for cell in np.unique(cells[models])[:_MAX_CELLS]:
                found = self._like(models & (cells == cell), list(need.selectors), changes)
                yield from (NodeOption(GROUP, name, *each) for each in found)

    def _like(
        self, models: Mask, rules: list[Selector], changes: Labels, *, invents: bool = False
    ) -> Iterator[tuple[str, Pairs]]:
        """One node of each size that matches some rule once it has `changes`, with its new labels.

        With `invents`, a label that the node lacks gets the first value that a rule allows.
        """
        nodes = self._view.nodes
        elsewhere = ~node_selection.reached_by(nodes, ((ZONE, changes.get(ZONE, "")),))
        rows = np.flatnonzero(models)
        seen: set[tuple[int, ...]] = set()
        sizes = np.stack([column[rows] for column in nodes.allocatable.values()], axis=1).tolist()
        for index in np.argsort(elsewhere[rows], kind="stable").tolist():
            if (size := tuple(sizes[index])) in seen:
                continue
            node = self.node(nodes.names[rows[index]])
            # A volume's driver has a label of its own for the zone.
            zone = node.labels.get(ZONE)
            own = {
                k: changes[ZONE] for k, v in node.labels.items() if v == zone and ZONE in changes
            }
            for rule in rules:
                listed = (each for each in rule.requirements if invents and each.operator == "In")
                new = {k: values[0] for k, _, values in listed if values and k not in node.labels}
                if rule.matches({**node.labels, **new, **own, **changes}):
                    seen.add(size)
                    yield node.name, tuple({**new, **own, **changes}.items())
                    break

    def _over_limit(self, pool: NodePool, option: NodeOption) -> str | None:
        """The limit that a new node would exceed. Karpenter counts dead nodes until they go."""
        own = node_selection.reached_by(self._view.nodes, ((POOL_LABEL, pool.name),))
        gone = [self._view.nodes.names[row] for row in np.flatnonzero(own & self._gone)]
        for resource, limit in pool.limits.items():
            used = pool.usage.get(resource, 0)
            used -= sum(self._capacity(pool, name, resource) for name in gone)
            if used + self._capacity(pool, option.like, resource) > limit:
                dead = ", which its lost nodes still count against" * bool(
                    (own & self._unready).any()
                )
                amount = describe_amount(resource, limit)
                return f"NodePool {pool.name} reaches its {resource} limit of {amount}{dead}"
        return None

    def _capacity(self, pool: NodePool, name: str, resource: str) -> int:
        """A node's capacity, which limits go by. It is estimated from the pool's status."""
        if resource == "nodes":
            return 1
        nodes, today = self._view.nodes, self._view.autoscalers.pools[pool.name]
        own = node_selection.reached_by(nodes, ((POOL_LABEL, pool.name),))
        allocatable = int(nodes.allocatable[resource][own].sum())
        capacity = min(max(today.usage.get(resource, 0), allocatable), 3 * allocatable // 2)
        amount = self.node(name).allocatable.get(resource, 0)
        return amount * capacity // allocatable if allocatable else amount

    def _group(self, name: str) -> tuple[str, ScalingGroup]:
        statuses, current = self.autoscalers.statuses, self.autoscalers.current_statuses
        found = (
            (home, g) for home, each in statuses.items() if each in current for g in each.groups
        )
        return next(each for each in found if each[1].name == name)

    def _too_many_unready(self, among: Mask) -> str | None:
        size, unready = int((among & ~self._gone).sum()), int((among & self._unready).sum())
        is_too_many = unready > max(_UNREADY_IN_ANY_CASE, _MOST_UNREADY * size)
        return f"{unready} of {size} nodes unready" if is_too_many else None


def _cells(offer: Offer) -> Iterator[Pairs]:
    choices = ([(key, value) for value in sorted(values)] for key, values in offer)
    return islice(product(*choices), _MAX_CELLS)
