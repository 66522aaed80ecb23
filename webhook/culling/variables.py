"""Reads the settings from the environment, under Kubeflow's own names where it has one."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from webhook.api.errors import InvalidInput
from webhook.api.quantity import format_amount, parse_amount
from webhook.culling.credentials import check_token, read_token, trust
from webhook.culling.settings import (
    DEFAULT_GPU_QUERY,
    DEFAULT_WARNING_TIME,
    NUMBER,
    CullSettings,
    format_limit,
    parse_limit,
    parse_positive_time,
    parse_time,
)

_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\.?")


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
    if not NUMBER.fullmatch(number) or not 0 < float(number) <= 100:
        raise InvalidInput("write a number above 0 and up to 100")
    return float(number)


def _url(text: str) -> str:
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    except ValueError:
        pass
    raise InvalidInput("write a URL that starts with http:// or https://")


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,3}", text, re.ASCII):
        raise InvalidInput("write a whole number from 1 to 9999")
    return int(text)


def _limits_by_name(text: str) -> dict[str, float]:
    limits = {}
    for pair in filter(str.strip, re.split(r"[,;\n]", text)):
        # A group name from LDAP can hold an equals sign, but a time cannot, so split at the last
        # one.
        name, _, limit = map(str.strip, pair.rpartition("="))
        if not name:
            raise InvalidInput("write pairs like students=1h,staff=never")
        if name in limits:
            raise InvalidInput(f"it names {name[:40]} twice")
        limits[name] = parse_limit(limit)
    return limits


def _show_limits(limits: Mapping[str, float]) -> str:
    return ",".join(f"{name}={format_limit(limit)}" for name, limit in limits.items())


def _readable_by(read: Callable[[str], object]) -> Callable[[str], str]:
    """A parser for a file's name.

    It also reads the file, so that a bad one is reported at start.
    """

    def parse(path: str) -> str:
        read(path)
        return path

    return parse


def _hidden(secret: str) -> str:
    return "(set)" if secret else ""


def _without_password(text: str) -> str:
    return re.sub(r"(^|(?<=//))[^/]*@", "***@", text, count=1)


class _Variable(NamedTuple):
    name: str
    field: str
    parse: Callable[[str], Any]
    show: Callable[[Any], str] = format_limit
    # The variable's name up to Kubeflow 1.4. Later releases of Kubeflow silently ignore that name.
    old_name: str = ""


def _lower(value: object) -> str:
    return str(value).lower()


VARIABLES = (
    _Variable("ENABLE_CULLING", "enabled", _switch, _lower),
    _Variable("CULL_IDLE_TIME", "idle_time", parse_limit, old_name="IDLE_TIME"),
    _Variable(
        "IDLENESS_CHECK_PERIOD", "period", parse_positive_time, old_name="CULLING_CHECK_PERIOD"
    ),
    _Variable("CLUSTER_DOMAIN", "cluster_domain", _domain, str),
    _Variable("GPU_IDLE_TIME", "gpu_idle_time", parse_limit),
    _Variable("MAX_IDLE_TIME", "max_idle_time", parse_limit),
    _Variable("MAX_AGE", "max_age", parse_limit),
    _Variable("NOT_READY_TIME", "not_ready_time", parse_limit),
    _Variable("GROUP_IDLE_TIME", "group_idle_time", _limits_by_name, _show_limits),
    _Variable("GROUP_MAX_AGE", "group_max_age", _limits_by_name, _show_limits),
    _Variable("PROFILE_IDLE_TIME", "profile_idle_time", _limits_by_name, _show_limits),
    _Variable("PROFILE_MAX_AGE", "profile_max_age", _limits_by_name, _show_limits),
    _Variable(
        "WARNING_TIME",
        "warning_time",
        parse_time,
        lambda seconds: format_limit(DEFAULT_WARNING_TIME if seconds is None else seconds),
    ),
    # Slack and similar services put the secret in the URL's path.
    _Variable("NOTIFY_WEBHOOK_URL", "notify_url", _url, _hidden),
    _Variable(
        "OPEN_TAB_TIME",
        "open_tab_time",
        parse_time,
        lambda seconds: "(the idle limit)" if seconds is None else format_limit(seconds),
    ),
    _Variable("PROBE_TIMEOUT", "probe_timeout", parse_positive_time),
    _Variable("CPU_THRESHOLD", "cpu_threshold", _millicores, lambda n: format_amount("cpu", n)),
    _Variable("GPU_THRESHOLD", "gpu_threshold", _percent, "{:g}".format),
    _Variable("PROMETHEUS_URL", "prometheus_url", _url, lambda u: _without_password(u) or "(none)"),
    _Variable("PROMETHEUS_TOKEN", "prometheus_token", check_token, _hidden),
    _Variable("PROMETHEUS_TOKEN_FILE", "prometheus_token_file", _readable_by(read_token), str),
    _Variable("PROMETHEUS_CA_FILE", "prometheus_ca_file", _readable_by(trust), str),
    _Variable("GPU_QUERY", "gpu_query", str, lambda q: "(DCGM)" if q == DEFAULT_GPU_QUERY else q),
    _Variable("CULL_BY_USAGE", "by_usage", _switch, _lower),
    _Variable("CULL_UNMEASURED_TERMINALS", "unmeasured_terminals", _switch, _lower),
    _Variable("JUPYTERHUB_API_TOKEN", "hub_token", check_token, _hidden),
    _Variable("JUPYTERHUB_CA_FILE", "hub_ca_file", _readable_by(trust), str),
    _Variable("JUPYTERHUB_CONCURRENCY", "hub_concurrency", _count, str),
    _Variable("JUPYTERHUB_PAGE_SIZE", "hub_page_size", _count, str),
    _Variable("CULL_DEFAULT_SERVERS", "default_servers", _switch, _lower),
    _Variable("CULL_NAMED_SERVERS", "named_servers", _switch, _lower),
)


def read_settings(environment: Mapping[str, str]) -> tuple[CullSettings, list[str]]:
    """The settings, and remarks on how they were given. An empty variable counts as unset.

    Raises InvalidInput, which names every bad variable. A bad variable never falls back to its
    default, because the default may be far shorter than what was meant.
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
                    # Someone may paste a token where the name of its file belongs, so that value is
                    # hidden too.
                    is_secret = variable.show is _hidden or "TOKEN" in name
                    shown = "" if is_secret else f"={_without_password(text)[:60]!r}"
                    errors.append(f"{name}{shown} is not valid: {error}")
        if len(given) > 1 and given[variable.name] != given[variable.old_name]:
            remarks.append(f"{variable.old_name} is ignored, because {variable.name} is set too")
        elif list(given) == [variable.old_name]:
            remarks.append(f"{variable.old_name} is the old name of {variable.name}; both work")
    if "gpu_query" in values and not environment.get("PROMETHEUS_URL", "").strip():
        errors.append("GPU_QUERY is set without PROMETHEUS_URL: set both or neither")
    logins = [values.get("prometheus_token"), values.get("prometheus_token_file")]
    if sum(map(bool, [*logins, urlsplit(values.get("prometheus_url", "")).username])) > 1:
        errors.append(
            "PROMETHEUS_TOKEN, PROMETHEUS_TOKEN_FILE and a user in PROMETHEUS_URL "
            "exclude each other: set one"
        )
    if errors:
        raise InvalidInput("; ".join(errors))
    return CullSettings(**values), remarks


def describe_settings(settings: CullSettings) -> str:
    shown = ((v.name, v.show(getattr(settings, v.field))) for v in VARIABLES)
    return " ".join(f"{name}={value}" for name, value in shown if value)
