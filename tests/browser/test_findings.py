"""A finding's card changes when something is done about the finding."""

import time

import pytest
from playwright.sync_api import expect

from tests.reports.whatif.seeded import stateful_set
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.api.timestamps import format_timestamp
from webhook.culling.notebook import Key
from webhook.sandbox import notebooks, objects

pytestmark = pytest.mark.browser


def test_each_card_knows_what_has_been_done_and_what_cannot_be(cluster, dashboard, page):
    cluster.add_node("gpu", "a", allocatable={"nvidia.com/gpu": 4})
    cluster.create_pod("hog", cpu=16, nodeName="gpu")
    cluster.add_zone("a", 1)
    cluster.create(stateful_set(objects.deployment(cluster.namespace, "db", 2)))
    eventually(lambda: sum(map(is_running, cluster.pods("app=db"))), 2)
    cluster.add_zone("b", 1)
    idle = {Key.LAST_ACTIVITY: format_timestamp(time.time() - 9 * 3600)}
    cluster.create(notebooks.notebook(cluster.namespace, "draft", annotations=idle))
    page.goto(dashboard.url)
    skew, gpus, culling = (
        page.locator(f'[data-key="{kind}"]')
        for kind in ("SkewedWorkloads", "UnusableGpus", "IdleNotebooks")
    )
    expect(skew).to_contain_text("Rebalancing would move none of these pods")
    expect(culling).to_contain_text("1 idle notebook")

    cluster.apply(gpus.locator("pre").text_content())
    cluster.kubectl("annotate", "namespace", cluster.namespace, f"{Key.IDLE_TIME}=never")
    expect(gpus).to_contain_text("already keeps room beside nvidia.com/gpu")
    expect(gpus.get_by_role("button")).to_have_count(0)
    expect(culling).to_have_count(0)
