"""Exports capacity as metrics.

The gauges are read from the cluster's state at each scrape, so a deleted node's series disappear.
"""

from collections.abc import Iterator

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from webhook.api.devices import is_gpu
from webhook.capacity.held import held_by_policy
from webhook.capacity.inventory import Inventory
from webhook.cluster.live import LiveView
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Isolation


class CapacityGauges(Collector):
    def __init__(self, live: LiveView) -> None:
        self._live = live
        self._isolation = Isolation("metrics")

    def collect(self) -> Iterator[Metric]:
        with self._live as view:
            nodes = view.nodes
            names, present, usage = list(nodes.names), nodes.present.copy(), nodes.usage.without()
            held, charges = len(held_by_policy(view)), len(view.bindings.charges)
            invalid = len(view.capacity_policies.errors())
            waiting = sum(not each.is_bound for each in view.placeholders.by_name.values())
            has_devices = view.devices.pools or any(map(is_gpu, usage.allocatable))
        fork = self._live.fork(self._isolation) if has_devices else None

        rows = np.flatnonzero(present)
        for resource, unit, per_unit in (("cpu", "cores", 1000), ("memory", "bytes", 1)):
            gauge = GaugeMetricFamily(
                f"ballast_node_free_{resource}_{unit}",
                f"Allocatable {resource} less the requests of the node's pods.",
                labels=["node"],
            )
            amounts = (usage.free(resource)[rows] / per_unit).tolist()
            for row, amount in zip(rows.tolist(), amounts, strict=True):
                gauge.add_metric([names[row]], amount)
            yield gauge

        gauge = GaugeMetricFamily(
            "ballast_node_free_gpus",
            "GPUs that no pod requests, whether whole cards, MIG slices or shares.",
            labels=["node", "resource"],
        )
        for resource in filter(is_gpu, usage.allocatable):
            free = usage.free(resource).tolist()
            for row in np.flatnonzero(usage.allocatable[resource]).tolist():
                gauge.add_metric([names[row], resource], free[row])
        yield gauge

        yield _devices(fork)
        yield GaugeMetricFamily(
            "ballast_placeholders_waiting", "Placeholders with no room on their node.", waiting
        )
        yield GaugeMetricFamily(
            "ballast_pods_held_by_policy",
            "Pending pods that only a CapacityPolicy keeps off a node. An autoscaler adds "
            "no node for them.",
            held,
        )
        yield GaugeMetricFamily(
            "ballast_binding_charges",
            "Bindings that the binding guard has allowed, and that the watch has not yet shown.",
            charges,
        )
        yield GaugeMetricFamily(
            "ballast_capacity_policies_invalid", "CapacityPolicies ignored for an error.", invalid
        )


def _devices(fork: ClusterView | None) -> Metric:
    gauge = GaugeMetricFamily(
        "ballast_devices",
        "Total, allocated and free devices. A network-attached device has no node.",
        labels=["node", "kind", "name", "state"],
    )
    if fork is None:
        return gauge
    nodes, inventory = fork.nodes, Inventory(fork, fork.nodes.usage)
    places = {nodes.names[row]: counts for row, counts in inventory.by_row.items()}
    places[""] = inventory.networked(np.flatnonzero(nodes.present))
    for node, counts in places.items():
        for each in counts:
            for state in ("total", "allocated", "free"):
                gauge.add_metric([node, each.kind, each.name, state], getattr(each, state))
    return gauge
