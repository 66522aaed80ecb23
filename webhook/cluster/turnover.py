"""Notices an owner that keeps replacing its healthy pinned pods.

An operator that compares its pods with its template mistakes a pin for drift, and would delete each
new pod for ever. The watch cannot rebuild this history, so after a restart such an owner is noticed
again.
"""

from collections import OrderedDict
from typing import NamedTuple

from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord

# Long enough for an operator that waits for each pod to be Ready, and then for its next pass.
YOUNG = 600.0
# Each of a workload's pods must be replaced this many times, which no rollout or drain does.
ROUNDS = 3
_FEWEST_REPLACEMENTS = 9
_MAX_YOUNG = 20_000


class Replacements(NamedTuple):
    generation: int  # The owner's generation. An edit is a good reason to replace pods.
    pods: int
    size: int  # The most pods that the owner has had.
    latest: float


class Turnover:
    def __init__(self) -> None:
        self._young: OrderedDict[str, float] = OrderedDict()  # When pods were pinned, by uid.
        self._counts: dict[Owner, Replacements] = {}

    def copy(self) -> "Turnover":
        return shallow_fork(self, "_young", "_counts")

    def add(self, pod: PodRecord, now: float) -> None:
        self._young[pod.uid] = now
        if len(self._young) > _MAX_YOUNG:
            self._young.popitem(last=False)

    def forget(self, pod: PodRecord) -> bool:
        """Forget a pod. Returns whether it was pinned recently."""
        return self._young.pop(pod.uid, None) is not None

    def count(self, owner: Owner, one: Replacements) -> bool:
        """Count a healthy pod that was deleted soon after its pin. Returns True at the limit."""
        known = self._counts.get(owner)
        if known and known.generation == one.generation:
            one = one._replace(pods=known.pods + 1, size=max(known.size, one.size))
        if one.pods >= max(_FEWEST_REPLACEMENTS, ROUNDS * one.size):
            self._counts.pop(owner, None)
            return True
        self._counts[owner] = one
        return False

    def expire(self, now: float) -> None:
        while self._young and next(iter(self._young.values())) < now - YOUNG:
            self._young.popitem(last=False)
        self._counts = {k: each for k, each in self._counts.items() if now < each.latest + YOUNG}
