"""A verdict for CI systems. In each format, a name stays text whatever it holds."""

import re
from collections.abc import Iterable, Iterator, Sequence
from xml.etree import ElementTree

from webhook.reports.check.verdict import CheckFinding, CheckVerdict

_STANDARD_INPUT = "standard input"


def printable(text: str) -> str:
    """With escapes in place of control characters, which a terminal obeys and XML forbids."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def cluster_line(verdict: CheckVerdict) -> str:
    cluster = verdict.cluster
    if cluster.source == "assumed":
        return f"{verdict.assumptions[0]} {cluster.ballast}"
    name = f"A snapshot of {cluster.name}" if cluster.source == "snapshot" else cluster.name
    size = f"{cluster.nodes:,} nodes and {cluster.pods:,} pods"
    return f"{name}, as of {cluster.taken}, with {size}. {cluster.ballast}"


def as_junit(verdict: CheckVerdict) -> str:
    """A new finding fails, an old one is skipped, and a gap in the cluster is an error."""
    root = ElementTree.Element("testsuites", name="ballast check")
    suite = ElementTree.SubElement(root, "testsuite", name="ballast check")

    def case(group: str, name: str, result: str = "", message: str = "", text: str = "") -> None:
        added = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(name))
        if result:
            details = {} if result == "system-out" else {"message": printable(message)}
            ElementTree.SubElement(added, result, details).text = printable(text or message)

    case("ballast", "cluster", "system-out", cluster_line(verdict))
    for gap in verdict.missing:
        case("ballast.missing", gap, "error", f"The verdict lacks {gap}.")
    results = {"failure": verdict.findings, "skipped": verdict.old_findings}
    for result, findings in (results | {"system-out": verdict.warnings}).items():
        for each in findings:
            case(f"ballast.{each.rule}", each.id, result, each.message, _in_full(each))
            if each.file:
                suite[-1].attrib |= {"file": printable(each.file), "line": str(each.line)}
    counts = {"tests": len(suite), "failures": len(verdict.findings)}
    counts |= {"errors": len(verdict.missing), "skipped": len(verdict.old_findings)}
    for element in (root, suite):
        element.attrib |= {name: str(count) for name, count in counts.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def as_annotations(verdict: CheckVerdict) -> str:
    """GitHub shows ten of each level in a step, so old findings share one notice."""

    def command(level: str, message: str, **properties: object) -> str:
        def escaped(text: object, characters: str) -> str:
            return re.sub(f"[{characters}]", lambda c: f"%{ord(c[0]):02X}", printable(str(text)))

        given = ",".join(f"{key}={escaped(value, '%:,')}" for key, value in properties.items())
        return f"::{level} {given}::{escaped(message, '%')}\n"

    def annotation(level: str, finding: CheckFinding) -> str:
        place: dict[str, object] = {}
        if finding.file and finding.file != _STANDARD_INPUT:
            place = {"file": finding.file, "line": finding.line}
        return command(level, _in_full(finding), **place, title=finding.id)

    lines = [annotation("error", each) for each in verdict.findings]
    if verdict.missing:
        lines.insert(0, command("error", ", ".join(verdict.missing), title="Missing"))
    lines += (annotation("warning", each) for each in verdict.warnings)
    if verdict.old_findings:
        ids = ", ".join(each.id for each in verdict.old_findings)
        lines.append(command("notice", ids, title="Old findings"))
    if verdict.not_modelled:
        lines.append(command("notice", "; ".join(verdict.not_modelled), title="Not modelled"))
    summary = f"{verdict.headline} {cluster_line(verdict)}"
    return "".join([*lines, command("notice", summary, title="ballast check")])


def as_markdown(verdict: CheckVerdict) -> str:
    return "\n\n".join(_markdown_blocks(verdict)) + "\n"


def _markdown_blocks(verdict: CheckVerdict) -> Iterator[str]:
    yield f"## ballast check\n\n**{verdict.headline}** {_text(cluster_line(verdict))}"
    groups = {"Findings": verdict.findings, "Warnings": verdict.warnings}
    for title, findings in (groups | {"Old findings": verdict.old_findings}).items():
        if findings:
            rows = ((each.id, each.place, each.message, each.remedy) for each in findings)
            yield f"### {title}\n\n{_table(('Id', 'Where', 'Finding', 'Remedy'), rows)}"
    if verdict.zones:
        zones = (
            (z.name, z.nodes, z.pods, "Survives" if z.survives else "Fails", ", ".join(z.failing))
            for z in verdict.zones
        )
        header = "Zone", "Nodes", "Pods", "If it is lost", "Failing"
        yield f"### Zones\n\n{_table(header, zones)}"
    for title, items in listed_parts(verdict).items():
        if items:
            yield f"### {title}\n\n" + "\n".join(f"- {_text(each)}" for each in items)


def listed_parts(verdict: CheckVerdict) -> dict[str, list[str]]:
    return {
        "Missing": verdict.missing,
        "Waivers": [f"{w.kind} {w.namespace}/{w.name}, by {w.source}" for w in verdict.waived],
        "Not modelled": verdict.not_modelled,
        "Assumptions": verdict.assumptions,
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *([_text(str(c)) for c in row] for row in rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(text: str) -> str:
    """No tag, link, emphasis, formula or cell is left. A backslash would not stop a bare link."""
    special = r"[\\`*_\[\]<>&|~$#!@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", printable(text))


def _in_full(finding: CheckFinding) -> str:
    made_from = f" From {finding.template}." if finding.template else ""
    return f"{finding.about}: {finding.message} Remedy: {finding.remedy}{made_from}"
