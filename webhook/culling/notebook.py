"""A notebook on any platform, reduced to what culling needs."""

from collections.abc import Mapping
from enum import StrEnum
from ssl import SSLContext
from typing import NamedTuple

import msgspec

from webhook.api.devices import is_gpu
from webhook.api.objects import Metadata
from webhook.api.requests import Amounts
from webhook.api.timestamps import parse_timestamp
from webhook.culling.evidence import NotebookProblem, ProblemCause, Server


class Key(StrEnum):
    """The annotations that culling reads or writes.

    Kubeflow copies a Notebook's labels into the pod template. It also copies each annotation whose
    key lacks the word `notebook`. Every key of Ballast's has that word, so no write restarts a pod.
    """

    # These are Kubeflow's own. If STOPPED is present, with any value, Kubeflow scales the notebook
    # to zero.
    STOPPED = "kubeflow-resource-stopped"
    LAST_ACTIVITY = "notebooks.kubeflow.org/last-activity"
    BUILTIN_CHECK = "notebooks.kubeflow.org/last_activity_check_timestamp"
    SERVER_TYPE = "notebooks.kubeflow.org/server-type"
    REWRITE_URI = "notebooks.kubeflow.org/http-rewrite-uri"

    # Set by people.
    IDLE_TIME = "kubeballast.io/notebook-idle-time"
    GPU_IDLE_TIME = "kubeballast.io/notebook-gpu-idle-time"
    MAX_AGE = "kubeballast.io/notebook-max-age"
    NOT_READY_TIME = "kubeballast.io/notebook-not-ready-time"

    # Written by the culler.
    STATE = "kubeballast.io/notebook-state"
    STOP_AT = "kubeballast.io/notebook-stop-at"
    WARNING = "kubeballast.io/notebook-warning"
    WARNED_AT = "kubeballast.io/notebook-warned-at"
    WARNING_ID = "kubeballast.io/notebook-warning-id"
    SERVER = "kubeballast.io/notebook-server"
    PROBLEM = "kubeballast.io/notebook-problem"
    STOP_REASON = "kubeballast.io/notebook-stop-reason"
    RESUMED_AT = "kubeballast.io/notebook-resumed-at"
    NOT_READY_SINCE = "kubeballast.io/notebook-not-ready-since"


class Ref(NamedTuple):
    # Empty where the platform has no namespaces.
    namespace: str
    name: str
    kind: str = "Notebook"

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class NotebookPod(msgspec.Struct, frozen=True, gc=False):
    name: str
    created: float
    started: float | None = None
    ready: bool = False
    # When `ready` took its present value.
    since: float = 0.0
    namespace: str = ""
    uid: str = ""
    requests: Amounts = {}
    # Whether the pod holds devices through ResourceClaims, which its requests do not show.
    has_claims: bool = False


class ServerAddress(msgspec.Struct, frozen=True, gc=False):
    """Where a notebook's server is, and what a request needs to be let in."""

    url: str
    # The kind of server that the platform expects. It only decides which request is tried first.
    hint: Server | None = None
    # False if servers share the host, and its root path is known to belong to another.
    owns_root: bool = True
    # Whether the server is behind a proxy that counts every request as activity.
    proxied: bool = False
    # The path segments directly below `url` that the proxy routes to other servers.
    shadowed: frozenset[str] = frozenset()
    # The Host header, if it is not the URL's host.
    host: str = ""
    # The server's owner can read this token, so it must open this server and nothing else.
    token: str = ""
    tls: SSLContext | None = None
    # The URL of a server that does not exist. The platform answers a request for it with a
    # redirect.
    vacant_url: str = ""
    # What to advise when a probe fails, in place of the advice for Kubeflow.
    fix: str = ""

    @property
    def headers(self) -> dict[str, str]:
        wanted = {"Host": self.host, "Authorization": self.token and f"token {self.token}"}
        return {name: value for name, value in wanted.items() if value}

    def __repr__(self) -> str:
        return f"ServerAddress({self.url!r})"


_NO_ADDRESS = NotebookProblem(ProblemCause.UNREACHABLE, "it has no address")


class Notebook(msgspec.Struct, frozen=True, gc=False):
    ref: Ref
    uid: str = ""
    version: str = ""
    # The notebook's clocks and its own idle limit, wherever the platform stores them.
    annotations: Mapping[str, str] = {}
    requests: Amounts = {}
    created: float | None = None
    started: float | None = None
    stopped: bool = False
    # When a watch saw the notebook start again. A periodic check would miss a quick stop and start.
    resumed: float | None = None

    owner: str = ""
    # The owner's groups. None if the platform has groups but does not reveal this owner's.
    groups: tuple[str, ...] | None = ()
    profile: str = ""
    namespace_annotations: Mapping[str, str] = {}

    pod: NotebookPod | None = None
    # The pod's namespace and name, which the platform may know before the pod is seen.
    pod_key: tuple[str, str] | None = None
    address: ServerAddress | NotebookProblem = _NO_ADDRESS
    # The last activity that the platform recorded. It is used for a server that reports none.
    reported: float | None = None
    # When the platform's own culler was last seen to work on this notebook.
    other_culler_seen: float | None = None

    @property
    def gpus(self) -> int:
        return sum(amount for name, amount in self.requests.items() if is_gpu(name))

    def time(self, key: Key) -> float | None:
        return parse_timestamp(self.annotations.get(key))


def culling_annotations(metadata: Metadata) -> dict[str, str]:
    """Only the annotations that culling uses. kubectl's annotation copies the whole object."""
    found = metadata.annotations or {}
    return {key: found[key] for key in Key if key in found}
