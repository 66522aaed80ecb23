import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.culling.history import DAY, HOUR, MINUTE, START, History, failing, jupyter
from webhook.api.timestamps import format_timestamp
from webhook.culling.evidence import Activity, NotebookProblem, ProblemCause, Server
from webhook.culling.notebook import Key, NotebookPod
from webhook.culling.reasons import State

IDLE = jupyter(worked=START)


def pod(ready=True, since=0, started=0):
    return NotebookPod("nb-0", START + started, START + started, ready, START + since)


@pytest.mark.parametrize("cause", ProblemCause)
def test_no_problem_lasts_long_enough_to_stop_a_notebook(cause):
    history = History()
    history.check(0, IDLE)
    assert history.check(30 * DAY, failing(cause), pod()) in (State.UNKNOWN, State.UNSUPPORTED)


@pytest.mark.parametrize(
    ("usage", "state"),
    [
        ({"millicores": 99, "gpu_percent": 4}, State.STOPPED),
        ({"millicores": 100}, State.ACTIVE),
        ({"gpu_percent": 5}, State.ACTIVE),
        (
            {"millicores": 0, "problems": (NotebookProblem(ProblemCause.GPU_UNKNOWN, "down"),)},
            State.UNKNOWN,
        ),
    ],
)
def test_use_protects_a_silent_job(usage, state):
    assert History().check(DAY, IDLE, **usage) is state


def test_the_clock_starts_when_a_silent_job_was_last_seen_working():
    history = History(warning_time=0)
    history.check(DAY, IDLE, millicores=900)
    history.restart_culler()
    states = [history.check(DAY + at, IDLE, millicores=2) for at in (HOUR - 1, HOUR)]
    assert states == [State.IDLE, State.STOPPED]


@pytest.mark.parametrize(("cap", "hours"), [(0, 1), (None, 2), (4 * HOUR, 5)])
def test_an_open_tab_counts_up_to_its_cap(cap, hours):
    history = History(open_tab_time=cap)
    minutes = range(0, DAY, MINUTE)
    states = (history.check(at, jupyter(worked=START, touched=START + at)) for at in minutes)
    assert next(at for at, s in zip(minutes, states, strict=True) if s is State.STOPPED) == (
        hours * HOUR
    )


def test_a_server_first_met_with_no_kernel_may_have_just_closed_one():
    def tab(at):
        return jupyter(started=START, touched=START + at)

    history = History(open_tab_time=0)
    assert history.check(DAY, tab(DAY)) is State.IDLE
    assert history.check(DAY + HOUR, tab(DAY + HOUR)) is State.STOPPED


@pytest.mark.parametrize(
    ("worked", "touched", "state"),
    [(None, DAY, State.IDLE), (None, DAY - HOUR, State.STOPPED), (START, DAY, State.STOPPED)],
    ids=["kernel just closed", "untouched for a whole limit", "old kernel and an open tab"],
)
def test_work_done_while_the_probes_failed_is_not_taken_for_idleness(worked, touched, state):
    history = History(open_tab_time=0)
    history.check(DAY - MINUTE, failing(), pod())
    assert history.check(DAY, jupyter(worked=worked, touched=START + touched), pod()) is state


def test_an_open_tab_gains_one_period_from_failed_probes_and_no_more():
    history = History(open_tab_time=0)
    history.check(DAY - MINUTE, failing(), pod())
    states = [history.check(at, jupyter(touched=START + at), pod()) for at in (DAY, DAY + HOUR)]
    assert states == [State.IDLE, State.STOPPED]


@pytest.mark.parametrize(
    ("activity", "its_pod"),
    [(jupyter(worked=START, started=START + DAY), None), (IDLE, pod(started=DAY))],
)
def test_a_new_server_or_pod_starts_the_clock_again(activity, its_pod):
    history = History({Key.LAST_ACTIVITY: format_timestamp(START)})
    assert history.check(DAY + 1, activity, its_pod) is State.IDLE


def test_a_code_server_that_was_never_opened_gets_one_period():
    history, unopened = History(), Activity(Server.CODE_SERVER)
    states = [history.check(at, unopened, millicores=1) for at in (DAY, DAY + HOUR)]
    assert states == [State.IDLE, State.STOPPED]


@pytest.mark.parametrize("server", [Server.CODE_SERVER, Server.KERNELS_ONLY])
def test_a_server_that_lists_no_terminals_is_idle_only_if_its_cpu_is_measured(server):
    quiet, history = Activity(server, worked=START), History()
    assert history.check(DAY, quiet, gpu_percent=0) is State.UNKNOWN
    assert history.events == ["TerminalStateUnknown"]
    assert History().check(DAY, quiet, millicores=1) is State.STOPPED
    assert History(unmeasured_terminals=True).check(DAY, quiet) is State.STOPPED


@pytest.mark.parametrize("written", ["last week", "2999-01-01T00:00:00Z", "2020-01-01T00:00:00"])
def test_a_bad_last_activity_neither_shortens_the_limit_nor_escapes_it(written):
    history = History({Key.LAST_ACTIVITY: written})
    assert history.check(DAY, IDLE) is State.IDLE
    history.restart_culler()
    assert history.check(DAY + HOUR, IDLE) is State.STOPPED
    assert history.events == ["BadAnnotation", "Culled"]


def test_use_alone_decides_only_after_a_whole_period_of_samples():
    history, rstudio = History(by_usage=True), failing(ProblemCause.NO_ENDPOINT)
    assert history.check(DAY, rstudio, pod()) is State.UNSUPPORTED
    assert history.check(2 * DAY, rstudio, pod(), millicores=1) is State.IDLE
    assert history.check(2 * DAY + HOUR, rstudio, pod(), millicores=1) is State.STOPPED


def test_use_alone_decides_nothing_unless_asked_to_or_behind_a_403():
    for history, cause in [
        (History(), ProblemCause.NO_ENDPOINT),
        (History(by_usage=True), ProblemCause.FORBIDDEN),
    ]:
        states = {history.check(at, failing(cause), pod(), millicores=1) for at in (0, DAY)}
        assert states <= {State.UNSUPPORTED, State.UNKNOWN}


@pytest.mark.parametrize("activity", [jupyter(busy=True), failing(ProblemCause.NO_ENDPOINT)])
def test_the_age_limit_warns_and_stops_whatever_the_notebook_does(activity):
    history = History({Key.IDLE_TIME: "never"}, max_age=DAY, warning_time=None)
    states = [history.check(at, activity, pod()) for at in (HOUR, DAY - 30 * MINUTE, DAY)]
    assert states == [State.EXEMPT, State.WARNED, State.STOPPED]
    assert history.notebook.annotations[Key.STOP_REASON].startswith("MaxAge: ")


def test_a_crash_loop_is_not_forgiven_for_its_moments_of_readiness():
    history, down = History(not_ready_time=HOUR), failing(ProblemCause.UNREACHABLE)
    assert history.check(MINUTE, down, pod(ready=False)) is State.NOT_READY
    history.check(20 * MINUTE, down, pod(ready=True, since=20 * MINUTE))
    assert history.check(HOUR, down, pod(ready=False, since=HOUR - 5)) is State.STOPPED


def test_a_pod_that_recovered_gets_a_new_not_ready_period():
    history, down = History(not_ready_time=HOUR), failing(ProblemCause.UNREACHABLE)
    history.check(MINUTE, down, pod(ready=False))
    history.check(20 * MINUTE, jupyter(busy=True), pod(ready=True, since=20 * MINUTE))
    assert history.check(HOUR, down, pod(ready=False, since=HOUR - 5)) is State.NOT_READY


def test_a_pod_that_is_not_ready_is_spared_while_it_works():
    history, unready = History(not_ready_time=HOUR), pod(ready=False)
    assert history.check(DAY, jupyter(busy=True), unready) is State.ACTIVE
    assert history.check(DAY, failing(), unready, millicores=4000) is State.NOT_READY


STEPS = st.tuples(
    st.integers(1, 50 * MINUTE),
    st.sampled_from(["busy", "worked", "quiet", "closed", "fails", "restart"]),
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(STEPS, max_size=30))
def test_a_stop_always_follows_a_quiet_answer_and_a_whole_limit_without_work(steps):
    history, elapsed, seen_working, on_server = History(), 0, 0, START
    slack = 0
    for wait, step in steps:
        elapsed += wait
        if step == "restart":
            history.restart_culler()
            slack = 10 * MINUTE  # What a throttled write may not have saved.
        if step in ("busy", "worked"):
            seen_working, on_server = elapsed, START + elapsed
        if step == "closed":
            on_server = None
        answer = jupyter(busy=step == "busy", worked=on_server, started=START)
        mark = history.notebook.time(Key.LAST_ACTIVITY) or 0

        state = history.check(elapsed, failing() if step == "fails" else answer)

        assert (history.notebook.time(Key.LAST_ACTIVITY) or 0) >= mark
        if state is State.STOPPED:
            assert step != "fails"
            assert elapsed - seen_working >= HOUR - slack
            return
        assert step == "fails" or elapsed - seen_working < HOUR
