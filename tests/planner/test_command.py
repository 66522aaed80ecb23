"""`ballast plan` as a user runs it."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.planning import app, machine, resource
from tests.support.waiting import eventually
from webhook.api.annotations import PIN
from webhook.api.selectors import INSTANCE_TYPE, ZONE
from webhook.planner.catalog import EXAMPLE, format_catalog

pytestmark = pytest.mark.slow

KUBESURVIVAL = "examples/plan/kubesurvival.yaml"


def plan_json(*arguments):
    done = run_ballast("plan", *arguments, "-o", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def fleet(nodes):
    return {each["instanceType"]: each["count"] for each in nodes}


def test_json_has_the_cost_the_bound_and_the_nodes():
    plan = plan_json(KUBESURVIVAL, "--catalog", EXAMPLE, "--reserve", "10%", "--single-type")
    assert (plan["hourlyCost"], plan["lowerBound"], plan["gap"]) == (0.3744, 0.3744, 0)
    assert fleet(plan["nodes"]) == {"t3.medium": 9}


@pytest.mark.parametrize(("form", "parse"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_a_name_with_an_accent_survives_an_ascii_locale(write, form, parse):
    catalog = write(format_catalog([machine("café 🙂", 1, 4)]), "types.csv")
    file = write([app("web", 1), {"an": "object of no kind"}], "été.json")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    plan = parse(run_ballast("plan", file, "--catalog", catalog, "-o", form, **ascii_only).stdout)
    assert fleet(plan["nodes"]) == {"café 🙂": 1}
    assert "été.json" in plan["leftOut"][0]["name"]


def test_a_first_plan_needs_no_catalogue():
    flags = ["--arch", "amd64", "--no-burstable", "--hpa", "max", "--gap", "10%"]
    done = run_ballast("plan", "examples/plan/shop.yaml", *flags)
    assert "prices are from the example catalogue" in done.stderr
    for part in ("30 pods on", "a gap of", "Limited by: ", "DAEMONSETS", "NEXT BEST", "us-east-1c"):
        assert part in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "name a FILE"),
        ([KUBESURVIVAL, "--reserve", "10"], 2, "write it like 10%"),
        ([KUBESURVIVAL, "--reserve", "1%", "--memory-overhead", "1%"], 2, "give only one"),
        ([KUBESURVIVAL, "--types", "t3.medum"], 1, "nearest: t3.medium"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(arguments, status, message):
    done = run_ballast("plan", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr


def test_without_the_solver_one_line_names_the_extra():
    script = "import sys; sys.modules['highspy'] = None; from webhook.cli import main; main()"
    command = [sys.executable, "-c", script, "plan", KUBESURVIVAL]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "pip install 'kube-ballast[plan]'" in done.stderr


def test_a_live_cluster_is_planned_beside_what_it_costs_today(cluster, write):
    registered = {"karpenter.sh/registered": "true"}
    for zone in "ab":
        cluster.add_zone(zone, 2, cpu=8, labels={INSTANCE_TYPE: "large", **registered})
    # Pinned to one zone by Ballast, which is no wish of their author.
    pin = {"annotations": {PIN: json.dumps({"nodeSelector": {ZONE: "a"}})}}
    cluster.deploy("pinned", replicas=2, cpu=1, nodeSelector={ZONE: "a"}, **pin)
    cluster.deploy("web", replicas=2, cpu=1, spread=by_zone())
    logs = app("logs", 1, "DaemonSet", cluster.namespace, nodeSelector=registered)
    del logs["spec"]["replicas"], logs["spec"]["template"]["spec"]["containers"][0]["resources"]
    cluster.create(logs)
    eventually(lambda: len(cluster.pods("app=logs")), 4)
    # It came after the DaemonSet's pods, but the pod on a new node would get its default.
    cluster.create(
        resource("LimitRange", limits=[{"type": "Container", "defaultRequest": {"cpu": "500m"}}])
    )
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    cluster.create(
        {
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": {"scaleTargetRef": target, "maxReplicas": 10},
        }
    )
    catalog = write(format_catalog([machine("small", 1, 3), machine("large", 4, 8)]), "types.csv")
    flags = ["--kubeconfig", cluster.kubeconfig, "--catalog", catalog]

    plan = plan_json(*flags)
    assert (plan["pods"], plan["nodes"][0]["zones"]) == (4, {"a": 1, "b": 1})
    assert (plan["hourlyCost"], plan["current"]["hourlyCost"]) == (2, 16)
    assert plan["resources"]["cpu"]["daemonSets"] == 1000
    assert plan["saving"]["hourlyCost"] == 8
    # A file replaces the running workload, and the cluster's autoscaler still applies to it.
    larger = write(app("web", 1, namespace=cluster.namespace, cpu=2))
    plan = plan_json(larger, "--cluster", *flags, "--hpa", "max")
    assert (plan["pods"], plan["resources"]["cpu"]["requested"]) == (12, 22_000)
    cluster.kubectl("delete", "daemonset", "logs")


def test_verify_shows_that_a_spreading_scheduler_needs_more_nodes(write):
    """Two small pods and a large one fill two nodes, but the scheduler parts the small ones."""
    # As a running pod has it, with the key merged into the selector.
    merged = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["large"]}]}
    spread = by_zone(labelSelector=merged, matchLabelKeys=["app"])
    manifests = [
        app("small", 2, namespace="shop", cpu="1900m"),
        app("large", 1, cpu="3800m", spread=spread, nodeSelector={"kubernetes.io/os": "linux"}),
        app("logs", 1, "DaemonSet", cpu="200m"),
    ]
    catalog = write(format_catalog([machine("my rack", 1, 4)]), "types.csv")
    plan = plan_json(write(manifests), "--catalog", catalog, "--reserve", "0%", "--verify")
    assert fleet(plan["nodes"]) == {"my rack": 2}
    assert plan["verification"] == {
        "placed": 2,
        "pending": 1,
        "extraNodes": [{"instanceType": "my rack", "count": 1}],
        "hourlyCost": 3,
        "neverPlaced": 0,
    }
