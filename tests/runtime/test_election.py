"""The election's rules, on a real Lease and a virtual clock."""

import random
from functools import partial
from types import SimpleNamespace

import pytest

from webhook.kube.lease import Lease
from webhook.kube.resources import LEASES
from webhook.runtime.leader import DURATION, GOOD_FOR, RENEW_EVERY, Election


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def stand(cluster, clock):
    lease = Lease(cluster.client, cluster.namespace, "election")
    return lambda name, **options: Election(lease, name, clock=lambda: clock.now, **options)


def step(*elections):
    for election in elections:
        election.step()


def test_the_first_leads_and_the_second_knows_where_it_is(stand):
    first, second = stand("10.0.0.1:8443"), stand("10.0.0.2:8443")
    step(first, second)
    assert (first.leading, first.leader) == (True, None)
    assert (second.leading, second.leader) == (False, "10.0.0.1:8443")


def test_a_newcomer_believes_in_a_leader_only_once_it_has_seen_a_renewal(stand, clock):
    first, second = stand("a"), stand("b")
    step(first, second, second)
    assert (first.decided, second.decided) == (True, False)
    clock.now = RENEW_EVERY
    step(first, second)
    assert second.decided


def test_a_leader_that_cannot_renew_stops_before_another_starts(stand, clock):
    takeovers = []
    first = stand("a", on_takeover=lambda _: takeovers.append("a"))
    second = stand("b", on_takeover=lambda _: takeovers.append(("b", second.leading)))
    step(first, second)

    clock.now = GOOD_FOR
    step(second)
    assert (first.leading, second.leading) == (False, False)

    clock.now = DURATION + 0.1
    step(second, first)
    assert (first.leading, second.leading, first.leader) == (False, True, "b")
    assert takeovers == [("b", False)]


def test_resigning_hands_over_with_no_wait(stand, cluster):
    first, second = stand("a"), stand("b")
    step(first, second)
    first.resign()
    step(first, second, first)
    assert (first.leading, second.leading, first.leader) == (False, True, "b")
    assert (
        cluster.client.get(LEASES, "election", cluster.namespace)["spec"]["leaseTransitions"] == 1
    )


def test_a_leaving_leader_decides_until_it_has_named_its_successor(stand):
    positions, decides_while_finishing = [], []

    def finish():
        decides_while_finishing.append(first.leading)
        return "" if len(decides_while_finishing) == 1 else "42"

    first = stand("a", finish=finish)
    second, third = stand("b", on_takeover=positions.append), stand("c")
    step(first, second, third)
    first.leave()
    step(first, second, third)
    assert (first.leading, second.succeeding, third.succeeding) == (True, True, False)

    step(first, second)  # Its last pods have not reached the watch, so it goes on leading.
    assert (first.leading, second.leading) == (True, False)

    step(first)
    assert (first.leading, first.leader) == (False, "b")
    step(second, third)
    assert (second.leading, second.succeeding, third.leader) == (True, False, "b")
    assert (positions, decides_while_finishing) == (["42"], [False, False])


@pytest.mark.parametrize("why", ["stale", "leaving too"])
def test_a_leaving_leader_with_no_fit_successor_goes_on_leading(stand, clock, why):
    first, second = stand("a", finish=lambda: "1"), stand("b", eligible=lambda: why != "stale")
    step(first, second)
    first.leave()
    if why == "leaving too":
        second.leave()
    for _ in range(10):
        clock.now += RENEW_EVERY / 2
        step(first, second)
        assert (first.leading, second.leading) == (True, False)


def test_deleting_the_lease_does_not_make_two_leaders(stand, cluster, clock):
    first, second = stand("a"), stand("b")
    step(first, second)
    cluster.client.delete(LEASES, "election", cluster.namespace)
    clock.now = RENEW_EVERY
    step(second, first, second)
    assert (first.leading, second.leading) == (True, False)


def test_a_leader_whose_cache_stays_stale_gives_way(stand, clock):
    cache = SimpleNamespace(fresh=True)
    first, second = stand("a", eligible=lambda: cache.fresh), stand("b")
    step(first, second)
    cache.fresh = False
    leaders = ""
    for _ in range(7):
        clock.now += RENEW_EVERY
        step(first, second)
        leaders += "a" * first.leading + "b" * second.leading
    assert leaders == "aaaabbb"


def test_no_order_of_steps_pauses_and_restarts_makes_two_leaders(stand, clock):
    rng = random.Random(6)
    stand = partial(stand, finish=lambda: "1")
    elections, led = [stand(name) for name in "abc"], set()
    for _ in range(400):
        clock.now += rng.choice([0, 0.5, 0.5, 2, 5])
        index = rng.randrange(3)
        if rng.random() < 0.1:
            if rng.random() < 0.5:
                elections[index].resign()
            elections[index] = stand("abc"[index])
        elif rng.random() < 0.05:
            elections[index].leave()
        elections[index].step()
        leaders = {election.identity for election in elections if election.leading}
        assert len(leaders) <= 1
        led |= leaders
    assert len(led) > 10
