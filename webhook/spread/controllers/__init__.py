"""Starts the background half of spreading, and exports the state of it."""

from collections.abc import Callable, Iterator
from functools import partial

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from webhook.api.settings import Mode, Settings
from webhook.cluster import reservations
from webhook.cluster.view import ClusterView
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor
from webhook.spread.controllers import costs, rescue, status
from webhook.spread.rescue import stranded_for


def start(
    supervisor: Supervisor,
    client: Client,
    view: ClusterView,
    settings: Settings,
    may_write: Callable[[], bool],
) -> None:
    run = partial(supervisor.every_while, may_write)

    def expire_reservations() -> None:
        with view.lock:
            view.reservations.expire(before=view.clock() - reservations.LIFETIME)

    supervisor.every("reservations", 1.0, expire_reservations)
    writer = status.StatusWriter(client, view)
    run("spread-status", status.PERIOD, writer.step, writer.pause)
    if settings.mode is Mode.ENFORCE and settings.rescue:
        run("rescue", rescue.PERIOD, rescue.Rescuer(client, view, settings).step)
    if settings.mode is Mode.ENFORCE and settings.deletion_costs:
        keeper = costs.CostKeeper(client, view, settings)
        run("deletion-costs", costs.PERIOD, keeper.step, keeper.pause)


class _StateCollector(Collector):
    def __init__(self, view: ClusterView) -> None:
        self._view = view

    def collect(self) -> Iterator[GaugeMetricFamily]:
        view, now = self._view, self._view.clock()
        with view.lock:
            pods, nodes = len(view.pods), int(view.nodes.present.sum())
            reserved, unbound = len(view.reservations), list(view.pods.unbound.values())
        stranded = sum(stranded_for(pod, now) is not None for pod in unbound)
        for name, meaning, value in (
            ("cache_stale", "1 while the cluster state is not to be trusted.", not view.fresh),
            ("cache_pods", "Unfinished pods in the cluster state.", pods),
            ("cache_nodes", "Nodes in the cluster state.", nodes),
            ("reservations", "Admitted pods that have not reached the watch.", reserved),
            ("stranded_pods", "Pinned pods for which the scheduler finds no node.", stranded),
        ):
            yield GaugeMetricFamily(f"ballast_{name}", meaning, float(value))


def collector(view: ClusterView) -> Collector:
    return _StateCollector(view)
