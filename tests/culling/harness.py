"""The real `ballast cull`, with the shipped rights, between a real cluster and loopback servers."""

import json
import os
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import eventually
from webhook.culling.notebook import Key
from webhook.culling.settings import VARIABLES
from webhook.sandbox import loopback
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.notebooks import NOTEBOOKS, notebook
from webhook.sandbox.processes import free_port

# Empty means unset, so no variable of the developer's shell reaches the culler.
UNSET = {name: "" for v in VARIABLES for name in (v.name, v.old_name) if name}
DEFAULTS = UNSET | {"ENABLE_CULLING": "true", "IDLENESS_CHECK_PERIOD": "200ms"}


class Daemon:
    def __init__(self, sandbox, argv, env):
        self.port = free_port()
        argv = [*argv, f"--ops-listen=127.0.0.1:{self.port}"]
        self.process = sandbox.processes.start("culler", argv, env)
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
        return subprocess.run(
            self._argv("--once", *flags),
            env=os.environ | DEFAULTS | env,
            capture_output=True,
            text=True,
        )

    def once(self, *flags, **env):
        """One pass that must succeed, and its rows by name."""
        done = self.run("-o", "json", *flags, **env)
        assert done.returncode == 0, done.stderr
        return {row["name"]: row for row in json.loads(done.stdout)["notebooks"]}

    def start(self, *flags, **env):
        self.daemons.append(Daemon(self.cluster.sandbox, self._argv(*flags), DEFAULTS | env))
        return self.daemons[-1]

    def _argv(self, *flags):
        where = [f"--kubeconfig={self.kubeconfig}", f"--notebook-url={self.gateway.template}"]
        return [*COMMAND, "cull", *where, *flags]
