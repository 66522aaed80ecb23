"""Where stock Kubernetes loses the spread, against real controllers and the real scheduler."""

import pytest

from tests.support.cluster import by_hostname, by_zone
from tests.support.rebalancing import apart_by_node
from tests.support.waiting import eventually
from webhook.kube.client import Forbidden
from webhook.kube.resources import NODES, PODS

pytestmark = pytest.mark.usefixtures("ballast")

COST = "controller.kubernetes.io/pod-deletion-cost"


@pytest.fixture
def cluster(cluster):
    cluster.add_zones(a=4, b=3, c=2)
    return cluster


def sizes(counts):
    return sorted(counts.values(), reverse=True)


def costs(workload):
    return sorted(int(pod["metadata"]["annotations"].get(COST, 0)) for pod in workload.pods())


def test_a_burst_of_90_is_pinned_evenly(cluster):
    web = cluster.deploy(replicas=90, spread=by_zone())
    assert web.pins() == web.pods_by_zone() == {"a": 30, "b": 30, "c": 30}


@pytest.mark.parametrize("fields", [{"minDomains": 3}, {"nodeAffinityPolicy": "Ignore"}])
def test_constraints_that_would_refuse_a_pin_still_run_every_pod(cluster, fields):
    web = cluster.deploy(replicas=9, spread=by_zone(**fields))
    assert web.pins() == web.pods_by_zone() == {"a": 3, "b": 3, "c": 3}


def test_every_scale_down_keeps_the_zones_even(cluster):
    web = cluster.deploy(replicas=30, spread=by_zone())
    for replicas, expected in [
        (6, [2, 2, 2]),
        (30, [10, 10, 10]),
        (9, [3, 3, 3]),
        (10, [4, 3, 3]),
        (3, [1, 1, 1]),
    ]:
        assert sizes(web.scale(replicas).pods_by_zone()) == expected


def test_a_scale_down_takes_from_the_most_crowded_nodes(cluster):
    cluster.cordon("a-1", "a-2", "a-3", "b-1", "b-2", "c-1")
    web = cluster.deploy(replicas=9, spread=by_zone())
    cluster.uncordon("a-1", "b-1", "c-1")
    cluster.cordon("a-0", "b-0", "c-0")
    web.scale(12)

    def nodes_of_the_dearest_six():
        pods = sorted(web.pods(), key=lambda pod: -int(pod["metadata"]["annotations"][COST]))
        return len({pod["spec"]["nodeName"] for pod in pods[:6]}), costs(web)

    eventually(nodes_of_the_dearest_six, (6, [-4] * 3 + [-3] * 3 + [-2] * 3 + [-1] * 3))
    assert sizes(web.scale(6).pods_by_node()) == [1] * 6


def test_costs_are_repaired_after_deletions_but_a_users_cost_stays(cluster):
    web = cluster.deploy(replicas=9, spread=by_zone())
    first = [pod for pod in web.pods() if pod["metadata"]["annotations"][COST] == "-1"]
    doomed, kept = (pod["metadata"]["name"] for pod in first[:2])
    cluster.client.patch(PODS, kept, {"metadata": {"annotations": {COST: "50"}}}, cluster.namespace)
    cluster.client.delete(PODS, doomed, cluster.namespace)
    eventually(lambda: costs(web), [-3, -3, -3, -2, -2, -2, -1, -1, 50])
    assert cluster.pod(kept)["metadata"]["annotations"][COST] == "50"


def test_the_pods_of_a_scheduler_that_is_not_served_get_no_costs(cluster):
    batch = cluster.deploy(
        "batch", replicas=3, spread=by_zone(), schedulerName="volcano", wait=False
    )
    eventually(batch.pins, {None: 3})
    for pod, node in zip(batch.pods(), ("a-0", "b-0", "c-0"), strict=True):
        name = pod["metadata"]["name"]
        binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}}
        cluster.create(binding | {"target": {"name": node}})
    batch.wait()

    # Repairs go in order of change, so this later one shows that the batch has had its turn.
    web = cluster.deploy(replicas=3, spread=by_zone())
    name = web.pods()[0]["metadata"]["name"]
    cluster.client.patch(PODS, name, {"metadata": {"annotations": {COST: None}}}, cluster.namespace)
    eventually(lambda: costs(web), [-1, -1, -1])
    assert not any(COST in pod["metadata"].get("annotations", {}) for pod in batch.pods())


def test_a_rollout_ends_even_after_a_zone_has_lost_its_spare_node(cluster):
    web = cluster.deploy(replicas=3, spread=by_zone(), affinity=apart_by_node())
    assert costs(web) == [-1, -1, -1]
    (spare,) = {"c-0", "c-1"} - set(web.pods_by_node())
    cluster.client.patch(NODES, spare, {"spec": {"unschedulable": True}})
    eventually(lambda: costs(web), [-1, 0, 0])
    assert web.roll_out().pods_by_zone() == {"a": 1, "b": 1, "c": 1}


def test_pods_from_before_ballast_get_costs_too(cluster, ballast):
    ballast.kill()
    web = cluster.deploy(replicas=6, spread=by_zone())
    assert web.pins() == {None: 6}
    ballast.start()
    eventually(lambda: all("annotations" in pod["metadata"] for pod in web.pods()))
    eventually(lambda: costs(web), [-2, -2, -2, -1, -1, -1])
    assert web.scale(3).pods_by_zone() == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize("fields", [{}, {"matchLabelKeys": ["pod-template-hash"]}])
def test_a_rollout_ends_even(cluster, fields):
    web = cluster.deploy(replicas=12, spread=by_zone(**fields)).roll_out()
    assert web.pins() == web.pods_by_zone() == {"a": 4, "b": 4, "c": 4}


def test_a_zone_pin_respects_a_hard_hostname_constraint(cluster):
    web = cluster.deploy(replicas=9, spread=[by_zone(maxSkew=2), by_hostname()])
    assert sizes(web.pods_by_node()) == [1] * 9
    assert web.pins() == {"a": 4, "b": 3, "c": 2}


def test_a_zone_outage_does_not_block_replacements_under_min_domains(cluster):
    web = cluster.deploy(replicas=6, spread=by_zone(minDomains=3, nodeTaintsPolicy="Honor"))
    for node in ("c-0", "c-1"):
        cluster.taint(node, "example.com/outage")
    cluster.catch_up()
    for pod in web.pods():
        if pod["spec"]["nodeName"].startswith("c-"):
            cluster.client.delete(PODS, pod["metadata"]["name"], cluster.namespace)
    eventually(web.pods_by_zone, {"a": 3, "b": 3})


def test_a_soft_constraint_is_even_although_one_zone_is_busier(cluster):
    for node in ("c-0", "c-1"):
        cluster.create_pod(f"busy-{node}", cpu=14, nodeName=node)
    web = cluster.deploy(replicas=12, spread=by_zone(hard=False))
    assert web.pins() == web.pods_by_zone() == {"a": 4, "b": 4, "c": 4}


def test_a_namespace_that_refuses_cost_updates_holds_up_no_other(cluster):
    api = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "frozen"}}
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["pods"],
        "operations": ["UPDATE"],
    }
    check = {"expression": "!('frozen' in object.metadata.labels)", "reason": "Forbidden"}
    spec = {"matchConstraints": {"resourceRules": [rule]}, "validations": [check]}
    cluster.create(api | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    cluster.create(api | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    frozen = cluster.deploy("frozen", replicas=3, labels={"frozen": "yes"})

    def is_enforced():
        name = frozen.pods()[0]["metadata"]["name"]
        try:
            cluster.client.patch(
                PODS, name, {"metadata": {"labels": {"a": "b"}}}, cluster.namespace
            )
        except Forbidden:
            return True

    eventually(is_enforced)
    web = cluster.deploy(replicas=3)
    cluster.spread_policy(topologyKey="topology.kubernetes.io/zone")
    eventually(lambda: all(COST in pod["metadata"].get("annotations", ()) for pod in web.pods()))
