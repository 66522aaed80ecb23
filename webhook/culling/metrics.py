"""What the culler exports. Two metrics keep the names that Kubeflow defines."""

from collections import Counter as Tally
from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import Counter, Gauge

from webhook.culling.evidence import Cause
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.reasons import Rule, State

ENABLED = Gauge("ballast_culler_enabled", "1 if the culler may stop notebooks.")
MISCONFIGURED = Gauge("ballast_culler_config_error", "1 if a bad setting keeps it from culling.")
BUILTIN = Gauge("ballast_culler_builtin_detected", "1 if Kubeflow's own culler is running too.")
LAST_PASS = Gauge("ballast_culler_last_pass_timestamp_seconds", "When the last pass ended.")
PASS_SECONDS = Gauge("ballast_culler_pass_seconds", "How long the last pass took.")
WRITES = Counter("ballast_culler_writes_total", "Patches sent to Notebooks.", ["result"])
PROBES = Counter("ballast_notebook_probes_total", "Probes of notebook servers.", ["result"])

_STATES = Gauge("ballast_notebooks", "Notebooks by state.", ["state"])
_PROBLEMS = Gauge("ballast_notebook_problems", "Notebooks that have a problem.", ["reason"])
_STOPS = Counter("ballast_notebook_stops_total", "Notebooks stopped.", ["reason"])
_FREED_CPU = Counter("ballast_notebook_freed_cpu_cores_total", "CPU requests of those stopped.")
_FREED_MEMORY = Counter("ballast_notebook_freed_memory_bytes_total", "Their memory requests.")
_FREED_GPUS = Counter("ballast_notebook_freed_gpus_total", "Their GPUs.")

_CULLED = Counter("notebook_culling_total", "Times a notebook was culled.", ["namespace", "name"])
_CULLED_AT = Gauge(
    "last_notebook_culling_timestamp_seconds", "When it was last culled.", ["namespace", "name"]
)


def count_stop(notebook: Notebook, rule: Rule, now: float) -> None:
    _STOPS.labels(rule).inc()
    _FREED_CPU.inc(notebook.requests.get("cpu", 0) / 1000)
    _FREED_MEMORY.inc(notebook.requests.get("memory", 0))
    _FREED_GPUS.inc(notebook.gpus)
    _CULLED.labels(*notebook.ref).inc()
    _CULLED_AT.labels(*notebook.ref).set(now)


def forget(ref: Ref) -> None:
    """Drop a deleted notebook's series, which would otherwise pile up for ever."""
    with suppress(KeyError):  # prometheus-client 0.21 raises it for one that was never culled.
        _CULLED.remove(*ref)
        _CULLED_AT.remove(*ref)


def publish(states: Iterable[State], causes: Iterable[Cause]) -> None:
    by_state, by_cause = Tally(states), Tally(causes)
    for state in State:
        _STATES.labels(state).set(by_state[state])
    for cause in Cause:
        _PROBLEMS.labels(cause).set(by_cause[cause])
