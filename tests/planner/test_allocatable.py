from fractions import Fraction

import pytest

from tests.support.planning import app, fleet_of
from webhook.api.errors import InvalidInput
from webhook.planner.allocatable import INSTANCE_TYPE, Reserves
from webhook.planner.catalog import InstanceType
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
