"""The culler's global settings, under the names that Kubeflow's own culler reads."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from webhook.api.duration import format_duration, parse_duration
from webhook.api.errors import InvalidInput
from webhook.api.quantity import format_amount, parse_amount

NEVER = math.inf
# Ten years. A longer limit is surely a mistake of units, and its deadline may not fit in a date.
_LONGEST = 3650 * 86400.0
_MINUTES = re.compile(r"\d{1,12}(\.\d{1,9})?", re.ASCII)
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\.?")


@dataclass(frozen=True)
class CullSettings:
    """Times are seconds."""

    enabled: bool = False
    idle_time: float = 1440 * 60.0
    period: float = 60.0
    cluster_domain: str = "cluster.local"
    gpu_idle_time: float = NEVER
    max_idle_time: float = NEVER
    max_age: float = NEVER
    not_ready_time: float = NEVER
    warning_time: float = 30 * 60.0
    # None: as long as the notebook's own idle limit.
    open_tab_time: float | None = None
    probe_timeout: float = 10.0
    # An idle server uses a few millicores, and anything that computes uses most of a core.
    cpu_threshold: int = 100
    gpu_threshold: float = 5.0
    prometheus_url: str = ""
    gpu_query: str = "max_over_time(DCGM_FI_DEV_GPU_UTIL[5m])"
    by_usage: bool = False


def parse_time(text: str) -> float:
    """A duration, or a bare number of minutes as in Kubeflow."""
    text = text.strip().lower()
    try:
        seconds = float(text) * 60 if _MINUTES.fullmatch(text) else parse_duration(text)
    except InvalidInput:
        raise InvalidInput("write minutes, or a duration like 30s, 90m or 2h") from None
    if seconds > _LONGEST:
        raise InvalidInput("it is longer than ten years")
    return seconds


def parse_limit(text: str) -> float:
    return NEVER if text.strip().lower() == "never" else _positive_time(text)


def format_limit(seconds: float) -> str:
    if seconds == NEVER:
        return "never"
    return f"{seconds * 1000:g}ms" if 0 < seconds < 1 else format_duration(seconds)


def _positive_time(text: str) -> float:
    if (seconds := parse_time(text)) == 0:
        raise InvalidInput("it must be more than zero")
    return seconds


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise InvalidInput("write true or false")
    return text.lower() == "true"


def _domain(text: str) -> str:
    if len(text) > 253 or not _DOMAIN.fullmatch(text.lower()):
        raise InvalidInput("write a DNS name like cluster.local")
    return text.lower()


def _millicores(text: str) -> int:
    if (amount := parse_amount("cpu", text)) <= 0:
        raise InvalidInput("it must be more than zero")
    return amount


def _percent(text: str) -> float:
    number = text.removesuffix("%")
    if not _MINUTES.fullmatch(number) or not 0 < float(number) <= 100:
        raise InvalidInput("write a number above 0 and up to 100")
    return float(number)


def _url(text: str) -> str:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    except ValueError:
        pass
    raise InvalidInput("write a URL like http://prometheus.monitoring:9090")


def _without_password(text: str) -> str:
    return re.sub(r"(^|(?<=//))[^/]*@", "***@", text, count=1)


class _Variable(NamedTuple):
    name: str
    field: str
    parse: Callable[[str], Any]
    show: Callable[[Any], str] = format_limit
    # The name up to Kubeflow 1.4, which later releases ignore without a word.
    old_name: str = ""


def _lower(value: object) -> str:
    return str(value).lower()


VARIABLES = (
    _Variable("ENABLE_CULLING", "enabled", _switch, _lower),
    _Variable("CULL_IDLE_TIME", "idle_time", parse_limit, old_name="IDLE_TIME"),
    _Variable("IDLENESS_CHECK_PERIOD", "period", _positive_time, old_name="CULLING_CHECK_PERIOD"),
    _Variable("CLUSTER_DOMAIN", "cluster_domain", _domain, str),
    _Variable("GPU_IDLE_TIME", "gpu_idle_time", parse_limit),
    _Variable("MAX_IDLE_TIME", "max_idle_time", parse_limit),
    _Variable("MAX_AGE", "max_age", parse_limit),
    _Variable("NOT_READY_TIME", "not_ready_time", parse_limit),
    _Variable("WARNING_TIME", "warning_time", parse_time),
    _Variable(
        "OPEN_TAB_TIME",
        "open_tab_time",
        parse_time,
        lambda seconds: "(the idle limit)" if seconds is None else format_limit(seconds),
    ),
    _Variable("PROBE_TIMEOUT", "probe_timeout", _positive_time),
    _Variable("CPU_THRESHOLD", "cpu_threshold", _millicores, lambda n: format_amount("cpu", n)),
    _Variable("GPU_THRESHOLD", "gpu_threshold", _percent, "{:g}".format),
    _Variable("PROMETHEUS_URL", "prometheus_url", _url, lambda u: _without_password(u) or "(none)"),
    _Variable("GPU_QUERY", "gpu_query", str, str),
    _Variable("CULL_BY_USAGE", "by_usage", _switch, _lower),
)


def read_settings(environment: Mapping[str, str]) -> tuple[CullSettings, list[str]]:
    """The settings, and remarks on how they were given. Empty means unset.

    Raises InvalidInput naming every bad variable. None falls back to its default, since the
    default may be far shorter than what was meant.
    """
    values: dict[str, Any] = {}
    remarks, errors = [], []
    for variable in VARIABLES:
        given = {}
        for name in filter(None, (variable.old_name, variable.name)):
            if text := environment.get(name, "").strip():
                try:
                    given[name] = values[variable.field] = variable.parse(text)
                except InvalidInput as error:
                    errors.append(f"{name}={_without_password(text)[:60]!r} is not valid: {error}")
        if len(set(given.values())) > 1:
            remarks.append(f"{variable.old_name} is ignored, because {variable.name} is set too")
        elif list(given) == [variable.old_name]:
            remarks.append(f"{variable.old_name} is the old name of {variable.name}; both work")
    if "gpu_query" in values and not environment.get("PROMETHEUS_URL", "").strip():
        errors.append("GPU_QUERY is set without PROMETHEUS_URL: set both or neither")
    if errors:
        raise InvalidInput("; ".join(errors))
    return CullSettings(**values), remarks


def describe_settings(settings: CullSettings) -> str:
    return " ".join(f"{v.name}={v.show(getattr(settings, v.field))}" for v in VARIABLES)
