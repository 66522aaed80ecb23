"""What a NamespacedSpreadPolicy can do in its namespace, and that it can do no more."""

import pytest

from tests.spread.rebalancing.worlds import plans, run
from tests.support.builders import World, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.scheduling.growth import need_of
from webhook.spread.policy_reach import Reach, add_pods
from webhook.spread.policy_status import status_of
from webhook.spread.rules import rules_for
from webhook.spread.spelling import mismatch_of

ONLY_A, ONLY_B = [{"name": "a"}], [{"name": "b"}]


@pytest.fixture
def world():
    return World(a=2, b=2, c=2)


def elsewhere(pod):
    return pod | {"metadata": pod["metadata"] | {"namespace": "other"}}


def status(world, name):
    fork = world.view.fork()
    reaches = {each: Reach() for each in fork.spread_policies.by_name}
    for pod, size in list(fork.pods.samples()):
        add_pods(reaches, fork, pod, size, world.settings)
    policy = fork.spread_policies.by_name[name]
    found = status_of(policy, reaches[name], mismatch_of(fork.nodes, policy), [], world.now)
    return found | {each["type"]: each for each in found["conditions"]}


def test_it_reaches_only_its_own_namespace(world):
    world.add_policy(team="default", domains=[{"name": "a", "weight": 2}, {"name": "b"}])
    assert world.burst(replica(), 6) == {"a": 4, "b": 2}
    assert world.burst(elsewhere(replica()), 1) == {None: 1}


@pytest.mark.parametrize(
    ("clusters", "teams", "zone"),
    [
        ({}, {}, "b"),
        ({"podSelector": {"matchLabels": {"app": "web"}}}, {}, "b"),
        ({"allowOverride": False}, {"podSelector": {"matchLabels": {"app": "web"}}}, "a"),
        ({"allowOverride": False, "podSelector": {"matchLabels": {"app": "db"}}}, {}, "b"),
        ({"allowOverride": False, "mode": "Audit"}, {}, None),
        ({"mode": "Audit"}, {}, "b"),
        ({}, {"mode": "Audit"}, "a"),
        ({}, {"maxSkew": 0}, "a"),
    ],
)
def test_which_policy_applies_on_one_key(world, clusters, teams, zone):
    world.add_policy(domains=ONLY_A, **clusters)
    world.add_policy(team="default", domains=ONLY_B, **teams)
    assert world.burst(replica(), 2) == {zone: 2}


def test_a_more_specific_spread_policy_does_not_lift_anothers_ban(world):
    world.add_policy("ban", allowOverride=False)
    world.add_policy("web", domains=ONLY_A, podSelector={"matchLabels": {"app": "web"}})
    world.add_policy(team="default", domains=ONLY_B)
    assert world.burst(replica(), 2) == {"a": 2}


@pytest.mark.parametrize("clusters", ["ScheduleAnyway", "DoNotSchedule"])
@pytest.mark.parametrize("teams", ["ScheduleAnyway", "DoNotSchedule"])
@pytest.mark.parametrize(
    "spec", [{"topologyKey": HOSTNAME, "domains": [{"name": "b-0"}]}, {"topologyKey": "misspelt"}]
)
def test_a_policy_on_another_key_does_not_get_round_a_ban(world, clusters, teams, spec):
    world.add_policy(domains=ONLY_A, allowOverride=False, whenUnsatisfiable=clusters)
    world.add_policy(team="default", whenUnsatisfiable=teams, **spec)
    assert world.burst(replica(), 2) == {"a": 2}


def test_a_policy_on_another_key_applies_beside_a_ban(world):
    world.add_policy(domains=ONLY_A, allowOverride=False)
    world.add_policy(team="default", topologyKey=HOSTNAME, domains=[{"name": "a-1"}])
    assert world.admit(replica())["spec"]["nodeSelector"] == {ZONE: "a", HOSTNAME: "a-1"}


def test_each_status_says_which_applies(world):
    run(world, "a-0 a-1 b-0", spread=None)
    world.add_policy("zones")
    world.add_policy("own", team="default")
    own, zones = status(world, "default/own"), status(world, "zones")
    assert (own["Applies"]["reason"], own["overrides"]) == ("Governs", ["SpreadPolicy zones"])
    assert zones["overriddenBy"] == ["NamespacedSpreadPolicy default/own"]
    (placement,) = own["placements"]
    assert placement["workload"] == "deployment/web"
    assert (placement["domains"], placement["steered"]) == ({"a": 2, "b": 1, "c": 0}, True)

    world.add_policy("zones", allowOverride=False)
    own, zones = status(world, "default/own"), status(world, "zones")
    assert own["Applies"]["message"] == "For 3 of its 3 pods, SpreadPolicy zones applies instead."
    assert (zones["overrides"], zones["overriddenPods"]) == (
        ["NamespacedSpreadPolicy default/own"],
        0,
    )


@pytest.mark.parametrize(("mode", "reason"), [(Mode.OFF, "ModeOff"), (Mode.AUDIT, "Audited")])
def test_it_does_not_turn_ballast_on(mode, reason):
    world = World(Settings(mode), a=1, b=1)
    run(world, "a-0 a-0", spread=None)
    world.add_policy(team="default", mode="Enforce")
    assert world.burst(replica(), 2) == {None: 2}
    assert status(world, "default/policy")["Applies"]["reason"] == reason


def test_it_opens_no_node_that_is_tainted(world):
    world.add_node("kept", "kept", taints=[{"key": "dedicated", "effect": "NoSchedule"}])
    world.add_policy(team="default", domains=[{"name": "kept", "weight": 9}, {"name": "a"}])
    pods = [world.admit(replica()) for _ in range(3)]
    assert [(each["spec"]["nodeSelector"], each["spec"].get("tolerations")) for each in pods] == [
        ({ZONE: "a"}, replica()["spec"].get("tolerations"))
    ] * 3


ALL_MOVES = {"mode": "Enforce", "after": "1s", "evictFirst": True}


@pytest.mark.parametrize(
    ("flag", "clusters", "teams", "terms", "granted"),
    [
        (Mode.AUDIT, None, ALL_MOVES, ("Audit", 300, False), False),
        (Mode.OFF, None, ALL_MOVES, ("Off", 300, False), False),
        (Mode.ENFORCE, None, ALL_MOVES, ("Enforce", 300, False), False),
        (Mode.ENFORCE, {"mode": "Off"}, {}, ("Off", 300, False), True),
        (Mode.ENFORCE, {"mode": "Off"}, {"mode": "Enforce"}, ("Off", 300, False), False),
        (Mode.AUDIT, ALL_MOVES, ALL_MOVES, ("Enforce", 1, True), True),
        (
            Mode.AUDIT,
            ALL_MOVES,
            {"after": "1h", "evictFirst": False},
            ("Enforce", 3600, False),
            True,
        ),
        (Mode.ENFORCE, None, {"mode": "Off"}, ("Off", 300, False), True),
    ],
)
def test_it_can_only_make_moves_rarer(flag, clusters, teams, terms, granted):
    world = World(Settings(rebalance=flag), a=1, b=1)
    run(world, "a-0 a-0 a-0")
    if clusters:
        world.add_policy(rebalance=clusters)
    world.add_policy(team="default", rebalance=teams)
    (planned,) = plans(world)
    assert planned.terms(world.settings) == terms
    assert ("RebalanceGranted" not in status(world, "default/policy")) == granted


@pytest.mark.parametrize(
    ("flag", "clusters", "terms"),
    [
        (Mode.AUDIT, ALL_MOVES, ("Audit", 300, False)),
        (Mode.ENFORCE, ALL_MOVES, ("Enforce", 300, False)),
        (Mode.ENFORCE, {"mode": "Off", "after": "1h"}, ("Off", 3600, False)),
    ],
)
def test_it_turns_on_no_moves_that_the_cluster_is_only_trying_out(flag, clusters, terms):
    world = World(Settings(rebalance=flag), a=1, b=1)
    run(world, "a-0 a-0 a-0", spread=None)
    world.add_policy(mode="Audit", rebalance=clusters)
    world.add_policy(team="default")
    (planned,) = plans(world)
    assert planned.terms(world.settings) == terms


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"podSelector": {"matchLabels": {"k" * 100_000: "v"}}}, "longer than 4096"),
        (
            {"podSelector": {"matchExpressions": [{"key": "k" * 9999, "operator": "In"}]}},
            "operator",
        ),
        ({"namespaceSelector": {}}, "only a SpreadPolicy"),
        ({"allowOverride": False}, "only a SpreadPolicy"),
        ({"topologyKey": "a" * 300 + "/b"}, "a valid label name or value - at `spec.topologyKey`"),
        ({"fallbackAfter": "soon"}, "spec.fallbackAfter"),
    ],
)
def test_an_invalid_one_is_named_in_its_status_and_selects_nothing(world, spec, error):
    world.add_policy(team="default", **spec)
    valid = status(world, "default/policy")["Valid"]
    assert valid["status"] == "False"
    assert error in valid["message"]
    assert len(valid["message"]) <= 500
    assert world.burst(replica(), 1) == {None: 1}


def test_hundreds_of_keys_cost_its_own_pods_four_and_other_pods_none(world):
    (pod,) = run(world, "a-0", spread=None)
    stranger = world.see(elsewhere(replica(spread=by_zone())), "a-0")
    keys = need_of(world.view, stranger).keys
    for number in range(300):
        world.add_policy(f"p{number:03}", team="default", topologyKey=f"key-{number}")
    assert [rule.key for rule in rules_for(world.view, pod)] == [f"key-{n}" for n in range(4)]
    assert status(world, "default/p099")["Applies"]["reason"] == "TooManyKeys"
    assert status(world, "default/p100")["Applies"]["reason"] == "TooManyPolicies"
    assert need_of(world.view, stranger).keys == keys


def test_a_namespace_can_have_a_policy_for_each_of_hundreds_of_workloads(world):
    run(world, "a-0 b-0", spread=None)
    for app in (*(f"app-{number}" for number in range(300)), "web"):
        selector = {"matchLabels": {"app": app}}
        world.add_policy(app, team="default", domains=ONLY_B, podSelector=selector)
    assert world.burst(replica(), 2) == {"b": 2}
    assert status(world, "default/web")["Applies"]["reason"] == "Governs"


def test_its_status_lists_no_other_labels_of_the_nodes(world):
    run(world, "a-0 b-0", spread=None)
    world.add_policy("hosts", team="default", topologyKey=HOSTNAME)
    assert status(world, "default/hosts")["domains"] == {"a-0": 1, "b-0": 1}
    world.add_policy("hosts", team="default", topologyKey=HOSTNAME, domains=[{"name": "c-9"}])
    assert "nearest" not in status(world, "default/hosts")["DomainsFound"]["message"]
    world.add_policy("slip", team="default", topologyKey="zone")
    assert ZONE in status(world, "default/slip")["DomainsFound"]["message"]


def test_a_watch_that_is_down_stops_only_the_pins_of_teams_with_policies(world):
    world.add_policy(team="other")
    world.stall(Kind.TEAM_POLICIES)
    assert reason_of(world.admit(replica(spread=by_zone()))) == "LeastLoaded"
    assert world.burst(elsewhere(replica(spread=by_zone())), 1) == {None: 1}


def test_a_fork_keeps_its_policies_and_tells_whose_changed(world):
    world.add_policy(team="other")
    world.add_policy(team="default")
    earlier = world.view.fork().spread_policies
    world.view.spread_policies.set("default/policy", None)
    assert [each.name for each in earlier.matching("default", {}, {})] == ["default/policy"]
    assert world.view.spread_policies.team_namespaces() == {"other"}
    assert world.view.spread_policies.changed_since(earlier) == {"default"}
