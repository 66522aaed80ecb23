"""The steps that `ballast workloads` gives, and what it tells a team that has one namespace."""

import json

import pytest
import yaml

from tests.spread.rebalancing.worlds import plans, put, run
from tests.spread.test_teams_on_a_cluster import may, member
from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.api.annotations import ALLOW_PIN, IGNORE
from webhook.api.selectors import ZONE, parse_selector
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.kube.resources import TEAM_POLICIES
from webhook.reports.steering import steered_workloads

MOVING = Settings(rebalance=Mode.ENFORCE)
NO_SURGE = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}}


def answer(world):
    (only,) = steered_workloads(world.view, world.settings)
    return only


@pytest.mark.parametrize(
    ("details", "settings", "parts"),
    [
        ({"spread": None}, {}, ["NamespacedSpreadPolicy"]),
        ({"spread": None, "replicas": 1}, {}, ["NamespacedSpreadPolicy", "two replicas"]),
        ({"spread": None}, {"mode": Mode.AUDIT}, ["mode to Enforce", "NamespacedSpreadPolicy"]),
        ({"labels": {IGNORE: "true"}, "cpu": 17}, {}, ["from its pod template", "add nodes"]),
        ({"schedulerName": "volcano"}, {}, ["if volcano filters"]),
        (
            {"namespace": "kube-system", "spread": None},
            {},
            ['add {"app":"web"} to webhook.kubeSystemPods', "NamespacedSpreadPolicy"],
        ),
        ({"namespace": "ballast-system"}, {}, ["nothing; Ballast never"]),
        ({}, {"namespaces": parse_selector("on=yes,!off")}, ["namespace default on=yes`"]),
        (
            {},
            {"namespaces": parse_selector("kubernetes.io/metadata.name!=default")},
            ["take default out"],
        ),
    ],
)
def test_a_step_names_all_that_a_workload_lacks(details, settings, parts):
    world = World(Settings(**settings), a=1, b=1)
    run(world, " ".join(["a-0"] * details.get("replicas", 2)), **details)
    steps = answer(world).advice.split("; and ")
    assert len(steps) == len(parts)
    assert all(part in step for part, step in zip(parts, steps, strict=True))


def test_an_operators_pods_are_steered_after_their_step_and_moved_by_hand():
    world = World(MOVING, a=1, b=1)
    world.place(replica(kind="Kafka"), a=3)
    before = answer(world)
    assert f"{ALLOW_PIN}=true; and select it" in before.advice
    world.put(Kind.TEAM_POLICIES, yaml.safe_load(before.policy))
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default", "labels": {ALLOW_PIN: "true"}}})
    after = answer(world)
    assert (after.steered, after.advice, after.move_reason) == (True, None, "NotReplaceable")
    assert "one at a time" in after.move_advice


@pytest.mark.parametrize(
    ("details", "settings", "policy", "reason", "parts"),
    [
        ({}, MOVING, None, None, []),
        ({}, Settings(), None, "Audited", ["rebalance.mode to Enforce"]),
        ({}, MOVING, {"mode": "Off"}, "RebalancingOff", ["Enforce` in SpreadPolicy policy"]),
        ({"spec": NO_SURGE}, MOVING, None, "CannotSurge", ["maxSurge: 1"]),
        ({"spec": NO_SURGE}, Settings(), None, "CannotSurge", ["maxSurge: 1", "rebalance.mode"]),
        ({"spec": NO_SURGE}, MOVING, {"evictFirst": True}, None, []),
        ({"kind": "StatefulSet"}, MOVING, None, "CannotSurge", [f"selects it by {ZONE}"]),
        ({"kind": "StatefulSet"}, MOVING, {}, "CannotSurge", ["true` in SpreadPolicy policy"]),
        ({"kind": "Job"}, MOVING, None, "NotReplaceable", ["nothing; deleting"]),
        ({"spec": {"paused": True}}, MOVING, None, "RolloutInProgress", ["once that has passed"]),
    ],
)
def test_a_skewed_workload_has_a_step_unless_it_is_moved(details, settings, policy, reason, parts):
    world = World(settings, a=1, b=1)
    run(world, "a-0 a-0 a-0", **details)
    if policy is not None:
        world.add_policy(rebalance=policy)
    found, (planned,) = answer(world), plans(world)
    assert found.move_reason == reason
    assert (bool(planned.moves) and planned.terms(settings).mode is Mode.ENFORCE) == (not reason)
    steps = found.move_advice.split("; and ") if reason else []
    assert all(part in step for part, step in zip(parts, steps, strict=True))


def test_a_step_looks_past_the_first_reason_not_to_surge():
    world = World(MOVING, a=1, b=1)
    run(world, "a-0 b-0", spec=NO_SURGE)
    put(world, Kind.SERVICES, "web", spec={"selector": {"pod-template-hash": "abc"}})
    assert "`maxSurge: 1`; and take pod-template-hash out" in answer(world).move_advice


def test_a_team_with_one_namespace_sees_where_its_pods_run_and_why(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    user = member(cluster, "view")
    cluster.deploy("web", replicas=4, spread=by_zone())
    cluster.deploy("old", replicas=2, spread=by_zone(), labels={IGNORE: "true"})
    cluster.deploy("plain", replicas=1)
    cart = cluster.deploy("cart", replicas=2, nodeSelector={"kubernetes.io/hostname": "a-0"})
    eventually(lambda: may(cluster, user, "list"))
    kubeconfig = cluster.sandbox.kubeconfig_for(cluster.namespace, "view")

    def ask(*flags):
        return run_ballast("workloads", f"--kubeconfig={kubeconfig}", *flags)

    found = json.loads(ask("-n", cluster.namespace, "-o", "json").stdout)["workloads"]
    cart.scale(0)
    policy = cluster.apply(next(each["policy"] for each in found if each["name"] == "cart"))
    cart.patch({"spec": {"template": {"spec": {"nodeSelector": None}}}})
    cart.scale(2)

    def placed():
        stored = cluster.client.get(TEAM_POLICIES, policy["metadata"]["name"], cluster.namespace)
        return [each["domains"] for each in stored.get("status", {}).get("placements", ())]

    eventually(placed, [{"a": 1, "b": 1}])
    table = ask("-n", cluster.namespace).stdout
    rows = {" ".join(line.split()) for line in table.splitlines()}
    assert rows >= {
        "deployment/web zone a=2 b=2 0 ? (max 1) 4/4 yes",
        "deployment/cart zone a=1 b=1 0 0 (max 1) 2/2 yes",
    }
    assert all(reason in table for reason in ("no: OptedOut", "no: NothingToSpread"))
    assert "You may not list nodes, the pods of other namespaces, persistentvolumes, " in table
    for refused in (ask("-A"), ask("-n", "default")):
        assert (refused.returncode, refused.stdout) == (1, "")
