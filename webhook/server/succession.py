"""What the old and the new leader each do at a change of leader, and what the last one undoes."""

import logging
import time
from collections.abc import Callable
from typing import Any

from webhook.api.settings import Settings
from webhook.cluster.live import LiveView
from webhook.kube.client import ApiError, Client
from webhook.kube.watch import Watch
from webhook.runtime.leader import Election
from webhook.runtime.supervisor import Supervisor
from webhook.spread.rebalancing import undoing, writes
from webhook.spread.rebalancing.undo_right import UndoRight

log = logging.getLogger(__name__)

# How long either side of a hand-over waits for its watch. Requests wait meanwhile, and a follower
# gives the leader only a second to answer.
_PATIENCE = 0.4
# How long to wait for a loop that was starting a move just as it was told to stop.
_LAST_STEP = 1.0


def finish(live: LiveView, is_idle: Callable[[], bool]) -> str:
    """Wait until the watch has shown every pod that this replica admitted.

    Returns the resourceVersion of the last pod seen, or "" if the watch did not catch up in time.
    """

    def is_settled() -> bool:
        with live as view:
            return is_idle() and not view.awaits_watch()

    if not _comes_true(is_settled):
        return ""
    with live as view:
        return view.last_pod_version


def take_over(live: LiveView, pods: Watch[Any], position: str) -> None:
    """Start to lead. `position` is the resourceVersion that the old leader's `finish` returned.

    If this replica's watch reaches that position, pinning goes on at once. Otherwise the replica
    must first wait for the pods that the old leader admitted to appear.
    """
    caught_up = position.isdecimal() and _comes_true(lambda: pods.has_reached(int(position)))
    with live as view:
        view.take_over(handed_over=caught_up)


def has_successor(election: Election | None, live: LiveView) -> bool:
    """Whether another replica will go on after this one stops.

    While a pod is being moved, this waits for proof that the other replica is alive.
    """
    if election is None or election.leader is None:
        return False
    with live as view:
        is_moving = bool(view.pods.released)
    return not is_moving or election.is_another_alive()


def end_moves(client: Client, live: LiveView, settings: Settings, loops: Supervisor) -> None:
    """The last replica to stop undoes every move, since nobody would finish one."""
    with live as view:
        if not (view.pods.released or settings.may_move):
            return
    loops.stop(wait=_LAST_STEP)
    try:
        failures = undoing.undo_all(client, writes.list_released(client))
        UndoRight(client, settings).set(held=False)
    except ApiError as error:
        log.warning("cannot end the moves in progress, so run `ballast release`: %s", error)
        return
    for failure in failures.values():
        log.warning("cannot end a move, so run `ballast release`: %s", failure)


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
