"""What `doctor` and `workloads` say of autoscalers, and of others' deletion costs."""

import json

import pytest

from tests.support import published
from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.extender import Scheduling
from tests.support.waiting import eventually
from webhook.api.annotations import DELETION_COST
from webhook.cli.doctor.autoscalers import describe, doubts_about
from webhook.cluster.kinds import Kind
from webhook.kube.resources import CONFIG_MAPS, PODS
from webhook.reports.steering import with_foreign_costs


def doubts(world):
    return [detail for detail, _ in doubts_about(world.view)]


@pytest.mark.parametrize(
    ("spec", "is_named"),
    [
        ({"headroom": {"cpu": 1}}, True),
        ({"maxLimitRatio": {"memory": 2}}, True),
        ({"headroom": {"cpu": 1}, "mode": "Score"}, False),
        ({"headroom": {"cpu": 1}, "enforcement": "Placeholders"}, False),
        ({"pack": ["nvidia.com/gpu"]}, False),
    ],
)
def test_only_a_policy_that_refuses_is_named_and_only_beside_an_autoscaler(spec, is_named):
    world = Scheduling()
    world.capacity_policy(**spec)
    assert (describe(world.view), doubts(world)) == ("found no node autoscaler", [])
    world.put(Kind.NODE_POOLS, published.node_pool())
    assert any("CapacityPolicy policy" in each for each in doubts(world)) is is_named


def test_the_doctor_says_what_can_grow_and_what_cannot():
    world = World(a=1, b=1)
    groups = "ng-a", published.node_group("ng-b", 5, 5)
    world.put(Kind.AUTOSCALER_STATUS, published.autoscaler_status(*groups, at=world.now))
    world.put(Kind.NODE_POOLS, published.node_pool(zones="cd"))
    world.put(Kind.POOL_EVENTS, published.zonal_shift("d"))
    assert describe(world.view) == (
        "found Karpenter (NodePools: 1) and Cluster Autoscaler (node groups: 2); "
        "zones that can grow: a, c; under a zonal shift: d"
    )
    assert doubts(world) == ["at a limit, unhealthy or backed off: ng-b"]
    world.now += 600
    assert doubts(world) == ["Cluster Autoscaler has stopped writing its status in kube-system"]


@pytest.mark.parametrize(
    ("marked", "details", "is_named"),
    [(1, {"spread": by_zone()}, False), (2, {"spread": by_zone()}, True), (2, {}, False)],
)
def test_one_protected_pod_or_no_spread_is_not_worth_a_word(marked, details, is_named):
    world = World(a=1, b=1)
    world.place(replica(**details), a=2)
    world.place(replica(annotations={DELETION_COST: "7"}, **details), b=marked)
    assert bool(with_foreign_costs(world.view)) is is_named


def test_costs_that_something_else_writes_are_left_alone_and_reported(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    web = cluster.deploy(replicas=2, spread=by_zone())
    overwritten, removed = names = [pod["metadata"]["name"] for pod in web.pods()]

    def set_cost(name, cost):
        patch = {"metadata": {"annotations": {DELETION_COST: cost}}}
        cluster.client.patch(PODS, name, patch, cluster.namespace)

    def cost_of(name):
        return cluster.pod(name)["metadata"]["annotations"].get(DELETION_COST)

    def restored(name):
        set_cost(name, None)
        eventually(lambda: cost_of(name))

    restored(removed)
    set_cost(removed, None)
    set_cost(overwritten, "-40")
    # Once a sibling's cost is back, Ballast has looked at these two as well.
    restored(next(n for pod in web.scale(3).pods() if (n := pod["metadata"]["name"]) not in names))
    assert [cost_of(name) for name in names] == ["-40", None]

    cluster.create(published.autoscaler_binding(cluster.namespace))
    status = cluster.create(published.autoscaler_status("ng-a", namespace=cluster.namespace))
    cluster.capacity_policy("roomy", headroom={"cpu": 1})
    access = f"--kubeconfig={cluster.kubeconfig}"
    done = run_ballast("doctor", access, "--only=autoscalers", "--only=scale-downs", "-o", "json")
    cluster.client.delete(CONFIG_MAPS, status["metadata"]["name"], cluster.namespace)
    autoscalers, scale_downs = json.loads(done.stdout)["checks"]
    assert (autoscalers["verdict"], scale_downs["verdict"]) == ("warning", "warning")
    assert "only CapacityPolicy roomy keeps Pending" in autoscalers["detail"]
    said = f"Deployment {cluster.namespace}/web, so their scale-downs are no longer steered"
    assert said in scale_downs["detail"]
    assert said in run_ballast("workloads", access, "-n", cluster.namespace).stdout
