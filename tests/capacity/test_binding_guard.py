"""/validate-binding: who is refused, what is charged, and when a charge ends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.extender import Scheduling, binding_review, pod
from webhook.api.settings import Settings
from webhook.capacity.held import lifted
from webhook.cluster.bindings import CHARGE_LIFETIME, FILTER_LIFETIME
from webhook.server.extender import BINDINGS


def room_for_one(settings=None, **policy):
    world = Scheduling(settings)
    world.add_node("n", cpu=4)
    world.capacity_policy(headroom={"cpu": 2}, **policy)
    return world


def filtered(world, count):
    """Pods that have all passed the filter before any of them is bound."""
    pods = [pod(cpu=2) for _ in range(count)]
    for each in pods:
        world.see(each)
        assert world.passing(each) == ["n"]
    return pods


def test_of_many_concurrent_bindings_exactly_one_gets_the_room():
    world = room_for_one()
    with ThreadPoolExecutor(8) as pool:
        admitted = list(pool.map(lambda each: world.bind(each, "n"), filtered(world, 50)))
    assert (admitted.count(True), world.requested("n")) == (1, 2000)


def test_a_charge_gives_way_to_the_pod_and_is_never_counted_twice():
    world = room_for_one()
    (web,) = filtered(world, 1)
    assert world.bind(web, "n")
    assert world.bind(web, "n")
    assert world.requested("n") == 2000
    world.see(web, "n")
    assert world.bind(web, "n")
    assert (world.requested("n"), bool(world.view.bindings)) == (2000, False)


def test_a_dry_run_is_judged_and_charges_nothing():
    world = room_for_one()
    first, second = filtered(world, 2)
    assert world.bind(first, "n", dry_run=True)
    assert world.requested("n") == 0
    assert world.bind(second, "n")
    assert not world.bind(first, "n", dry_run=True)


@pytest.mark.parametrize(
    "sign",
    [
        lambda world, web: world.passing(web),
        lambda world, web: world.view.remove_pod("default", web["metadata"]["name"]),
        lambda world, web: world.view.bindings.expire(world.now + CHARGE_LIFETIME + 1),
        lambda world, web: world.view.take_over(),
    ],
    ids=["tried again", "deleted", "never seen bound", "new leader"],
)
def test_a_failed_binding_releases_its_charge(sign):
    world = room_for_one()
    (web,) = filtered(world, 1)
    world.bind(web, "n")
    sign(world, web)
    assert world.requested("n") == 0


def test_the_deletion_of_a_namesake_leaves_the_charge():
    world, web = room_for_one(), pod(cpu=2)
    world.see(web, uid="the-earlier-one")
    world.passing(web)
    world.bind(web, "n")
    world.view.remove_pod("default", web["metadata"]["name"])
    assert world.requested("n") == 2000


def test_a_pod_that_the_filter_never_saw_is_admitted_and_charged():
    world, stranger = room_for_one(), pod(cpu=3)
    world.see(stranger)
    assert world.bind(stranger, "n")
    assert (world.requested("n"), world.passing(pod())) == (3000, [])


def test_a_judgement_grows_old():
    world = room_for_one()
    (web,) = filtered(world, 1)
    world.see(pod(cpu=2), "n")
    assert not world.bind(web, "n")
    world.now += FILTER_LIFETIME + 1
    assert world.bind(web, "n")


@pytest.mark.parametrize(
    ("settings", "mode", "outcome"),
    [
        (None, "Score", "Scored"),
        (None, "Audit", "Audited"),
        (Settings(binding_guard=False), "Enforce", "Unguarded"),
    ],
)
def test_a_breach_that_is_let_through_is_counted(settings, mode, outcome):
    world, counter = room_for_one(settings, mode=mode), BINDINGS.labels(outcome)._value
    before = counter.get()
    assert [world.bind(each, "n") for each in filtered(world, 2)] == [True, True]
    assert counter.get() == before + 1


def test_whatever_is_in_doubt_is_admitted():
    world = room_for_one()
    first, second = filtered(world, 2)
    world.bind(first, "n")
    assert world.bind(pod(cpu=4), "n")
    assert world.bind(second, "a-node-not-seen-yet")
    odd = binding_review(second, "n")
    odd["request"]["object"] = {"target": 3}
    assert world.ask("validate_binding", odd)["response"]["allowed"]
    world.stall()
    assert world.bind(second, "n")


def test_a_refused_pod_is_worth_waking_only_once_a_node_that_it_was_offered_opens():
    world, large = room_for_one(), pod(cpu=3)
    world.add_node("not-offered", cpu=64)
    world.passing(large, ["n"])
    world.see(large, unschedulable=True)
    (refusal,) = world.view.bindings.refused.values()
    assert list(lifted(world.view, [refusal])) == []
    world.capacity_policy(headroom={"cpu": 1})
    assert list(lifted(world.view, [refusal])) == [refusal]
