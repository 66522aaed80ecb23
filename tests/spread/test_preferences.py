"""Where a pin could make a pod preempt or wait, the pod only prefers its domain."""

from collections import Counter

import pytest

from tests.support.builders import LOST, World, bare, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.annotations import DELETION_COST, PREFERENCE
from webhook.api.selectors import HOSTNAME
from webhook.cluster.kinds import Kind

SOFT = replica(spread=by_zone(hard=False), cpu=2)
TIER = "tier"


@pytest.fixture
def world():
    """Half of each zone runs batch work that any other pod may preempt."""
    world = World(a=1, b=1, c=1)
    for zone in "abc":
        world.see(bare("batch", cpu=8, priority=-10), f"{zone}-0")
    return world


def steering(world, pod, count):
    admitted = [world.admit(pod) for _ in range(count)]
    return Counter(map(pin_of, admitted)), Counter(map(preference_of, admitted))


def test_a_soft_burst_beside_batch_work_is_spread_by_preferences_alone(world):
    assert steering(world, SOFT, 6) == ({None: 6}, {"a": 2, "b": 2, "c": 2})


@pytest.mark.parametrize("victim", ["0", "10m", "4"])
def test_a_soft_rule_pins_no_pod_to_a_zone_that_has_a_victim_however_small(victim):
    world = World(a=20, b=20)
    world.see(bare("batch", cpu=victim, memory="0", priority=-10), "a-0")
    assert steering(world, SOFT, 4) == ({None: 2, "b": 2}, {"a": 2, None: 2})


@pytest.mark.parametrize(("replicas", "pinned"), [(2, 0), (3, 3), (6, 6), (7, 6), (8, 6)])
def test_a_hard_constraint_pins_the_pods_that_it_would_send_there_anyway(world, replicas, pinned):
    world.set_replicas(replicas)
    pins, preferences = steering(world, replica(spread=by_zone()), replicas)
    assert (pins[None], preferences[None]) == (replicas - pinned, pinned)


def test_the_hard_key_is_pinned_and_the_soft_one_preferred():
    world = World()
    for zone in "ab":
        for tier in ("spot", "on-demand"):
            world.add_node(f"{zone}-{tier}", zone, labels={TIER: tier})
            world.see(bare("batch", cpu=8, priority=-10), f"{zone}-{tier}")
    weights = [{"name": "spot", "weight": 3}, {"name": "on-demand", "weight": 1}]
    world.add_policy(topologyKey=TIER, domains=weights)
    world.set_replicas(8)
    admitted = [world.admit(replica(spread=by_zone())) for _ in range(8)]
    assert Counter(map(pin_of, admitted)) == {"a": 4, "b": 4}
    assert Counter(pin_of(pod, TIER) for pod in admitted) == {None: 8}
    assert Counter(preference_of(pod, TIER) for pod in admitted) == {"spot": 6, "on-demand": 2}


def test_a_soft_rule_pins_no_pod_to_a_zone_that_waiting_pods_could_fill():
    world = World(a=1, b=1)
    for _ in range(8):
        world.see(bare("queued"))
    admitted = world.admit(SOFT)
    assert (pin_of(admitted), reason_of(admitted)) == (None, "DomainMayFill")
    assert preference_of(admitted)


def test_a_pod_that_needs_every_node_to_fill_first_is_not_pinned():
    world = World(a=1, b=1)
    spread = [by_zone(hard=False), by_hostname()]
    pins, preferences = steering(world, replica(spread=spread), 4)
    assert pins == preferences == {"a": 1, "b": 1, None: 2}


@pytest.mark.parametrize("is_rolling", [False, True])
def test_a_rollout_does_not_count_on_old_pods_to_hold_up_a_nodes_minimum(is_rolling):
    world, spread = World(a=1, b=1), [by_zone(), by_hostname()]
    world.set_replicas(4, "web", kind=Kind.DEPLOYMENTS, is_rolling=is_rolling)
    world.place(replica(revision="old", spread=spread), a=1, b=1)
    assert (pin_of(world.admit(replica(spread=spread))) is None) == is_rolling


def test_pods_that_need_a_pin_to_pass_a_lost_zone_all_get_one():
    world = World(a=1, b=1)
    world.add_node("c-0", "c", taints=LOST)
    web = replica(spread=[by_zone(), by_hostname(nodeTaintsPolicy="Honor")])
    assert world.burst(web, 6) == {"a": 3, "b": 3}


SIBLINGS = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}
ALONE = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [SIBLINGS]}}


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("victims", ["a", "b", "c", "abc"])
def test_pods_that_need_a_node_each_are_even_if_some_have_only_a_preference(hard, victims):
    world = World(a=4, b=3, c=2)
    for zone in victims:
        world.see(bare("batch", priority=-10), f"{zone}-0")
    admitted = [world.admit(replica(spread=by_zone(hard=hard), affinity=ALONE)) for _ in range(6)]
    assert Counter(pin_of(pod) or preference_of(pod) for pod in admitted) == dict.fromkeys("abc", 2)


def test_no_pod_is_pinned_to_a_last_node_that_a_sibling_with_a_preference_could_take():
    world, web = World(a=9, b=1), replica(spread=by_zone(hard=False), affinity=ALONE)
    world.see(bare("batch", priority=-10), "a-0")
    first, second = world.admit(web), world.admit(web)
    assert (preference_of(first), preference_of(second), pin_of(second)) == ("a", "b", None)


def test_a_preference_has_a_deletion_cost(world):
    costs = [world.admit(SOFT)["metadata"]["annotations"][DELETION_COST] for _ in range(4)]
    assert costs == ["-1", "-1", "-1", "-2"]


def test_a_preference_is_counted_once_through_a_second_call_and_the_watch(world):
    admitted = world.admit(SOFT)
    assert (world.admit(admitted), len(world.view.reservations)) == (admitted, 1)
    stored = world.see(admitted)
    assert len(world.view.reservations) == 0
    assert stored.placement.preferences == ()
    assert preference_of(admitted) not in steering(world, SOFT, 2)[1]


def test_a_copy_that_has_opted_out_loses_its_preference(world):
    copy = world.admit(SOFT)
    copy["metadata"]["labels"]["kubeballast.io/ignore"] = "true"
    admitted = world.admit(copy)
    assert preference_of(admitted) is None
    assert PREFERENCE not in admitted["metadata"]["annotations"]


def test_a_constraint_that_counts_pods_of_lower_priority_gets_no_pin():
    world, shared = World(a=1, b=1), by_zone(labelSelector={"matchLabels": {"group": "web"}})
    world.set_replicas(4)
    world.place(replica("low", labels={"group": "web"}, spread=shared), a=1, b=1)
    high = replica(labels={"group": "web"}, spread=shared, priority=1000)
    assert steering(world, high, 4) == ({None: 4}, {"a": 2, "b": 2})


SPOT = {"weight": 1, "preference": {"matchExpressions": [{"key": "spot", "operator": "Exists"}]}}
PREFERS_SPOT = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [SPOT]}}


@pytest.mark.parametrize(
    ("pod", "reason"),
    [
        (bare(spread=by_zone(), cpu=2), "NotRescuable"),
        (replica(spread=by_zone(), affinity=PREFERS_SPOT), "WouldPreempt"),
    ],
)
def test_a_bare_pod_or_one_with_preferences_of_its_own_gets_none(world, pod, reason):
    admitted = world.admit(pod)
    assert (admitted["spec"], reason_of(admitted)) == (pod["spec"], reason)


def test_a_job_with_a_hostname_constraint_too_only_prefers_its_zone():
    world = World(a=1, b=1)
    world.add_job(2)
    job = replica(kind="Job", spread=[by_zone(), by_hostname()])
    assert steering(world, job, 2) == ({None: 2}, {"a": 1, "b": 1})


def test_a_preference_that_rests_on_a_late_watch_is_dropped(world):
    world.set_replicas(3)
    world.place(SOFT, a=1, b=1, c=1)
    admitted = world.admit(SOFT)
    assert (preference_of(admitted), reason_of(admitted)) == (None, "WatchBehind")


@pytest.mark.parametrize(("replicas", "pinned"), [(3, 0), (8, 6), (9, 6), (10, 9), (450, 447)])
def test_a_soft_burst_leaves_room_for_a_sibling_that_may_land_anywhere(replicas, pinned):
    world, web = World(a=9, b=9, c=9), replica(spread=by_zone(hard=False), cpu="10m")
    world.set_replicas(replicas)
    world.see(web)
    pins = world.burst(web, replicas - 1)
    assert [pins.get(zone, 0) for zone in "abc"] == [pinned // 3] * 3


def test_an_extra_pod_goes_where_it_has_a_node_to_itself():
    world = World(a=2, b=2)
    world.add_node("c-0", "c", cpu=200)
    assert world.burst(replica(spread=by_zone(hard=False)), 5) == {"a": 2, "b": 2, "c": 1}
