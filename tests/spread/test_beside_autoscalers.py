"""Karpenter, Cluster Autoscaler and managed platforms, as their sources and real runs show them."""

import time

import pytest

from tests.support.builders import World, bare, pin_of, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.waiting import eventually
from webhook.api.annotations import DELETION_COST, SCALE_UP_DELAY
from webhook.api.timestamps import format_timestamp
from webhook.cluster.sync import snapshot
from webhook.kube.resources import EVENTS
from webhook.spread.controllers.autoscalers import Autoscalers
from webhook.spread.costs import corrections
from webhook.spread.rules import rules_for
from webhook.spread.scale_up import needs_a_node


def costs_after_repair(world):
    pods = list(world.view.pods)
    changes = corrections(world.view, pods, rules_for(world.view, pods[0]))
    return [(pod.node, cost) for pod, cost in sorted(changes, key=lambda change: change[1])]


@pytest.mark.parametrize("weight", [0, 1])
def test_no_cost_makes_karpenter_take_a_node_for_empty(weight):
    world, web = World(a=1, b=1, c=1), replica()
    domains = [{"name": "a", "weight": 1_000_000}, {"name": "b", "weight": weight}]
    world.add_policy(domains=domains)
    world.place(web, a=2, b=40, c=40)
    world.fill("a-0")
    at_admission = int(world.admit(web)["metadata"]["annotations"][DELETION_COST])
    world.view.remove_pod("default", next(p.name for p in world.view.pods if not p.identity.owner))
    lowest = min(at_admission, costs_after_repair(world)[0][1])
    assert 1 + lowest / 2**27 > 0.9


def test_a_scale_down_empties_a_virtual_node_with_no_zone_first():
    world, web = World(a=1, b=1, c=1), replica(spread=by_zone(hard=False))
    world.add_node("virtual-0")
    world.place(web, a=4, b=4, c=4, virtual=8)
    assert {node for node, _ in costs_after_repair(world)[:8]} == {"virtual-0"}


def test_pods_of_gkes_packing_profile_are_pinned():
    pod = replica(spread=by_zone(), schedulerName="gke.io/optimize-utilization-scheduler")
    assert World(a=1, b=1).burst(pod, 2) == {"a": 1, "b": 1}


def test_a_capacity_buffers_dry_run_gets_no_pin():
    pod = replica(spread=by_zone())
    pod["metadata"]["generateName"] = "fake-pod-"
    assert pin_of(World(a=1, b=1).admit(pod, dry_run=True)) is None


def delay_of(pod):
    return pod["metadata"]["annotations"].get(SCALE_UP_DELAY)


@pytest.mark.parametrize(
    ("running", "details", "delay"),
    [
        ({}, {"spread": by_zone()}, "2m"),
        ({"a": 2, "b": 1}, {"spread": by_zone()}, None),  # It has no sibling to wait for.
        ({}, {"spread": by_zone(hard=False)}, None),
        ({}, {"spread": by_zone(), "cpu": 17}, None),
        ({}, {"spread": by_zone(), "annotations": {SCALE_UP_DELAY: "5s"}}, "5s"),
    ],
)
def test_only_a_checked_pin_in_a_burst_delays_a_scale_up(running, details, delay):
    world, web = World(a=1, b=1), replica(**details)
    world.set_replicas(4)
    world.place(web, **running)
    admitted = world.admit(web)
    assert delay_of(admitted) == delay
    admitted["metadata"]["labels"]["kubeballast.io/ignore"] = "true"
    assert delay_of(world.admit(admitted)) == (None if delay == "2m" else delay)


def test_a_burst_delays_a_scale_up_before_the_watch_shows_its_controller():
    world, web = World(a=1, b=1), replica(spread=by_zone())
    assert [delay_of(world.admit(web)) for _ in range(3)] == [None, "2m", "2m"]


def test_a_refused_pod_needs_a_node_only_if_its_turn_would_not_help():
    world, web = World(a=2, b=1), replica(spread=[by_zone(), by_hostname()])
    world.set_replicas(6)
    world.place(web, b=1)
    pod = world.see(world.admit(web), unschedulable=True)
    world.place(web, a=1)
    assert (dict(pod.pin).popitem()[1], needs_a_node(world.view, pod)) == ("a", False)
    world.see(bare("filler", cpu=16), "a-1")  # The only node that the hostname constraint allows.
    assert needs_a_node(world.view, pod)


def test_a_pod_whose_zone_has_filled_gets_its_node_with_no_delay(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    with cluster.scheduler_held():
        web = cluster.deploy(replicas=2, spread=by_zone(), cpu=10, wait=False)
        eventually(lambda: [delay_of(pod) for pod in web.pods()], ["2m", "2m"])
        for node in ("a-0", "b-0"):
            cluster.create_pod(f"filler-{node}", app="filler", cpu=10, nodeName=node)
    eventually(lambda: [delay_of(pod) for pod in web.pods()], [None, None])


def test_the_last_word_of_an_autoscaler_says_whether_a_node_is_coming(cluster):
    said = {
        "silent": [],
        "nominated": [("karpenter", "Nominated"), ("default-scheduler", "FailedScheduling")],
        "on-an-old-node": [("karpenter", "Nominated")],
        "out-of-stock": [("karpenter", "Nominated")],
        "given-up": [("eks-auto-mode/compute", each) for each in ("Nominated", "FailedScheduling")],
        "triggered": [("cluster-autoscaler", "TriggeredScaleUp")],
        "backed-off": [("cluster-autoscaler", w) for w in ("TriggeredScaleUp", "FailedScaleUp")],
    }
    for name, words in said.items():
        pod = cluster.create_pod(name)["metadata"]
        for index, (component, reason) in enumerate(words):
            event = {
                "metadata": {"generateName": "said-"},
                "involvedObject": {key: pod[key] for key in ("namespace", "name", "uid")},
                "source": {"component": component},
                "reason": reason,
                "message": f"Should schedule on: nodeclaim/{name}" + ", node/y" * ("old" in name),
                "lastTimestamp": format_timestamp(time.time() - 10 + index),
            }
            cluster.create({"apiVersion": "v1", "kind": "Event"} | event)
    claim = {"kind": "NodeClaim", "name": "out-of-stock"}
    failure = {"involvedObject": claim, "reason": "InsufficientCapacityError"}
    cluster.client.create(EVENTS, {"metadata": {"name": "ice", "namespace": "default"}} | failure)
    pods = eventually(lambda: snapshot(cluster.client).pods.in_namespace(cluster.namespace))

    def provided_for(waiting):
        ask = Autoscalers(cluster.client).answer_to
        return {pod.name for pod in pods if ask(pod, waiting, time.time()).announces_a_node}

    assert provided_for([]) == {"nominated", "triggered"}
    # Karpenter drops most of a burst's Events, so one pod's nomination speaks for its domain.
    assert provided_for(
        [pod for pod in pods if pod.name not in ("given-up", "on-an-old-node", "out-of-stock")]
    ) == {
        "nominated",
        "triggered",
        "silent",
    }
