"""`ballast dashboard` as a user starts it, and readers with fewer rights than an administrator."""

import json
from urllib.parse import urlencode

from tests.support.waiting import eventually
from webhook.kube.client import Forbidden, connect
from webhook.kube.resources import NODES
from webhook.sandbox import launcher, loopback
from webhook.sandbox.processes import free_port

RBAC = "rbac.authorization.k8s.io"


class Dashboard:
    def __init__(self, sandbox, kubeconfig=None, *flags):
        self._prepare(sandbox.processes, f"--kubeconfig={kubeconfig or sandbox.kubeconfig}", *flags)

    def _prepare(self, processes, *flags):
        self.port, self._processes, self._flags = free_port(), processes, flags
        self.url = f"http://127.0.0.1:{self.port}/"

    def __enter__(self):
        argv = [*launcher.COMMAND, "dashboard", f"--listen=127.0.0.1:{self.port}", *self._flags]
        self.process = self._processes.start("dashboard", argv)
        self.process.wait_until(lambda: loopback.answers(self.port, "/"))
        return self

    def __exit__(self, *exception):
        self.process.kill()
        assert "Traceback" not in self.process.output(), self.process.output()

    def get(self, route, **query):
        status, body = loopback.get(self.port, f"/api/{route}?{urlencode(query)}")
        assert status == 200, body
        return json.loads(body)

    def view(self, **query):
        return eventually(lambda: self.get("overview", **query)["view"])


class SnapshotDashboard(Dashboard):
    """It reads a file, and so needs no control plane."""

    def __init__(self, processes, path):
        self._prepare(processes, f"--snapshot={path}")


def reader(cluster, resources=("nodes", "pods"), verbs=("list", "watch")):
    """A kubeconfig with these rights and no others."""
    name = f"reader-{cluster.namespace}"
    known = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    rule = {"apiGroups": [""], "resources": list(resources), "verbs": list(verbs)}
    cluster.create(known | {"apiVersion": "v1", "kind": "ServiceAccount"})
    cluster.create(known | {"kind": "ClusterRole", "rules": [rule]})
    cluster.create(
        known
        | {
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
        }
    )
    kubeconfig = cluster.sandbox.kubeconfig_for(cluster.namespace, name)
    eventually(lambda: _lists_nodes(connect(kubeconfig)))
    return kubeconfig


def _lists_nodes(client):
    try:
        client.list(NODES)
    except Forbidden:
        return False
    return True
