"""However wrong Ballast's counts are, the real scheduler keeps every hard constraint."""

import sys
from collections import Counter

import pytest

from tests.support.builders import pin_of
from tests.support.cluster import by_zone
from tests.support.relay import Relay
from tests.support.serving import kubeconfig_through, made_up_review
from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.kube.resources import PODS
from webhook.sandbox import launcher, objects

KINDS = ("Deployment", "StatefulSet", "Pod")


@pytest.fixture
def trusting(cluster, installed, monkeypatch):
    """A Ballast that trusts its counts, and the network through which it watches."""
    with Relay([cluster.sandbox.port]) as network:
        monkeypatch.setattr(launcher, "COMMAND", (sys.executable, "-m", "tests.spread.trusting"))
        monkeypatch.setattr(
            installed, "kubeconfig", kubeconfig_through(network, installed.kubeconfig)
        )
        installed.start()
        launcher.connect(installed)
        cluster.add_zones(a=1, b=1, c=1)
        installed.catch_up()
        yield network
        installed.kill()


def run(cluster, kind, replicas):
    app = kind.lower()
    if kind == "Pod":
        for index in range(replicas):
            cluster.create_pod(f"pod-{index}", app=app, spread=by_zone())
        return
    template = objects.pod_template(app, spread=by_zone())
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": app}}}
    if kind == "StatefulSet":
        spec["podManagementPolicy"] = "Parallel"
    manifest = {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app}}
    cluster.create(manifest | {"spec": spec | {"template": template}})


def bound_by_zone(cluster, kind, replicas):
    """None until the scheduler has tried every pod."""
    pods = [
        p for p in cluster.pods(f"app={kind.lower()}") if "deletionTimestamp" not in p["metadata"]
    ]
    tried = [pod for pod in pods if pod["spec"].get("nodeName") or unschedulable(pod)]
    zones = Counter(pod["spec"].get("nodeName", "-")[0] for pod in tried)
    counts = [zones[zone] for zone in "abc"]
    return counts if len(tried) == replicas else None


def test_made_up_reservations_and_a_late_watch_break_no_constraint(cluster, installed, trusting):
    trusting.delay = 1.0
    for kind in KINDS:
        app = kind.lower()
        for index in range(12):
            pod = objects.pod(
                cluster.namespace, f"made-up-{app}-{index}", app=app, spread=by_zone()
            )
            installed.post("/mutate", made_up_review(pod, objects.ZONE, "bc"))
        run(cluster, kind, 6)
        counts = eventually(lambda kind=kind: bound_by_zone(cluster, kind, 6))
        pins = Counter(map(pin_of, cluster.pods(f"app={app}")))
        assert pins["a"] > 2, f"the counts of the {kind} were not wrong"
        assert max(counts) - min(counts) <= 1, kind


def test_a_replacement_that_outruns_the_watch_breaks_no_constraint(cluster, installed, trusting):
    apps = [cluster.deploy(f"app-{index}", replicas=3, spread=by_zone()) for index in range(6)]
    installed.catch_up()
    trusting.delay = 1.0
    for pod in cluster.pods():
        if pod["spec"]["nodeName"] == "c-0":
            cluster.client.delete(PODS, pod["metadata"]["name"], cluster.namespace)
    for app in apps:
        eventually(lambda app=app: app.wait().pods_by_zone(), {"a": 1, "b": 1, "c": 1})
    assert cluster.events(reason="Rescued")
