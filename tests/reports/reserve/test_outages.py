"""Which changes to a zone's nodes count as an outage."""

import pytest

from tests.support.builders import LOST, World
from webhook.api.selectors import ZONE
from webhook.api.taint_keys import CLUSTER_AUTOSCALER_DRAIN
from webhook.reports.reserve.outages import FORGOTTEN_AFTER, Outages


@pytest.fixture
def world():
    world, outages = World(a=3, b=3, c=3), Outages(ZONE, {})

    def down():
        outages.look(world.view, {node.labels[ZONE] for _, node in world.view.nodes})
        return list(outages.since)

    world.down = down
    assert down() == []
    return world


def test_a_zone_is_down_while_most_of_its_nodes_are(world):
    world.add_node("c-0", "c", taints=LOST)
    assert world.down() == []
    world.add_node("c-1", "c", ready=False)
    assert world.down() == ["c"]
    world.add_node("c-1", "c")
    assert world.down() == []


def test_a_zone_whose_nodes_vanish_is_down_until_it_is_forgotten(world):
    for index in range(3):
        world.view.remove_node(f"c-{index}")
    assert world.down() == world.down() == ["c"]
    world.now += FORGOTTEN_AFTER
    assert world.down() == []


def test_a_zone_that_is_drained_and_removed_is_not(world):
    for index in range(3):
        world.add_node(f"c-{index}", "c", cordoned=True)
    assert world.down() == []
    for index in range(3):
        world.view.remove_node(f"c-{index}")
    assert world.down() == []


def test_nor_is_it_while_its_drained_nodes_shut_down(world):
    draining = [{"key": CLUSTER_AUTOSCALER_DRAIN, "effect": "NoSchedule"}]
    for ready in (True, False):
        for index in range(3):
            world.add_node(f"c-{index}", "c", taints=draining, ready=ready)
        assert world.down() == []
    for index in range(3):
        world.view.remove_node(f"c-{index}")
    assert world.down() == []


def test_a_zone_stays_down_when_its_dead_nodes_are_cordoned(world):
    for cordoned in (False, True):
        for index in range(2):
            world.add_node(f"c-{index}", "c", ready=False, cordoned=cordoned)
        assert world.down() == ["c"]


def test_a_zone_is_down_while_eks_shifts_away_from_it(world):
    shifted = [{"key": "eks-arc-zonal-shift/impaired-zone", "effect": "NoSchedule"}]
    for index in range(3):
        world.add_node(f"c-{index}", "c", taints=shifted, cordoned=True)
    assert world.down() == ["c"]
