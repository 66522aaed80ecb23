"""Which moves and drains the page lists."""

import json

import pytest

from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from webhook.api import annotations
from webhook.api.selectors import ZONE
from webhook.api.taint_keys import KARPENTER_DRAIN
from webhook.dashboard.in_progress import drains_in_progress, moves_in_progress
from webhook.reports.workloads import survey_workloads


def released(world, record, **metadata):
    labels = {"app": "web", annotations.RELEASED: "abc"}
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
    notes = {annotations.MOVE: json.dumps(record)}
    metadata |= {"uid": "old", "labels": labels, "annotations": notes, "ownerReferences": [owner]}
    world.see(replica(), "a-0", **metadata)


def test_a_move_has_its_destination_and_shows_a_deadline_that_has_passed():
    world = World(a=1)
    times = {"started": int(world.now) - 900, "deadline": int(world.now) - 300}
    released(world, {"podUid": "old", "to": [[ZONE, "c"]], **times})
    [move] = moves_in_progress(world.view)
    assert (move.name, move.is_for_drain, move.destination) == ("web", False, {ZONE: "c"})
    assert (move.seconds, move.seconds_left) == (900, -300)


@pytest.mark.parametrize(
    ("record", "metadata", "waiting_for"),
    [
        ("nonsense", {}, "Ballast to undo the move, whose record is damaged"),
        ({"podUid": "old"}, {"deletionTimestamp": "2027-01-01T00:00:00Z"}, "the old pod to stop"),
    ],
)
def test_a_move_that_waits_for_no_replacement_has_no_deadline(record, metadata, waiting_for):
    world = World(a=1)
    released(world, record, **metadata)
    [move] = moves_in_progress(world.view)
    assert (move.waiting_for, move.seconds_left) == (waiting_for, None)


def test_a_pod_that_is_being_moved_is_not_called_another_workloads():
    world = World(a=1, b=1)
    released(world, {"podUid": "old"})
    world.see(replica(spread=by_zone()), "b-0")
    [surveyed] = survey_workloads(world.view)
    assert [spread.others for spread in surveyed.workload.spreads] == [0]


def test_a_node_is_being_drained_only_while_it_has_a_pod_that_a_drain_removes():
    world = World(a=1)
    world.add_node("done", "a", cordoned=True)
    world.add_node("cordoned", "a", cordoned=True)
    world.add_node("removed", "a", taints=[{"key": KARPENTER_DRAIN, "effect": "NoSchedule"}])
    world.add_node("tainted", "a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    for node in ("done", "cordoned"):
        world.see(replica("agent", kind="DaemonSet"), node)
    for node in ("a-0", "cordoned", "removed", "tainted"):
        world.see(replica(), node)
    world.see(replica(), "removed", deletionTimestamp="2027-01-01T00:00:00Z")
    found = [(e.node, e.taint, e.pods, e.terminating) for e in drains_in_progress(world.view)]
    assert found == [("removed", KARPENTER_DRAIN, 2, 1), ("cordoned", None, 1, 0)]
