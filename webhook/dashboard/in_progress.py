"""The pods that Ballast is moving now, and the nodes that are being drained."""

import msgspec

from webhook.api.annotations import MoveNote
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.spread.drains import needs
from webhook.spread.drains.progress import describe_wait


class MoveInProgress(msgspec.Struct, rename="camel", gc=False):
    namespace: str
    kind: str
    name: str  # The name of the workload.
    pod: str  # The old pod, which keeps running until its replacement is Ready.
    node: str
    is_for_drain: bool  # An eviction began the move. Otherwise rebalancing began it.
    destination: dict[str, str]  # The replacement's pin. Empty if the scheduler chooses.
    waiting_for: str
    # The next two are None if the record of the move is damaged.
    seconds: int | None
    seconds_left: int | None  # Until Ballast gives up on the move. Negative if that is overdue.


class DrainInProgress(msgspec.Struct, rename="camel", gc=False):
    node: str
    taint: str | None  # An autoscaler's taint. None if the node is only cordoned.
    pods: int  # The pods that a drain has yet to remove. The next two are among them.
    moving: int
    terminating: int
    budgets: list[str]  # The PodDisruptionBudgets that allow none of their pods here to be evicted.


def moves_in_progress(view: ClusterView) -> list[MoveInProgress]:
    """The oldest move comes first."""
    moves = []
    for pod in view.pods.released.values():
        with view.skipped.confine(pod.object_name):
            moves.append(_move(view, pod, pod.move or MoveNote()))
    return sorted(moves, key=lambda move: (-(move.seconds or 0), move.namespace, move.pod))


def drains_in_progress(view: ClusterView) -> list[DrainInProgress]:
    """The nodes that are cordoned, or that an autoscaler is removing, and that still have pods.

    Kubernetes keeps no record of a drain, so a node that was only cordoned looks the same.
    """
    drains = []
    for row, node in view.nodes:
        if not needs.is_draining(view, node.name):
            continue
        if pods := [pod for pod in view.nodes.pods[row] if not pod.identity.belongs_to_node]:
            with view.skipped.confine(ObjectName("Node", "", node.name)):
                drains.append(_drain(view, node.name, pods))
    return sorted(drains, key=lambda drain: (not (drain.moving or drain.terminating), drain.node))


def _move(view: ClusterView, pod: PodRecord, note: MoveNote) -> MoveInProgress:
    workload, now, is_readable = view.workload_of(pod), view.clock(), bool(note.pod_uid)
    return MoveInProgress(
        namespace=pod.namespace,
        kind=workload.kind,
        name=workload.name,
        pod=pod.name,
        node=pod.node,
        is_for_drain=note.drain is not None,
        destination=dict(note.to),
        waiting_for=_what_it_waits_for(view, pod, note),
        seconds=max(0, int(now - note.started)) if is_readable else None,
        seconds_left=int(note.deadline - now) if is_readable and not pod.terminating else None,
    )


def _what_it_waits_for(view: ClusterView, pod: PodRecord, note: MoveNote) -> str:
    if pod.terminating:
        return "the old pod to stop"
    if not note.pod_uid:
        return "Ballast to undo the move, whose record is damaged"
    subject = needs.with_deployment(view, pod)
    return describe_wait(view, subject) if subject else "a replacement"


def _drain(view: ClusterView, node: str, pods: list[PodRecord]) -> DrainInProgress:
    running = [pod for pod in pods if not pod.terminating]
    # Pods with the same identity have the same budgets, so one of them stands for all.
    ready = {pod.identity: pod for pod in running if pod.ready}.values()
    budgets = ((pod.namespace, needs.blocking_budget(view, pod)) for pod in ready)
    return DrainInProgress(
        node=node,
        taint=needs.drain_taint_on(view, node),
        pods=len(pods),
        moving=sum(pod.move is not None for pod in running),
        terminating=len(pods) - len(running),
        budgets=sorted({f"{namespace}/{each.name}" for namespace, each in budgets if each}),
    )
