"""The page on a cluster with tainted nodes and hundreds of workloads, beside the commands."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.browser.layout import BROKEN_WORDS, CUT_OFF, IS_SEEN
from tests.dashboard import crowded
from tests.dashboard.running import SnapshotDashboard
from tests.support.in_process import call_ballast
from tests.support.waiting import eventually
from webhook.api.selectors import ZONE
from webhook.sandbox.processes import Processes

pytestmark = pytest.mark.browser

LOST = crowded.ZONES[0]
WHAT_IF = f"?lose=zone:{LOST}"


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    return crowded.save(tmp_path_factory.mktemp("crowded") / "cluster.json", 30, 400)


@pytest.fixture(scope="module")
def dashboard(snapshot):
    with Processes() as processes, SnapshotDashboard(processes, snapshot) as dashboard:
        yield dashboard


def output_of(snapshot, *arguments):
    done = call_ballast(*arguments, "--snapshot", snapshot)
    assert done.returncode == 0, done.stderr
    return done.stdout


def rows(page, section):
    return page.locator(f"#{section} tr[data-key]")


def test_what_if_agrees_with_the_command_and_its_filter_reaches_every_row(
    snapshot, dashboard, page
):
    answer = output_of(snapshot, "whatif", "lose", f"{ZONE}={LOST}", "-o", "json")
    [scenario] = json.loads(answer)["scenarios"]
    stock, steered = scenario["totals"], scenario["withBallast"]
    page.goto(dashboard.url + WHAT_IF)
    expect(page.locator(".verdict")).to_contain_text(f"Fails for {stock['failing']} workloads")
    expect(page.locator(".down")).to_contain_text(f"{stock['down']} workloads go down")
    expect(page.locator(".comparison thead th")).to_have_text(["Stock Kubernetes", "With Ballast"])
    expect(page.locator(".comparison tbody td")).to_have_text(
        [str(side[row]) for row in ("pending", "down", "failing") for side in (stock, steered)]
    )
    down = {f"{w['namespace']}/{w['name']}" for w in scenario["workloads"] if w["goesDown"]}
    assert set(re.findall(r"team-\d+/[\w-]+", page.locator(".down").text_content())) == down
    expect(rows(page, "whatif").first).to_contain_text(scenario["workloads"][0]["remedy"]["action"])

    assert len(scenario["workloads"]) > 200
    last = scenario["workloads"][-1]
    page.get_by_label("Filter by name").fill(f"Deployment {last['namespace']}/{last['name']}")
    expect(rows(page, "whatif").locator(".name")).to_have_text(
        [f"{last['namespace']}/{last['name']}"]
    )


def test_a_node_can_be_lost_by_keyboard_from_the_map_or_from_the_menu(dashboard, page):
    page.goto(dashboard.url)
    page.get_by_label("Group by").focus()
    for key in ("Tab", "ArrowRight", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".verdict")).to_contain_text("Without node node-12: 1 node")
    expect(page.locator(".verdict")).to_be_in_viewport()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".verdict")).to_contain_text("Without node node-15: 1 node")


def test_the_worst_workloads_come_first_and_no_pod_is_missing_from_its_domains(dashboard, page):
    page.goto(f"{dashboard.url}?expanded=workloads")
    expect(rows(page, "workloads")).to_have_count(200)
    losses = page.locator('[data-column="Loses with its largest zone"] p').all_text_contents()
    counts = [tuple(map(int, re.findall(r"\d+", each)[:2])) for each in losses]
    shares = [lost / placed for lost, placed in counts]
    assert shares == sorted(shares, reverse=True)
    assert (1, 1) in counts
    assert shares[-1] < 1

    page.get_by_label("Filter by name").fill("no-zone")
    domains = ["0 eu-west-1a", "0 eu-west-1b", "1 eu-west-1c", "2 in no zone"]
    expect(page.locator(".domains li")).to_have_text(domains)


def test_totals_say_what_they_count_and_equal_the_commands(snapshot, dashboard, page):
    page.goto(f"{dashboard.url}?search=node-1")
    expect(page.locator(".counted")).to_have_text(
        "The totals count all 30 nodes: 16 schedulable, 1 not ready, 1 cordoned, 12 tainted. "
        "The filter does not change the totals or the findings, which cover the whole cluster."
    )
    totals = json.loads(output_of(snapshot, "capacity", "-o", "json"))["totals"]
    cpu = {
        name: 100 * t["requested"]["cpu"] // t["allocatable"]["cpu"] for name, t in totals.items()
    }
    expect(page.locator(".total", has_text="CPU").locator("p")).to_contain_text(
        [
            f"{cpu['all']}%",
            f"{cpu['healthy']}% on the Ready nodes",
            f"{cpu['schedulable']}% on the schedulable nodes",
        ]
    )
    for flags, first_word, on_page in (
        (("--group-by", ZONE), "eu-west", '.group[aria-label="{}"] .group-heading p'),
        ((), "node-1", '[data-node="{}"]'),
    ):
        table = output_of(snapshot, "capacity", *flags).split("\n\n")[0]
        lines = [line for line in table.splitlines() if line.startswith(first_word)]
        assert len(lines) >= 3
        for line in lines:
            shown = page.locator(on_page.format(line.split()[0])).text_content()
            assert re.findall(r"\d+%", shown) == re.findall(r"\d+%", line)[:2], line
    expect(page.locator(".group-heading p").first).to_contain_text("the filter shows 3")


@pytest.mark.parametrize("width", [390, 1280])
def test_typing_in_the_filter_leaves_its_results_in_view(dashboard, page, width):
    def assert_seen_after_typing(text, result):
        page.keyboard.type(text, delay=60)
        expect(result).to_have_count(1)
        eventually(lambda: result.evaluate(IS_SEEN), timeout=10)
        assert search.evaluate(IS_SEEN)

    search = page.get_by_label("Filter by name")
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(f"{dashboard.url}?expanded=workloads")
    rows(page, "workloads").nth(100).scroll_into_view_if_needed()
    page.keyboard.press("/")
    assert_seen_after_typing("no-zone", rows(page, "workloads"))
    search.select_text()
    assert_seen_after_typing("node-29", page.locator("[data-node]"))


@pytest.mark.parametrize("section", ["whatif", "workloads"])
def test_a_reload_with_a_what_if_open_keeps_the_readers_place(dashboard, page, section):
    page.goto(dashboard.url + WHAT_IF)
    row = rows(page, section).nth(4)
    row.evaluate("(row) => row.scrollIntoView({block: 'center'})")
    page.wait_for_function("() => history.state")
    top = row.bounding_box()["y"]
    for _ in range(2):
        page.reload()
        expect(rows(page, "whatif")).to_have_count(10)
        assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_no_word_is_broken_or_cut_off_at_any_width(dashboard, page):
    page.goto(dashboard.url + WHAT_IF)
    expect(page.locator("#whatif")).to_contain_text("Remedy:")
    for width in (390, 740, 768, 1024):
        page.set_viewport_size({"width": width, "height": 900})
        assert (width, page.evaluate(BROKEN_WORDS), page.evaluate(CUT_OFF)) == (width, [], [])


def test_a_hung_server_is_reported_before_any_request_has_timed_out(dashboard, page):
    status = page.locator("#status")
    page.clock.install()
    page.goto(dashboard.url)
    expect(status).to_contain_text("Snapshot")
    dashboard.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(5000)
        expect(status).to_contain_text("Not answering", timeout=1)
        page.get_by_label("Filter by name").fill("no-zone")
        expect(page.get_by_role("progressbar")).to_be_visible()
    finally:
        dashboard.process.send_signal(signal.SIGCONT)
    expect(status).to_contain_text("Snapshot")
    expect(page.get_by_role("progressbar")).to_have_count(0)
