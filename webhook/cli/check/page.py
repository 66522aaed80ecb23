"""A verdict as one HTML page, which needs no other file and runs no script."""

from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from webhook.cli.check.formats import listed_parts, printable
from webhook.cluster.survival import IGNORE, QUORUM, RECOVERS
from webhook.kube.isolation import ObjectName
from webhook.reports.check.verdict import CheckRule, CheckVerdict, Whereabout
from webhook.reports.whatif.requirements import SERVES_AND_RECOVERS

_MOST_DOTS, _MOST_NAMES = 40, 5
_SOURCES = {
    "cluster": "The cluster's API server",
    "snapshot": "A snapshot of the cluster",
    "assumed": "None. Ample nodes in three zones are assumed.",
}
_MEANINGS = {
    SERVES_AND_RECOVERS: "At least one pod keeps serving, and every lost pod runs again elsewhere.",
    RECOVERS: "Every lost pod, but a DaemonSet's, runs again. Until then none need serve.",
    QUORUM: "More than half of the pods keep serving.",
    IGNORE: "Nothing is required. The workload is listed under Waivers.",
}


def as_html(verdict: CheckVerdict) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    failing = {name for zone in verdict.zones for name in zone.failing}
    zones = {zone.name for zone in verdict.zones}.union(*(each.pods for each in verdict.workloads))

    def result(workload: Whereabout) -> tuple[str, str]:
        if str(ObjectName(workload.kind, workload.namespace, workload.name)) in failing:
            return "No", "bad"
        if workload.requirement == IGNORE:
            return "Waived", "unsure"
        return ("Not known", "unsure") if verdict.missing else ("Yes", "good")

    rows = [(each, result(each)) for each in verdict.workloads]
    return template.render(
        verdict=verdict,
        cluster=verdict.cluster,
        tone=_tone(verdict),
        sources=_SOURCES,
        zone_names=sorted(zones, key=lambda name: (not name, name)),
        rows=sorted(rows, key=lambda row: row[1][0] != "No"),
        requirements={
            name: _MEANINGS.get(name, f"At least {name} of the pods keep serving.")
            for name in sorted({each.requirement for each in verdict.workloads})
        },
        parts=listed_parts(verdict),
        most_dots=_MOST_DOTS,
        most_names=_MOST_NAMES,
        version=version("kube-ballast"),
    )


def _tone(verdict: CheckVerdict) -> str:
    """A change that passes is not green while the cluster fails, or some of it is not judged."""
    if not verdict.passes:
        return "bad"
    is_partial = any(each.rule is CheckRule.NOT_JUDGED for each in verdict.warnings)
    return "unsure" if verdict.old_findings or is_partial else "good"
