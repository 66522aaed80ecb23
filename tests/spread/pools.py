"""A Karpenter NodePool in a hand-made cluster state."""

from tests.support.builders import World
from tests.support.published import node_pool, one_of
from webhook.cluster.kinds import Kind

TIER = "karpenter.sh/capacity-type"


def add_pool(world, zones="abc", **details):
    tiers = [one_of(TIER, "spot", "on-demand")]
    world.put(Kind.NODE_POOLS, node_pool(zones=zones, requirements=tiers, **details))


def autoscaled(nodes, replicas, zones="abc"):
    """A node of 4 CPUs for each letter of `nodes`, and a pool that can add more."""
    world = World()
    for index, zone in enumerate(nodes):
        world.add_node(f"{zone}-{nodes[:index].count(zone)}", zone, cpu=4)
    add_pool(world, zones)
    world.set_replicas(replicas)
    return world
