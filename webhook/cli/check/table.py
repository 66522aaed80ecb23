"""A verdict for a terminal."""

from webhook.api.names import some_of
from webhook.cli.check.formats import cluster_line, printable
from webhook.cli.output import print_table
from webhook.reports.check.verdict import CheckFinding, CheckVerdict


def print_verdict(verdict: CheckVerdict) -> None:
    def line(text: str = "") -> None:
        print(printable(text))

    def in_full(title: str, findings: list[CheckFinding]) -> None:
        for each in findings:
            line()
            line(f"{title}  {each.id}  {each.place}".rstrip())
            line(f"      {each.message}")
            line(f"      Remedy: {each.remedy}")

    line(verdict.headline)
    line(cluster_line(verdict))
    if verdict.missing:
        line(f"Missing: {', '.join(verdict.missing)}.")
    in_full("FAIL", verdict.findings)
    in_full("WARN", verdict.warnings)
    if verdict.old_findings:
        line()
        line("Old findings, which this change does not make worse:")
        print_table(("id", "finding"), ((each.id, each.message) for each in verdict.old_findings))
    if verdict.zones:
        line()
        print_table(
            ("zone", "nodes", "pods", "if it is lost"),
            (
                (
                    z.name,
                    z.nodes,
                    z.pods,
                    f"fails: {some_of(z.failing)}" if z.failing else "survives",
                )
                for z in verdict.zones
            ),
        )
    waived = [f"{each.namespace}/{each.name} ({each.source})" for each in verdict.waived]
    notes = [f"Waived: {', '.join(waived)}."] if waived else []
    if verdict.surge_would_remove:
        notes.append(f"With --surge-evictions, Ballast would remove {verdict.surge_would_remove}.")
    notes += (f"Not modelled: {each}." for each in verdict.not_modelled)
    if notes:
        line()
        for note in notes:
            line(note)
