"""A remedy is the least that works, and doing what it says makes the finding go away."""

import pytest

from tests.reports.whatif.imagined import Imagined, row_of
from tests.reports.whatif.seeded import term
from tests.support.cluster import by_zone
from webhook.api.selectors import HOSTNAME, ZONE

EVEN = "a-0 a-0 b-0 b-0 c-0 c-0"
HONOR = f"set nodeTaintsPolicy: Honor on its {ZONE} constraint"
EACH_REVISION = f"set matchLabelKeys: [pod-template-hash] on its {ZONE} constraint"


@pytest.mark.parametrize(
    ("details", "action"),
    [
        ({"spread": by_zone()}, f"{HONOR}, and {EACH_REVISION}"),
        (
            {"spread": by_zone(minDomains=3, matchLabelKeys=["pod-template-hash"])},
            f"{HONOR}, and set minDomains: 2 on its {ZONE} constraint",
        ),
        (
            {"nodeSelector": {ZONE: "c", "kubernetes.io/os": "linux"}},
            f"remove {ZONE} from its nodeSelector and node affinity",
        ),
    ],
)
def test_the_field_to_change_is_named(details, action):
    world = Imagined(a=1, b=1, c=1)
    world.run("web", EVEN, **details)
    remedy = row_of(world.lose(stock=True)).remedy
    assert (remedy.action, remedy.nodes) == (action, [])


def test_nodes_go_to_the_zone_that_is_short_and_allow_for_their_daemons():
    def world_with(more):
        world = Imagined(a=4, b=2 + more, c=2)
        names = [node.name for _, node in world.view.nodes]
        world.run("agent", " ".join(names), "DaemonSet", cpu=2)
        world.run("web", "a-0 a-1 b-0 b-1 c-0 c-1", cpu=8, spread=by_zone())
        world.run("api", "a-0 a-1 b-0 b-1 c-0 c-1", cpu=6, spread=by_zone())
        return world

    [nodes] = row_of(world_with(0).lose()).remedy.nodes
    assert (nodes.zone, nodes.shape) == ("b", "16 CPU, 64Gi")
    assert world_with(nodes.count).lose().survives
    assert not world_with(nodes.count - 1).lose().survives


def test_a_field_and_nodes_are_offered_together_where_neither_is_enough():
    world = Imagined(a=1, b=1, c=1)
    world.run("web", EVEN, cpu=8, spread=by_zone())
    remedy = row_of(world.lose(stock=True)).remedy
    assert remedy.action.startswith("add 1 node like a-0 (16 CPU, 64Gi) in a and 1")
    assert HONOR in remedy.action


def test_a_workload_that_might_be_preempted_is_offered_room_for_the_others():
    world = Imagined(a=1, b=1, c=1)
    world.run("web", "c-0", cpu=8, priority=100)
    for name, node in (("batch", "a-0"), ("reports", "b-0")):
        world.run(name, node, cpu=16)
    scenario = world.lose()
    rows = [row_of(scenario, name) for name in ("batch", "reports")]
    assert sorted((row.likely_pending, row.pending) for row in rows) == [(0, 1), (1, 1)]
    assert [sum(each.count for each in row.remedy.nodes) for row in rows] == [1, 1]


def test_pods_that_keep_apart_need_a_node_each():
    world = Imagined(a=1, c=3)
    world.run("web", "a-0 c-0 c-1 c-2", affinity={"podAntiAffinity": term(HOSTNAME, "web")})
    assert [(each.count, each.zone) for each in row_of(world.lose()).remedy.nodes] == [(3, "a")]


def test_a_drained_pool_is_replaced_by_nodes_of_its_own_shape():
    world = Imagined(a=1)
    world.add_node("gpu-0", "a", allocatable={"nvidia.com/gpu": 1}, labels={"pool": "gpu"})
    world.run("web", "gpu-0", requests={"nvidia.com/gpu": 1}, nodeSelector={"pool": "gpu"})
    remedy = row_of(world.drain("pool=gpu")).remedy
    assert remedy.action == "add 1 node like gpu-0 (16 CPU, 64Gi) in a, outside the drain"


def test_nothing_is_offered_where_nothing_that_was_tried_works():
    world = Imagined(a=1)
    world.add_node("c-0", "c", allocatable={"nvidia.com/gpu": 1})
    world.run("web", "c-0", requests={"nvidia.com/gpu": 1})
    row = row_of(world.lose())
    assert (row.reasons, row.remedy) == (["not enough nvidia.com/gpu"], None)


def test_a_workload_that_meets_its_requirement_is_left_as_it_is():
    world = Imagined(a=1, b=1, c=1)
    world.run("single", "c-0")
    world.run_on_disks("db", "a-0 b-0 c-0")
    assert [(row.passes, row.remedy) for row in world.lose().workloads] == [(True, None)] * 2


def test_a_workload_is_not_told_to_spread_where_there_is_nowhere_to_go():
    world = Imagined(c=2)
    world.add_node("a-0", "a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    world.run("web", "c-0 c-1")
    assert row_of(world.lose()).remedy is None


def test_a_workload_gets_the_room_that_it_needs_to_spread():
    world = Imagined(a=1, c=2)
    world.fill("a-0")
    world.run("web", "c-0 c-1", cpu=4)
    action = row_of(world.lose()).remedy.action
    assert action.startswith("add 1 node like a-0 (16 CPU, 64Gi) in a, and spread it over")


def test_no_change_is_offered_whose_rollout_cannot_finish():
    """The nodes of a and b were tainted later, and would take no new pod."""
    world = Imagined(c=1)
    for zone in "ab":
        world.add_node(f"{zone}-0", zone, taints=[{"key": "gpu", "effect": "NoSchedule"}])
    world.run("web", EVEN, cpu=8, spread=by_zone())
    assert row_of(world.lose(f"{ZONE}=a", stock=True)).remedy is None


def test_an_invalid_requirement_is_to_be_corrected():
    world = Imagined(a=1, c=1)
    world.run("web", "a-0 c-0", survive="Quorom")
    assert row_of(world.lose()).remedy.action == "correct its kubeballast.io/survive annotation"


def test_a_quorum_is_not_told_to_spread_over_two_zones():
    world = Imagined(a=1, c=1)
    world.run("db", "c-0 c-0 c-0", "StatefulSet")
    assert row_of(world.lose(), "db").remedy is None
