"""The real `ballast cull`, with the shipped rights, between a real cluster and loopback servers."""

import json
import time

from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.culling.notebook import Key
from webhook.culling.variables import VARIABLES
from webhook.kube.resources import STATEFUL_SETS
from webhook.sandbox import loopback
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.notebooks import NOTEBOOKS, notebook
from webhook.sandbox.processes import free_port

# Empty means unset, so no variable of the developer's shell reaches the culler.
UNSET = {name: "" for v in VARIABLES for name in (v.name, v.old_name) if name}
# Most tests are about the verdict, and would only wait through the warning.
DEFAULTS = UNSET | {"ENABLE_CULLING": "true", "IDLENESS_CHECK_PERIOD": "200ms", "WARNING_TIME": "0"}


def cull_once(*flags, **env):
    return run_ballast("cull", "--once", *flags, timeout=280, **DEFAULTS | env)


def rows_of(done):
    """Of a pass with `-o json` that must have succeeded, by name."""
    assert done.returncode == 0, done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)["notebooks"]}


def verdicts(rows):
    return {name: row["verdict"] for name, row in rows.items()}


def outlast(seconds, since):
    """Idleness is the passing of time, so here time is the condition."""
    eventually(lambda: time.time() > since + seconds)


class Daemon:
    def __init__(self, processes, argv, env):
        self.port = free_port()
        argv = [*argv, f"--ops-listen=127.0.0.1:{self.port}"]
        self.process = processes.start("culler", argv, env)
        self.process.wait_until(lambda: self.ready)

    @property
    def ready(self):
        return loopback.answers(self.port, "/readyz") and loopback.answers(self.port, "/healthz")

    def metric(self, metric, /, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(
                loopback.get(self.port, "/metrics")[1].decode()
            )
            for sample in family.samples
            if sample.name == metric and labels.items() <= sample.labels.items()
        )

    def probes(self, count):
        """Wait for that many more probes. A notebook's next one follows its last one's write."""
        wanted = self.metric("ballast_notebook_probes_total") + count
        eventually(lambda: self.metric("ballast_notebook_probes_total") >= wanted)


class Kubeflow:
    def __init__(self, cluster, gateway, kubeconfig):
        self.cluster, self.gateway, self.kubeconfig = cluster, gateway, kubeconfig
        self.namespace = cluster.namespace
        self.daemons = []

    def add(self, name, server, namespace=None, **details):
        namespace = namespace or self.namespace
        self.gateway.route(namespace, name, server)
        self.cluster.client.create(NOTEBOOKS, notebook(namespace, name, **details))
        return server

    def annotate(self, name, annotations):
        patch = {"metadata": {"annotations": annotations}}
        self.cluster.client.patch(NOTEBOOKS, name, patch, self.namespace)

    def get(self, name):
        return self.cluster.client.get(NOTEBOOKS, name, self.namespace)

    def annotations(self, name):
        return self.get(name)["metadata"].get("annotations", {})

    def version(self, name):
        return self.get(name)["metadata"]["resourceVersion"]

    def stopped(self):
        notebooks = (each["metadata"] for each in self.cluster.client.list(NOTEBOOKS))
        return {each["name"] for each in notebooks if Key.STOPPED in each.get("annotations", {})}

    def events(self, name):
        return sorted(event["reason"] for event in self.cluster.events(name))

    def run(self, *flags, **env):
        return cull_once(*self._where(), *flags, **env)

    def once(self, *flags, **env):
        return rows_of(self.run("-o", "json", *flags, **env))

    def start(self, *flags, **env):
        argv = [*COMMAND, "cull", *self._where(), *flags]
        self.daemons.append(Daemon(self.cluster.sandbox.processes, argv, DEFAULTS | env))
        return self.daemons[-1]

    def add_pod(self, name, label, stateful_set, owner=None):
        """A pod of a StatefulSet, which belongs to `owner`. The real controller makes the pod."""
        metadata = {"namespace": self.namespace, "name": stateful_set}
        if owner:
            metadata["ownerReferences"] = [reference_to(owner)]
        template = {
            "metadata": {"labels": {label: name, "statefulset": stateful_set}},
            "spec": {"containers": [{"name": "main", "image": "jupyter"}]},
        }
        spec = {"selector": {"matchLabels": {"statefulset": stateful_set}}, "template": template}
        self.cluster.client.create(STATEFUL_SETS, {"metadata": metadata, "spec": spec})
        eventually(lambda: self.cluster.pods(f"statefulset={stateful_set}"))

    def _where(self):
        return [f"--kubeconfig={self.kubeconfig}", f"--notebook-url={self.gateway.template}"]


def reference_to(owner):
    names = {key: owner["metadata"][key] for key in ("name", "uid")}
    return names | {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
