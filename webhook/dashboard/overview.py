"""Everything on the page: surveyed now and then, and cut to size for each request."""

import time
from collections.abc import Callable, Iterable
from math import inf
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

import msgspec

from webhook.cluster.view import ClusterView
from webhook.culling.summary import Summary
from webhook.dashboard.node_map import Meter, NodeMap, draw, label_keys, usage_of
from webhook.dashboard.source import ClusterSource
from webhook.reports.findings import Opportunity, find
from webhook.reports.pending import Pending, pending_pods
from webhook.reports.report import Report, build_report
from webhook.reports.workloads import RunningWorkload, survey_workloads

T = TypeVar("T")

MAX_ROWS = 200  # Nobody reads more, and the filter reaches the rest.
# A survey is reused for this many times as long as it took, which bounds its share of a core.
_REST = 4


class Rows(msgspec.Struct, Generic[T]):
    total: int
    matching: int
    rows: list[T]


class SourceStatus(msgspec.Struct, rename="camel"):
    cluster: str
    loading: list[str]
    unseen: list[str]
    failing: dict[str, str]
    problem: str | None
    stale_seconds: int


class PageContent(msgspec.Struct, rename="camel"):
    totals: dict[str, Meter]  # Of the nodes that are Ready.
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

    def get(self, group_by: str, search: str) -> Overview:
        source = self._source
        status = SourceStatus(
            self._cluster_name,
            source.loading,
            source.unseen,
            source.failing,
            source.problem,
            source.stale_seconds,
        )
        # Once there is a view it stays, even if a right is granted and one more list begins.
        is_ready = self._survey is not None or not status.loading
        return Overview(status, self._view(group_by, search.strip().lower()) if is_ready else None)

    def _view(self, group_by: str, search: str) -> PageContent:
        cluster, report, workloads, pending, notebooks, findings = self._recent_survey()
        return PageContent(
            totals=usage_of([node for node in report.nodes if node.ready]),
            node_count=report.counts.all,
            not_ready=report.counts.not_ready,
            pending_pods=sum(each.pods for each in pending),
            warnings=report.warnings + _invalid_spread_policies(cluster),
            findings=findings,
            label_keys=label_keys(cluster),
            nodes=draw(cluster, report.nodes, group_by, search),
            workloads=_rows(workloads, search, str),
            pending=_rows(pending, search, _full_name),
            notebooks=None if notebooks is None else _rows(notebooks, search, _full_name),
        )

    def _recent_survey(self) -> _Survey:
        with self._lock:
            started = time.monotonic()
            if self._survey is None or started > self._good_until:
                self._survey = _take_survey(self._source)
                self._good_until = started + (1 + _REST) * (time.monotonic() - started)
            return self._survey


def _take_survey(source: ClusterSource) -> _Survey:
    cluster, notebooks = source.live.fork(), source.notebooks()
    report, surveyed = build_report(cluster), survey_workloads(cluster)
    if notebooks:
        notebooks.sort(key=lambda each: (each.state == "stopped", -(each.idle_seconds or 0)))
    findings = find(cluster, surveyed, report.nodes, notebooks or ())
    workloads = [each.workload for each in surveyed]
    return _Survey(cluster, report, workloads, pending_pods(cluster), notebooks, findings)


def _invalid_spread_policies(cluster: ClusterView) -> list[str]:
    policies = cluster.spread_policies.by_name.values()
    return [f"SpreadPolicy {each.name} is ignored: {each.error}" for each in policies if each.error]


def _full_name(item: Pending | Summary) -> str:
    return f"{item.namespace}/{item.name}"


def _rows(items: Iterable[T], search: str, text_of: Callable[[T], str]) -> Rows[T]:
    everything = list(items)
    matching = [each for each in everything if search in text_of(each).lower()]
    return Rows(len(everything), len(matching), matching[:MAX_ROWS])
