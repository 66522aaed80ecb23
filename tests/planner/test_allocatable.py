from fractions import Fraction

import pytest

from tests.support.planning import app, fleet_of
from webhook.api.errors import InvalidInput
from webhook.api.selectors import INSTANCE_TYPE
from webhook.planner.allocatable import Reserves
from webhook.planner.catalog import InstanceType
from webhook.planner.option_values import NodeImage
from webhook.sandbox import objects

MIB = 1 << 20
M5 = InstanceType("m5.large", "", 0.096, 2000, 8192, max_pods=29)
C5N = InstanceType("c5n.xlarge", "", 0.216, 4000, 10752, max_pods=58)
I4I = InstanceType("i4i.32xlarge", "", 10.9824, 128_000, 1 << 20, max_pods=737)


def running(instance, memory):
    return objects.node("n1", cpu=4, memory=memory, labels={INSTANCE_TYPE: instance.name})


def test_by_default_allocatable_is_what_eks_gives():
    assert Reserves().allocatable(M5) == {"cpu": 1930, "memory": 6903 * MIB, "pods": 29}
    assert Reserves().allocatable(C5N)["cpu"] == 3920
    assert Reserves().allocatable(I4I)["memory"] == 961470 * MIB


def test_a_flat_reserve_replaces_the_others():
    amounts = Reserves(flat=Fraction(1, 4), max_pods=110).allocatable(M5)
    assert amounts == {"cpu": 1500, "memory": 6144 * MIB, "pods": 110}


def test_a_pod_that_fits_the_estimate_but_not_the_real_node_is_refused(planned):
    """aws/karpenter-provider-aws#1959"""
    pod = app("big", 1, memory="9037933121")
    assert fleet_of(planned([pod], [C5N])) == {"c5n.xlarge": 1}
    with pytest.raises(InvalidInput, match=r"needs memory 8.4Gi, .* 8.3Gi, on c5n.xlarge"):
        planned([pod, running(C5N, "8739468Ki")], [C5N])
    with pytest.raises(InvalidInput, match="needs memory"):
        planned([pod], [C5N], reserves=Reserves(memory_overhead=Fraction(12, 100)))


def test_a_pod_that_fits_the_real_node_but_not_the_estimate_is_planned(planned):
    """aws/karpenter-provider-aws#6611"""
    pod = app("big", 1, memory="1000000Mi")
    with pytest.raises(InvalidInput, match="needs memory"):
        planned([pod], [I4I])
    assert fleet_of(planned([pod, running(I4I, "1007423Mi")], [I4I])) == {"i4i.32xlarge": 1}


@pytest.mark.parametrize(
    ("image", "instance", "given", "pods", "reserved_for"),
    [
        (None, M5, 110, 110, 29),
        (None, I4I, 110, 110, 737),
        (NodeImage.BOTTLEROCKET, M5, 110, 110, 110),
        (NodeImage.BOTTLEROCKET, I4I, None, 250, 250),
        (NodeImage.AUTO_MODE, I4I, 400, 110, 110),
        (NodeImage.AUTO_MODE, M5, None, 29, 29),
    ],
)
def test_the_memory_reserve_follows_the_node_image(image, instance, given, pods, reserved_for):
    amounts = Reserves(max_pods=given, image=image).allocatable(instance)
    usual = Reserves().allocatable(instance)["memory"]
    assert amounts["pods"] == pods
    assert amounts["memory"] == usual + 11 * (instance.max_pods - reserved_for) * MIB


@pytest.mark.parametrize(
    ("system", "mib"), [("Bottlerocket OS 1.42", 6012), ("Amazon Linux", 6903)]
)
def test_the_image_is_that_of_todays_nodes(planned, system, mib):
    today = running(C5N, "8Gi")
    today["status"]["nodeInfo"] = {"osImage": system}
    report = planned([app("web", 1), today], [M5], reserves=Reserves(max_pods=110))
    assert report.nodes[0].allocatable["memory"] == mib * MIB


@pytest.mark.parametrize(
    ("memory", "warnings"),
    [
        ("512m", ["memory: 512m is in thousandths of a byte; 512Mi may have been meant"]),
        ("512", ["memory: 512 is in bytes; 512Mi may have been meant"]),
        ("1181116006400m", []),
        ("512M", []),
        ("0", []),
    ],
)
def test_an_amount_of_memory_that_cannot_have_been_meant_gets_a_warning(planned, memory, warnings):
    report = planned([app("web", 1, memory=memory)], [M5])
    assert report.warnings == [f"Deployment default/web: {each}" for each in warnings]
