"""Whatever order events come in, what is kept event by event equals what a recount gives."""

import random
from collections import Counter

import pytest

from tests.support.builders import World, replica
from webhook.api.selectors import ZONE, parse_selector
from webhook.cluster import reservations
from webhook.cluster.tally import PodGroup
from webhook.scheduling import node_selection, skew

NODES = [f"n{index}" for index in range(24)]
SELECTORS = [parse_selector(text) for text in ("app=a", "app in (a,b)", "app!=a", "app,tier=x")]


def random_event(world, rng):
    cluster, name = world.view, f"p{rng.randrange(40)}"
    details = {"cpu": rng.choice(["100m", 1]), "labels": {"tier": rng.choice("xy")}}
    pod = replica(rng.choice("abc"), rng.choice(["r1", "r2"]), **details)
    match rng.randrange(8):
        case 0:
            world.add_node(rng.choice(NODES), rng.choice(["a", "b", "c", None]))
        case 1:
            cluster.nodes.remove(rng.choice(NODES))
        case 2:
            cluster.remove_pod("default", name)
        case 3:
            pod["spec"]["nodeSelector"] = {ZONE: rng.choice("abc")}
            world.see(pod, name=name, uid=name, unschedulable=rng.random() < 0.5)
        case 4:
            world.see(pod, rng.choice(NODES), name=name, uid=name, deletionTimestamp="now")
        case 5:
            world.see(pod | {"status": {"phase": "Failed"}}, rng.choice(NODES), name=name, uid=name)
        case _:
            world.see(pod, rng.choice(NODES), name=name, uid=name)


def is_stuck(pod):
    return pod.wait is not None and pod.wait.unschedulable_since is not None


def recount(cluster, selector):
    counts = Counter()
    for pod in cluster.pods:
        if selector.matches(pod.identity.labels) and not (pod.terminating or is_stuck(pod)):
            node = cluster.nodes.get(pod.node)
            counts[(node.labels if node else dict(pod.node_selector)).get(ZONE)] += 1
    return counts


@pytest.mark.parametrize("seed", range(10))
def test_tallies_charges_and_masks_equal_a_recount(seed):
    world, rng = World(), random.Random(seed)
    cluster, nodes = world.view, world.view.nodes
    for _ in range(400):
        random_event(world, rng)
        selector, domains = rng.choice(SELECTORS), skew.all_domains(nodes, ZONE)
        kept = cluster.pods.tally(PodGroup("default", selector)).placed(domains)
        expected = recount(cluster, selector)
        assert kept.tolist() == [expected[name] for name in domains.names]

        in_a = node_selection.labelled(nodes, parse_selector(f"{ZONE}=a"))
        for row, node in nodes:
            here = [pod for pod in cluster.pods if pod.node == node.name]
            assert nodes.requested["cpu"][row] == sum(pod.demand.requests["cpu"] for pod in here)
            assert in_a[row] == (node.labels.get(ZONE) == "a")


def test_nothing_is_left_behind_once_everything_is_gone():
    world, rng = World(), random.Random(1)
    cluster = world.view
    world.add_policy()
    for _ in range(500):
        random_event(world, rng)
        world.admit(replica("a", "r1"))
    assert len(cluster.reservations) > 0
    cluster.reservations.expire(world.now + 2 * reservations.LIFETIME)
    for pod in list(cluster.pods):
        cluster.remove_pod(pod.namespace, pod.name)
    for name in NODES:
        cluster.nodes.remove(name)
    pods = cluster.pods
    left = (
        pods.names(),
        pods.unbound,
        pods.demands,
        pods.held_resources.requests,
        len(pods.tallies),
    )
    assert not any((*left, cluster.nodes.row_of, cluster.nodes.requested["cpu"].any()))
