"""Sorting, filtering, Back and bookmarks, on a desk and on a phone."""

import time

import pytest
from playwright.sync_api import expect

from tests.browser.layout import CUT_OFF
from tests.dashboard.running import Dashboard
from tests.support.cluster import Cluster, by_zone
from tests.support.commands import run_ballast
from webhook.api.selectors import ZONE
from webhook.api.timestamps import format_timestamp
from webhook.culling.notebook import Key
from webhook.sandbox import notebooks
from webhook.sandbox.control_plane import Sandbox

pytestmark = pytest.mark.browser


def names(page, section):
    return page.locator(f"#{section} tbody td:first-child .name")


def test_a_bookmark_back_and_the_theme_keep_the_view(cluster, dashboard, page):
    cluster.add_zone("a", 1, labels={"pool": "blue"})
    cluster.add_zone("b", 1)
    cluster.deploy("even", replicas=4, spread=by_zone())
    cluster.deploy("zonal", replicas=3, nodeSelector={ZONE: "a"})
    cluster.deploy("queued", replicas=2, schedulerName="volcano", wait=False)
    even, zonal, queued = (f"{cluster.namespace}/{each}" for each in ("even", "zonal", "queued"))
    page.set_viewport_size({"width": 1200, "height": 400})
    page.goto(dashboard.url)
    expect(names(page, "workloads")).to_have_text([zonal, even, queued])

    page.get_by_role("button", name="Pods by domain").click()
    expect(names(page, "workloads")).to_have_text([even, zonal, queued])
    page.get_by_role("button", name="Pods by domain").click()
    expect(names(page, "workloads")).to_have_text([queued, zonal, even])
    page.get_by_label("Group by").select_option("pool")
    page.get_by_label("Filter by name").press_sequentially(f"Deployment {queued}")
    expect(names(page, "workloads")).to_have_text([queued])
    page.get_by_role("link", name="Pending").click()
    page.locator(".pod > summary").click()
    page.get_by_label("Switch between light and dark").click()

    bookmarked = page.context.new_page()
    bookmarked.set_viewport_size(page.viewport_size)
    bookmarked.goto(page.url)
    expect(bookmarked.locator(".explanation > :first-child")).to_contain_text("scheduler, volcano")
    expect(bookmarked.locator("#pending h2")).to_be_in_viewport()
    expect(bookmarked.locator("html")).to_have_css("color-scheme", "dark")
    bookmarked.close()

    for _ in ("link", "filter"):
        page.go_back()
    expect(page.get_by_label("Filter by name")).to_have_value("")
    expect(page.locator(".group h3")).to_have_text(["blue", "No pool"])
    page.go_back()
    expect(page.get_by_label("Group by")).to_have_value(ZONE)
    expect(page.locator(".group h3")).to_have_text(["a", "b"])
    expect(names(page, "workloads")).to_have_text([queued, zonal, even])


def test_notebooks_sort_and_agree_with_the_command(cluster, dashboard, page):
    for name, state, hours in (("a", "idle", 2), ("b", "exempt", 9), ("c", "active", 5)):
        worked = format_timestamp(time.time() - hours * 3600)
        annotations = {Key.STATE: state, Key.LAST_ACTIVITY: worked}
        cluster.create(notebooks.notebook(cluster.namespace, name, annotations=annotations))
    page.goto(dashboard.url)
    expect(page.locator("#findings h3")).to_have_text("1 idle notebook")
    page.get_by_role("button", name="Notebook", exact=True).click()

    states, idle = (page.locator(f'[data-column="{each}"]') for each in ("State", "Idle for"))
    expect(states).to_contain_text(["idle", "exempt", "unchecked"])
    expect(idle).to_contain_text(["2h", "9h", "not known"])
    table = run_ballast("notebooks", "-A", f"--kubeconfig={cluster.kubeconfig}").stdout
    rows = [line.split() for line in table.splitlines()[1:]]
    listed = [(row[2], row[3][:2]) for row in rows]
    assert listed == [("idle", "2h"), ("exempt", "9h"), ("unchecked", "-")]


def test_on_a_phone_with_nothing_installed(page):
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        nodes = [f"gke-production-europe-west4-general-pool-1a2b3c4d-{end}" for end in "xy"]
        cluster.add_node(nodes[0], "europe-west4-a")
        cluster.deploy("checkout-" * 5 + "api", replicas=2)
        cluster.add_node(nodes[1], "europe-west4-b", allocatable={"nvidia.com/gpu": 8})
        cluster.create_pod("huge", cpu=64, spread=by_zone())
        cluster.why_pending("huge")
        page.set_viewport_size({"width": 390, "height": 700})
        with Dashboard(sandbox) as dashboard:
            page.goto(f"{dashboard.url}?opened={cluster.namespace}/huge&node={nodes[1]}")
            expect(page.locator("#findings")).to_contain_text("Install Ballast with its CRDs first")
            expect(page.locator(".cause")).to_contain_text("Lower its requests to cpu: 16")
            page.locator("details").evaluate_all("all => all.forEach((each) => each.open = true)")
            expect(page.locator("[data-node] .name")).to_have_text(nodes)
            expect(page.get_by_role("button", name="Skew")).to_be_visible()
            assert page.evaluate(CUT_OFF) == []
        page.locator("#notebooks").scroll_into_view_if_needed()
        expect(page.get_by_text("The dashboard does not answer")).to_be_in_viewport()
