"""Finds KubeSpawner's pod for each server, for its GPUs, its usage and its namespace's limits."""

from collections.abc import Iterable

from msgspec.structs import replace

from webhook.api.errors import BallastError
from webhook.api.objects import Metadata
from webhook.culling.changes import Notice
from webhook.culling.notebook import Key, Notebook
from webhook.culling.targets.jupyterhub.api import HubServer
from webhook.culling.targets.pods import PodObject, labelled_pod
from webhook.culling.targets.tables import GroupedTable, ObjectKey, WatchGroup
from webhook.kube.client import Client
from webhook.kube.events import EventRecorder
from webhook.kube.resources import PODS
from webhook.runtime.supervisor import Supervisor

# The labels with these keys hold escaped names. The annotations with these keys hold the real ones.
POD_LABEL = _USER = "hub.jupyter.org/username"
_SERVER = "hub.jupyter.org/servername"
_COMPONENT = ("app.kubernetes.io/component", "component")
# A server's pod is created when the server starts. This margin allows for slow hooks and clock
# skew.
_SAME_START = 600.0
_CHOICE = (
    "if the hub runs in that cluster, name it with --kubeconfig or --context; "
    "if not, set KUBECONFIG=/dev/null"
)


class HubPods:
    def __init__(self, client: Client, supervisor: Supervisor, is_named: bool) -> None:
        """`is_named` says that a flag chose the cluster. If not, it may be unrelated to the hub."""
        self._host, self._is_named = client.host, is_named
        self._events = EventRecorder(client, "ballast-culler")
        self._pods = GroupedTable(labelled_pod, _server_of)
        self.watches = WatchGroup(client, supervisor)
        self.watches.add(PODS, PodObject, self._pods, labels=POD_LABEL)

    async def follow(self) -> None:
        try:
            await self.watches.follow()
        except BallastError as error:
            if self._is_named:
                raise
            raise BallastError(
                f"pods at {self._host} may exempt the hub's servers, "
                f"and cannot be read ({error}); {_CHOICE}"
            ) from None

    def attach(self, notebook: Notebook, server: HubServer) -> Notebook:
        """Add the server's pod to the notebook.

        KubeSpawner's pods have no controller, unlike the pods of a Job that copied their labels.
        """
        claimants = self._pods.members((server.user, server.name))
        bare = [each for each in claimants if each.controller is None]
        if not bare:
            return notebook
        # Two hubs can have the same user, so take the pod that was created nearest to the server's
        # start.
        found = min(bare, key=lambda each: abs(each.pod.created - (notebook.started or 0)))
        pod, own_limit = found.pod, found.annotations.get(Key.IDLE_TIME)
        if not self._is_named and abs(pod.created - (notebook.started or 0)) > _SAME_START:
            raise BallastError(
                f"the pod {pod.namespace}/{pod.name} at {self._host} "
                f"has the server's name but did not start with it; {_CHOICE}"
            )
        own = {} if own_limit is None else {Key.IDLE_TIME.value: own_limit}
        return replace(
            notebook,
            pod=pod,
            pod_key=(pod.namespace, pod.name),
            requests=pod.requests,
            annotations={**notebook.annotations, **own},
            namespace_annotations=self.watches.namespace_annotations(pod.namespace),
        )

    def record_events(self, pod: Metadata, notices: Iterable[Notice]) -> None:
        for notice in notices:
            self._events.record(PODS, pod, *notice)


def _server_of(pod: Metadata) -> ObjectKey:
    labels, annotations = pod.labels or {}, pod.annotations or {}
    if not any(labels.get(key) == "singleuser-server" for key in _COMPONENT):
        return "", pod.name  # Dask's workers carry the user's name too.
    return annotations.get(_USER, ""), annotations.get(_SERVER, "")
