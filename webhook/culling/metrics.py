"""What the culler exports. Two metrics keep the names that Kubeflow defines."""

from collections import Counter as Tally
from collections.abc import Iterable, Mapping
from contextlib import suppress

from prometheus_client import Counter, Gauge

from webhook.culling.evidence import ProblemCause
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.reasons import State, StopRule

ENABLED = Gauge("ballast_culler_enabled", "1 if the culler may stop notebooks.")
MISCONFIGURED = Gauge(
    "ballast_culler_config_error",
    "1 if an invalid setting keeps the culler from stopping notebooks.",
)
BUILTIN = Gauge("ballast_culler_builtin_detected", "1 if Kubeflow's own culler is running too.")
LAST_PASS = Gauge(
    "ballast_culler_last_pass_timestamp_seconds",
    "When the culler last finished checking all notebooks.",
)
PASS_SECONDS = Gauge(
    "ballast_culler_pass_seconds", "How long the culler's last check of all notebooks took."
)
WRITES = Counter(
    "ballast_culler_writes_total",
    "Writes that recorded a notebook's idle time, or stopped the notebook.",
    ["result"],
)
PROBES = Counter("ballast_notebook_probes_total", "Probes of notebook servers.", ["result"])
UP = Gauge(
    "ballast_culler_target_up",
    "1 if the culler's last attempt to list this kind of notebook succeeded.",
    ["kind"],
)
WARNINGS = Counter(
    "ballast_notebook_warnings_total", "Warnings that a notebook will be stopped.", ["kind"]
)
NOTIFICATIONS = Counter(
    "ballast_culler_notifications_total",
    "Messages to NOTIFY_WEBHOOK_URL that were sent, retried or dropped.",
    ["result"],
)

_BY_KIND = Gauge("ballast_notebooks_by_kind", "Notebooks by kind and state.", ["kind", "state"])
_STOPS_BY_KIND = Counter(
    "ballast_notebook_stops_by_kind_total", "Notebooks stopped, by kind.", ["kind"]
)
_STATES = Gauge("ballast_notebooks", "Notebooks of all kinds, by state.", ["state"])
_PROBLEMS = Gauge("ballast_notebook_problems", "Notebooks that have a problem.", ["reason"])
_STOPS = Counter("ballast_notebook_stops_total", "Notebooks stopped.", ["reason"])
_FREED_CPU = Counter(
    "ballast_notebook_freed_cpu_cores_total", "CPU requests of the notebooks that were stopped."
)
_FREED_MEMORY = Counter(
    "ballast_notebook_freed_memory_bytes_total",
    "Memory requests of the notebooks that were stopped.",
)
_FREED_GPUS = Counter(
    "ballast_notebook_freed_gpus_total", "GPUs of the notebooks that were stopped."
)

_CULLED = Counter("notebook_culling_total", "Times a notebook was culled.", ["namespace", "name"])
_CULLED_AT = Gauge(
    "last_notebook_culling_timestamp_seconds",
    "When a notebook was last culled.",
    ["namespace", "name"],
)


def count_stop(notebook: Notebook, rule: StopRule, now: float) -> None:
    _STOPS.labels(rule).inc()
    _STOPS_BY_KIND.labels(notebook.ref.kind).inc()
    _FREED_CPU.inc(notebook.requests.get("cpu", 0) / 1000)
    _FREED_MEMORY.inc(notebook.requests.get("memory", 0))
    _FREED_GPUS.inc(notebook.gpus)
    _CULLED.labels(notebook.ref.namespace, notebook.ref.name).inc()
    _CULLED_AT.labels(notebook.ref.namespace, notebook.ref.name).set(now)


def forget(ref: Ref) -> None:
    """Drop a deleted notebook's series, which would otherwise pile up for ever."""
    # prometheus-client 0.21 raises KeyError for a notebook that was never culled.
    with suppress(KeyError):
        _CULLED.remove(ref.namespace, ref.name)
        _CULLED_AT.remove(ref.namespace, ref.name)


def publish(states: Mapping[str, Iterable[State]], causes: Iterable[ProblemCause]) -> None:
    """Set the gauges. `states` holds the state of every notebook, by kind."""
    by_kind, by_cause = {kind: Tally(each) for kind, each in states.items()}, Tally(causes)
    for state in State:
        _STATES.labels(state).set(sum(tally[state] for tally in by_kind.values()))
        for kind, tally in by_kind.items():
            _BY_KIND.labels(kind, state).set(tally[state])
    for cause in ProblemCause:
        _PROBLEMS.labels(cause).set(by_cause[cause])
