"""A Job's pod or a bare pod waits for good if the scheduler refuses its pin."""

from collections import Counter

import pytest

from tests.support.builders import LOST, World, bare, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import ZONE

JOB = replica(kind="Job", spread=by_zone())
TIER = "tier"


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


def test_a_jobs_pods_only_prefer_their_zones(world):
    admitted = [world.admit(JOB) for _ in range(6)]
    assert Counter(map(pin_of, admitted)) == {None: 6}
    assert Counter(map(preference_of, admitted)) == {"a": 2, "b": 2, "c": 2}
    written = JOB["spec"]["topologySpreadConstraints"]
    assert all(pod["spec"]["topologySpreadConstraints"] == written for pod in admitted)


def test_under_fallback_after_a_job_is_pinned_only_to_pass_a_domain(world):
    world.add_policy(fallbackAfter="1m")
    assert pin_of(world.admit(JOB)) is None
    world.view.reservations.expire(world.now + 60)
    world.add_node("c-0", "c", taints=LOST)
    assert world.burst(JOB, 6) == {"a": 3, "b": 3}


def test_a_job_is_pinned_to_the_domains_that_a_policy_demands(world):
    world.add_policy(domains=[{"name": "a", "weight": 2}, {"name": "b"}])
    assert world.burst(JOB, 6) == {"a": 4, "b": 2}


@pytest.fixture
def tiered():
    """A policy demands a tier, so a Job is pinned, and the scheduler checks the pin's zone."""
    world = World()
    for zone in "abc":
        world.add_node(f"{zone}-0", zone, labels={TIER: "spot"})
    world.add_policy(
        topologyKey=TIER, domains=[{"name": "spot"}], whenUnsatisfiable="DoNotSchedule"
    )
    return world


@pytest.mark.parametrize(("has_ending_pods", "pin"), [(False, "c"), (True, None)])
def test_a_job_whose_pods_come_and_go_does_not_count_on_those_that_run(
    tiered, has_ending_pods, pin
):
    tiered.add_job(6, has_ending_pods=has_ending_pods)
    tiered.place(JOB, a=2, b=2, c=1)
    assert pin_of(tiered.admit(JOB)) == pin


def test_a_jobs_pod_with_no_pin_keeps_off_the_place_of_a_pinned_sibling(tiered):
    pinned = pin_of(tiered.admit(JOB))
    tiered.see(JOB)  # Ballast never saw this pod, so the next ones get no pin.
    later = [tiered.admit(JOB) for _ in range(2)]
    assert [pin_of(pod) for pod in later] == [None, None]
    assert {pinned, *map(preference_of, later)} == {"a", "b", "c"}


def test_the_scheduler_checks_a_bare_pods_pin(world):
    pod = bare(spread=by_zone(minDomains=3))
    (written,), admitted = pod["spec"]["topologySpreadConstraints"], world.admit(pod)
    assert pin_of(admitted)
    assert admitted["spec"]["topologySpreadConstraints"] == [
        written | {"nodeAffinityPolicy": "Ignore"}
    ]


def test_a_first_burst_of_bare_pods_is_pinned_before_the_watch_shows_any(world):
    pins = [pin_of(world.admit(bare(spread=by_zone()))) for _ in range(9)]
    assert sorted(pins) == list("aaabbbccc")


@pytest.mark.parametrize(
    ("prepare", "fields"),
    [
        (lambda world: world.fill("c-0"), {}),
        (lambda world: world.see(bare("batch", priority=-10), "c-0"), {}),
        (lambda world: world.add_node("c-0", "c", taints=LOST), {}),
        (lambda world: world.add_node("c-0", "c", cordoned=True), {}),
        (lambda world: None, {"minDomains": 4}),
    ],
    ids=["full", "has a victim", "lost", "cordoned", "missing"],
)
def test_a_bare_pod_gets_no_pin_if_a_sibling_for_another_zone_would_get_none(
    world, prepare, fields
):
    prepare(world)
    pins = [pin_of(world.admit(bare(spread=by_zone(**fields)))) for _ in range(6)]
    assert pins == [None] * 6


def test_a_bare_pod_does_not_count_on_siblings_that_were_refused(world):
    for node in ("a-0", "b-0"):
        world.see(bare(spread=by_zone()), node)
    refused = [pin_of(world.admit(bare(spread=by_zone()))) for _ in range(3)]
    assert refused == ["c", "c", None]


def test_a_bare_pod_does_not_count_on_made_up_pods(world):
    away = {"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["a"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [away]}}
    world.burst(replica(spread=by_zone(hard=False), affinity={"nodeAffinity": required}), 12)
    first, second = (world.admit(bare(spread=by_zone())) for _ in range(2))
    assert (pin_of(first), reason_of(second)) == ("a", "SiblingsUnconfirmed")


def test_a_bare_pod_does_not_count_on_the_pods_of_a_job(world):
    world.place(JOB, a=1, b=1, c=1)
    assert reason_of(world.admit(bare(spread=by_zone()))) == "SiblingsUnconfirmed"


@pytest.mark.parametrize("waited", [0, 3600])
def test_bare_pods_are_left_to_the_scheduler_until_it_has_placed_the_unpinned_ones(world, waited):
    first = bare(spread=by_zone())
    world.see(first)
    world.now += waited
    second = world.admit(bare(spread=by_zone()))
    world.see(first, "a-0")
    third = world.admit(bare(spread=by_zone()))  # The second has not even reached the watch.
    assert reason_of(second) == reason_of(third) == "UnpinnedPodsInFlight"
    world.see(second, "b-0")
    world.see(third, "a-0")
    assert pin_of(world.admit(bare(spread=by_zone()))) == "c"


@pytest.mark.parametrize(("cpu", "reason"), [(1, "UnpinnedPodsInFlight"), (17, "LeastLoaded")])
def test_a_pending_pod_with_no_pin_is_in_flight_again_once_it_has_a_node(world, cpu, reason):
    world.see(bare(spread=by_zone(), cpu=cpu), unschedulable=True)
    assert reason_of(world.admit(bare(spread=by_zone()))) == reason


@pytest.mark.parametrize(("cpu", "pin"), [(15, None), (17, "a")])
def test_a_refused_pod_that_has_a_node_again_may_take_the_room(cpu, pin):
    world = World(a=1)
    world.add_node("b-0", "b", cpu=4)
    world.see(bare("large", cpu=cpu), unschedulable=True)
    world.see(bare(spread=by_zone(), cpu=2), "b-0")
    assert pin_of(world.admit(bare(spread=by_zone(), cpu=2))) == pin
