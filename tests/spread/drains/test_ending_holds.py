"""How long a hold lasts, and how it ends."""

import pytest
from msgspec.structs import replace

from tests.spread.drains.worlds import SURGING, Draining
from tests.spread.rebalancing.worlds import READY
from tests.support.builders import replica
from tests.support.cluster import by_zone
from webhook.api.settings import Settings
from webhook.cluster.evictions import MoveStage
from webhook.cluster.kinds import Kind
from webhook.spread.drains import holding, progress
from webhook.spread.drains.following import DrainFollower
from webhook.spread.drains.verdicts import EvictionReason as Why
from webhook.spread.rebalancing.progress import UndoCause


@pytest.fixture
def world():
    return Draining()


class Heard(list):
    def say(self, namespace, about, reason, message, warning=False):
        self.append(reason)


def follow(world):
    """One look by the leader's loop. Returns the reasons of its Events."""
    DrainFollower(world.live, world.settings, heard := Heard()).step()
    return heard


def why_undo(world, released, settings=SURGING):
    follow(world)
    return progress.why_undo(world.view, released, released.move, released.move.drain, settings)


def test_with_no_room_it_is_held_only_if_a_node_is_coming_and_its_own_is_being_drained(world):
    (pod,) = world.run(cpu=9)
    world.fill("a-1")
    assert world.ask(pod) is Why.NO_ROOM
    assert follow(world) == ["EvictionNotHeld"]

    new = world.view.nodes.get("a-1")._replace(name="new", ready=False, starting_since=world.now)
    world.view.add_node(new._replace(cordoned=True))
    world.add_node("a-0", "a")
    assert world.ask(pod) is Why.NO_ROOM
    world.add_node("a-0", "a", cordoned=True)
    assert world.ask(pod) is Why.TOO_FEW


def add_new_revision(world):
    parent = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web"}
    own = {"name": "web-new", "uid": "web-new", "namespace": "default"}
    world.put(
        Kind.REPLICA_SETS, {"metadata": own | {"ownerReferences": [parent | {"controller": True}]}}
    )
    world.see(replica(revision="new") | {"status": READY}, "a-1")


def test_a_ready_pod_of_another_revision_counts(world):
    (old,) = world.run(spec={"paused": True})
    add_new_revision(world)
    assert world.ask(old) is Why.SPARE


def test_a_rollout_that_ends_in_mid_move_has_replaced_the_pod(world):
    (old,) = world.run()
    world.release(old)
    follow(world)
    add_new_revision(world)
    world.set_replicas(0)
    assert world.ask(old) is Why.REPLACED
    world.view.remove_pod(old.namespace, old.name)
    assert follow(world) == ["Moved"]


def test_it_is_held_until_the_replacement_is_ready(world):
    (pod,) = world.run()
    assert world.ask(pod) is Why.TOO_FEW
    world.release(pod)
    new = world.see(replica(), "a-1")
    assert (follow(world), world.ask(pod)) == ([], Why.TOO_FEW)
    world.view.add_pod(replace(new, ready=True))
    assert world.ask(pod) is Why.REPLACED
    world.view.remove_pod(pod.namespace, pod.name)
    assert [follow(world), follow(world)] == [["Moved"], []]


@pytest.mark.parametrize("answer", [holding.answer, holding.answer_without_a_leader])
def test_the_deadline_outlasts_the_leader(world, answer):
    (pod,) = world.run()
    world.release(pod)
    world.see(replica(), "a-1")
    world.now += 89
    assert world.ask(pod, answer) is Why.TOO_FEW
    world.now += 1
    assert world.ask(pod, answer) is Why.DEADLINE


def test_an_edited_record_cannot_put_the_deadline_off(world):
    (pod,) = world.run()
    world.release(pod, held_until=int(world.now) + 10**6)
    assert world.ask(pod) is Why.TOO_FEW
    world.now += 90
    assert world.ask(pod) is Why.DEADLINE


def test_with_no_leader_no_move_begins(world):
    (pod,) = world.run()
    assert (world.ask(pod, holding.answer_without_a_leader), [*world.view.evictions]) == (
        Why.STALE,
        [],
    )


def test_a_replacement_that_finds_no_node_ends_the_hold(world):
    (pod,) = world.run()
    world.release(pod)
    world.see(replica(), unschedulable=True)
    assert world.ask(pod) is Why.TOO_FEW
    world.now += 6
    assert world.ask(pod) is Why.STUCK
    world.view.remove_pod(pod.namespace, pod.name)
    assert follow(world) == ["EvictedFirst"]


def test_a_move_goes_on_past_the_deadline_only_while_somebody_asks(world):
    (pod,) = world.run()
    released = world.release(pod)
    assert why_undo(world, released) is None
    world.now += 100
    assert (world.ask(pod), why_undo(world, released)) == (Why.DEADLINE, None)
    world.now += 61
    assert why_undo(world, released) is UndoCause.ABANDONED


def test_a_move_whose_replacement_is_refused_is_undone(world):
    released = world.release(*world.run())
    world.set_replicas(1, refused=True)
    assert (world.ask(released), why_undo(world, released)) == (Why.STUCK, UndoCause.REFUSED)


def test_a_hold_ends_with_its_move_however_soon_that_is_undone(world):
    (pod,) = world.run()
    assert world.ask(pod) is Why.TOO_FEW
    released = world.release(pod)
    replica_set = world.view.controllers.get("default", pod.identity.owner)
    refused = replica_set._replace(refused=True)
    world.view.set_controller(Kind.REPLICA_SETS, "default", pod.identity.owner.name, refused)
    move = released.move
    assert progress.why_undo(world.view, released, move, move.drain, SURGING) is None
    assert why_undo(world, released) is UndoCause.REFUSED
    world.view.add_pod(pod)
    follow(world)
    assert world.ask(pod) is Why.FAILED


def test_a_move_that_was_undone_does_not_end_a_second_time(world):
    (pod,) = world.run()
    world.release(pod)
    follow(world)
    world.view.add_pod(replace(pod, terminating=True))
    assert follow(world) == []


def test_a_move_is_undone_once_the_feature_is_off(world):
    released = world.release(*world.run())
    assert why_undo(world, released, Settings()) is UndoCause.SURGE_OFF


def test_a_replacement_that_missed_its_pin_and_broke_the_spread_is_undone(world):
    for zone in "bc":
        world.add_node(f"{zone}-0", zone)
    old, *_ = world.run("a-0 b-0 c-0", spread=by_zone())
    released = world.release(old, excess=0)
    assert why_undo(world, released) is None
    world.see(replica(spread=by_zone()), "b-0")
    assert why_undo(world, released) is UndoCause.BREAKS_SPREAD


def test_after_a_failed_move_it_is_held_again_only_where_a_budget_blocks_it_anyway(world):
    (pod,) = world.run()
    world.release(pod)
    follow(world)
    world.view.add_pod(pod)
    follow(world)
    assert [each.stage for each in world.view.evictions] == [MoveStage.FAILED]
    world.now += 120
    assert world.ask(pod) is Why.FAILED
    world.budget()
    assert world.ask(pod) is Why.TOO_FEW
