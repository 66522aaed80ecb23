"""What stops a drain, what only slows it, and an upgrade step by step."""

import pytest

from tests.reports.whatif.imagined import Imagined, row_of
from tests.support.builders import replica
from tests.support.cluster import by_zone

ALL = "kubernetes.io/os=linux"


@pytest.fixture
def world():
    return Imagined(a=1, b=1, c=1)


def found(scenario):
    return [(each.reason, each.name, each.remedy.action) for each in scenario.blockers]


def test_a_budget_that_only_slows_the_drain_is_no_blocker(world):
    world.run("web", "c-0 c-0 c-0")
    world.budget("web", "web", pods=3, allowed=1, maxUnavailable=1)
    scenario = world.drain()
    assert (scenario.blockers, scenario.survives, row_of(scenario).goes_down) == ([], True, False)


@pytest.mark.parametrize(
    ("spec", "action"),
    [
        ({"maxUnavailable": 0}, "set maxUnavailable: 1"),
        ({"minAvailable": 3}, "set minAvailable: 2"),
        ({"maxUnavailable": 1, "ready": 2}, "set maxUnavailable: 2"),
    ],
)
def test_a_budget_that_allows_nothing_blocks_only_where_its_pods_are(world, spec, action):
    world.run("web", "a-0 a-0 c-0")
    world.budget("guard", "web", pods=3, allowed=0, **spec)
    assert found(world.drain()) == [("BudgetAllowsNothing", "guard", action)]
    assert world.drain("kubernetes.io/hostname=b-0").survives


def test_a_budget_runs_out_when_replacements_find_no_node(world):
    world.run("web", "a-0 a-0 b-0 b-0 c-0 c-0", spread=by_zone())
    world.budget("web", "web", pods=6, allowed=1, maxUnavailable=1)
    for stock in (True, False):  # A cordon is no outage, so Ballast waits for the zone too.
        [(reason, _, action)] = found(world.drain(stock=stock))
        assert (reason, action[:27]) == ("BudgetRunsOut", "set nodeTaintsPolicy: Honor")


@pytest.mark.parametrize(("policy", "blockers"), [(None, 1), ("AlwaysAllow", 0)])
def test_a_pod_that_is_not_ready_is_held_by_a_budget_that_is_not_met(world, policy, blockers):
    world.place(replica(), a=1, c=1)
    spec = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": policy}
    world.budget("web", "web", pods=2, ready=0, allowed=0, **spec)
    blocker = "BudgetAllowsNothing", "web", "set unhealthyPodEvictionPolicy: AlwaysAllow"
    assert found(world.drain()) == [blocker] * blockers


def test_two_budgets_block_however_much_each_allows(world):
    world.run("web", "a-0 c-0")
    for name in ("one", "two"):
        world.budget(name, "web", pods=2, allowed=2, maxUnavailable=2)
    assert found(world.drain()) == [("OverlappingBudgets", "web", "leave them only the budget one")]


@pytest.mark.parametrize(
    ("details", "reasons"),
    [
        ({"kind": None}, ["BarePod"]),
        ({"volumes": [{"name": "cache", "emptyDir": {}}]}, ["LocalData"]),
        ({"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, ["OptOut"]),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}, ["OptOut"]),
        ({"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}, []),
        ({"kind": "DaemonSet", "volumes": [{"name": "cache", "emptyDir": {}}]}, []),
        ({"kind": "StatefulSet"}, []),
    ],
)
def test_a_pod_may_object_by_itself(world, details, reasons):
    world.run("web", "c-0", **details)
    scenario = world.drain()
    assert ([each.reason for each in scenario.blockers], scenario.survives) == (
        reasons,
        not reasons,
    )


def test_no_budget_holds_back_an_outage(world):
    world.run("web", "a-0 c-0")
    world.budget("web", "web", pods=2, allowed=0, maxUnavailable=0)
    assert world.lose().survives


def test_an_upgrade_needs_room_for_one_step_at_a_time(world):
    world.run("web", "a-0 b-0 c-0", cpu=8)
    assert [step.totals.pending for step in world.upgrade(ALL, unavailable=1)] == [0, 0, 0]
    assert [step.totals.pending for step in world.upgrade(ALL, unavailable=2)] == [1, 0]


def test_a_full_pool_needs_a_surge_node(world):
    world.run("web", "a-0 b-0 c-0", cpu=16)
    assert not world.upgrade(ALL, unavailable=1)[0].survives
    assert [(step.name, step.survives) for step in world.upgrade(ALL, surge=1)] == [
        ("a-0", True),
        ("b-0", True),
        ("c-0", True),
    ]
