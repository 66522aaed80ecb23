"""On a full cluster, a pin asks the autoscaler for a node in the right domain."""

from collections import Counter

import pytest

from tests.spread.pools import TIER, add_pool, autoscaled
from tests.support.builders import LOST, World, bare, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.published import zonal_shift
from webhook.api.selectors import ZONE
from webhook.cluster.kinds import Kind
from webhook.spread.balance import balance_of
from webhook.spread.rules import rules_for

SOFT, HARD = (replica(spread=by_zone(hard=hard), cpu=1) for hard in (False, True))
UNDER_A_POLICY = replica(cpu=1)
EVERY_RULE = pytest.mark.parametrize(
    "pod", [SOFT, HARD, UNDER_A_POLICY], ids=["soft", "hard", "policy"]
)


def burst(world, pod, count):
    if pod is UNDER_A_POLICY and not world.view.spread_policies.by_name:
        world.add_policy()
    return [world.admit(pod) for _ in range(count)]


def zones(pods):
    return dict(Counter(pin_of(pod) or preference_of(pod) for pod in pods))


def fill(world, cpu, *nodes, **details):
    for node in nodes:
        world.see(bare("filler", cpu=cpu, **details), node)


@EVERY_RULE
@pytest.mark.parametrize("nodes", ["", "a", "aa", "ab", "abc"])
def test_a_burst_that_needs_new_nodes_ends_even(pod, nodes):
    assert zones(burst(autoscaled(nodes, 18), pod, 18)) == {"a": 6, "b": 6, "c": 6}


@EVERY_RULE
def test_a_burst_that_fits_asks_for_no_node(pod):
    admitted = burst(autoscaled("aab", 9), pod, 9)
    assert {reason_of(each) for each in admitted} == {"LeastLoaded"}


def test_evenness_leaves_no_more_than_a_node_unused():
    assert zones(burst(autoscaled("a" * 10, 42), SOFT, 42)) == {"a": 36, "b": 3, "c": 3}


def test_a_rollout_uses_the_room_that_it_frees():
    world = autoscaled("a", 6)
    world.set_replicas(6, "web", kind=Kind.DEPLOYMENTS, is_mixed=True)
    assert zones(burst(world, SOFT, 6)) == {"a": 4, "b": 1, "c": 1}


@EVERY_RULE
@pytest.mark.parametrize("pool", [None, {"replicas": 2}, {"limits": {"cpu": 4}}])
def test_nothing_waits_for_an_autoscaler_that_cannot_add_a_node(pod, pool):
    world = World()
    world.add_node("a-0", "a", cpu=4)
    world.add_node("b-0", "b", cpu=4)
    if pool:
        add_pool(world, used={"cpu": "8"}, **pool)
    assert zones(burst(world, pod, 12)) == {"a": 4, "b": 4, None: 4}


def test_a_policys_domains_win_over_the_pools():
    world = autoscaled("a", 12, zones="abd")
    world.add_policy(domains=[{"name": zone} for zone in "abc"])
    assert zones(burst(world, UNDER_A_POLICY, 12)) == {"a": 4, "b": 4, "c": 4}


def test_a_ratio_and_the_zones_are_opened_together():
    world = autoscaled("", 12)
    weights = [{"name": "spot", "weight": 3}, {"name": "on-demand", "weight": 1}]
    world.add_policy(topologyKey=TIER, domains=weights)
    admitted = burst(world, HARD, 12)
    assert zones(admitted) == {"a": 4, "b": 4, "c": 4}
    assert Counter(pin_of(each, TIER) for each in admitted) == {"spot": 9, "on-demand": 3}


def test_a_zone_with_only_another_pools_nodes_is_opened_and_not_passed():
    world = autoscaled("ab", 12)
    world.add_node("c-0", "c", taints=[{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}])
    assert zones(burst(world, HARD, 12)) == {"a": 4, "b": 4, "c": 4}


def test_a_hard_hostname_constraint_does_not_keep_a_zone_from_growing():
    world, web = autoscaled("abc", 18), replica(spread=[by_zone(), by_hostname()], cpu=1)
    fill(world, 4, "a-0", "b-0", "c-0")
    assert zones(burst(world, web, 18)) == {"a": 6, "b": 6, "c": 6}


def test_a_pod_that_must_join_another_opens_no_zone():
    world = autoscaled("a", 6)
    world.see(bare("db", cpu=4), "a-0")
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    web = replica(spread=by_zone(hard=False), cpu=1, affinity=affinity)
    assert zones(burst(world, web, 6)) == {None: 6}


def test_pods_preempt_as_under_stock_and_only_the_rest_ask_for_nodes():
    world = autoscaled("abc", 12)
    fill(world, 3, "a-0", "b-0", "c-0")
    fill(world, 1, "a-0", "b-0", "c-0", priority=-10)
    admitted = burst(world, SOFT, 12)
    assert zones(admitted[:3]) == {None: 3}
    assert zones(admitted[3:]) == {"a": 3, "b": 3, "c": 3}


def test_pods_that_only_prefer_their_zone_use_up_the_room_too():
    world = autoscaled("abc", 24)
    for _ in range(4):
        world.see(bare("queued", cpu=1))
    admitted = burst(world, SOFT, 24)
    assert Counter(map(reason_of, admitted)) == {"DomainMayFill": 12, "NodeRequested": 12}
    assert zones(admitted) == {"a": 8, "b": 8, "c": 8}


def test_the_scheduler_checks_the_new_nodes_of_pods_that_cannot_be_moved():
    world = autoscaled("a", 0)
    world.set_replicas(12, "web", kind=Kind.STATEFUL_SETS)
    admitted = burst(world, replica(kind="StatefulSet", spread=by_zone(), cpu=1), 12)
    assert zones(admitted) == {"a": 4, "b": 4, "c": 4}
    constraints = (each["spec"]["topologySpreadConstraints"][0] for each in admitted)
    assert {each["nodeAffinityPolicy"] for each in constraints} == {"Ignore"}


def test_no_unchecked_pin_joins_siblings_that_the_scheduler_places():
    too_few_zones = burst(autoscaled("a", 9), replica(spread=by_zone(minDomains=3), cpu=1), 9)
    assert zones(too_few_zones) == {"a": 1, None: 8}

    world = autoscaled("a", 12)
    world.see(HARD, unschedulable=True)
    constraints = (each["spec"]["topologySpreadConstraints"][0] for each in burst(world, HARD, 11))
    assert {each.get("nodeAffinityPolicy") for each in constraints} == {"Ignore"}


def test_a_job_asks_for_no_node_since_it_could_not_be_rescued():
    world = autoscaled("ab", 0)
    fill(world, 4, "a-0", "b-0")
    assert zones(burst(world, replica(kind="Job", spread=by_zone(), cpu=1), 3)) == {None: 3}


def test_a_zone_that_could_be_opened_is_no_part_of_the_skew():
    world = autoscaled("ab", 4)
    world.place(SOFT, a=2, b=2)
    pod = next(iter(world.view.pods))
    assert balance_of(world.view, pod, rules_for(world.view, pod)[0]) == ({"a": 2, "b": 2}, 0)


def test_a_soft_rule_uses_nodes_that_lack_its_key_before_it_asks_for_more():
    web = replica(spread=by_zone(hard=False) | {"topologyKey": TIER}, cpu=1)
    reasons = map(reason_of, burst(autoscaled("a", 6), web, 6))
    assert [each == "NodeRequested" for each in reasons] == [False] * 4 + [True] * 2


def cut_short_by_a_quota(world):
    limit = {"hard": {"pods": "4"}}
    status = limit | {"used": {"pods": "0"}}
    metadata = {"name": "pods", "namespace": "default"}
    world.put(Kind.QUOTAS, {"metadata": metadata, "spec": limit, "status": status})


def lose_and_delete_a_zone(world):
    world.add_node("c-0", "c", ready=False)
    world.view.remove_node("c-0")


@pytest.mark.parametrize(
    "change",
    [
        cut_short_by_a_quota,
        lose_and_delete_a_zone,
        lambda world: world.set_replicas(12, in_order=True),
        lambda world: (world.set_replicas(4), world.see(bare("too-large", cpu=32))),
    ],
    ids=["quota", "outage", "one at a time", "another pod fits nowhere"],
)
def test_room_is_used_first_where_waiting_might_buy_nothing(change):
    world = autoscaled("a", 12)
    change(world)
    assert zones(burst(world, SOFT, 4)) == {"a": 4}


def test_a_scale_up_is_no_rollout():
    world = autoscaled("aa", 12)
    world.set_replicas(12, "web", kind=Kind.DEPLOYMENTS, is_rolling=True)
    assert zones(burst(world, SOFT, 12)) == {"a": 4, "b": 4, "c": 4}


@pytest.fixture
def outage():
    """Zone c is lost, and its four replicas have yet to be replaced."""
    world = World()
    for zone in "abc":
        world.add_node(f"{zone}-0", zone, cpu=6, taints=LOST * (zone == "c"))
    world.set_replicas(12)
    world.place(HARD, a=4, b=4)
    return world


@pytest.mark.parametrize("priority", [0, -10])
@pytest.mark.parametrize("has_a_pool", [False, True])
def test_a_lost_zones_replicas_go_to_the_others_though_those_are_full(outage, priority, has_a_pool):
    fill(outage, 2, "a-0", "b-0", priority=priority)
    if has_a_pool:
        add_pool(outage)
    assert zones(burst(outage, HARD, 4)) == {"a": 2, "b": 2}


def test_a_zonal_shift_counts_as_a_lost_zone(outage):
    outage.add_node("c-0", "c", cpu=6)
    add_pool(outage)
    outage.put(Kind.POOL_EVENTS, zonal_shift("c"))
    assert zones(burst(outage, HARD, 4)) == {"a": 2, "b": 2}
