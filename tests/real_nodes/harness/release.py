"""The chart, as `helm` installs it."""

import json

from tests.real_nodes.harness import images, tools
from tests.support.helm import CHART
from tests.support.installs import CHECKOUT
from tests.support.waiting import eventually
from webhook.kube.resources import PODS
from webhook.sandbox import objects

# A rollout takes seconds; the rest is for a machine that is busy with other things.
PATIENCE = 300

_REPOSITORY, _, _TAG = images.BALLAST.partition(":")
VALUES = {
    "image": {"repository": _REPOSITORY, "tag": _TAG, "pullPolicy": "Never"},
    "placeholders": {"image": images.PAUSE},
    "scheduler": {"enabled": True},
    "culler": {
        "settings": {
            "ENABLE_CULLING": True,
            "CULL_IDLE_TIME": "16s",
            "WARNING_TIME": "8s",
            "IDLENESS_CHECK_PERIOD": "1s",
        }
    },
}


class Release:
    def __init__(self, control_plane, namespace):
        self.control_plane, self.namespace = control_plane, namespace
        self._client = control_plane.client
        # Those of the last install or upgrade, or None while it is not installed.
        self.flags = None

    def install(self, *flags, chart=CHART, once_applied=lambda: None):
        """Install or upgrade, with VALUES and then `flags`, and wait until it works."""
        self.flags = ("unfinished",)
        self.helm(
            *("upgrade", "--install", "ballast", chart, "--values=-"),
            *("--wait", f"--timeout={PATIENCE}s", *flags),
            stdin=json.dumps(VALUES),
        )
        once_applied()
        self.wait()
        self.flags = flags

    def uninstall(self):
        """Remove the release, and also what Helm keeps: the CRDs, the Secret and the Leases."""
        self.helm("uninstall", "ballast", "--ignore-not-found")
        eventually(self.pods, [], timeout=PATIENCE)
        self.kubectl("delete", "--ignore-not-found", f"--filename={CHECKOUT}/manifests/crds")
        self.kubectl("delete", "secrets,leases", "--all")
        self.flags = None

    def wait(self):
        """Until every pod is Ready, none is left from before, and Ballast pins."""
        self.kubectl("rollout", "status", "deployment", f"--timeout={PATIENCE}s")
        eventually(lambda: [pod for pod in self.pods() if _is_leaving(pod)], [], timeout=PATIENCE)
        eventually(self._pins, timeout=PATIENCE)

    def pods(self, name="ballast"):
        return self._client.list(PODS, self.namespace, labels=f"app.kubernetes.io/name={name}")

    def run_in(self, pod, container, *argv):
        return self.kubectl("exec", pod["metadata"]["name"], "-c", container, "--", *argv)

    def logs(self):
        """The last lines of every container."""
        return self.kubectl(
            *("logs", "--selector=app.kubernetes.io/name", "--all-containers", "--prefix"),
            *("--tail=25", "--ignore-errors"),
        )

    def kubectl(self, *arguments, stdin=None):
        return self.control_plane.kubectl(f"--namespace={self.namespace}", *arguments, stdin=stdin)

    def helm(self, *arguments, stdin=""):
        flags = (f"--kubeconfig={self.control_plane.kubeconfig}", f"--namespace={self.namespace}")
        env = {"HOME": str(self.control_plane.directory)}
        return tools.run(tools.helm(), *flags, *arguments, input=stdin, env=env)

    def _pins(self):
        pod = objects.pod("default", "probe", cpu="1m", spread=objects.spread_by(objects.ZONE))
        return "nodeSelector" in self._client.create(PODS, pod, dry_run=True)["spec"]


def _is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]
