"""A notebook as the culler last left it, read from its annotations with no probe."""

import msgspec

from webhook.api.duration import format_duration
from webhook.culling.changes import MAX_WRITE_INTERVAL
from webhook.culling.notebook import Key, Notebook
from webhook.culling.reasons import State

# A running notebook that no culler has judged since it started, or for too long to go by.
UNCHECKED = "unchecked"
# A culler that still finds it busy would have written that down twice by then.
_STALE_AFTER = 2 * MAX_WRITE_INTERVAL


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
    elif state not in tuple(State):
        opted_out = annotations.get(Key.IDLE_TIME, "").strip().lower() == "never"
        state = State.EXEMPT if opted_out else UNCHECKED
    warning = annotations.get(Key.WARNING, "") if state == State.WARNED else ""
    return Summary(
        namespace=namespace,
        name=name,
        state=state,
        idle_seconds=None if worked is None else max(0, int(now - worked)),
        seconds_left=None if stop_at is None else max(0, int(stop_at - now)),
        gpus=notebook.gpus,
        note=warning or " ".join(annotations.get(Key.PROBLEM, "").split()),
        kind=kind,
    )
