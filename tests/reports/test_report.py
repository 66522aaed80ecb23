"""The capacity report, from a hand-filled state."""

import json
import threading

import pytest
from werkzeug.exceptions import ServiceUnavailable

from tests.support.extender import GPU, Scheduling, pod, record
from tests.support.waiting import eventually
from webhook.api.errors import InvalidInput
from webhook.api.settings import Settings
from webhook.capacity.controllers import collector
from webhook.reports import shared_storage
from webhook.reports.fit import fit

GIB = 2**30


def report(world, **query):
    return json.loads(world.extender.cluster_report(query))


def container(cpu, **fields):
    return {"name": f"c{cpu}", "resources": {"requests": {"cpu": cpu}}, **fields}


def test_a_node_has_every_figure_for_every_resource():
    world = Scheduling()
    world.add_node("n", cpu=4, memory="8Gi", allocatable={GPU: 2, "hugepages-2Mi": 0})
    world.see(pod(cpu=1, memory="1Gi", limits={"cpu": 2, GPU: 1}), "n")
    world.capacity_policy(headroom={"cpu": "25%"})

    def amounts(*values):
        return dict(zip(("cpu", "memory", "ephemeral-storage", "pods", GPU), values, strict=True))

    assert report(world)["nodes"] == [
        {
            "name": "n",
            "ready": True,
            "cordoned": False,
            "tainted": False,
            "schedulable": True,
            "allocatable": amounts(4000, 8 * GIB, 100 * GIB, 110, 2),
            "requested": amounts(1000, GIB, 0, 1, 1),
            "limits": amounts(2000, 0, 0, 0, 1),
            "free": amounts(3000, 7 * GIB, 100 * GIB, 109, 1),
            "headroom": amounts(1000, 0, 0, 0, 0),
            "available": amounts(2000, 7 * GIB, 100 * GIB, 109, 1),
            "unusable": {GPU: 0},
            "devices": [{"name": GPU, "kind": "Card", "total": 2, "allocated": 1, "free": 1}],
        }
    ]


def test_finished_pods_do_not_count_and_terminating_ones_do():
    world = Scheduling()
    world.add_node("n", cpu=4)
    world.see(pod(cpu=1), "n", deletionTimestamp="2030-01-01T00:00:00Z")
    for phase in ("Succeeded", "Failed"):
        world.see(pod(cpu=3) | {"status": {"phase": phase}}, "n")
    requested = report(world)["nodes"][0]["requested"]
    assert (requested["cpu"], requested["pods"]) == (1000, 1)


@pytest.mark.parametrize(
    ("app", "init", "expected"),
    [
        ("100m", [container(2)], 2000),
        (1, [container(1, restartPolicy="Always"), container(3)], 4000),
        (1, [container(3), container(1, restartPolicy="Always")], 3000),
    ],
)
def test_init_containers_and_sidecars_count_in_their_order(app, init, expected):
    world = Scheduling(a=1)
    world.see(pod(cpu=app, initContainers=init), "a-0")
    assert report(world)["totals"]["all"]["requested"]["cpu"] == expected


def test_eight_gpus_free_on_four_nodes_fit_no_pod_of_eight():
    world, large = Scheduling(), pod(limits={GPU: 8})
    for n in range(4):
        world.add_node(f"n{n}", allocatable={GPU: 8})
        world.see(pod(limits={GPU: 6}), f"n{n}")
    totals = report(world)["totals"]["schedulable"]
    assert (totals["free"][GPU], totals["largestSlot"][GPU]) == (8, {"amount": 2, "node": "n0"})
    assert fit(world.view, record(large)).fits == 0


def test_gpus_are_unusable_where_no_known_shape_has_room():
    world = Scheduling()
    for name, taken in (("starved", 15), ("short", 7), ("fine", 0)):
        world.add_node(name, cpu=16, allocatable={GPU: 4})
        world.see(pod(cpu=taken), name)
    world.see(pod(cpu=4, limits={GPU: 1}))
    world.see(pod(cpu=8, limits={GPU: 1}))
    unusable = {node["name"]: node["unusable"][GPU] for node in report(world)["nodes"]}
    assert unusable == {"starved": 4, "short": 2, "fine": 0}


def test_totals_are_split_by_health_and_by_whether_pods_can_come():
    world = Scheduling()
    world.add_node("fine", cpu=1)
    world.add_node("soft", cpu=2, taints=[{"key": "k", "effect": "PreferNoSchedule"}])
    world.add_node("down", cpu=4, ready=False)
    world.add_node("cordoned", cpu=8, cordoned=True)
    world.add_node("tainted", cpu=16, taints=[{"key": "k", "effect": "NoSchedule"}])
    world.add_node("evicting", cpu=32, taints=[{"key": "k", "effect": "NoExecute"}])
    answer = report(world)
    assert answer["counts"] == {
        "all": 6,
        "notReady": 1,
        "cordoned": 1,
        "tainted": 2,
        "schedulable": 2,
    }
    cpus = {name: part["free"]["cpu"] // 1000 for name, part in answer["totals"].items()}
    assert cpus == {"all": 63, "healthy": 59, "unhealthy": 4, "schedulable": 3}
    assert answer["totals"]["schedulable"]["largestSlot"]["cpu"] == {"amount": 2000, "node": "soft"}


def test_nodes_are_grouped_and_selected_by_label():
    world, zone = Scheduling(a=2, b=1, c=1), "topology.kubernetes.io/zone"
    world.add_node("nowhere")
    groups = report(world, groupBy=zone, selector=f"{zone}!=c")["groups"]
    assert [(each["value"], each["totals"]["all"]["allocatable"]["cpu"]) for each in groups] == [
        ("a", 32_000),
        ("b", 16_000),
        (None, 16_000),
    ]


def test_grouping_by_a_label_that_no_node_has_gets_a_warning():
    assert report(Scheduling(a=1), groupBy="zone")["warnings"] == ["no node has the label zone"]


def test_excluded_pods_count_as_free_in_that_report_only():
    world = Scheduling(a=1)
    world.see(pod(cpu=1), "a-0")
    world.see(pod(cpu=2, labels={"queue": "batch"}), "a-0")
    assert report(world, excludePods="queue")["nodes"][0]["requested"]["cpu"] == 1000
    assert report(world)["nodes"][0]["requested"]["cpu"] == 3000


def test_odd_nodes_and_pods_do_not_spoil_the_totals():
    world = Scheduling()
    assert report(world)["totals"]["all"]["nodes"] == 0
    for name in ("huge", "vast"):
        world.add_node(name, cpu=1, memory="7Ei")
    world.see(pod(cpu=3, limits={GPU: 1}), "huge")
    world.see(pod(cpu=5), "a-node-that-is-gone")
    totals = report(world)["totals"]["all"]
    assert totals["allocatable"]["memory"] == 14 * 2**60
    assert (totals["free"]["cpu"], totals["available"]["cpu"], totals["free"][GPU]) == (
        -1000,
        1000,
        -1,
    )


def test_shared_storage_is_measured_or_says_why_not(tmp_path):
    storage = report(Scheduling(Settings(shared_storage=tmp_path)))["sharedStorage"]
    assert 0 < storage["used"] <= storage["total"]
    missing = report(Scheduling(Settings(shared_storage=tmp_path / "gone")))["sharedStorage"]
    assert missing["error"] == "No such file or directory"


def test_a_mount_that_hangs_holds_one_thread_and_no_report(tmp_path, monkeypatch):
    world, mended, calls = Scheduling(Settings(shared_storage=tmp_path)), threading.Event(), []

    def disk_usage(path):
        calls.append(path)
        mended.wait()
        return 3, 2, 1

    monkeypatch.setattr("shutil.disk_usage", disk_usage)
    monkeypatch.setattr(shared_storage, "PATIENCE", 0.05)
    errors = {report(world)["sharedStorage"]["error"] for _ in range(3)}
    assert errors == {"the file system does not answer"}
    eventually(lambda: calls, [tmp_path])
    mended.set()
    eventually(lambda: report(world)["sharedStorage"].get("used"), 2)


def test_a_bad_query_or_a_stale_cache_gets_no_report():
    world = Scheduling(a=1)
    for query in ({"groupby": "zone"}, {"selector": "a=(b"}):
        with pytest.raises(InvalidInput):
            report(world, **query)
    world.stall()
    with pytest.raises(ServiceUnavailable):
        report(world)


def test_gauges_are_each_nodes_own_and_go_with_it():
    world = Scheduling()
    world.add_node("gpu", cpu=8, memory="4Gi", allocatable={GPU: 2})
    world.add_node("plain", cpu=2, memory="1Gi")
    world.see(pod(cpu="500m", memory="1Gi", limits={GPU: 1}), "gpu")

    def gauges():
        samples = (each for family in collector(world.live).collect() for each in family.samples)
        return {
            (each.labels["node"], each.name.removeprefix("ballast_node_free_")): each.value
            for each in samples
            if each.name.startswith("ballast_node_free_")
        }

    plain = {("plain", "cpu_cores"): 2, ("plain", "memory_bytes"): GIB}
    gpu = {("gpu", "cpu_cores"): 7.5, ("gpu", "memory_bytes"): 3 * GIB, ("gpu", "gpus"): 1}
    assert gauges() == plain | gpu
    world.view.nodes.remove("gpu")
    assert gauges() == plain
