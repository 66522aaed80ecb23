"""A notebook as the culler last left it, read from its annotations with no probe."""

import msgspec

from webhook.culling.notebook import Key, Notebook
from webhook.culling.reasons import State

# A running notebook that no culler has judged since it started.
UNCHECKED = "unchecked"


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


def summarize(notebook: Notebook, now: float) -> Summary:
    namespace, name = notebook.ref
    annotations = notebook.annotations
    if notebook.stopped:
        reason = annotations.get(Key.STOP_REASON, "")
        return Summary(namespace, name, State.STOPPED, None, None, 0, reason)
    state = annotations.get(Key.STATE, UNCHECKED)
    if state == State.STOPPED:
        return Summary(namespace, name, UNCHECKED, None, None, notebook.gpus, "")

    worked, stop_at = notebook.time(Key.LAST_ACTIVITY), notebook.time(Key.STOP_AT)
    if state == State.ACTIVE:
        worked = now  # The annotation lags, since writes for busy notebooks are throttled.
    elif state in (State.UNKNOWN, State.UNSUPPORTED, State.NOT_READY):
        worked = None
    return Summary(
        namespace=namespace,
        name=name,
        state=state if state in tuple(State) else UNCHECKED,
        idle_seconds=None if worked is None else max(0, int(now - worked)),
        seconds_left=None if stop_at is None else max(0, int(stop_at - now)),
        gpus=notebook.gpus,
        note=annotations.get(Key.WARNING) or " ".join(annotations.get(Key.PROBLEM, "").split()),
    )
