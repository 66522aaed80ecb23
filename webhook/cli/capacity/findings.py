"""The dashboard's findings, for `ballast capacity`."""

from webhook.cli.output import print_table, progress
from webhook.cluster.view import ClusterView
from webhook.culling.roster import Roster
from webhook.culling.summary import summarize
from webhook.kube.client import ApiError, Client
from webhook.reports.findings import Opportunity, find
from webhook.reports.report import Report
from webhook.reports.workloads import survey_workloads


def gather(client: Client, cluster: ClusterView, report: Report) -> list[Opportunity]:
    """GPUs are those of the report's nodes. Workloads and notebooks are the whole cluster's."""
    roster, failures = Roster(client), list[ApiError]()
    try:
        failures += roster.load().values()
    except ApiError as error:
        failures.append(error)
    for failure in failures:
        progress(f"warning: some idle notebooks are not counted: {failure}")
    notebooks = [summarize(each, cluster.clock()) for each in roster.notebooks()]
    return find(cluster, survey_workloads(cluster), report.nodes, notebooks)


def print_findings(findings: list[Opportunity]) -> None:
    for finding in findings:
        print(f"\n{finding.title}. {finding.gain}")
        print_table(("kind", "name", "finding"), ((c.kind, c.name, c.fact) for c in finding.cases))
        print(finding.advice)
    if any(finding.policy for finding in findings):
        print("\n`ballast capacity -o policies` prints the policies for these.")
