"""Starts the background half of spreading, and exports the state of it."""

from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from webhook.api.settings import Mode, Settings
from webhook.cluster import reservations
from webhook.cluster.view import Cluster
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor
from webhook.spread.controllers import costs, rescue, status
from webhook.spread.rescue import stranded_for


def start(
    supervisor: Supervisor,
    client: Client,
    cluster: Cluster,
    settings: Settings,
    may_write: Callable[[], bool],
) -> None:
    run = partial(supervisor.every_while, may_write)

    def expire_reservations() -> None:
        with cluster.lock:
            cluster.reservations.expire(before=cluster.clock() - reservations.LIFETIME)

    supervisor.every("reservations", 1.0, expire_reservations)
    writer = status.StatusWriter(client, cluster)
    run("spread-status", status.PERIOD, writer.step, writer.pause)
    if settings.mode is Mode.ENFORCE and settings.rescue:
        run("rescue", rescue.PERIOD, rescue.Rescuer(client, cluster, settings).step)
    if settings.mode is Mode.ENFORCE and settings.deletion_costs:
        keeper = costs.CostKeeper(client, cluster, settings)
        run("deletion-costs", costs.PERIOD, keeper.step, keeper.pause)


class _StateCollector(Collector):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster, now = self._cluster, self._cluster.clock()
        with cluster.lock:
            pods, nodes = len(cluster.pods), int(cluster.nodes.present.sum())
            reserved, unbound = len(cluster.reservations), list(cluster.pods.unbound.values())
        stranded = sum(stranded_for(pod, now) is not None for pod in unbound)
        for name, meaning, value in (
            ("cache_stale", "1 while the cluster state is not to be trusted.", not cluster.fresh),
            ("cache_pods", "Unfinished pods in the cluster state.", pods),
            ("cache_nodes", "Nodes in the cluster state.", nodes),
            ("reservations", "Admitted pods that have not reached the watch.", reserved),
            ("stranded_pods", "Pinned pods for which the scheduler finds no node.", stranded),
        ):
            yield GaugeMetricFamily(f"ballast_{name}", meaning, float(value))


def collector(cluster: Cluster) -> Collector:
    return _StateCollector(cluster)
