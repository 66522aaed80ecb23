"""A real etcd, API server, controller manager and scheduler, on loopback, with RBAC on."""

import contextlib
import json
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from webhook.api.errors import BallastError
from webhook.kube.client import connect
from webhook.kube.resources import NAMESPACES, NODES, SERVICE_ACCOUNTS
from webhook.sandbox import loopback, objects, programs
from webhook.sandbox.credentials import ADMIN, SCHEDULER, Credentials
from webhook.sandbox.kubelet import Kubelet
from webhook.sandbox.processes import Process, Processes, free_port

# The node lifecycle controller is left out because it would taint nodes that send no heartbeat,
# and the rest because nothing here needs them.
_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,ephemeral-volume,"
    "garbagecollector,job,namespace,persistentvolume-binder,podgc,pv-protection,pvc-protection,"
    "replicaset,replicationcontroller,resourcequota,serviceaccount,statefulset,"
    "resource-claim-controller"
)
# The clients' default of 20 to 50 requests a second would turn every burst into a trickle.
_QPS = 2000
# The shortcuts that make tests quick. Garbage collection is much of a control plane's CPU time.
_SHORTCUT_ENV = {"GOGC": "200"}
_SHORTCUT_FLAGS = {
    "etcd": ("--unsafe-no-fsync",),
    "kube-apiserver": ("--enable-priority-and-fairness=false",),
}


class Sandbox:
    """A control plane. Use it as a context manager, so that nothing outlives the block.

    Nothing outlives the calling process either.
    """

    def __init__(
        self,
        progress: programs.Progress = programs.silent,
        api_server_flags: Sequence[str] = (),
        shortcuts: bool = True,
        rate_limited: bool = False,
        feature_gates: Sequence[str] = (),
    ) -> None:
        """`rate_limited` leaves the scheduler and the controller manager their default limits."""
        self._shortcuts, self._rate_limited = shortcuts, rate_limited
        self._progress = progress
        self._gates = [f"--feature-gates={gate}=true" for gate in feature_gates]
        self._api_server_flags = api_server_flags
        self._cleanup = contextlib.ExitStack()
        self._scheduler_config: Mapping[str, Any] | None = None
        self.port, self._etcd_port = free_port(), free_port()

    def __enter__(self) -> Self:
        self.bin = programs.control_plane(self._progress)
        with contextlib.ExitStack() as cleanup:
            self.processes = cleanup.enter_context(Processes())
            self.directory = self.processes.directory
            self._credentials = Credentials(self.directory)
            self._tls = ssl.create_default_context(cafile=self._credentials.ca)
            self.admin_token = self._credentials.tokens[ADMIN]
            self.kubeconfig = self._kubeconfig("admin", self.admin_token)
            self._progress("Starting etcd and kube-apiserver")
            self._start_etcd()
            self.start_api_server()
            self._progress("Starting kube-controller-manager and kube-scheduler")
            self._start_controller_manager()
            self.scheduler = self.start_scheduler({})
            self.client = connect(self.kubeconfig)
            self.kubelet = Kubelet(connect(self.kubeconfig))
            self.kubelet.start()
            cleanup.callback(self.kubelet.stop)
            self.controller_manager.wait_until(lambda: self._has_service_account("default"))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        """Run kubectl as the administrator and return what it prints."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory / 'kubectl'}"]
        done = subprocess.run(
            [self.bin / "kubectl", *flags, *arguments],
            input=stdin or "",
            capture_output=True,
            text=True,
            env={"HOME": str(self.directory)},
        )
        if done.returncode:
            raise BallastError(f"kubectl {arguments[0]} failed: {' '.join(done.stderr.split())}")
        return done.stdout

    def add_node(self, name: str, zone: str | None = None, **details: Any) -> None:
        """Register a Ready node; `details` are those of `objects.node`."""
        self.client.create(NODES, objects.node(name, zone, **details))

    def add_namespace(self, name: str, labels: Mapping[str, str] | None = None) -> None:
        """Create a namespace and wait until it takes pods."""
        self.client.create(NAMESPACES, {"metadata": {"name": name, "labels": dict(labels or {})}})
        self.controller_manager.wait_until(lambda: self._has_service_account(name), "prepare it")

    def kubeconfig_for(self, namespace: str, service_account: str) -> Path:
        """A kubeconfig that has a ServiceAccount's rights and no more."""
        request = {"spec": {"expirationSeconds": 30 * 24 * 3600}}
        account = SERVICE_ACCOUNTS.path(namespace, service_account)
        granted = json.loads(self.client.request("POST", f"{account}/token", body=request))
        return self._kubeconfig(f"{namespace}.{service_account}", granted["status"]["token"])

    def restart_api_server(self) -> None:
        """Kill the API server and start it again on the same port, with the same data."""
        self.api_server.kill()
        self.start_api_server()

    def start_api_server(self) -> None:
        credentials = self._credentials
        self.api_server = self._start(
            "kube-apiserver",
            *self._serving_flags(self.port),
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            f"--token-auth-file={credentials.token_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={credentials.certificate}",
            f"--service-account-signing-key-file={credentials.key}",
            # With no node lifecycle controller, nothing would lift the taint that this adds.
            "--disable-admission-plugins=TaintNodesByCondition",
            *self._api_server_flags,
        )
        self.api_server.wait_until(lambda: loopback.answers(self.port, "/readyz", self._tls))

    def configure_scheduler(self, config: Mapping[str, Any] | None = None) -> None:
        """Run the scheduler with a KubeSchedulerConfiguration, or as stock with none."""
        if (config or None) != self._scheduler_config or not self.scheduler.running:
            self._scheduler_config = config or None
            self.restart_scheduler()

    def restart_scheduler(self) -> None:
        self.scheduler.kill()
        self.scheduler = self.start_scheduler(self._scheduler_config or {})

    def start_scheduler(self, config: Mapping[str, Any], kubeconfig: Path | None = None) -> Process:
        """Start one more scheduler, by default with the rights of the cluster's own."""
        kubeconfig = kubeconfig or self._kubeconfig(
            "scheduler", self._credentials.tokens[SCHEDULER]
        )
        port = free_port()
        path = self.directory / f"scheduler-{port}.json"
        limits = {} if self._rate_limited else {"qps": _QPS, "burst": _QPS}
        complete = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **config,
            "clientConnection": limits | {"kubeconfig": str(kubeconfig)},
        }
        path.write_text(json.dumps(complete))
        scheduler = self._start("kube-scheduler", f"--config={path}", *self._serving_flags(port))
        scheduler.wait_until(lambda: loopback.answers(port, "/readyz", self._tls))
        return scheduler

    def _start_etcd(self) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, free_port()))
        self.etcd = self._start(
            "etcd",
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        self.etcd.wait_until(lambda: loopback.answers(self._etcd_port, "/health"))

    def _start_controller_manager(self) -> None:
        limits = (
            () if self._rate_limited else (f"--kube-api-qps={_QPS}", f"--kube-api-burst={_QPS}")
        )
        self.controller_manager = self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={_CONTROLLERS}",
            *limits,
            "--leader-elect=false",
            "--pvclaimbinder-sync-period=1s",  # How long a claim may wait for its volume.
            "--secure-port=0",
            f"--flex-volume-plugin-dir={self.directory / 'flex'}",
        )

    def _start(self, program: str, *flags: str) -> Process:
        gates = () if program == "etcd" else self._gates
        argv: list[str | Path] = [self.bin / program, *flags, *gates]
        if not self._shortcuts:
            return self.processes.start(program, argv)
        return self.processes.start(
            program, [*argv, *_SHORTCUT_FLAGS.get(program, ())], _SHORTCUT_ENV
        )

    def _serving_flags(self, port: int) -> list[str]:
        return [
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self._credentials.certificate}",
            f"--tls-private-key-file={self._credentials.key}",
        ]

    def _kubeconfig(self, name: str, token: str) -> Path:
        path = self.directory / f"{name}.kubeconfig"
        return self._credentials.write_kubeconfig(path, self.port, token)

    def _has_service_account(self, namespace: str) -> bool:
        return bool(self.client.list(SERVICE_ACCOUNTS, namespace))
