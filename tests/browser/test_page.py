"""The page in Chromium, fed by the sandbox."""

import time

import pytest
import yaml
from playwright.sync_api import expect

from tests.support import devices as dra
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api.timestamps import format_timestamp
from webhook.culling.notebook import Key
from webhook.kube.resources import NODES
from webhook.sandbox import notebooks

pytestmark = pytest.mark.browser

GPU = "nvidia.com/gpu"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def node(page, name):
    return page.locator(f'[data-node="{name}"]')


def test_an_empty_page_fills_by_itself_and_its_policy_can_be_copied(cluster, dashboard, page):
    page.goto(dashboard.url)
    expect(page.locator("#nodes")).to_contain_text("This cluster has no nodes")
    expect(page.locator("#pending")).to_contain_text("Every pod has a node")

    cluster.add_zone("a", 1)
    cluster.deploy(replicas=4, cpu=2)
    cluster.add_zone("b", 1)
    expect(page.locator("#workloads tbody tr")).to_contain_text("Skewed by 4")
    expect(page.locator("#workloads tbody tr")).to_contain_text("4 of 4 in a")
    expect(node(page, "a-0")).to_contain_text("CPU50%")

    page.get_by_role("button", name="Copy policy").press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_focused()
    cluster.apply(page.evaluate("navigator.clipboard.readText()"))
    expect(page.locator("#findings")).to_contain_text("covers it already")


def test_health_headroom_and_stranded_gpus_are_told_in_words(cluster, dashboard, page):
    cluster.add_node("gpu", "a", allocatable={GPU: 4})
    cluster.create_pod("hog", cpu=16, nodeName="gpu")
    cluster.add_node("b-0", "b", labels={"pool": "blue"})
    cluster.add_node("b-1", "b", labels={"pool": "null"})
    cluster.cordon("b-0")
    down = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    cluster.client.patch(NODES, "b-1", down, subresource="status")
    cluster.capacity_policy(headroom={"cpu": 3})
    page.goto(dashboard.url)
    expect(node(page, "gpu")).to_contain_text("4 GPUs unusable")
    expect(node(page, "b-0")).to_contain_text("Cordoned")
    expect(node(page, "b-1")).to_contain_text("Not ready")
    node(page, "b-0").click()
    cpu = page.locator('#inspector [data-key="cpu"] td')
    expect(cpu).to_have_text(["CPU", "16", "0", "16", "3"])
    page.get_by_text("Show the policy").click()
    assert yaml.safe_load(page.locator("pre").inner_text())["spec"]["pack"] == [GPU]

    groups = page.locator(".group h3")
    page.get_by_label("Group by").select_option("pool")
    expect(groups).to_have_text(["blue", "null", "No pool"])
    page.reload()
    expect(groups).to_have_text(["blue", "null", "No pool"])
    page.get_by_label("Filter by name").fill("u")  # It is in "blue", "null" and the name "gpu".
    expect(page.locator("#totals")).to_contain_text("The filter does not change")
    expect(groups).to_have_text(["blue", "null", "No pool"])


def test_it_works_by_keyboard_and_an_update_keeps_the_readers_place(cluster, dashboard, page):
    cluster.add_zones(b=2, c=1)
    cluster.create_pod("huge", cpu=64, spread=by_zone())
    cluster.why_pending("huge")
    page.goto(dashboard.url)
    expect(page.locator("[data-node]")).to_have_count(3)
    page.locator(".pod > summary").press("Enter")
    expect(page.locator(".cause")).to_contain_text("not enough cpu (needs 64; 16 of 16 free)")

    page.get_by_label("Group by").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#inspector h2")).to_have_text("c-0")
    cluster.add_zone("a", 1)
    expect(node(page, "a-0")).to_be_visible()
    expect(node(page, "c-0")).to_be_focused()
    expect(page.locator(".explanation")).to_be_visible()

    page.keyboard.press("Escape")
    expect(page.locator("#inspector")).to_be_empty()
    page.keyboard.type("/b-1")
    expect(page.locator("[data-node] .name")).to_have_text(["b-1"])
    expect(page.locator("#pending")).to_contain_text("None of the 1 matches “b-1”")


def test_a_notebook_shows_its_clocks_and_users_text_stays_text(cluster, dashboard, page):
    annotations = {
        Key.STATE: "warned",
        Key.LAST_ACTIVITY: format_timestamp(time.time() - 26.5 * 3600),
        Key.STOP_AT: format_timestamp(time.time() + 25.5 * 3600),
        Key.WARNING: MARKUP,
    }
    cluster.create(notebooks.notebook(cluster.namespace, "draft", gpus=2, annotations=annotations))
    overdue = annotations | {Key.STOP_AT: format_timestamp(time.time() - 2.5 * 3600)}
    cluster.create(notebooks.notebook(cluster.namespace, "late", annotations=overdue))
    page.goto(dashboard.url)
    expect(page.locator('#notebooks [data-key$="/draft"] td')).to_have_text(
        [f"{cluster.namespace}/draft", "✕ warned", "1d 2h", "1d 1h", "2", MARKUP]
    )
    late = page.locator('#notebooks [data-key$="/late"]')
    expect(late.locator('[data-column="Time left"]')).to_have_text("overdue")
    expect(late).to_contain_text("ago, and nothing has checked it since")
    expect(page.locator("#findings")).to_contain_text("has missed the stop time of 1 notebook")
    expect(page.locator("#findings")).not_to_contain_text("Install Ballast")
    page.get_by_label("Filter by name").fill(MARKUP)
    expect(page.locator("#notebooks")).to_contain_text(f"matches “{MARKUP}”")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_many_nodes_become_squares_that_still_say_what_they_are(cluster, dashboard, page):
    cluster.add_zone("a", 61)
    cluster.cordon("a-7")
    cluster.create_pod("pod", cpu=4, memory="32Gi", nodeName="a-0")
    page.goto(dashboard.url)
    expect(page.locator("button.square")).to_have_count(61)
    expect(node(page, "a-7")).to_have_text("C")
    expect(node(page, "a-0")).to_have_accessible_name("a-0, Ready, CPU 25%")
    page.get_by_label("Fill by").select_option("memory")
    expect(node(page, "a-0")).to_have_accessible_name("a-0, Ready, Memory 50%")


def test_it_follows_the_colour_scheme_and_fits_a_phone(cluster, dashboard, page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    cluster.add_node("n" * 63, "z" * 63)
    cluster.deploy("w" * 50, replicas=2)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(dashboard.url)
    expect(page.locator("#workloads")).to_contain_text("2 of 2 in zzz")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    eventually(is_dark)
    page.get_by_label("Switch between light and dark").click()
    eventually(is_dark, False)


def test_shares_and_device_classes_are_not_drawn_as_gpus(cluster, dashboard, page):
    cluster.add_node("whole", "a", allocatable={GPU: 4})
    cluster.add_node("shared", "a", allocatable={GPU: 56}, labels={f"{GPU}.replicas": "7"})
    cluster.create(dra.device_class())
    cluster.create(dra.resource_slice(cluster.add_node("dra", "a"), 8))
    page.goto(dashboard.url)
    expect(page.locator("#totals")).to_contain_text("GPUs requested0%0 of 4")
    expect(page.locator("#devices")).to_contain_text("Shares of 8 cards56056")
    expect(node(page, "shared")).to_contain_text("Share0/56")
    expect(node(page, "dra")).to_contain_text("DRA0/8")
    node(page, "dra").click()
    expect(page.locator("#inspector")).to_contain_text(dra.DRIVER)
