"""A full cluster on the real control plane, beside a stand-in for each autoscaler."""

import pytest

from tests.support.autoscalers import Cloud, ClusterAutoscaler, Karpenter
from tests.support.builders import pin_of
from tests.support.cluster import by_zone
from tests.support.rebalancing import Witness, messages
from tests.support.waiting import eventually
from tests.twins.autoscaled import autoscaled
from webhook.api.annotations import SCALE_UP_DELAY
from webhook.api.selectors import ZONE
from webhook.kube.resources import PRIORITY_CLASSES

pytestmark = pytest.mark.serve("--rebalance-after=0s")
either = pytest.mark.parametrize("autoscaler", [ClusterAutoscaler, Karpenter])
DECLARED = [{"name": zone} for zone in "abc"]


def asks_for_a_node_in_c(pod):
    return pin_of(pod) == "c" and SCALE_UP_DELAY not in pod["metadata"]["annotations"]


@either
def test_a_lost_zones_replicas_get_new_nodes_and_then_move_back(cluster, ballast, autoscaler):
    with autoscaled(cluster, ballast, autoscaler, "abc", cpu=2) as cloud:
        web = cluster.deploy(replicas=6, cpu=1, spread=by_zone())
        cloud.autoscaler.unneeded = 1
        cloud.lose("c")
        eventually(web.pods_by_zone, {"a": 3, "b": 3})
        with Witness(cluster) as witness:
            cloud.regain("c")
            eventually(web.pods_by_zone, {"a": 2, "b": 2, "c": 2}, timeout=90)
            eventually(cloud.nodes_by_zone, {"a": 1, "b": 1, "c": 1})
        assert witness.fewest_ready == 6


def test_a_lost_zones_replicas_preempt_pause_pods_with_no_autoscaler(cluster, ballast):
    cluster.create(
        {"apiVersion": PRIORITY_CLASSES.api_version, "kind": "PriorityClass", "value": -10}
        | {"metadata": {"name": "pause"}}
    )
    with Cloud(cluster.client, cluster.namespace, cpu=3) as cloud:
        cloud.add_nodes(a=1, b=1, c=1)
        web = cluster.deploy(replicas=6, cpu=1, spread=by_zone())
        cluster.deploy("pause", replicas=3, cpu=1, priorityClassName="pause")
        cloud.lose("c")
        eventually(web.pods_by_zone, {"a": 3, "b": 3})


@either
@pytest.mark.parametrize("hard", [False, True])
def test_a_burst_ends_even_from_zones_at_zero(cluster, ballast, autoscaler, hard):
    with autoscaled(cluster, ballast, autoscaler, "a") as cloud:
        web = cluster.deploy(replicas=18, cpu=1, spread=by_zone(hard=hard))
        assert web.pods_by_zone() == {"a": 6, "b": 6, "c": 6}
        assert cloud.bought == {"a": 1, "b": 2, "c": 2}


@either
def test_a_zone_that_is_out_of_stock_costs_one_wait(cluster, ballast, autoscaler):
    with autoscaled(cluster, ballast, autoscaler, "a") as cloud:
        cloud.out_of_stock.add("c")
        web = cluster.deploy(replicas=12, cpu=1, spread=by_zone(hard=False))
        assert web.pods_by_zone().keys() == {"a", "b"}
        with Witness(cluster, "other") as witness:
            cluster.deploy("other", replicas=12, cpu=1, spread=by_zone(hard=False))
            eventually(lambda: witness.created >= 12)
        assert witness.created == 12
        assert sum(cloud.bought.values()) <= 5 + 2


@pytest.mark.parametrize(
    ("terms", "running"),
    [({}, 24), ({"fallbackAfter": "10m"}, 24), ({"whenUnsatisfiable": "DoNotSchedule"}, 16)],
)
def test_one_group_that_cannot_grow_in_a_zone_buys_no_fleet(cluster, ballast, terms, running):
    group = {"template_zone": "c", "scan": 1}
    with autoscaled(cluster, ballast, ClusterAutoscaler, "abc", **group) as cloud:
        cloud.out_of_stock.add("c")
        cluster.spread_policy(topologyKey=ZONE, domains=DECLARED, **terms)
        web = cluster.deploy(replicas=24, cpu=1, wait=False)
        eventually(lambda: len(web.running()) >= running)
        eventually(lambda: not any(map(asks_for_a_node_in_c, web.pending())))
        assert sum(cloud.bought.values()) <= len(web.running()) / 4 - 3 + 2


@either
def test_a_move_asks_for_a_node_and_is_undone_if_none_comes(cluster, ballast, autoscaler):
    with autoscaled(cluster, ballast, autoscaler, "ab", backoff=5) as cloud:
        cloud.out_of_stock.add("c")
        web = cluster.deploy(replicas=4, cpu=1, spread=by_zone(hard=False))
        with Witness(cluster) as witness:
            cluster.spread_policy(topologyKey=ZONE, rebalance={"mode": "Enforce"})
            (undone,) = eventually(lambda: messages(cluster, "MoveUndone"))
            assert "the autoscaler brought no node" in undone
            web.wait()
        assert (witness.fewest_ready, web.pods_by_zone()) == (4, {"a": 2, "b": 2})


@either
def test_a_move_gets_its_node_and_consolidation_leaves_it_there(cluster, ballast, autoscaler):
    with autoscaled(cluster, ballast, autoscaler, "ab", cpu=3) as cloud:
        web = cluster.deploy(replicas=4, cpu=1, spread=by_zone(hard=False))
        cloud.autoscaler.unneeded = 1
        with Witness(cluster) as witness:
            cluster.spread_policy(topologyKey=ZONE, rebalance={"mode": "Enforce"})
            eventually(lambda: sorted(web.pods_by_zone().values()), [1, 1, 2])
            # Consolidation has had its turn once it has removed a node that was added later.
            cloud.add_nodes(a=1)
            eventually(cloud.nodes_by_zone, {"a": 1, "b": 1, "c": 1})
        assert (witness.fewest_ready, cloud.bought, cloud.autoscaler.evicted) == (4, {"c": 1}, 0)
        assert len(messages(cluster, "MoveStarted")) == 1
