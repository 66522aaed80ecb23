"""The culler's global settings, and how their times are written."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from webhook.api.duration import format_duration, parse_duration
from webhook.api.errors import InvalidInput

NEVER = math.inf
DEFAULT_WARNING_TIME = 30 * 60.0
# Ten years. A longer limit must be a mistake of units, and its deadline may not fit in a date.
_LONGEST = 3650 * 86400.0
NUMBER = re.compile(r"\d{1,12}(\.\d{1,9})?", re.ASCII)

# For a MIG slice, the DCGM exporter's utilization is absent or 0, and work shows only in the
# profiling metric. The added label `signal` keeps both series of one device in the result, and
# tells them apart.
DEFAULT_GPU_QUERY = (
    "max_over_time(DCGM_FI_DEV_GPU_UTIL[5m]) or label_replace("
    '100 * max_over_time(DCGM_FI_PROF_GR_ENGINE_ACTIVE[5m]), "signal", "engine", "", "")'
)


@dataclass(frozen=True)
class CullSettings:
    """The culler's global settings. All times are in seconds."""

    enabled: bool = False
    idle_time: float = 1440 * 60.0
    period: float = 60.0
    cluster_domain: str = "cluster.local"
    gpu_idle_time: float = NEVER
    max_idle_time: float = NEVER
    max_age: float = NEVER
    not_ready_time: float = NEVER
    group_idle_time: Mapping[str, float] = field(default_factory=dict)
    group_max_age: Mapping[str, float] = field(default_factory=dict)
    profile_idle_time: Mapping[str, float] = field(default_factory=dict)
    profile_max_age: Mapping[str, float] = field(default_factory=dict)
    # None means DEFAULT_WARNING_TIME, or half the notebook's limit if that is less.
    warning_time: float | None = None
    notify_url: str = field(default="", repr=False)
    # None means the notebook's own idle limit.
    open_tab_time: float | None = None
    probe_timeout: float = 10.0
    # An idle server uses a few millicores, and anything that computes uses most of a core.
    cpu_threshold: int = 100
    gpu_threshold: float = 5.0
    prometheus_url: str = field(default="", repr=False)
    prometheus_token: str = field(default="", repr=False)
    prometheus_token_file: str = ""
    prometheus_ca_file: str = ""
    gpu_query: str = DEFAULT_GPU_QUERY
    by_usage: bool = False
    unmeasured_terminals: bool = False
    hub_token: str = field(default="", repr=False)
    hub_ca_file: str = ""
    hub_concurrency: int = 10
    # This is the largest page that a hub returns by default.
    hub_page_size: int = 200
    default_servers: bool = True
    named_servers: bool = True


def parse_time(text: str) -> float:
    """A duration, or a bare number of minutes as in Kubeflow."""
    text = text.strip().lower()
    try:
        seconds = float(text) * 60 if NUMBER.fullmatch(text) else parse_duration(text)
    except InvalidInput:
        raise InvalidInput("write minutes, or a duration like 30s, 90m or 2h") from None
    if seconds > _LONGEST:
        raise InvalidInput("it is longer than ten years")
    return seconds


def parse_limit(text: str) -> float:
    return NEVER if text.strip().lower() == "never" else parse_positive_time(text)


def format_limit(seconds: float) -> str:
    if seconds == NEVER:
        return "never"
    return f"{seconds * 1000:g}ms" if 0 < seconds < 1 else format_duration(seconds)


def parse_positive_time(text: str) -> float:
    if (seconds := parse_time(text)) == 0:
        raise InvalidInput("it must be more than zero")
    return seconds
