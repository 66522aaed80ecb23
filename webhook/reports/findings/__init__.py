"""What Ballast would gain in a cluster: skewed workloads, unusable GPUs and idle notebooks.

Each finding looks at what has already been done about it before it suggests anything.
"""

from collections.abc import Sequence

from webhook.cluster.view import ClusterView
from webhook.culling.summary import Summary
from webhook.reports.findings.finding import Opportunity
from webhook.reports.findings.idle_notebooks import idle_notebooks
from webhook.reports.findings.skewed_workloads import skewed_workloads
from webhook.reports.findings.unusable_gpus import unusable_gpus
from webhook.reports.report import NodeFigures
from webhook.reports.workloads import Surveyed


def find(
    view: ClusterView,
    workloads: Sequence[Surveyed],
    nodes: Sequence[NodeFigures],
    notebooks: Sequence[Summary],
) -> list[Opportunity]:
    """Return at most one finding of each kind."""
    found = (
        skewed_workloads(view, workloads),
        unusable_gpus(view, nodes),
        idle_notebooks(view, notebooks),
    )
    return [finding for finding in found if finding]
