"""Which domain a pod gets, by the scheduler's semantics."""

from collections import Counter, defaultdict

import pytest

from tests.support.builders import World, bare, pin_of, preference_of, reason_of, replica
from tests.support.cluster import by_hostname, by_zone
from webhook.api.selectors import ZONE
from webhook.api.settings import Mode, Settings
from webhook.sandbox.objects import spread_by

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = replica(spread=by_zone())


@pytest.fixture
def world():
    return World(a=2, b=2, c=2)


def term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def test_bound_pending_and_reserved_pods_all_count(world):
    world.place(WEB, a=2)
    world.see(replica(nodeSelector={ZONE: "b"}))
    assert world.burst(WEB, 3) == {"b": 1, "c": 2}


@pytest.mark.parametrize(
    "metadata", [{"deletionTimestamp": "2027-01-01T00:00:00Z"}, {"namespace": "other"}]
)
def test_terminating_pods_and_other_namespaces_do_not_count(world, metadata):
    world.place(WEB, b=1, c=1)
    for _ in range(3):
        world.see(WEB, "a-0", **metadata)
    assert pin_of(world.admit(WEB)) == "a"


def test_a_pod_stuck_on_its_authors_own_selector_does_not_count(world):
    for _ in range(4):
        world.see(replica(nodeSelector={ZONE: "a"}), unschedulable=True)
    assert world.burst(WEB, 6) == {"a": 2, "b": 2, "c": 2}


def test_other_revisions_do_not_count_but_other_workloads_do(world):
    world.place(replica(revision="old"), a=5)
    world.place(replica("other", labels={"app": "web"}), b=1, c=1)
    assert world.burst(WEB, 4) == {"a": 2, "b": 1, "c": 1}


def test_a_rollout_does_not_wait_for_a_zone_that_is_full_of_its_old_revision():
    world, new = World(a=2, b=1), replica(spread=by_zone(), cpu=8)
    world.place(replica(revision="old", cpu=8), a=1, b=2)
    world.place(new, a=1)
    admitted = world.admit(new)
    assert (pin_of(admitted), reason_of(admitted)) == ("a", "LeastLoaded")


def test_match_label_keys_count_the_same_before_and_after_the_merge(world):
    def track(name, **fields):
        return bare(labels={"track": name}, spread=by_zone(matchLabelKeys=["track"], **fields))

    merged = {"matchLabels": {"app": "web"}, **term("track", "In", "new")}
    for node in ("a-0", "a-0"):
        world.see(track("old"), node)
    for node in ("b-0", "c-0"):
        world.see(track("new", labelSelector=merged), node)
    admitted = world.admit(track("new"))
    assert pin_of(admitted) == "a"
    assert (
        "matchExpressions" not in admitted["spec"]["topologySpreadConstraints"][0]["labelSelector"]
    )


@pytest.mark.parametrize(
    ("terms", "zones"),
    [
        ([term(ZONE, "In", "a"), term(ZONE, "In", "c")], "ac"),
        ([term(ZONE, "NotIn", "a", "d")], "bc"),
        ([term("cores", "Exists")], "d"),
        ([term("cores", "DoesNotExist")], "abc"),
        ([term("cores", "Gt", "7"), term(ZONE, "In", "b")], "bd"),
        ([term("cores", "Lt", "8"), term(ZONE, "In", "b")], "b"),
        (
            [{}, {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["c-1"]}]}],
            "c",
        ),
    ],
)
def test_every_operator_and_every_term_of_node_affinity_is_followed(world, terms, zones):
    world.add_node("d-0", "d", labels={"cores": "8"})
    pod = replica(spread=by_zone(hard=False), affinity=requiring(*terms))
    assert world.burst(pod, 6) == dict.fromkeys(zones, 6 // len(zones))


@pytest.mark.parametrize(
    "within",
    [
        lambda pool: {"nodeSelector": {"pool": pool}},
        lambda pool: {"affinity": requiring(term("pool", "In", pool))},
    ],
)
def test_pods_on_their_way_to_nodes_that_do_not_count_do_not_count_either(within):
    world = World()
    for name in ("ax", "ay", "bx"):
        world.add_node(name, name[0], labels={"pool": name[1]})
    x, y = (replica(spread=by_zone(hard=False), **within(pool)) for pool in "xy")
    assert (world.burst(y, 4), world.burst(x, 4)) == ({"a": 4}, {"a": 2, "b": 2})


def test_under_affinity_policy_ignore_an_excluded_zone_still_holds_the_minimum(world):
    affinity = requiring(term(ZONE, "In", "a", "b"))
    pod = replica(spread=by_zone(nodeAffinityPolicy="Ignore"), affinity=affinity)
    assert world.burst(pod, 4) == {"a": 1, "b": 1, None: 2}


@pytest.mark.parametrize(("policy", "zone"), [("Honor", "a"), ("Ignore", "b")])
def test_the_taints_policy_says_whether_pods_on_tainted_nodes_count(policy, zone):
    world = World(a=2, b=1)
    world.add_node("a-0", "a", taints=[{"key": "x", "effect": "NoSchedule"}])
    world.place(WEB, a=2, b=1)
    assert pin_of(world.admit(replica(spread=by_zone(nodeTaintsPolicy=policy)))) == zone


@pytest.mark.parametrize("fields", [{}, {"minDomains": 3}, {"nodeTaintsPolicy": "Honor"}])
@pytest.mark.parametrize(
    "fault",
    [
        {"ready": False},
        {"ready": False, "cordoned": True},
        {"taints": [{"key": "x", "effect": "NoExecute"}]},
    ],
)
def test_a_lost_zone_leaves_the_minimum(fault, fields):
    world = World(a=1, b=1)
    world.add_node("c-0", "c", **fault)
    assert world.burst(replica(spread=by_zone(**fields)), 6) == {"a": 3, "b": 3}


def test_fewer_zones_than_min_domains_are_left_for_an_autoscaler_to_add():
    assert World(a=1, b=1).burst(replica(spread=by_zone(minDomains=3)), 4) == {
        "a": 1,
        "b": 1,
        None: 2,
    }


def test_two_keys_are_solved_together():
    world = World()
    for name in ("ax", "ay", "bx"):  # No node is both b and y.
        world.add_node(name, name[0], labels={"rack": name[1]})
    pod = replica(spread=[by_zone(), spread_by("rack")])
    pins = [pin_of(each) + pin_of(each, "rack") for each in (world.admit(pod) for _ in range(8))]
    assert set(pins) <= {"ax", "ay", "bx"}
    assert sum(pin[0] == "a" for pin in pins) in (4, 5)
    assert sum(pin[1] == "x" for pin in pins) in (4, 5)


def test_a_soft_key_that_no_node_has_does_not_stop_the_other_pins(world):
    pod = replica(spread=[by_zone(hard=False), spread_by("rack", hard=False)])
    assert world.burst(pod, 3) == {"a": 1, "b": 1, "c": 1}


def test_pins_go_on_when_the_last_node_with_a_soft_key_is_removed(world):
    spread = [by_zone(hard=False), spread_by("rack", hard=False)]
    world.add_node("racked", "a", labels={"rack": "r"})
    assert world.burst(replica("before", spread=spread), 1, "rack") == {"r": 1}
    world.view.remove_node("racked")
    assert world.burst(replica("after", spread=spread), 3) == {"a": 1, "b": 1, "c": 1}


def test_an_empty_label_value_is_a_domain():
    world = World()
    for name, rack in (("one", ""), ("two", "r")):
        world.add_node(name, labels={"rack": rack})
    assert world.burst(replica(spread=spread_by("rack")), 4, "rack") == {"": 2, "r": 2}


def test_a_full_zone_is_demanded_by_a_hard_constraint_but_not_by_a_soft_one(world):
    world.fill("c-0", "c-1")
    assert world.burst(WEB, 9) == {"a": 3, "b": 3, "c": 3}
    assert world.burst(replica("soft", spread=by_zone(hard=False)), 8) == {"a": 4, "b": 4}


def test_reservations_use_up_room_and_with_none_left_nothing_is_pinned():
    pod = replica(spread=by_zone(hard=False), cpu=8)
    assert World(a=2, b=1).burst(pod, 8) == {"a": 4, "b": 2, None: 2}


@pytest.mark.parametrize("turns", ["xy" * 6, "xxy" * 3, "xyy" * 6])
def test_workloads_that_share_a_selector_are_each_even_too(turns):
    world, zones = World(a=3, b=1, c=2), defaultdict(Counter)
    shared = by_zone(labelSelector={"matchLabels": {"group": "shared"}})
    for app in turns:
        pod = world.admit(replica(app, labels={"group": "shared"}, spread=shared))
        zones[app][pin_of(pod)] += 1
    assert zones == {app: dict.fromkeys("abc", turns.count(app) // 3) for app in "xy"}


@pytest.mark.parametrize("spot_in_a", [2, 5])
def test_pods_that_are_even_on_two_keys_use_every_pair_of_domains(spot_in_a):
    world = World()
    for index, cell in enumerate(["a spot"] * spot_in_a + ["a fixed", "b spot", "b fixed"]):
        zone, tier = cell.split()
        world.add_node(f"node-{index}", zone, labels={"tier": tier})
    web = replica(spread=[by_zone(), by_zone() | {"topologyKey": "tier"}])
    admitted = [world.admit(web) for _ in range(4)]
    assert len({(pin_of(pod), pin_of(pod, "tier")) for pod in admitted}) == 4


def test_ties_go_round_in_proportion_to_room():
    world = World(a=4, b=3, c=2)
    pins = Counter(pin_of(world.admit(replica(f"app{n}", spread=by_zone()))) for n in range(90))
    assert pins == pytest.approx({"a": 40, "b": 30, "c": 20}, abs=2)


def test_a_tie_goes_to_the_preferred_zone(world):
    preferred = [{"weight": 1, "preference": term(ZONE, "In", "b")}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    assert pin_of(world.admit(replica(spread=by_zone(), affinity=affinity))) == "b"


@pytest.mark.parametrize(
    ("pod", "reason"),
    [
        (replica(spread=by_zone(), resourceClaims=[{"name": "gpu"}]), "UnmodelledRule"),
        (replica(spread=by_zone(), volumes=[{"gcePersistentDisk": {}}]), "UnmodelledRule"),
        (replica(spread=by_zone(), volumes=[{"ephemeral": {}}]), "UnknownVolume"),
        (
            replica(spread=by_zone(), volumes=[{"persistentVolumeClaim": {"claimName": "unseen"}}]),
            "UnknownVolume",
        ),
        (replica(kind="Job", spread=by_zone(hard=False)), "NotRescuable"),
        (replica(spread=spread_by("rack")), "NoViableDomain"),
        (replica(spread=by_zone(), cpu=17), "NoRoom"),
        (bare(spread=by_zone(nodeAffinityPolicy="Honor")), "WouldBreakReapply"),
        (bare(spread=by_zone(), nodeSelector={"kubernetes.io/os": "linux"}), "WouldBreakReapply"),
    ],
)
def test_in_doubt_the_spec_is_left_alone_and_the_reason_recorded(world, pod, reason):
    admitted = world.admit(pod)
    assert (admitted["spec"], reason_of(admitted)) == (pod["spec"], reason)


@pytest.mark.parametrize(
    "pod",
    [
        replica(),
        replica(spread=by_hostname()),
        replica(spread=by_zone(labelSelector=None)),
        replica(spread=by_zone(labelSelector={})),
        replica(spread=by_zone(), nodeSelector={ZONE: "a"}),
        replica(spread=by_zone(), nodeName="a-0"),
        replica(spread=by_zone(), kind="DaemonSet"),
        replica(spread=by_zone(), annotations={"kubernetes.io/config.mirror": "x"}),
        replica(spread=by_zone(), schedulingGates=[{"name": "queue"}]),
        replica(spread=by_zone(), schedulerName="volcano"),
        replica(spread=by_zone(), annotations={"kubeballast.io/ignore": "true"}),
        replica(spread=by_zone(), labels={"kubeballast.io/ignore": "true"}),
        replica(spread=by_zone(), annotations={"large": "x" * 262_000}),
        replica(spread=by_zone(), cpu="not a quantity"),
    ],
)
def test_pods_that_are_not_ballasts_business_pass_unchanged(world, pod):
    assert world.admit(pod) == pod
    assert len(world.view.reservations) == 0


def test_a_stale_cache_and_mode_off_change_nothing(world):
    world.stall()
    assert world.admit(WEB) == WEB
    assert World(Settings(mode=Mode.OFF), a=1).admit(WEB) == WEB


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"priority": 10}, "WouldPreempt"),
        ({"priority": 10, "preemptionPolicy": "Never"}, "LeastLoaded"),
        ({"priority": 0}, "LeastLoaded"),
    ],
)
def test_a_soft_constraint_is_not_pinned_where_the_pod_might_have_to_preempt(fields, reason):
    world = World(a=1)
    world.see(bare("victim", cpu=8), "a-0")
    assert reason_of(world.admit(replica(spread=by_zone(hard=False), cpu=8, **fields))) == reason


@pytest.mark.parametrize(("hard", "domain_of"), [(True, pin_of), (False, preference_of)])
def test_pods_are_still_steered_beside_a_low_priority_daemon_set(world, hard, domain_of):
    world.set_replicas(9)
    for _, node in world.view.nodes:
        world.see(replica("logs", kind="DaemonSet", priority=-10), node.name)
    admitted = [world.admit(replica(spread=by_zone(hard=hard))) for _ in range(9)]
    assert Counter(map(domain_of, admitted)) == {"a": 3, "b": 3, "c": 3}


def test_a_hard_pin_does_not_risk_preempting_while_another_zone_is_allowed():
    world = World(a=1, b=1)
    for node in ("a-0", "b-0"):
        world.see(bare("victim", cpu=8), node)
    assert reason_of(world.admit(replica(spread=by_zone(), cpu=8, priority=10))) == "WouldPreempt"


@pytest.mark.parametrize(("is_down", "reason"), [(False, "WouldPreempt"), (True, "LeastLoaded")])
def test_a_pod_that_might_preempt_is_pinned_if_it_could_not_run_otherwise(is_down, reason):
    world, urgent = World(a=1, b=1), replica(spread=by_zone(), cpu=6, priority=10)
    world.add_node("c-0", "c", cpu=6, ready=not is_down, cordoned=is_down)
    world.place(urgent, a=1, b=1, c=int(not is_down))
    for zone in "ab":
        world.see(bare("humble", cpu=1), f"{zone}-0")
    assert reason_of(world.admit(urgent)) == reason


@pytest.mark.parametrize("is_bound", [False, True])
def test_under_two_keys_no_node_gets_a_second_pod_while_an_equal_choice_has_none(is_bound):
    world, nodes = World(), Counter()
    for zone in "abc":
        for tier in "xy":
            cpu = 200 if zone + tier in ("ax", "by", "cx") else 8
            world.add_node(zone + tier, zone, cpu=cpu, labels={"tier": tier})
    pod = replica(spread=[by_zone(), spread_by("tier")], cpu=2)
    for _ in range(6):
        admitted = world.admit(pod)
        nodes[node := pin_of(admitted) + pin_of(admitted, "tier")] += 1
        if is_bound:
            world.see(admitted, node)
    assert set(nodes.values()) == {1}
