"""What a pod's owner means for its pin: its size, its revisions, and whether it accepts one."""

from collections import Counter

import pytest

from tests.spread.claims import claim
from tests.support.builders import World, bare, pin_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.annotations import ALLOW_PIN, AUDIT
from webhook.api.selectors import ZONE
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import Owner


@pytest.fixture
def world():
    return World(a=4, b=3, c=2)


def test_one_replica_gets_no_pin_and_pairs_go_round_by_room(world):
    world.add_policy()
    pins = Counter()
    for index in range(24):
        world.set_replicas(1, f"one{index}-abc")
        world.set_replicas(2, f"two{index}-abc")
        assert reason_of(world.admit(replica(f"one{index}"))) == "NothingToGain"
        pins.update(pair := world.burst(replica(f"two{index}"), 2))
        assert len(pair) == 2
    assert pins == pytest.approx({"a": 48 * 4 / 9, "b": 48 * 3 / 9, "c": 48 * 2 / 9}, abs=1.5)


def test_a_pod_outside_its_own_constraints_selector_gets_no_pin(world):
    others = by_zone(labelSelector={"matchLabels": {"app": "other"}})
    assert world.burst(replica(spread=others), 3) == {None: 3}


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "FoundationDBCluster"])
def test_an_operators_pods_are_pinned_only_if_it_opts_in(world, kind):
    is_pinned = bool(pin_of(world.admit(replica(kind=kind, spread=by_zone()), dry_run=True)))
    assert is_pinned == (kind != "FoundationDBCluster")
    assert pin_of(world.admit(replica(kind=kind, spread=by_zone(), labels={ALLOW_PIN: "true"})))


def test_an_owner_that_keeps_replacing_healthy_pinned_pods_gets_none_for_an_hour(world):
    web, replaced = replica(spread=by_zone()), 0
    world.set_replicas(3)
    while zone := pin_of(admitted := world.admit(web)):
        world.view.see_deletion("default", world.see(admitted, f"{zone}-0").name)
        assert (replaced := replaced + 1) <= 9
    assert replaced == 9
    world.now += 3600
    world.view.forget_old_history()
    assert pin_of(world.admit(web))


def test_pods_evicted_from_cordoned_nodes_are_not_held_against_their_owner(world):
    web = replica(spread=by_zone())
    world.set_replicas(3)
    for _ in range(20):
        zone = pin_of(admitted := world.admit(web))
        pod = world.see(admitted, f"{zone}-0")
        world.add_node(f"{zone}-0", zone, cordoned=True)
        world.view.see_deletion("default", pod.name)
        world.add_node(f"{zone}-0", zone)
    assert pin_of(world.admit(web))


@pytest.mark.parametrize("parent", ["Rollout", "SomethingNew", "Knative"])
def test_a_revision_is_found_from_its_owners(world, parent):
    def pod(revision):
        made = replica(revision=revision, spread=by_zone())
        made["metadata"]["labels"] = {"app": "web", "example.com/revision": revision}
        return made

    for revision in ("old", "new"):
        owner = Owner("example.com/v1", parent, "web", "web")
        if parent == "Knative":  # Each Revision has a Deployment of its own.
            above = Owner("serving.knative.dev/v1", "Revision", revision, revision)
            world.set_replicas(6, revision, kind=Kind.DEPLOYMENTS, parent=above)
            owner = Owner("apps/v1", "Deployment", revision, revision)
        world.set_replicas(6, f"web-{revision}", parent=owner)
    world.place(pod("old"), a=4)
    assert world.burst(pod("new"), 6) == {"a": 2, "b": 2, "c": 2}


def test_a_claim_that_will_be_used_again_holds_its_place(world):
    def member(ordinal):
        data = {"name": "data", "persistentVolumeClaim": {"claimName": f"data-db-{ordinal}"}}
        pod = replica("db", kind="StatefulSet", spread=by_zone(), volumes=[data])
        pod["metadata"]["name"] = f"db-{ordinal}"
        return pod

    world.set_replicas(8, "db", kind=Kind.STATEFUL_SETS)
    for ordinal, zone in enumerate("abcabc"):
        claim(world, {"metadata": {"labels": {ZONE: zone}}}, name=f"data-db-{ordinal}")
        leaving = {"deletionTimestamp": "now"} if zone == "a" else {}
        world.see(member(ordinal), f"{zone}-0", **leaving)
    zones = []
    for ordinal in (6, 7):
        waits = {"volumeBindingMode": "WaitForFirstConsumer"}
        claim(world, storage_class=waits, name=f"data-db-{ordinal}")
        zones.append(pin_of(admitted := world.admit(member(ordinal))))
        world.see(admitted, f"{zones[-1]}-0")
    assert None not in zones
    assert zones[0] != zones[1]


def test_audit_counts_its_own_would_be_pins_wherever_the_pods_land():
    world, said = World(Settings(mode=Mode.AUDIT), a=4, b=3, c=2), Counter()
    for _ in range(30):
        admitted = world.admit(replica(spread=by_zone(hard=False)))
        said[admitted["metadata"]["annotations"][AUDIT]] += 1
        world.see(admitted, "c-0")
    assert said == {f"{ZONE}={zone} (LeastLoaded)": 10 for zone in "abc"}


def test_pods_that_are_refused_for_ever_crowd_no_one_out():
    world = World(a=1, b=1, c=1)
    assert pin_of(world.admit(bare("doomed", spread=by_zone(), cpu=16)))
    world.now += 0.6
    assert world.burst(replica(spread=by_zone(hard=False)), 18) == {"a": 6, "b": 6, "c": 6}


@pytest.mark.parametrize(("pins_are_refused", "pinned"), [(True, 0), (False, 8)])
def test_pins_end_only_if_they_are_why_pods_are_refused(world, pins_are_refused, pinned):
    web, created = replica(spread=by_zone(hard=False)), []
    for second in range(30):
        world.now += 1
        admitted = world.admit(web)
        is_refused = pin_of(admitted) if pins_are_refused else second < 12
        if not is_refused and len(created) < 9:
            created.append(world.see(admitted, "a-0"))
    assert len(created) == 9
    assert pinned <= sum(bool(pod.pin) for pod in created) <= pinned * 9 / 8


@pytest.mark.parametrize("when", ["DoNotSchedule", "ScheduleAnyway"])
def test_a_clone_set_keeps_its_ratio_through_an_update_that_starts_new_pods_first(when):
    world = World(a=1, b=1)
    weights = [{"name": "a", "weight": 2}, {"name": "b", "weight": 8}]
    world.add_policy(domains=weights, whenUnsatisfiable=when)

    def start(revision):
        labels = {ALLOW_PIN: "true", "controller-revision-hash": revision}
        admitted = world.admit(replica(kind="CloneSet", labels=labels))
        return world.see(admitted, f"{pin_of(admitted)}-0")

    pods = [start("0") for _ in range(10)]
    for revision in "123":
        old, pods = sorted(pods, key=lambda pod: pod.node, reverse=revision != "2"), []
        while old:
            pods += [start(revision), start(revision)]
            for pod in (old.pop(), old.pop()):
                world.view.remove_pod("default", pod.name)
        assert Counter(pod.node for pod in pods) == {"a-0": 2, "b-0": 8}
