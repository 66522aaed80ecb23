"""No node is given more volumes than it attaches, unless the plan says that it is partial."""

import pytest

from tests.planner.test_current_fleet import node, running
from tests.support import volumes
from tests.support.planning import app, fleet_of, left_out, machine
from webhook.planner import aws
from webhook.planner.catalog import format_catalog, read_catalog

LARGE = machine("large", 4.0, 8)
LIMITED = LARGE._replace(max_volumes=27)


def store(replicas, disks=1, **claim):
    manifest = app("store", replicas, "StatefulSet", cpu="50m")
    templates = [volumes.claim_template(f"data-{at}", "disks") for at in range(disks)]
    manifest["spec"]["volumeClaimTemplates"] = [t | {"spec": t["spec"] | claim} for t in templates]
    return manifest


@pytest.mark.parametrize(("disks", "nodes"), [(1, 4), (3, 12)])
def test_the_catalogues_limit_sets_the_number_of_nodes(on, disks, nodes):
    report = on([LIMITED], store(100, disks))
    assert (fleet_of(report), report.partial) == ({"large": nodes}, False)
    assert report.limited_by == "storage.k8s.io/volumes"


@pytest.mark.parametrize(
    "reporting",
    [
        [node("n0"), volumes.csi_node("n0", 10)],
        [node("n0", allocatable={"attachable-volumes-aws-ebs": 10})],
    ],
)
def test_a_running_nodes_limit_comes_before_the_catalogues(on, reporting):
    report = on([LIMITED], store(100), *reporting)
    assert (fleet_of(report), report.partial) == ({"large": 10}, False)


def test_with_no_limit_known_the_plan_is_partial(on):
    report = on([LARGE], store(100))
    assert "up to 100 volumes on a node" in left_out(report)["StatefulSet default/store"]
    assert (report.partial, on([LARGE], store(2)).partial) == (True, False)


def test_a_type_with_no_limit_is_no_way_round_the_others(on):
    report = on([LIMITED, machine("unknown", 3.0, 8)], store(100))
    assert (fleet_of(report), report.partial) == ({"unknown": 4}, True)


@pytest.mark.parametrize(
    "manifests",
    [
        [store(100, accessModes=["ReadWriteMany"])],
        [store(100), volumes.storage_class("disks", is_manual=True)],
    ],
)
def test_a_volume_that_is_only_mounted_does_not_count(on, manifests):
    assert fleet_of(on([LIMITED], *manifests)) == {"large": 1}


def test_todays_pods_are_not_repacked_past_the_limit(planned):
    hosts = ["n0", "n1", "n2"]
    disk = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pods = [running("db", host, cpu="100m", volumes=disk) for host in hosts * 2]
    cluster = [each for host in hosts for each in (node(host), volumes.csi_node(host, 3))]
    assert planned([*cluster, *pods], [LARGE]).saving.hourly_cost == 8


def test_the_limit_survives_being_written_and_read(write):
    types = [LIMITED, machine("unknown", 3.0, 8)]
    assert read_catalog(write(format_catalog(types), "c.csv")).types == types


@pytest.mark.parametrize(
    ("ebs", "most"),
    [
        ({"MaximumEbsAttachments": 27, "AttachmentLimitType": "shared"}, 24),
        ({"MaximumEbsAttachments": 32, "AttachmentLimitType": "dedicated"}, 31),
        ({}, None),
    ],
)
def test_ec2s_limit_is_taken_less_the_root_volume_and_the_interfaces(ebs, most):
    assert aws.max_volumes({"EbsInfo": ebs, "NetworkInfo": {"MaximumNetworkInterfaces": 3}}) == most
