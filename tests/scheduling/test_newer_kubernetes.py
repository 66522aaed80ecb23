"""Fields and kinds that Kubernetes has gained since 1.34."""

import json

import pytest

from tests.spread.claims import DATA, IN_A, claim
from tests.spread.rebalancing.worlds import outcome, run
from tests.support import devices as dra
from tests.support import volumes
from tests.support.builders import World, bare, pin_of, reason_of, replica
from tests.support.cluster import by_zone
from tests.support.devices import DRIVER, resource_slice, show, using
from tests.support.extender import GPU, record
from webhook.api.dra import CLASS_RESOURCE, EXTENDED_CLAIM
from webhook.api.objects import Taint, Toleration
from webhook.api.pod_fields import decode_pod
from webhook.api.selectors import ZONE
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import record_of
from webhook.reports.findings.manifests import lasting_labels
from webhook.reports.fit import fit
from webhook.reports.report import build_report
from webhook.reports.steering import steered_workloads
from webhook.scheduling.simulation import simulate
from webhook.scheduling.taints import tolerates
from webhook.spread.scope import is_rescuable

RESTARTS_ALL = [{"name": "app", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]
UNKNOWN = {
    "the field spec.schedulingGroup": {"schedulingGroup": {"podGroupName": "gang"}},
    "the field spec.workloadRef": {"workloadRef": {"name": "job", "podGroup": "all"}},
    "the node feature that a RestartAllContainers rule needs": {"initContainers": RESTARTS_ALL},
    "the node feature that hostNetwork needs beside hostUsers: false": {
        "hostNetwork": True,
        "hostUsers": False,
    },
}


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


@pytest.mark.parametrize("named", UNKNOWN)
def test_a_pod_that_ballast_cannot_judge_gets_no_pin_or_rescue_and_is_named(world, named):
    claim(world, IN_A)
    pod = replica(kind="StatefulSet", spread=by_zone(), volumes=DATA, **UNKNOWN[named])
    admitted = world.admit(pod)
    assert (pin_of(admitted), reason_of(admitted)) == (None, "UnmodelledRule")
    stored = record_of(decode_pod(json.dumps(pod).encode()))
    assert not is_rescuable(stored, world.settings)
    assert named in fit(world.view, stored).not_modelled


@pytest.mark.parametrize("named", UNKNOWN)
def test_such_a_pod_is_not_moved(world, named):
    run(world, "a-0 a-0 a-0", **UNKNOWN[named])
    assert outcome(world) == (0, {"a": 3, "b": 0, "c": 0}, "NotPinned")


def test_a_rule_that_restarts_one_container_needs_no_node_feature(world):
    restarts = [{"name": "app", "restartPolicyRules": [{"action": "Restart"}]}]
    assert pin_of(world.admit(replica(spread=by_zone(), initContainers=restarts)))


@pytest.mark.parametrize(("minor", "is_known"), [(0, True), (37, True), (38, False)])
def test_an_empty_label_selector_is_judged_only_where_it_counts_no_pod(world, minor, is_known):
    world.view.minor_version = minor
    answer = fit(world.view, record(replica(spread=by_zone(labelSelector={}))))
    assert (not answer.not_modelled) == is_known


@pytest.mark.parametrize(
    ("operator", "limit", "value", "tolerated"),
    [
        *[("Gt", "900", "950", True), ("Gt", "950", "950", False), ("Gt", "-5", "0", True)],
        *[("Lt", "950", "900", True), ("Lt", "900", "950", False), ("Gt", "1", "", False)],
        *[("Gt", "1", "007", False), ("Gt", "1", "2.5", False), ("Gt", "1", str(2**63), False)],
    ],
)
def test_a_toleration_compares_integers(operator, limit, value, tolerated):
    toleration = Toleration("sla", operator, limit)
    assert tolerates([toleration], Taint("sla", value, "NoSchedule")) == tolerated


def labelled_by_their_nodes(world, nodes):
    pod = replica("web", labels={"team": "shop"})
    del pod["metadata"]["labels"]["app"]
    world.set_replicas(len(nodes))
    labels = pod["metadata"]["labels"] | {"topology.kubernetes.io/region": "north"}
    return [world.see(pod, node, labels=labels | {ZONE: node[0]}) for node in nodes]


def test_a_suggested_policy_selects_by_no_label_that_binding_adds(world):
    assert lasting_labels(labelled_by_their_nodes(world, ["a-0", "a-0"])) == {"team": "shop"}


@pytest.mark.parametrize(("selected", "steered"), [({ZONE: "a"}, False), ({"team": "shop"}, True)])
def test_a_policy_selects_pods_by_the_labels_that_admission_sees(world, selected, steered):
    labelled_by_their_nodes(world, ["a-0", "a-0"])
    world.add_policy(podSelector={"matchLabels": selected})
    assert [each.steered for each in steered_workloads(world.view, world.settings)] == [steered]


def test_pods_of_several_zones_have_the_same_replacement(world):
    first, second = labelled_by_their_nodes(world, ["a-0", "b-0"])
    assert first.identity.labels[ZONE] == "a"  # A budget or a Service may select on it.
    assert first.replacement().identity is second.replacement().identity


def serving(resource=GPU, name=DRIVER):
    device_class = dra.device_class(name, driver=DRIVER)
    device_class["spec"]["extendedResourceName"] = resource
    return device_class


def fits(world, resource=GPU):
    answer = fit(world.view, record(bare(limits={resource: 1})))
    assert answer.not_modelled == []
    return {node.name: node.fits for node in answer.nodes}


@pytest.mark.parametrize("resource", [GPU, CLASS_RESOURCE + DRIVER])
def test_a_class_serves_an_extended_resource_on_nodes_that_do_not_advertise_it(world, resource):
    world.add_node("c-0", "c", allocatable={resource: "1"})
    show(world, serving(), *(resource_slice(node, 4) for node in ("a-0", "c-0")))
    assert fits(world, resource) == {"a-0": 4, "c-0": 1}


def test_each_device_counts_once_whoever_holds_it(world):
    show(world, serving(), resource_slice("a-0", 4))
    names = [each["name"] for each in resource_slice("a-0", 4)["spec"]["devices"]]
    for_request = dra.allocated(dra.claim("for-request"), "a-0", names[0])
    for_request["metadata"]["annotations"] = {EXTENDED_CLAIM: "true"}
    show(world, for_request, dra.allocated(dra.claim("plain"), "a-0", names[1]))
    running = world.see(bare(limits={GPU: 1}), "a-0")
    assert fits(world) == {"a-0": 2}
    assert build_report(world.view).nodes[0].free[GPU] == 2

    fork = world.view.fork()
    fork.remove_pod(running.namespace, running.name)
    pods = [record(bare(f"p{n}", limits={GPU: 1})) for n in range(4)]
    assert [each.pod.node for each in simulate(fork, pods)] == ["a-0"] * 3 + [""]


def test_devices_that_a_class_no_longer_serves_are_no_room(world):
    show(world, serving(), resource_slice("a-0", 4))
    assert fits(world) == {"a-0": 4}
    show(world, dra.device_class())
    assert fits(world) == {}


def test_a_resource_that_two_classes_serve_is_not_guessed_at(world):
    show(world, serving(name="old"), serving(name="new"), resource_slice("a-0", 4))
    answer = fit(world.view, record(bare(limits={GPU: 1})))
    assert answer.not_modelled == [f"{GPU} from both the DeviceClasses new and old"]


@pytest.mark.parametrize(
    ("selector", "left"),
    [(None, 6), ({}, 0), ({"pool": "a-0"}, 2), ({"driver": "other"}, 6), ({"device": "gpu-0"}, 4)],
)
def test_a_device_taint_rule_closes_the_devices_that_it_selects(world, selector, left):
    one = dra.template("one")
    show(world, dra.device_class(), resource_slice("a-0", 4), resource_slice("b-0", 2), one)
    pod = record(bare(resourceClaims=using(one)))
    assert fit(world.view, pod).fits == 6
    spec = {"deviceSelector": selector, "taint": {"key": "broken", "effect": "NoSchedule"}}
    world.put(Kind.DEVICE_TAINT_RULES, {"metadata": {"name": "rule"}, "spec": spec})
    assert fit(world.view, pod).fits == left


@pytest.mark.parametrize(("opts_in", "nodes"), [(True, 1), (False, 3)])
def test_a_csi_driver_can_close_the_nodes_that_lack_it(world, opts_in, nodes):
    storage_class = volumes.storage_class("disk")
    world.put(Kind.STORAGE_CLASSES, storage_class)
    world.put(Kind.CSI_NODES, volumes.csi_node("a-0", None))
    spec = {"preventPodSchedulingIfMissing": opts_in}
    world.put(Kind.CSI_DRIVERS, {"metadata": {"name": storage_class["provisioner"]}, "spec": spec})
    pod = record(bare(volumes=[volumes.ephemeral("data", "disk")]))
    assert len(fit(world.view, pod).nodes) == nodes
