"""Notices an owner whose pods are refused because of their pin.

An admission rule that restricts node selectors cannot tell a pin from the pod's own selector.
Nothing tells Ballast why a pod was refused, so Ballast finds out by trial. After pinned pods have
failed to appear, it admits one pod with no pin. If that pod appears and the next pinned pods again
do not, the pin is to blame.
"""

from msgspec import Struct
from msgspec.structs import astuple, replace

from webhook.cluster.copy_on_write import shallow_fork
from webhook.cluster.paused_owners import PauseCause, PausedOwners
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord

# Far longer than a pod takes to reach the watch, and short enough for a controller's back-off.
PATIENCE = 2.0
_FEWEST_ATTEMPTS = 3
# A controller that keeps failing waits up to 1,000 s between attempts.
_MEMORY = 1200.0
_MAX_OWNERS = 10_000


class _Attempts(Struct, frozen=True, gc=False):
    """An owner's pinned pods since the last one that appeared."""

    pods: int
    first: float
    latest: float
    trial: float = 0.0  # When a pod was last admitted with no pin, to see whether it appears.
    trial_passed: bool = False


class Refusals:
    def __init__(self) -> None:
        self._attempts: dict[Owner, _Attempts] = {}

    def copy(self) -> "Refusals":
        return shallow_fork(self, "_attempts")

    def try_pin(self, pod: PodRecord, paused: PausedOwners, now: float) -> bool:
        """Count a pin that is about to be made. Returns False if this pod should get no pin."""
        if (owner := pod.identity.owner) is None:
            return True
        if (known := self._attempts.get(owner)) is None:
            if len(self._attempts) < _MAX_OWNERS:
                self._attempts[owner] = _Attempts(1, now, now)
            return True
        pods, first, _, trial, trial_passed = astuple(known)
        is_overdue = pods and now > first + PATIENCE
        if is_overdue and trial_passed:
            del self._attempts[owner]
            paused.pause(pod, PauseCause.REFUSED, now)
            return False
        is_trial = is_overdue and pods >= _FEWEST_ATTEMPTS and now > trial + PATIENCE
        self._attempts[owner] = _Attempts(
            pods + 1, first if pods else now, now, now if is_trial else trial, trial_passed
        )
        return not is_trial

    def see_new(self, pod: PodRecord) -> None:
        owner = pod.identity.owner
        if owner is None or (known := self._attempts.get(owner)) is None:
            return
        if pod.steered_to:
            del self._attempts[owner]
        elif known.trial and not known.trial_passed:
            self._attempts[owner] = replace(known, pods=0, trial_passed=True)

    def expire(self, now: float) -> None:
        for owner in [k for k, each in self._attempts.items() if now > each.latest + _MEMORY]:
            del self._attempts[owner]
