import pytest

from tests.support.builders import World, bare, replica
from tests.support.cluster import by_zone
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.reports.pending import pending_pods
from webhook.reports.workloads import survey_workloads


@pytest.fixture
def world():
    return World(a=1, b=1, c=1)


def workloads(world):
    return [each.workload for each in survey_workloads(world.view)]


def test_a_workload_with_no_constraint_is_shown_by_zone_with_what_it_would_lose(world):
    world.place(replica(), a=1, b=4)
    world.see(replica(), unschedulable=True)
    (web,) = workloads(world)
    assert (str(web), web.placed, web.pending) == ("Deployment default/web", 5, 1)
    assert (web.largest_zone, web.would_lose) == ("b", 4)
    (spread,) = web.spreads
    assert (spread.pods, spread.skew, spread.max_skew) == ({"a": 1, "b": 4, "c": 0}, 4, None)


@pytest.mark.parametrize(
    ("pods", "details", "skewed"),
    [
        ((1, 0, 0), {}, False),
        ((2, 0, 0), {}, True),
        ((4, 1, 1), {}, True),
        ((2, 2, 0), {}, False),
        ((21, 20, 19), {}, False),
        ((21, 20, 19), {"spread": by_zone()}, True),
        ((4, 1, 1), {"spread": by_zone(maxSkew=3)}, False),
        ((6, 0, 0), {"nodeSelector": {ZONE: "a"}}, False),
    ],
)
def test_skew_is_judged_by_the_constraint_or_else_by_what_evening_out_would_save(
    world, pods, details, skewed
):
    world.place(replica(**details), **dict(zip("abc", pods, strict=True)))
    assert [each.skewed for each in workloads(world)] == [skewed]


def test_the_workloads_that_lose_the_largest_share_come_first(world):
    world.place(replica("lone"), a=1)
    world.place(replica("even"), a=2, b=2, c=2)
    world.place(replica("pair"), a=1, b=1)
    world.place(replica("leaning"), a=4, b=1, c=1)
    world.place(replica("all-in-one"), c=3)
    names = [each.name for each in workloads(world)]
    assert names == ["all-in-one", "lone", "leaning", "pair", "even"]


@pytest.mark.parametrize("details", [{}, {"spread": by_zone(hard=False)}])
def test_pods_on_nodes_with_no_zone_are_counted_apart(world, details):
    world.add_node("bare-0")
    world.place(replica(**details), a=1, bare=2)
    (spread,) = workloads(world)[0].spreads
    assert (spread.pods, spread.outside) == ({"a": 1, "b": 0, "c": 0}, 2)


def test_the_revisions_of_a_rollout_are_one_workload(world):
    world.place(replica(revision="old"), a=2)
    world.place(replica(revision="new"), a=1, b=1)
    (web,) = workloads(world)
    assert (web.placed, web.would_lose, web.spreads[0].pods) == (4, 3, {"a": 3, "b": 1, "c": 0})


def test_a_workload_in_one_zone_comes_first_even_if_it_asked_for_that(world):
    world.place(replica("leaning", spread=by_zone()), a=4, b=1, c=1)
    world.place(replica("zonal", nodeSelector={ZONE: "a"}), a=20)
    assert [each.name for each in workloads(world)] == ["zonal", "leaning"]


@pytest.mark.parametrize("fields", [{}, {"matchLabelKeys": ["pod-template-hash"]}])
def test_a_constraint_hides_no_revision(world, fields):
    world.place(replica(revision="old", spread=by_zone(**fields)), a=3, b=3, c=3)
    world.place(replica(revision="new", spread=by_zone(**fields)), a=2, b=2, c=2)
    world.place(replica(revision="canary"), c=2)
    (spread,) = workloads(world)[0].spreads
    assert (spread.pods, spread.skew, spread.others) == ({"a": 5, "b": 5, "c": 7}, 2, 0)


def test_a_pinned_pod_counts_only_once_it_has_a_node(world):
    pod = replica(spread=by_zone())
    world.set_replicas(6)
    world.place(pod, a=2, b=2)
    for _ in range(2):
        world.see(world.admit(pod), unschedulable=True)
    (spread,) = workloads(world)[0].spreads
    assert (spread.pods, spread.pending) == ({"a": 2, "b": 2, "c": 0}, {"c": 2})
    assert (spread.skew, spread.skewed) == (2, True)


def test_workloads_under_one_selector_show_their_own_pods_and_their_common_skew(world):
    canary = replica("canary", spread=by_zone())
    canary["metadata"]["labels"]["app"] = "web"
    stable = replica(spread=by_zone())
    canary["spec"] = stable["spec"]
    world.place(stable, a=3, b=3, c=1)
    world.place(canary, c=2)
    spreads = [each.spreads[0] for each in workloads(world)]
    assert [(list(each.pods.values()), each.skew, each.others) for each in spreads] == [
        ([0, 0, 2], 0, 7),
        ([3, 3, 1], 0, 2),
    ]


def test_daemons_are_left_out_and_bare_pods_count_only_under_a_constraint(world):
    world.place(replica("agent", kind="DaemonSet"), a=1, b=1)
    world.see(bare("loose"), "a-0")
    for _ in range(2):
        world.see(bare("tied", spread=by_zone()), "a-0")
    assert [(str(each), each.placed) for each in workloads(world)] == [("Pods default/app=tied", 2)]


def test_a_policys_weights_are_not_mistaken_for_skew(world):
    world.add_policy(domains=[{"name": "a", "weight": 3}, {"name": "b", "weight": 1}])
    world.place(replica(), a=6, b=2)
    (spread,) = workloads(world)[0].spreads
    assert (spread.policy, spread.skew, spread.skewed) == ("policy", 0, False)


def test_a_spread_over_hosts_keeps_only_its_fullest_domains():
    world = World(a=40)
    world.add_policy(topologyKey=HOSTNAME)
    world.see(replica(), "a-39")
    by_zones, by_hosts = workloads(world)[0].spreads
    assert by_zones.pods == {"a": 1}
    assert (by_hosts.pods["a-39"], len(by_hosts.pods), by_hosts.domains_left_out) == (1, 16, 24)


def test_a_cluster_without_zones_has_no_largest_zone():
    world = World()
    world.add_node("only")
    world.see(replica(), "only")
    world.see(replica(), "gone")
    (web,) = workloads(world)
    assert (web.placed, web.largest_zone, web.spreads) == (2, None, [])


def test_siblings_that_wait_alike_are_told_once_under_the_oldest(world):
    oldest = world.see(replica(), unschedulable=True)
    world.now += 60
    world.see(replica(), unschedulable=True)
    other = world.see(bare("other"))
    world.see(bare("leaving"), deletionTimestamp="2027-01-01T00:00:00Z")
    found = [(each.name, each.pods, each.waiting_seconds) for each in pending_pods(world.view)]
    assert found == [(oldest.name, 2, 60), (other.name, 1, 0)]
