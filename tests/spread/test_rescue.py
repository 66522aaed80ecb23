"""Which stranded pods are deleted, on virtual time."""

from collections import Counter

import pytest
from msgspec.structs import replace

from tests.spread.claims import DATA, IN_A, claim
from tests.support.builders import LOST, World, bare, pin_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.annotations import REASON
from webhook.api.selectors import ZONE
from webhook.sandbox.objects import spread_by
from webhook.spread.rescue import MAX_ROUNDS, RescueCause, assess


@pytest.fixture
def world():
    world = World(a=1, b=1)
    world.set_replicas(3)
    return world


def strand(world, pod, waited=60):
    record = world.see(world.admit(pod), unschedulable=True)
    world.now += waited
    return record


def cause(world, pod):
    rescue = assess(world.view, pod, world.settings)
    return rescue and rescue.cause


def delete(world, pod, rescue):
    rescue.remember(world.view, pod, world.settings)
    world.view.remove_pod("default", pod.name)


def test_a_soft_pin_whose_zone_filled_is_rescued_at_once_and_waits_for_no_autoscaler(world):
    pod = strand(world, replica(spread=by_zone(hard=False)), waited=1)
    world.fill("a-0")
    world.add_node(
        "a-1",
        "a",
        ready=False,
        taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}],
    )
    assert cause(world, pod) is None
    world.now += 1
    rescue = assess(world.view, pod, world.settings)
    assert (rescue.cause, rescue.could_use_a_node) == (RescueCause.FULL, False)


def test_a_pod_whose_turn_has_come_is_left_to_the_scheduler(world):
    web = replica(spread=by_zone(maxSkew=2))
    pod = strand(world, web, waited=5)
    world.place(web, a=1)
    assert cause(world, pod) is None


def test_a_pod_waits_for_a_full_zone_where_a_policy_asks_it_to(world):
    world.add_policy(fallbackAfter="2m")
    pod = strand(world, replica(spread=by_zone(hard=False)), waited=5)
    world.fill("a-0")
    assert cause(world, pod) is None


def test_a_pod_is_left_waiting_while_no_node_could_take_it(world):
    pod = strand(world, replica(spread=by_zone(hard=False)))
    world.fill("a-0", "b-0")
    assert cause(world, pod) is None


def test_a_pod_that_could_preempt_elsewhere_is_rescued(world):
    pod = strand(world, replica(spread=by_zone(hard=False), priority=10))
    world.fill("a-0", priority=10)
    world.fill("b-0")
    assert cause(world, pod) is RescueCause.FULL


def test_a_hard_pin_waits_for_a_full_zone_but_not_for_a_failed_one(world):
    web = replica(spread=by_zone())
    world.place(web, b=1)
    pod = strand(world, web)
    world.fill("a-0")
    assert cause(world, pod) is None
    world.add_node("a-0", "a", ready=False)
    assert cause(world, pod) is RescueCause.UNAVAILABLE


@pytest.mark.parametrize(
    ("reason", "is_down", "expected"),
    [
        ("WatchBehind", True, RescueCause.MISSED),
        ("NoRoom", True, RescueCause.MISSED),
        ("WatchBehind", False, None),  # The scheduler is about to place it.
        ("Audited", True, None),
        (None, True, None),  # Ballast never saw it.
    ],
)
def test_a_pod_that_missed_its_pin_is_rescued_if_only_a_pin_lets_it_run(
    world, reason, is_down, expected
):
    web = replica(spread=by_zone())
    world.place(web, b=2)
    world.add_node("a-0", "a", taints=LOST * is_down)
    pod = world.see(web, unschedulable=True, annotations={REASON: reason} if reason else {})
    world.now += 60
    assert cause(world, pod) is expected


def test_replacements_that_keep_missing_their_pin_are_left_alone(world):
    web, causes = replica(spread=by_zone()), []
    world.place(web, b=2)
    world.add_node("a-0", "a", taints=LOST)
    for _ in range(MAX_ROUNDS):
        pod = world.see(web, unschedulable=True, annotations={REASON: "WatchBehind"})
        world.now += 60
        causes.append(cause(world, pod))
        if causes[-1]:
            delete(world, pod, assess(world.view, pod, world.settings))
    assert causes == [RescueCause.MISSED, RescueCause.MISSED, None]


def test_a_full_zone_is_given_up_after_fallback_and_used_again_once_it_has_room(world):
    web = replica(spread=by_zone())
    world.add_policy(fallbackAfter="2m")
    world.place(web, b=1)
    world.fill("a-0")
    pod = strand(world, web, waited=119)
    assert cause(world, pod) is None
    world.now += 2
    rescue = assess(world.view, pod, world.settings)
    assert rescue.cause is RescueCause.FALLBACK

    delete(world, pod, rescue)
    assert world.burst(web, 2) == {"b": 2}
    world.add_node("a-1", "a")
    assert world.burst(web, 3) == {"a": 3}


def test_with_every_zone_full_one_that_an_autoscaler_cannot_grow_is_given_up():
    world, web = World(a=1, b=1, c=1), replica(spread=by_zone())
    world.add_policy(fallbackAfter="10s")
    world.set_replicas(6)
    world.place(web, a=2, b=2, c=1)
    world.fill("a-0", "b-0", "c-0")
    pod = strand(world, web)
    assert (pod.pin, cause(world, pod)) == (((ZONE, "c"),), RescueCause.FALLBACK)


def test_with_every_declared_zone_full_the_pod_keeps_a_pin_until_one_has_room(world):
    world.add_policy(fallbackAfter="1s", domains=[{"name": name} for name in "abcd"])
    world.fill("a-0", "b-0")
    web, asked = replica(spread=by_zone()), []
    while rescue := assess(world.view, pod := strand(world, web), world.settings):
        asked.append(pod.pin)
        delete(world, pod, rescue)
    assert len({*asked, pod.pin}) == len(asked) + 1 == 4
    world.add_node("new", dict(asked[0]).popitem()[1])
    assert cause(world, pod) is RescueCause.FALLBACK


@pytest.mark.parametrize(
    "pod",
    [
        bare(spread=by_zone()),
        replica(kind="Job", spread=by_zone()),
        replica(revision="orphaned", spread=by_zone()),
        replica(spread=by_zone(), labels={"velero.io/restore-name": "nightly"}),
    ],
)
def test_a_pod_that_costs_something_to_delete_is_never_rescued(world, pod):
    world.add_policy(domains=[{"name": "a"}, {"name": "b"}])
    record = strand(world, pod)
    world.add_node("a-0", "a", cordoned=True)
    assert record.pin
    assert cause(world, record) is None


def test_bound_and_nominated_pods_are_never_rescued(world):
    pod = strand(world, replica(spread=by_zone()))
    bound = world.see(world.admit(replica(spread=by_zone())), "b-0")
    world.add_node("a-0", "a", cordoned=True)
    nominated = replace(pod, wait=pod.wait._replace(nominated="b-0"))
    assert [cause(world, each) for each in (pod, bound, nominated)] == [
        RescueCause.UNAVAILABLE,
        None,
        None,
    ]


def test_rescue_cannot_loop_even_if_every_replacement_is_stranded(world):
    web, deleted = replica(spread=by_zone(hard=False)), 0
    while (pod := strand(world, web)).pin:
        zone = dict(pod.pin).popitem()[1]
        for name in "ab":  # Whichever zone was chosen fails, and the other recovers.
            world.add_node(f"{name}-0", name, cordoned=name == zone)
        delete(world, pod, assess(world.view, pod, world.settings))
        deleted += 1
        assert deleted <= MAX_ROUNDS
    assert (deleted, pod.wait.reason, cause(world, pod)) == (MAX_ROUNDS, "RescuedTooOften", None)


def test_after_an_unexplained_refusal_the_replacement_gets_no_pin(world):
    web = replica(spread=by_zone())
    pod = strand(world, web)
    rescue = assess(world.view, pod, world.settings)
    assert rescue.cause is RescueCause.UNEXPLAINED
    rescue.remember(world.view, pod, world.settings)
    replacement = world.admit(web)
    assert (pin_of(replacement), reason_of(replacement)) == (None, "RescuedTooOften")


def deletions(world, template):
    """How many generations are rescued if the scheduler refuses each, up to 20."""
    for count in range(20):
        pod = world.see(template(), unschedulable=True)
        world.now += 60
        if not (rescue := assess(world.view, pod, world.settings)):
            return count
        delete(world, pod, rescue)
    return 20


def test_rescue_ends_although_the_template_brings_a_pin_that_is_never_undone(world):
    copied = world.admit(replica(spread=by_zone()), dry_run=True)
    world.add_node("a-0", "a", cordoned=True)
    assert deletions(world, lambda: copied) == MAX_ROUNDS + 1


def test_rescue_ends_although_every_replacement_is_pinned_to_its_volume(world):
    for rack in "xy":
        world.add_node(f"a-{rack}", "a", labels={"rack": rack})
    claim(world, IN_A)
    db = replica(spread=[by_zone(), spread_by("rack")], volumes=DATA)
    assert deletions(world, lambda: world.admit(db)) == 1


@pytest.mark.parametrize("fault", [{"cpu": 0}, {"cordoned": True}])
def test_a_pod_is_not_deleted_for_a_pin_that_its_volume_implies(world, fault):
    claim(world, IN_A)
    pod = strand(world, replica(spread=by_zone(hard=False), volumes=DATA))
    world.add_node("a-0", "a", **fault)
    assert pod.pin
    assert cause(world, pod) is None


def test_a_pod_is_not_deleted_while_its_volume_is_being_made(world):
    claim(world, storage_class={"volumeBindingMode": "WaitForFirstConsumer"})
    pod = strand(world, replica(spread=by_zone(), volumes=DATA))
    claims = world.view.storage.claims["default"]
    claims["data"] = claims["data"]._replace(provisioning=True)
    assert pod.pin
    assert cause(world, pod) is None


def test_a_pod_is_rescued_once_its_volume_turns_up_in_another_zone(world):
    claim(world, storage_class={"volumeBindingMode": "WaitForFirstConsumer"})
    world.place(replica(), a=1)
    pod = strand(world, replica(spread=by_zone(), volumes=DATA))
    claim(world, IN_A)
    assert (pod.pin, cause(world, pod)) == (((ZONE, "b"),), RescueCause.UNAVAILABLE)


@pytest.mark.parametrize("zones_too", [False, True])
def test_fallback_gives_up_spot_in_the_one_zone_that_has_none_left(zones_too):
    world = World()
    world.set_replicas(10)
    for zone in "ab":
        for kind in ("spot", "fixed"):
            world.add_node(f"{zone}-{kind}", zone, labels={"kind": kind})
    world.fill("b-spot")
    domains = [{"name": "spot", "weight": 7}, {"name": "fixed", "weight": 3}]
    world.add_policy("ratio", topologyKey="kind", domains=domains, fallbackAfter="30s")
    if zones_too:
        world.add_policy("zones", fallbackAfter="30s")

    web, running = replica(spread=by_zone()), Counter()
    while running.total() < 10:
        pod = world.admit(web)
        node = f"{pin_of(pod)}-{pin_of(pod, 'kind')}"
        if node == "b-spot":
            stranded = world.see(pod, unschedulable=True)
            world.now += 60
            assert cause(world, stranded) is RescueCause.FALLBACK
            delete(world, stranded, assess(world.view, stranded, world.settings))
        else:
            running[world.see(pod, node).node] += 1
    assert running["a-spot"] >= 5
    assert zones_too or running["b-fixed"] == 5
