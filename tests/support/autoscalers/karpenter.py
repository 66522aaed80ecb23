"""Behaves as Karpenter 1.14 does, with one NodePool and one size of node.

It counts the pool's zones that have no node, works out a skew over the pod's own zones only, and
holds to soft rules until they leave the pod no node at all. It removes only nodes of its own.
"""

import contextlib
import time

from tests.support import published
from tests.support.autoscalers.loop import Autoscaler
from tests.support.autoscalers.packing import Packing
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.node_pools import POOL_LABEL
from webhook.kube.client import NotFound
from webhook.kube.resources import NODE_POOLS


class Karpenter(Autoscaler):
    """`most` is the pool's limit on nodes, which dead nodes count against."""

    component, drain_taint = "karpenter", "karpenter.sh/disrupted"

    def __init__(self, cloud, *, most=None, **timers):
        super().__init__(cloud, **timers)
        self._most, self._pool = most, f"{cloud.prefix}default"
        cloud.owner_labels = {POOL_LABEL: self._pool}
        published.define(self.client, NODE_POOLS)

    def _packing(self, hosts):
        return Packing(hosts, list(map(self._candidate, self.cloud.zones)), own_domains=True)

    def _scale_up(self, tenants):
        hosts = self._hosts()
        packing, claims = self._packing(list(hosts)), {}
        room = len(tenants) if self._most is None else self._most - self._size()
        zones = [zone for zone in self._shuffled(self.cloud.zones) if not self._is_backed_off(zone)]
        for tenant in sorted(tenants, key=lambda each: -each.requests.get("cpu", 0)):
            new = {self._candidate(zone): zone for zone in zones if len(claims) < room}
            among = [*packing.hosts, *new]
            host = packing.place(tenant, among, preferences=True) or packing.place(tenant, among)
            if host is None:
                self._say(tenant, "FailedScheduling", "Failed to schedule pod, no instance type")
                continue
            if host in new:
                claims[host] = new[host]
            where = f"node/{host.name}" if host in hosts else f"nodeclaim/{self._pool}-{host.name}"
            self._say(tenant, "Nominated", f"Pod should schedule on: {where}")
        for zone in claims.values():
            if self.cloud.has_stock(zone):
                self.cloud.launch(zone)
            else:
                self._failed_at[zone] = time.monotonic()

    def _may_remove(self, host):
        return host.labels.get(POOL_LABEL) == self._pool

    def _replace(self, packing, tenant):
        return packing.place(tenant, preferences=True)

    def _size(self):
        return sum(
            node.metadata.labels.get(POOL_LABEL) == self._pool for node in self.cloud.nodes()
        )

    def _publish(self):
        if (size := self._size()) == self._published:
            return
        # The cloud's labels may alternate from one node to the next, as a capacity type does.
        nodes = [self.cloud.template(zone, number=n) for zone in self.cloud.zones for n in (0, 1)]
        labels = [node["metadata"]["labels"] for node in nodes]
        requirements = [
            published.one_of(key, *sorted({each[key] for each in labels}))
            for key in labels[0]
            if key not in (HOSTNAME, ZONE, POOL_LABEL)
        ]
        pool = published.node_pool(
            self._pool,
            [self.cloud.prefix + zone for zone in self.cloud.zones],
            requirements=requirements,
            taints=nodes[0]["spec"]["taints"],
            used={"nodes": str(size)},
            **({} if self._most is None else {"limits": {"nodes": self._most}}),
        )
        self.client.apply(NODE_POOLS, pool)
        self._published = size

    def _withdraw(self):
        with contextlib.suppress(NotFound):
            self.client.delete(NODE_POOLS, self._pool)
