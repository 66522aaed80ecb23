"""Kubeflow, as far as a culler can tell: the Notebook kind, and a gateway to the servers.

There is no notebook controller, so a Notebook makes no pod and stopping it ends no process.
"""

import contextlib
import select
import socket
import threading
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

from webhook.kube.client import ApiError, Client
from webhook.kube.resources import DEFINITIONS, Resource
from webhook.sandbox.control_plane import Sandbox

NOTEBOOKS = Resource("kubeflow.org/v1", "Notebook", "notebooks", True)

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def install_crd(sandbox: Sandbox, resource: Resource = NOTEBOOKS) -> None:
    """Serve a kind that accepts any content, and wait until it is served."""
    group, version = resource.api_version.split("/")
    crd = {
        "metadata": {
            "name": f"{resource.plural}.{group}",
            # The API server requires this of groups under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a sandbox only"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": _ANYTHING},
                }
            ],
        },
    }
    sandbox.client.apply(DEFINITIONS, crd)
    sandbox.controller_manager.wait_until(
        lambda: _is_served(sandbox.client, resource), f"see the {resource.kind} CRD"
    )


def _is_served(client: Client, resource: Resource) -> bool:
    try:
        client.request("GET", f"/apis/{resource.api_version}")
        client.list(resource)
    except ApiError:
        return False
    return True


def notebook(
    namespace: str, name: str, *, gpus: int = 0, annotations: Mapping[str, str] | None = None
) -> dict[str, Any]:
    resources = {
        "requests": {"cpu": "2", "memory": "8Gi"},
        "limits": {"nvidia.com/gpu": str(gpus)} if gpus else {},
    }
    container = {"name": name, "image": "jupyter", "resources": resources}
    return {
        "apiVersion": NOTEBOOKS.api_version,
        "kind": NOTEBOOKS.kind,
        "metadata": {"namespace": namespace, "name": name, "annotations": dict(annotations or {})},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }


class Tunnel(NamedTuple):
    """Where on loopback a websocket is passed on to."""

    port: int
    path: str


class Response(NamedTuple):
    status: int
    body: bytes = b""
    location: str = ""
    tunnel: Tunnel | None = None


# Answers a GET of a path, with its query, below a notebook's prefix. None drops the connection.
Backend = Callable[[str], Response | None]


class Gateway(ThreadingHTTPServer):
    """One loopback port for all servers, as one --notebook-url cannot name a port for each."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _GatewayHandler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.template = self.origin + "/notebook/{namespace}/{name}"
        self.backends: dict[str, Backend] = {}

    def route(self, namespace: str, name: str, backend: Backend) -> None:
        self.backends[f"/notebook/{namespace}/{name}"] = backend

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _GatewayHandler(BaseHTTPRequestHandler):
    server: Gateway

    def do_GET(self) -> None:
        prefix = "/".join(self.path.split("/")[:4])
        backend = self.server.backends.get(prefix, lambda _: Response(404))
        with contextlib.suppress(OSError):  # The server is down, or the caller has given up.
            response = backend(self.path.removeprefix(prefix))
            if response and response.tunnel:
                self._relay(response.tunnel)
            elif response:
                self.send_response(response.status)
                self.send_header("Content-Length", str(len(response.body)))
                if response.location:
                    self.send_header("Location", response.location)
                self.end_headers()
                self.wfile.write(response.body)

    def _relay(self, tunnel: Tunnel) -> None:
        with socket.create_connection(("127.0.0.1", tunnel.port)) as server:
            headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
            server.sendall(f"GET {tunnel.path} HTTP/1.1\r\n{headers}\r\n".encode())
            other_end = {self.connection: server, server: self.connection}
            while True:
                for end in select.select(list(other_end), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other_end[end].sendall(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Do not log requests."""
