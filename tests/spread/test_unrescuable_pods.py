"""The scheduler checks a Job's or a bare pod's pin too, so the pin must be one that it accepts."""

import random
from collections import Counter

import pytest

from tests.support.builders import LOST, World, bare, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import HOSTNAME, ZONE

JOB = replica(kind="Job", spread=by_zone())
TROUBLES = [{"taints": LOST}, {"cordoned": True}, {"ready": False}, {"cpu": 0}]
SIBLINGS = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}
ALONE = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [SIBLINGS]}}
NEEDS = [{}, {}, {"cpu": 7}, {"affinity": ALONE}]


@pytest.fixture
def world():
    world = World(a=1, b=1, c=1)
    world.add_job(6)
    return world


@pytest.mark.parametrize("pod", [JOB, bare(spread=by_zone(minDomains=3))])
def test_the_scheduler_checks_the_pin(world, pod):
    (written,), admitted = pod["spec"]["topologySpreadConstraints"], world.admit(pod)
    assert pin_of(admitted)
    assert admitted["spec"]["topologySpreadConstraints"] == [
        written | {"nodeAffinityPolicy": "Ignore"}
    ]


def test_a_first_burst_of_bare_pods_is_pinned_before_the_watch_shows_any(world):
    pins = [pin_of(world.admit(bare(spread=by_zone()))) for _ in range(9)]
    assert sorted(pins) == list("aaabbbccc")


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


@pytest.mark.parametrize(("has_ending_pods", "pin"), [(False, "c"), (True, None)])
def test_a_job_whose_pods_come_and_go_does_not_count_on_those_that_run(world, has_ending_pods, pin):
    world.add_job(6, has_ending_pods=has_ending_pods)
    world.place(JOB, a=2, b=2, c=1)
    assert pin_of(world.admit(JOB)) == pin


@pytest.mark.parametrize(("cpu", "pin"), [(15, None), (17, "a")])
def test_a_refused_pod_that_has_a_node_again_may_take_the_room(cpu, pin):
    world, job = World(a=1), replica(kind="Job", spread=by_zone(), cpu=2)
    world.add_node("b-0", "b", cpu=4)
    world.add_job(2)
    world.see(bare("large", cpu=cpu), unschedulable=True)
    world.see(job, "b-0")
    assert pin_of(world.admit(job)) == pin


def test_a_jobs_pod_with_no_pin_keeps_off_the_place_of_a_pinned_sibling(world):
    pinned = pin_of(world.admit(JOB))
    world.see(JOB)  # Ballast never saw this pod, so the next ones get no pin.
    later = [world.admit(JOB) for _ in range(2)]
    assert [pin_of(pod) for pod in later] == [None, None]
    assert {pinned, *map(preference_of, later)} == {"a", "b", "c"}


@pytest.mark.parametrize(
    "prepare",
    [
        lambda world: world.add_job(6, has_ending_pods=True),
        lambda world: world.see(bare("large", cpu="15500m"), "c-0"),
        lambda world: world.see(bare("batch", priority=-10), "c-0"),
    ],
    ids=["its pods come and go", "a zone may fill up", "a zone has a victim"],
)
def test_a_job_gets_no_pin_at_all_if_its_later_pods_might_get_none(world, prepare):
    prepare(world)
    admitted = [world.admit(JOB) for _ in range(6)]
    assert Counter(map(pin_of, admitted)) == {None: 6}
    assert {preference_of(pod) for pod in admitted[:3]} == {"a", "b", "c"}


def test_no_pod_of_a_burst_goes_unpinned_after_a_pinned_sibling():
    chance, pinned_bursts = random.Random(0), 0
    for _ in range(400):
        world, size = World(), chance.randint(2, 9)
        for zone in "abcd"[: chance.randint(2, 4)]:
            trouble = chance.choice([{}] * 8 + TROUBLES)
            for index in range(chance.randint(1, 4)):
                world.add_node(f"{zone}-{index}", zone, **trouble)
        if chance.random() < 0.1:
            world.see(bare("batch", priority=-10), "a-0")
        world.add_job(size)
        spread = by_zone(
            minDomains=chance.choice([1, 1, 3]), nodeTaintsPolicy=chance.choice(["Honor", "Ignore"])
        )
        job = replica(kind="Job", spread=spread, **chance.choice(NEEDS))
        waiting = [world.see(world.admit(job)) for _ in range(size)]
        is_pinned = [bool(pod.pin) for pod in waiting]
        assert is_pinned == sorted(is_pinned), [pod.wait.reason for pod in waiting]
        pinned_bursts += is_pinned[0]
    assert pinned_bursts > 40


def test_a_job_that_the_watch_has_yet_to_show_gets_no_pin():
    admitted = World(a=1, b=1, c=1).admit(JOB)
    assert (pin_of(admitted), reason_of(admitted)) == (None, "WatchBehind")


def test_a_job_does_not_count_on_the_pods_of_another_job(world):
    world.place(
        replica("other", kind="Job", spread=by_zone(), labels={"app": "web"}), a=1, b=1, c=1
    )
    assert reason_of(world.admit(JOB)) == "SiblingsUnconfirmed"
