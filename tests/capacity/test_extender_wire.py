"""/filter, /prioritize and /preempt, in the forms that the scheduler sends and reads."""

import json

import pytest

from tests.support.extender import GPU, Scheduling, owned_by, pod
from webhook.api.errors import InvalidInput
from webhook.server.extender import fail_open
from webhook.server.extender_wire import MAX_NODES

HEADROOM = "node(s) must keep cpu free (CapacityPolicy headroom)"


@pytest.fixture
def world():
    world = Scheduling()
    for name, cpu in (("roomy", 16), ("tight", 4), ("small", 2)):
        world.add_node(name, cpu=cpu)
    world.capacity_policy(headroom={"cpu": 2})
    return world


def test_names_in_names_out_and_only_a_policy_is_beyond_preemption(world):
    assert world.ask("filter", world.offer(pod(cpu=3))) == {
        "Nodes": None,
        "NodeNames": ["roomy"],
        "FailedNodes": {"small": "Insufficient cpu"},
        "FailedAndUnresolvableNodes": {"tight": HEADROOM},
        "Error": "",
    }


def test_whole_nodes_come_back_whole(world):
    items = [{"metadata": {"name": name}, "unknown": [1]} for name in ("tight", "roomy")]
    offer = {"Pod": pod(cpu=3), "Nodes": {"items": items}, "NodeNames": None}
    reply = world.ask("filter", offer)
    assert (reply["Nodes"], reply["NodeNames"]) == ({"items": items[1:]}, None)
    assert world.ask("prioritize", offer) == [
        {"Host": "tight", "Score": 0},
        {"Host": "roomy", "Score": 10},
    ]


def test_field_names_are_read_in_any_case(world):
    reply = world.ask("filter", {"pod": pod(cpu=3), "nodenames": ["tight", "roomy"]})
    assert reply["NodeNames"] == ["roomy"]


@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ({"memory": "65Gi"}, "Insufficient memory"),
        ({"requests": {"ephemeral-storage": "101Gi"}}, "Insufficient ephemeral-storage"),
    ],
)
def test_every_resource_is_checked(world, details, reason):
    assert set(world.reasons(pod(**details)).values()) == {reason}


def test_pod_slots_run_out(world):
    world.add_node("roomy", pods=1)
    world.see(pod(), "roomy")
    assert world.reasons(pod())["roomy"] == "Too many pods"


def test_a_node_not_seen_yet_passes_even_if_its_pods_have_been(world):
    world.see(pod(cpu=1), "early")
    assert world.passing(pod(cpu=3), ["new", "early", "tight"]) == ["new", "early"]


def test_a_daemonset_pod_always_passes(world):
    assert len(world.passing(owned_by("DaemonSet", pod(cpu=100)))) == 3


def test_a_stale_cache_or_an_unreadable_pod_refuses_nothing(world):
    assert len(world.passing(pod(cpu="lots"))) == 3
    assert len(world.passing({"spec": {"containers": 5}})) == 3
    world.stall()
    assert (len(world.passing(pod(cpu=100))), world.scores(pod())) == (3, {})


def test_without_a_preference_nodes_with_room_score_alike(world):
    assert world.scores(pod(cpu=1), ["roomy", "tight", "new"]) == dict.fromkeys(
        ["roomy", "tight", "new"], 10
    )


def test_score_mode_ranks_a_node_last_and_refuses_nothing(world):
    world.capacity_policy(headroom={"cpu": 2}, mode="Score")
    assert world.passing(pod(cpu=3)) == ["roomy", "tight"]
    assert world.scores(pod(cpu=3)) == {"roomy": 10, "tight": 0, "small": 0}


def test_long_lists_get_short_replies_and_reasons_only_when_no_node_is_left():
    world = Scheduling()
    names = [f"a-node-with-a-long-name-{n}" for n in range(200)]
    for name in names:
        world.add_node(name, cpu=8 if name == names[7] else 4)
    world.capacity_policy(headroom={"cpu": 2})
    assert (world.passing(pod(cpu=1)), world.scores(pod(cpu=1))) == (names, {})
    assert (world.passing(pod(cpu=3)), world.reasons(pod(cpu=3))) == ([names[7]], {})
    assert len(world.reasons(pod(cpu=7))) == 200
    world.capacity_policy(headroom={"cpu": 2}, mode="Score")
    assert world.scores(pod(cpu=3)) == {names[7]: 10}


@pytest.mark.parametrize("whole_pods", [False, True])
def test_preemption_keeps_only_nodes_that_would_pass_without_their_victims(world, whole_pods):
    first, second, third = pod(cpu=2), pod(cpu=12), pod(cpu=2)
    for victim, node in ((first, "tight"), (second, "roomy"), (third, "roomy")):
        world.see(victim, node)

    def entry(*victims):
        pods = [each if whole_pods else {"UID": each["metadata"]["uid"]} for each in victims]
        return {"Pods": pods, "NumPDBViolations": 1}

    given = {"tight": entry(first), "roomy": entry(second), "small": entry(), "new": entry(third)}
    field = "NodeNameToVictims" if whole_pods else "NodeNameToMetaVictims"
    assert world.ask("preempt", {"Pod": pod(cpu=3), field: given}) == {
        "NodeNameToMetaVictims": {
            node: {"Pods": [{"UID": victim["metadata"]["uid"]}], "NumPDBViolations": 1}
            for node, victim in (("roomy", second), ("new", third))
        }
    }
    assert world.requested("roomy") == 14_000


def test_failing_open_changes_nothing():
    victims = {"n": {"Pods": [{"UID": "u"}], "NumPDBViolations": 0}}
    body = json.dumps({"Pod": {}, "NodeNames": ["n"], "NodeNameToMetaVictims": victims}).encode()
    assert json.loads(fail_open("/filter", body))["NodeNames"] == ["n"]
    assert json.loads(fail_open("/prioritize", body)) == []
    assert json.loads(fail_open("/preempt", body)) == {"NodeNameToMetaVictims": victims}


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b"{}",
        b'{"Pod": null, "NodeNames": []}',
        b'{"Pod": 3, "NodeNames": []}',
        b'{"Pod": {}, "NodeNames": "n"}',
        b'{"Pod": {}, "NodeNames": ["n", 3]}',
        b'{"Pod": {}, "NodeNames": ["\xff"]}',
        b'{"Pod": {}, "Nodes": {"items": [3]}}',
        json.dumps({"Pod": {}, "NodeNames": ["n"] * (MAX_NODES + 1)}).encode(),
        json.dumps({"Pod": {}, "Nodes": {"items": [{}] * (MAX_NODES + 1)}}).encode(),
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_malformed_request_is_invalid_input(world, body):
    for handle in (world.extender.filter, world.extender.prioritize):
        with pytest.raises(InvalidInput):
            handle(body)


@pytest.mark.parametrize("policy", [{}, {"headroom": {GPU: 1}}, {"maxLimitRatio": {GPU: 1}}])
def test_no_node_is_refused_over_a_resource_that_it_does_not_advertise(policy):
    world = Scheduling()
    for name, gpus in (("none", {}), ("zero", {GPU: 0}), ("full", {GPU: 1})):
        world.add_node(name, allocatable=gpus)
    world.see(pod(limits={GPU: 1}), "full")
    world.capacity_policy(**policy)
    wanting = pod(limits={GPU: 1})

    assert world.reasons(wanting) == {"full": f"Insufficient {GPU}"}
    assert world.favourites(wanting) == ["none", "zero"]
    assert world.bind(wanting, "none")
