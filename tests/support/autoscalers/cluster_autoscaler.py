"""Behaves as Cluster Autoscaler 1.34 does.

It knows only the domains that have nodes, ignores soft rules, grows one group in each scan, and
expects a group's new node to be like its template.
"""

import contextlib
import time
from collections import Counter

from tests.support import published
from tests.support.autoscalers.cloud import readiness
from tests.support.autoscalers.loop import Autoscaler
from tests.support.autoscalers.packing import Packing
from webhook.api.duration import parse_duration
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.node_groups import STATUS_NAME
from webhook.kube.client import NotFound
from webhook.kube.resources import CLUSTER_ROLE_BINDINGS, CONFIG_MAPS

_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
_HEARTBEAT = 60


class ClusterAutoscaler(Autoscaler):
    """It has a group of at most `most` nodes for each zone.

    With a `template_zone` it has one group over all zones, and takes that zone's node for the
    template. The cloud then puts each new node in the zone with stock that has the fewest.
    """

    component, drain_taint = "cluster-autoscaler", "ToBeDeletedByClusterAutoscaler"

    def __init__(self, cloud, *, most=20, template_zone=None, **timers):
        super().__init__(cloud, **timers)
        self._most, self._template_zone = most, template_zone
        self._groups = {f"ng-{cloud.prefix}{zone}": zone for zone in cloud.zones}
        if template_zone:
            self._groups = {f"{cloud.prefix}workers": None}
        if template_zone and cloud.prefix:  # Or the group could be taken for another cloud's.
            cloud.owner_labels = {"eks.amazonaws.com/nodegroup": f"{cloud.prefix}workers"}

    def _is_waiting(self, pod):
        delay = (pod.metadata.annotations or {}).get(_DELAY)
        age = time.time() - parse_timestamp(pod.metadata.creation_timestamp)
        is_due = not delay or age > parse_duration(delay)
        return super()._is_waiting(pod) and (pod.spec.priority or 0) >= -10 and is_due

    def _packing(self, hosts):
        return Packing(hosts)

    def _hosts(self):
        hosts = super()._hosts()
        booting = {n.metadata.name for n in self.cloud.nodes() if readiness(n) == "False"}
        if self._template_zone:
            return [self._candidate(self._template_zone) if h.name in booting else h for h in hosts]
        return hosts

    def _scale_up(self, tenants):
        if self._is_halted():
            return
        packing = Packing(self._hosts())
        left = [tenant for tenant in tenants if not packing.place(tenant)]
        options = {
            name: self._estimate(packing, left, zone)
            for name, zone in self._groups.items()
            if left and not self._is_backed_off(name)
        }
        for tenant in left:
            if not any(tenant in helped for helped, _ in options.values()):
                self._say(tenant, "NotTriggerScaleUp", "pod didn't trigger scale-up")
        name = max(self._shuffled(options), key=lambda each: len(options[each][0]), default=None)
        if name and options[name][1]:
            self._grow(name, *options[name])

    def _estimate(self, packing, tenants, zone):
        """The pods that new nodes of one group would take, and how many nodes that needs."""
        trial, new, helped = Packing(list(packing.hosts)), [], []
        room = self._most - len(self.cloud.nodes(zone))
        for tenant in tenants:
            another = [self._candidate(zone or self._template_zone)] * (len(new) < room)
            if host := trial.place(tenant, new + another):
                new += [host] * (host not in new)
                helped.append(tenant)
        return helped, len(new)

    def _grow(self, name, tenants, count):
        cloud, zone = self.cloud, self._groups[name]
        size = len(cloud.nodes(zone))
        message = f"pod triggered scale-up: [{{{name} {size}->{size + count} (max: {self._most})}}]"
        for tenant in tenants:
            self._say(tenant, "TriggeredScaleUp", message)
        stocked = list(filter(cloud.has_stock, [zone] if zone else cloud.zones))
        if not stocked:
            self._failed_at[name] = time.monotonic()
        for _ in range(count if stocked else 0):
            cloud.launch(min(stocked, key=Counter(cloud.nodes_by_zone()).__getitem__))

    def _may_remove(self, host):
        return not self._is_halted() and host.requested("cpu") < host.allocatable["cpu"] / 2

    def _replace(self, packing, tenant):
        return packing.place(tenant)

    def _is_halted(self, zone=None):
        nodes = self.cloud.nodes(zone)
        unready = sum(readiness(node) == "Unknown" for node in nodes)
        return unready > 3 and unready > 0.45 * len(nodes)

    def _publish(self):
        groups = [
            published.node_group(
                name,
                len(self.cloud.nodes(zone)),
                self._most,
                backoff="OutOfResource" * self._is_backed_off(name),
                healthy=not self._is_halted(zone),
            )
            for name, zone in self._groups.items()
        ]
        halted = self._is_halted()
        if (news := (groups, halted, time.time() // _HEARTBEAT)) != self._published:
            namespace = self.cloud.namespace
            status = published.autoscaler_status(*groups, halted=halted, namespace=namespace)
            if not self._published:
                self.client.apply(CLUSTER_ROLE_BINDINGS, published.autoscaler_binding(namespace))
            self.client.apply(CONFIG_MAPS, status)
            self._published = news

    def _withdraw(self):
        with contextlib.suppress(NotFound):
            self.client.delete(CONFIG_MAPS, STATUS_NAME, self.cloud.namespace)
        with contextlib.suppress(NotFound):
            self.client.delete(CLUSTER_ROLE_BINDINGS, "cluster-autoscaler")
