"""One test's share of the real cluster."""

import contextlib

from tests.support.cluster import Cluster
from tests.support.waiting import eventually
from webhook.kube.client import NotFound
from webhook.kube.resources import NAMESPACES


class RealCluster(Cluster):
    """As in the sandbox, but the nodes are given: see bring_up.ZONES. They share this machine's
    cores, and each claims them all.
    """

    def deploy(self, name="web", *, cpu="1m", memory="1Mi", **details):
        """Its pods request next to nothing, unless told."""
        return super().deploy(name, cpu=cpu, memory=memory, **details)

    def describe(self):
        """What to look at first when a test fails."""
        return self.kubectl("get", "pods", "--all-namespaces", "--output=wide") + self.kubectl(
            "events", "--all-namespaces", "--types=Warning"
        )

    def clean_up(self):
        """Remove all that a later test could see, but leave the nodes."""
        for resource, name in reversed(self._cluster_scoped):
            with contextlib.suppress(NotFound):
                self.client.delete(resource, name)
        for namespace in self._namespaces:
            self.client.delete(NAMESPACES, namespace)  # From here on it takes no new pod.
            eventually(lambda namespace=namespace: self._remove_pods(namespace), [])
