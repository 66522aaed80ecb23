"""Everything on the page: surveyed now and then, and cut to size for each request."""

import time
from math import inf
from threading import Lock
from typing import NamedTuple

import msgspec

from webhook.api.selectors import ZONE
from webhook.capacity.inventory import DeviceCount
from webhook.cluster.kinds import FOR_AUTOSCALERS, FOR_DEVICES, FOR_INSTALLATION
from webhook.cluster.view import ClusterView
from webhook.culling.summary import Summary
from webhook.dashboard.node_map import Meter, NodeMap, draw, label_keys, usage_of
from webhook.dashboard.rows import Rows, notebook_rows, pending_rows, workload_rows
from webhook.dashboard.source import ClusterSource
from webhook.reports.findings import find
from webhook.reports.findings.finding import Opportunity
from webhook.reports.pending import Pending, pending_pods
from webhook.reports.report import Report, build_report
from webhook.reports.workloads import RunningWorkload, survey_workloads

# A survey is reused for this many times as long as it took, which bounds its share of a core.
_REST = 4


class Choices(msgspec.Struct, rename="camel"):
    """The reader's, as the page's address holds them."""

    group_by: str = ZONE
    search: str = ""
    sort_workloads: str = ""
    sort_notebooks: str = ""


class SourceStatus(msgspec.Struct, rename="camel"):
    cluster: str
    loading: list[str]
    unseen: list[str]
    failing: dict[str, str]
    problem: str | None
    stale_seconds: int
    lacks_ballast: bool
    is_saved: bool


class PageContent(msgspec.Struct, rename="camel"):
    totals: dict[str, Meter]  # Of the nodes that are Ready.
    devices: list[DeviceCount]  # Likewise.
    node_count: int
    not_ready: int
    pending_pods: int
    warnings: list[str]
    findings: list[Opportunity]
    label_keys: list[str]
    nodes: NodeMap
    workloads: Rows[RunningWorkload]
    pending: Rows[Pending]
    notebooks: Rows[Summary] | None


class Overview(msgspec.Struct):
    status: SourceStatus
    view: PageContent | None  # None while loading.


class _Survey(NamedTuple):
    cluster: ClusterView
    report: Report
    workloads: list[RunningWorkload]
    pending: list[Pending]
    notebooks: list[Summary] | None
    findings: list[Opportunity]


class Overviews:
    def __init__(self, source: ClusterSource, cluster_name: str) -> None:
        self._source, self._cluster_name = source, cluster_name
        self._lock = Lock()
        self._survey: _Survey | None = None
        self._good_until = -inf

    def get(self, choices: Choices) -> Overview:
        source = self._source
        status = SourceStatus(
            self._cluster_name,
            source.loading,
            # Where pods claim devices, the report's own warning names these.
            # What-if says so if it cannot tell whether Ballast is installed.
            [
                each
                for each in source.unseen
                if each not in FOR_DEVICES | FOR_AUTOSCALERS | FOR_INSTALLATION
            ],
            source.failing,
            source.problem,
            source.stale_seconds,
            source.lacks_ballast,
            source.is_saved,
        )
        # Once there is a view it stays, even if a right is granted and one more list begins.
        is_ready = self._survey is not None or not status.loading
        return Overview(status, self._view(choices) if is_ready else None)

    def _view(self, choices: Choices) -> PageContent:
        search = choices.search.strip().lower()
        cluster, report, workloads, pending, notebooks, findings = self._recent_survey()
        return PageContent(
            totals=usage_of([node for node in report.nodes if node.ready]),
            devices=report.totals.healthy.devices,
            node_count=report.counts.all,
            not_ready=report.counts.not_ready,
            pending_pods=sum(each.pods for each in pending),
            warnings=report.warnings + [f"Skipped {each}" for each in cluster.skipped.failures],
            findings=findings,
            label_keys=label_keys(cluster),
            nodes=draw(cluster, report.nodes, choices.group_by or ZONE, search),
            workloads=workload_rows(workloads, search, choices.sort_workloads),
            pending=pending_rows(pending, search),
            notebooks=(
                None
                if notebooks is None
                else notebook_rows(notebooks, search, choices.sort_notebooks)
            ),
        )

    def _recent_survey(self) -> _Survey:
        with self._lock:
            started = time.monotonic()
            if self._survey is None or started > self._good_until:
                self._survey = _take_survey(self._source)
                self._good_until = started + (1 + _REST) * (time.monotonic() - started)
            return self._survey


def _take_survey(source: ClusterSource) -> _Survey:
    cluster = source.view()
    notebooks = source.notebooks(cluster)
    report, surveyed = build_report(cluster), survey_workloads(cluster)
    if notebooks:
        notebooks.sort(key=lambda each: (each.state == "stopped", -(each.idle_seconds or 0)))
    findings = find(cluster, surveyed, report.nodes, notebooks or ())
    workloads = [each.workload for each in surveyed]
    return _Survey(cluster, report, workloads, pending_pods(cluster), notebooks, findings)
