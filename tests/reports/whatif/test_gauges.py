"""The verdict for each zone, as `serve` exports it."""

import pytest
from prometheus_client import REGISTRY

from tests.reports.whatif.imagined import Imagined
from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.api.settings import Mode, Settings
from webhook.reports.whatif.gauges import ZoneLossGauges
from webhook.runtime.pace import Pace


def sample(name, zone, **labels):
    return REGISTRY.get_sample_value(f"ballast_zone_loss_{name}", {"zone": zone, **labels})


@pytest.fixture
def judge(monkeypatch, request):
    monkeypatch.setattr(Pace, "is_resting", False)

    def judge(world, mode=Mode.ENFORCE):
        gauges = ZoneLossGauges(world.live, Settings(mode))
        request.addfinalizer(gauges.pause)
        for _ in "abc":
            gauges.step()
        return gauges

    return judge


@pytest.mark.parametrize(("mode", "pending"), [(Mode.ENFORCE, 0), (Mode.AUDIT, 1)])
def test_the_verdict_is_for_the_mode_that_ballast_runs_in(judge, mode, pending):
    world = Imagined(a=1, b=1, c=1)
    world.run("web", "a-0 b-0 c-0", spread=by_zone())
    judge(world, mode)
    assert [sample("pending_pods", zone) for zone in "abc"] == [pending] * 3
    assert (sample("survives", "a"), sample("workloads", "a", outcome="short")) == (
        not pending,
        pending,
    )


def test_a_stateful_set_that_keeps_serving_is_told_apart_from_one_that_is_down(judge):
    world = Imagined(a=1, b=1, c=1)
    world.run_on_disks("db", "a-0 b-0 c-0")
    world.run_on_disks("single", "c-0")
    judge(world)
    found = [[sample("workloads", z, outcome=o) for o in ("down", "short", "held")] for z in "bc"]
    assert found == [[0, 0, 1], [1, 0, 1]]
    assert [sample("survives", zone) for zone in "bc"] == [1, 0]


def test_a_zone_that_is_gone_takes_its_series_along_and_a_last_zone_has_none(judge):
    world = Imagined(a=1, b=1, c=1)
    gauges = judge(world)
    for node, left in (("c-0", [1, 1, None]), ("b-0", [None] * 3)):
        world.view.remove_node(node)
        gauges.step()
        assert [sample("survives", zone) for zone in "abc"] == left


@pytest.mark.parametrize(
    ("nodes", "survive", "survives"),
    [("c-0 c-0 c-0", None, 0), ("c-0 c-0 c-0", "Ignore", 1), ("a-0 b-0", "Sometimes", 0)],
)
def test_the_gauge_has_the_verdict_of_the_command(judge, nodes, survive, survives):
    world = Imagined(a=1, b=1, c=1)
    world.run("web", nodes, survive=survive)
    judge(world)
    assert (sample("survives", "c"), world.answer().survives) == (survives, survives)


def test_a_burst_of_new_pods_puts_the_verdict_off_but_not_for_good(judge):
    world = Imagined(a=1, b=1, c=1)
    for _ in range(100):
        world.see(replica())
    gauges = judge(world)
    assert sample("survives", "a") is None
    world.now += 121
    gauges.step()
    assert sample("survives", "a") == 1
