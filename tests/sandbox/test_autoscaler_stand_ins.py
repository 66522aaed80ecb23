"""With no Ballast, each stand-in ends where the real program did in docs/autoscalers.md."""

import pytest

from tests.support.autoscalers import Cloud, ClusterAutoscaler, Karpenter
from tests.support.cluster import by_zone
from tests.support.waiting import eventually


@pytest.fixture
def cloud(cluster):
    with Cloud(cluster.client, cluster.namespace, boot=0.2) as cloud:
        yield cloud


@pytest.mark.parametrize(
    ("autoscaler", "expected"),
    [(ClusterAutoscaler, {"a": 6}), (Karpenter, {"a": 2, "b": 2, "c": 2})],
)
def test_only_karpenter_opens_zones_for_a_hard_rule_and_both_give_nodes_back(
    cluster, cloud, autoscaler, expected
):
    cloud.add_nodes(a=1)
    web = cluster.deploy(replicas=6, cpu=2, spread=by_zone(), wait=False).wait(running=2)
    with autoscaler(cloud, scan=0.2, unneeded=2):
        assert (web.wait().pods_by_zone(), cloud.bought.total()) == (expected, 2)
        web.scale(0)
        eventually(lambda: len(cloud.nodes()) < 3)


@pytest.mark.parametrize(
    ("autoscaler", "word"),
    [(ClusterAutoscaler, "pod didn't trigger"), (Karpenter, "Failed to schedule")],
)
def test_neither_replaces_a_hard_spread_pod_outside_a_lost_zone(cluster, cloud, autoscaler, word):
    with autoscaler(cloud, scan=0.2):
        cloud.add_nodes(a=1, b=1, c=1)
        web = cluster.deploy(replicas=6, cpu=2, spread=by_zone())
        cloud.lose("c")
        eventually(lambda: any(word in event["message"] for event in cluster.events()))
        assert (web.pods_by_zone(), cloud.bought) == ({"a": 2, "b": 2}, {})


def test_one_group_buys_again_and_again_for_a_zone_with_no_stock(cluster, cloud):
    with ClusterAutoscaler(cloud, scan=0.2, template_zone="c"):
        cloud.out_of_stock.add("c")
        cluster.create_pod("pinned", nodeSelector={"topology.kubernetes.io/zone": "c"})
        eventually(lambda: cloud.bought.total() >= 3)
        assert "c" not in cloud.bought
