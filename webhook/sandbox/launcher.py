"""Runs the real `ballast serve` against a sandbox, wired as the shipped manifests wire it."""

import base64
import contextlib
import hashlib
import http.client
import json
import socket
import ssl
import sys
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from webhook.api.errors import BallastError
from webhook.api.names import Names
from webhook.api.objects import Object
from webhook.api.probe import PROBE_ANNOTATION
from webhook.kube import resources
from webhook.kube.client import NotFound
from webhook.kube.evictions import answers_eviction_probe
from webhook.kube.secrets import StoredSecret
from webhook.sandbox import loopback, objects, shipped
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.objects import Manifest
from webhook.sandbox.processes import Process, free_port
from webhook.tls.authority import write_private
from webhook.tls.credentials import SCHEDULER_CERTIFICATE, SCHEDULER_KEY, TOKEN

COMMAND = (sys.executable, "-m", "webhook")

_WATCHED = (
    resources.NODES,
    resources.PODS,
    resources.NAMESPACES,
    resources.QUOTAS,
    resources.BUDGETS,
    resources.SERVICES,
    resources.CLAIMS,
    resources.VOLUMES,
    resources.STORAGE_CLASSES,
    resources.CSI_NODES,
    resources.RESOURCE_SLICES,
    resources.DEVICE_CLASSES,
    resources.RESOURCE_CLAIMS,
    resources.CLAIM_TEMPLATES,
    resources.SPREAD_POLICIES,
    resources.TEAM_POLICIES,
    resources.CAPACITY_POLICIES,
)
# Longer than a watch's back-off, and than its wait between two checks for a new CRD.
_CATCH_UP_SECONDS = 10.0


class Replica:
    """One `ballast serve` with the shipped ServiceAccount's rights. It can be started again."""

    def __init__(self, sandbox: Sandbox, port: int | None = None) -> None:
        self.sandbox = sandbox
        self.port = port or free_port()
        self.ops_port = free_port()
        self.kubeconfig = sandbox.kubeconfig_for(shipped.NAMESPACE, shipped.NAME)
        self.flags: tuple[str, ...] = ()
        self._process: Process | None = None

    @property
    def process(self) -> Process:
        assert self._process, "not started yet"
        return self._process

    @property
    def running(self) -> bool:
        return bool(self._process and self._process.running)

    @property
    def ready(self) -> bool:
        return loopback.answers(self.ops_port, "/readyz")

    def start(self, *flags: str, env: Mapping[str, str] | None = None, wait: bool = True) -> None:
        """Start the replica, in place of any earlier process, and wait until it is ready."""
        self.kill()
        self.flags = flags
        argv = [
            *COMMAND,
            "serve",
            f"--kubeconfig={self.kubeconfig}",
            f"--listen=127.0.0.1:{self.port}",
            f"--ops-listen=127.0.0.1:{self.ops_port}",
            *flags,
        ]
        self._process = self.sandbox.processes.start("ballast", argv, env)
        if wait:
            self._process.wait_until(lambda: self.ready, "become ready")

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def ca_file(self) -> Path:
        """The CA that the webhook configuration trusts now, in a file named for its content."""
        return self._file_with(self._bundles()[0])

    def scheduler_config(self, port: int | None = None, folder: str = "scheduler") -> Manifest:
        """A shipped configuration that calls this replica, or a balancer on `port`."""
        files = {"caFile": self.ca_file()}
        for field, key in (("certFile", SCHEDULER_CERTIFICATE), ("keyFile", SCHEDULER_KEY)):
            files[field] = self._file_with(self._credentials()[key])
        return shipped.scheduler_config(
            port or self.port, {k: str(v) for k, v in files.items()}, folder
        )

    def headers(self) -> dict[str, str]:
        """Headers with Ballast's own token, as a follower sends it, and a token for the report."""
        return {
            "Content-Type": "application/json",
            "Ballast-Token": self._credentials().get(TOKEN, b"").decode(),
            "Authorization": f"Bearer {self.sandbox.admin_token}",
        }

    def connection(self, timeout: float = 30) -> http.client.HTTPConnection:
        """A TLS connection that verifies what the API server verifies."""
        tls = ssl.create_default_context(cafile=self.ca_file())
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)
        plain = socket.create_connection(("127.0.0.1", self.port), timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sock = tls.wrap_socket(plain, server_hostname=shipped.SERVICE_HOST)
        return connection

    def request(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        connection = self.connection()
        try:
            connection.request(method, path, body, self.headers())
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def post(self, path: str, body: object) -> Any:
        """Send JSON, and decode an answer that must be 200."""
        return _decoded(path, *self.request("POST", path, json.dumps(body).encode()))

    def get(self, path: str) -> Any:
        return _decoded(path, *self.request("GET", path))

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have this name and at least these labels."""
        return sum(s.value for s in self._samples(name) if labels.items() <= s.labels.items())

    def catch_up(self) -> None:
        """Wait until the replica has seen every existing object, unless it is down or cut off."""
        newest = {resource.plural: self._newest_version(resource) for resource in _WATCHED}
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        with contextlib.suppress(OSError, http.client.HTTPException):
            while time.monotonic() < deadline and any(
                sample.value < newest.get(sample.labels["resource"], 0)
                for sample in self._samples("ballast_watch_resource_version")
            ):
                time.sleep(0.02)

    def has_published_its_ca(self) -> bool:
        return all(self._bundles())

    def _credentials(self) -> dict[str, bytes]:
        return StoredSecret(self.sandbox.client, shipped.NAMESPACE, Names().callers).data

    def _file_with(self, content: bytes) -> Path:
        path = self.sandbox.directory / f"{hashlib.sha256(content).hexdigest()[:12]}.pem"
        if not path.exists():
            write_private(path, content)
        return path

    def _samples(self, name: str) -> list[Sample]:
        lines = loopback.get(self.ops_port, "/metrics")[1].decode().splitlines()
        text = "\n".join(line for line in lines if line.startswith((f"{name}{{", f"{name} ")))
        return [each for family in text_string_to_metric_families(text) for each in family.samples]

    def _newest_version(self, resource: resources.Resource) -> int:
        try:
            items = self.sandbox.client.list(resource, into=Object)
        except NotFound:
            return 0
        return max((int(item.metadata.resource_version) for item in items), default=0)

    def _bundles(self) -> list[bytes]:
        return [
            base64.b64decode(webhook["clientConfig"].get("caBundle", ""))
            for resource in (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)
            for webhook in self.sandbox.client.get(resource, shipped.NAME)["webhooks"]
        ]


def install(sandbox: Sandbox) -> Replica:
    """Install the shipped manifests, and return the replica that they call, not yet started."""
    port = free_port()
    shipped.install(sandbox, port)
    return Replica(sandbox, port)


def wait_until_called(replica: Replica) -> None:
    replica.process.wait_until(replica.has_published_its_ca, "publish its CA")
    replica.process.wait_until(lambda: _is_called(replica), "get a call from the API server")


def connect(replica: Replica) -> None:
    """Return once the API server and the scheduler both call a started replica."""
    wait_until_called(replica)
    replica.sandbox.configure_scheduler(replica.scheduler_config())


@contextlib.contextmanager
def evictions_sent_to(replica: Replica) -> Iterator[None]:
    """Have the API server ask a replica, started with --surge-evictions, about each eviction."""
    sandbox = replica.sandbox
    shipped.install_validating_webhooks(sandbox, replica.port, "overlays/surge-evictions")
    try:
        if replica.running:
            wait_until_evictions_are_held(replica)
        yield
    finally:
        shipped.install_validating_webhooks(sandbox, replica.port)


def wait_until_evictions_are_held(replica: Replica) -> None:
    is_answered = partial(answers_eviction_probe, replica.sandbox.client, "default")
    replica.process.wait_until(is_answered, "get an eviction from the API server")


def _is_called(replica: Replica) -> bool:
    """Whether the API server calls the replica yet.

    The API server learns of a new CA bundle by watch, and until then it silently fails open.
    """
    calls = partial(replica.metric, "ballast_request_duration_seconds_count", route="/mutate")
    before = calls()
    pod = objects.pod("default", "probe", annotations={PROBE_ANNOTATION: "true"})
    replica.sandbox.client.create(resources.PODS, pod, dry_run=True)
    return calls() > before


def _decoded(path: str, status: int, body: bytes) -> Any:
    if status != http.client.OK:
        raise BallastError(f"{path} answered {status}: {body[:200].decode(errors='replace')}")
    return json.loads(body)
