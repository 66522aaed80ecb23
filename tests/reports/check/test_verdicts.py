"""What is new and what is old, and what each controller does."""

import json

import pytest
import yaml

from tests.bench.company import POOL as COMPANY_POOL
from tests.bench.company import Company
from tests.reports.check.shop import (
    EXAMPLE,
    POOL,
    ZONES,
    Shop,
    by_zone,
    ids_in,
    named,
    pods_of,
    verdict_on,
    with_spec,
)
from tests.support.in_process import call_ballast, json_from
from tests.support.published import node_pool
from webhook.cluster.node_pools import POOL_LABEL
from webhook.reports.check import checking
from webhook.reports.check.problems import Severity
from webhook.sandbox import objects
from webhook.sandbox.objects import HOSTNAME, ZONE

SHOP = Shop()
WEB_BUDGET = "drain-blocked/shop/PodDisruptionBudget/web"
SMALL_PODS_ONLY = SHOP.other(
    "v1", "LimitRange", "small", {"limits": [{"type": "Container", "max": {"cpu": "100m"}}]}
)
RESTRICTED = {"apiVersion": "v1", "kind": "Namespace"}
RESTRICTED["metadata"] = {
    "name": "shop",
    "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
}


def as_hook(manifest):
    manifest["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    return manifest


def block_web(lists):
    [budget] = named(lists["PodDisruptionBudget"], "web")
    budget["spec"]["maxUnavailable"] = 0
    budget["status"] |= {"disruptionsAllowed": 0, "desiredHealthy": 6}


def test_an_old_finding_fails_the_cluster_but_not_a_change(edited):
    path = edited(block_web)
    assert ids_in(json_from("check", "--snapshot", path)) == [WEB_BUDGET]
    verdict = verdict_on([SHOP.web(9)], snapshot=path)
    assert (verdict["passes"], ids_in(verdict, "oldFindings")) == (True, [WEB_BUDGET])
    fixed = verdict_on([SHOP.budget("web", maxUnavailable=1)], snapshot=path)
    assert (fixed["passes"], fixed["oldFindings"]) == (True, [])


@pytest.mark.parametrize(
    ("after", "is_worse"),
    [
        (Severity(0, 2, 4, 3), False),
        (Severity(0, 3, 6, 3), False),  # More replicas.
        (Severity(0, 1, 2, 3), False),  # Fewer.
        (Severity(0, 3, 3, 3), True),
        (Severity(0, 1, 0, 1), True),  # One replica, which never comes back.
        (Severity(1, 2, 4, 3), True),
        (Severity(0, 2, 4, 4), True),
    ],
)
def test_what_counts_as_worse(after, is_worse):
    assert after.exceeds(Severity(0, 2, 4, 3)) is is_worse


def test_a_workload_whose_room_is_taken_points_to_the_change_that_took_it():
    batch = SHOP.app("batch", 6, cpu="5500m", survive="Ignore")
    verdict = verdict_on([SHOP.budget("web", maxUnavailable=1), batch])
    [api] = (each for each in verdict["findings"] if each["id"] == "zone-loss/shop/Deployment/api")
    assert api["line"] == yaml.safe_dump(SHOP.budget("web", maxUnavailable=1)).count("\n") + 2
    assert [each["name"] for each in verdict["waived"]] == ["batch"]


def test_pods_that_a_change_preempts_are_found():
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 9}
    batch = SHOP.app("batch", 6, cpu="7500m", priorityClassName="urgent", survive="Ignore")
    verdict = verdict_on([urgent | {"metadata": {"name": "urgent"}}, batch])
    assert "pods-pending/shop/Deployment/api" in ids_in(verdict)


def test_a_manifest_with_no_replicas_keeps_the_clusters():
    web = SHOP.web(cpu=1)
    del web["spec"]["replicas"]
    assert pods_of(verdict_on([web]), "web") == [2, 2, 2]


def test_a_sidecar_that_running_pods_have_is_counted_in_new_ones(edited):
    def inject(lists):
        for pod in named(lists["Pod"], "web"):
            pod["spec"]["containers"].append({"resources": {"requests": {"cpu": "1"}}})

    verdict = verdict_on([SHOP.web(cpu="7500m")], snapshot=edited(inject))
    assert "needs 8.5" in verdict["findings"][0]["message"]


def test_a_change_that_leaves_no_room_to_surge_fails_and_its_remedy_works():
    [finding] = verdict_on([SHOP.quota("11500m"), SHOP.api()])["findings"][:1]
    assert finding["id"] == "rollout-stalls/shop/Deployment/api"
    assert "maxSurge: 0 and maxUnavailable: 1" in finding["remedy"]
    gentle = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    verdict = verdict_on([SHOP.quota("11500m"), SHOP.api(image="pause:2", strategy=gentle)])
    assert finding["id"] not in ids_in(verdict)


@pytest.mark.parametrize(("limit", "is_pending"), [("200", False), ("48", True)])
def test_an_autoscaler_adds_nodes_for_new_pods_within_its_limit(edited, limit, is_pending):
    def add_karpenter(lists):
        lists["NodePool"].append(
            node_pool(zones=ZONES, labels={POOL: "shop"}, limits={"cpu": "200"}, used={"cpu": "48"})
        )
        for node in lists["Node"]:
            node["metadata"]["labels"][POOL_LABEL] = "default"

    change = [SHOP.app("batch", 8, cpu=5, survive="Ignore")]
    change.append(node_pool(zones=ZONES, labels={POOL: "shop"}, limits={"cpu": limit}))
    verdict = verdict_on(change, snapshot=edited(add_karpenter))
    pending = [each for each in verdict["findings"] if each["rule"] == "pods-pending"]
    assert ["limit of 48" in each["message"] for each in pending] == [True] * is_pending


def test_an_unreadable_pod_fails_the_check_but_a_tenants_junk_status_does_not(edited):
    def add_junk(lists):
        metadata = {"name": "cluster-autoscaler-status", "namespace": "shop"}
        lists["ConfigMap"].append({"metadata": metadata, "data": {"status": "junk"}})

    verdict = json_from("check", "--snapshot", edited(add_junk))
    assert (verdict["passes"], "ConfigMap shop/" in verdict["notModelled"][0]) == (True, True)
    verdict = json_from("check", "--snapshot", edited(lambda lists: lists["Pod"][0].update(spec=1)))
    assert (verdict["passes"], verdict["missing"][0][:14]) == (False, "Pod shop/admin")


def test_a_gate_a_wide_skew_and_a_lone_stateful_pod_are_told_truly():
    verdict = verdict_on([SHOP.web(schedulingGates=[{"name": "a"}], spread=by_zone(maxSkew=6))])
    assert [each["rule"] for each in verdict["warnings"]] == ["no-spread", "not-judged"]
    assert "schedulingGates" in verdict["warnings"][1]["message"]
    assert "1 of its 1 pods" in verdict_on([SHOP.db(1)], snapshot=None)["findings"][0]["message"]


def test_a_remedy_covers_every_zone_of_its_finding():
    remedy = verdict_on([SHOP.web(cpu="4100m")])["findings"][0]["remedy"].lower()
    assert all(f"for {zone}, add" in remedy for zone in ZONES)
    assert "the largest has 8" in verdict_on([SHOP.web(cpu=9)])["findings"][0]["remedy"]


def test_a_remedy_for_some_of_a_findings_nodes_says_that_the_others_need_one_too():
    loss, drain = verdict_on([SHOP.web(cpu="4100m")])["findings"]
    assert ["likewise" in each["remedy"] for each in (loss, drain)] == [False, True]


def test_a_new_findings_remedy_asks_for_no_node_that_only_old_findings_need(tmp_path):
    company = Company(30)
    company.save(path := tmp_path / "company.json")
    new = objects.deployment("team-0", "new", 3, cpu=6, nodeSelector={COMPANY_POOL: "general"})
    verdict = verdict_on([new], snapshot=path)
    assert len(verdict["oldFindings"]) > 20
    assert all(each["remedy"] for each in verdict["oldFindings"])
    remedies = " ".join(each["remedy"] for each in verdict["findings"])
    assert ("m5." in remedies, "g5." in remedies) == (True, False)  # Only old ones lack a GPU.


def test_a_workload_that_scales_to_zero_is_tried_with_one_pod():
    spec = {"scaleTargetRef": {"name": "web"}, "maxReplicaCount": 6}
    scaler = SHOP.other("keda.sh/v1alpha1", "ScaledObject", "web", spec)
    assert WEB_BUDGET in ids_in(verdict_on([scaler, SHOP.budget("web", minAvailable=1)]))


def test_a_budget_or_a_quota_is_tried_at_both_ends_of_an_autoscaler_that_is_in_no_file(edited):
    def lower_the_minimum(lists):
        lists["HorizontalPodAutoscaler"][0]["spec"]["minReplicas"] = 1

    budget = verdict_on([SHOP.budget("worker", minAvailable=1)], snapshot=edited(lower_the_minimum))
    assert ids_in(budget) == ["drain-blocked/shop/PodDisruptionBudget/worker"]
    # The shop requests 10.85 CPUs today, and 11.85 with four workers.
    assert "pods-pending/shop/Deployment/worker" in ids_in(verdict_on([SHOP.quota("11500m")]))
    assert verdict_on([SHOP.quota("13")])["passes"]


@pytest.mark.parametrize("is_suspended", [True, False])
def test_a_suspended_job_takes_no_room(is_suspended):
    template = SHOP.app("batch", 1, cpu=4, restartPolicy="Never")["spec"]["template"]
    spec = {"parallelism": 20, "suspend": is_suspended, "template": template}
    assert verdict_on([SHOP.other("batch/v1", "Job", "batch", spec)])["passes"] is is_suspended


def test_a_scale_down_may_empty_zones_unless_ballast_steers_it():
    assert "zone-loss/shop/Deployment/web" in ids_in(verdict_on([SHOP.web(2)]))
    assert pods_of(verdict_on([SHOP.web(2)], "--with-ballast"), "web") == [1, 1]


def test_ballast_gets_pods_past_a_lost_zone():
    change = [SHOP.web(spread=by_zone(nodeTaintsPolicy="Ignore"))]
    assert (verdict_on(change)["passes"], verdict_on(change, "--with-ballast")["passes"]) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (SHOP.web(priorityClassName="absent"), "refused/shop/Deployment/web"),
        (SHOP.web(labels={"app": "other"}), "refused/shop/Deployment/web"),
        (SHOP.web(survive="Mostly"), "invalid-requirement/shop/Deployment/web"),
        (SHOP.web(survive="5"), "zone-loss/shop/Deployment/web"),
        (SHOP.db(cpu=9), "rollout-stalls/shop/StatefulSet/db"),
        (
            SHOP.app(
                "new", 1, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "no"}}]
            ),
            "pods-pending/shop/Deployment/new",
        ),
        (SHOP.budget("agent", maxUnavailable=1), None),
        (SMALL_PODS_ONLY, "refused/shop/Deployment/admin"),
        (RESTRICTED, "refused/shop/DaemonSet/agent"),
        (with_spec(SHOP.db(), podManagementPolicy="Parallel"), "refused/shop/StatefulSet/db"),
        (with_spec(SHOP.db(), volumeClaimTemplates=[]), "refused/shop/StatefulSet/db"),
        (
            SHOP.web(strategy={"type": "Recreate", "rollingUpdate": {}}),
            "refused/shop/Deployment/web",
        ),
        (with_spec(SHOP.app("new", 1), selector=None), "refused/shop/Deployment/new"),
        (as_hook(SHOP.web(cpu="4100m")), "zone-loss/shop/Deployment/web"),
    ],
)
def test_other_changes(manifest, expected):
    assert ids_in(verdict_on([manifest]))[:1] == [expected] * bool(expected)


def test_what_passes_by_luck_or_is_not_judged_is_named():
    other = SHOP.other("example.com/v1", "Database", "orders", {"replicas": 3})
    test = SHOP.app("probe", 2, cpu=99)
    test["metadata"]["annotations"] = {"helm.sh/hook": "test"}
    verdict = verdict_on([SHOP.app("cart", 3), SHOP.budget("crat", minAvailable=1), other, test])
    assert verdict["passes"]
    assert ids_in(verdict, "warnings") == [
        "no-spread/shop/Deployment/cart",
        "budget-selects-nothing/shop/PodDisruptionBudget/crat",
        "not-judged/shop/Database/orders",
    ]
    done = call_ballast("check", "-", "--snapshot", EXAMPLE, stdin=json.dumps(other))
    assert done.stdout.startswith("Passes, but 1 object could not be judged.")


@pytest.mark.parametrize(
    ("manifest", "rule"),
    [
        (SHOP.web(0), "downtime"),
        (SHOP.web(strategy={"type": "Recreate"}), "downtime"),
        (with_spec(SHOP.api(), replicas=None), "not-judged"),
        (SHOP.web(schedulerName="other"), "not-judged"),
        (SHOP.autoscaler("wbe", 1, 3), "not-judged"),
        (SHOP.other("resource.k8s.io/v1", "DeviceTaintRule", "all", {}), "not-judged"),
        (SHOP.other("storage.k8s.io/v1", "CSIDriver", "disk.example.com", {}), "not-judged"),
    ],
)
def test_changes_that_pass_with_a_warning(manifest, rule):
    verdict = verdict_on([manifest])
    assert (verdict["passes"], [each["rule"] for each in verdict["warnings"]]) == (True, [rule])


def test_what_a_controller_in_the_files_made_is_not_counted_again():
    lists = json.loads(EXAMPLE.read_text())["items"]
    made = [
        item | {"apiVersion": each["apiVersion"], "kind": each["kind"].removesuffix("List")}
        for each in lists
        if each["kind"] in ("ReplicaSetList", "PodList")
        for item in named(each["items"], "web")
    ]
    verdict = verdict_on([SHOP.web(), *made])
    assert (verdict["passes"], verdict["warnings"], pods_of(verdict, "web")) == (True, [], [2] * 3)


def test_a_class_in_the_files_is_tried_on_the_workloads_that_name_it(edited):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}}

    def use_it(lists):
        lists["RuntimeClass"].append(runtime)
        for each in named(lists["Deployment"] + lists["ReplicaSet"], "web"):
            each["spec"]["template"]["spec"]["runtimeClassName"] = "vm"

    narrowed = runtime | {"scheduling": {"nodeSelector": {ZONE: ZONES[0]}}}
    assert verdict_on([runtime], snapshot=edited(use_it))["passes"]
    assert "zone-loss/shop/Deployment/web" in ids_in(
        verdict_on([narrowed], snapshot=edited(use_it))
    )


def test_a_missing_account_is_an_old_finding_until_the_files_mend_it(edited):
    def use_it(lists):
        for each in named(lists["Deployment"] + lists["ReplicaSet"], "web"):
            each["spec"]["template"]["spec"]["serviceAccountName"] = "gone"

    path, account = edited(use_it), SHOP.other("v1", "ServiceAccount", "gone", {})
    old = verdict_on([SHOP.api()], snapshot=path)["oldFindings"]
    assert (old[0]["id"], old[0]["remedy"]) == (
        "zone-loss/shop/Deployment/web",
        "Create ServiceAccount gone.",
    )
    for cure in (account, SHOP.web()):
        verdict = verdict_on([cure], snapshot=path)
        assert (verdict["passes"], verdict["oldFindings"]) == (True, [])

    whole = json.loads(path.read_text())
    whole["items"] = [each for each in whole["items"] if each["kind"] != "ServiceAccountList"]
    path.write_text(json.dumps(whole))
    assumed = json_from("whatif", "lose", ZONE, "--snapshot", path)["assumptions"]
    assert "A replacement may be refused: serviceaccounts were not listed." in assumed


def test_in_a_roomy_cluster_few_drains_are_played_and_the_findings_are_the_same(
    edited, monkeypatch
):
    def grow(lists):
        for index in range(30):
            node = json.loads(json.dumps(lists["Node"][index % 6]))
            node["metadata"]["name"] = node["metadata"]["labels"][HOSTNAME] = f"spare-{index}"
            lists["Node"].append(node)

    path, reached, real = edited(grow), [], checking.affected_nodes
    change = [SHOP.api(2), SHOP.budget("web", "second", minAvailable=1)]
    monkeypatch.setattr(
        checking, "affected_nodes", lambda *a: reached.append(real(*a)) or reached[-1]
    )
    few = ids_in(verdict_on(change, snapshot=path))
    monkeypatch.setattr(checking, "affected_nodes", lambda *_: None)
    assert (few, len(few)) == (ids_in(verdict_on(change, snapshot=path)), 2)
    assert len(reached[0]) <= 2


def test_a_limit_range_that_cannot_be_read_is_named_and_the_rest_is_answered(edited):
    odd = with_spec(SMALL_PODS_ONLY, limits=[{"type": "Container", "max": {"cpu": "many"}}])
    path = edited(lambda lists: lists["LimitRange"].append(odd))
    answer = json_from("whatif", "lose", ZONE, "--snapshot", path)
    assert (answer["survives"], len(answer["scenarios"])) == (False, 3)
    assert "many" in answer["skipped"][0]["message"]
