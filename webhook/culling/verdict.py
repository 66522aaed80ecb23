"""The decision: given the evidence, is this notebook kept, warned or stopped?"""

import math
from typing import NamedTuple

from webhook.api.timestamps import latest
from webhook.culling.clocks import Clocks, advance
from webhook.culling.deadline import Deadline, warn, warning_starts
from webhook.culling.evidence import Activity, Evidence, NotebookProblem, ProblemCause, Server
from webhook.culling.limits import CullLimits
from webhook.culling.notebook import Key, Notebook, NotebookPod
from webhook.culling.reasons import State, StopRule
from webhook.culling.settings import NEVER, CullSettings

_UNMEASURED_TERMINAL = NotebookProblem(
    ProblemCause.TERMINAL_UNKNOWN, "a terminal may hold a silent job, and nothing measures CPU use"
)
_UNLISTED_TERMINAL = NotebookProblem(
    ProblemCause.TERMINAL_UNKNOWN,
    "the server does not list its terminals, and nothing measures CPU use",
    "let the culler read its pod's metrics, or set CULL_UNMEASURED_TERMINALS=true",
)
# These editors have terminals but do not list them. An image that imitates /api/kernels is often
# code-server.
_HIDE_TERMINALS = (Server.CODE_SERVER, Server.KERNELS_ONLY)
# With these causes, no request was sent to the server, so nothing shows that it is down.
_NOT_TRIED = (ProblemCause.NO_TOKEN, ProblemCause.NOT_ASKED)


class CullVerdict(NamedTuple):
    state: State
    clocks: Clocks
    limits: CullLimits
    # The first limit that will be reached.
    deadline: Deadline | None = None
    # The deadline, or the end of the warning period if that is later. From then on the state is
    # STOPPED.
    stop_at: float | None = None
    problems: tuple[NotebookProblem, ...] = ()


def judge(
    notebook: Notebook,
    evidence: Evidence,
    clocks: Clocks,
    limits: CullLimits,
    settings: CullSettings,
    now: float,
) -> CullVerdict:
    """Judge a notebook that is not stopped."""
    activity, pod = evidence.activity, notebook.pod
    busy = activity.busy or _is_working(evidence, settings)
    before, clocks = clocks, advance(clocks, notebook, activity, busy, now)
    doubts = _doubts(evidence, settings)
    if not doubts and not _has_history(notebook, evidence, clocks):
        clocks = clocks._replace(worked=now)

    deadlines = []
    if not doubts and clocks.worked is not None:
        since = _with_open_tab(clocks.worked, activity.touched, limits, settings, now)
        if now >= since + limits.idle and _may_have_worked_unseen(notebook, activity):
            since = max(since, min(activity.touched or since, now))
            clocks = clocks._replace(worked=since)
        deadlines.append(Deadline(StopRule.IDLE, since, limits.idle))
    if (since_start := _running_since(notebook, pod, evidence, clocks)) is not None:
        deadlines.append(Deadline(StopRule.MAX_AGE, since_start, limits.age))
    has_failed = activity.problem is not None and activity.problem.cause not in _NOT_TRIED
    down = pod is not None and not pod.ready and has_failed
    if down and not busy and clocks.not_ready is not None:
        deadlines.append(Deadline(StopRule.NOT_READY, clocks.not_ready, limits.not_ready))
    deadline = min((d for d in deadlines if d.limit != NEVER), key=lambda d: d.at, default=None)

    warning, stop_at = None, None
    if deadline:
        warning, stop_at = warn(deadline, clocks.warning, settings, now)
    # A failed probe does not withdraw a warning. Otherwise a server that fails now and then would
    # be warned again and again, and never stopped.
    if warning or busy or not doubts or _has_worked_since_warning(before, clocks):
        clocks = clocks._replace(warning=warning)

    if stop_at is not None and now >= stop_at:
        state = State.STOPPED
    elif warning:
        state = State.WARNED
    elif down:
        state = State.NOT_READY
    elif limits.idle == NEVER:
        state = State.EXEMPT
    elif busy:
        state = State.ACTIVE
    elif doubts:
        state = State.UNSUPPORTED if doubts[0].cause is ProblemCause.NO_ENDPOINT else State.UNKNOWN
    else:
        state = State.IDLE
    # No problem is reported for a pod that is not ready, since that explains the failed probe. Nor
    # is one reported for an exempt notebook, since nothing depends on its probe.
    shown = () if down or limits.idle == NEVER else doubts
    reported = (doubt for doubt in shown if doubt.cause is not ProblemCause.NOT_ASKED)
    return CullVerdict(state, clocks, limits, deadline, stop_at, (*limits.problems, *reported))


def is_due(
    notebook: Notebook, clocks: Clocks, limits: CullLimits, settings: CullSettings, now: float
) -> bool:
    """Whether a warning or a stop needs the server's answer, at this check or the next.

    This only decides which servers are probed first. A server that is not probed is never taken to
    be idle.
    """
    if notebook.pod and not notebook.pod.ready and limits.not_ready != NEVER:
        return True
    if limits.idle == NEVER or Key.PROBLEM in notebook.annotations:
        return False
    worked = latest(clocks.worked or notebook.reported, notebook.started) or 0
    stop_at = notebook.time(Key.STOP_AT) or worked + limits.idle
    idle = Deadline(StopRule.IDLE, stop_at - limits.idle, limits.idle)
    return now + settings.period >= (stop_at if clocks.warning else warning_starts(idle, settings))


def _is_working(evidence: Evidence, settings: CullSettings) -> bool:
    activity, usage = evidence
    computing = max(usage.millicores or 0, activity.millicores or 0) >= settings.cpu_threshold
    return computing or (usage.gpu_percent or 0) >= settings.gpu_threshold


def _has_worked_since_warning(before: Clocks, after: Clocks) -> bool:
    """Whether the notebook worked after its warning.

    Whole seconds are compared, as they are stored.
    """
    if before.warning is None or after.worked is None:
        return False
    return math.floor(after.worked) > min(before.worked or math.inf, before.warning.at)


def _doubts(evidence: Evidence, settings: CullSettings) -> tuple[NotebookProblem, ...]:
    """Every problem that keeps this evidence from showing that the notebook is idle."""
    problem, usage = evidence.activity.problem, evidence.usage
    measured = usage.millicores is not None or usage.gpu_percent is not None
    is_unmeasured = usage.millicores is None and not usage.problems
    if problem is None and is_unmeasured and not settings.unmeasured_terminals:
        if evidence.activity.terminals:
            return (_UNMEASURED_TERMINAL,)
        if evidence.activity.server in _HIDE_TERMINALS:
            return (_UNLISTED_TERMINAL,)
    if problem is None or (
        problem.cause is ProblemCause.NO_ENDPOINT and settings.by_usage and measured
    ):
        return usage.problems
    return (problem, *usage.problems)


def _has_history(notebook: Notebook, evidence: Evidence, clocks: Clocks) -> bool:
    """Whether the stored time of the last work can be trusted.

    If not, the idle period starts now.
    """
    if evidence.activity.problem and clocks.worked is not None:
        # The notebook is judged by its usage alone. A sample says nothing about the time when no
        # culler was judging the notebook, so the last check must have succeeded too.
        return notebook.annotations.get(Key.STATE) in (State.ACTIVE, State.IDLE, State.WARNED)
    return clocks.worked is not None


def _may_have_worked_unseen(notebook: Notebook, activity: Activity) -> bool:
    """Whether a kernel may have been used and closed while the probes were failing.

    The only sign of such work is the time of the server's last request.
    """
    return activity.worked is None and notebook.annotations.get(Key.STATE) == State.UNKNOWN


def _with_open_tab(
    worked: float, touched: float | None, limits: CullLimits, settings: CullSettings, now: float
) -> float:
    """The start of the idle period, once requests from an open tab are counted.

    Editing files looks just like a forgotten tab, so both count for a while after real work.
    """
    cap = limits.idle if settings.open_tab_time is None else settings.open_tab_time
    return max(worked, min(touched or worked, worked + cap, now))


def _running_since(
    notebook: Notebook, pod: NotebookPod | None, evidence: Evidence, clocks: Clocks
) -> float | None:
    """The time from which MAX_AGE counts.

    If there is a pod, this is the pod's start, because a container that restarts frees nothing.
    """
    if pod:
        return latest(pod.started or pod.created, clocks.resumed)
    start = latest(notebook.started, evidence.activity.started, clocks.resumed)
    return start or notebook.created
