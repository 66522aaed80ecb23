"""The quick counts of room, against the count by node."""

import random

import msgspec
import pytest

from tests.support.builders import World, pin_of, replica
from tests.support.cluster import by_zone
from webhook.api.objects import Pod
from webhook.api.selectors import HOSTNAME
from webhook.cluster.pod_record import record_of
from webhook.spread import decide

APART = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}
AFFINITY = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}
WEB = replica(spread=by_zone(), affinity=AFFINITY, cpu=2)
NEIGHBOUR = replica("other", spread=by_zone(), affinity=AFFINITY, cpu=2)  # It avoids web alone.


def random_world(rng):
    world = World(**{zone: rng.choice([2, 60, 120, 120]) for zone in "abc"})
    names = [name for name in world.view.nodes.names if name]
    world.fill(*rng.sample(names, rng.choice([0, len(names) // 3])))
    for node in rng.sample(names, rng.randint(0, 4)):
        world.see(WEB, node)
    for _ in range(rng.randint(0, 4)):
        world.admit(WEB)
        world.now += rng.choice([0, 1])  # Long enough for a reservation to be overdue.
    return world


def test_the_quick_count_is_never_higher_and_finds_room_in_the_same_zones():
    rng, quick_counts = random.Random(0), 0
    for _ in range(80):
        world = random_world(rng)
        pod = world.see(rng.choice([WEB, NEIGHBOUR]), unschedulable=True).replacement()
        quick, exact = (decide(world.view, pod, preview=each).stats for each in (False, True))
        assert quick.viable() == exact.viable()
        for less, more in zip(quick.room + quick.free, exact.room + exact.free, strict=True):
            assert less <= more
            assert (less > 0) == (more > 0)
        quick_counts += quick.room != exact.room
    assert 10 < quick_counts < 70


def test_pods_on_their_way_to_many_nodes_do_not_push_out_what_is_remembered(monkeypatch):
    monkeypatch.setattr("webhook.cluster.nodes._DERIVED_ROWS", 20_000)  # Twenty masks.
    world, pod = World(a=60), replica()
    world.add_policy(topologyKey=HOSTNAME)
    probe = world.see(pod, unschedulable=True).replacement()
    layout = decide(world.view, probe).stats.layout
    assert list(world.burst(pod, 50, HOSTNAME).values()) == [1] * 50
    assert decide(world.view, probe).stats.layout is layout


def test_pods_on_their_way_are_left_out_only_while_they_are_too_few_to_fill_a_zone():
    world, pod = World(a=40, b=40), replica(spread=by_zone(), cpu=2)
    probe, left_out = record_of(msgspec.convert(pod, Pod)), 0
    while True:
        quick, exact = (decide(world.view, probe, preview=each).stats for each in (False, True))
        assert quick.viable() == exact.viable()
        assert quick.room == pytest.approx(exact.room, rel=1 / 8)
        left_out += quick.room != exact.room
        if not pin_of(world.admit(pod)):
            break
    assert exact.room == [0, 0]
    assert left_out > 0
