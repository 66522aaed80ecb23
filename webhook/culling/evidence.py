"""What was learned about a notebook: the language between the probes and the judgement."""

from enum import StrEnum
from typing import NamedTuple

import msgspec


class Server(StrEnum):
    JUPYTER = "jupyter"
    CODE_SERVER = "code-server"


class Cause(StrEnum):
    """Why a notebook cannot be judged as its owner expects. Also the reason of the Event."""

    FORBIDDEN = "ProbeForbidden"
    UNREACHABLE = "ProbeUnreachable"
    TIMEOUT = "ProbeTimeout"
    LOGIN_PAGE = "ProbeLoginPage"
    REDIRECT = "ProbeRedirected"
    WRONG_SHAPE = "ProbeWrongShape"
    OVERSIZED = "ProbeOversized"
    NOT_FOUND = "ProbeNotFound"
    SERVER_ERROR = "ProbeServerError"
    NO_ENDPOINT = "NoActivityEndpoint"
    CPU_UNKNOWN = "CpuUseUnknown"
    GPU_UNKNOWN = "GpuUseUnknown"
    BAD_ANNOTATION = "BadAnnotation"


_MESH = "under Istio, apply the AuthorizationPolicy and Sidecar in manifests/culler"
FIXES = {
    Cause.FORBIDDEN: f"{_MESH}; otherwise the server wants a token, and the culler has none",
    Cause.UNREACHABLE: f"check the notebook's Service and CLUSTER_DOMAIN; {_MESH}",
    Cause.TIMEOUT: "check that the server is alive and that no NetworkPolicy drops the probe",
    Cause.LOGIN_PAGE: "point --notebook-url at the server itself, behind its authenticating proxy",
    Cause.REDIRECT: "point --notebook-url at the server itself; only its own origin is followed",
    Cause.WRONG_SHAPE: "check that --notebook-url leads to a Jupyter server or code-server",
    Cause.OVERSIZED: "check that --notebook-url leads to a Jupyter server or code-server",
    Cause.NOT_FOUND: "check that the server's base URL is NB_PREFIX, as --notebook-url expects",
    Cause.SERVER_ERROR: f"check the server's log; {_MESH}",
    Cause.NO_ENDPOINT: "check --notebook-url, or cover it with CULL_BY_USAGE or MAX_AGE",
    Cause.CPU_UNKNOWN: "check metrics-server and the right to read pods.metrics.k8s.io",
    Cause.GPU_UNKNOWN: "check PROMETHEUS_URL, GPU_QUERY and the GPU exporter",
    Cause.BAD_ANNOTATION: "correct or remove it",
}


class Problem(NamedTuple):
    cause: Cause
    # The same fault must give the same words, since a change of words is a write.
    detail: str

    @property
    def advice(self) -> str:
        return f"{self.detail}; {FIXES[self.cause]}"

    def __str__(self) -> str:
        return f"{self.cause}: {self.advice}"


class Activity(msgspec.Struct, frozen=True, gc=False):
    """A server's account of itself. With a problem it may prove use, but never idleness."""

    server: Server | None = None
    problem: Problem | None = None
    # A cell is running, or a browser is connected to code-server.
    busy: bool = False
    # The newest time of any kernel, terminal or heartbeat.
    worked: float | None = None
    # The newest request of any kind: a saved file, but also the polls of a forgotten tab.
    touched: float | None = None
    started: float | None = None
    kernels: int = 0
    terminals: int = 0


class Usage(msgspec.Struct, frozen=True, gc=False):
    """What the pod consumes. None where nothing measures it."""

    millicores: int | None = None
    gpu_percent: float | None = None
    problems: tuple[Problem, ...] = ()


class Evidence(NamedTuple):
    activity: Activity
    usage: Usage = Usage()
