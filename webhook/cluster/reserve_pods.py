"""The pause pods that hold a reserve.

The view keeps them apart and charges no node for them. A real pod takes their room by preempting
them, so every pin, move and answer counts that room as free.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from webhook.api.annotations import RESERVE
from webhook.api.objects import Pod
from webhook.api.requests import Amounts
from webhook.cluster.placeholders import node_named_by
from webhook.cluster.placement import Placement
from webhook.cluster.pod_record import PodRecord, is_finished, record_of

# The lowest priority for which Cluster Autoscaler buys a node, and keeps one.
RESERVE_PRIORITY = -10


class Role(StrEnum):
    """The value of a reserve pod's label."""

    ROOM = "room"  # The pod is made for free room on one node, so it never asks for a new node.
    NODE = "node"  # The pod needs an empty node, which an autoscaler then adds.


class ReservePod(NamedTuple):
    name: str
    uid: str
    role: Role
    node: str  # The node that it is on, or was made for.
    requests: Amounts
    is_bound: bool
    is_refused: bool  # The scheduler has tried it, and found no room.
    has_ended: bool  # A kubelet has refused or evicted it, or it is being deleted.

    @property
    def is_holding(self) -> bool:
        return self.is_bound and not self.has_ended


def is_reserve(pod: Pod) -> bool:
    """Whether a pod belongs to the reserve.

    The label alone is not enough, since a pod that copied it would hide its requests from Ballast.
    """
    if RESERVE not in (pod.metadata.labels or ()):
        return False
    owner = pod.metadata.controller
    is_ours = owner is not None and owner.kind == "PriorityClass"
    return is_ours and (pod.spec.priority or 0) <= RESERVE_PRIORITY


def reserve_pod_of(pod: Pod) -> ReservePod:
    record = record_of(pod)
    return ReservePod(
        name=record.name,
        uid=record.uid,
        role=Role.NODE if record.identity.labels[RESERVE] == Role.NODE else Role.ROOM,
        node=record.node or node_named_by(record),
        requests={name: n for name, n in record.demand.requests.items() if name != "pods"},
        is_bound=bool(record.node),
        is_refused=record.is_unschedulable,
        has_ended=record.terminating or is_finished(pod),
    )


def can_preempt_reserve(placement: Placement) -> bool:
    return placement.preempts and placement.priority > RESERVE_PRIORITY


def is_expendable(pod: PodRecord) -> bool:
    """Cluster Autoscaler neither buys nor keeps a node for such a pod."""
    return pod.placement.priority < RESERVE_PRIORITY


def is_idle(pods: Iterable[PodRecord]) -> bool:
    """Whether an autoscaler may take a node that runs these pods for empty, and remove it."""
    return all(pod.identity.belongs_to_node or is_expendable(pod) for pod in pods)


def total(rooms: Iterable[Amounts]) -> dict[str, int]:
    amounts = Counter[str]()
    for room in rooms:
        amounts.update(room)
    return dict(sorted(amounts.items()))


def held_by_node(pods: Iterable[ReservePod]) -> dict[str, Counter[str]]:
    held: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in pods:
        if pod.is_holding:
            held[pod.node].update(pod.requests)
    return dict(held)
