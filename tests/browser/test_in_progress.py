"""Moves, drains and the reserve, as a running Ballast makes them."""

import pytest
from playwright.sync_api import expect

from tests.support.cluster import by_zone
from tests.support.drains import SURGE, evict, on_the_old_node, wait_for_budgets
from tests.support.rebalancing import add_budget
from tests.support.reserves import reserve_pods
from tests.support.waiting import eventually
from webhook.sandbox import launcher

pytestmark = [pytest.mark.browser, pytest.mark.serve(*SURGE)]


def test_a_drain_shows_its_move_and_its_budget_until_the_node_is_empty(
    cluster, ballast, dashboard, page
):
    with launcher.evictions_sent_to(ballast):
        launcher.wait_until_evictions_are_held(ballast)
        (web,) = on_the_old_node(cluster, "web")
        (old,) = web.pods()
        add_budget(cluster, maxUnavailable=0)
        wait_for_budgets(cluster)
        cluster.cordon("old")
        cluster.sandbox.kubelet.stop()
        assert "Ballast" in evict(cluster, old)

        page.goto(dashboard.url)
        name = f"{cluster.namespace}/web"
        expect(page.locator("#moves td")).to_contain_text(
            [name, "A drain", old["metadata"]["name"], "to be Ready on new", "until its deadline"]
        )
        expect(page.locator("#drains td")).to_contain_text(
            ["old", "Cordoned", "1 being replaced first", name]
        )
        cluster.sandbox.kubelet.start()
        expect(page.locator("#moves")).to_be_hidden()
        expect(page.get_by_role("link", name="Drains")).to_be_hidden()


def test_a_reserve_shows_its_status_and_its_pause_pods_are_no_workload(
    cluster, ballast, dashboard, page
):
    for zone in "abc":
        cluster.add_zone(zone, 1, cpu=8)
    cluster.deploy(replicas=6, cpu=1, spread=by_zone())
    cluster.reserve_policy("zones")
    try:
        page.goto(dashboard.url)
        expect(page.locator("#reserve h3")).to_contain_text("The room is held")
        expect(page.locator("#reserve h3")).to_contain_text("Every loss is covered")
        expect(page.locator('#reserve [data-key="a"] td')).to_contain_text(
            ["a", "✓ Covered", "cpu=1", "cpu=1", "none"]
        )
        expect(page.locator("#reserve .heading")).to_contain_text("3 pause pods hold 3 CPU")
        expect(page.locator("#totals")).to_contain_text("25%6 of 243 more is held in reserve")
        expect(page.locator('[data-node="a-0"]')).to_contain_text("Reserve")
        expect(page.locator("#workloads tbody .name")).to_have_text([f"{cluster.namespace}/web"])
    finally:
        cluster.kubectl("delete", "reservepolicies", "--all")
        eventually(lambda: reserve_pods(cluster.client), [])
