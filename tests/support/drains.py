"""Draining the sandbox's nodes, and pods that take as long to start as a test likes."""

import contextlib
import subprocess

from tests.support.rebalancing import deploy
from tests.support.waiting import eventually
from webhook.kube import evictions
from webhook.kube.errors import NotFound, Throttled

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
