"""The steps that `ballast workloads` gives, and what it tells a team that has one namespace."""

import json

import pytest
import yaml

from tests.spread.rebalancing.worlds import plans, put, run
from tests.spread.test_teams_on_a_cluster import may, member
from tests.support.builders import World, pin_of, replica
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.api.annotations import ALLOW_PIN, IGNORE
from webhook.api.selectors import ZONE, parse_selector
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.kube.resources import TEAM_POLICIES
from webhook.reports.steering import steered_workloads
from webhook.sandbox import objects

MOVING = Settings(rebalance=Mode.ENFORCE)
NO_SURGE = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}}
KAFKA = {"apiVersion": "example.com/v1", "kind": "Kafka", "name": "kafka", "uid": "kafka"}
OPERATED = {"ownerReferences": [KAFKA | {"controller": True}]}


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
        ({"nodeSelector": {ZONE: "a"}}, {}, ["out of its nodeSelector"]),
        ({"nodeSelector": {ZONE: "a"}, "spread": None}, {}, ["its nodeSelector", "select it"]),
        ({"kind": "Job", "spread": None}, {}, ["DoNotSchedule topologySpreadConstraint"]),
        (
            {"namespace": "kube-system", "labels": {"app.kubernetes.io/name": "ballast-cache"}},
            {},
            ["webhook.kubeSystemPods"],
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


def test_a_step_says_when_no_node_has_a_zone():
    world = World()
    world.add_node("only")
    run(world, "only only", spread=None)
    assert answer(world).advice.endswith(f"; and give the nodes the label {ZONE}")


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
        ({"spec": NO_SURGE, "metadata": OPERATED}, MOVING, None, "CannotSurge", ["evictFirst"]),
        ({"spec": NO_SURGE, "metadata": OPERATED}, MOVING, {"evictFirst": True}, None, []),
        ({"kind": "StatefulSet"}, MOVING, {"evictFirst": False}, "CannotSurge", ["true` in Spr"]),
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


def test_pods_outside_a_policys_domains_have_a_step_although_the_skew_is_zero():
    world = World(a=1, b=1)
    run(world, "b-0 b-0", spread=None)
    world.add_policy(team="default", domains=[{"name": "a"}])
    assert "rebalance.mode to Enforce" in answer(world).move_advice


def test_a_step_names_what_would_refuse_the_move_afterwards():
    world = World(MOVING, a=1, b=1)
    run(world, "a-0 a-0 a-0", spec=NO_SURGE)
    full = {"hard": {"pods": "3"}, "used": {"pods": "3"}}
    put(world, Kind.QUOTAS, "small", spec={"hard": full["hard"]}, status=full)
    assert "`maxSurge: 1`; and raise the ResourceQuota small" in answer(world).move_advice


@pytest.mark.serve("--rebalance=Enforce", "--rebalance-after=0s")
def test_an_operators_pods_and_a_chart_with_no_surge_end_even_after_their_steps(cluster, ballast):
    def operate(name):
        pod = objects.pod(cluster.namespace, name, app="kafka")
        cluster.catch_up()
        cluster.create(pod | {"metadata": pod["metadata"] | OPERATED})
        return cluster.node_of(name)

    def ask():
        flags = f"--kubeconfig={cluster.kubeconfig}", f"--namespace={cluster.namespace}"
        found = json.loads(run_ballast("workloads", *flags, "--output=json").stdout)
        return {each["name"]: each for each in found["workloads"]}

    cluster.add_zones(a=1)
    assert [operate(f"kafka-{index}") for index in range(2)] == ["a-0"] * 2
    chart = cluster.deploy("chart", replicas=2, spread=by_zone())
    chart.patch({"spec": NO_SURGE})
    cluster.add_zones(b=1)

    steps = ask()
    assert f"{ALLOW_PIN}=true; and select it" in steps["kafka"]["advice"]
    assert "`maxSurge: 1`" in steps["chart"]["moveAdvice"]
    assert chart.pods_by_zone() == {"a": 2}
    chart.patch({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1}}}})
    cluster.kubectl("label", "namespace", cluster.namespace, f"{ALLOW_PIN}=true")
    cluster.apply(steps["kafka"]["policy"])
    cluster.kubectl("delete", "pod", "kafka-1")
    assert (operate("kafka-1"), pin_of(cluster.pod("kafka-1"))) == ("b-0", "b")
    eventually(chart.pods_by_zone, {"a": 1, "b": 1})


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
    cart.scale(4)
    weights = {"spec": {"domains": [{"name": "a", "weight": 9}, {"name": "b"}]}}
    cluster.client.patch(TEAM_POLICIES, policy["metadata"]["name"], weights, cluster.namespace)
    step = "To change deployment/cart: restart its rollout"
    eventually(lambda: step in ask("-n", cluster.namespace).stdout)
    for refused in (ask("-A"), ask("-n", "default")):
        assert (refused.returncode, refused.stdout) == (1, "")
