"""Karpenter, Cluster Autoscaler and managed platforms, as their sources and real runs show them."""

import time

import pytest

from tests.support.builders import World, pin_of, replica
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from webhook.api.annotations import DELETION_COST
from webhook.api.timestamps import format_timestamp
from webhook.cluster.sync import snapshot
from webhook.spread.controllers.autoscalers import Autoscalers
from webhook.spread.costs import corrections
from webhook.spread.rules import rules_for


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


def test_the_last_word_of_an_autoscaler_says_whether_a_node_is_coming(cluster):
    said = {
        "silent": [],
        "nominated": [("karpenter", "Nominated"), ("default-scheduler", "FailedScheduling")],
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
                "lastTimestamp": format_timestamp(time.time() - 10 + index),
            }
            cluster.create({"apiVersion": "v1", "kind": "Event"} | event)
    pods = eventually(lambda: snapshot(cluster.client).pods.in_namespace(cluster.namespace))

    def provided_for(waiting):
        ask = Autoscalers(cluster.client).are_providing_for
        return {pod.name for pod in pods if ask(pod, waiting, time.time())}

    assert provided_for([]) == {"nominated", "triggered"}
    # Karpenter drops most of a burst's Events, so one pod's nomination speaks for its domain.
    assert provided_for([pod for pod in pods if pod.name != "given-up"]) == {
        "nominated",
        "triggered",
        "silent",
    }
