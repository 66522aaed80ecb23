"""The evictions that this process has been asked about lately.

A drain evicts all of a node's pods at once, so each answer must count the pods that earlier answers
have let go, although the watch has yet to show that.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from webhook.cluster.copy_on_write import GroupedRecords
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord

# After this long, the watch has shown an eviction that succeeded, or is known to be stale.
_LEAVING = 15.0
# The time that a ReplicaSet may take to create the replacement, while its controller works through
# a large drain.
_REPLACING = 60.0
# How long a failed move is remembered. A descheduler asks again only in its next round, and must
# then get the answer that stock Kubernetes would give.
_FAILURE_MEMORY = 900.0


class MoveStage(Enum):
    NONE = auto()
    WANTED = auto()
    SENT = auto()  # The pod has been released, and the watch has yet to show that.
    UNDER_WAY = auto()
    FAILED = auto()


class EvictionRequest(NamedTuple):
    pod: PodRecord
    replica_set: Owner
    last_asked: float
    stage: MoveStage = MoveStage.NONE
    stage_since: float = 0.0
    held_until: float = 0.0
    must_serve: int | None = None  # The pod may go once this many other pods are Ready.
    # The caller's grace period. Ballast uses it when it evicts the pod for the caller.
    grace_seconds: int | None = None
    node_was_draining: bool = False
    is_called_off: bool = False  # The node has been uncordoned since the request.
    why_not_held: str = ""  # Set if the workload runs short because the eviction was let through.

    @property
    def is_moving(self) -> bool:
        return self.stage not in (MoveStage.NONE, MoveStage.FAILED)

    def at(self, stage: MoveStage, now: float) -> "EvictionRequest":
        return self._replace(stage=stage, stage_since=now)


class Evictions:
    def __init__(self) -> None:
        # By ReplicaSet uid, then pod uid.
        self._requests: GroupedRecords[EvictionRequest] = GroupedRecords()

    def __iter__(self) -> Iterator[EvictionRequest]:
        for requests in self._requests.values():
            yield from requests.values()

    def fork(self) -> "Evictions":
        fork = Evictions()
        fork._requests = self._requests.fork()
        return fork

    def get(self, replica_set: Owner, pod: PodRecord) -> EvictionRequest | None:
        return self._requests.find(replica_set.uid, pod.uid)

    def keep(self, request: EvictionRequest) -> None:
        self._requests.store(request.replica_set.uid, request.pod.uid, request)

    def forget(self, request: EvictionRequest) -> None:
        self._requests.store(request.replica_set.uid, request.pod.uid, None)

    def is_leaving(self, replica_set: Owner, pod: PodRecord, now: float) -> bool:
        request = self.get(replica_set, pod)
        return request is not None and (request.is_moving or now < request.last_asked + _LEAVING)

    def is_replacing(self, replica_set: Owner | None, now: float) -> bool:
        """Whether a new pod of this ReplicaSet takes the place of one that is being evicted."""
        requests = self._requests.get(replica_set.uid) if replica_set else None
        if not requests:
            return False
        return any(e.is_moving or now < e.last_asked + _REPLACING for e in requests.values())

    def moves_of(self, replica_set: Owner) -> int:
        return sum(each.is_moving for each in self._requests.get(replica_set.uid, {}).values())

    def expire(self, now: float) -> None:
        for request in list(self):
            memory = _REPLACING if request.stage is MoveStage.NONE else _FAILURE_MEMORY
            if now > max(request.last_asked, request.stage_since) + memory:
                self.forget(request)
