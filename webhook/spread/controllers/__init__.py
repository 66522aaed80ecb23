"""Starts the background loops of spreading, and exports the state of the view as metrics."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import FOR_SPREAD, OPTIONAL, WATCHED, Kind
from webhook.cluster.live import LiveView
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor
from webhook.spread.controllers import costs, monitor, rescue, scale_up, status, stockouts
from webhook.spread.rebalancing import controller as rebalancing
from webhook.spread.rescue import stranded_for


def start(
    supervisor: Supervisor,
    client: Client,
    live: LiveView,
    settings: Settings,
    leads: Callable[[], bool],
) -> None:
    def may_write(*further: Kind) -> Callable[[], bool]:
        return lambda: leads() and live.is_current(FOR_SPREAD.union(further))

    mover = rebalancing.Rebalancer(client, live, settings)
    writer = status.StatusWriter(client, live, settings, lambda: mover.halts.conditions)
    supervisor.every_while(may_write(), "spread-status", status.PERIOD, writer.step, writer.pause)
    watcher = monitor.Monitor(client, live, settings)
    supervisor.every_while(may_write(), "workloads", monitor.PERIOD, watcher.step, watcher.pause)
    supervisor.every_while(may_write(), "rebalance", rebalancing.PERIOD, mover.step, mover.pause)
    if settings.mode is Mode.ENFORCE:
        lifter = scale_up.DelayLifter(client, live)
        supervisor.every_while(may_write(), "scale-up", scale_up.PERIOD, lifter.step)
    if settings.mode is Mode.ENFORCE and settings.rescue:
        rescuer = rescue.Rescuer(client, live, settings)
        supervisor.every_while(may_write(), "rescue", rescue.PERIOD, rescuer.step)
        waits = stockouts.StockoutWatcher(client, live, settings)
        supervisor.every_while(may_write(), "stockouts", stockouts.PERIOD, waits.step)
    if settings.mode is Mode.ENFORCE and settings.deletion_costs:
        keeper, wanted = costs.CostKeeper(client, live, settings), may_write(Kind.REPLICA_SETS)
        supervisor.every_while(wanted, "deletion-costs", costs.PERIOD, keeper.step, keeper.pause)


class _StateCollector(Collector):
    def __init__(self, live: LiveView) -> None:
        self._live = live

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._live as view:
            now, stale = view.clock(), view.stale
            pods, nodes = len(view.pods), int(view.nodes.present.sum())
            is_autoscaled = view.autoscalers.is_present
            reserved, unbound = len(view.reservations), list(view.pods.unbound.values())
        stranded = sum(stranded_for(pod, now) is not None for pod in unbound if pod.pin)
        for name, meaning, value in (
            (
                "cache_stale",
                "1 while Ballast's view of some kind of object that its decisions need is out "
                "of date.",
                bool(stale - OPTIONAL),
            ),
            ("cache_pods", "Unfinished pods in Ballast's view of the cluster.", pods),
            ("cache_nodes", "Nodes in Ballast's view of the cluster.", nodes),
            (
                "reservations",
                "Pods that Ballast has admitted, and that its watch has not yet shown.",
                reserved,
            ),
            ("autoscaler_present", "1 while a node autoscaler is at work.", is_autoscaled),
            ("stranded_pods", "Pinned pods for which the scheduler finds no node.", stranded),
        ):
            yield GaugeMetricFamily(f"ballast_{name}", meaning, float(value))
        by_kind = GaugeMetricFamily(
            "ballast_watch_stale",
            "1 while a resource's watch is down or refused.",
            labels=["resource"],
        )
        for kind in WATCHED:
            by_kind.add_metric([kind], kind in stale)
        yield by_kind


def collector(live: LiveView) -> Collector:
    return _StateCollector(live)
