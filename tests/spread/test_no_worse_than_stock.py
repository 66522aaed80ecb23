"""Preemption and volumes: where a pin, or the lack of one, could leave a pod waiting for good."""

import msgspec
import pytest

from tests.spread.claims import DATA, IN_A, claim
from tests.support.builders import LOST, World, bare, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.objects import Pod
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.kinds import Kind

ALONE = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME}]}


def test_a_pod_that_stock_would_run_by_preempting_is_not_made_to_wait():
    world, web = World(a=1, b=1, c=1), replica(spread=by_zone(), priority=100)
    world.fill("b-0", priority=1000)
    world.fill("c-0")
    assert [reason_of(world.admit(web)) for _ in range(2)] == ["LeastLoaded", "WouldPreempt"]


def test_room_held_for_a_nominated_pod_is_not_free():
    world = World(a=1, b=1)
    world.see(bare("small", cpu=8), "b-0")
    refused = {"type": "PodScheduled", "reason": "Unschedulable"}
    preemptor = bare("large", cpu=16) | {
        "status": {"conditions": [refused], "nominatedNodeName": "a-0"}
    }
    world.view.see_pod(msgspec.convert(preemptor, Pod))
    assert pin_of(world.admit(replica(spread=by_zone(hard=False), cpu=4))) == "b"


@pytest.mark.parametrize(
    ("node", "fields"),
    [
        ({}, {}),
        ({"cordoned": True}, {}),
        ({"cpu": 0}, {}),
        ({}, {"affinity": {"podAntiAffinity": ALONE}}),
    ],
)
def test_a_stateful_pod_is_always_pinned_to_its_volume(node, fields):
    world = World(b=1, c=1)
    world.add_node("a-0", "a", **node)
    claim(world, {"metadata": {"labels": {"failure-domain.beta.kubernetes.io/zone": "a"}}})
    db = replica(kind="StatefulSet", spread=by_zone(), volumes=DATA, **fields)
    world.place(replica(), a=3)
    admitted = world.admit(db)
    assert (pin_of(admitted), reason_of(admitted)) == ("a", "VolumeDomain")


def test_doubt_about_the_counts_leaves_the_pin_to_the_volume():
    world = World(b=1)
    for rack in "xy":
        world.add_node(f"a-{rack}", "a", labels={"rack": rack})
    world.add_policy(topologyKey="rack")
    claim(world, IN_A)
    world.set_replicas(0, "web", kind=Kind.STATEFUL_SETS)  # So the watch must be behind.
    db = replica(kind="StatefulSet", spread=by_zone(), volumes=DATA)
    world.see(db, "a-x", name="web-0")
    db["metadata"]["name"] = "web-0"
    admitted = world.admit(db)
    assert (admitted["spec"]["nodeSelector"], reason_of(admitted)) == ({ZONE: "a"}, "VolumeDomain")


def test_a_regional_volume_is_spread_over_its_own_zones():
    world = World(a=1, b=1, c=1)
    claim(world, {"metadata": {"labels": {ZONE: "a__c"}}})
    assert world.burst(replica(spread=by_zone(), volumes=DATA), 4) == {"a": 2, "c": 2}


@pytest.mark.parametrize(
    ("mode", "fallback", "expected"),
    [
        ("Immediate", False, {None: 4}),
        ("WaitForFirstConsumer", False, {"a": 1, "b": 1, None: 2}),
        ("WaitForFirstConsumer", True, {"a": 2, "b": 2}),
    ],
)
def test_a_new_volume_follows_the_pod_only_where_its_class_allows(mode, fallback, expected):
    world = World(a=1, b=1, c=1)
    allowed = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a", "b"]}]}]
    claim(world, storage_class={"volumeBindingMode": mode, "allowedTopologies": allowed})
    if fallback:
        world.add_policy(fallbackAfter="1m")
    assert world.burst(replica(spread=by_zone(), volumes=DATA), 4) == expected


@pytest.mark.parametrize(
    ("taints", "max_skew", "zone"),
    [
        ([{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}], 2, "a"),
        (LOST, 2, "a"),
        (LOST, 3, "b"),  # A third pod on b-1 stays within this limit.
        ([{"key": "gpu", "effect": "NoSchedule"}], 2, "b"),  # This node is not coming back.
    ],
)
def test_a_pin_crowds_no_node_past_what_is_allowed_once_an_absent_one_is_back(
    taints, max_skew, zone
):
    world = World(a=3, b=2)
    world.add_node("b-0", "b", taints=taints)
    hosts = by_hostname(maxSkew=max_skew, nodeTaintsPolicy="Honor")
    web = replica(spread=[by_zone(hard=False), hosts])
    for node in ("a-0", "a-1", "a-2", "b-1", "b-1"):
        world.see(web, node)
    admitted = world.admit(web)
    assert (pin_of(admitted) or preference_of(admitted)) == zone
