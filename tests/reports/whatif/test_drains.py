"""What stops a drain, what only slows it, and an upgrade step by step."""

import pytest
from msgspec.structs import replace

from tests.reports.whatif.imagined import Imagined, row_of
from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.cluster.kinds import Kind

ALL = "kubernetes.io/os=linux"


@pytest.fixture
def world():
    return Imagined(a=1, b=1, c=1)


def found(scenario):
    return [
        (each.reason, each.name, each.remedy and each.remedy.action) for each in scenario.blockers
    ]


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
    world.run("web", "c-0 a-0 a-0")
    if "ready" in spec:
        world.view.add_pod(replace(world.view.pods.get("default", "web-2"), ready=False))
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
    assert found(world.drain()) == [
        ("OverlappingBudgets", "web", "take them out of the budget two")
    ]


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


def test_an_empty_dir_is_a_note_in_an_upgrade(world):
    world.run("web", "c-0", volumes=[{"name": "cache", "emptyDir": {}}])
    for steps in (world.upgrade(ALL, surge=1), world.upgrade(ALL, unavailable=1)):
        assert all(step.survives for step in steps)
        assert [(n.reason, n.remedy) for n in steps[2].notes] == [("LocalData", None)]


def test_a_budget_is_not_loosened_at_the_cost_of_a_quorum(world):
    world.run("db", "c-0 a-0 b-0", "StatefulSet")
    world.view.add_pod(replace(world.view.pods.get("default", "db-2"), ready=False))
    world.budget("db", "db", pods=3, ready=2, allowed=0, maxUnavailable=1)
    assert found(world.drain()) == [
        ("BudgetAllowsNothing", "db", "first get all 3 of its pods Ready")
    ]


def test_a_budget_that_is_behind_its_own_change_allows_nothing(world):
    world.run("web", "a-0 c-0")
    metadata = {"name": "web", "namespace": "default", "generation": 2}
    spec = {"selector": {}, "maxUnavailable": 0}
    status = {"observedGeneration": 1, "disruptionsAllowed": 1, "expectedPods": 2}
    world.put(Kind.BUDGETS, {"metadata": metadata, "spec": spec, "status": status})
    assert found(world.drain()) == [("BudgetAllowsNothing", "web", None)]


def test_a_pod_that_tolerates_the_cordon_is_no_blocker_if_it_cannot_come_back(world):
    everything = [{"operator": "Exists"}]
    world.run("web", "c-0", tolerations=everything)
    world.run("api", "c-0", tolerations=everything, nodeSelector={"kubernetes.io/hostname": "a-0"})
    assert [each[:2] for each in found(world.drain())] == [("ComesBack", "web")]


@pytest.mark.parametrize(("hard", "used", "recovers"), [(2, 2, True), (1, 2, False)])
def test_a_full_quota_takes_a_replacement_and_an_overdrawn_one_does_not(
    world, hard, used, recovers
):
    world.run("web", "a-0 c-0")
    world.set_replicas(3, refused=True)
    status = {"hard": {"pods": hard}, "used": {"pods": used}}
    world.put(Kind.QUOTAS, {"metadata": {"name": "q", "namespace": "default"}, "status": status})
    assert row_of(world.drain()).recovers == recovers


def test_a_controller_that_reports_refused_pods_replaces_none(world):
    world.run("web", "a-0 c-0")
    world.set_replicas(3, refused=True)
    row = row_of(world.drain())
    assert (row.reasons, row.remedy) == (
        ["its controller reports that it cannot create pods"],
        None,
    )
