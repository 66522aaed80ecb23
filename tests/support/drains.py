"""Draining the sandbox's nodes, and pods that take as long to start as a test likes."""

import contextlib
import subprocess
import threading
import time

from tests.support.rebalancing import deploy
from tests.support.waiting import eventually
from webhook.api.objects import Metadata, Pod
from webhook.kube import evictions
from webhook.kube.errors import NotFound, Throttled
from webhook.kube.resources import PODS
from webhook.kube.watch import Watch
from webhook.sandbox import kubelet

SURGE = ("--surge-evictions", "--rebalance-after=0s")
# A single replica under each of these blocks a stock drain, or goes down.
BUDGETS = {
    "plain": None,
    "min-one": {"minAvailable": 1},
    "max-zero": {"maxUnavailable": 0},
    "min-all": {"minAvailable": "100%"},
}


def on_the_old_node(cluster, *names, replicas=1, **details):
    """Running Deployments on the node `old`, and an empty node `new`."""
    cluster.add_node("old", "a")
    apps = [deploy(cluster, name, replicas=replicas, spread=(), **details) for name in names]
    for app in apps:
        app.wait()
    cluster.add_node("new", "a")
    cluster.catch_up()
    return apps


@contextlib.contextmanager
def draining(sandbox, *arguments):
    """A real `kubectl drain` in the background. Its `communicate()` gives all that it printed."""
    flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--cache-dir={sandbox.directory / 'kubectl'}"]
    argv = [sandbox.bin / "kubectl", *flags, "drain", *arguments]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, env={"HOME": str(sandbox.directory)}, **output) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def slow_starts(sandbox, seconds):
    """Meanwhile, a pod becomes Ready this long after it is bound."""

    class SlowRun(kubelet._Run):
        def put(self, item):
            if item.metadata.deletion_timestamp or item.status.phase != "Pending":
                super().put(item)
                return
            due = bound.setdefault(item.metadata.uid, time.monotonic()) + seconds
            timer = threading.Timer(due - time.monotonic(), super().put, [item])
            timer.daemon = True
            timer.start()

    bound = {}
    sandbox.kubelet.stop()
    run = SlowRun(sandbox.client)
    try:
        yield
    finally:
        run.stop.set()
        sandbox.kubelet.start()


class Gaps:
    """Follows every event of some pods. `apps` are those that have lost their last Ready pod."""

    def __init__(self, cluster, labels=""):
        self.apps, self.ready, self._unlisted = set(), {}, set()
        self._stop = threading.Event()
        scope = {"namespace": cluster.namespace, "labels": labels}
        self._watch = Watch(cluster.client, PODS, Pod, self, **scope)

    def __enter__(self):
        threading.Thread(target=self._watch.run, args=(self._stop,), daemon=True).start()
        eventually(lambda: self._watch.listed)
        return self

    def __exit__(self, *_):
        self._stop.set()

    def serving(self):
        """How many apps have a Ready pod."""
        return len(set(self.ready.copy().values()))

    def put(self, pod):
        self._unlisted.discard(pod.metadata.uid)
        if pod.status.phase == "Running" and not pod.metadata.deletion_timestamp:
            self.ready[pod.metadata.uid] = pod.metadata.labels["app"]
        else:
            self.remove(pod.metadata)

    def remove(self, metadata):
        app = self.ready.pop(metadata.uid, None)
        if app and app not in self.ready.values():
            self.apps.add(app)

    def begin_list(self):
        self._unlisted = set(self.ready)

    def end_list(self):
        for uid in self._unlisted:
            self.remove(Metadata(uid=uid))


def evict(cluster, pod, **options):
    """Ask once. Returns the refusal, or None if the pod is on its way out."""
    metadata = pod["metadata"]
    try:
        evictions.evict(cluster.client, metadata["namespace"], metadata["name"], options or None)
    except Throttled as error:
        return str(error)
    except NotFound:
        pass
    return None


def wait_for_budgets(cluster):
    """Until each budget has counted all of its pods as healthy, and Ballast has seen that."""

    def counts():
        listed = cluster.kubectl("get", "pdb", "-o", "jsonpath=" + _COUNTS)
        return [line.split() for line in listed.splitlines()]

    eventually(lambda: all(len(each) == 2 and each[0] == each[1] != "0" for each in counts()))
    cluster.catch_up()


_COUNTS = '{range .items[*]}{.status.currentHealthy} {.status.expectedPods}{"\\n"}{end}'
