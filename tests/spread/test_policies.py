"""What a SpreadPolicy adds, and the deletion costs that keep it through a scale-down."""

import random
from collections import Counter

import msgspec
import pytest

from tests.support.builders import World, pin_of, reason_of, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.rebalancing import apart_by_node
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import Mode, Settings
from webhook.cluster.namespaces import NamespaceRecord
from webhook.sandbox.objects import spread_by
from webhook.spread.balance import balance_of
from webhook.spread.costs import corrections
from webhook.spread.rules import rules_for


@pytest.fixture
def world():
    return World(a=4, b=3, c=2)


def weights(**shares):
    return [{"name": name, "weight": weight} for name, weight in shares.items()]


@pytest.mark.parametrize(
    ("domains", "replicas", "expected"),
    [
        (weights(a=7, b=3), 30, {"a": 21, "b": 9}),
        (weights(a=60, b=40), 10, {"a": 6, "b": 4}),
        ([{"name": "a", "weight": 9}, {"name": "b", "min": 2}], 3, {"a": 1, "b": 2}),
        ([{"name": "a"}, {"name": "b", "weight": 0, "min": 1}], 9, {"a": 8, "b": 1}),
        (weights(a=1, new=1), 4, {"a": 4}),
    ],
)
def test_weights_and_minimums(world, domains, replicas, expected):
    world.add_policy(domains=domains)
    assert world.burst(replica(), replicas) == expected


@pytest.mark.parametrize("spec", [{"whenUnsatisfiable": "DoNotSchedule"}, {"fallbackAfter": "1m"}])
def test_a_declared_domain_with_no_nodes_is_asked_for(world, spec):
    world.add_policy(domains=weights(a=1, new=1), **spec)
    assert world.burst(replica(), 4) == {"a": 2, "new": 2}


def test_a_pod_keeps_its_own_hardness_and_takes_the_policys_domains(world):
    world.add_policy(domains=weights(a=2, new=1), whenUnsatisfiable="ScheduleAnyway")
    assert world.burst(replica(spread=by_zone()), 6) == {"a": 4, "new": 2}


def test_each_owners_pods_are_spread_on_their_own(world):
    world.add_policy()
    world.place(replica("other"), a=5)
    assert world.burst(replica(), 3) == {"a": 1, "b": 1, "c": 1}


def test_hostname_pins_take_a_policy_and_name_only_real_nodes(world):
    world.add_policy(topologyKey=HOSTNAME, domains=weights(**{"a-0": 1, "b-0": 1, "gone": 1}))
    assert world.burst(replica(spread=by_hostname()), 4, HOSTNAME) == {"a-0": 2, "b-0": 2}


def test_the_more_specific_policy_wins_then_the_first_name(world):
    web = {"matchLabels": {"app": "web"}}
    world.add_policy("0-broad", domains=weights(a=1))
    world.add_policy("2-narrow", domains=weights(c=1), podSelector=web)
    world.add_policy("1-narrow", domains=weights(b=1), podSelector=web)
    world.add_policy("0-audit", domains=weights(c=1), podSelector=web, mode="Audit")
    assert (pin_of(world.admit(replica())), pin_of(world.admit(replica("db")))) == ("b", "a")


def test_namespaces_are_selected_by_label_and_can_opt_out(world):
    world.add_policy(namespaceSelector={"matchLabels": {"team": "x"}})
    for namespace, zone in [
        (NamespaceRecord({}), None),
        (NamespaceRecord({"team": "x"}), "a"),
        (NamespaceRecord({"team": "x"}, ignored=True), None),
    ]:
        world.view.set_namespace("default", namespace)
        assert pin_of(world.admit(replica())) == zone


@pytest.mark.parametrize(("mode", "policy"), [(Mode.AUDIT, "Enforce"), (Mode.ENFORCE, "Audit")])
def test_audit_records_the_choice_and_changes_no_placement(mode, policy):
    world, pod = World(Settings(mode=mode), a=1), replica(spread=by_zone(minDomains=1))
    world.add_policy(mode=policy)
    admitted = world.admit(pod)
    assert admitted["spec"] == pod["spec"]
    assert admitted["metadata"]["annotations"] == {
        "kubeballast.io/reason": "Audited",
        "kubeballast.io/audit": f"{ZONE}=a (LeastLoaded)",
    }


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"domains": weights(a=-1)}, "spec.domains[0].weight"),
        ({"domains": [{"name": "a"}, {"name": "a"}]}, "spec.domains"),
        ({"domains": [{"name": "not a label"}]}, "spec.domains[0].name"),
        ({"fallbackAfter": "soon"}, "spec.fallbackAfter"),
        ({"topologyKey": "a/b/c"}, "spec.topologyKey"),
        (
            {"podSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}},
            "spec.podSelector",
        ),
    ],
)
def test_a_bad_policy_names_its_field_and_affects_nothing(world, spec, field):
    assert field in world.add_policy("bad", **spec).error
    assert reason_of(world.admit(replica())) is None
    assert world.burst(replica(spread=by_zone()), 3) == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(
    ("domains", "pods", "skew"),
    [([], (4, 1, 0), 4), (weights(a=7, b=3), (21, 9, 0), 0), (weights(a=7, b=3), (5, 5, 0), 4)],
)
def test_skew_is_measured_against_shares(world, domains, pods, skew):
    world.add_policy(domains=domains)
    world.place(replica(), **dict(zip("abc", pods, strict=True)))
    pod = next(iter(world.view.pods))
    assert balance_of(world.view, pod, *rules_for(world.view, pod)).skew == skew


def repaired(world, pods):
    changes = dict(corrections(world.view, pods, rules_for(world.view, pods[0])))
    pods = [msgspec.structs.replace(p, deletion_cost=changes.get(p, p.deletion_cost)) for p in pods]
    return sorted(pods, key=lambda pod: -pod.deletion_cost), len(changes)


@pytest.mark.parametrize("seed", range(5))
def test_repaired_costs_keep_every_size_even_and_empty_crowded_nodes_first(world, seed):
    rng, nodes = random.Random(seed), {"a": 4, "b": 3, "c": 2}
    pods = []
    for index in range(30):
        if index == 27:  # Three random deletions, then their replacements.
            for pod in [pods.pop(rng.randrange(len(pods))) for _ in range(3)]:
                world.view.remove_pod("default", pod.name)
        admitted = world.admit(replica(spread=by_zone()))
        zone = pin_of(admitted)
        pods.append(world.see(admitted, f"{zone}-{rng.randrange(nodes[zone])}"))

    pods, _ = repaired(world, pods)
    for size in range(1, len(pods) + 1):
        zones, on_node = (
            Counter(p.node[0] for p in pods[:size]),
            Counter(p.node for p in pods[:size]),
        )
        assert max(zones.values()) - min(zones[zone] for zone in "abc") <= 1
        doomed = pods[size - 1].node
        assert on_node[doomed] == max(n for node, n in on_node.items() if node[0] == doomed[0])
    assert repaired(world, pods)[1] == 0


def test_a_replacement_takes_the_cost_that_fell_vacant(world):
    world.view.pods.touched = {}
    web = replica(spread=by_zone())
    pods = [world.see(pod, f"{pin_of(pod)}-0") for pod in (world.admit(web) for _ in range(12))]
    for pod in pods:
        if pod.node == "a-0" and pod.deletion_cost >= -2:
            world.view.remove_pod("default", pod.name)
    assert [world.see(world.admit(web)).deletion_cost for _ in range(2)] == [-1, -2]


APART = {"affinity": apart_by_node()}


def costs_by_zone(pods):
    return {
        zone: sorted((pod.deletion_cost for pod in pods if pod.node[0] == zone), reverse=True)
        for zone in "abc"
    }


def admit_a_node_each(world, pod, count):
    taken = {each.node for each in world.view.pods}
    for _ in range(count):
        admitted = world.admit(pod)
        nodes = (f"{pin_of(admitted)}-{index}" for index in range(4))
        taken.add(node := next(node for node in nodes if node not in taken))
        yield world.see(admitted, node)


@pytest.mark.parametrize(
    ("nodes", "replicas", "details", "costs"),
    [
        ((3, 1, 2), 3, APART, ([0], [-1], [0])),
        ((1, 1, 3), 3, APART, ([-1], [-1], [0])),
        ((4, 3, 2), 6, APART, ([0, -2], [0, -2], [-1, -2])),
        ((4, 3, 2), 3, APART, ([-1], [-1], [-1])),
        ((2, 2, 2), 6, APART, ([-1, -2], [-1, -2], [-1, -2])),
        ((3, 1, 2), 3, {}, ([-1], [-1], [-1])),
    ],
)
def test_a_rollout_first_empties_a_zone_whose_every_node_it_needs(nodes, replicas, details, costs):
    world = World(**dict(zip("abc", nodes, strict=True)))
    world.set_replicas(replicas)
    pods = list(admit_a_node_each(world, replica(spread=by_zone(), **details), replicas))
    assert tuple(costs_by_zone(pods).values()) == costs
    assert repaired(world, pods)[1] == 0


def test_a_zone_that_gains_nodes_is_no_longer_emptied_first():
    world = World(a=3, b=1, c=2)
    world.set_replicas(3)
    pods = list(admit_a_node_each(world, replica(spread=by_zone(), **APART), 3))
    world.add_node("b-1", "b")
    assert costs_by_zone(repaired(world, pods)[0]) == {"a": [-1], "b": [-1], "c": [-1]}


def test_a_first_pod_that_leaves_last_still_holds_its_rank(world):
    world.view.pods.touched = {}
    world.set_replicas(6)
    web = replica(spread=by_zone(), **APART)
    for pod in list(admit_a_node_each(world, web, 6)):
        if pod.node == "a-1":
            world.view.remove_pod("default", pod.name)
    assert [pod.deletion_cost for pod in admit_a_node_each(world, web, 1)] == [-2]


def test_costs_keep_two_keys_even_at_once():
    world = World()
    for name in ("ax", "ay", "bx", "by"):
        world.add_node(name, name[0], labels={"rack": name[1]})
    pod = replica(spread=[by_zone(), spread_by("rack")])
    pods, _ = repaired(world, [world.see(pod, node) for node in ["ax", "ay", "bx", "by"] * 4])
    for size in range(0, 17, 2):
        assert sum(p.node[0] == "a" for p in pods[:size]) == size // 2
        assert sum(p.node[1] == "x" for p in pods[:size]) == size // 2
    assert repaired(world, pods)[1] == 0


def test_two_keys_are_not_tied_to_each_other_when_the_watch_shows_pods_in_batches():
    world, web = World(), replica(spread=by_zone())
    for zone in "ab":
        for tier in "xy":
            world.add_node(f"{zone}-{tier}", zone, labels={"tier": tier})
    world.add_policy(topologyKey="tier")
    nodes = []
    for batch in (1, 2, 1):
        for pod in [world.admit(web) for _ in range(batch)]:
            nodes.append(f"{pin_of(pod)}-{pin_of(pod, 'tier')}")
            world.see(pod, nodes[-1])
    assert sorted(nodes) == ["a-x", "a-y", "b-x", "b-y"]
