"""Scene three: `kubectl drain` meets single replicas, without Ballast and with it."""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from webhook.api import annotations
from webhook.api.errors import BallastError
from webhook.api.objects import Metadata, Pod
from webhook.cli.output import print_table
from webhook.kube.resources import BUDGETS, DEPLOYMENTS, NAMESPACES, NODES, PODS
from webhook.kube.watch import Watch
from webhook.sandbox import launcher, objects
from webhook.sandbox.control_plane import Sandbox

FLAGS = ("--surge-evictions",)

_NAMESPACES = {"stock": "drain-stock", "Ballast": "drain"}
_BUDGETS = {"api": "none", "queue": "maxUnavailable: 0"}
_POOL = {"pool": "drained"}
_SPARE = "spare"


def show(sandbox: Sandbox, ballast: launcher.Replica) -> None:
    for side, namespace in _NAMESPACES.items():
        opt_out = {annotations.SURGE_EVICTIONS: "false"} if side == "stock" else {}
        _deploy(sandbox, namespace, opt_out)
    sandbox.add_node(_SPARE, labels=_POOL)
    with launcher.evictions_sent_to(ballast), _watching(sandbox) as ready:
        ballast.catch_up()
        with ThreadPoolExecutor() as pool:
            # Under stock nothing changes after kubectl's first attempt.
            stock = pool.submit(_drain, sandbox, _NAMESPACES["stock"], "3s")
            _drain(sandbox, _NAMESPACES["Ballast"], "60s")
            stock.result()
        sandbox.scheduler.wait_until(ready.is_whole, "start the replacements")
        rows = [
            (side, app, budget, ready.fewest[namespace, app], _fate(sandbox, namespace, app))
            for side, namespace in _NAMESPACES.items()
            for app, budget in _BUDGETS.items()
        ]

    print("\n3. Single replicas through `kubectl drain`. Ballast starts the new pod first\n")
    print_table(("cluster", "deployment", "budget", "fewest ready", "outcome"), rows)
    for namespace in _NAMESPACES.values():
        for app in _BUDGETS:
            sandbox.client.delete(DEPLOYMENTS, app, namespace)
        sandbox.client.delete(NAMESPACES, namespace)
    for node in (*_NAMESPACES.values(), _SPARE):
        sandbox.client.delete(NODES, node)


def _deploy(sandbox: Sandbox, namespace: str, labels: dict[str, str]) -> None:
    """Deploy on a node that is named after the namespace, and then cordon that node."""
    sandbox.add_namespace(namespace, labels)
    sandbox.add_node(namespace, labels=_POOL)
    for app in _BUDGETS:
        manifest = objects.deployment(namespace, app, 1, nodeSelector=_POOL)
        sandbox.client.create(DEPLOYMENTS, manifest)
    spec = {"selector": {"matchLabels": {"app": "queue"}}, "maxUnavailable": 0}
    sandbox.client.create(
        BUDGETS, {"metadata": {"name": "queue", "namespace": namespace}, "spec": spec}
    )

    def is_running() -> bool:
        pods = sandbox.client.list(PODS, namespace, into=Pod, fields="status.phase=Running")
        counted = sandbox.client.get(BUDGETS, "queue", namespace)["status"]["currentHealthy"]
        return len(pods) == len(_BUDGETS) and bool(counted)

    sandbox.scheduler.wait_until(is_running, f"start the pods of {namespace}")
    sandbox.kubectl("cordon", namespace)


def _drain(sandbox: Sandbox, node: str, timeout: str) -> None:
    try:
        sandbox.kubectl("drain", node, f"--timeout={timeout}")
    except BallastError as error:
        if "timeout" not in str(error) and "deadline" not in str(error):
            raise


def _fate(sandbox: Sandbox, namespace: str, app: str) -> str:
    pods = sandbox.client.list(PODS, namespace, into=Pod, labels=f"app={app}")
    has_stayed = any(
        p.spec.node_name == namespace and not p.metadata.deletion_timestamp for p in pods
    )
    return "blocks the drain" if has_stayed else "moved"


class _ReadyPods:
    """Follows every event, so that no moment with too few pods goes unseen."""

    def __init__(self) -> None:
        self._ready: dict[str, tuple[str, str]] = {}  # Each pod's namespace and app, by uid.
        self.fewest: dict[tuple[str, str], int] = {}

    def is_whole(self) -> bool:
        return len(set(self._ready.copy().values())) == len(_NAMESPACES) * len(_BUDGETS)

    def put(self, pod: Pod) -> None:
        metadata = pod.metadata
        if pod.status.phase != "Running" or metadata.deletion_timestamp:
            self.remove(metadata)
        else:
            key = self._ready[metadata.uid] = metadata.namespace, (metadata.labels or {})["app"]
            self.fewest.setdefault(key, 1)

    def remove(self, metadata: Metadata) -> None:
        if key := self._ready.pop(metadata.uid, None):
            self.fewest[key] = min(self.fewest[key], Counter(self._ready.values())[key])

    def begin_list(self) -> None:
        """A listed pod is treated like a watched one."""

    end_list = begin_list


@contextmanager
def _watching(sandbox: Sandbox) -> Iterator[_ReadyPods]:
    ready, stop = _ReadyPods(), threading.Event()
    watch = Watch(sandbox.client, PODS, Pod, ready, labels=f"app in ({','.join(_BUDGETS)})")
    threading.Thread(target=watch.run, args=(stop,), daemon=True).start()
    try:
        sandbox.api_server.wait_until(ready.is_whole, "list the pods")
        yield ready
    finally:
        stop.set()
