"""What was learned about a notebook: the language between the probes and the judgement."""

from enum import StrEnum
from typing import NamedTuple

import msgspec


class Server(StrEnum):
    JUPYTER = "jupyter"
    CODE_SERVER = "code-server"
    # Images that imitate as much of Jupyter as Kubeflow's or Open Data Hub's culler asks for.
    KERNELS_ONLY = "kernels-only"
    KERNELS_AND_TERMINALS = "kernels-and-terminals"
    # No activity endpoint, on a platform that keeps its own record of each server's traffic.
    WEB_APP = "web-app"
    # Only ever a hint: it has no activity endpoint.
    RSTUDIO = "rstudio"


class ProblemCause(StrEnum):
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
    KERNEL_UNKNOWN = "KernelStateUnknown"
    TERMINAL_UNKNOWN = "TerminalStateUnknown"
    NO_TOKEN = "NoServerToken"
    NOT_ASKED = "NotAskedYet"
    CPU_UNKNOWN = "CpuUseUnknown"
    GPU_UNKNOWN = "GpuUseUnknown"
    BAD_ANNOTATION = "BadAnnotation"


_MESH = "under Istio, turn on the culler's AuthorizationPolicy, as docs/culling.md shows"
FIXES = {
    ProblemCause.FORBIDDEN: f"{_MESH}; otherwise the server wants a token, and the culler has none",
    ProblemCause.UNREACHABLE: f"check the notebook's Service and CLUSTER_DOMAIN; {_MESH}",
    ProblemCause.TIMEOUT: "check the server, and that no NetworkPolicy drops the probe",
    ProblemCause.LOGIN_PAGE: "point --notebook-url behind its authenticating proxy",
    ProblemCause.REDIRECT: "point --notebook-url at the server itself",
    ProblemCause.WRONG_SHAPE: "check that --notebook-url leads to a Jupyter server or code-server",
    ProblemCause.OVERSIZED: "check that --notebook-url leads to a Jupyter server or code-server",
    ProblemCause.NOT_FOUND: "check that the server's base URL is NB_PREFIX",
    ProblemCause.SERVER_ERROR: f"check the server's log; {_MESH}",
    ProblemCause.NO_ENDPOINT: "check --notebook-url, or cover it with CULL_BY_USAGE or MAX_AGE",
    ProblemCause.KERNEL_UNKNOWN: "let the culler open kernels' websockets, or upgrade the server",
    ProblemCause.TERMINAL_UNKNOWN: (
        "close the terminal, let the culler read its pod's metrics, "
        "or set CULL_UNMEASURED_TERMINALS=true"
    ),
    ProblemCause.NO_TOKEN: "check the hub's log",
    ProblemCause.NOT_ASKED: "it is always asked before a warning or a stop for idleness",
    ProblemCause.CPU_UNKNOWN: "check metrics-server and the right to read pods.metrics.k8s.io",
    ProblemCause.GPU_UNKNOWN: "check PROMETHEUS_URL, GPU_QUERY and the GPU exporter",
    ProblemCause.BAD_ANNOTATION: "correct or remove it",
}


class NotebookProblem(NamedTuple):
    cause: ProblemCause
    # The same fault must give the same words, since a change of words is a write.
    detail: str
    # In place of the usual one for this cause.
    fix: str = ""

    @property
    def advice(self) -> str:
        return f"{self.detail}; {self.fix or FIXES[self.cause]}"

    def __str__(self) -> str:
        return f"{self.cause}: {self.advice}"


class Recognition(NamedTuple):
    """What kind of server it is. Finding out can count as use, so it is done once."""

    server: Server
    # The activity time that finding out left on the server, or else when that was done.
    at: float


class Activity(msgspec.Struct, frozen=True, gc=False):
    """A server's account of itself. With a problem it may prove use, but never idleness."""

    server: Server | None = None
    problem: NotebookProblem | None = None
    # A cell is running, or a browser is connected to code-server.
    busy: bool = False
    # The newest time of any kernel, terminal or heartbeat.
    worked: float | None = None
    # The newest request of any kind: a saved file, but also the polls of a forgotten tab.
    touched: float | None = None
    started: float | None = None
    kernels: int = 0
    terminals: int = 0
    # Those that the server calls idle, which it may have wrong.
    idle_kernels: tuple[str, ...] = ()
    recognized_at: float = 0.0
    # Its own figure for its processes. A high one proves work, and a low one proves nothing.
    millicores: int | None = None

    @property
    def recognition(self) -> Recognition | None:
        return Recognition(self.server, self.recognized_at) if self.server else None


class PodUsage(msgspec.Struct, frozen=True, gc=False):
    """What the pod consumes. None where nothing measures it."""

    millicores: int | None = None
    gpu_percent: float | None = None
    problems: tuple[NotebookProblem, ...] = ()


class Evidence(NamedTuple):
    activity: Activity
    usage: PodUsage = PodUsage()
