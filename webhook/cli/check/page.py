"""A verdict as one HTML page, which needs no other file and runs no script."""

from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from webhook.cli.check.formats import listed_parts, printable
from webhook.reports.check.verdict import CheckVerdict

_MOST_DOTS = 40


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
    return template.render(
        verdict=verdict,
        cluster=verdict.cluster,
        zone_names=sorted(zones, key=lambda name: (not name, name)),
        failing=failing,
        parts=listed_parts(verdict),
        most_dots=_MOST_DOTS,
        version=version("kube-ballast"),
    )
