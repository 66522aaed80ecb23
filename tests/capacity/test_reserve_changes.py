"""When a reserve's pause pods come and go."""

from webhook.api.selectors import EVERYTHING
from webhook.api.settings import DEFAULTS
from webhook.capacity.reserve.changes import Changes, Creation, Holding
from webhook.capacity.reserve.manifests import Room, prefix_of
from webhook.cluster.reserve_pods import ReservePod, Role

FREE = {"a": {"cpu": 8000, "pods": 100}}


def room(cpu):
    return Room({"cpu": cpu}, EVERYTHING, ())


def holder(cpu, name="held"):
    return ReservePod(name, name, Role.ROOM, "a", {"cpu": cpu}, True, False, False)


def asker(suffix, node=""):
    name = prefix_of(room(4000), DEFAULTS) + suffix
    return ReservePod(name, name, Role.NODE, node, {"cpu": 4000}, bool(node), not node, False)


def test_room_is_topped_up_at_once_but_never_past_what_is_free():
    holding = Holding({"a": room(9000)})
    changes = Changes(DEFAULTS).towards(holding, [holder(2000)], FREE, 0)
    assert list(changes) == [Creation(room(6000), "a")]


def test_a_node_that_real_pods_have_filled_gets_no_pause_pod():
    full = {"a": {"cpu": 0, "pods": 100}}
    assert list(Changes(DEFAULTS).towards(Holding({"a": room(1000)}), [], full, 0)) == []


def test_room_is_let_go_only_after_ten_minutes_of_being_unneeded():
    changes, pods = Changes(DEFAULTS), [holder(4000)]

    def deleted(cpu, now):
        return list(changes.towards(Holding({"a": room(cpu)}), pods, FREE, now))

    history = deleted(1000, 0), deleted(4000, 500), deleted(1000, 700), deleted(1000, 1299)
    assert (history, deleted(1000, 1300)) == (([], [], [], []), pods)


def test_an_edit_of_the_policy_lets_go_at_once():
    changes, pods = Changes(DEFAULTS), [holder(4000)]
    before, after = (Holding(policies=frozenset({("uid", n)})) for n in (1, 2))
    assert list(changes.towards(before, pods, FREE, 0)) == []
    assert list(changes.towards(after, pods, FREE, 1)) == pods


def test_a_node_is_asked_for_once_even_if_its_pod_is_preempted():
    changes, holding = Changes(DEFAULTS), Holding({}, [room(4000)], asks_at=10, most_nodes=5)
    assert list(changes.towards(holding, [], {}, 9)) == []
    assert list(changes.towards(holding, [], {}, 10)) == [Creation(room(4000), "")]
    for pods in ([asker("x")], [asker("x", "new")], []):
        assert list(changes.towards(holding, pods, {}, 11)) == []


def test_nodes_that_do_not_help_stop_at_the_cap():
    pods = [asker(name, node=name) for name in "xy"]
    holding = Holding({}, [room(4000)] * 3, most_nodes=3, bound=frozenset(p.uid for p in pods))
    assert len(list(Changes(DEFAULTS).towards(holding, pods, {}, 0))) == 1


def test_a_request_for_a_node_is_withdrawn_as_soon_as_it_is_unneeded():
    assert list(Changes(DEFAULTS).towards(Holding(), [asker("x")], {}, 0)) == [asker("x")]
