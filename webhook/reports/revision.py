"""The labels that a controller adds to its pods, and that a manifest's own rules may select by."""

from collections import Counter

from webhook.api.objects import Object
from webhook.cluster.view import ClusterView
from webhook.inputs.defaulting import with_controller_labels
from webhook.inputs.manifests import Workload


def as_its_controller_labels_it(view: ClusterView, workload: Workload, namespace: str) -> Workload:
    """Its pods join the revision that most of the running ones have, or else start a new one."""
    namespace = workload.document.read(Object).metadata.namespace or namespace
    siblings = Counter(
        pod.identity
        for pod in view.pods.in_namespace(namespace)
        if pod.identity.owner and pod.identity.owner.workload == (workload.kind, workload.name)
    )
    running = siblings.most_common(1)[0][0].labels if siblings else {}
    return with_controller_labels(workload, running)
