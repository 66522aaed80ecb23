"""Recovers on today's nodes, recovers if the cloud has capacity, or cannot recover."""

import pytest

from tests.reports.whatif.imagined import Imagined, row_of
from tests.support.cluster import by_zone
from tests.support.published import autoscaler_status, node_group, node_pool, one_of, zonal_shift
from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE
from webhook.cli.whatif.tables import print_answer
from webhook.cluster.kinds import Kind
from webhook.cluster.node_pools import POOL_LABEL
from webhook.kube.isolation import ObjectName, failure_of
from webhook.reports.whatif.answer import RecoveryKind

CAPACITY_TYPE = "karpenter.sh/capacity-type"


def full(labels=None, zones="abc", nodes=1, **details):
    """Nodes of 4 CPUs, each full of one Deployment's pods."""
    world, names = Imagined(), [f"{zone}-{index}" for zone in zones for index in range(nodes)]
    for name in names:
        world.add_node(name, name[0], cpu=4, labels=labels)
    world.set_replicas(4 * len(names))
    world.run("web", " ".join(names * 4), cpu=1, **({"spread": by_zone()} | details))
    return world


def under_karpenter(limit=None, **details):
    world = full({POOL_LABEL: "default"}, **details)
    world.put(Kind.NODE_POOLS, node_pool(limits=limit or {}, used={"cpu": "12", "nodes": "3"}))
    return world


def under_cluster_autoscaler(*groups, **details):
    world = full(**details)
    world.put(Kind.AUTOSCALER_STATUS, autoscaler_status(*groups, at=world.now))
    return world


def added(scenario):
    return [(each.count, each.zone, each.source) for each in scenario.new_nodes]


def test_the_three_answers_are_told_apart(capsys):
    world = under_karpenter()
    world.add_node("a-small", "a", cpu="100m", labels={"size": "small"})
    world.run("small", "c-0", nodeSelector={"size": "small"})
    world.run("tied", "c-0", nodeSelector={ZONE: "c"})
    print_answer(answer := world.answer(), "Losing")
    [scenario] = answer.scenarios
    assert {row.name: (row.recovery, row.passes) for row in scenario.workloads} == {
        "small": (RecoveryKind.TODAYS_NODES, True),
        "web": (RecoveryKind.NEW_NODES, True),
        "tied": (RecoveryKind.NONE, False),
    }
    assert added(scenario) == [(1, "a", "NodePool default"), (1, "b", "NodePool default")]
    assert "(4 CPU, 64Gi) in a from NodePool default" in capsys.readouterr().out


def test_under_stock_no_new_node_gets_a_pod_past_the_dead_zone():
    scenario = under_karpenter().lose(stock=True)
    assert (row_of(scenario).recovery, added(scenario)) == (RecoveryKind.NONE, [])
    assert under_karpenter(spread=by_zone(nodeTaintsPolicy="Honor")).lose(stock=True).survives


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ({"cpu": "20"}, None),
        ({"cpu": "19"}, "cpu limit of 19, which its lost nodes still count against"),
        ({"nodes": "4"}, "nodes limit of 4"),
    ],
)
def test_dead_nodes_use_up_a_pools_limit(limit, words):
    row = row_of(under_karpenter(limit).lose())
    assert row.passes == (words is None)
    assert words is None or f"NodePool default reaches its {words}" in row.reasons[-1]


def test_deleted_nodes_give_their_share_of_the_limit_back():
    world = under_karpenter({"cpu": "12"}, spread=())
    assert [world.answer(deleted=each).survives for each in (False, True)] == [False, True]


def test_lost_spot_nodes_are_replaced_by_a_pool_that_has_no_node_yet():
    world = full({POOL_LABEL: "spot", CAPACITY_TYPE: "spot"}, spread=())
    world.add_node("a-9", "a", cpu="100m", labels={CAPACITY_TYPE: "on-demand"})
    world.put(Kind.NODE_POOLS, node_pool("spot", requirements=[one_of(CAPACITY_TYPE, "spot")]))
    assert row_of(world.lose(f"{CAPACITY_TYPE}=spot")).recovery is RecoveryKind.NONE
    world.put(Kind.NODE_POOLS, node_pool("firm", requirements=[one_of(CAPACITY_TYPE, "on-demand")]))
    scenario = world.lose(f"{CAPACITY_TYPE}=spot")
    assert (sum(n for n, *_ in added(scenario)), added(scenario)[0][2]) == (3, "NodePool firm")


def test_no_node_comes_up_in_a_shifted_zone():
    world = under_karpenter(spread=())
    world.put(Kind.POOL_EVENTS, zonal_shift("a", at=world.now))
    assert added(world.lose()) == [(1, "b", "NodePool default")]


@pytest.mark.parametrize(
    ("group", "words"),
    [
        (node_group("ng-b", most=2), None),
        (node_group("ng-b", most=1), "node group ng-b is at its maximum of 1"),
        (node_group("ng-b", backoff="OutOfStock"), "node group ng-b cannot grow: OutOfStock"),
    ],
)
def test_a_group_that_cannot_grow_is_named(group, words):
    row = row_of(under_cluster_autoscaler("ng-a", group, "ng-c").lose())
    assert (row.passes, words and row.reasons[-1]) == (words is None, words)


@pytest.mark.parametrize(
    ("zones", "nodes", "halts"), [("ac", 4, True), ("ac", 3, False), ("abc", 4, False)]
)
def test_cluster_autoscaler_halts_when_too_many_nodes_are_unready(zones, nodes, halts):
    groups = (node_group(f"ng-{zone}", nodes) for zone in zones)
    row = row_of(under_cluster_autoscaler(*groups, zones=zones, nodes=nodes).lose())
    reason = "Cluster Autoscaler halts with 4 of 8 nodes unready"
    assert (row.passes, reason in row.reasons) == (not halts, halts)


def test_a_pod_that_waits_only_in_a_worse_order_gets_a_node_too():
    world = Imagined()
    for name in ("a-0", "b-0", "c-0", "c-1"):
        world.add_node(name, name[0], labels={POOL_LABEL: "default"})
    world.run("large", "c-0", cpu=16)
    world.run("small", "c-1 c-1", cpu=1, survive="Recovers")
    world.put(Kind.NODE_POOLS, node_pool())
    row = row_of(world.lose(), "large")
    assert (row.likely_pending, row.pending, row.recovery) == (0, 1, RecoveryKind.NEW_NODES)


def test_a_pod_that_only_the_extender_refuses_gets_no_node():
    world = under_karpenter(spread=())
    world.add_node("a-1", "a", cpu=4, labels={"guarded": "true"})
    spec = {"headroom": {"cpu": 4}, "nodeSelector": {"matchLabels": {"guarded": "true"}}}
    world.put(Kind.CAPACITY_POLICIES, {"metadata": {"name": "p"}, "spec": spec})
    assert "does not see the CapacityPolicy" in row_of(world.lose()).reasons[-1]


def test_an_upgrade_keeps_the_node_that_its_first_step_needed():
    world = under_karpenter({"cpu": "16"}, spread=())
    steps = world.upgrade(POOL_LABEL, unavailable=1)
    assert [(each.survives, len(each.new_nodes)) for each in steps] == [(True, 1), *[(True, 0)] * 2]


def test_an_autoscaler_that_could_not_be_read_is_mentioned():
    world = full()
    world.view.lack(Kind.NODE_POOLS)
    assert "nodepools were not listed" in world.answer().assumptions[-1]


def test_a_status_that_cannot_be_parsed_is_named_and_fails_nothing():
    world = Imagined(a=1, c=1)
    name = ObjectName("ConfigMap", "tenant", "cluster-autoscaler-status")
    world.view.skipped.note(failure_of(name, InvalidInput("it is not a status")))
    answer = world.answer()
    assert (answer.survives, len(answer.skipped)) == (True, 1)
