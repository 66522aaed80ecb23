"""A notebook as the culler last left it, read from its annotations with no probe."""

import msgspec

from webhook.api.duration import format_duration, format_in_minutes
from webhook.culling.changes import MAX_WRITE_INTERVAL
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Key, Notebook
from webhook.culling.reasons import State
from webhook.culling.settings import NEVER, CullSettings

# A running notebook that no culler has judged since it started, or for too long to go by.
UNCHECKED = "unchecked"
# A culler that still finds it busy would have written that down twice by then.
_STALE_AFTER = 2 * MAX_WRITE_INTERVAL
# The culler's settings are not known here. Under these, any other limit comes from an annotation.
_NO_LIMIT_SET = CullSettings(idle_time=-1)


class Summary(msgspec.Struct, rename="camel", frozen=True):
    namespace: str
    name: str
    state: str
    idle_seconds: int | None
    # None when no limit is running against it.
    seconds_left: int | None
    # Held now, so none while it is stopped.
    gpus: int
    # The reason for a stop, a warning or a problem. It is text that users can edit.
    note: str
    kind: str = "Notebook"
    # How long ago its stop time passed. A culler that had checked since would have acted on it.
    overdue_seconds: int | None = None
    # The idle limit that an annotation on the notebook or on its namespace sets.
    own_limit_seconds: int | None = None

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def may_be_culled(self) -> bool:
        """Whether its idle time counts against it. Kubeflow's culler records one too."""
        return self.state in (State.IDLE, State.WARNED, UNCHECKED)


def summarize(notebook: Notebook, now: float) -> Summary:
    namespace, name, kind = notebook.ref
    annotations = notebook.annotations
    if notebook.stopped:
        reason = annotations.get(Key.STOP_REASON, "")
        return Summary(namespace, name, State.STOPPED, None, None, 0, reason, kind)
    state = annotations.get(Key.STATE, UNCHECKED)
    if state == State.STOPPED:
        return Summary(namespace, name, UNCHECKED, None, None, notebook.gpus, "", kind)

    worked, stop_at = notebook.time(Key.LAST_ACTIVITY), notebook.time(Key.STOP_AT)
    if state == State.ACTIVE and worked is not None and now - worked > _STALE_AFTER:
        note = f"Busy {format_duration((now - worked) // 60 * 60)} ago, and not checked since"
        return Summary(namespace, name, UNCHECKED, None, None, notebook.gpus, note, kind)
    if state == State.ACTIVE:
        worked = now  # The annotation lags, since writes for busy notebooks are throttled.
    elif state in (State.UNKNOWN, State.UNSUPPORTED, State.NOT_READY):
        worked = None
    idle = None if worked is None else max(0, int(now - worked))
    note = annotations.get(Key.WARNING, "") if state == State.WARNED else ""
    overdue = None
    if stop_at is not None and stop_at < now:
        overdue = int(now - stop_at)
        ago = format_in_minutes(overdue)
        note = f"Its stop time passed {ago} ago, and nothing has checked it since"
        state, stop_at, idle = UNCHECKED, None, None if state == State.ACTIVE else idle
    limit = limits_for(notebook, _NO_LIMIT_SET).idle
    if state not in tuple(State):
        state = State.EXEMPT if limit == NEVER else UNCHECKED
    return Summary(
        namespace=namespace,
        name=name,
        state=state,
        idle_seconds=idle,
        seconds_left=None if stop_at is None else int(stop_at - now),
        gpus=notebook.gpus,
        note=note or " ".join(annotations.get(Key.PROBLEM, "").split()),
        kind=kind,
        overdue_seconds=overdue,
        own_limit_seconds=int(limit) if 0 < limit < NEVER else None,
    )
