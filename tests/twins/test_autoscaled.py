"""The judge of the autoscaled histories, on made-up outcomes."""

import pytest

from tests.twins.autoscaled import AutoscaledHistory, Step, delays, faults

HISTORY = AutoscaledHistory("karpenter", "a", {"web": "soft"}, (("scale", "web", 12),))
STOCK = [Step([(0, 4), (5, 12)], skew=12, nodes=3, bought=2)]


@pytest.mark.parametrize(("running", "nodes", "count"), [(12, 6, 0), (11, 3, 1), (12, 7, 1)])
def test_fewer_pods_or_more_than_a_node_for_each_zone_is_a_fault(running, nodes, count):
    assert len(faults(HISTORY, [Step([(5, running)], 0, nodes, 2)], STOCK)) == count


def test_a_delay_lasts_until_the_pods_run_and_stay_running():
    ballast = [Step([(0, 4), (3, 12), (4, 11), (9, 12)], 0, 3, 2)]
    assert [delay for _, delay in delays(HISTORY, ballast, STOCK)] == [4]
