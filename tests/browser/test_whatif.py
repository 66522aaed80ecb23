"""The what-if panel in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.cluster import by_zone

pytestmark = pytest.mark.browser


def test_a_zone_or_a_node_can_be_taken_away(cluster, dashboard, page):
    cluster.add_zones(a=1, b=1, c=1)
    cluster.deploy(replicas=3, spread=by_zone())
    cluster.deploy("cache", replicas=1, nodeSelector={"topology.kubernetes.io/zone": "c"})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(dashboard.url)
    panel, rows = page.locator("#whatif"), page.locator("#whatif tr[data-key]")

    page.get_by_label("Lose", exact=True).select_option("zone:c")
    sides, pending = panel.locator(".comparison thead th"), panel.locator(".comparison tbody tr")
    expect(sides).to_have_text(["Stock Kubernetes", "With Ballast"])
    expect(pending.first.locator("td")).to_have_text(["2", "1"])
    page.get_by_label("Assume").select_option("ballast")
    expect(rows).to_contain_text(["cache", "web"])
    expect(rows).to_contain_text(["Down", "Recovers"])
    expect(rows.first).to_contain_text("from its nodeSelector")
    expect(sides).to_have_text(["With Ballast", "Stock Kubernetes"])
    expect(pending.first.locator("td")).to_have_text(["1", "2"])
    expect(rows.locator('[data-column="Pending, stock"]')).to_have_text(["1", "1"])
    expect(page.locator("[data-lost]")).to_have_attribute("data-node", "c-0")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.get_by_label("Assume").select_option("stock")
    page.reload()
    expect(rows.last).to_contain_text("set nodeTaintsPolicy: Honor")

    page.locator('[data-node="a-0"]').click()
    page.get_by_role("button", name="What if it is lost?").click()
    expect(panel).to_contain_text("Without node a-0: 1 node and 1 pod lost")

    page.goto(f"{dashboard.url}?lose=zone:<b>d</b>")
    expect(panel).to_contain_text("zone=<b>d</b>'; the values of topology.kubernetes.io/zone are")
