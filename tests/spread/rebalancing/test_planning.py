"""Which moves are planned."""

import pytest
from msgspec.structs import replace

from tests.spread.rebalancing.worlds import outcome, plans, run
from tests.support.builders import World, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.rebalancing import apart_by_node
from webhook.api.settings import Mode
from webhook.sandbox.objects import ZONE, spread_by

TYPE = "karpenter.sh/capacity-type"
FIVE_FOUR_NONE = "a-0 a-0 a-1 a-2 a-3 b-0 b-0 b-1 b-2"


@pytest.fixture
def world():
    return World(a=4, b=3, c=2)


@pytest.mark.parametrize(
    ("spread", "moves", "after"),
    [
        (by_zone(), 3, (3, 3, 3)),
        (by_zone(hard=False), 3, (3, 3, 3)),
        (by_zone(maxSkew=2), 2, (4, 3, 2)),
        (by_zone(minDomains=3), 3, (3, 3, 3)),
        (by_zone(nodeAffinityPolicy="Ignore"), 3, (3, 3, 3)),
        (by_zone(matchLabelKeys=["pod-template-hash"]), 3, (3, 3, 3)),
    ],
)
def test_the_fewest_moves_reach_max_skew(world, spread, moves, after):
    run(world, FIVE_FOUR_NONE, spread=spread)
    made, counts, skip = outcome(world)
    assert (made, tuple(sorted(counts.values(), reverse=True)), skip) == (moves, after, None)


def test_a_workload_within_max_skew_has_no_plan(world):
    run(world, "a-0 a-1 b-0 c-0")
    assert plans(world) == []


def test_pods_leave_the_nodes_that_have_most(world):
    run(world, FIVE_FOUR_NONE)
    assert {move.pod.node for move in plans(world)[0].moves[:2]} == {"a-0", "b-0"}


@pytest.mark.parametrize(
    "broken", [{"cordoned": True}, {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}]
)
def test_a_zone_that_takes_no_pod_is_no_skew(world, broken):
    run(world, FIVE_FOUR_NONE)
    for node in ("c-0", "c-1"):
        world.add_node(node, "c", **broken)
    assert plans(world) == []


def test_a_full_zone_is_not_made_room_in_by_preemption(world):
    run(world, FIVE_FOUR_NONE, priority=1000)
    world.fill("c-0", "c-1")
    assert outcome(world)[0] == 0


def test_moves_stop_when_the_room_is_used_up_by_them():
    world = World(a=2, b=2)
    world.add_node("c-0", "c", cpu=3)
    run(world, "a-0 a-0 a-1 b-0 b-0 b-1", "web", cpu=1)
    run(world, "a-0 a-0 a-1 b-0 b-0 b-1", "api", cpu=1)
    assert [(len(each.moves), each.skip and each.skip.reason) for each in plans(world)] == [
        (2, None),
        (1, "NoRoom"),
    ]


def test_a_move_that_leaves_the_skew_as_it_is_is_not_made():
    world = World(a=1, b=1, c=1, d=1)
    run(world, "a-0 a-0 a-0 a-0 b-0 b-0 b-0 b-0 c-0 c-0", spread=by_zone(hard=False))
    world.fill("d-0")
    assert outcome(world)[:2] == (0, {"a": 4, "b": 4, "c": 2, "d": 0})


def test_a_required_anti_affinity_limits_a_zone_to_its_nodes():
    world = World(a=4, b=5, c=2)
    run(world, "a-0 a-1 a-2 a-3 b-0 b-1 b-2 b-3 b-4", affinity=apart_by_node())
    moves, after, skip = outcome(world)
    assert (moves, after["c"], skip) == (2, 2, "NoRoom")


def test_a_zone_is_not_evened_by_breaking_a_hostname_constraint(world):
    run(world, FIVE_FOUR_NONE, spread=[by_zone(), by_hostname()])
    assert outcome(world) == (2, {"a": 4, "b": 3, "c": 2}, "NoMoveHelps")


def test_a_hard_hostname_constraint_is_repaired_with_no_pin():
    world = World(a=3)
    run(world, "a-0 a-0 a-0", spread=by_hostname())
    assert [move.to.pin for move in plans(world)[0].moves] == [(), ()]


def test_a_soft_hostname_constraint_is_repaired_only_under_a_policy():
    world = World(a=3)
    run(world, "a-0 a-0 a-0", spread=by_hostname(hard=False))
    assert outcome(world)[::2] == (0, "NotPinned")
    world.add_policy(topologyKey="kubernetes.io/hostname")
    assert outcome(world) == (2, {"a-0": 1, "a-1": 1, "a-2": 1}, None)


@pytest.mark.parametrize(
    ("spot", "on_demand", "now", "max_skew", "after"),
    [
        ({"weight": 7}, {"weight": 3}, (0, 10), 1, (7, 3)),
        ({"weight": 1}, {"weight": 0}, (9, 1), 5, (10, 0)),
        ({"weight": 1}, {"weight": 0, "min": 2}, (4, 6), 1, (8, 2)),
        ({"weight": 9}, {"weight": 1, "min": 3}, (8, 2), 5, (7, 3)),
    ],
)
def test_weights_minimums_and_the_return_from_a_fallback(spot, on_demand, now, max_skew, after):
    world = World()
    for kind in ("spot", "on-demand"):
        world.add_node(kind, "a", labels={TYPE: kind})
    domains = [{"name": "spot", **spot}, {"name": "on-demand", **on_demand}]
    world.add_policy(topologyKey=TYPE, domains=domains, maxSkew=max_skew, fallbackAfter="1m")
    run(world, "spot " * now[0] + "on-demand " * now[1], spread=())
    assert outcome(world) == (
        abs(after[0] - now[0]),
        dict(zip(("spot", "on-demand"), after, strict=True)),
        None,
    )


def test_pods_outside_a_policys_domains_are_brought_in(world):
    world.add_policy(domains=[{"name": "a"}, {"name": "b"}])
    run(world, "a-0 b-0 c-0 c-1", spread=())
    assert outcome(world) == (2, {"a": 2, "b": 2}, None)


def test_one_move_mends_two_keys_at_once():
    world = World()
    for zone in "ab":
        for kind in ("spot", "on-demand"):
            world.add_node(f"{zone}-{kind}", zone, labels={TYPE: kind})
    run(world, "a-spot a-spot a-on-demand b-spot", spread=[by_zone(), spread_by(TYPE)])
    ((pod, to, _),) = plans(world)[0].moves
    assert (pod.node, dict(to.pin)) == ("a-spot", {ZONE: "b", TYPE: "on-demand"})


def test_deployments_that_share_a_constraint_are_not_both_moved_for_one_skew(world):
    shared = by_zone(labelSelector={"matchLabels": {"tier": "front"}})
    run(world, "a-0 a-1 b-0", "web", spread=shared, labels={"tier": "front"})
    run(world, "a-2 b-1 b-2", "api", spread=shared, labels={"tier": "front"})
    assert sum(len(each.moves) for each in plans(world)) == 2


@pytest.mark.parametrize(("planned", "other"), ["bc", "cb"])
def test_a_released_pod_holds_its_room_and_steers_one_replacement(planned, other):
    world = World(a=1, b=1, c=1)
    old, *_ = run(world, "a-0 a-0 a-0", spread=by_zone(hard=False))
    pod = replica(spread=by_zone(hard=False))
    note = f'{{"podUid":"{old.uid}","replicaSetUid":"web-abc","to":[["{ZONE}","{planned}"]]}}'
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
    world.see(
        pod,
        "a-0",
        name=old.name,
        uid=old.uid,
        labels={"app": "web", "kubeballast.io/released": "abc"},
        annotations={"kubeballast.io/move": note},
        ownerReferences=[deployment],
    )
    assert world.view.nodes.requested["pods"][world.view.nodes.row_of["a-0"]] == 3
    assert world.burst(pod, 1) == {planned: 1}
    world.set_replicas(4)
    assert world.burst(pod, 1) == {other: 1}


def test_a_soft_rule_does_not_keep_a_hard_one_broken():
    world, nodes = World(), ["a-0", "a-1", "a-2", "b-0", "b-1", "b-2", "c-0"]
    for node in nodes:
        world.add_node(node, node[0], labels={"rack": node})
    spread = [by_zone(), spread_by("rack", hard=False)]
    run(world, "a-0 a-0 a-1 a-1 a-2 b-0 b-0 b-1 b-2", spread=spread)
    assert outcome(world)[:2] == (3, {"a": 3, "b": 3, "c": 3})


def mark_as_bent(world, pods):
    for pod in pods:
        world.view.add_pod(replace(pod, bends=True))


def enforced_moves(world):
    enforced = (each for each in plans(world) if each.terms(world.settings).mode is Mode.ENFORCE)
    return {each.workload.name.name: len(each.moves) for each in enforced}


@pytest.mark.parametrize("bent", ["first", "second"])
def test_moves_that_are_only_reported_take_no_skew_from_a_bent_workload(world, bent):
    shared = {"labels": {"group": "shop"}}
    spread = by_zone(labelSelector={"matchLabels": shared["labels"]})
    for app in ("first", "second"):
        pods = run(world, "a-0 a-1 b-0", app, spread=spread, **shared)
        mark_as_bent(world, pods if app == bent else ())
    assert enforced_moves(world) == {bent: 2}


@pytest.mark.parametrize("bent", ["first", "second"])
def test_moves_that_are_only_reported_take_no_room_from_a_bent_workload(bent):
    world = World(a=4, b=2)
    world.add_node("c-0", "c", cpu=4)
    for app in ("first", "second"):
        pods = run(world, "a-0 a-1 b-0", app, cpu=4)
        mark_as_bent(world, pods if app == bent else ())
    assert enforced_moves(world) == {bent: 1}


def test_a_constraint_that_gave_way_to_fallback_after_is_straightened_by_default(world):
    world.add_policy(fallbackAfter="1m")
    mark_as_bent(world, run(world, FIVE_FOUR_NONE))
    assert enforced_moves(world) == {"web": 3}
