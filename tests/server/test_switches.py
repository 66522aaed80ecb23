"""Each flag that holds Ballast back, on a real cluster."""

import pytest

from tests.support.cluster import by_zone
from tests.support.scheduling import guard_is_on
from tests.support.serving import pin_of
from tests.support.waiting import consistently, eventually
from webhook.api.annotations import DELETION_COST
from webhook.kube.resources import PODS
from webhook.sandbox.objects import ZONE


def bind(cluster, pod, node):
    binding = {"metadata": {"name": pod}, "target": {"name": node}}
    cluster.client.request("POST", PODS.path(cluster.namespace, pod, "binding"), binding)


@pytest.mark.parametrize(
    "mode",
    [pytest.param(mode, marks=pytest.mark.serve(f"--mode={mode}")) for mode in ("Off", "audit")],
)
def test_outside_enforce_nothing_is_pinned_or_refused(cluster, ballast, mode):
    cluster.add_zones(a=1, b=1)
    cluster.capacity_policy(headroom={"cpu": "15"})
    web = cluster.deploy(replicas=2, spread=by_zone(), cpu=4)
    assert web.pins() == {None: 2}
    audited = ballast.metric("ballast_audited_admissions_total")
    assert audited >= 2 if mode == "audit" else audited == 0


@pytest.mark.serve(
    "--no-rescue",
    "--rescue-after=0s",
    "--no-deletion-costs",
    "--no-binding-guard",
    "--scheduler-name=default-scheduler",
    "--scheduler-name=first,second",
)
def test_each_switch_turns_off_its_own_action_and_leaves_pins_on(cluster, ballast):
    cluster.add_zones(a=1, b=1)
    eventually(lambda: pin_of(cluster))
    for scheduler, pinned in (("second", True), ("ballast-scheduler", False)):
        pod = cluster.create_pod("p", spread=by_zone(), schedulerName=scheduler, dry_run=True)
        assert ("nodeSelector" in pod["spec"]) == pinned

    web = cluster.deploy(replicas=4, spread=by_zone())
    stranded = cluster.deploy(
        "slow", replicas=2, spread=by_zone(), schedulerName="second", wait=False
    )
    eventually(stranded.pins, {"a": 1, "b": 1})
    pod = stranded.pods()[0]
    cluster.cordon(f"{pod['spec']['nodeSelector'][ZONE]}-0")
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"status": {"conditions": [refused | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]}}
    cluster.client.patch(
        PODS, pod["metadata"]["name"], status, cluster.namespace, subresource="status"
    )
    consistently(lambda: stranded.pods()[0]["metadata"]["uid"], pod["metadata"]["uid"], seconds=3)
    assert not any(DELETION_COST in p["metadata"]["annotations"] for p in web.pods())

    cluster.capacity_policy(headroom={"cpu": "15"})
    eventually(lambda: guard_is_on(cluster.client))
    large = cluster.create_pod("large", cpu=4, schedulerName="second")
    # The guard refuses only a pod whose scheduler has asked the filter.
    assert not ballast.post("/filter", {"Pod": large, "NodeNames": ["a-0"]}).get("NodeNames")
    bind(cluster, "large", "a-0")
    assert ballast.metric("ballast_bindings_total", outcome="Unguarded") == 1
