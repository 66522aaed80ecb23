"""The manifests exactly as users apply them, with no Ballast behind the Service."""

import json

import pytest

from tests.support.commands import run_ballast
from tests.support.installs import CHECKOUT
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.kube.resources import DEPLOYMENTS, MUTATING_WEBHOOKS, PODS, VALIDATING_WEBHOOKS
from webhook.sandbox import objects, shipped
from webhook.sandbox.control_plane import Sandbox

pytestmark = pytest.mark.slow

OVERLAYS = sorted(f"overlays/{path.name}" for path in (shipped.MANIFESTS / "overlays").iterdir())


@pytest.fixture(scope="module")
def fresh():
    # With this flag the API server looks for the Service's endpoints, and finds none, where it
    # would otherwise dial a ClusterIP that is not this machine's.
    with Sandbox(api_server_flags=["--enable-aggregator-routing"]) as sandbox:
        for index in range(3):
            sandbox.add_node(f"node-{index}")
        sandbox.add_node("windows", cpu=1000, labels={"kubernetes.io/os": "windows"})
        yield sandbox


def apply(sandbox, folder="."):
    return sandbox.kubectl("apply", "--warnings-as-errors", "-k", shipped.MANIFESTS / folder)


def nodes_of(sandbox, app):
    pods = sandbox.client.list(PODS, shipped.NAMESPACE, labels=f"app.kubernetes.io/name={app}")
    return [pod["spec"]["nodeName"] for pod in pods if is_running(pod)]


def test_two_replicas_pass_the_restricted_level_and_land_on_different_nodes(fresh):
    apply(fresh)
    eventually(lambda: len(nodes_of(fresh, "ballast")) == len(set(nodes_of(fresh, "ballast"))) == 2)
    namespace = fresh.kubectl("get", "namespace", shipped.NAMESPACE, "--show-labels")
    assert "pod-security.kubernetes.io/enforce=restricted" in namespace


NEED_NO_BALLAST = {"version", "rebalancing", "drains", "autoscalers", "scale-downs"}


def doctor(sandbox):
    done = run_ballast("doctor", f"--kubeconfig={sandbox.kubeconfig}", "--output=json")
    checks = json.loads(done.stdout)["checks"]
    assert all(check["fix"] for check in checks if check["verdict"] != "ok")
    return {check["check"] for check in checks if check["verdict"] == "ok"}


def test_the_doctor_is_not_fooled_by_pods_that_are_ready_and_do_nothing(fresh):
    apply(fresh)
    fresh.kubectl("rollout", "status", "-n", shipped.NAMESPACE, "deployment/ballast")
    assert (
        doctor(fresh) == {"crds", "rights", "replicas", "webhooks", "schedulers"} | NEED_NO_BALLAST
    )


def test_applying_again_keeps_the_ca_bundle(fresh):
    apply(fresh)
    bundle = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "Q0E="}]
    for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        fresh.client.patch(resource, "ballast", bundle)
    apply(fresh)
    for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        (webhook,) = fresh.client.get(resource, "ballast")["webhooks"]
        assert webhook["clientConfig"]["caBundle"] == "Q0E="


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_applies_and_rolls_out(fresh, overlay):
    apply(fresh, overlay)
    for item in shipped.render(fresh, overlay):
        if item["kind"] == "Deployment":
            name = f"deployment/{item['metadata']['name']}"
            status = fresh.kubectl("rollout", "status", "-n", shipped.NAMESPACE, name)
            assert "successfully rolled out" in status
            assert "windows" not in nodes_of(fresh, item["metadata"]["name"])


def test_the_example_audits_with_the_users_own_image(fresh):
    fresh.kubectl("apply", "--warnings-as-errors", "-k", CHECKOUT / "examples" / "install")
    deployment = fresh.client.get(DEPLOYMENTS, "ballast", shipped.NAMESPACE)
    webhook, culler = deployment["spec"]["template"]["spec"]["containers"]
    assert webhook["image"] == culler["image"] == "registry.example.com/kube-ballast:0.1.0"
    assert "--mode=Audit" in webhook["args"]


def test_the_crd_folder_applies_as_plain_files(fresh):
    applied = fresh.kubectl("apply", "-f", shipped.MANIFESTS / "crds", "-o", "name").split()
    rendered = [item for item in shipped.render(fresh) if "CustomResource" in item["kind"]]
    assert len(applied) == len(rendered) == 5


def test_uninstalling_with_the_pods_down_leaves_nothing_and_pods_go_on(fresh):
    everything = shipped.MANIFESTS / "overlays" / "second-scheduler"
    apply(fresh, everything)
    fresh.client.create(PODS, objects.pod("default", "before"))

    fresh.kubectl("delete", "-k", everything, "--timeout=120s")

    kinds = "namespaces,crd,clusterroles,clusterrolebindings,rolebindings,priorityclasses"
    kinds += ",mutatingwebhookconfigurations,validatingwebhookconfigurations"
    assert "ballast" not in fresh.kubectl("get", kinds, "-A", "-o", "name")
    assert doctor(fresh) == NEED_NO_BALLAST  # It finds no move left half done.
    fresh.client.create(PODS, objects.pod("default", "after"))
    eventually(lambda: sum(map(is_running, fresh.client.list(PODS, "default"))), 2)
