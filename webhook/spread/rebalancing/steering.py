"""Lets admission send a moved pod's replacement to the place that was planned for it."""

from collections.abc import Iterable

from webhook.api.annotations import Pairs
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView


def planned_pin(view: ClusterView, pod: PodRecord) -> Pairs:
    """The pin that a move has planned for this new pod, if the pod is that move's replacement."""
    owner = pod.identity.owner
    for released in view.pods.released.values():
        if owner and (note := released.move) and note.to and note.replica_set_uid == owner.uid:
            there = count_steered_to(note.to, view.pods.owned_by(pod.namespace, owner))
            return () if there > note.pinned_there else note.to
    return ()


def replaces_a_moving_pod(view: ClusterView, pod: PodRecord) -> bool:
    owner = pod.identity.owner
    notes = (each.move for each in view.pods.released.values() if not each.terminating)
    return any(
        owner and note and note.replica_set_uid == owner.uid and note.to == pod.pin != ()
        for note in notes
    )


def count_steered_to(domains: Pairs, pods: Iterable[PodRecord]) -> int:
    return sum(set(pod.steered_to) == set(domains) for pod in pods)
