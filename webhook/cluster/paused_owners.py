"""The owners whose pods get no pin for now, because pins have done those pods harm.

The watch cannot rebuild this table. After a restart, the harm is noticed again.
"""

from enum import StrEnum
from typing import NamedTuple

from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord


class PauseCause(StrEnum):
    REPLACED = "OwnerReplacesPinnedPods"
    REFUSED = "PinnedPodsRefused"
    RESCUED = "RescuedTooOften"

    @property
    def seconds(self) -> float:
        """How long the pause lasts.

        What strands pods, such as a zone that keeps filling up, passes sooner than an admission
        rule or an operator's behaviour does.
        """
        return 600.0 if self is PauseCause.RESCUED else 3600.0


class Pause(NamedTuple):
    namespace: str
    cause: PauseCause
    until: float


class PausedOwners:
    def __init__(self) -> None:
        self.by_owner: dict[Owner, Pause] = {}

    def copy(self) -> "PausedOwners":
        return shallow_fork(self, "by_owner")

    def cause_for(self, pod: PodRecord) -> PauseCause | None:
        owner = pod.identity.owner
        pause = self.by_owner.get(owner) if owner and self.by_owner else None
        return pause.cause if pause else None

    def pause(self, pod: PodRecord, cause: PauseCause, now: float) -> None:
        if owner := pod.identity.owner:
            self.by_owner[owner] = Pause(pod.namespace, cause, now + cause.seconds)

    def resume(self, pod: PodRecord, cause: PauseCause) -> None:
        if pod.identity.owner and self.cause_for(pod) is cause:
            del self.by_owner[pod.identity.owner]

    def expire(self, now: float) -> None:
        self.by_owner = {owner: each for owner, each in self.by_owner.items() if now < each.until}
