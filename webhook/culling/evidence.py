"""What the probes learned about a notebook, in the form that `verdict` judges."""

from enum import StrEnum
from typing import NamedTuple

import msgspec


class Server(StrEnum):
    JUPYTER = "jupyter"
    CODE_SERVER = "code-server"
    # These images imitate only the endpoints of Jupyter that Kubeflow's or Open Data Hub's culler
    # asks for.
    KERNELS_ONLY = "kernels-only"
    KERNELS_AND_TERMINALS = "kernels-and-terminals"
    # A server with no activity endpoint, on a platform that records each server's traffic itself.
    WEB_APP = "web-app"
    # RStudio has no activity endpoint, so no probe finds this kind. It is used only as a hint.
    RSTUDIO = "rstudio"


class ProblemCause(StrEnum):
    """Why a notebook cannot be judged as its owner expects. The value is the Event's reason."""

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
    # The same fault must always give the same text, because each change of text causes a write.
    detail: str
    # Advice that replaces the entry in FIXES for this cause.
    fix: str = ""

    @property
    def advice(self) -> str:
        return f"{self.detail}; {self.fix or FIXES[self.cause]}"

    def __str__(self) -> str:
        return f"{self.cause}: {self.advice}"


class Recognition(NamedTuple):
    """The kind of a server. Finding it out can count as activity, so the result is remembered."""

    server: Server
    # If detecting the kind changed the server's time of last activity, this is that time. Otherwise
    # it is when the kind was detected.
    at: float


class Activity(msgspec.Struct, frozen=True, gc=False):
    """What a server reports about itself.

    If `problem` is set, the report can still prove that the server is in use, but not that it is
    idle.
    """

    server: Server | None = None
    problem: NotebookProblem | None = None
    # A cell is running, or a browser is connected to code-server.
    busy: bool = False
    # The latest activity of any kernel or terminal, or code-server's latest heartbeat.
    worked: float | None = None
    # The latest request of any kind. That may be a saved file, or just the poll of a forgotten tab.
    touched: float | None = None
    started: float | None = None
    kernels: int = 0
    terminals: int = 0
    # The ids of the kernels that the server calls idle. The server may be wrong about them.
    idle_kernels: tuple[str, ...] = ()
    recognized_at: float = 0.0
    # The server's own figure for its CPU use. A high figure proves work, but a low one proves
    # nothing.
    millicores: int | None = None

    @property
    def recognition(self) -> Recognition | None:
        return Recognition(self.server, self.recognized_at) if self.server else None


class PodUsage(msgspec.Struct, frozen=True, gc=False):
    """What the pod consumes. A figure is None if nothing measures it."""

    millicores: int | None = None
    gpu_percent: float | None = None
    problems: tuple[NotebookProblem, ...] = ()


class Evidence(NamedTuple):
    activity: Activity
    usage: PodUsage = PodUsage()
