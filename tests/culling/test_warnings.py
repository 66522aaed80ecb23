"""No stop without a whole warning period, on a clock that the test moves."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.culling.history import DAY, HOUR, MINUTE, START, History, failing, jupyter
from webhook.api.timestamps import format_timestamp
from webhook.culling.notebook import Key, NotebookPod
from webhook.culling.reasons import State
from webhook.culling.settings import CullSettings
from webhook.culling.verdict import is_due

IDLE = jupyter(worked=START)
WARNED, STOPPED = State.WARNED, State.STOPPED


def states(history, *times, activity=IDLE, pod=None):
    """Each check by a new process, as with `--once`."""
    return [history.restart_culler() or history.check(at, activity, pod) for at in times]


def test_a_warning_that_comes_in_time_fits_inside_the_limit():
    history = History(warning_time=10 * MINUTE)
    assert states(history, 2999, 3000, 3599, 3600) == [State.IDLE, WARNED, WARNED, STOPPED]
    assert history.events == ["CullingSoon", "Culled"]


def test_a_warning_longer_than_the_limit_takes_its_second_half():
    assert states(History(warning_time=DAY), 1799, 1800, 3600) == [State.IDLE, WARNED, STOPPED]


@pytest.mark.parametrize(
    ("limit", "warning_time", "found", "period"),
    [
        (HOUR, 10 * MINUTE, 9 * DAY, 10 * MINUTE),
        (HOUR, 10 * MINUTE, HOUR - 1, 10 * MINUTE),
        (HOUR, 2 * HOUR, 9 * DAY, 2 * HOUR),
        (DAY, None, 9 * DAY, 30 * MINUTE),
        (10 * MINUTE, None, 9 * DAY, 5 * MINUTE),
    ],
)
def test_a_notebook_found_late_gets_the_whole_period(limit, warning_time, found, period):
    history = History(idle_time=limit, warning_time=warning_time)
    assert states(history, found, found + period - 1) == [WARNED, WARNED]
    assert history.notebook.time(Key.STOP_AT) == START + found + period
    assert states(history, found + period) == [STOPPED]
    assert history.events == ["CullingSoon", "Culled"]


@pytest.mark.parametrize("limit", ["max_age", "not_ready_time"])
def test_the_other_limits_warn_first_too(limit):
    history, pod = (
        History(warning_time=MINUTE, **{limit: HOUR}),
        NotebookPod("nb-0", START, since=START),
    )
    times = (DAY, DAY + 59, DAY + 60)
    assert states(history, *times, activity=failing(), pod=pod) == [WARNED, WARNED, STOPPED]


def test_zero_turns_warnings_off():
    assert states(History(warning_time=0), DAY) == [STOPPED]


def test_a_warning_from_before_the_last_work_does_not_count():
    history = History(warning_time=MINUTE)
    history.check(DAY, IDLE)
    assert states(history, 3 * DAY, activity=jupyter(worked=START + 2 * DAY)) == [WARNED]
    assert history.events == ["CullingSoon", "CullingSoon"]


@pytest.mark.parametrize("typed", [DAY - 1, DAY + 1])
@pytest.mark.parametrize("doubt", [{"terminals": 1}, {"problem": failing().problem}])
def test_work_withdraws_a_warning_even_if_idleness_is_in_doubt(typed, doubt):
    history = History(warning_time=MINUTE)
    states(history, DAY, activity=jupyter(worked=START + 0.5))
    states(history, DAY + 1, activity=jupyter(worked=START + 0.5, **doubt))
    assert Key.WARNING in history.notebook.annotations

    states(history, DAY + 2, activity=jupyter(worked=START + typed, **doubt))

    assert Key.WARNING not in history.notebook.annotations
    assert history.events[-1] == "CullingWithdrawn"


def test_a_shorter_limit_never_stops_it_before_the_time_that_was_announced():
    history = History(warning_time=None)
    history.check(30 * MINUTE, IDLE)
    history.settings = CullSettings(idle_time=10 * MINUTE)
    assert states(history, 40 * MINUTE) == [WARNED]
    assert history.events == ["CullingSoon", "CullingSoon"]


def test_a_failed_probe_neither_withdraws_the_warning_nor_lets_the_stop_happen():
    history = History(warning_time=MINUTE)
    history.check(DAY, IDLE)
    assert states(history, DAY + 90, activity=failing()) == [State.UNKNOWN]
    assert states(history, DAY + 120) == [STOPPED]
    assert history.events == ["CullingSoon", "ProbeForbidden", "Culled"]


@pytest.mark.parametrize("written", ["soon", format_timestamp(START + 999 * DAY)])
def test_a_spoiled_warning_time_neither_skips_the_warning_nor_escapes_the_stop(written):
    history = History(warning_time=MINUTE)
    history.check(DAY, IDLE)
    history.notebook.annotations[Key.WARNED_AT] = written
    assert states(history, DAY + 60, DAY + 120) == [WARNED, STOPPED]


def test_a_warning_in_other_words_is_the_same_warning():
    history = History(warning_time=MINUTE)
    history.check(DAY, IDLE)
    history.notebook.annotations[Key.WARNING] = "Dieses Notebook wird bald angehalten"
    assert states(history, DAY + 59, DAY + 60) == [WARNED, STOPPED]
    assert history.events == ["CullingSoon", "Culled"]


@pytest.mark.parametrize(
    ("limit", "words"),
    [("idle_time", "idle"), ("max_age", "running"), ("not_ready_time", "not ready")],
)
@pytest.mark.parametrize(("said", "last"), [("1h30m", STOPPED), ("2h", WARNED)])
def test_a_stored_warning_with_no_id_counts_for_the_limit_that_it_names(limit, words, said, last):
    stored = {
        Key.WARNING: "Will be stopped at 2027-01-16T08:01:00Z: "
        f"{words} since 2027-01-15T08:00:00Z, limit {said}",
        Key.WARNED_AT: "2027-01-16T08:00:00.000000Z",
    }
    history = History(stored, warning_time=MINUTE, **{limit: 90 * MINUTE})
    activity = IDLE if limit == "idle_time" else failing()
    pod = NotebookPod("nb-0", START, since=START)
    assert states(history, DAY + 59, DAY + 60, activity=activity, pod=pod) == [WARNED, last]
    assert history.events == ["Culled" if last is STOPPED else "CullingSoon"]


def test_a_problem_in_other_words_raises_no_second_event():
    history = History({Key.PROBLEM: "ProbeForbidden: in other words"})
    history.check(DAY, failing())
    assert history.events == []


STEPS = st.tuples(st.integers(1, 2 * HOUR), st.sampled_from(["busy", "worked", "quiet", "fails"]))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(STEPS, max_size=30))
def test_every_stop_follows_a_whole_warning_that_nothing_has_overtaken(steps):
    history, elapsed, worked, warned = History(warning_time=10 * MINUTE), 0, 0, None
    for wait, step in steps:
        elapsed += wait
        if step in ("busy", "worked"):
            worked, warned = elapsed, None
        answer = jupyter(busy=step == "busy", worked=START + worked)
        history.events.clear()
        (state,) = states(history, elapsed, activity=failing() if step == "fails" else answer)
        if "CullingSoon" in history.events:
            warned = elapsed
        if state is STOPPED:
            assert warned is not None
            assert elapsed - warned >= 10 * MINUTE
            return


def test_a_server_is_due_just_before_its_warning_and_its_stop():
    history = History(warning_time=10 * MINUTE)

    def due(*minutes):
        notebook, clocks, limits = history.notebook, history.last.clocks, history.last.limits
        times = (START + at * MINUTE for at in minutes)
        return [is_due(notebook, clocks, limits, history.settings, now) for now in times]

    history.check(MINUTE, IDLE)
    assert due(48, 49) == [False, True]
    history.check(50 * MINUTE, IDLE)
    assert due(58, 59) == [False, True]
    history.check(60 * MINUTE, failing())
    assert due(61) == [False]
