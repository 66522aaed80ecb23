"""The same history with and without Ballast. `python -m tests.bench.twins` plays many more."""

import pytest

from tests.twins.apps import App
from tests.twins.directed import DIRECTED, ZONES
from tests.twins.history import History, history_of
from tests.twins.play import play, play_all
from tests.twins.stage import stage


@pytest.fixture(scope="module")
def twins(control_plane, installed):
    with stage(control_plane, installed) as built:
        yield built


def test_ballast_is_never_worse(twins):
    """These seeds leave little to chance, and so need no replays, which take minutes."""
    outcomes = play_all(twins, map(history_of, (2, 10, 25, 34)))
    assert [(each.history, each.faults) for each in outcomes if each.faults] == []


def test_scale_downs_leave_less_skew(twins):
    """Four random histories are too few to tell, since half of them end alike."""
    apps = tuple(App(f"app{index}", "Deployment", 30, "hard") for index in range(2))
    outcome = play(twins, History(ZONES, apps, tuple(("scale", app.name, 6) for app in apps)))
    assert (outcome.faults, outcome.ballast["skew"]) == ([], 0)
    assert outcome.stock["skew"] > 0


def test_a_drain_costs_no_owner_a_zone_however_late_the_watch(twins):
    kinds = ["Deployment"] * 3 + ["StatefulSet", "Job"]
    apps = tuple(App(f"app{index}", kind, 3, "hard") for index, kind in enumerate(kinds))
    # A second is longer than an admission waits for the watch.
    events = (("lag", 0.3), ("drain", "c0"), ("lag", 1.0), ("drain", "c1"), ("drain", "c0"))
    outcome = play(twins, History(ZONES, apps, events))
    assert (outcome.faults, outcome.ballast["skew"]) == ([], 0)


def test_a_job_keeps_max_skew_while_some_of_its_pods_are_refused(twins):
    job = App("app0", "Job", 1, "hard")
    outcome = play(twins, History(ZONES, (job,), (("refuse",), ("scale", "app0", 12))))
    assert (outcome.faults, outcome.ballast["broken"]) == ([], 0)


def test_pods_that_want_a_node_to_themselves_stay_even(twins):
    apps = (
        App("app0", "Deployment", 3, "hard", extra="anti-affinity"),
        App("app1", "StatefulSet", 3, "policy", extra="anti-affinity"),
        App("app2", "Deployment", 3, "policy", extra="port"),
    )
    rolls = [("roll", app.name) for app in apps]
    events = (*rolls, ("scale", "app0", 6), ("scale", "app0", 3), ("drain", "c0"))
    outcome = play(twins, History(ZONES, apps, events))
    assert (outcome.faults, outcome.ballast["skew"]) == ([], 0)


def test_rebalancing_mends_what_an_outage_leaves_with_stock(twins):
    apps = (App("app0", "Deployment", 3, "soft"), App("app1", "Deployment", 3, "policy"))
    events = (("lose", "c"), ("lag", 0.3), ("regain", "c"))
    outcome = play(twins, History(ZONES, apps, events, rebalanced=True))
    # Three pods in two zones have a skew of 1, and so the outage itself counts twice.
    assert (outcome.faults, outcome.ballast["skew"]) == ([], 2)
    assert outcome.stock["skew"] >= 6


@pytest.mark.parametrize("name", ["scheduler-restarts", "scheduler-restarts-hard"])
def test_a_zone_that_fills_before_the_pods_are_bound_costs_no_pod_its_place(twins, name):
    outcome = play(twins, DIRECTED[name])
    assert (outcome.faults, outcome.ballast["preempted"]) == ([], 0)


def test_a_pending_pod_that_a_drain_wakes_is_counted(twins):
    app = App("app0", "Deployment", 4, "hard", extra="hostname")
    events = (("drain", "a1"), ("lose", "c"), ("drain", "a0"))
    assert play(twins, History({"a": 3, "b": 1, "c": 2}, (app,), events)).faults == []


@pytest.mark.parametrize(
    ("zones", "replicas", "extra"),
    [({"a": 3, "b": 1, "c": 2}, 3, "port"), (ZONES, 6, "anti-affinity")],
)
def test_a_rollout_stays_even_when_it_needs_every_node_of_a_zone(twins, zones, replicas, extra):
    """Stock ends half of these rollouts skewed, and so several are played."""
    app = App("app0", "Deployment", replicas, "hard", extra=extra)
    outcomes = play_all(twins, [History(zones, (app,), (("roll", "app0"),))] * 4)
    assert [(each.faults, each.ballast["skew"]) for each in outcomes] == [([], 0)] * 4


def test_a_rollout_stays_even_after_drains_have_left_a_zone_one_node(twins):
    app = App("app0", "Deployment", 3, "hard", extra="anti-affinity")
    events = (("drain", "c1"), ("drain", "c0"), ("lag", 0.3), ("roll", "app0"))
    outcome = play(twins, History(ZONES, (app,), events))
    assert (outcome.faults, outcome.ballast["skew"]) == ([], 0)
