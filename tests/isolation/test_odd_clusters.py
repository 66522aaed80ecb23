"""No loop and no command fails on any object of a generated cluster, even with the guard's help.

For a longer run: `ODD_CLUSTERS=50 pytest tests/isolation/test_odd_clusters.py --seed 1`.
"""

import json
import os

import msgspec
import pytest

from tests.isolation.loading import show, store
from tests.isolation.odd_clusters import OddCluster
from tests.isolation.running import Loops, command, failures
from tests.support.builders import World
from tests.support.waiting import eventually
from webhook.api.settings import Mode
from webhook.capacity import controllers as capacity
from webhook.dashboard.routes import create_app
from webhook.dashboard.source import ClusterSource
from webhook.reports import findings
from webhook.reports.explain import explain
from webhook.reports.rebalance import rebalance_plan
from webhook.reports.report import build_report
from webhook.reports.steering import steered_workloads
from webhook.reports.whatif.assessment import assess, assess_upgrade
from webhook.reports.whatif.disruptions import drain, in_steps, losses
from webhook.reports.workloads import survey_workloads
from webhook.sandbox import objects
from webhook.sandbox.objects import ZONE
from webhook.spread import rescue

STORED = int(os.environ.get("ODD_CLUSTERS", 2))
IMAGINED = 25 * STORED


def test_decisions_and_reports_fail_on_no_object(seed):
    for number in range(seed * IMAGINED, (seed + 1) * IMAGINED):
        before, world = failures(), World()
        show(world, OddCluster(number).manifests)
        view, settings = world.view, world.settings
        answers = [
            report := build_report(view),
            findings.find(view, survey_workloads(view), report.nodes, ()),
            steered_workloads(view, settings),
            rebalance_plan(view, settings, None),
            [explain(view, pod) for pod, _ in view.pods.samples()],
        ]
        for pod in view.pods.unbound.values():
            rescue.assess(view, pod, settings)
        if ZONE in view.nodes.label_keys:
            answers.append(assess(view, losses(view.nodes, ZONE), settings))
            steps = in_steps(drain(view.nodes, ZONE), 2)
            answers.append(assess_upgrade(view, steps, number % 3, settings))
        list(capacity.collector(world.live).collect())
        msgspec.json.encode(answers)
        assert (view.skipped.failures, failures()) == ([], before), f"cluster {number}"


@pytest.mark.parametrize("index", range(STORED))
def test_loops_commands_and_the_dashboard_fail_on_no_object(still, seed, index, tmp_path):
    number, namespace = seed * STORED + index, still.namespace
    odd = OddCluster(number, namespace)
    store(still, odd.manifests)
    # Whatever else was drawn, there is a zone to lose and a pod to plan for.
    still.add_node("sound", "a")
    still.create_pod("sound", nodeName="sound")
    manifest = tmp_path / "new.json"
    manifest.write_text(json.dumps(objects.deployment(namespace, "new", 3, cpu=2)))
    pods = [pod for pod in still.pods() if pod["status"]["phase"] not in ("Succeeded", "Failed")]
    waiting = [pod["metadata"]["name"] for pod in pods if "nodeName" not in pod["spec"]]
    before, output = failures(), ["-otable", "-ojson"][number % 2]

    for arguments in (
        ("capacity", f"--group-by={ZONE}"),
        ("workloads", "-A"),
        ("fit", str(manifest)),
        ("explain", [*waiting, "sound"][0], f"--namespace={namespace}"),
        ("whatif", "lose", ZONE),
        ("whatif", "drain", f"--selector={ZONE}=a"),
        ("whatif", "rebalance"),
        ("plan", "--cluster", "--time-limit=1s", "--gap=50%"),
        ("doctor", "--skip-scheduler"),
    ):
        assert command(still, *arguments, output)[1], arguments
    assert command(still, "release", "-A", "--dry-run")[0] == 0

    source = ClusterSource(still.client)
    for watch in source._watches:
        watch.load()
    page = create_app(source, "test").test_client()
    overview = eventually(lambda: page.get("/api/overview").json["view"])
    assert overview["whole"]["nodeCounts"]["all"] == len(odd.nodes) + 1
    assert "answer" in eventually(lambda: page.get("/api/whatif?zone=a").json)
    for pod in pods:
        query = {"namespace": namespace, "name": pod["metadata"]["name"]}
        assert page.get("/api/explain", query_string=query).status_code == 200

    Loops(still, [Mode.AUDIT, Mode.ENFORCE][number % 2]).run()
    assert failures() == before
