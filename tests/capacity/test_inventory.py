"""Cards, slices, shares and DRA classes are counted apart."""

import pytest

from tests.support import devices as dra
from tests.support.builders import World, bare
from tests.support.devices import DRIVER, device, resource_slice, show
from tests.support.extender import GPU
from webhook.api.devices import DeviceKind, unit_of
from webhook.api.selectors import ZONE
from webhook.capacity.controllers import collector
from webhook.cli.capacity.tables import print_report
from webhook.cluster.kinds import Kind
from webhook.dashboard.node_map import drawn_node, total_usage
from webhook.reports.report import Scope, build_report

CARD, SLICE, SHARE, CLASS = DeviceKind
MIG, SHARED = "nvidia.com/mig-1g.5gb", f"{GPU}.shared"
SEVEN_WAYS = {f"{GPU}.count": "8", f"{GPU}.replicas": "7"}


@pytest.mark.parametrize(
    ("allocatable", "labels", "units"),
    [
        ({GPU: 8}, {}, [(CARD, 0)]),
        ({GPU: 7}, {f"{GPU}.count": "8", f"{GPU}.replicas": "1"}, [(CARD, 0)]),
        ({GPU: 56}, SEVEN_WAYS, [(SHARE, 8)]),
        ({GPU: 56}, {f"{GPU}.replicas": "7"}, [(SHARE, 8)]),
        ({GPU: 56}, {f"{GPU}.count": "8"}, [(SHARE, 8)]),
        ({GPU: 56}, {"cloud.google.com/gke-max-shared-clients-per-gpu": "7"}, [(SHARE, 8)]),
        ({GPU: 2, SHARED: 42}, SEVEN_WAYS, [(CARD, 0), (SHARE, 6)]),
        ({SHARED: 42}, {}, [(SHARE, 0)]),
        ({GPU: 56}, {f"{GPU}.count": "56", f"{GPU}.product": "A100-MIG-1g.5gb"}, [(SLICE, 0)]),
        ({GPU: 1, MIG: 7}, {"nvidia.com/mig.strategy": "mixed"}, [(CARD, 0), (SLICE, 0)]),
        ({MIG: 14}, {f"{MIG}.count": "7", f"{MIG}.replicas": "2"}, [(SHARE, 0)]),
        ({GPU: 8}, {f"{GPU}.replicas": "many"}, [(CARD, 0)]),
        ({"amd.com/gpu": 8}, SEVEN_WAYS, [(CARD, 0)]),
    ],
)
def test_labels_tell_what_one_gpu_is(allocatable, labels, units):
    assert [unit_of(resource, labels, allocatable) for resource in allocatable] == units


def counts(figures):
    return [(d.name, d.kind, d.total, d.allocated, d.free) for d in figures.devices]


def test_56_shares_of_8_cards_are_not_56_gpus(capsys):
    world = World()
    world.add_node("whole", allocatable={GPU: 4})
    world.add_node("shared", allocatable={GPU: 56}, labels=SEVEN_WAYS)
    world.add_node("dra")
    world.see(bare(limits={GPU: 3}), "shared")
    show(world, dra.device_class(), resource_slice("dra", 2), resource_slice("gone", 5))
    show(world, dra.allocated(dra.claim("c"), "dra", "gpu-0"))

    report = build_report(world.view)

    assert counts(report.totals.all) == [
        (GPU, CARD, 4, 0, 4),
        (GPU, SHARE, 56, 3, 53),
        (DRIVER, CLASS, 2, 1, 1),
    ]
    meters = total_usage([drawn_node(node) for node in report.nodes])
    assert [meters[each][:2] for each in ("gpu", "share", f"class:{DRIVER}")] == [
        (4, 0),
        (56, 3),
        (2, 1),
    ]
    (gauge,) = (each for each in collector(world.live).collect() if each.name == "ballast_devices")
    free = {s.labels["kind"]: s.value for s in gauge.samples if s.labels["state"] == "free"}
    assert free == {CARD: 4, SHARE: 53, CLASS: 1}
    print_report(report, wide=False)
    printed = " ".join(capsys.readouterr().out.split())
    assert "3/56 shares (5%)" in printed
    assert f"{GPU} Share (of 8 cards) 56 3 53" in printed


def test_a_pool_on_the_network_counts_once_and_only_where_it_is_reached():
    world = World(a=3, b=1)
    in_a = {
        "nodeSelectorTerms": [
            {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
        ]
    }
    show(world, dra.device_class(), resource_slice("fabric", 4, nodeSelector=in_a))

    report = build_report(world.view, Scope(group_by=ZONE))

    assert counts(report.totals.all) == [(DRIVER, CLASS, 4, 0, 4)]
    assert [len(each.totals.all.devices) for each in report.groups] == [1, 0]


def test_a_broken_class_and_an_incomplete_pool_are_named_and_the_rest_is_counted():
    world = World(a=2)
    broken = dra.device_class("broken", f'device.attributes["{DRIVER}"].nope', driver=DRIVER)
    show(world, dra.device_class(), broken, resource_slice("a-0", 2))
    show(world, resource_slice("a-1", [device("only")], of=3))

    report = build_report(world.view)

    assert counts(report.totals.all) == [(DRIVER, CLASS, 3, 0, 3)]
    incomplete, unreadable = report.warnings
    assert incomplete == f"device pool {DRIVER}/a-1 is incomplete: it has 1 of 3 ResourceSlices"
    assert unreadable.startswith("DeviceClass broken is not counted")


def test_with_no_right_to_claims_nothing_is_said_until_a_pod_has_one():
    world = World(a=1)
    show(world, dra.device_class(), resource_slice("a-0", 2))
    world.view.lack(Kind.RESOURCE_CLAIMS)
    report = build_report(world.view)
    assert (report.totals.all.devices, report.warnings, world.view.unseen) == ([], [], [])

    world.see(bare(resourceClaims=dra.using(dra.claim("c"))), "a-0")
    world.view.lack(Kind.RESOURCE_CLAIMS)
    assert "no right to list resourceclaims" in build_report(world.view).warnings[0]
