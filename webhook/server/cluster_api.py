"""GET /api/v1/cluster: the report of `ballast capacity`, from the server's own state."""

from collections.abc import Mapping

import msgspec
from werkzeug.exceptions import ServiceUnavailable

from webhook.api.errors import InvalidInput
from webhook.api.settings import Settings
from webhook.cluster.kinds import FOR_CAPACITY
from webhook.cluster.live import LiveView
from webhook.reports.report import Scope, build_report
from webhook.reports.shared_storage import measure

_PARAMETERS = ("selector", "groupBy", "excludePods")


def cluster_report(live: LiveView, settings: Settings, query: Mapping[str, str]) -> bytes:
    # A misspelt filter would otherwise give a plausible answer to another question.
    if unknown := next((name for name in query if name not in _PARAMETERS), None):
        raise InvalidInput(f"unknown parameter {unknown[:40]!r}; use {', '.join(_PARAMETERS)}")
    scope = Scope.parse(*(query.get(name, "") for name in _PARAMETERS))
    view = live.fork()
    if not view.is_current(FOR_CAPACITY):
        raise ServiceUnavailable("Ballast has no current view of the cluster; try again shortly")
    report = build_report(view, scope)
    if settings.shared_storage:
        report.shared_storage = measure(settings.shared_storage)
    return msgspec.json.encode(report)
