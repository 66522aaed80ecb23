"""The times from which a notebook's limits are counted, and how new evidence updates them.

A server forgets its own history. For example, when a kernel is closed, the time of its last
activity is lost. So the culler keeps these times in annotations, which outlive the culler, and in
memory between writes.
"""

import math
import re
from datetime import UTC, datetime
from typing import NamedTuple

from webhook.api.timestamps import latest, parse_timestamp
from webhook.culling.evidence import Activity, Recognition, Server
from webhook.culling.notebook import Key, Notebook, NotebookPod
from webhook.culling.reasons import State, StopRule

# The kubelet forgets a container's crashes once it has run for this long.
_RECOVERED_AFTER = 600.0
# Another replica, or `ballast notebooks start` on a laptop, writes times from its own clock, which
# may be ahead by this much.
_CLOCK_SKEW = 60.0
_RECOGNIZED = set(Server) - {Server.RSTUDIO}
# Stored warnings that have no id annotation end like this. These patterns describe stored text, so
# do not change them when the wording of new warnings changes.
_WARNING_WITHOUT_ID = re.compile(r": (idle|running|not ready) since (\S+), limit (\S+)$")
_RULES = {"idle": StopRule.IDLE, "running": StopRule.MAX_AGE, "not ready": StopRule.NOT_READY}


class GivenWarning(NamedTuple):
    # Identifies the deadline that the warning announced. `warning_id` makes it.
    id: str
    at: float
    # The text is only for people to read. No decision depends on it.
    text: str


def warning_id(rule: StopRule, since: str, limit: str) -> str:
    """An id such as `Idle/2027-01-15T08:00:00Z/1d`. It is stored, so its form must never change."""
    return f"{rule}/{since}/{limit}"


class Clocks(NamedTuple):
    # The latest time at which the notebook is known to have worked. It never moves back.
    worked: float | None = None
    # When the notebook was last started after a stop.
    resumed: float | None = None
    not_ready: float | None = None
    warning: GivenWarning | None = None


def recall(notebook: Notebook, remembered: Clocks, now: float) -> Clocks:
    """Combine the clocks that this process remembers with those in the annotations."""

    def stored(key: Key) -> float | None:
        return now if is_spoiled(notebook, key, now) else notebook.time(key)

    resumed = latest(remembered.resumed, stored(Key.RESUMED_AT))
    if notebook.annotations.get(Key.STATE) == State.STOPPED and remembered.resumed is None:
        resumed = now  # The notebook was started while no culler was watching.
    return Clocks(
        worked=latest(remembered.worked, stored(Key.LAST_ACTIVITY)),
        resumed=resumed,
        not_ready=stored(Key.NOT_READY_SINCE),
        warning=remembered.warning or _stored_warning(notebook, now),
    )


def _stored_warning(notebook: Notebook, now: float) -> GivenWarning | None:
    at, text = notebook.time(Key.WARNED_AT), notebook.annotations.get(Key.WARNING, "")
    given_id = notebook.annotations.get(Key.WARNING_ID)
    if given_id is None and (parts := _WARNING_WITHOUT_ID.search(text)):
        given_id = warning_id(_RULES[parts[1]], parts[2], parts[3])
    if at is None or given_id is None or is_spoiled(notebook, Key.WARNED_AT, now):
        return None
    return GivenWarning(given_id, at, text)


def format_exactly(moment: float) -> str:
    """Format a time to the microsecond, for times that must be read back unchanged."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def recall_server(notebook: Notebook, remembered: Recognition | None) -> Recognition | None:
    """The kind of server that an earlier check found.

    None if the notebook has started again since then, because it may now run another image.
    """
    kind, _, at = notebook.annotations.get(Key.SERVER, "").partition(" ")
    if remembered is None and kind in _RECOGNIZED and (moment := parse_timestamp(at)):
        remembered = Recognition(Server(kind), moment)
    pod = notebook.pod
    started = latest(notebook.resumed, notebook.started, pod.created if pod else None)
    return remembered if remembered and remembered.at >= (started or 0) else None


def is_spoiled(notebook: Notebook, key: Key, now: float) -> bool:
    """Whether a stored time is unreadable or in the future. Its clock then starts again."""
    moment = notebook.time(key)
    return key in notebook.annotations and (moment is None or not 0 < moment <= now + _CLOCK_SKEW)


def advance(
    clocks: Clocks, notebook: Notebook, activity: Activity, busy: bool, now: float
) -> Clocks:
    pod = notebook.pod
    start = latest(
        clocks.resumed,
        notebook.started,
        activity.started,
        (pod.started or pod.created) if pod else None,
    )
    worked = latest(clocks.worked, activity.worked, now if busy else None)
    if activity.worked is None and (worked is None or worked < math.floor(start or 0)):
        # The server is seen for the first time, and has no kernel or terminal. Its last request may
        # have closed one, so this once that request counts as work.
        worked = latest(worked, activity.touched)
    worked = latest(worked, start)
    return clocks._replace(
        worked=None if worked is None else min(worked, now),
        not_ready=_not_ready_since(clocks, pod, activity, now),
    )


def _not_ready_since(
    clocks: Clocks, pod: NotebookPod | None, activity: Activity, now: float
) -> float | None:
    """When the pod stopped being ready, or None if it is healthy.

    A crash-looping pod is Ready for a moment at each restart, and that must not reset the clock.
    """
    if pod is None:
        return None
    if pod.ready:
        recovered = activity.problem is None or now - pod.since >= _RECOVERED_AFTER
        return None if recovered else clocks.not_ready
    return latest(clocks.not_ready or pod.since, pod.created, clocks.resumed)
