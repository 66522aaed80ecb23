"""ReservePolicies under `ballast serve`, with the real scheduler and a stand-in autoscaler."""

import pytest

from tests.support.autoscalers import Cloud, ClusterAutoscaler, Karpenter
from tests.support.cluster import by_zone
from tests.support.reserves import conditions, held_cpu, reserve_pods, status_of
from tests.support.waiting import consistently, eventually
from webhook.kube.resources import PRIORITY_CLASSES, RESERVE_POLICIES

pytestmark = pytest.mark.serve("--reserve-shrink-after=2s", "--reserve-cap=4")
HELD = {"Valid": "Accepted", "Covered": "Covered", "Held": "Held"}


@pytest.fixture(autouse=True)
def _leave_no_pod(cluster, ballast):
    yield
    cluster.kubectl("delete", "reservepolicies", "--all")
    eventually(lambda: reserve_pods(cluster.client), [])


@pytest.fixture
def cloud(cluster):
    with Cloud(cluster.client, cluster.namespace, cpu=3, boot=0.2, everywhere=True) as cloud:
        yield cloud


def three_zones(cluster, nodes):
    for zone in "abc":
        cluster.add_zone(zone, nodes, cpu=3)


@pytest.mark.parametrize(
    ("autoscaler", "spread", "zones"), [(ClusterAutoscaler, by_zone(), "abc"), (Karpenter, (), "c")]
)
def test_18_pods_on_six_nodes_get_three_more_and_survive_any_zone(
    cluster, ballast, cloud, autoscaler, spread, zones
):
    client, scaler = cluster.client, autoscaler(cloud, unneeded=1)
    cloud.add_nodes(a=2, b=2, c=2)
    web = cluster.deploy(replicas=18, cpu=1, spread=spread)
    with scaler:
        cluster.reserve_policy()
        eventually(lambda: conditions(client), HELD)
        consistently(cloud.nodes_by_zone, {"a": 3, "b": 3, "c": 3}, seconds=3)
    assert (cloud.bought.total(), scaler.evicted) == (3, 0)
    assert [each["held"]["cpu"] for each in status_of(client)["domains"]] == ["3", "3", "3"]

    for zone in zones:
        cloud.lose(zone)
        eventually(lambda zone=zone: zone not in web.wait().pods_by_zone())
        eventually(lambda: conditions(client)["Held"], "Outage")
        assert all(pod["spec"].get("nodeName") for pod in reserve_pods(client))
        cloud.regain(zone)
        eventually(lambda: conditions(client), HELD)
    assert len(cloud.nodes()) == 9


def test_it_grows_with_the_workload_and_shrinks_after_it(cluster, ballast, cloud):
    scaler = Karpenter(cloud, unneeded=0.5)
    cloud.add_nodes(a=1, b=1, c=1)
    web = cluster.deploy(replicas=6, cpu=1, spread=by_zone())
    cluster.reserve_policy()
    eventually(lambda: (held_cpu(cluster.client), len(reserve_pods(cluster.client))), (3, 3))
    with scaler:
        web.scale(12)
        eventually(lambda: (len(cloud.nodes()), conditions(cluster.client)), (6, HELD))
        web.scale(0)
        eventually(lambda: reserve_pods(cluster.client), [])


def test_with_no_autoscaler_it_names_the_nodes_and_asks_for_none_in_an_outage(cluster, ballast):
    client = cluster.client
    three_zones(cluster, 1)
    cluster.deploy(replicas=9, cpu=1)
    cluster.reserve_policy()
    eventually(lambda: len(reserve_pods(client)), 2)
    assert conditions(client) == HELD | {"Covered": "TooLittleRoom", "Held": "NodesToAdd"}
    assert status_of(client)["nodesToAdd"] == 2
    assert ballast.metric("ballast_reserve_missing_nodes", policy="policy") == 2

    cluster.kubectl("delete", "node", "c-0")
    eventually(lambda: conditions(client)["Held"], "Outage")
    ballast.kill()
    ballast.start(*ballast.flags)
    consistently(lambda: reserve_pods(client), [], seconds=4)
    assert conditions(client)["Held"] == "Outage"


def test_a_pod_that_may_not_preempt_gets_the_room_too(cluster, ballast):
    three_zones(cluster, 1)
    cluster.deploy(replicas=6, cpu=1, spread=by_zone())
    cluster.reserve_policy()
    eventually(lambda: held_cpu(cluster.client), 3)
    cluster.create(
        {"apiVersion": "scheduling.k8s.io/v1", "kind": PRIORITY_CLASSES.kind, "value": 5}
        | {"metadata": {"name": "polite"}, "preemptionPolicy": "Never"}
    )
    cluster.deploy("polite", replicas=2, cpu=1, priorityClassName="polite")


def test_a_drain_needs_no_force_and_audit_lets_go_of_everything(cluster, ballast):
    client = cluster.client
    three_zones(cluster, 1)
    web = cluster.deploy(replicas=6, cpu=1, spread=by_zone(hard=False))
    cluster.reserve_policy()
    eventually(lambda: held_cpu(client), 3)
    cluster.kubectl("drain", "c-0")
    assert web.wait().pods_by_zone() == {"a": 3, "b": 3}

    client.patch(RESERVE_POLICIES, "policy", {"spec": {"mode": "Audit"}})
    eventually(lambda: (conditions(client)["Held"], reserve_pods(client)), ("Audit", []))


def test_a_policy_that_cannot_work_says_why_and_holds_nothing(cluster, ballast):
    client = cluster.client
    three_zones(cluster, 3)
    cluster.deploy(replicas=27, cpu=1)
    cluster.reserve_policy("typo", topologyKey="topology.kubernetes.io/zones")
    cluster.reserve_policy("single", topologyKey="kubernetes.io/os")
    cluster.reserve_policy("large")
    reasons = {"typo": "NoSuchKey", "single": "SingleDomain", "large": "OverCap"}
    eventually(lambda: {name: conditions(client, name).get("Held") for name in reasons}, reasons)
    consistently(lambda: reserve_pods(client), [], seconds=3)
