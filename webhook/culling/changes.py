"""Works out which annotations a verdict changes, and the Events that announce the change.

Each Event belongs to a change of annotation, and is recorded only once that change is stored. So
the next check, the next process or another replica never records the same Event again.
"""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.api.timestamps import format_timestamp, parse_timestamp
from webhook.culling.clocks import format_exactly, is_spoiled
from webhook.culling.evidence import NotebookProblem, ProblemCause, Recognition, Server
from webhook.culling.notebook import Key, Notebook
from webhook.culling.reasons import State, StopRule
from webhook.culling.verdict import CullVerdict

# A value of None removes the annotation.
Patch = dict[str, str | None]

# A notebook in constant use is written this often, or four times in each idle limit if that is more
# often. So a crash of the culler can forget at most this much of a notebook's recent work.
MAX_WRITE_INTERVAL = 600.0

CULLED, CULLING_SOON = "Culled", "CullingSoon"

_IN_USE = {State.ACTIVE, State.IDLE}
_MOVING = {Key.LAST_ACTIVITY, Key.STOP_AT}
_ONLY_WHILE_RUNNING = (
    Key.STOP_AT,
    Key.WARNING,
    Key.WARNED_AT,
    Key.WARNING_ID,
    Key.SERVER,
    Key.PROBLEM,
    Key.NOT_READY_SINCE,
    Key.RESUMED_AT,
)


class Notice(NamedTuple):
    reason: str
    message: str
    warning: bool = False


class Change(NamedTuple):
    patch: Patch
    notices: tuple[Notice, ...] = ()


def record_verdict(
    notebook: Notebook,
    verdict: CullVerdict,
    last: CullVerdict | None,
    now: float,
    server: Recognition | None = None,
) -> Change:
    """The change that stores a verdict. `last` is this process's previous verdict, if any."""
    clocks, deadline, warning = verdict.clocks, verdict.deadline, verdict.clocks.warning
    mark: Patch = {Key.LAST_ACTIVITY: _time(clocks.worked)}
    if deadline and verdict.state is State.STOPPED:
        notice = Notice(CULLED, f"Stopped the notebook: {deadline}")
        return Change(_differing(notebook, mark | stop(deadline.rule, str(deadline))), (notice,))

    wanted: Patch = {
        Key.STATE: verdict.state,
        Key.STOP_AT: _time(verdict.stop_at),
        Key.WARNING: warning.text if warning else None,
        Key.WARNED_AT: format_exactly(warning.at) if warning else None,
        Key.WARNING_ID: warning.id if warning else None,
        Key.SERVER: _server(notebook, server),
        Key.PROBLEM: "\n".join(map(str, verdict.problems)) or None,
        Key.RESUMED_AT: _time(clocks.resumed),
        Key.NOT_READY_SINCE: _time(clocks.not_ready),
        Key.STOP_REASON: None,
    }
    patch = _differing(notebook, mark | wanted)
    interval = min(MAX_WRITE_INTERVAL, verdict.limits.idle / 4)
    if not _has_settled(verdict, last, now) and _can_wait(notebook, patch, interval):
        return Change({})
    return Change(patch, _notices(notebook, verdict, now))


def record_stopped(notebook: Notebook) -> Change:
    """Record that a notebook is stopped, whoever stopped it.

    If a later culler finds the notebook running, it then knows that the notebook was started again.
    """
    return Change(_differing(notebook, _stopped()))


def stop(rule: StopRule, detail: str) -> Patch:
    return _stopped() | {Key.STOP_REASON: f"{rule}: {detail}"}


def start(now: float) -> Patch:
    return {
        Key.STOP_REASON: None,
        Key.STATE: None,
        Key.RESUMED_AT: format_timestamp(now),
        Key.LAST_ACTIVITY: format_timestamp(now),
    }


def patched(annotations: Mapping[str, str], patch: Patch) -> dict[str, str]:
    return {key: value for key, value in {**annotations, **patch}.items() if value is not None}


def _stopped() -> Patch:
    cleared: Patch = dict.fromkeys(_ONLY_WHILE_RUNNING)
    return cleared | {Key.STATE: State.STOPPED}


def _server(notebook: Notebook, found: Recognition | None) -> str | None:
    """The annotation that remembers the kind of server.

    Jupyter is always the first guess, so it is stored only on a platform that also has web apps.
    There, a Jupyter server that stops answering could otherwise be mistaken for a web app.
    """
    if found is None or (found.server is Server.JUPYTER and notebook.reported is None):
        return None
    return f"{found.server} {format_exactly(found.at)}"


def _time(moment: float | None) -> str | None:
    return None if moment is None else format_timestamp(moment)


def _differing(notebook: Notebook, wanted: Patch) -> Patch:
    return {key: value for key, value in wanted.items() if notebook.annotations.get(key) != value}


def _has_settled(verdict: CullVerdict, last: CullVerdict | None, now: float) -> bool:
    """Whether the clocks have stopped moving, so that this write will be the last one."""
    if last is None:
        return verdict.clocks.worked != now
    return verdict.clocks.worked == last.clocks.worked and verdict.deadline == last.deadline


def _can_wait(notebook: Notebook, patch: Patch, interval: float) -> bool:
    """Whether the patch holds only what ordinary use changes, and by less than `interval`."""
    for key, value in patch.items():
        written = notebook.annotations.get(key)
        if key in _MOVING:
            old, new = parse_timestamp(written), parse_timestamp(value)
            if old is None or new is None or abs(new - old) >= interval:
                return False
        elif key != Key.STATE or not {written, value} <= _IN_USE:
            return False
    return True


def _notices(notebook: Notebook, verdict: CullVerdict, now: float) -> tuple[Notice, ...]:
    known = notebook.annotations.get(Key.PROBLEM, "").splitlines()
    notices = [Notice(p.cause, p.advice, True) for p in verdict.problems if _is_new(p, known)]
    if is_spoiled(notebook, Key.LAST_ACTIVITY, now):
        message = f"{Key.LAST_ACTIVITY} was not a time in the past, so the idle period starts again"
        notices.append(Notice(ProblemCause.BAD_ANNOTATION, message, True))
    warning = verdict.clocks.warning
    if warning and warning.at == now:
        notices.append(Notice(CULLING_SOON, warning.text, True))
    elif not warning and Key.WARNING in notebook.annotations:
        notices.append(Notice("CullingWithdrawn", "The notebook is no longer about to be stopped"))
    return tuple(notices)


def _is_new(problem: NotebookProblem, known: list[str]) -> bool:
    """Whether a problem's cause is new. A change of wording alone must not repeat its Event."""
    return not any(line.startswith(f"{problem.cause}:") for line in known)
