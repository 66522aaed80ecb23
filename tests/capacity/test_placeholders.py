"""Headroom under the stock scheduler, which knows nothing of Ballast."""

from collections import Counter

import pytest

from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.api.annotations import PLACEHOLDER
from webhook.kube.client import Invalid
from webhook.kube.resources import CAPACITY_POLICIES, DAEMON_SETS, PODS, PRIORITY_CLASSES
from webhook.sandbox import launcher
from webhook.sandbox.shipped import NAMESPACE


@pytest.fixture
def stock(cluster, ballast):
    cluster.sandbox.configure_scheduler(None)
    yield cluster
    cluster.kubectl("delete", "capacitypolicies", "--all")
    eventually(lambda: cluster.pods(PLACEHOLDER, NAMESPACE), [])


def hold(cluster, name="policy", **spec):
    return cluster.capacity_policy(name, enforcement="Placeholders", **spec)


def held(cluster, namespace=NAMESPACE):
    """The node and the CPU request of each placeholder that is bound."""
    specs = (pod["spec"] for pod in cluster.pods(PLACEHOLDER, namespace))
    return sorted(
        (spec["nodeName"], spec["containers"][0]["resources"]["requests"].get("cpu"))
        for spec in specs
        if "nodeName" in spec
    )


def settled(cluster, replicas):
    """Pods by node, once the scheduler has judged them all."""
    pods = cluster.pods()
    if sum(bool(pod["spec"].get("nodeName") or unschedulable(pod)) for pod in pods) == replicas:
        return dict(Counter(pod["spec"].get("nodeName") for pod in pods))
    return None


def condition(cluster, kind="HeadroomHeld", name="policy"):
    status = cluster.client.get(CAPACITY_POLICIES, name).get("status", {})
    found = (each for each in status.get("conditions", ()) if each["type"] == kind)
    return next(((each["reason"], each["message"]) for each in found), None)


def test_eight_of_ten_cpus_are_used_on_each_node_and_on_one_that_joins(stock):
    stock.add_zone("a", 2, cpu=10)
    hold(stock, headroom={"cpu": "20%"})
    eventually(lambda: condition(stock), ("Held", ""))
    stock.deploy(replicas=30, cpu=1, wait=False)
    eventually(lambda: settled(stock, 30), {"a-0": 8, "a-1": 8, None: 14})

    stock.add_node(
        "late", cpu=10, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    )
    eventually(lambda: ("late", "2") in held(stock))
    stock.kubectl("taint", "node", "late", "node.kubernetes.io/not-ready-")

    eventually(lambda: settled(stock, 30), {"a-0": 8, "a-1": 8, "late": 8, None: 6})
    stock.kubectl("drain", "late", "--ignore-daemonsets", "--timeout=30s")


def test_a_change_of_size_lets_no_waiting_pod_into_the_gap(stock):
    stock.add_zone("a", 3, cpu=10)
    hold(stock, headroom={"cpu": "30%"})
    eventually(lambda: len(held(stock)), 3)
    stock.deploy(replicas=30, cpu=1, wait=False)
    eventually(lambda: settled(stock, 30), {"a-0": 7, "a-1": 7, "a-2": 7, None: 9})

    stock.client.patch(CAPACITY_POLICIES, "policy", {"spec": {"headroom": {"cpu": "20%"}}})

    eventually(lambda: held(stock), [("a-0", "2"), ("a-1", "2"), ("a-2", "2")])
    eventually(lambda: settled(stock, 30), {"a-0": 8, "a-1": 8, "a-2": 8, None: 6})
    eventually(lambda: len(stock.client.list(DAEMON_SETS, NAMESPACE)), 1)


def test_on_a_full_node_it_waits_evicts_nobody_and_keeps_what_it_has(stock):
    stock.add_node("busy", cpu=10)
    for name, cpu in (("large", 7), ("small", 2)):
        stock.create_pod(name, cpu=cpu, nodeName="busy")
    hold(stock, headroom={"cpu": 1})
    eventually(lambda: held(stock), [("busy", "1")])

    stock.client.patch(CAPACITY_POLICIES, "policy", {"spec": {"headroom": {"cpu": 3}}})

    eventually(lambda: condition(stock), ("WaitingForRoom", "a placeholder waits for room on busy"))
    assert (held(stock), len(stock.pods())) == ([("busy", "1")], 2)
    stock.client.delete(PODS, "small", stock.namespace)
    eventually(lambda: held(stock), [("busy", "3")])


def test_shapes_and_policies_combine_and_a_node_that_is_too_small_is_named(stock):
    for name, cpu, pool in (
        ("small", 4, "web"),
        ("large", 40, "web"),
        ("tiny", 2, "db"),
        ("db", 20, "db"),
    ):
        stock.add_node(name, cpu=cpu, labels={"pool": pool})
    hold(stock, headroom={"cpu": "10%"})
    hold(stock, "db", headroom={"cpu": 3}, nodeSelector={"matchLabels": {"pool": "db"}})

    eventually(
        lambda: held(stock), [("db", "3"), ("large", "4"), ("small", "400m"), ("tiny", "200m")]
    )
    message = "headroom.cpu of 3 is more than all of tiny, so none is held there"
    eventually(lambda: condition(stock, name="db"), ("LargerThanNode", message))
    eventually(lambda: condition(stock), ("Held", ""))

    stock.add_node("odd", allocatable={"requests.example.com/seats": 4}, labels={"pool": "odd"})
    odd = {"matchLabels": {"pool": "odd"}}
    hold(stock, "odd", headroom={"requests.example.com/seats": 1}, nodeSelector=odd)
    eventually(lambda: (condition(stock, name="odd") or "-")[0], "WriteFailed")

    stock.client.delete(CAPACITY_POLICIES, "db")  # The other policies are none the worse.
    eventually(
        lambda: [each for each in held(stock) if each[0] != "odd"],
        [("db", "2"), ("large", "4"), ("small", "400m"), ("tiny", "200m")],
    )


def test_it_needs_only_the_crds_and_its_objects_go_with_the_policy(cluster):
    cluster.add_node("a", cpu=10)
    alone = launcher.Replica(cluster.sandbox)
    alone.kubeconfig = cluster.kubeconfig
    alone.start("--name=alone", f"--namespace={cluster.namespace}")
    try:
        hold(cluster, headroom={"cpu": 1})
        eventually(lambda: held(cluster, cluster.namespace), [("a", "1")])
    finally:
        alone.kill()
    (daemon_set,) = cluster.client.list(DAEMON_SETS, cluster.namespace)
    (owner,) = daemon_set["metadata"]["ownerReferences"]
    priority_class = cluster.client.get(PRIORITY_CLASSES, owner["name"])
    assert [each["name"] for each in priority_class["metadata"]["ownerReferences"]] == ["policy"]

    cluster.client.delete(PRIORITY_CLASSES, owner["name"])  # As an uninstall does.

    eventually(cluster.pods, [])


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"exempt": {"minPriority": 1}}, "cannot honour exempt, since"),
        ({"maxLimitRatio": {"cpu": 1.5}}, "cannot honour maxLimitRatio, since"),
        ({"keepPerFree": {"nvidia.com/gpu": {"cpu": 1}}}, "cannot honour keepPerFree, since"),
        ({"pack": ["nvidia.com/gpu"]}, "cannot pack, since"),
        ({"mode": "Score"}, "cannot honour mode Score, since"),
        ({"headroom": {"pods": 2}}, "cannot hold headroom for pods, since"),
    ],
)
def test_the_schema_refuses_what_placeholders_cannot_do(installed, spec, reason):
    policy = {"metadata": {"name": "x"}, "spec": {"enforcement": "Placeholders", **spec}}
    with pytest.raises(Invalid, match=reason):
        installed.sandbox.client.create(CAPACITY_POLICIES, policy, dry_run=True)
