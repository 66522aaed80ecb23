"""The history of each workload's rescues, so that a replacement is not stranded in turn.

The watch cannot rebuild this history. Losing it costs a workload one more wait.
"""

from typing import NamedTuple

from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.pod_record import PodRecord

# How long a history outlasts its workload's last stranded pod. After that, the workload tries the
# domains that it gave up again.
MEMORY = 600.0

_Workload = tuple[str, tuple[str, str]]


class RescueHistory(NamedTuple):
    given_up: frozenset[tuple[str, str]] = frozenset()  # Pairs of topology key and domain.
    rounds: int = 0  # How many rounds of replacements were rescued with no domain given up.
    round_began: float = 0.0


class RescueHistories:
    def __init__(self) -> None:
        self._by_workload: dict[_Workload, tuple[RescueHistory, float]] = {}

    def copy(self) -> "RescueHistories":
        return shallow_fork(self, "_by_workload")

    def of(self, pod: PodRecord) -> RescueHistory | None:
        known = self._by_workload.get(_workload(pod)) if self._by_workload else None
        return known[0] if known else None

    def keep(self, pod: PodRecord, fallback: RescueHistory | None, now: float) -> None:
        if fallback:
            self._by_workload[_workload(pod)] = fallback, now + MEMORY
        else:
            self._by_workload.pop(_workload(pod), None)

    def expire(self, now: float) -> None:
        self._by_workload = {key: kept for key, kept in self._by_workload.items() if now < kept[1]}


def _workload(pod: PodRecord) -> _Workload:
    return pod.namespace, pod.identity.owner.workload if pod.identity.owner else ("Pod", pod.name)
