"""Which evictions are held."""

import contextlib
import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace
from werkzeug.exceptions import HTTPException

from tests.bench.fuzzing.mutations import damage_json
from tests.spread.drains.worlds import APART_BY_ZONE, SPOT, Draining, review_of
from tests.spread.rebalancing.worlds import READY
from tests.support.builders import pin_of, replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.annotations import IGNORE, SURGE_EVICTIONS, SURVIVE
from webhook.api.errors import InvalidInput
from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import Kind
from webhook.server.evictions import EVICTIONS
from webhook.spread.drains.verdicts import EvictionReason as Why

OFF = {SURGE_EVICTIONS: "false"}


@pytest.fixture
def world():
    return Draining()


@pytest.mark.parametrize(
    ("details", "reason"),
    [
        ({}, Why.TOO_FEW),
        ({"annotations": {SURVIVE: "Recovers"}}, Why.TOO_FEW),
        ({"annotations": {SURVIVE: "nonsense"}}, Why.TOO_FEW),
        ({"annotations": {SURVIVE: "5"}}, Why.TOO_FEW),
        ({"annotations": {SURVIVE: "Ignore"}}, Why.SPARE),
        ({"priority": -10}, Why.SPARE),
        ({"annotations": OFF}, Why.OPTED_OUT),
        ({"labels": OFF}, Why.OPTED_OUT),
        ({"metadata": {"annotations": OFF}}, Why.OPTED_OUT),
        ({"labels": {IGNORE: "true"}}, Why.OPTED_OUT),
        ({"kind": "StatefulSet"}, Why.NO_SURGE),
        ({"kind": "Job"}, Why.NO_SURGE),
        ({"spec": {"strategy": {"type": "Recreate"}}}, Why.NO_SURGE),
        ({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}, Why.NO_SURGE),
        ({"spec": {"template": {"spec": {"nodeName": "a-0"}}}}, Why.NO_SURGE),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "v"}}]}, Why.NO_SURGE),
        ({"nodeSelector": {"kubernetes.io/hostname": "a-0"}}, Why.NO_ROOM),
        ({"affinity": APART_BY_ZONE}, Why.NO_ROOM),
        ({"tolerations": [{"operator": "Exists"}]}, Why.MISPLACED),
    ],
)
def test_a_single_replica(world, details, reason):
    (pod,) = world.run(**details)
    assert world.ask(pod) is reason
    assert any(each.is_moving for each in world.view.evictions) == reason.holds


def test_a_namespace_can_opt_out(world):
    (pod,) = world.run()
    world.put(Kind.NAMESPACES, {"metadata": {"name": "default", "labels": OFF}})
    assert world.ask(pod) is Why.OPTED_OUT


def test_a_pod_that_does_not_serve_goes_at_once(world):
    (unready,), (lost,) = world.run(app="unready"), world.run("a-1", "lost")
    world.view.add_pod(replace(unready, ready=False))
    world.add_node("a-1", "a", ready=False)
    assert [world.ask(unready), world.ask(lost)] == [Why.NOT_SERVING] * 2


def test_pods_that_can_keep_their_node_are_not_held_for_the_same_free_room(world):
    """As when a descheduler evicts them. The second replacement would ask for a new node."""
    world.add_node("a-0", "a")
    world.fill("a-1")
    (first,), (second,), (small,) = (
        world.run(app=app, cpu=cpu) for app, cpu in (("first", 5), ("second", 5), ("small", "100m"))
    )
    assert [world.ask(first), world.ask(second)] == [Why.TOO_FEW, Why.NO_ROOM]
    world.release(first)
    world.see(replica("first", cpu=5), "a-0")
    assert world.ask(small) is Why.TOO_FEW


def test_a_full_quota_lets_it_through(world):
    (pod,) = world.run()
    world.quota(hard=1, used=1)
    assert world.ask(pod) is Why.QUOTA


def test_holds_share_the_spare_quota_and_take_none_that_an_evicted_pod_has_freed(world):
    (first,), (second,), (third,) = (world.run(app=app) for app in ("first", "second", "third"))
    world.quota(hard=4, used=3)
    assert [world.ask(first), world.ask(second)] == [Why.TOO_FEW, Why.QUOTA]
    world.release(first)
    world.see(replica("first"), "a-1")
    world.view.remove_pod(second.namespace, second.name)
    assert world.ask(third) is Why.QUOTA
    world.view.remove_pod(first.namespace, first.name)
    assert world.ask(third) is Why.TOO_FEW


def test_the_old_pod_may_not_make_the_scheduler_accept_a_wrong_node(world):
    """Beside the old pod the other node looks even. Without it, that node has two of two."""
    old, _ = world.run("a-0 a-1", spread=by_hostname(), annotations={SURVIVE: "2"})
    assert world.ask(old) is Why.MISPLACED


@pytest.mark.parametrize("seed", range(20))
def test_evictions_in_any_order_leave_what_the_workload_needs_and_hold_no_more(seed):
    chance, world = random.Random(seed), Draining()
    drained, elsewhere = chance.randint(1, 8), chance.randint(0, 3)
    needed = chance.randint(1, drained + elsewhere)
    pods = world.run("a-0 " * drained + "a-1 " * elsewhere, annotations={SURVIVE: str(needed)})
    answers = [world.ask(pod) for pod in chance.sample(pods[:drained], drained)]
    assert sum(each.holds for each in answers) == max(0, needed - elsewhere)

    moving = [each for each in world.view.evictions if each.is_moving]
    held = [world.release(each.pod, must_serve=each.must_serve) for each in moving]
    for ready in range(elsewhere + 1, needed + 1):
        world.see(replica(annotations={SURVIVE: str(needed)}) | {"status": READY}, "a-1")
        held = [pod for pod in held if world.ask(pod).holds]
        assert ready + len(held) == needed


def test_a_workload_that_is_short_already_waits_for_one_replacement_and_no_more(world):
    pod, *failing = world.run("a-0 a-1 a-1", annotations={SURVIVE: "100%"})
    for each in failing:
        world.view.add_pod(replace(each, ready=False))
    assert world.ask(pod) is Why.TOO_FEW
    (request,) = world.view.evictions
    world.release(pod, must_serve=request.must_serve)
    assert world.ask(pod) is Why.TOO_FEW
    world.see(replica() | {"status": READY}, "a-1")
    assert world.ask(pod) is Why.REPLACED


def test_an_eviction_that_did_not_happen_stops_counting(world):
    first, second = world.run("a-0 a-0")
    assert world.ask(first) is Why.SPARE
    world.now += 20
    assert world.ask(second) is Why.SPARE


@pytest.mark.parametrize(
    ("labels", "grace", "asked_grace", "has_budget", "longest"),
    [
        ({}, 600, None, False, 90),
        (SPOT, 30, None, False, 80),
        (SPOT, 5, None, False, 90),
        (SPOT, 100, None, False, 10),
        (SPOT, 100, 60, False, 50),
        (SPOT, 120, None, False, 0),
        (SPOT, 120, None, True, 90),
        (SPOT | {"kubernetes.azure.com/scalesetpriority": "spot"}, 30, None, False, 0),
    ],
)
def test_a_hold_leaves_a_pod_on_a_spot_node_its_grace_period(
    world, labels, grace, asked_grace, has_budget, longest
):
    world.add_node("a-0", "a", cordoned=True, labels=labels)
    (pod,) = world.run(terminationGracePeriodSeconds=grace)
    if has_budget:
        world.budget()
    asked = review_of(pod.name, deleteOptions={"gracePeriodSeconds": asked_grace})
    assert world.respond(asked)["allowed"] == (not longest)
    holds = [each.held_until - world.now for each in world.view.evictions if each.is_moving]
    assert sum(holds) == pytest.approx(longest)


def test_a_budget_has_no_more_pods_started_for_it_than_max_surge(world):
    pods = world.run("a-0 a-0 a-0 a-0", spec={"strategy": {"rollingUpdate": {"maxSurge": 2}}})
    world.budget(healthy=4, desired=4)
    assert [world.ask(pod) for pod in pods] == [Why.BUDGET] * 2 + [Why.LEFT_TO_BUDGET] * 2
    assert [world.ask(pod).holds for pod in pods] == [True, True, False, False]


@pytest.mark.parametrize(
    ("budgets", "reason"),
    [
        ([{"desired": 2}], Why.LEFT_TO_BUDGET),
        ([{}, {"name": "second"}], Why.LEFT_TO_BUDGET),
        ([{"selector": {"pod-template-hash": "abc"}}], Why.NO_SURGE),
    ],
)
def test_no_move_starts_that_a_budget_would_refuse_or_lose_sight_of(world, budgets, reason):
    (pod,) = world.run()
    for budget in budgets:
        world.budget(**budget)
    assert world.ask(pod) is reason


def test_only_an_evicted_pods_replacement_leaves_a_cordoned_zone():
    world = Draining()
    world.add_node("a-1", "b")
    old, _ = world.run("a-0 a-1", spread=by_zone())
    world.view.remove_pod(old.namespace, old.name)
    assert pin_of(world.admit(replica(spread=by_zone()), dry_run=True)) is None
    world.view.add_pod(old)
    assert world.ask(old) is Why.SPARE
    world.view.remove_pod(old.namespace, old.name)
    assert pin_of(world.admit(replica(spread=by_zone()))) == "b"


def test_a_hold_is_a_429(world):
    (pod,) = world.run()
    response = world.respond(review_of(pod.name))
    assert (response["allowed"], response["status"]["code"]) == (False, 429)
    assert response["status"]["message"].endswith("(web needs 1). 1m30s at most remain")


@pytest.mark.parametrize(
    ("eviction", "reason"),
    [
        ({"request": {"dryRun": True}}, Why.DRY_RUN),
        ({"deleteOptions": {"dryRun": ["All"]}}, Why.DRY_RUN),
        ({"deleteOptions": {"preconditions": {"resourceVersion": "1"}}}, Why.PRECONDITION),
        ({"deleteOptions": {"preconditions": {"uid": "a-namesake"}}}, Why.UNKNOWN_POD),
        ({"request": {"name": "unseen"}}, Why.UNKNOWN_POD),
        ({"request": {"object": None}}, Why.UNREADABLE),
        ({"request": {"object": [1]}}, Why.UNREADABLE),
        ({"request": {"operation": "DELETE"}}, Why.UNREADABLE),
        ({"deleteOptions": {"gracePeriodSeconds": "soon"}}, Why.UNREADABLE),
    ],
)
def test_these_pass_are_counted_and_move_nothing(world, eviction, reason):
    (pod,), counter = world.run(), EVICTIONS.labels("passed", reason)
    before = counter.collect()[0].samples[0].value
    assert world.respond(review_of(pod.name, **eviction))["allowed"]
    assert (counter.collect()[0].samples[0].value, [*world.view.evictions]) == (before + 1, [])


def test_a_damaged_eviction_is_answered_or_refused_as_no_review(world, seed):
    (pod,), chance = world.run(), random.Random(seed)
    options = {"gracePeriodSeconds": 30, "preconditions": {"uid": pod.uid}, "dryRun": []}
    sound, answers = json.loads(review_of(pod.name, deleteOptions=options)), Counter()
    for _ in range(500):
        with contextlib.suppress(InvalidInput, HTTPException):
            response = world.respond(json.dumps(damage_json(chance, sound)).encode())
            answers[response.get("status", {}).get("code")] += 1
    assert set(answers) == {None, 429}


@pytest.mark.parametrize("settings", [Settings(), Settings(Mode.AUDIT, surge_evictions=True)])
def test_it_is_off_unless_asked_for_in_enforce_mode(settings):
    world = Draining(settings)
    assert world.respond(review_of(world.run()[0].name))["allowed"]


def test_with_a_stale_view_it_passes(world):
    (pod,) = world.run()
    world.stall(Kind.BUDGETS)
    assert world.ask(pod) is Why.STALE
