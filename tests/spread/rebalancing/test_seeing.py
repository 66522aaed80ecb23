"""What is reported when no pod may move: in Audit mode, and without the rights."""

import json

import pytest

from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.rebalancing import deploy, lose_zone_c, messages, regain_zone_c
from tests.support.waiting import eventually
from webhook.cli.doctor.findings import Fault
from webhook.cli.doctor.installation import Installation
from webhook.cli.doctor.rebalancing import check_rebalancing
from webhook.kube.resources import SPREAD_POLICIES
from webhook.sandbox import shipped
from webhook.sandbox.objects import ZONE

pytestmark = pytest.mark.serve("--rebalance-after=0s")


def test_audit_and_whatif_report_the_moves_and_make_none(cluster, ballast):
    lose_zone_c(cluster)
    web = deploy(cluster, replicas=6, spread=by_zone(hard=False))
    held = deploy(
        cluster,
        "held",
        spread=by_zone(hard=False),
        annotations={"karpenter.sh/do-not-disrupt": "true"},
    )
    regain_zone_c(cluster, web, held)

    said = f"Would move 2 pods, to take {ZONE} from a=3,b=3,c=0 to a=2,b=2,c=2"
    eventually(lambda: messages(cluster, "WouldRebalance"), [said])
    eventually(lambda: ballast.metric("ballast_rebalance_planned_moves", mode="Audit"), 2)
    # Ballast's own account may list all this, but may not read Ballast's Deployment.
    done = run_ballast("whatif", "rebalance", f"--kubeconfig={ballast.kubeconfig}", "-o", "json")
    answer = json.loads(done.stdout)
    assert [(move["name"], move["destination"]) for move in answer["moves"]] == [
        ("web", {ZONE: "c"})
    ] * 2
    assert [(each["name"], each["reason"]) for each in answer["workloads"]] == [
        ("held", "OptedOut"),
        ("web", None),
    ]
    assert web.pods_by_zone() == {"a": 3, "b": 3}
    assert messages(cluster, "WouldRebalance") == [said]


def test_missing_rights_are_named_and_no_move_starts(cluster, ballast, request):
    rbac = shipped.MANIFESTS / "base" / "rbac.yaml"
    request.addfinalizer(lambda: cluster.sandbox.kubectl("apply", "-f", rbac))
    cluster.sandbox.kubectl("delete", "clusterrolebinding/ballast-rebalance")
    ballast.start(*ballast.flags)  # It asks about its rights as it starts.
    lose_zone_c(cluster)
    cluster.spread_policy(topologyKey=ZONE, rebalance={"mode": "Enforce"})
    regain_zone_c(cluster, deploy(cluster))

    (message,) = eventually(lambda: messages(cluster, "CannotRebalance"))
    assert "cannot create pods/eviction; upgrade the chart" in message

    def conditions():
        status = cluster.client.get(SPREAD_POLICIES, "policy").get("status", {})
        return [
            (c["type"], c["message"])
            for c in status.get("conditions", ())
            if c["status"] == "False"
        ]

    eventually(conditions, [("CanRebalance", message)])
    with pytest.raises(Fault, match="cannot create pods/eviction"):
        check_rebalancing(Installation(cluster.client, shipped.NAMESPACE))
    assert messages(cluster, "MoveStarted") == []
    assert ballast.metric("ballast_rebalance_halted", reason="MissingRights") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag", ["--rebalance=Sometimes", "--rebalance-after=5", "--rebalance-at-once=0"]
)
def test_a_bad_flag_is_refused_by_name(flag):
    done = run_ballast("serve", flag)
    assert done.returncode == 2
    assert flag.partition("=")[0] in done.stderr
