"""The one way to undo a move, for the controller, for its shutdown and for `ballast release`.

An undo needs no view and no waiting, and no disruption budget can refuse it. The ReplicaSet adopts
the old pod and then deletes whichever pods it has too many of, those that are not Ready first. If
the Deployment has since been rolled out or scaled to zero, the old pod is one of them.
"""

from contextlib import suppress

from webhook.api import annotations
from webhook.api.annotations import RELEASED, TEMPLATE_HASH, MoveNote
from webhook.api.objects import Metadata
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.pod_identity import Owner, owner_of
from webhook.kube.client import ApiError, Client, Conflict, NotFound
from webhook.kube.isolation import Failure, ObjectName, failure_of
from webhook.kube.resources import PODS, REPLICA_SETS
from webhook.spread.rebalancing import writes
from webhook.spread.rebalancing.batches import in_parallel
from webhook.spread.rebalancing.events import Announcer
from webhook.spread.rebalancing.progress import UndoCause

# Each attempt fails only if the pod changes between a read and the write that follows it.
_ATTEMPTS = 5


def undo(client: Client, pod: Metadata, *, keep_old: bool = True) -> None:
    """Without `keep_old`, deletion costs decide between the old pod and a Ready replacement."""
    note = annotations.read_move(pod)
    name = note.replica_set or pod.generate_name.removesuffix("-")
    # The record may be damaged, or the Deployment may have made its ReplicaSet anew.
    stored = (
        writes.read_controller(client, pod.namespace, REPLICA_SETS.kind, name) if name else None
    )
    if stored and keep_old:
        with suppress(ApiError):
            _mark_replacement(client, pod, note, stored.uid, stored.replicas)
    # Any uid that no ReplicaSet has makes the garbage collector delete the pod.
    uid = stored.uid if stored else note.replica_set_uid or (pod.uid if pod.controller else "")
    owner = Owner(REPLICA_SETS.api_version, REPLICA_SETS.kind, name or pod.name, uid)
    writes.restore(client, pod, owner if uid else None)


def undo_all(client: Client, pods: list[Metadata]) -> dict[str, Failure]:
    """Undo these pods' moves now. Returns the failures, by the pod's uid.

    This goes on to the other pods even after a time-out, since a webhook may hang on just one pod.
    """
    failures, announcer = {}, Announcer(client)

    def end_move(pod: Metadata) -> None:
        try:
            if _undo_latest(client, pod):
                message = f"The move of {pod.name} was undone: {UndoCause.STOPPED.meaning}"
                announcer.say(pod.namespace, owner_of(pod), "MoveUndone", message)
        except Exception as error:
            failures[pod.uid] = failure_of(ObjectName(PODS.kind, pod.namespace, pod.name), error)

    in_parallel(end_move, pods)
    return failures


def _undo_latest(client: Client, pod: Metadata) -> bool:
    """Returns False if the move has ended in some other way."""
    attempts = 0
    while latest := writes.read_released(client, pod.namespace, pod.name, pod.uid):
        try:
            undo(client, latest)
        except (Conflict, NotFound):
            if (attempts := attempts + 1) == _ATTEMPTS:
                raise
        else:
            return True
    return False


def _mark_replacement(
    client: Client, pod: Metadata, note: MoveNote, replica_set_uid: str, replicas: int
) -> None:
    """Make sure that the ReplicaSet deletes the replacement, and not the old pod.

    The replacement is the newest pod, provided that it was created after the move started.
    """
    revision = f"{TEMPLATE_HASH}={(pod.labels or {})[RELEASED]}"
    running = writes.list_running(client, pod.namespace, revision)
    siblings = [
        each for each in running if each.controller and each.controller.uid == replica_set_uid
    ]
    if note.pod_uid and len(siblings) >= replicas > 0:
        newest = max(siblings, key=lambda each: each.creation_timestamp or "")
        if (parse_timestamp(newest.creation_timestamp) or 0) >= note.started:
            writes.mark_as_surplus(client, newest)
