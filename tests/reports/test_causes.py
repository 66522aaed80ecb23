"""A Pending pod's cause is among the nodes that it was meant for, and no advice does harm."""

import pytest
from msgspec.structs import replace

from tests.support import volumes
from tests.support.builders import World, bare, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.kinds import Kind
from webhook.reports.explain import explain

GPU = "nvidia.com/gpu"


def explained(world, pod, message="", **fields):
    record = world.see(pod, unschedulable=True)
    world.view.add_pod(
        record := replace(record, wait=record.wait._replace(message=message), **fields)
    )
    return explain(world.view, record)


def tainted(*keys):
    return [{"key": key, "effect": "NoSchedule"} for key in keys]


def with_volume(world, home):
    disk, claim = volumes.bound_pair("default", "data", home)
    world.put(Kind.VOLUMES, disk)
    world.put(Kind.CLAIMS, claim)
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


@pytest.mark.parametrize(
    "key",
    [
        "node.kubernetes.io/unreachable",
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/disk-pressure",
        "node.kubernetes.io/unschedulable",
        "node.kubernetes.io/some-later-condition",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node.cilium.io/agent-not-ready",
        "karpenter.sh/disrupted",
        "ToBeDeletedByClusterAutoscaler",
        "node-role.kubernetes.io/control-plane",
        "CriticalAddonsOnly",
        GPU,
    ],
)
@pytest.mark.parametrize("has_full_worker", [False, True])
def test_no_step_is_to_tolerate_or_remove_a_taint_that_is_there_for_a_reason(key, has_full_worker):
    world = World(a=int(has_full_worker))
    world.fill(*["a-0"] * has_full_worker)
    world.add_node("other", "a", taints=tainted(key))
    cause = explained(world, replica(cpu=1)).cause
    assert ("closest is a-0: not enough cpu" in cause.text) == has_full_worker
    assert "add a node" in cause.next_step.lower()
    assert not any(word in cause.next_step.lower() for word in ("tolerat", "remove"))


def test_only_the_pools_own_taint_is_to_be_tolerated_and_only_if_that_is_enough():
    world = World()
    world.add_node("db", "a", labels={"pool": "db"}, taints=tainted("db"))
    pod = replica(nodeSelector={"pool": "db"})
    assert "Let it tolerate db:NoSchedule." in explained(world, pod).cause.next_step
    world.add_node("db", "a", labels={"pool": "db"}, taints=tainted("db"), cordoned=True)
    assert "tolerate" not in explained(world, pod).cause.next_step


def test_what_a_daemon_set_holds_cannot_be_freed():
    world = World(a=1)
    world.see(replica("agent", kind="DaemonSet", cpu=4), "a-0")
    cause = explained(world, replica(cpu=14)).cause
    assert cause.text.startswith("It is too large for every node")
    assert cause.next_step == (
        "Lower its requests to cpu: 12, if it can run with that. "
        "Or add a larger node, with cpu 14 to spare beside its DaemonSets."
    )


def test_room_is_freed_on_a_node_that_is_large_enough():
    world = World(a=1)
    world.fill("a-0")
    world.add_node("small", "a", cpu=4)
    assert explained(world, replica(cpu=6)).cause.next_step.startswith("Free cpu 6 on a-0.")


@pytest.mark.parametrize(
    ("home", "selector", "step"),
    [
        ((ZONE, "c"), {}, f"Add a node with {ZONE}=c."),
        ((HOSTNAME, "gone"), {}, "Bring that node back, with its disk."),
        ((ZONE, "b"), {ZONE: "a"}, "Make its nodeSelector and node affinity accept"),
    ],
)
def test_a_volume_that_no_suitable_node_reaches_is_the_cause(home, selector, step):
    world = World(a=1, b=1)
    pod = replica(nodeSelector=selector, **with_volume(world, home))
    assert explained(world, pod).cause.next_step.startswith(step)


def test_a_new_node_is_no_help_to_a_pod_that_is_tied_to_one():
    world = World(a=2)
    world.fill("a-0")
    pod = replica(cpu=1, **with_volume(world, (HOSTNAME, "a-0")))
    assert explained(world, pod).cause.next_step == "Free cpu 1 on a-0."


def test_no_room_is_asked_for_in_a_domain_that_does_not_exist():
    world = World(a=1, b=1)
    pod = replica(spread=by_zone(minDomains=3))
    world.place(pod, a=1, b=1)
    assert explained(world, pod).cause.next_step == f"Set minDomains: 2 on its {ZONE} constraint."
    cause = explained(world, replica("api"), pin=((ZONE, "typo"),)).cause
    assert (cause.kind, "add" in cause.next_step.lower()) == ("Pinned", False)


def test_a_resource_that_no_node_offers_is_not_to_be_freed():
    cause = explained(World(a=1), bare(limits={GPU: 1})).cause
    assert cause.next_step.startswith(f"Add a node that offers {GPU}")


@pytest.mark.parametrize("is_full", [False, True])
def test_a_rule_that_only_the_scheduler_knows_is_given_in_its_words(is_full):
    world = World(a=1)
    world.fill(*["a-0"] * is_full)
    said = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims."
    answer = explained(world, bare(), said)
    assert answer.cause.text == f"The scheduler last said: {said}"
    assert all(each.objections for each in answer.nodes)


def test_a_claim_that_is_being_deleted_is_the_cause():
    world = World(a=1)
    pod = bare(**with_volume(world, None))
    claim = world.view.storage.claims.find("default", "data")
    world.view.storage.set_claim("default", "data", claim._replace(is_gone=True))
    assert explained(world, pod).cause.kind == "UnboundClaim"
