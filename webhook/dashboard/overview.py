"""The reply that the page polls for: the latest survey, filtered and sorted as the reader asks."""

from math import inf

import msgspec

from webhook.api.selectors import ZONE
from webhook.cluster.kinds import FOR_AUTOSCALERS, FOR_DEVICES, FOR_INSTALLATION
from webhook.culling.summary import Summary
from webhook.dashboard import rows
from webhook.dashboard.background import BackgroundAnswers
from webhook.dashboard.in_progress import DrainInProgress, MoveInProgress
from webhook.dashboard.node_map import NodeMap, group_nodes
from webhook.dashboard.rows import Rows
from webhook.dashboard.source import ClusterSource
from webhook.dashboard.survey import Survey, WholeCluster, take_survey
from webhook.reports.pending import Pending
from webhook.reports.workloads import RunningWorkload

# A survey is reused for this many times as long as it took.
_REST = 4
# The capacity report or the what-if answer names these kinds, and only where they matter.
_NAMED_ELSEWHERE = FOR_DEVICES | FOR_AUTOSCALERS | FOR_INSTALLATION


class PageQuery(msgspec.Struct, rename="camel"):
    """What the reader has chosen on the page."""

    group_by: str = ZONE
    search: str = ""
    sort_workloads: str = ""
    sort_notebooks: str = ""


class SourceStatus(msgspec.Struct, rename="camel"):
    """How complete and how current the page is. `ClusterSource` describes most of these fields."""

    cluster: str
    loading: list[str]
    pods_read: int
    unseen: list[str]
    failing: dict[str, str]
    problem: str | None
    stale_seconds: int
    lacks_crds: bool
    is_saved: bool
    survey_age_seconds: int


class PageContent(msgspec.Struct, rename="camel"):
    whole: WholeCluster
    nodes: NodeMap
    moves: Rows[MoveInProgress]
    drains: Rows[DrainInProgress]
    workloads: Rows[RunningWorkload]
    pending: Rows[Pending]
    notebooks: Rows[Summary] | None


class Overview(msgspec.Struct):
    status: SourceStatus
    view: PageContent | None  # None until the first survey is done.


class Overviews:
    def __init__(self, source: ClusterSource, cluster_name: str) -> None:
        self._source, self._cluster_name = source, cluster_name
        self._surveys = BackgroundAnswers(take_survey, inf if source.is_saved else _REST)
        self._has_loaded = False

    def get(self, query: PageQuery) -> Overview:
        source = self._source
        # If a right is granted later, one more kind starts to load. The page stays up meanwhile.
        self._has_loaded |= not source.loading
        latest = self._surveys.get(source) if self._has_loaded else None
        status = SourceStatus(
            cluster=self._cluster_name,
            loading=source.loading,
            pods_read=source.pods_read,
            unseen=[each for each in source.unseen if each not in _NAMED_ELSEWHERE],
            failing=source.failing,
            problem=source.problem,
            stale_seconds=source.stale_seconds,
            lacks_crds=source.lacks_crds,
            is_saved=source.is_saved,
            survey_age_seconds=latest.age_seconds if latest and not source.is_saved else 0,
        )
        return Overview(status, _content(latest.answer, query) if latest else None)


def _content(survey: Survey, query: PageQuery) -> PageContent:
    search, notebooks = query.search.strip(), None
    if survey.notebooks is not None:
        notebooks = rows.notebook_rows(survey.notebooks, search, query.sort_notebooks)
    return PageContent(
        whole=survey.whole,
        nodes=group_nodes(survey.view, survey.nodes, query.group_by or ZONE, search),
        moves=rows.move_rows(survey.moves, search),
        drains=rows.drain_rows(survey.drains, search),
        workloads=rows.workload_rows(survey.workloads, search, query.sort_workloads),
        pending=rows.pending_rows(survey.pending, search),
        notebooks=notebooks,
    )
