"""What a change of leader means for the counts, on either side of it."""

import time
from collections.abc import Callable
from typing import Any

from webhook.cluster.live import LiveView
from webhook.kube.watch import Watch

# Requests wait meanwhile, and a follower gives the leader only a second to answer.
_PATIENCE = 0.4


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


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
