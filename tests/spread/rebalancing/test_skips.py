"""Why a skewed workload is left alone."""

from dataclasses import replace

import pytest

from tests.spread.rebalancing.worlds import READY, outcome, plans, put, run
from tests.support.builders import World, bare, replica
from tests.support.cluster import by_zone
from webhook.api.settings import Mode, Settings
from webhook.cluster import eviction_terms as terms
from webhook.cluster.kinds import Kind
from webhook.sandbox.objects import ZONE

SKEWED = "a-0 a-0 a-1"
DECLINES = {"kubeballast.io/rebalance": "false"}
SCRATCH = [{"name": "tmp", "emptyDir": {}}]
HOST = [{"name": "logs", "hostPath": {"path": "/var/log"}}]
CLAIMED = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
NOTEBOOK = {"ownerReferences": [{"kind": "Notebook", "name": "web", "controller": True}]}
NO_SURGE = [
    {"kind": "StatefulSet"},
    {"spec": {"strategy": {"type": "Recreate"}}},
    {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}},
]


@pytest.fixture
def world():
    return World(a=2, b=1, c=1)


def reason(world):
    moves, _, skip = outcome(world)
    assert (moves == 0) == bool(skip)
    return skip


def add_claim(world, mode, **volume):
    put(world, Kind.CLAIMS, "data", spec={"volumeName": "disk", "accessModes": [mode]})
    world.put(Kind.VOLUMES, {"metadata": {"name": "disk", **volume}})


@pytest.mark.parametrize(
    ("details", "why"),
    [
        ({}, None),
        ({"annotations": DECLINES}, "OptedOut"),
        ({"labels": {"kubeballast.io/rebalance": "Off"}}, "OptedOut"),
        ({"metadata": {"annotations": DECLINES}}, "OptedOut"),
        ({"labels": {"kubeballast.io/ignore": "true"}}, "OptedOut"),
        ({"annotations": {terms.DO_NOT_DISRUPT: "true"}}, "OptedOut"),
        ({"annotations": {terms.SAFE_TO_EVICT: "false"}}, "OptedOut"),
        ({"annotations": {terms.PREFER_NO_EVICTION: ""}}, "OptedOut"),
        ({"volumes": SCRATCH}, None),
        ({"volumes": SCRATCH, "annotations": {terms.DISPOSABLE_VOLUMES: "x"}}, "TiedToVolume"),
        ({"volumes": HOST}, "TiedToVolume"),
        ({"volumes": HOST, "annotations": {terms.DISPOSABLE_VOLUMES: "logs"}}, None),
        ({"volumes": HOST, "annotations": {terms.SAFE_TO_EVICT: "true"}}, None),
        ({"kind": "Job"}, "NotReplaceable"),
        ({"kind": "StatefulSet", "metadata": NOTEBOOK}, "Notebook"),
        ({"schedulerName": "volcano"}, "NotPinned"),
        ({"spec": {"paused": True}}, "RolloutInProgress"),
        ({"spec": {"replicas": 4}}, "ScalingInProgress"),
        *((details, "CannotSurge") for details in NO_SURGE),
    ],
)
def test_what_a_workload_says_of_itself(world, details, why):
    run(world, SKEWED, **details)
    assert reason(world) == why


def test_the_pods_that_have_not_opted_out_move(world):
    first, *_ = run(world, SKEWED)
    held = replica(spread=by_zone(), annotations=DECLINES) | {"status": READY}
    world.see(held, first.node, name=first.name)
    moved = [move.pod.name for move in plans(world)[0].moves]
    assert len(moved) == 2
    assert first.name not in moved


def test_a_namespace_can_opt_out_or_be_out_of_reach(world):
    run(world, SKEWED)
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default", "labels": DECLINES}})
    assert reason(world) == "OptedOut"
    labels = {"kubernetes.io/metadata.name": "kube-system"}
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default", "labels": labels}})
    assert reason(world) == "NotPinned"


def test_bare_pods_never_move(world):
    world.add_policy(rebalance={"evictFirst": True})
    for node in SKEWED.split():
        world.see(bare(spread=by_zone()) | {"status": READY}, node)
    assert reason(world) == "NotReplaceable"


@pytest.mark.parametrize("details", NO_SURGE)
def test_a_policy_can_allow_evicting_first(world, details):
    run(world, SKEWED, **details)
    world.add_policy(rebalance={"evictFirst": True})
    assert [move.surges for move in plans(world)[0].moves] == [False, False]
    put(world, Kind.BUDGETS, "none-spare", spec={"selector": {}}, status={"disruptionsAllowed": 0})
    assert reason(world) == "DisruptionBudget"


@pytest.mark.parametrize(
    ("selector", "why"),
    [
        ({"app": "web"}, None),
        ({"pod-template-hash": "x"}, None),
        ({"pod-template-hash": "abc"}, "CannotSurge"),
    ],
)
def test_a_service_that_selects_the_revision_would_lose_the_pod(world, selector, why):
    run(world, SKEWED)
    put(world, Kind.SERVICES, "web", spec={"selector": selector})
    assert reason(world) == why


@pytest.mark.parametrize(
    ("mode", "labels", "why", "why_if_allowed"),
    [
        ("ReadWriteMany", {}, None, None),
        ("ReadWriteOnce", {}, "CannotSurge", "TiedToVolume"),
        ("ReadWriteMany", {ZONE: "a"}, "TiedToVolume", "TiedToVolume"),
    ],
)
def test_a_claim_that_all_the_replicas_mount(world, mode, labels, why, why_if_allowed):
    add_claim(world, mode, labels=labels)
    run(world, SKEWED, volumes=CLAIMED)
    assert reason(world) == why
    world.add_policy(rebalance={"evictFirst": True})
    assert reason(world) == why_if_allowed


def test_a_budget_needs_only_to_be_met_and_to_be_alone(world):
    run(world, SKEWED)
    for name, desired, why in [
        ("one", 4, "DisruptionBudget"),
        ("one", 3, None),
        ("two", 0, "DisruptionBudget"),
    ]:
        status = {"currentHealthy": 3, "desiredHealthy": desired}
        put(world, Kind.BUDGETS, name, spec={"selector": {}}, status=status)
        assert reason(world) == why


def test_a_full_quota_is_foreseen(world):
    run(world, SKEWED)
    put(world, Kind.QUOTAS, "pods", status={"hard": {"pods": "3"}, "used": {"pods": "3"}})
    assert reason(world) == "QuotaShort"


@pytest.mark.parametrize(
    "node",
    [
        {"cordoned": True},
        {"ready": False},
        {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]},
    ],
)
def test_a_drain_is_waited_out(world, node):
    run(world, SKEWED)
    world.add_node("a-1", "a", **node)
    assert reason(world) == "DrainInProgress"


def test_a_rollout_and_an_unready_pod_are_waited_out(world):
    first, *_ = run(world, SKEWED)
    world.see(replica(spread=by_zone()), first.node, name=first.name)
    assert reason(world) == "PodsUnready"
    metadata = {"name": "web", "namespace": "default", "uid": "web"}
    status = {"replicas": 4, "updatedReplicas": 1}
    world.put(Kind.DEPLOYMENTS, {"metadata": metadata, "spec": {"replicas": 3}, "status": status})
    assert reason(world) == "RolloutInProgress"


def test_a_rollout_that_has_no_new_pod_yet_is_waited_out(world):
    """The API server leaves `updatedReplicas` out while it is 0."""
    run(world, SKEWED)
    metadata = {"name": "web", "namespace": "default", "uid": "web"}
    spec = {"replicas": 3, "strategy": {"type": "RollingUpdate"}}
    world.put(Kind.DEPLOYMENTS, {"metadata": metadata, "spec": spec, "status": {"replicas": 3}})
    assert reason(world) == "RolloutInProgress"


def test_a_pod_whose_move_was_undone_is_adopted_before_the_next_move(world):
    run(world, "a-0 b-0")
    world.see(replica(spread=by_zone()), "b-0", ownerReferences=[])
    assert [each.skip.reason for each in plans(world)] == ["MoveInProgress", "NotReplaceable"]


def test_nothing_moves_while_many_nodes_are_unready(world):
    run(world, SKEWED)
    world.add_node("b-1", "b", ready=False)
    assert reason(world) is None
    world.add_node("b-2", "b", ready=False)
    assert reason(world) == "NodesUnready"


@pytest.mark.parametrize(
    ("flags", "policy", "mode", "after"),
    [
        ({}, {}, "Audit", 300),
        ({}, {"mode": "Enforce", "after": "1h"}, "Enforce", 3600),
        ({"rebalance": Mode.ENFORCE}, {"mode": "Off"}, "Off", 300),
        ({"rebalance": Mode.OFF}, {"mode": "Enforce"}, "Off", 300),
        ({"rebalance": Mode.ENFORCE, "mode": Mode.AUDIT}, {"after": "0s"}, "Audit", 0),
    ],
)
def test_a_policy_sets_its_own_terms(world, flags, policy, mode, after):
    run(world, SKEWED)
    world.add_policy(rebalance=policy)
    assert plans(world)[0].workload.terms(replace(Settings(), **flags))[:2] == (mode, after)


@pytest.mark.parametrize("field", [{"mode": "On"}, {"after": "soon"}, {"evictFirst": "yes"}])
def test_a_bad_field_is_refused_by_name(world, field):
    assert f"spec.rebalance.{next(iter(field))}" in world.add_policy(rebalance=field).error
