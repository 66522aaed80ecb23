"""The time from each action on the dashboard to its result, in Chromium, on two sizes of cluster.

    python -m tests.bench.dashboard_views [--sizes 30:400 1500:8000]

A size is a number of nodes and a number of workloads. The cluster is read from a file. Exits 1 if
an action takes over two seconds and the page shows no progress meanwhile.
"""

import argparse
import sys
import time

from playwright.sync_api import sync_playwright

from tests.bench.scheduling import cpu_seconds
from tests.browser.chromium import launch
from tests.dashboard import crowded
from tests.dashboard.running import SnapshotDashboard
from webhook.sandbox.processes import Processes

SLOW = 2.0
# Waits for an element to be painted, and says whether a progress bar was shown in the meantime.
PAINTED = """async ([selector, text]) => {
  const frame = () => new Promise(requestAnimationFrame);
  let showedProgress = false;
  while (!document.querySelector(selector)?.textContent.includes(text)) {
    showedProgress ||= [...document.querySelectorAll("progress")].some((e) => e.checkVisibility());
    const alarm = document.querySelector("#alert p");
    if (alarm) throw new Error(`The server was busy, and the page said: ${alarm.textContent}`);
    await frame();
  }
  await frame();
  return showedProgress;
}"""


def steps(page, url):
    """Each step has a name, an action, and the element and the text that show its result."""

    def choose(label, value):
        return lambda: page.get_by_label(label, exact=True).select_option(value)

    def click(selector):
        return lambda: page.locator(selector).first.dispatch_event("click", {"detail": 1})

    def filter_by(text):
        return lambda: page.get_by_label("Filter by name").fill(text)

    zone = crowded.ZONES[0]
    yield "the first view", lambda: page.goto(url, wait_until="commit"), "#workloads tbody", ""
    yield "a reload", lambda: page.reload(wait_until="commit"), "#workloads tbody", ""
    yield "group by pool", choose("Group by", crowded.POOL), ".group h3", "batch"
    yield "a node's figures", click('[data-node="node-5"]'), "#inspector", "node-5"
    yield "sort workloads", click('[data-order="name"]'), "#workloads tbody tr", "team-0/auth"
    yield "show 200 workloads", click('[data-section="workloads"]'), "#workloads .more", "200 of"
    yield "filter", filter_by("no-zone"), "#workloads tbody tr", "no-zone"
    yield "clear the filter", filter_by(""), "#workloads .more", "200 of"
    yield "explain a Pending pod", click(".pod > summary"), ".cause", ""
    yield "lose a node", choose("Lose", "node:node-5"), ".verdict", "node-5"
    yield "lose a zone", choose("Lose", f"zone:{zone}"), ".verdict", zone
    yield "assume Ballast", choose("Assume", "ballast"), ".verdict", "assumes that Ballast"
    yield "filter the what-if", filter_by("no such name"), "#whatif", "None of the"


def measure(browser, nodes, workloads):
    """Yields each step's name, its seconds, the server's CPU time, and if it showed progress."""
    with Processes() as processes:
        snapshot = crowded.save(processes.directory / "cluster.json", nodes, workloads)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(600_000)
        started = time.perf_counter()
        with SnapshotDashboard(processes, snapshot) as dashboard:
            is_announced = "Reading" in dashboard.process.output()
            cpu = cpu_seconds(dashboard.process)
            yield "start, and read the file", time.perf_counter() - started, cpu, is_announced
            for name, action, *result in steps(page, dashboard.url):
                started, cpu_before = time.perf_counter(), cpu_seconds(dashboard.process)
                action()
                showed_progress = page.evaluate(PAINTED, result)
                cpu = cpu_seconds(dashboard.process) - cpu_before
                yield name, time.perf_counter() - started, cpu, showed_progress
        page.close()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", default=["30:400", "1500:8000"])
    is_silent = False
    with sync_playwright() as playwright:
        browser = launch(playwright)
        for size in parser.parse_args(argv).sizes:
            nodes, workloads = map(int, size.split(":"))
            print(f"{nodes} nodes, {workloads} workloads")
            for name, seconds, cpu, showed_progress in measure(browser, nodes, workloads):
                note = "shows progress" if showed_progress else "NO PROGRESS"
                times = f"{seconds:6.2f} s, server CPU {cpu:5.2f} s"
                print(f"  {name:<26}{times}  {note * (seconds > SLOW)}", flush=True)
                is_silent |= seconds > SLOW and not showed_progress
    return int(is_silent)


if __name__ == "__main__":
    sys.exit(main())
