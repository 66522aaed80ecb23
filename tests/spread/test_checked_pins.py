"""Which pins the scheduler goes on checking, and for which pods Ballast bends a constraint."""

import json
from collections import Counter

import pytest

from tests.spread.claims import DATA, claim
from tests.support.builders import LOST, World, bare, pin_of, reason_of, replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.annotations import PIN, REBALANCE, RELEASED
from webhook.api.settings import Mode, Settings
from webhook.cluster.controllers import UpdateStrategy
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_identity import Owner
from webhook.spread.rescue import RescueCause, assess

WEB = replica(spread=by_zone())
ONE_EACH = {"a": 1, "b": 1, None: 4}
PAST_C = {"a": 3, "b": 3}


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


def constraints_of(pod):
    return pod["spec"]["topologySpreadConstraints"]


def policies_of(pod):
    return [each.get("nodeAffinityPolicy") for each in constraints_of(pod)]


def bends(pod):
    return json.loads(pod["metadata"]["annotations"][PIN]).get("bends", False)


def test_each_hard_constraint_is_checked_and_otherwise_left_as_written(world):
    spread = [by_zone(minDomains=3, nodeTaintsPolicy="Honor"), by_hostname(), by_zone(hard=False)]
    written = replica(spread=spread)
    admitted = world.admit(written)
    zone, host, soft = constraints_of(written)
    ignore = {"nodeAffinityPolicy": "Ignore"}
    assert constraints_of(admitted) == [zone | ignore, host | ignore, soft]
    assert pin_of(admitted)
    assert not bends(admitted)


@pytest.mark.parametrize("written", [{}, {"nodeAffinityPolicy": "Honor"}])
def test_a_checked_pod_is_read_and_copied_as_its_author_wrote_it(world, written):
    world.place(replica(revision="old"), a=1)
    own = {"key": "tier", "operator": "DoesNotExist"}
    pod = replica(spread=by_zone(labelSelector={"matchExpressions": [own]}, **written))
    admitted = world.admit(pod)
    assert len(constraints_of(admitted)[0]["labelSelector"]["matchExpressions"]) == 2
    assert world.see(admitted).placement is world.see(pod).placement
    assert constraints_of(World().admit(admitted)) == constraints_of(pod)


def test_the_scheduler_counts_one_revision_and_every_workload_that_shares_the_selector(world):
    world.place(replica(revision="old"), a=2)
    world.place(replica("other", "xyz", labels={"app": "web"}), b=1)
    moving = replica(labels={RELEASED: "abc"})
    del moving["metadata"]["labels"]["pod-template-hash"], moving["metadata"]["ownerReferences"]
    world.place(moving, c=1)
    assert constraints_of(world.admit(WEB))[0]["labelSelector"] == {
        "matchLabels": {"app": "web"},
        "matchExpressions": [
            {"key": RELEASED, "operator": "DoesNotExist"},
            {"key": "pod-template-hash", "operator": "NotIn", "values": ["old"]},
        ],
    }


@pytest.mark.parametrize(
    ("other_node", "sibling_there", "spread", "reason"),
    [
        ("a", False, [by_zone()], "LeastLoaded"),
        ("d", False, [by_zone()], "SchedulerCannotCheck"),
        ("a", True, [by_zone()], "SchedulerCannotCheck"),
        ("a", False, [by_zone(hard=False), by_hostname()], "SchedulerCannotCheck"),
        ("d", True, [by_zone(hard=False)], "LeastLoaded"),
    ],
)
def test_a_pod_with_its_own_selector_is_pinned_only_if_ignoring_it_changes_no_count(
    other_node, sibling_there, spread, reason
):
    world = World()
    for zone in "abc":
        world.add_node(f"{zone}-0", zone, labels={"pool": "web"})
    world.add_node("other", other_node)
    if sibling_there:
        world.see(replica("twin", labels={"app": "web"}), "other")
    assert reason_of(world.admit(replica(spread=spread, nodeSelector={"pool": "web"}))) == reason


def test_neither_an_unpinned_pod_nor_a_new_leader_unpins_a_burst(world):
    world.see(WEB)
    world.view.take_over()
    assert world.burst(WEB, 9) == {"a": 3, "b": 3, "c": 3}


def test_a_ratio_holds_through_a_change_of_leader_beside_a_hard_zone_constraint():
    world = World()
    for name in ("a-spot", "a-fixed", "b-spot", "b-fixed"):
        world.add_node(name, name[0], labels={"kind": name[2:]})
    domains = [{"name": "spot", "weight": 7}, {"name": "fixed", "weight": 3}]
    world.add_policy(topologyKey="kind", domains=domains)
    world.see(WEB)
    world.view.take_over()
    pods = [world.admit(WEB) for _ in range(10)]
    assert Counter(pin_of(pod, "kind") for pod in pods) == {"spot": 7, "fixed": 3}
    assert [policies_of(pod) for pod in pods] == [["Ignore"]] * 10


@pytest.mark.parametrize("fields", [{}, {"minDomains": 3, "nodeTaintsPolicy": "Honor"}])
@pytest.mark.parametrize(
    "taint",
    [
        "node.kubernetes.io/unschedulable",
        "karpenter.sh/disrupted",
        "ToBeDeletedByClusterAutoscaler",
    ],
)
def test_a_zone_that_is_being_drained_is_waited_for_as_under_stock(world, taint, fields):
    taints = [{"key": taint, "effect": "NoSchedule"}]
    world.add_node("c-0", "c", cordoned="unschedulable" in taint, taints=taints)
    assert world.burst(replica(spread=by_zone(**fields)), 6) == ONE_EACH


@pytest.mark.parametrize(
    ("first", "others", "is_lost"),
    [
        ({"cordoned": True}, 0, False),
        ({"ready": False}, 0, True),  # It was cordoned because it had failed.
        ({"cordoned": True}, 1, True),
    ],
)
def test_a_drained_zone_is_not_lost_when_its_nodes_reboot(world, first, others, is_lost):
    for state in (first, {"cordoned": True, "ready": False, "taints": LOST}):
        world.add_node("c-0", "c", **state)
    for index in range(others):
        world.add_node(f"c-{index + 1}", "c", ready=False, taints=LOST)
    assert world.burst(WEB, 6) == ({"a": 3, "b": 3} if is_lost else ONE_EACH)


def test_a_pin_past_a_lost_zone_is_unchecked_and_says_so(world):
    world.add_node("c-0", "c", taints=LOST)
    admitted = world.admit(replica(spread=by_zone(minDomains=3)))
    assert (policies_of(admitted), bends(admitted)) == ([None], True)
    assert "minDomains" not in constraints_of(admitted)[0]


def test_a_constraint_that_honours_taints_needs_no_bending(world):
    world.add_node("c-0", "c", taints=LOST)
    admitted = world.admit(replica(kind="StatefulSet", spread=by_zone(nodeTaintsPolicy="Honor")))
    assert (policies_of(admitted), bends(admitted)) == (["Ignore"], False)


def recreating(world):
    world.set_replicas(6, parent=Owner("apps/v1", "Deployment", "web", "web"))
    world.set_replicas(6, "web", kind=Kind.DEPLOYMENTS, strategy=UpdateStrategy(surges=False))


def under_a_quota(world, pods=6):
    world.set_replicas(6)
    metadata = {"name": "pods", "namespace": "default"}
    world.put(Kind.QUOTAS, {"metadata": metadata, "status": {"hard": {"pods": pods}}})


def under_two_budgets(world):
    for name in ("one", "two"):
        metadata = {"name": name, "namespace": "default"}
        world.put(Kind.BUDGETS, {"metadata": metadata, "spec": {"selector": {}}})


def with_a_new_volume(world):
    claim(world, storage_class={"volumeBindingMode": "WaitForFirstConsumer"})


@pytest.mark.parametrize("fault", ["lost", "full"])
@pytest.mark.parametrize(
    ("pod", "prepare"),
    [
        (replica(kind="StatefulSet", spread=by_zone()), None),
        (replica(spread=by_zone(), annotations={REBALANCE: "false"}), None),
        (replica(spread=by_zone(), annotations={"karpenter.sh/do-not-disrupt": "true"}), None),
        (replica(spread=by_zone(), volumes=[{"name": "x", "hostPath": {"path": "/x"}}]), None),
        (replica(spread=by_zone(), volumes=DATA), with_a_new_volume),
        (WEB, recreating),
        (WEB, under_a_quota),
        (WEB, under_two_budgets),
        (WEB, lambda world: world.add_policy(rebalance={"mode": "Off"})),
    ],
)
def test_no_constraint_is_bent_for_a_pod_that_could_not_be_moved_back(world, pod, prepare, fault):
    world.add_node("c-0", "c", taints=LOST) if fault == "lost" else world.fill("c-0")
    if prepare:
        prepare(world)
    assert world.burst(pod, 6) == ONE_EACH


def test_a_quota_with_room_for_one_more_pod_lets_a_constraint_be_bent(world):
    world.add_node("c-0", "c", taints=LOST)
    under_a_quota(world, pods=7)
    assert world.burst(WEB, 6) == {"a": 3, "b": 3}


def test_a_rollouts_first_pod_goes_where_all_revisions_together_have_fewest(world):
    world.place(replica(revision="old", spread=by_zone()), a=2, b=2, c=1)
    world.see(bare("busy", cpu=8), "c-0")
    assert pin_of(world.admit(WEB)) == "c"


def test_with_rebalancing_off_only_a_policy_bends_a_constraint():
    world = World(Settings(rebalance=Mode.OFF), a=1, b=1)
    world.add_node("c-0", "c", taints=LOST)
    assert world.burst(WEB, 6) == ONE_EACH
    world.add_policy(fallbackAfter="1m")
    assert world.burst(replica("db", kind="StatefulSet", spread=by_zone()), 6) == PAST_C


@pytest.mark.parametrize(
    ("state", "pod", "is_bent"),
    [
        ({}, WEB, False),
        ({"taints": LOST}, WEB, True),
        ({"cordoned": True}, WEB, True),
        ({"taints": LOST}, replica(spread=by_zone(nodeTaintsPolicy="Honor")), False),
        ({"taints": LOST}, replica(spread=by_zone(nodeTaintsPolicy="Honor", minDomains=3)), True),
        ({"taints": LOST}, replica(spread=by_zone(hard=False)), False),
        ({"taints": LOST}, replica(kind="StatefulSet", spread=by_zone()), False),
    ],
)
def test_a_pod_that_falls_back_past_its_own_constraint_is_to_be_moved_back(
    world, state, pod, is_bent
):
    world.add_policy(fallbackAfter="1m")
    world.add_node("c-0", "c", **state)
    assert bends(world.admit(pod)) == is_bent


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
def test_under_fallback_after_a_pin_is_checked_until_it_has_to_pass_a_domain(world, kind):
    world.add_policy(fallbackAfter="1m")
    pod = replica(kind=kind, spread=by_zone())
    assert policies_of(world.admit(pod)) == ["Ignore"]
    world.add_node("c-0", "c", taints=LOST)
    admitted = world.admit(pod)
    assert (pin_of(admitted) in "ab", policies_of(admitted)) == (True, [None])


def test_only_the_pins_that_go_past_a_full_zone_or_wait_for_it_are_unchecked(world):
    world.fill("c-0")
    pods = [world.admit(WEB) for _ in range(6)]
    assert [bends(pod) for pod in pods] == [False, False, True, True, True, True]
    assert [policies_of(pod) == ["Ignore"] for pod in pods] == [not bends(pod) for pod in pods]


def test_a_bare_pod_is_not_pinned_where_the_pods_that_already_wait_could_take_the_room():
    world, pod = World(), bare(spread=by_zone(), cpu="3800m")
    for index in range(4):
        world.add_node(f"a-{index}", "a", cpu=4)
    for _ in range(5):
        world.see(replica("small", cpu="500m"))
    assert reason_of(world.admit(pod)) == "NotRescuable"


def stranded(world, pod):
    record = world.see(pod, unschedulable=True)
    world.now += 3
    return assess(world.view, record, world.settings)


def test_a_pin_that_the_scheduler_refuses_is_rescued_within_seconds(world):
    world.set_replicas(3)
    admitted = world.admit(WEB)
    world.place(WEB, **{pin_of(admitted): 1})
    assert stranded(world, admitted).cause is RescueCause.SKEWED


def test_a_pod_that_only_waits_for_its_siblings_to_be_bound_is_left_alone(world):
    world.set_replicas(4)
    *earlier, last = (world.admit(WEB) for _ in range(4))
    for pod in earlier:
        world.see(pod, f"{pin_of(pod)}-0" if pin_of(pod) == pin_of(last) else None)
    assert stranded(world, last) is None


def test_a_checked_pod_is_rescued_if_a_zone_is_lost_before_it_is_bound():
    world = World(a=1, c=1)
    world.set_replicas(3)
    world.place(WEB, a=1)
    lost = world.see(WEB, "c-0")
    admitted = world.admit(WEB)
    assert pin_of(admitted) == "a"
    world.add_node("c-0", "c", taints=LOST)
    world.view.see_deletion("default", lost.name)
    assert stranded(world, admitted).cause is RescueCause.SKEWED


def test_a_pin_does_not_count_on_the_scheduler_to_fill_the_emptiest_nodes_first():
    world = World(a=2, b=3, c=4)
    pod = replica(spread=[by_zone(hard=False), by_hostname(maxSkew=3)])
    assert world.burst(pod, 18) == {"a": 6, "b": 6, "c": 6}
    assert world.burst(pod, 3).get("a") is None  # Its two nodes hold six until no node is empty.
