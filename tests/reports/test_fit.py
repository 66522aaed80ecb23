"""How many fit and why not more, and each node's verdict, from a hand-filled state."""

import pytest

from tests.support.builders import replica
from tests.support.cluster import by_hostname, by_zone
from tests.support.extender import GPU, Scheduling, owned_by, pod, record
from tests.support.planning import app, resource
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.apiserver import Surroundings
from webhook.inputs.manifests import Document
from webhook.inputs.workloads import workload_of
from webhook.reports.explain import explain
from webhook.reports.fit import fit
from webhook.reports.from_manifest import pod_from_manifest
from webhook.sandbox import objects


def fit_of(world, **details):
    return fit(world.view, record(pod(**details)))


def apart(key, name="web", **fields):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": name}}, **fields}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def objections(world, pod_record):
    return {
        verdict.node: [(each.reason, each.detail) for each in verdict.objections]
        for verdict in explain(world.view, pod_record).nodes
    }


def test_idle_cpus_take_nothing_without_a_pod_slot_or_behind_a_cordon():
    world = Scheduling(a=1)
    world.add_node("cordoned", cordoned=True)
    for _ in range(110):
        world.see(pod(cpu="1m"), "a-0")
    answer = fit_of(world)
    assert (answer.fits, answer.runs_out_first, answer.ruled_out) == (0, "pods", {"cordoned": 1})


def test_each_node_says_what_it_runs_out_of():
    world = Scheduling()
    world.add_node("lean", cpu=16, memory="2Gi")
    for name in ("a", "b"):
        world.add_node(name, cpu=10)
    world.capacity_policy(headroom={"cpu": "20%"})
    answer = fit_of(world, cpu=1, memory="1Gi")
    assert [(each.name, each.fits, each.limited_by) for each in answer.nodes] == [
        ("a", 8, "cpu headroom"),
        ("b", 8, "cpu headroom"),
        ("lean", 2, "memory"),
    ]
    assert (answer.fits, answer.runs_out_first, answer.not_modelled) == (18, "cpu headroom", [])


@pytest.mark.parametrize(
    ("spread", "expected"),
    [
        (by_zone(), 4 + 5 + 5),
        (by_zone(maxSkew=3), 4 + 7 + 7),
        (by_zone(minDomains=4), 3),
        (by_zone(hard=False), 4 + 8 + 12),
        (by_hostname(), 24),
    ],
)
def test_the_smallest_domain_holds_the_others_back(spread, expected):
    assert fit_of(Scheduling(a=3, b=2, c=1), cpu=4, spread=spread).fits == expected


def test_several_constraints_are_followed_pod_by_pod_and_said_to_depend_on_order():
    answer = fit_of(Scheduling(a=2, b=1), cpu=1, spread=[by_zone(), by_hostname()])
    # A fourth in zone a would break the zone skew, and a third on b-0 the hostname skew.
    assert [each.fits for each in answer.nodes] == [2, 2, 1]
    assert "order of placement" in answer.not_modelled[0]


@pytest.mark.parametrize(
    ("kind", "name", "selects", "expected"),
    [
        ("Deployment", "web", {"labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}, 6),
        ("Deployment", "api", {"labelSelector": {}, "matchLabelKeys": ["pod-template-hash"]}, 9),
        ("Job", "sum", {"labelSelector": {"matchLabels": {"job-name": "sum"}}}, 9),
    ],
    ids=["three run already", "a new one", "a job"],
)
def test_a_constraint_may_select_by_labels_that_the_controller_adds(kind, name, selects, expected):
    world = Scheduling(a=3, b=1)
    world.place(replica("web", cpu=0), a=3)
    manifest = objects.deployment("default", name, 1, cpu=4, spread=by_zone(**selects))
    written = workload_of(Document("-", manifest | {"kind": kind}))
    admitted = pod_from_manifest(world.view, written, Surroundings())
    assert fit(world.view, admitted.record).fits == expected


def fit_of_files(world, manifest, *others):
    around = Surroundings(Document("-", each) for each in others)
    admitted = pod_from_manifest(world.view, workload_of(Document("-", manifest)), around)
    return fit(world.view, admitted.record, admitted.refusals)


def test_a_daemonset_has_room_only_where_it_does_not_run_yet():
    world = Scheduling(a=1, b=1, c=1)
    world.place(replica("logs", kind="DaemonSet"), a=1, b=1)
    answer = fit_of_files(world, app("logs", 1, "DaemonSet"))
    assert (answer.fits, answer.ruled_out) == (1, {"one pod a node": 2})


@pytest.mark.parametrize(("labels", "fits"), [({"cloud.google.com/gke-nodepool": "a"}, 2), ({}, 0)])
def test_a_managed_cluster_lets_a_gpu_pod_past_the_gpu_taint(labels, fits):
    world = Scheduling()
    world.add_node(
        "gpu", allocatable={GPU: 2}, labels=labels, taints=[{"key": GPU, "effect": "NoSchedule"}]
    )
    workload = workload_of(Document("-", app("train", 1, limits={GPU: 1})))
    admitted = pod_from_manifest(world.view, workload, Surroundings())
    assert fit(world.view, admitted.record).fits == fits
    assert any("ExtendedResourceToleration" in each for each in admitted.unknowns) == (not fits)


def test_a_count_that_was_cut_short_is_a_lower_bound(monkeypatch):
    monkeypatch.setattr("webhook.scheduling.filling.MAX_ONE_BY_ONE", 50)
    answer = fit_of(Scheduling(a=1, b=1), spread=[by_zone(), by_hostname()])
    assert (answer.fits, answer.at_least, answer.runs_out_first) == (50, True, None)


def test_a_quota_or_a_refusal_sets_the_count_and_the_nodes_room_stands_beside_it():
    web = app("web", 1, cpu=4)
    answer = fit_of_files(Scheduling(a=2), web, resource("ResourceQuota", "team", hard={"cpu": 13}))
    assert (answer.fits, answer.room, answer.runs_out_first) == (3, 8, "ResourceQuota team")
    answer = fit_of_files(Scheduling(a=2), web, resource("ResourceQuota", hard={"limits.cpu": 99}))
    assert (answer.fits, answer.room) == (0, 8)
    assert answer.refused == ["ResourceQuota it needs every container to state limits.cpu"]


@pytest.mark.parametrize(
    ("spec", "fits"),
    [
        ({}, 12 + 8 + 4),
        ({"whenUnsatisfiable": "DoNotSchedule"}, 5 + 5 + 4),
        ({"whenUnsatisfiable": "DoNotSchedule", "mode": "Audit"}, 12 + 8 + 4),
        ({"whenUnsatisfiable": "DoNotSchedule", "domains": [{"name": "a"}, {"name": "b"}]}, 9 + 8),
    ],
)
def test_a_spread_policy_in_the_file_holds_pods_back_if_it_makes_them_wait(spec, fits):
    policy = resource("kubeballast.io/SpreadPolicy", topologyKey=ZONE, **spec)
    answer = fit_of_files(Scheduling(a=3, b=2, c=1), app("web", 9, cpu=4), policy)
    assert (answer.fits, "SpreadPolicy it" in answer.limited_by) == (fits, fits < 24)


def test_a_daemonset_gets_one_pod_a_node_whatever_the_policy():
    world = Scheduling(a=3)
    world.capacity_policy(headroom={"cpu": "100%"})
    assert fit(world.view, record(owned_by("DaemonSet", pod()))).fits == 3


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"affinity": apart(HOSTNAME)}, 5),
        ({"affinity": apart(ZONE)}, 2),
        ({"affinity": apart(ZONE, "db")}, 3 * 4),
        ({"affinity": apart(ZONE, namespaces=["elsewhere"])}, 6 * 4),
        ({"affinity": apart("no-such-label")}, 6 * 4),
        ({"affinity": apart(HOSTNAME), "spread": by_zone()}, 2 + 1 + 1),
    ],
)
def test_anti_affinity_keeps_pods_from_each_other_and_from_those_that_run(details, expected):
    world = Scheduling(a=3, b=2, c=1)
    world.see(pod("db", cpu=0), "a-0")
    world.see(pod("web", cpu=0), "b-0")
    answer = fit_of(world, cpu=4, **details)
    assert (answer.fits, answer.not_modelled) == (expected, [])


def test_a_running_pods_anti_affinity_closes_its_domain():
    world = Scheduling(a=2, b=1)
    rival = world.see(pod("db", affinity=apart(ZONE)), "a-0")
    assert fit_of(world).ruled_out == {"pod anti-affinity": 2}
    assert objections(world, record(pod()))["a-1"] == [
        ("pod anti-affinity", f"default/{rival.name} is in {ZONE}=a")
    ]
    world.see(pod("db", affinity=apart(ZONE, namespaceSelector={})), "b-0")
    assert fit_of(world).ruled_out == {"pod anti-affinity": 3}


def test_a_host_port_allows_one_pod_a_node():
    manifest = pod()
    manifest["spec"]["containers"][0]["ports"] = [{"hostPort": 80}]
    answer = fit(Scheduling(a=3).view, record(manifest))
    assert (answer.fits, answer.runs_out_first) == (3, "host port")
    assert answer.not_modelled == []


def test_what_is_not_modelled_is_named():
    world = Scheduling(a=1)
    answer = fit_of(
        world,
        resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}],
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        schedulerName="volcano",
    )
    assert answer.not_modelled == [
        "resource claims, since ResourceClaimTemplate gpu was not found",
        "volume claims not yet bound",
        "the rules of the scheduler volcano",
    ]


def test_verdicts_give_the_numbers():
    world, pool = Scheduling(), {"pool": "web"}
    world.add_node("fine", labels=pool)
    world.add_node("small", cpu=2, labels=pool)
    world.add_node("tight", cpu=4, labels=pool)
    world.add_node("gpu", allocatable={GPU: 4}, labels=pool)
    world.add_node("promised", labels=pool)
    world.add_node("other", taints=[{"key": "db", "value": "x", "effect": "NoSchedule"}])
    world.see(pod(limits={"memory": "96Gi"}), "promised")
    world.capacity_policy(
        headroom={"cpu": 2}, maxLimitRatio={"memory": 1.5}, keepPerFree={GPU: {"cpu": 4}}
    )
    assert objections(world, record(pod(cpu=3, nodeSelector=pool))) == {
        "fine": [],
        "small": [("not enough cpu", "needs 3; 2 of 2 free")],
        "tight": [("cpu headroom", "needs 3; 4 of 4 free, 2 kept")],
        "gpu": [("cpu keepPerFree", "needs 3; 16 of 16 free, 16 kept")],
        "promised": [("memory maxLimitRatio", "adds 64Mi to limits of 96Gi; the cap is 96Gi")],
        "other": [
            ("untolerated taint", "db=x:NoSchedule"),
            ("node selector or affinity", "lacks pool=web"),
        ],
    }


def test_no_pin_is_promised_in_a_namespace_that_the_webhook_is_not_called_for():
    manifest = replica(spread=by_zone())
    manifest["metadata"]["namespace"] = "kube-system"
    answer = explain(Scheduling(a=1, b=1).view, record(manifest))
    assert (answer.choice, answer.reason) == ({}, "NamespaceNotSelected")


def test_a_bound_pod_is_not_in_its_own_way():
    world = Scheduling(a=1, b=1)
    bound = world.see(pod(cpu=16, spread=by_zone(), affinity=apart(HOSTNAME, "web")), "a-0")
    assert objections(world, bound) == {"a-0": [], "b-0": []}
    assert objections(world, record(pod(cpu=0, spread=by_zone())))["a-0"][1:] == [
        (
            "topology spread on topology.kubernetes.io/zone",
            "a has 1, the emptiest has 0, and maxSkew is 1",
        )
    ]
