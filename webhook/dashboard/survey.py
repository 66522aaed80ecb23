"""Everything that the page shows of a cluster, before the reader's filter and sorting apply."""

from typing import NamedTuple

import msgspec

from webhook.api.selectors import ZONE
from webhook.capacity.inventory import DeviceCount
from webhook.cluster.view import ClusterView
from webhook.culling.summary import Summary
from webhook.dashboard.in_progress import (
    DrainInProgress,
    MoveInProgress,
    drains_in_progress,
    moves_in_progress,
)
from webhook.dashboard.node_map import DrawnNode, Usage, drawn_node, total_usage
from webhook.dashboard.reserve import ReserveSummary, summarize_reserve
from webhook.dashboard.source import ClusterSource
from webhook.reports.findings import find
from webhook.reports.findings.finding import Opportunity
from webhook.reports.pending import Pending, pending_pods
from webhook.reports.report import NodeCounts, build_report
from webhook.reports.workloads import RunningWorkload, survey_workloads
from webhook.scheduling import skew


class UsageTotals(msgspec.Struct):
    """Sums over the same sets of nodes as the totals of `ballast capacity`."""

    all: Usage
    healthy: Usage
    schedulable: Usage


class WholeCluster(msgspec.Struct, rename="camel"):
    """The parts of the page that the filter does not change."""

    node_counts: NodeCounts
    usage: UsageTotals
    devices: list[DeviceCount]  # The devices of the nodes that are Ready.
    pending_pods: int
    findings: list[Opportunity]
    reserve: ReserveSummary
    zones: list[str]
    label_keys: list[str]
    warnings: list[str]


class Survey(NamedTuple):
    view: ClusterView
    whole: WholeCluster
    nodes: list[DrawnNode]
    moves: list[MoveInProgress]
    drains: list[DrainInProgress]
    workloads: list[RunningWorkload]
    pending: list[Pending]
    notebooks: list[Summary] | None


def take_survey(source: ClusterSource) -> Survey:
    view = source.view()
    if notebooks := source.notebooks(view):
        notebooks.sort(key=lambda each: (each.state == "stopped", -(each.idle_seconds or 0)))
    report, surveyed, pending = build_report(view), survey_workloads(view), pending_pods(view)
    findings = find(view, surveyed, report.nodes, notebooks or ())
    moves, drains = moves_in_progress(view), drains_in_progress(view)
    reserve = summarize_reserve(view, source.reserve_policies(view))
    nodes = [drawn_node(each) for each in report.nodes]
    whole = WholeCluster(
        node_counts=report.counts,
        usage=UsageTotals(
            all=total_usage(nodes),
            healthy=total_usage([each for each in nodes if each.health != "not-ready"]),
            schedulable=total_usage([each for each in nodes if each.health == "ready"]),
        ),
        devices=report.totals.healthy.devices,
        pending_pods=sum(each.pods for each in pending),
        findings=findings,
        reserve=reserve,
        zones=list(skew.all_domains(view.nodes, ZONE).names),
        label_keys=sorted(view.nodes.label_keys),
        warnings=report.warnings + [f"Skipped {each}" for each in view.skipped.failures],
    )
    workloads = [each.workload for each in surveyed]
    return Survey(view, whole, nodes, moves, drains, workloads, pending, notebooks)
