"""How much room a reserve takes, and where."""

import json

import pytest

from tests.reports.whatif.imagined import Imagined
from tests.reports.whatif.seeded import term
from tests.support.builders import pin_of, replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.commands import run_ballast
from tests.support.reserves import pause_pod
from webhook.api.selectors import HOSTNAME, INSTANCE_TYPE, ZONE
from webhook.api.settings import DEFAULTS
from webhook.reports.installation import FoundInstallation
from webhook.reports.report import build_report
from webhook.reports.reserve.answer import answer_of
from webhook.reports.reserve.rooms import rooms_of
from webhook.reports.reserve.sizing import size_reserve
from webhook.sandbox import objects

GPU = "nvidia.com/gpu"
SIX = "a-0 a-1 b-0 b-1 c-0 c-1 "


def zones(nodes=2, names="abc", cpu=3):
    world = Imagined()
    for zone in names:
        for index in range(nodes):
            world.add_node(f"{zone}-{index}", zone, cpu=cpu)
    return world


def reserve_of(world, key=ZONE, only=None, settings=DEFAULTS):
    def selects(pod):
        return only in (None, pod.labels["app"])

    return size_reserve(world.view, key, selects, FoundInstallation(settings, ""))


def sized(world, **options):
    return answer_of(reserve_of(world, **options))


def cpus(answer):
    return {each.name: each.reserve.get("cpu", 0) / 1000 for each in answer.domains}


@pytest.mark.parametrize("spread", [(), by_zone(), by_zone(hard=False)])
def test_three_even_zones_need_half_as_much_again(spread):
    world = zones()
    world.run("web", SIX * 3, cpu=1, spread=spread)
    answer = sized(world)
    assert (answer.covered, answer.nodes_to_add) == (False, 3)
    assert cpus(answer) == {"a": 3, "b": 3, "c": 3}


@pytest.mark.parametrize(("loads", "bound"), [((9, 3, 3), 9), ((8, 8, 2), 9), ((6, 6, 6, 6), 8)])
def test_pods_of_one_size_meet_the_lower_bound_and_free_room_buys_no_node(loads, bound):
    world = zones(1, "abcd"[: len(loads)], cpu=32)
    world.run("web", "".join(f"{z}-0 " * n for z, n in zip("abcd", loads, strict=False)), cpu=1)
    answer = sized(world)
    assert (answer.covered, answer.nodes_to_add, answer.reserve["cpu"]) == (True, 0, bound * 1000)


def test_pods_of_lower_priority_are_room_already():
    world = zones()
    world.run("web", SIX * 2, cpu=1)
    world.run("batch", SIX, cpu=1, priority=-1)
    answer = sized(world)
    assert (answer.covered, answer.reserve, answer.protected_workloads) == (True, {}, 1)


def test_they_are_no_room_for_a_pod_that_may_not_preempt():
    world = zones()
    world.run("web", SIX * 2, cpu=1, preemptionPolicy="Never")
    world.run("batch", SIX, cpu=1, priority=-1)
    assert sized(world).nodes_to_add > 0


@pytest.mark.parametrize(("priority", "rivals", "nodes"), [(0, 1, 3), (100, 0, 0)])
def test_an_unprotected_pod_gets_room_only_if_it_could_take_it_first(priority, rivals, nodes):
    world = zones()
    world.run("web", SIX, cpu=1, priority=priority)
    world.run("other", SIX * 2, cpu=1)
    answer = sized(world, only="web")
    assert (len(answer.rivals), answer.nodes_to_add) == (rivals, nodes)


def test_scraps_of_room_are_no_room_for_a_large_pod():
    world = zones(3, "ab", cpu=4)
    world.run("large", "a-0", cpu=3)
    world.run("small", "b-0 b-1 b-2", cpu=2)
    added = {each.name: sum(n.count for n in each.nodes_to_add) for each in sized(world).domains}
    assert added == {"a": 0, "b": 1}


def test_a_gpu_pod_gets_a_node_of_its_pool_and_other_pods_do_not():
    world, taint = zones(1), {"key": "gpu", "effect": "NoSchedule"}
    for zone in "ab":
        pool = {"labels": {"pool": "gpu"}, "taints": [taint], "allocatable": {GPU: 1}}
        world.add_node(f"{zone}-gpu", zone, **pool)
    own = {"nodeSelector": {"pool": "gpu"}, "tolerations": [taint], "requests": {GPU: 1}}
    world.run("model", "a-gpu b-gpu", **own)
    world.run("web", "a-0 b-0 c-0", cpu=1)
    rooms = rooms_of(reserve_of(world))
    assert [(str(r.nodes), r.requests[GPU], r.taints[0].key) for r in rooms.new_nodes] == [
        (f"pool=gpu,{ZONE}={zone}", 1, "gpu") for zone in "ab"
    ]
    assert all(GPU not in room.requests for room in rooms.on_nodes.values())


@pytest.mark.parametrize(
    "rule", [{"affinity": {"podAntiAffinity": term(HOSTNAME, "web")}}, {"spread": by_hostname()}]
)
def test_pods_that_keep_apart_need_nodes_however_much_room_there_is(rule):
    world = zones(cpu=16)
    world.run("web", SIX, **rule)
    answer = sized(world)
    assert (answer.nodes_to_add, answer.cannot_follow) == (3, [])


def test_more_room_for_pods_that_keep_apart_goes_to_other_nodes():
    """The lower bound is 2.25 CPUs. To pile the margin on the same nodes would take over 5."""
    world = zones(cpu=16)
    world.run("web", SIX, cpu="250m", affinity={"podAntiAffinity": term(HOSTNAME, "web")})
    world.run("other", SIX * 2, cpu="250m", spread=by_zone())
    answer = sized(world)
    assert (answer.nodes_to_add, answer.reserve["cpu"] <= 3000) == (3, True)


def test_a_pod_that_could_not_follow_is_named_and_gets_nothing():
    world = zones(1)
    world.add_node("a-big", "a", cpu=16)
    world.run_on_disks("db", "a-0 b-0 c-0", cpu=1)
    world.run("apart", "a-0 b-0 c-0", affinity={"podAntiAffinity": term(ZONE, "apart")})
    world.run("bare", "b-0", kind=None)
    world.run("huge", "a-big", cpu=12)
    world.run("waived", "c-0", survive="Ignore", nodeSelector={ZONE: "c"})
    answer = sized(world)
    assert (answer.covered, answer.reserve) == (True, {})
    assert {each.name: each.domains for each in answer.cannot_follow} == {
        "apart": ["a", "b", "c"],
        "bare-0": ["b"],
        "db": ["a", "b", "c"],
        "huge": ["a"],
    }


def test_without_ballast_no_room_helps_a_hard_zone_constraint():
    world = zones()
    world.run("web", SIX * 3, cpu=1, spread=by_zone())
    answer = sized(world, settings=None)
    assert (answer.reserve, answer.cannot_follow[0].pods) == ({}, 6)


def test_the_hostname_as_the_key_keeps_room_for_one_node():
    world = zones()
    world.run("web", SIX * 3, cpu=1)
    assert sized(world, key=HOSTNAME).nodes_to_add == 1


def test_neither_its_own_pods_nor_pending_ones_make_it_grow():
    world = zones(3)
    world.run("web", SIX * 3, cpu=1, spread=by_zone())
    before = sized(world)
    for zone in "abc":
        world.see(pause_pod(f"{zone}-2", cpu=3), f"{zone}-2")
    for _ in range(50):
        world.see(replica("typo", cpu=2), unschedulable=True)
    after = sized(world)
    assert (after.covered, cpus(after)) == (True, cpus(before))
    assert [each.held["cpu"] for each in after.domains] == [3000] * 3


def test_it_gives_up_a_node_of_its_own_once_the_busy_nodes_have_room():
    world = zones()
    world.run("web", "a-0 b-0 c-0 " * 2, cpu=1, spread=by_zone())
    for zone in "abc":
        world.see(pause_pod(f"{zone}-1", cpu=3), f"{zone}-1")
    assert list(rooms_of(reserve_of(world)).on_nodes) == ["a-0", "b-0", "c-0"]


def test_it_keeps_the_node_that_it_bought_for_pods_with_no_requests():
    world = zones(2, "ab")
    apart = {"affinity": {"podAntiAffinity": term(HOSTNAME, "web")}}
    world.run("web", "a-0 b-0", cpu=0, memory=0, **apart)
    assert list(rooms_of(reserve_of(world)).on_nodes) == ["a-1", "b-1"]


def test_pins_and_reports_take_its_room_for_free():
    world = zones(1)
    for zone in "abc":
        world.see(pause_pod(f"{zone}-0", cpu=3), f"{zone}-0")
    totals = build_report(world.view).totals.all
    assert (totals.requested["cpu"], totals.free["cpu"], totals.reserve["cpu"]) == (0, 9000, 9000)
    pod = replica(cpu=1, spread=by_zone(hard=False))
    assert {pin_of(world.admit(pod)) for _ in range(3)} == {"a", "b", "c"}


def test_a_pod_cannot_hide_behind_the_label():
    world, pod = zones(1), pause_pod("a-0", cpu=3)
    pod["spec"]["priority"] = 0
    assert world.see(pod, "a-0") is not None


@pytest.fixture
def saved(tmp_path):
    nodes = [
        objects.node(name, name[0], cpu=3, labels={INSTANCE_TYPE: "m7i.xlarge"})
        for name in SIX.split()
    ]
    pods = []
    for index, node in enumerate((SIX * 3).split()):
        pod = replica("web" if index < 12 else "batch", cpu=1, nodeName=node)
        pod["metadata"] |= {"name": f"pod-{index}", "uid": f"pod-{index}"}
        pods.append(pod)
    path = tmp_path / "cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes + pods}))
    return f"--snapshot={path}"


def test_the_command_gives_the_cost_and_what_giving_way_would_save(saved):
    answer = json.loads(run_ballast("whatif", "reserve", saved, "-o", "json").stdout)
    assert answer["monthlyCost"] == answer["monthlyCostOfNewNodes"] == round(3 * 0.2016 * 730, 2)
    assert {each["name"]: each["nodes"] for each in answer["savings"]} == {"web": 3, "batch": 3}
    done = run_ballast("whatif", "reserve", saved, "--check")
    assert (done.returncode, "add 3 nodes" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("key", "said"),
    [("zone", "no node has the label"), ("kubernetes.io/os", "the only domain"), ("a=b", "alone")],
)
def test_the_command_refuses_a_key_that_cannot_work(saved, key, said):
    done = run_ballast("whatif", "reserve", key, saved)
    assert (done.returncode > 0, said in done.stderr) == (True, True)
