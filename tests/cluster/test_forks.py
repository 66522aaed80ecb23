"""A fork and its view share memory, and neither may ever see what is done to the other."""

import random

import pytest

from tests.cluster.test_counts_equal_a_recount import SELECTORS, random_event
from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import ZONE
from webhook.cluster.tally import PodGroup
from webhook.scheduling import skew


def picture(view):
    zones = skew.all_domains(view.nodes, ZONE)
    tallies = [view.pods.tally(PodGroup("default", selector)) for selector in SELECTORS]
    return {
        "pods": {pod.name: pod for pod in view.pods},
        "unbound": set(view.pods.unbound),
        "nodes": {node.name: (node, int(view.nodes.requested["cpu"][r])) for r, node in view.nodes},
        "counts": [dict(zip(zones.names, t.placed(zones).tolist(), strict=True)) for t in tallies],
        "held": {to: dict(amounts) for to, amounts in view.pods.held_resources.requests.items()},
        "reservations": len(view.reservations),
    }


def stir(world, rng):
    for _ in range(60):
        random_event(world, rng)
    world.view.reservations.expire(world.now + 60)


@pytest.mark.parametrize("seed", range(10))
def test_neither_changes_the_other(seed):
    world, other, rng = World(), World(), random.Random(seed)
    for _ in range(3):
        stir(world, rng)
        world.burst(replica("a", spread=by_zone()), 3)
        other.view, before = world.view.fork(), picture(world.view)
        untouched = world.view.fork()
        assert picture(other.view) == before

        stir(other, rng)
        assert picture(world.view) == before != picture(other.view)
        stir(world, rng)
        assert picture(untouched) == before != picture(world.view)


def test_a_fork_that_is_dismantled_leaves_its_view_whole():
    world = World()
    stir(world, random.Random(0))
    before, fork = picture(world.view), world.view.fork()
    assert picture(fork)["pods"]
    fork.pods.dismantle()
    assert (len(fork.pods), len(fork.pods.tallies), picture(world.view)) == (0, 0, before)
    assert sum(map(len, world.view.nodes.pods)) == sum(bool(pod.node) for pod in world.view.pods)
