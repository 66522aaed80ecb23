"""Publishes the capacity report in the status of each ClusterInfo."""

import msgspec

from webhook.api.cluster_info import ClusterInfo
from webhook.api.names import some_of
from webhook.api.quantity import MAX_AMOUNT
from webhook.api.timestamps import format_timestamp
from webhook.cluster.live import LiveView
from webhook.kube.client import Client, Json
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import CLUSTER_INFOS
from webhook.kube.status import condition, validity, write_status
from webhook.reports.report import Amounts, Report, Scope, build_report

PERIOD = 0.5


class ClusterInfos:
    """Refreshes each ClusterInfo after its interval, and at once when its spec changes."""

    def __init__(self, client: Client, live: LiveView) -> None:
        self._client, self._live = client, live
        self._isolation = Isolation("cluster-info", live.clock)
        self._written: dict[ClusterInfo, tuple[float, Json]] = {}

    def step(self) -> None:
        with self._live as view:
            infos = set(view.cluster_infos.values())
        self._written = {info: entry for info, entry in self._written.items() if info in infos}
        for info in self._isolation.in_turn(infos, _name_of):
            with self._isolation.confine(_name_of(info)):
                self._refresh(info, self._live.clock())

    def _refresh(self, info: ClusterInfo, now: float) -> None:
        last, valid = self._written.get(info, (None, None))
        if last is not None and now < last + info.interval:
            return
        valid = valid or validity(info.generation, info.error, now)
        status = valid
        if not info.error:
            scope = Scope(info.nodes, excluded_pods=info.excluded_pods)
            report = build_report(self._live.fork(self._isolation), scope, each_node=False)
            status = valid | _figures(report, now)
            if report.skipped:
                message = f"the figures leave out {some_of([str(e.about) for e in report.skipped])}"
                gap = condition("Complete", False, "ObjectsSkipped", message, now)
                status["conditions"] = [*valid["conditions"], gap]
        write_status(self._client, CLUSTER_INFOS, info.name, status)
        self._written[info] = now, valid


def _name_of(info: ClusterInfo) -> ObjectName:
    return ObjectName(CLUSTER_INFOS.kind, "", info.name)


def _figures(report: Report, now: float) -> Json:
    totals = report.totals.schedulable
    return {
        "lastUpdateTime": format_timestamp(now),
        "available": _storable(totals.available),
        "allocatable": _storable(totals.allocatable),
        "requested": _storable(totals.requested),
        "largestSlot": msgspec.to_builtins(totals.largest_slot),
        "devices": msgspec.to_builtins(totals.devices),
        "nodes": msgspec.to_builtins(report.counts),
    }


def _storable(amounts: Amounts) -> Amounts:
    """Nodes that advertise absurd amounts must not make the API server refuse the whole status."""
    return {resource: min(amount, MAX_AMOUNT) for resource, amount in amounts.items()}
