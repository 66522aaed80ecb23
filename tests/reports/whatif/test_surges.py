"""What a drain does when Ballast starts replacements first, and what it would do if it did."""

import pytest

from tests.reports.check.shop import Shop, verdict_on
from tests.reports.whatif.imagined import row_of
from tests.reports.whatif.test_installation import deployment, install
from tests.spread.drains.worlds import APART_BY_ZONE, SPOT, SURGING, Draining
from tests.support.cluster import by_zone
from webhook.api.annotations import SURGE_EVICTIONS, SURVIVE
from webhook.api.names import EVICTION_WEBHOOK
from webhook.api.settings import DEFAULTS
from webhook.cli.whatif.tables import print_answer
from webhook.cluster.kinds import Kind
from webhook.reports.check.disruption_problems import assess_disruptions
from webhook.reports.installation import installation_of
from webhook.reports.lone_budgets import lone_budgets
from webhook.reports.whatif import disruptions
from webhook.reports.whatif.assessment import assess


@pytest.fixture
def world():
    world = Draining()
    world.add_node("a-0", "a")
    return world


def drain_of(world):
    return [disruptions.drain(world.view.nodes, "kubernetes.io/hostname=a-0")]


def played(world, settings):
    return assess(world.view, drain_of(world), settings).scenarios[0]


def test_with_it_on_a_single_replica_neither_goes_down_nor_blocks(world):
    world.run()
    world.run(app="plain")
    world.budget()
    scenario = played(world, SURGING)
    assert (scenario.survives, scenario.blockers, scenario.totals.down) == (True, [], 0)
    assert [(row.surges, row.kept_serving) for row in scenario.workloads] == [(True, 1)] * 2


@pytest.mark.parametrize("settings", [DEFAULTS, None])
def test_with_it_off_the_answer_names_what_it_would_remove(world, settings, capsys):
    world.run()
    world.run(app="plain")
    world.run(app="db", kind="StatefulSet")
    world.budget()
    print_answer(assess(world.view, drain_of(world), settings), "Draining")
    said = "Ballast would remove 1 blocker (default/web) and 1 gap (default/plain)."
    assert said in capsys.readouterr().out
    (flaw,) = assess_disruptions(world.view, drain_of(world), settings)[1]
    assert flaw.remedy.endswith("run Ballast with --surge-evictions")


def test_check_names_what_it_would_remove_from_a_change():
    shop = Shop()
    change = [shop.app("mail", 1), shop.app("queue", 1), shop.budget("queue", minAvailable=1)]
    said = verdict_on(change)["surgeWouldRemove"]
    assert said.startswith("1 blocker (shop/queue) and ")
    assert "shop/mail" in said


@pytest.mark.parametrize(
    "details",
    [
        {"annotations": {SURGE_EVICTIONS: "false"}},
        {"spec": {"strategy": {"type": "Recreate"}}},
        {"nodeSelector": {"kubernetes.io/hostname": "a-0"}},
        {"tolerations": [{"operator": "Exists"}]},
        {"kind": "StatefulSet"},
    ],
)
def test_it_promises_nothing_that_the_webhook_would_let_through(world, details):
    (pod,) = world.run(**details)
    world.budget()
    on, off = played(world, SURGING), played(world, DEFAULTS)
    assert "BudgetAllowsNothing" in [each.reason for each in on.blockers]
    assert not any(each.surge_would_help for each in (*off.blockers, *off.workloads))
    world.add_node("a-0", "a", cordoned=True)
    assert not world.ask(pod).holds


def test_a_budget_that_one_more_pod_would_not_satisfy_still_blocks(world):
    world.run()
    world.budget(desired=2)
    assert [each.name for each in played(world, SURGING).blockers] == ["web"]


@pytest.mark.parametrize(("hard", "kept"), [(3, 0), (4, 1)])
def test_it_promises_no_two_pods_the_same_spare_quota(world, hard, kept):
    world.run()
    world.run(app="mail")
    world.quota(hard=hard, used=2)
    assert [row.kept_serving for row in played(world, SURGING).workloads] == [kept] * 2


def test_a_workload_keeps_what_it_needs_and_no_more(world):
    world.run("a-0 a-0 a-0 a-0", annotations={SURVIVE: "50%"})
    rows = [row_of(played(world, each)) for each in (DEFAULTS, SURGING)]
    assert [(row.kept_serving, row.passes) for row in rows] == [(0, False), (2, True)]


def test_replacements_leave_a_drained_zone(world):
    world.add_node("a-1", "b")
    world.run("a-0 a-1", spread=by_zone())
    assert [row_of(played(world, each)).pending for each in (DEFAULTS, SURGING)] == [1, 0]


def test_the_webhook_entry_shows_that_it_is_on(world):
    install(world, deployment("--surge-evictions"), "a-1")
    assert not installation_of(world.view).settings.holds_evictions
    entry = {"metadata": {"name": "ballast"}, "webhooks": [{"name": EVICTION_WEBHOOK}]}
    world.put(Kind.VALIDATING_WEBHOOKS, entry)
    assert installation_of(world.view).settings.holds_evictions


@pytest.mark.parametrize(
    ("nodes", "details", "desired", "is_named"),
    [
        ("a-0", {}, 1, True),
        ("a-0", {}, 0, False),
        ("a-0 a-1", {}, 1, False),
        ("a-0", {"kind": "StatefulSet"}, 1, False),
        ("a-0", {"spec": {"strategy": {"type": "Recreate"}}}, 1, False),
        ("a-0", {"labels": {SURGE_EVICTIONS: "false"}}, 1, False),
        ("a-0", {"tolerations": [{"operator": "Exists"}]}, 1, False),
        ("a-0", {"nodeSelector": {"kubernetes.io/hostname": "a-0"}}, 1, False),
        ("a-0", {"affinity": APART_BY_ZONE}, 1, False),
        ("a-0", {"spread": by_zone()}, 1, True),
    ],
)
def test_a_budget_can_go_only_if_ballast_keeps_its_one_pod_up(
    world, nodes, details, desired, is_named
):
    world.run(nodes, **details)
    world.budget(desired=desired)
    assert [each.name for each in lone_budgets(world.view, SURGING, None)] == ["web"] * is_named


def test_a_pod_that_needs_a_spot_nodes_whole_notice_is_kept_up_only_by_a_budget(world):
    world.add_node("a-0", "a", labels=SPOT)
    world.run(terminationGracePeriodSeconds=120)
    assert row_of(played(world, SURGING)).goes_down
    world.budget()
    assert (played(world, SURGING).survives, lone_budgets(world.view, SURGING, None)) == (True, [])
