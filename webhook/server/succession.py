"""What a change of leader means on either side of it, and what a leader with no successor owes."""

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

# Requests wait meanwhile, and a follower gives the leader only a second to answer.
_PATIENCE = 0.4
# For a move that was being started just as the loops were told to stop.
_LAST_STEP = 1.0


def finish(live: LiveView, is_idle: Callable[[], bool]) -> str:
    """Wait for the watch to show all that was admitted. Gives the last pod's version, or ""."""

    def is_settled() -> bool:
        with live as view:
            return is_idle() and not view.awaits_watch()

    if not _comes_true(is_settled):
        return ""
    with live as view:
        return view.last_pod_version


def take_over(live: LiveView, pods: Watch[Any], position: str) -> None:
    """With the old leader's position, pinning goes on at once. Without, the counts must settle."""
    caught_up = position.isdecimal() and _comes_true(lambda: pods.has_reached(int(position)))
    with live as view:
        view.take_over(handed_over=caught_up)


def has_successor(election: Election | None, live: LiveView) -> bool:
    """Whether another replica goes on. With a move at stake, it is worth a wait to be sure."""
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
