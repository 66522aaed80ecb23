"""Which annotation keeps an autoscaler from buying room for a held pod."""

import msgspec
import pytest

from tests.spread.drains.worlds import Draining
from webhook.api.annotations import DO_NOT_DISRUPT, SCALE_UP_DELAY, Annotation
from webhook.api.objects import Pod
from webhook.api.timestamps import format_timestamp
from webhook.cluster.node_pools import POOL_LABEL
from webhook.spread.drains import spare_nodes

KARPENTERS = {"labels": {POOL_LABEL: "default"}}


def tainted(key):
    return {"taints": [{"key": key, "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("node", "own", "added"),
    [
        ({}, {}, {}),
        (tainted("karpenter.sh/disrupted"), {}, {DO_NOT_DISRUPT: "90s"}),
        (KARPENTERS, {}, {DO_NOT_DISRUPT: "90s"}),
        (KARPENTERS, {DO_NOT_DISRUPT: "true"}, {}),
        (tainted("ToBeDeletedByClusterAutoscaler"), {}, {SCALE_UP_DELAY: "600s"}),
    ],
)
def test_the_annotation_suits_the_node_and_weakens_none_of_the_pods_own(node, own, added):
    world, born = Draining(), format_timestamp(1000)
    world.add_node("a-0", "a", **node)
    (seen,) = world.run(annotations=own)
    stored = {"metadata": {"creationTimestamp": born}, "status": {"startTime": born}}
    pod = msgspec.convert(stored, Pod)
    assert (
        spare_nodes.annotation_for(world.view, seen, pod, hold_ends=1090, move_ends=1600) == added
    )


@pytest.mark.parametrize("has_budget", [False, True])
def test_karpenters_annotation_outlasts_the_hold_only_while_a_budget_blocks(has_budget):
    world = Draining()
    pod = world.release(*world.run(), replaced=Annotation(DO_NOT_DISRUPT))
    if has_budget:
        world.budget()
    assert spare_nodes.is_due_for_renewal(world.view, pod, pod.move.drain) == has_budget
