"""Pods between admission and the watch: called again, copied, refused, or placed by others."""

import json
from collections import Counter

import msgspec
import pytest

from tests.support.builders import World, bare, pin_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import ZONE
from webhook.api.settings import Mode, Settings
from webhook.cluster import reservations
from webhook.cluster.quota import ResourceQuota, quota_of

WEB = replica(spread=by_zone())


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


def held(world):
    return len(world.view.reservations)


def test_a_dry_run_is_patched_and_reserves_nothing(world):
    admitted = world.admit(WEB, dry_run=True)
    assert (pin_of(admitted), held(world)) == ("a", 0)
    assert world.admit(admitted, dry_run=True) == admitted


def test_a_second_call_on_an_unchanged_pod_changes_and_reserves_nothing(world):
    admitted = world.admit(WEB)
    assert (world.admit(admitted), held(world)) == (admitted, 1)


def test_the_watch_ends_a_reservation_and_so_does_time(world):
    world.see(world.admit(WEB))
    assert held(world) == 0
    world.admit(WEB)
    world.now += reservations.LIFETIME + 1
    world.admit(replica("other"))
    assert held(world) == 0


@pytest.mark.parametrize(("sidecar", "zone"), [(1, "a"), (20, "b"), (40, None)])
def test_a_later_sidecar_keeps_moves_or_removes_the_pin(sidecar, zone):
    world = World(a=3)
    world.add_node("b-0", "b", cpu=32)
    admitted = world.admit(replica(spread=by_zone(minDomains=2)))
    assert pin_of(admitted) == "a"
    admitted["spec"]["containers"].append({"resources": {"requests": {"cpu": str(sidecar)}}})
    again = world.admit(admitted)
    assert (pin_of(again), held(world)) == (zone, 1 if zone else 0)
    assert ("nodeAffinityPolicy" in again["spec"]["topologySpreadConstraints"][0]) == bool(zone)


def test_a_node_name_from_a_later_webhook_removes_the_pin(world):
    admitted = world.admit(WEB)
    admitted["spec"]["nodeName"] = "b-0"
    assert (pin_of(world.admit(admitted)), held(world)) == (None, 0)


def test_a_fallback_policy_pins_even_during_a_takeover(world):
    world.add_policy(fallbackAfter="1m")
    world.view.take_over()
    assert world.burst(WEB, 3) == {"a": 1, "b": 1, "c": 1}


def test_what_a_pin_rewrites_is_recorded(world):
    world.add_policy(domains=[{"name": zone} for zone in "abc"])
    admitted = world.admit(replica(spread=by_zone(minDomains=3, nodeAffinityPolicy="Ignore")))
    (constraint,) = admitted["spec"]["topologySpreadConstraints"]
    assert (constraint.get("minDomains"), constraint["nodeAffinityPolicy"]) == (None, "Honor")
    (original,) = json.loads(admitted["metadata"]["annotations"]["kubeballast.io/pin"])[
        "constraints"
    ]
    assert (original["minDomains"], original["nodeAffinityPolicy"]) == (3, "Ignore")


def test_copies_of_a_pinned_pod_are_decided_afresh(world):
    original = world.admit(replica(spread=by_zone(minDomains=3)))
    world.see(original, "a-0")
    assert world.burst(original, 5) == {"a": 1, "b": 2, "c": 2}


def test_a_copied_pin_is_undone_when_there_is_no_new_one(world):
    written = replica(spread=by_zone(minDomains=3, nodeAffinityPolicy="Ignore"))
    copy = World().admit(world.admit(written))
    assert copy["spec"] == written["spec"] | {"nodeSelector": {}}
    assert copy["metadata"]["annotations"] == {"kubeballast.io/reason": "NoViableDomain"}


def test_retrying_one_name_holds_one_place(world):
    assert world.burst(bare(spread=by_zone()), 5) == {"a": 5}
    assert held(world) == 1


@pytest.mark.parametrize("refused_every", [2, 3, 4])
def test_a_controller_that_retries_refused_pods_ends_even(world, refused_every):
    world.set_replicas(12, refused=True)
    created, attempt = [], 0
    while len(created) < 12:
        admitted, attempt = world.admit(replica(spread=by_zone(hard=False))), attempt + 1
        if attempt % refused_every:
            created.append(world.see(admitted))
    assert Counter(dict(pod.pin)[ZONE] for pod in created) == {"a": 4, "b": 4, "c": 4}


def test_while_pods_are_refused_a_hard_constraint_is_left_to_the_scheduler(world):
    world.set_replicas(12, refused=True)
    assert reason_of(world.admit(WEB)) == "CreationsFailing"


def test_a_lagging_replica_count_alone_drops_no_reservation(world):
    world.set_replicas(3)
    assert world.burst(WEB, 5) == {"a": 1, "b": 1, "c": 1, None: 2}
    assert held(world) == 5


@pytest.mark.parametrize(
    ("spec", "hard", "used", "reason"),
    [
        ({}, {"pods": 4}, {"pods": 4}, "QuotaShort"),
        ({}, {"pods": 4}, {"pods": 2}, "QuotaShort"),
        ({}, {"pods": 4}, {"pods": 1}, "LeastLoaded"),
        ({}, {"requests.cpu": "250m"}, {}, "QuotaShort"),
        ({}, {"services": 0}, {}, "LeastLoaded"),
        ({"scopes": ["BestEffort"]}, {"pods": 0}, {}, "LeastLoaded"),
        ({"scopes": ["NotTerminating"]}, {"count/pods": 0}, {}, "QuotaShort"),
    ],
)
def test_a_quota_that_will_refuse_some_replicas_is_foreseen(world, spec, hard, used, reason):
    quota = msgspec.convert({"spec": spec, "status": {"hard": hard, "used": used}}, ResourceQuota)
    world.view.quotas["default"] = {"quota": quota_of(quota)}
    world.set_replicas(3)
    assert reason_of(world.admit(WEB)) == reason


def test_reservations_are_bounded(world, monkeypatch):
    monkeypatch.setattr(reservations, "LIMIT", 6)
    assert world.burst(WEB, 9) == {"a": 2, "b": 2, "c": 2, None: 3}


def test_a_pod_whose_place_cannot_be_reserved_gets_no_pin(world, monkeypatch, caplog):
    monkeypatch.setattr(world.view.reservations, "add", lambda *_, **__: 1 / 0)
    assert world.burst(WEB, 9) == {None: 9}
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 9


def test_with_ballast_off_no_pod_is_decoded(caplog):
    nonsense = replica() | {"spec": "nonsense"}
    assert World(Settings(mode=Mode.OFF)).admit(nonsense) == nonsense
    assert not caplog.records
    assert World().admit(nonsense) == nonsense
    assert caplog.records
