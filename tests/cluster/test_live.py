"""A change that is put off until after a reply is never missed."""

import json
from collections import Counter

from tests.support.builders import World, patched, pin_of, replica, review_of
from tests.support.cluster import by_zone
from webhook.cluster.live import LiveView


def test_each_pod_counts_the_one_before_even_if_no_reply_is_ever_sent():
    world, pod = World(a=1, b=1, c=1), replica(spread=by_zone())
    replies = [world.mutator.handle(json.dumps(review_of(pod)).encode()) for _ in range(9)]
    pins = Counter(pin_of(patched(pod, json.loads(reply))) for reply in replies)
    assert pins == {"a": 3, "b": 3, "c": 3}
    assert len(world.live.fork().reservations) == 9


def test_a_change_is_made_once_and_never_under_another_holder():
    live, made = LiveView(), []
    with live:
        live.put_off(lambda: made.append("change"))
        live.catch_up()
        assert made == []
    live.catch_up()
    assert made == ["change"]
    with live:
        assert made == ["change"]


def test_a_change_that_fails_costs_the_next_holder_nothing(caplog):
    live = LiveView()
    with live:
        live.put_off(lambda: 1 / 0)
    with live as view:
        assert len(view.pods) == 0
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
