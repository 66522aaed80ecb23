"""Each overlay does what it is named for, when its own arguments and configuration are run."""

import json

import pytest
import yaml

from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api import annotations
from webhook.cli.app import build
from webhook.kube.resources import LEASES, MUTATING_WEBHOOKS
from webhook.sandbox import launcher, shipped


def containers(sandbox, folder):
    (deployment,) = (
        item
        for item in shipped.render(sandbox, folder)
        if (item["kind"], item["metadata"]["name"]) == ("Deployment", "ballast")
    )
    return {each["name"]: each for each in deployment["spec"]["template"]["spec"]["containers"]}


def restart_with_flags_of(overlay, ballast):
    base, patched = (containers(ballast.sandbox, each)["webhook"] for each in (".", overlay))
    ballast.start(*(flag for flag in patched["args"] if flag not in base["args"]))
    launcher.connect(ballast)


@pytest.mark.parametrize("folder", [".", "overlays/audit", "overlays/opt-in"])
def test_every_container_is_given_flags_that_its_command_has(control_plane, folder):
    for container in containers(control_plane, folder).values():
        name, *flags = container["args"]
        parsed = build().commands[name].make_context(name, flags).params
        assert parsed["leader_elect"]
        (port,) = (each["containerPort"] for each in container["ports"] if "ops" in each["name"])
        assert parsed["ops_listen"] == f":{port}"


def test_audit_says_what_it_would_do_and_does_nothing(cluster, ballast):
    assert "--dry-run" in containers(cluster.sandbox, "overlays/audit")["culler"]["args"]
    restart_with_flags_of("overlays/audit", ballast)
    cluster.add_zones(a=1, b=1)
    web = cluster.deploy(replicas=2, spread=by_zone())
    assert web.pins() == {None: 2}
    assert all(annotations.AUDIT in pod["metadata"]["annotations"] for pod in web.pods())


def test_opt_in_touches_only_labelled_namespaces(cluster, ballast, request):
    def select_as(folder):
        (configuration,) = (
            item
            for item in shipped.render(cluster.sandbox, folder)
            if item["kind"] == MUTATING_WEBHOOKS.kind
        )
        selector = configuration["webhooks"][0]["namespaceSelector"]
        patch = [{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": selector}]
        cluster.client.patch(MUTATING_WEBHOOKS, "ballast", patch)

    def pins_here():
        return "nodeSelector" in cluster.create_pod("p", spread=by_zone(), dry_run=True)["spec"]

    restart_with_flags_of("overlays/opt-in", ballast)
    cluster.add_zones(a=1, b=1)
    request.addfinalizer(lambda: (select_as("."), eventually(pins_here)))
    select_as("overlays/opt-in")
    eventually(pins_here, False)

    outside = cluster.deploy(replicas=4, spread=by_zone())
    opted_in = cluster.add_namespace({"kubeballast.io/enabled": "true"})
    inside = cluster.deploy(replicas=4, spread=by_zone(), namespace=opted_in)

    assert inside.pins() == {"a": 2, "b": 2}
    eventually(lambda: annotations.DELETION_COST in json.dumps(inside.pods()))
    assert not any(pod["metadata"].get("annotations") for pod in outside.pods())


def test_both_schedulers_are_given_the_same_extender():
    own, second = (
        yaml.safe_load((shipped.MANIFESTS / folder / "config.yaml").read_text())
        for folder in ("scheduler", "scheduler/second")
    )
    for config in (own, second):
        del config["extenders"][0]["tlsConfig"], config["extenders"][0]["urlPrefix"]
    assert own["extenders"] == second["extenders"]
    assert own["percentageOfNodesToScore"] == second["percentageOfNodesToScore"]


def test_the_second_scheduler_leads_and_calls_ballast_with_its_own_rights(
    cluster, ballast, request
):
    sandbox, folder = cluster.sandbox, "scheduler/second"
    rbac = shipped.MANIFESTS / folder / "rbac.yaml"
    sandbox.kubectl("apply", "-f", rbac)
    request.addfinalizer(lambda: sandbox.kubectl("delete", "-f", rbac, "--wait=false"))
    scheduler = sandbox.start_scheduler(
        ballast.scheduler_config(folder=folder),
        sandbox.kubeconfig_for(shipped.NAMESPACE, "ballast-scheduler"),
    )
    request.addfinalizer(scheduler.kill)

    cluster.add_node("only", cpu=4)
    cluster.capacity_policy(headroom={"cpu": "50%"})
    cluster.create_pod("small", cpu=1, schedulerName="ballast-scheduler")
    assert cluster.node_of("small") == "only"
    cluster.create_pod("large", cpu=2, schedulerName="ballast-scheduler")
    assert "headroom" in cluster.why_pending("large").lower()

    def lease():
        return cluster.client.get(LEASES, "ballast-scheduler", shipped.NAMESPACE)["spec"]

    eventually(lambda: lease()["renewTime"] > lease()["acquireTime"])
    assert "forbidden" not in scheduler.output()
