"""With no cluster, a check assumes one."""

import pytest

from tests.reports.check.shop import (
    ZONES,
    Shop,
    apart,
    ids_in,
    near,
    verdict_on,
)
from tests.support.volumes import storage_class
from webhook.sandbox.objects import HOSTNAME, ZONE

SHOP = Shop()
WEB_BUDGET = "drain-blocked/shop/PodDisruptionBudget/web"
EBS_ZONE = "topology.ebs.csi.aws.com/zone"


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (SHOP.manifests(), []),
        (
            [
                SHOP.app(
                    "big",
                    20,
                    cpu=500,
                    requests={"nvidia.com/gpu": 8},
                    affinity=apart("big", HOSTNAME),
                )
            ],
            [],
        ),
        ([SHOP.web(), SHOP.budget("web", minAvailable=6)], [WEB_BUDGET]),
        ([SHOP.web(nodeSelector={ZONE: ZONES[0]})], ["zone-loss/shop/Deployment/web"]),
        (
            [SHOP.api(affinity=apart("api", ZONE), survive="1")],
            ["rollout-stalls/shop/Deployment/api"],
        ),
        ([SHOP.db(4)], ["zone-loss/shop/StatefulSet/db"]),
        ([SHOP.app("web", 3, nodeSelector={EBS_ZONE: "x"})], ["zone-loss/shop/Deployment/web"]),
        ([SHOP.db(), storage_class("zonal", allowed=(EBS_ZONE, ["x", "y", "z"]))], []),
        ([SHOP.web(affinity=near("elsewhere", HOSTNAME))], []),
    ],
)
def test_with_no_cluster_it_assumes_three_zones_and_says_so(manifests, expected):
    verdict = verdict_on(manifests, snapshot=None)
    assert (ids_in(verdict), verdict["passes"]) == (expected, not expected)
    assert "ample nodes in three zones" in verdict["assumptions"][0]
