"""A move to a domain that has no room asks the autoscaler for a node."""

import pytest

from tests.spread.pools import autoscaled
from tests.spread.rebalancing.worlds import outcome, plans, run
from tests.support.builders import bare
from tests.support.cluster import by_hostname, by_zone
from webhook.api.selectors import ZONE
from webhook.cluster.stockouts import Shortage, Stockout
from webhook.spread.rebalancing.skips import SkipReason

SKEWED = "a-0 a-0 a-0 b-0 b-0 b-0"
EVEN = {"a": 2, "b": 2, "c": 2}


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("nodes", ["ab", "aaaab", "abc"])
def test_a_zone_that_is_empty_or_full_is_grown(nodes, hard):
    world = autoscaled(nodes, 0)
    if "c" in nodes:
        world.see(bare("filler", cpu=4), "c-0")
    run(world, SKEWED, cpu=1, spread=by_zone(hard=hard))
    assert outcome(world) == (2, EVEN, None)
    assert [len(move.to.rows) for move in plans(world)[0].moves] == [0, 0]


def test_a_hostname_constraint_lets_the_replacement_have_a_new_node():
    world = autoscaled("ab", 0)
    run(world, SKEWED, cpu=1, spread=[by_zone(), by_hostname()])
    assert outcome(world) == (2, EVEN, None)


def test_no_move_asks_a_zone_that_could_not_grow():
    world = autoscaled("abc", 0)
    world.see(bare("filler", cpu=4), "c-0")
    run(world, SKEWED, cpu=1)
    world.view.stockouts.note(Shortage(((ZONE, "c"),)), Stockout(), world.now)
    assert outcome(world) == (0, {"a": 3, "b": 3, "c": 0}, SkipReason.NO_ROOM)


def test_no_move_asks_for_a_node_where_its_replacement_would_preempt():
    world = autoscaled("abc", 0)
    world.see(bare("batch", cpu=4, priority=-10), "c-0")
    run(world, SKEWED, cpu=1, spread=by_zone(hard=False))
    assert outcome(world)[0] == 0
