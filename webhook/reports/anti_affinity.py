"""Required pod anti-affinity, as the scheduler has it: the pod's own, and that of bound pods.

It looks at every pod, which suits a command and not a webhook. A term whose namespaces are picked
by a selector is not followed.
"""

from collections.abc import Iterator

from webhook.cluster.placement import Placement, Repulsion
from webhook.cluster.pod_record import PodIdentity, PodRecord
from webhook.cluster.view import ClusterView

Domain = tuple[str, str]  # A node label and its value.


def rivals(view: ClusterView, pod: PodRecord) -> dict[Domain, PodRecord]:
    """The domains that are closed to a pod, each with a pod that closes it."""
    closed: dict[Domain, PodRecord] = {}
    if pod.placement.repulsions or view.pods.repels(pod.identity):
        keys: dict[tuple[PodIdentity, Placement], list[str]] = {}
        for row, node in view.nodes:
            for other in view.nodes.pods[row]:
                if (kind := (other.identity, other.placement)) not in keys:
                    keys[kind] = [*keys_against(pod, other), *keys_against(other, pod)]
                for key in keys[kind]:
                    if key in node.labels and not (pod.node and other.uid == pod.uid):
                        closed.setdefault((key, node.labels[key]), other)
    return closed


def keys_against(pod: PodRecord, other: PodRecord) -> Iterator[str]:
    """The labels whose domains one pod refuses to share with another."""
    for term in pod.placement.repulsions:
        if other.namespace in (term.namespaces or ()) and _selects(term, other):
            yield term.key


def is_partly_known(view: ClusterView, pod: PodRecord) -> bool:
    """Whether a term with a namespace selector may bear on the pod."""
    if any(term.namespaces is None for term in pod.placement.repulsions):
        return True
    return view.pods.repels(pod.identity) and any(
        term.namespaces is None and _selects(term, pod)
        for placement in {other.placement for other in view.pods if other.node}
        for term in placement.repulsions
    )


def _selects(term: Repulsion, pod: PodRecord) -> bool:
    return term.selector.matches(pod.identity.labels)
