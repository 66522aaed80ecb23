"""What later versions of Kubernetes do by default, on a control plane that has it switched on."""

import json

import pytest

from tests.support import devices as dra
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.extender import GPU
from tests.support.rebalancing import Witness, messages
from tests.support.waiting import eventually
from webhook.kube.resources import PODS
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.objects import ZONE

pytestmark = [pytest.mark.usefixtures("ballast"), pytest.mark.serve("--rebalance-after=0s")]

GATES = (
    *("PodTopologyLabelsAdmission", "ClearingNominatedNodeNameAfterBinding"),
    *("DRAExtendedResource", "ContainerRestartRules"),
)


@pytest.fixture(scope="module")
def control_plane():
    with Sandbox(feature_gates=GATES) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def installed(control_plane):
    return launcher.install(control_plane)


def ask(cluster, *arguments):
    done = run_ballast(*arguments, f"--kubeconfig={cluster.kubeconfig}", "-o", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_pods_with_their_nodes_zone_label_are_spread_and_moved_back(cluster):
    cluster.add_zones(a=2, b=2, c=1)
    cluster.lose("c-0")
    web = cluster.deploy(replicas=6, spread=by_zone())
    assert {pod["metadata"]["labels"][ZONE] for pod in web.pods()} == {"a", "b"}
    with Witness(cluster) as witness:
        cluster.regain("c-0")
        eventually(lambda: len(messages(cluster, "Moved")), 2)
        eventually(web.pods_by_zone, {"a": 2, "b": 2, "c": 2})
    assert witness.fewest_ready == 6
    assert web.roll_out().pins() == {"a": 2, "b": 2, "c": 2}
    assert web.scale(3).pods_by_zone() == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(("labels", "steered"), [({}, False), ({ZONE: "a"}, True)])
def test_a_policy_that_selects_by_zone_steers_only_a_template_with_that_label(
    cluster, labels, steered
):
    cluster.add_zones(a=2)
    cluster.spread_policy(
        topologyKey="kubernetes.io/hostname", podSelector={"matchLabels": {ZONE: "a"}}
    )
    web = cluster.deploy(replicas=2, labels=labels)
    assert all("nodeSelector" in pod["spec"] for pod in web.pods()) == steered
    answer = ask(cluster, "workloads", "-n", cluster.namespace)
    assert {each["steered"] for each in answer["workloads"]} == {steered}


def test_fit_counts_the_gpus_that_a_class_serves_as_the_scheduler_does(cluster, tmp_path):
    cluster.add_zones(a=1, b=1, c=1)
    serving = dra.device_class()
    serving["spec"]["extendedResourceName"] = GPU
    for manifest in (serving, dra.resource_slice("a-0", 3), dra.resource_slice("b-0", 2)):
        cluster.create(manifest)
    first = cluster.deploy("first", replicas=2, limits={GPU: 1})
    manifest = tmp_path / "pod.json"
    manifest.write_text(
        json.dumps(cluster.client.get(PODS, first.pods()[0]["metadata"]["name"], cluster.namespace))
    )
    answer = ask(cluster, "fit", manifest)
    assert (answer["fits"], answer["notModelled"]) == (3, [])
    first.scale(6, wait=False).wait(running=5)
    assert ask(cluster, "fit", manifest)["fits"] == 0
