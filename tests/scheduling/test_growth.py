"""Where an autoscaler could add a node for a pod, from what the autoscaler publishes."""

import msgspec
import pytest

from tests.support.builders import World, replica
from tests.support.published import (
    autoscaler_status,
    node_class,
    node_group,
    node_pool,
    one_of,
    zonal_shift,
)
from webhook.api.objects import Pod
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import record_of
from webhook.scheduling.growth import growth_for

CAPACITY = "karpenter.sh/capacity-type"
DEDICATED = {"key": "dedicated", "effect": "NoSchedule"}
EKS_GROUP = "eks.amazonaws.com/nodegroup"


def growth(world, **details):
    return growth_for(world.view, record_of(msgspec.convert(replica(**details), Pod)))


def zones(world, **details):
    return " ".join(sorted(growth(world, **details).domains(ZONE)))


def requiring(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def with_pools(*pools):
    world = World(a=1)
    for pool in pools:
        world.put(Kind.NODE_POOLS, pool)
    return world


def with_groups(world, *groups, **details):
    world.put(Kind.AUTOSCALER_STATUS, autoscaler_status(*groups, at=world.now, **details))
    return world


def test_with_no_autoscaler_nothing_grows():
    world = World(a=1)
    assert (world.view.autoscalers.is_present, bool(growth(world))) == (False, False)


CPUS = "karpenter.k8s.aws/instance-cpu"
AT_LEAST_8 = {"key": CPUS, "operator": "Gte", "values": ["8"]}


@pytest.mark.parametrize(
    ("pool", "pod", "expected"),
    [
        (node_pool(), {}, "a b c"),
        (node_pool(zones=""), {}, "a"),
        (node_pool(), {"nodeSelector": {ZONE: "b"}}, "b"),
        (node_pool(), {"nodeSelector": {"failure-domain.beta.kubernetes.io/zone": "b"}}, "b"),
        (node_pool(), {"affinity": requiring(one_of(ZONE, "a", "d"), one_of(ZONE, "c"))}, "a c"),
        (node_pool(), {"nodeSelector": {HOSTNAME: "a-0"}}, ""),
        (node_pool(), {"nodeSelector": {"kubernetes.io/arch": "arm64"}}, "a b c"),
        (node_pool(), {"nodeSelector": {"team": "red"}}, ""),
        (node_pool(labels={"team": "red"}), {"nodeSelector": {"team": "red"}}, "a b c"),
        (node_pool(labels={"team": "blue"}), {"nodeSelector": {"team": "red"}}, ""),
        (
            node_pool(labels={"team": "red"}),
            {"affinity": requiring({"key": "team", "operator": "DoesNotExist"})},
            "",
        ),
        (node_pool(), {"nodeSelector": {"karpenter.sh/nodepool": "other"}}, ""),
        (node_pool(requirements=[AT_LEAST_8]), {"nodeSelector": {CPUS: "8"}}, "a b c"),
        (node_pool(requirements=[AT_LEAST_8]), {"nodeSelector": {CPUS: "4"}}, ""),
        (node_pool(taints=[DEDICATED]), {}, ""),
        (node_pool(taints=[DEDICATED]), {"tolerations": [{"operator": "Exists"}]}, "a b c"),
        (node_pool(limits={"cpu": 12}, used={"cpu": "12"}), {}, ""),
        (node_pool(limits={"cpu": 12}, used={"cpu": "8"}), {"cpu": 2}, "a b c"),
        (node_pool(limits={"cpu": 12}, used={"cpu": "8"}), {"cpu": 6}, ""),
        (node_pool(limits={"nodes": 3}, used={"nodes": "3"}), {}, ""),
        (node_pool(limits={"nvidia.com/gpu": 0}), {}, "a b c"),
        (node_pool(replicas=3), {}, ""),
        (node_pool() | {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, {}, ""),
        (node_pool(), {"kind": "DaemonSet"}, ""),
    ],
)
def test_a_pool_grows_where_it_and_the_pod_agree(pool, pod, expected):
    world = with_pools(pool)
    assert (zones(world, **pod), bool(growth(world, **pod))) == (expected, bool(expected))


def test_a_node_class_gives_a_pool_its_zones_and_narrows_them():
    world = with_pools(node_pool(zones=""))
    world.put(Kind.EC2_NODE_CLASSES, node_class("b", "c", "d"))
    assert zones(world) == "b c d"
    assert zones(world, nodeSelector={"topology.k8s.aws/zone-id": "id-d"}) == "d"
    world.put(Kind.NODE_POOLS, node_pool(zones="abc"))
    assert zones(world) == "b c"


def test_one_node_comes_from_one_pool():
    world = with_pools(
        node_pool("spot", "ab", requirements=[one_of(CAPACITY, "spot")]),
        node_pool("steady", "c", requirements=[one_of(CAPACITY, "on-demand")]),
    )
    assert growth(world).allows(((ZONE, "b"), (CAPACITY, "spot")))
    assert not growth(world).allows(((ZONE, "c"), (CAPACITY, "spot")))


def test_a_policys_key_is_answered_for():
    world = with_pools(node_pool(requirements=[one_of("rack", "r1", "r2")]))
    world.add_policy(topologyKey="rack")
    assert growth(world).domains("rack") == {"r1", "r2"}


def test_a_bound_volume_keeps_a_pod_to_its_zone():
    world = with_pools(node_pool())
    terms = [{"matchExpressions": [one_of("topology.ebs.csi.aws.com/zone", "b")]}]
    spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    world.put(Kind.VOLUMES, {"metadata": {"name": "disk"}, "spec": spec})
    metadata = {"name": "data", "namespace": "default"}
    claim = {"metadata": metadata, "spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}}
    world.put(Kind.CLAIMS, claim)
    assert zones(world, volumes=[{"persistentVolumeClaim": {"claimName": "data"}}]) == "b"


@pytest.mark.parametrize(
    "world", [with_pools(node_pool()), with_groups(World(a=1, b=1), "ng-a", "ng-b", "ng-c")]
)
def test_a_shifted_zone_cannot_grow_until_the_shift_is_cleared(world):
    world.put(Kind.POOL_EVENTS, zonal_shift("b", at=100))
    assert (world.view.autoscalers.shifted, zones(world)) == ({"b"}, "a c")
    world.put(Kind.POOL_EVENTS, zonal_shift("b", active=False, at=200))
    world.put(Kind.POOL_EVENTS, zonal_shift("b", at=50))  # A list comes in any order.
    assert (world.view.autoscalers.shifted, zones(world)) == (set(), "a b c")


GKE = "https://www.googleapis.com/compute/v1/projects/p/zones/{}/instanceGroups/gke-c-web-1f-grp"


@pytest.mark.parametrize(
    ("nodes", "groups", "expected"),
    [
        ("a", ["ng-a", "ng-b", "ng-c"], "a b c"),
        (
            "us-east-1a",
            ["web-us-east-1a", "web-us-east-1b", "web-eu-west-1c"],
            "us-east-1a us-east-1b",
        ),
        (
            "eu-west4-a",
            [GKE.format("eu-west4-a"), GKE.format("eu-west4-c")],
            "eu-west4-a eu-west4-c",
        ),
        ("a b c", ["workers"], "a b c"),
        ("1 2", ["workers-1"], "1 2"),
        (
            "a b c",
            ["ng-a", node_group("ng-b", 5, 5), node_group("ng-c", backoff="OutOfStock")],
            "a",
        ),
        ("a b", ["ng-a", node_group("ng-b", healthy=False)], "a"),
    ],
)
def test_a_groups_name_or_else_todays_nodes_give_its_zones(nodes, groups, expected):
    assert zones(with_groups(World(**dict.fromkeys(nodes.split(), 1)), *groups)) == expected


def test_a_group_grows_only_for_a_pod_that_its_nodes_would_take():
    world = World()
    world.add_node("small", "a", cpu=4, labels={EKS_GROUP: "web"}, cordoned=True)
    world.add_node("large", "b", cpu=32, labels={EKS_GROUP: "web-large"}, taints=[DEDICATED])
    world.add_node("static", "c", cpu=32)
    with_groups(world, "eks-web-12ab", "eks-web-large-34cd")
    anywhere = [{"operator": "Exists"}]
    assert zones(world) == "a"
    assert zones(world, tolerations=anywhere) == "a b"
    assert zones(world, tolerations=anywhere, cpu=8) == "b"
    assert zones(world, priority=-11) == ""


@pytest.mark.parametrize(
    ("groups", "steers"),
    [(["workers"], False), (["ng-a", "ng-b"], True), (["one", "two"], True)],
)
def test_a_pin_does_not_steer_a_group_that_spans_zones(groups, steers):
    assert growth(with_groups(World(a=1, b=1), *groups)).steers(ZONE) is steers


def test_a_halted_autoscaler_is_present_and_a_silent_one_is_not():
    world = with_groups(World(a=1), "ng-a", halted=True)
    assert (world.view.autoscalers.is_present, zones(world)) == (True, "")
    assert zones(with_groups(world, "ng-a")) == "a"
    world.now += 301
    assert (world.view.autoscalers.is_present, zones(world)) == (False, "")


def test_the_plain_status_of_older_releases_is_read():
    def group(name, target, scale_up):
        sizes = f"registered=1 cloudProviderTarget={target} (minSize=0, maxSize=5)"
        return f"  Name:  {name}\n  Health:  Healthy ({sizes})\n  ScaleUp:  {scale_up} (ready=1)\n"

    world, status = World(a=1, b=1, c=1), autoscaler_status()
    status["data"]["status"] = (
        "Cluster-autoscaler status at 2027-01-15 08:00:00.5 +0000 UTC:\n"
        "Cluster-wide:\n  Health:  Healthy (ready=3 unready=0)\n\nNodeGroups:\n"
        + group("ng-a", 1, "NoActivity")
        + group("ng-b", 5, "InProgress")
        + group("ng-c", 1, "Backoff")
    )
    world.put(Kind.AUTOSCALER_STATUS, status)
    assert zones(world) == "a"
    world.now += 301
    assert not world.view.autoscalers.is_present


def test_heartbeats_and_counters_keep_the_answers():
    world = with_groups(with_pools(node_pool(used={"cpu": "4"})), "ng-a")
    before = growth(world)
    world.now += 10
    with_groups(world, node_group("ng-a", 2))
    world.put(Kind.NODE_POOLS, node_pool(used={"cpu": "8"}))
    assert world.view.autoscalers.answers
    world.add_node("a-1", "a")
    assert growth(world) is before


def test_a_fork_keeps_its_own_autoscalers():
    world = with_pools(node_pool())
    fork = world.view.fork()
    fork.autoscalers.set_pool("default", None)
    assert (fork.autoscalers.is_present, zones(world)) == (False, "a b c")
