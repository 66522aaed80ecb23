"""The moments that limits are counted from, brought up to date with new evidence.

Servers forget: closing a kernel takes its time with it. So the clocks are kept in annotations,
where they outlive the culler, and in memory between the writes.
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
# Another replica, or `ballast notebooks start` on a laptop, writes by its own clock.
_CLOCK_SKEW = 60.0
_RECOGNIZED = set(Server) - {Server.RSTUDIO}
# A warning that was stored with no id ends like this. Do not make these follow today's wording.
_WARNING_WITHOUT_ID = re.compile(r": (idle|running|not ready) since (\S+), limit (\S+)$")
_RULES = {"idle": StopRule.IDLE, "running": StopRule.MAX_AGE, "not ready": StopRule.NOT_READY}


class GivenWarning(NamedTuple):
    # The deadline that it announced, as `warning_id` names it.
    id: str
    at: float
    # For people alone. Nothing is decided by it.
    text: str


def warning_id(rule: StopRule, since: str, limit: str) -> str:
    """Such as `Idle/2027-01-15T08:00:00Z/1d`. It is stored, so its form must never change."""
    return f"{rule}/{since}/{limit}"


class Clocks(NamedTuple):
    # The high-water mark of work. It never moves back.
    worked: float | None = None
    # When it was last started after a stop.
    resumed: float | None = None
    not_ready: float | None = None
    warning: GivenWarning | None = None


def recall(notebook: Notebook, remembered: Clocks, now: float) -> Clocks:
    """Join what this process remembers to what the annotations say."""

    def stored(key: Key) -> float | None:
        return now if is_spoiled(notebook, key, now) else notebook.time(key)

    resumed = latest(remembered.resumed, stored(Key.RESUMED_AT))
    if notebook.annotations.get(Key.STATE) == State.STOPPED and remembered.resumed is None:
        resumed = now  # It was started while no culler was watching.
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
    """To the microsecond, for the times that must read back as they were."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def recall_server(notebook: Notebook, remembered: Recognition | None) -> Recognition | None:
    """What an earlier check found, unless the notebook has since started again with any image."""
    kind, _, at = notebook.annotations.get(Key.SERVER, "").partition(" ")
    if remembered is None and kind in _RECOGNIZED and (moment := parse_timestamp(at)):
        remembered = Recognition(Server(kind), moment)
    pod = notebook.pod
    started = latest(notebook.resumed, notebook.started, pod.created if pod else None)
    return remembered if remembered and remembered.at >= (started or 0) else None


def is_spoiled(notebook: Notebook, key: Key, now: float) -> bool:
    """A time that is unreadable or yet to come restarts its clock, and is then overwritten."""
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
        # A server met for the first time, with no kernel or terminal. Its last request may have
        # closed one, so for this once it counts as work.
        worked = latest(worked, activity.touched)
    worked = latest(worked, start)
    return clocks._replace(
        worked=None if worked is None else min(worked, now),
        not_ready=_not_ready_since(clocks, pod, activity, now),
    )


def _not_ready_since(
    clocks: Clocks, pod: NotebookPod | None, activity: Activity, now: float
) -> float | None:
    """A crash-looping pod is Ready for a moment at each restart, which must not clear the clock."""
    if pod is None:
        return None
    if pod.ready:
        recovered = activity.problem is None or now - pod.since >= _RECOVERED_AFTER
        return None if recovered else clocks.not_ready
    return latest(clocks.not_ready or pod.since, pod.created, clocks.resumed)
