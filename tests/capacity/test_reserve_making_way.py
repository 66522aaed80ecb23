"""What Ballast does for a pod that a reserve is in the way of."""

import pytest

from tests.support.builders import World, bare
from tests.support.reserves import pause_pod
from webhook.api.annotations import RESERVE
from webhook.capacity.reserve.making_way import MakingWay
from webhook.capacity.reserve.overlooked import Overlooked


def reserved(role="room"):
    """One node of 16 CPUs, of which a pause pod holds 12."""
    world, pod = World(a=1), pause_pod("a-0", cpu=12)
    pod["metadata"]["labels"][RESERVE] = role
    world.see(pod, "a-0")
    return world


def cleared(world, *, guards_new_nodes=False):
    pods = list(world.view.reserve_pods.values())
    return MakingWay(world.live).nodes_to_clear(pods, guards_new_nodes=guards_new_nodes)


def test_a_pod_that_is_resized_in_place_gets_the_room():
    world = reserved()
    world.see(bare(cpu=4), "a-0", name="web")
    assert cleared(world) == set()
    world.see(bare(cpu=5), "a-0", name="web")
    assert cleared(world) == {"a-0"}


@pytest.mark.parametrize(
    ("role", "priority", "guards", "nodes"),
    [
        ("node", -100, False, {"a-0"}),
        ("node", -100, True, set()),
        ("node", -10, True, {"a-0"}),
        ("room", -100, True, {"a-0"}),
    ],
)
def test_expendable_pods_get_a_new_node_only_if_they_would_give_it_back(
    role, priority, guards, nodes
):
    world = reserved(role)
    world.see(bare(cpu=8, priority=priority), unschedulable=True)
    assert cleared(world, guards_new_nodes=guards) == nodes


def test_the_scheduler_is_woken_for_a_pod_that_it_left_beside_free_room():
    world = World(a=1)
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    world.see(bare(cpu=8) | {"status": {"conditions": [refusal], "nominatedNodeName": "a-0"}})
    overlooked, due = Overlooked(world.live), []
    for seconds in (0, 5, 30, 30):
        world.now += seconds
        due.append(overlooked.due())
    assert due == ["", "a-0", "", "a-0"]
