"""The dashboard's findings, for `ballast capacity`."""

from webhook.cli.output import print_table
from webhook.cluster.kinds import FOR_CAPACITY, FOR_DEVICES, FOR_EVICTION, FOR_INSTALLATION
from webhook.cluster.view import ClusterView
from webhook.culling.roster import Roster
from webhook.kube.client import ApiError, Client
from webhook.reports.findings import find
from webhook.reports.findings.finding import Opportunity
from webhook.reports.findings.idle_notebooks import summaries_of
from webhook.reports.report import Report
from webhook.reports.workloads import survey_workloads


def gather(client: Client, cluster: ClusterView, report: Report) -> list[Opportunity]:
    """Gather the findings, and add what they lack to the report's warnings.

    GPUs are counted on the report's nodes. Workloads and notebooks are counted in the whole
    cluster.
    """
    roster, failures = Roster(client), list[ApiError]()
    try:
        failures += roster.load().values()
    except ApiError as error:
        failures.append(error)
    report.warnings += (f"some idle notebooks are not counted: {each}" for each in failures)
    # The report warns of the first two sets of kinds itself, and the others only refine the advice.
    harmless = FOR_CAPACITY | FOR_DEVICES | FOR_INSTALLATION | FOR_EVICTION
    if unseen := [kind for kind in cluster.unseen if kind not in harmless]:
        report.warnings.append(f"no right to list {', '.join(unseen)}, so findings may be wrong")
    notebooks = summaries_of(roster, cluster)
    return find(cluster, survey_workloads(cluster), report.nodes, notebooks)


def print_findings(findings: list[Opportunity]) -> None:
    for finding in findings:
        print(f"\n{finding.title}. {finding.gain}")
        print_table(("kind", "name", "finding"), ((c.kind, c.name, c.fact) for c in finding.cases))
        print(finding.advice)
    if any(finding.policy for finding in findings):
        print("\n`ballast capacity -o policies` prints the policies for these.")
