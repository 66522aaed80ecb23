"""A new node like one that the cluster has."""

from msgspec.structs import replace

from webhook.api.selectors import HOSTNAME, Labels
from webhook.cluster.view import ClusterView
from webhook.reports.advice.taint_kinds import healthy


def add_copy(fork: ClusterView, original: str, name: str, labels: Labels | None = None) -> None:
    """Add an empty, healthy copy of a node, with the same DaemonSet pods and placeholders."""
    nodes = fork.nodes
    node = nodes.get(original)
    assert node
    own = {key: name for key, value in node.labels.items() if key == HOSTNAME or value == original}
    labels = {**node.labels, **own, **(labels or {})}
    fork.add_node(healthy(node)._replace(name=name, labels=labels))
    fork.storage.set_attach_limits(name, fork.storage.attach_limits.get(original))
    fork.devices.copy_node(original, name)
    fixed = (pod for pod in nodes.pods[nodes.row_of[original]] if pod.identity.belongs_to_node)
    for pod in fixed:
        fork.add_pod(replace(pod, name=f"{pod.name}/{name}", uid=f"{pod.uid}/{name}", node=name))
    for (namespace, _), placeholder in list(fork.placeholders.by_name.items()):
        if placeholder.node == original:
            held = placeholder._replace(node=name, is_bound=True)
            fork.placeholders.set(namespace, f"{held.daemon_set}/{name}", held)
