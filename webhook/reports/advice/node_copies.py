"""A new node like one that the cluster has."""

from msgspec.structs import replace

from webhook.api.selectors import HOSTNAME, Labels
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.advice.taint_kinds import healthy


def belongs_to_node(pod: PodRecord) -> bool:
    """Whether the pod is there for its node's sake, so that nothing is missing without the two."""
    return pod.identity.is_daemon or pod.identity.mirror


def add_copy(fork: ClusterView, original: str, name: str, labels: Labels | None = None) -> None:
    """An empty, healthy node of the same shape, with the same DaemonSets' pods and placeholders."""
    nodes = fork.nodes
    node = nodes.get(original)
    assert node
    own = {key: name for key, value in node.labels.items() if key == HOSTNAME or value == original}
    labels = {**node.labels, **own, **(labels or {})}
    fork.add_node(healthy(node)._replace(name=name, labels=labels))
    fork.storage.set_attach_limits(name, fork.storage.attach_limits.get(original))
    fork.devices.copy_node(original, name)
    for pod in filter(belongs_to_node, nodes.pods[nodes.row_of[original]]):
        fork.add_pod(replace(pod, name=f"{pod.name}/{name}", uid=f"{pod.uid}/{name}", node=name))
    for (namespace, _), placeholder in list(fork.placeholders.by_name.items()):
        if placeholder.node == original:
            held = placeholder._replace(node=name, is_bound=True)
            fork.placeholders.set(namespace, f"{held.daemon_set}/{name}", held)
