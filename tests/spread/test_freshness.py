"""A pin needs a view that is current for its workload, and no more of the view than it reads."""

import pytest

from tests.spread.claims import DATA, IN_A, claim
from tests.support.builders import World, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.cluster.kinds import Kind
from webhook.cluster.reservations import LIFETIME

ALWAYS_READ = {
    Kind.NODES,
    Kind.PODS,
    Kind.NAMESPACES,
    Kind.SPREAD_POLICIES,
    Kind.CAPACITY_POLICIES,
    Kind.REPLICA_SETS,
}


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


@pytest.mark.parametrize(
    ("volume", "also_read"),
    [
        (None, set()),
        ({"volume": IN_A}, {Kind.CLAIMS, Kind.VOLUMES}),
        (
            {"storage_class": {"volumeBindingMode": "WaitForFirstConsumer"}},
            {Kind.CLAIMS, Kind.VOLUMES, Kind.STORAGE_CLASSES},
        ),
    ],
)
def test_only_a_watch_that_the_decision_reads_stops_it(world, volume, also_read):
    claim(world, **volume or {})
    pod, stopped_by = replica(spread=by_zone(), volumes=DATA if volume else []), set()
    for kind in Kind:
        world.stall(kind)
        if not pin_of(world.admit(pod, dry_run=True)):
            stopped_by.add(kind)
    assert stopped_by == ALWAYS_READ | also_read


@pytest.mark.parametrize(
    ("kind", "watch", "name", "domain_of"),
    [
        ("ReplicaSet", Kind.REPLICA_SETS, "web-abc", pin_of),
        ("Job", Kind.JOBS, "web", preference_of),
    ],
)
def test_a_replacement_that_comes_before_its_deletion_is_not_steered(
    world, kind, watch, name, domain_of
):
    web = replica(kind=kind, spread=by_zone())
    world.set_replicas(3, name, kind=watch)
    world.place(web, a=1, b=1)
    evicted = world.see(web, "c-0")
    assert reason_of(world.admit(web)) == "WatchBehind"

    world.view.reservations.expire(world.now + 60)
    world.view.see_deletion("default", evicted.name)
    assert domain_of(world.admit(web)) == "c"


def test_a_pod_whose_answer_was_lost_counts_twice_until_its_reservation_ends(world):
    web = replica(spread=by_zone())
    world.set_replicas(3)
    world.see(world.admit(web), "a-0")
    world.admit(web)  # The API server never gets this pin, and stores the pod without one.
    world.see(web, "c-0")
    assert reason_of(world.admit(web)) == "WatchBehind"

    world.now += LIFETIME + 1
    assert pin_of(world.admit(web)) == "b"


def test_a_replica_set_that_is_not_on_the_watch_yet_is_held_to_its_deployments_size(world):
    world.set_replicas(3, "web", kind=Kind.DEPLOYMENTS)
    web = replica(spread=by_zone())
    assert world.burst(web, 3) == {"a": 1, "b": 1, "c": 1}
    assert reason_of(world.admit(web)) == "WatchBehind"


def test_a_stateful_pod_that_comes_before_its_namesake_has_gone_gets_no_pin(world):
    db = replica("db", kind="StatefulSet", spread=by_zone())
    world.set_replicas(3, "db", kind=Kind.STATEFUL_SETS)
    for ordinal, zone in enumerate("abc"):
        world.see(db, f"{zone}-0", name=f"db-{ordinal}")
    db["metadata"]["name"] = "db-2"
    assert reason_of(world.admit(db)) == "WatchBehind"


@pytest.mark.parametrize(
    ("in_order", "pending", "reason"),
    [(True, 1, "WatchBehind"), (True, 4, "LeastLoaded"), (False, 1, "LeastLoaded")],
)
def test_a_pod_that_follows_a_pending_one_shows_that_a_zone_may_be_back(in_order, pending, reason):
    world, db = World(a=2), replica("db", kind="StatefulSet", spread=by_zone(hard=False))
    world.add_node("b-0", "b", ready=False, cordoned=True)
    world.set_replicas(5, "db", kind=Kind.STATEFUL_SETS, in_order=in_order)
    world.see(db, "a-0", name="db-0")
    world.see(db, "a-1", name="db-2")
    world.see(db, name=f"db-{pending}", unschedulable=True)
    world.now += 10
    db["metadata"]["name"] = "db-3"
    assert reason_of(world.admit(db)) == reason


def test_an_owner_that_tells_nothing_gets_only_a_pin_that_is_right_either_way(world):
    web = replica(kind="CloneSet", spread=by_zone(), labels={"kubeballast.io/allow-pin": "true"})
    assert pin_of(world.admit(web, dry_run=True))
    world.place(web, a=1, b=1, c=1)
    assert reason_of(world.admit(web)) == "SiblingsUnconfirmed"
