"""What each field of a CapacityPolicy lets onto a node."""

import random

import pytest

from tests.support.extender import GPU, Scheduling, owned_by, pod, policy_of, record
from webhook.api.settings import Mode, Settings
from webhook.scheduling.resources import slots


def room(world, manifest, node="n"):
    return slots(world.view, record(manifest))[world.view.nodes.row_of[node]]


def one_node(settings=None, **policy):
    world = Scheduling(settings)
    world.add_node("n", cpu=10, memory="10Gi", allocatable={GPU: 2})
    world.capacity_policy(**policy)
    return world


@pytest.mark.parametrize(
    ("policy", "details", "expected"),
    [
        ({}, {"cpu": 1}, 10),
        ({"headroom": {"cpu": "20%"}}, {"cpu": 1}, 8),
        ({"headroom": {"cpu": "20.001%"}}, {"cpu": 1}, 7),
        ({"headroom": {"cpu": "100%"}}, {"cpu": "1m"}, 0),
        ({"headroom": {"cpu": 2}}, {"cpu": 1}, 8),
        ({"headroom": {"cpu": 0.5}}, {"cpu": "500m"}, 19),
        ({"headroom": {"cpu": "1E"}}, {"cpu": 1}, 0),
        ({"headroom": {"memory": "2Gi"}}, {"memory": "1Gi"}, 8),
        ({"headroom": {"pods": 107}}, {}, 3),
        ({"headroom": {GPU: 1}}, {"limits": {GPU: 1}}, 1),
        ({"headroom": {GPU: 5}}, {"cpu": 1}, 10),
        ({"maxLimitRatio": {"memory": 1.5}}, {"limits": {"memory": "3Gi"}}, 5),
        ({"maxLimitRatio": {"cpu": "1.1"}}, {"limits": {"cpu": 1}}, 11),
        ({"maxLimitRatio": {"cpu": 0.5}}, {"cpu": 1}, 5),
        ({"keepPerFree": {GPU: {"cpu": 4}}}, {"cpu": 1}, 2),
        ({"keepPerFree": {GPU: {"cpu": 1, "memory": "4Gi"}}}, {"memory": "1Gi"}, 2),
        ({"keepPerFree": {GPU: {"cpu": 4}}}, {"cpu": 9, "limits": {GPU: 1}}, 1),
        ({"headroom": {"cpu": "20%"}, "mode": "Score"}, {"cpu": 1}, 10),
        ({"headroom": {"cpu": "20%"}, "mode": "Audit"}, {"cpu": 1}, 10),
        ({"headroom": {"cpu": 9}, "nodeSelector": {"matchLabels": {"a": "b"}}}, {"cpu": 1}, 10),
    ],
)
def test_room_on_a_node_of_10_cpus_10_gib_and_2_gpus(policy, details, expected):
    assert room(one_node(**policy), pod(**details)) == expected


def test_a_container_without_a_limit_counts_as_its_request():
    world = one_node(maxLimitRatio={"cpu": 1.2})
    mixed = pod(cpu=1, limits={"cpu": 4})
    mixed["spec"]["containers"].append({"name": "bare", "resources": {"requests": {"cpu": 2}}})
    assert room(world, mixed) == 2
    world.see(pod(cpu=1), "n")
    assert room(world, mixed) == 1


def test_what_is_kept_for_a_gpu_is_released_once_it_is_taken():
    world = one_node(keepPerFree={GPU: {"cpu": 4}})
    world.see(pod(cpu=1, limits={GPU: 2}), "n")
    assert room(world, pod(cpu=1)) == 9


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (pod(cpu=1, priority=999), 5),
        (pod(cpu=1, priority=1000), 10),
        (pod(cpu=1, labels={"tier": "critical"}), 10),
        (owned_by("DaemonSet", pod(cpu=1)), 10),
        (owned_by("ReplicaSet", pod(cpu=1)), 5),
    ],
)
def test_either_exemption_is_enough(manifest, expected):
    exempt = {"minPriority": 1000, "podSelector": {"matchLabels": {"tier": "critical"}}}
    assert room(one_node(headroom={"cpu": 5}, exempt=exempt), manifest) == expected


def test_without_exemptions_even_the_highest_priority_is_held():
    assert room(one_node(headroom={"cpu": 5}, exempt={}), pod(cpu=1, priority=2 * 10**9)) == 5


def test_overlapping_policies_combine_to_the_strictest_that_the_pod_is_under():
    world = one_node(headroom={"cpu": "20%"})
    world.capacity_policy("strict", headroom={"cpu": 6}, exempt={"minPriority": 10})
    world.capacity_policy("loose", headroom={"cpu": 1})
    assert (room(world, pod(cpu=1)), room(world, pod(cpu=1, priority=10))) == (4, 8)
    world.view.capacity_policies.set("strict", None)
    assert room(world, pod(cpu=1)) == 8


@pytest.mark.parametrize("mode", [Mode.OFF, Mode.AUDIT])
def test_the_cluster_wide_mode_switches_every_policy_off(mode):
    world = one_node(Settings(mode=mode), headroom={"cpu": "100%"}, pack=[GPU])
    web = pod(cpu=1)
    assert room(world, web) == 10
    assert (world.passing(web), world.scores(web), world.bind(web, "n")) == (["n"], {}, True)


def test_the_same_answer_is_returned_until_something_changes():
    world, web = one_node(headroom={"cpu": 1}), record(pod(cpu=1))
    first = slots(world.view, web)
    assert slots(world.view, record(pod("other", cpu=1))) is first
    world.see(pod(), "n")
    assert slots(world.view, web) is not first


@pytest.mark.parametrize("seed", range(5))
def test_limits_follow_nodes_as_they_come_change_and_go(seed):
    chance, world, nodes = random.Random(seed), Scheduling(), {}
    for pool, kept in (("a", "25%"), ("b", "50%")):
        world.capacity_policy(
            pool, nodeSelector={"matchLabels": {"p": pool}}, headroom={"cpu": kept}
        )
    for _ in range(150):
        name = f"n{chance.randrange(40)}"
        if chance.random() < 0.25:
            world.view.nodes.remove(name)
            nodes.pop(name, None)
        else:
            cpu, pool = chance.choice([4, 8, 16]), chance.choice("abc")
            world.add_node(name, cpu=cpu, labels={"p": pool})
            nodes[name] = cpu * {"a": 0.75, "b": 0.5, "c": 1}[pool]
        assert {name: room(world, pod(cpu=1), name) for name in nodes} == nodes


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"headroom": {"memory": "2GB"}}, "spec.headroom.memory: '2GB' is not a quantity"),
        ({"headroom": {"cpu": "120%"}}, "spec.headroom.cpu: '120%' is not a percentage"),
        ({"headroom": {"cpu": "%"}}, "spec.headroom.cpu: '%' is not a percentage"),
        ({"headroom": {"cpu": -1}}, "spec.headroom.cpu: -1 is negative"),
        ({"headroom": {"gpu": 1}}, "spec.headroom.gpu: no such resource"),
        ({"headroom": {"cpu": [1]}}, "spec.headroom"),
        ({"maxLimitRatio": {"cpu": 0}}, "spec.maxLimitRatio.cpu: '0' is not a ratio"),
        ({"maxLimitRatio": {"cpu": "150%"}}, "spec.maxLimitRatio.cpu: '150%' is not a ratio"),
        ({"keepPerFree": {GPU: {"cpu": "x"}}}, "spec.keepPerFree.nvidia.com/gpu.cpu: 'x' is not"),
        ({"keepPerFree": {"cpu": {"memory": 1}}}, "spec.keepPerFree: 'cpu' is not an extended"),
        ({"pack": ["gpu"]}, "spec.pack: 'gpu' is not an extended resource"),
        ({"mode": "enforce"}, "spec.mode"),
    ],
)
def test_a_bad_policy_names_its_field_and_has_no_effect(spec, message):
    policy, world = policy_of("bad", **spec), one_node(headroom={"cpu": 2})
    world.view.capacity_policies.set("bad", policy)
    assert message in policy.error
    assert room(world, pod(cpu=1)) == 8
