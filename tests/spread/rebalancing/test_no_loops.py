"""Moves come to an end: whatever the cluster, the scheduler, the zones or an autoscaler do."""

import random

import pytest
from msgspec.structs import replace

from tests.spread.rebalancing.worlds import carry_out, plans, run
from tests.support.builders import World
from tests.support.cluster import by_hostname, by_zone
from tests.support.rebalancing import apart_by_node
from webhook.sandbox.objects import spread_by
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.rule_skew import distance_of

AFTER = 300


def random_world(rng):
    world, nodes = World(), []
    for zone in "abcd"[: rng.randint(2, 4)]:
        for index in range(rng.randint(1, 4)):
            taints = [{"key": "reserved", "effect": "NoSchedule"}] * (rng.random() < 0.2)
            nodes.append(f"{zone}-{index}")
            labels = {"rack": rng.choice("xy")}
            world.add_node(nodes[-1], zone, cpu=rng.choice([2, 16]), taints=taints, labels=labels)
    if rng.random() < 0.3:
        domains = [
            {"name": "x", "weight": rng.randint(1, 4)},
            {"name": "y", "min": rng.randint(0, 2), "weight": rng.randint(0, 2)},
        ]
        world.add_policy(topologyKey="rack", domains=domains)
    for app in ("web", "api"):
        honour = rng.choice(["Honor", "Ignore"])
        spread = [
            by_zone(hard=rng.random() < 0.7, maxSkew=rng.randint(1, 2), nodeTaintsPolicy=honour)
        ]
        spread += [by_hostname(maxSkew=rng.randint(1, 2))] * (rng.random() < 0.6)
        spread += [spread_by("rack", hard=rng.random() < 0.5)] * (rng.random() < 0.3)
        crowded = rng.sample(nodes, rng.randint(1, len(nodes)))
        if rng.random() < 0.2:
            run(world, " ".join(crowded), app, spread=spread, affinity=apart_by_node(app))
        else:
            run(
                world,
                " ".join(rng.choices(crowded, k=rng.randint(2, 12))),
                app,
                spread=spread,
                cpu="500m",
            )
    return world


def next_plan(world):
    return next((each for each in plans(world) if each.moves), None)


def excesses(world):
    return {
        (each.workload.name, s.rule.key, s.rule.constraint.hard): s.excess
        for each in plans(world)
        for s in each.before
    }


@pytest.mark.parametrize("case", range(25))
def test_moves_end_and_raise_no_skew_whichever_node_the_scheduler_picks(seed, case):
    rng = random.Random(f"{seed}/{case}")
    world = random_world(rng)
    for _ in range(len(world.view.pods) + 1):
        if (planned := next_plan(world)) is None:
            return
        before, move = excesses(world), planned.moves[0]
        assert distance_of(planned.after) < distance_of(planned.before)
        carry_out(world, move, rng.choice(move.to.rows))
        raised = [key for key, excess in excesses(world).items() if excess > before.get(key, 0)]
        mends_a_hard_rule = distance_of(planned.before)[0] > 0
        assert all(mends_a_hard_rule and not is_hard for _, _, is_hard in raised)
    pytest.fail("there were more moves than pods")


def minutes_of_moves(world, minutes, interfere):
    """Runs the pacing a minute at a time, and returns when each move was made."""
    pacing, made = Pacing(), []
    for minute in range(minutes):
        world.now += 60
        interfere(minute)
        pacing.see_nodes(world.view.nodes.records, world.now)
        skewed = plans(world)
        for planned in skewed:
            pacing.see_skewed(planned.workload.name, world.now)
            if not (planned.moves and pacing.is_due(planned, world.view.nodes, AFTER, world.now)):
                continue
            if pacing.last_move_helped(planned):
                pacing.start(planned, world.now)
                carry_out(world, planned.moves[0], planned.moves[0].to.rows[0])
                made.append(minute)
            else:
                pacing.back_off(planned.workload.name, world.now)
        pacing.forget_all_but({each.workload.name for each in skewed}, world.now)
    return made


def empty_zone_c(world):
    for pod in [pod for pod in world.view.pods if pod.node == "c-0"]:
        world.view.remove_pod(pod.namespace, pod.name)
        world.view.add_pod(replace(pod, node="a-0", pin=()))


def test_a_flapping_zone_gets_no_pod_until_it_has_been_steady():
    world = World(a=1, b=1, c=1)
    run(world, "a-0 a-0 b-0 b-0", spread=by_zone(hard=False))

    def flap(minute):
        world.add_node("c-0", "c", ready=minute >= 60 or minute % 4 > 0)

    assert minutes_of_moves(world, 70, flap) == [62]


def test_each_relapse_doubles_the_wait():
    world = World(a=1, b=1, c=1)
    run(world, "a-0 a-0 b-0")
    made = minutes_of_moves(world, 200, lambda minute: minute % 10 == 9 and empty_zone_c(world))
    assert made == [5, 19, 49, 99, 189]


def test_moves_that_are_undone_before_they_are_seen_grow_rare():
    world = World(a=1, b=1, c=1)
    run(world, "a-0 a-0 b-0")
    made = minutes_of_moves(world, 170, lambda _: empty_zone_c(world))
    # The seventh waits for the hour's limit of two moves for each replica.
    assert made == [5, 7, 10, 15, 24, 41, 97, 162]


def test_a_workload_that_is_scaled_in_steps_gets_no_move_between_them():
    pacing, due = Pacing(), []
    for second in range(0, 120, 5):
        world = World(a=1, b=1, c=1)
        run(world, "a-0 " * (3 + min(second // 15, 4)))  # As an HPA does, for a minute.
        pacing.see_nodes(world.view.nodes.records, second)
        (planned,) = plans(world)
        pacing.see_skewed(planned.workload.name, second)
        if pacing.is_due(planned, world.view.nodes, 15, second):
            due.append(second)
    assert due[0] == 80
