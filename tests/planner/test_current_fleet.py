"""Today's nodes and pods: what a plan takes from them, and what it would save."""

import itertools
from fractions import Fraction

import pytest

from tests.support.planning import app, fleet_of, left_out, machine, resource
from tests.support.random_cases import REQUIRED
from webhook.api.selectors import INSTANCE_TYPE
from webhook.cli.plan.table import print_report
from webhook.planner.allocatable import Reserves
from webhook.planner.candidates import Filters
from webhook.planner.fleet import HOURS_A_MONTH
from webhook.planner.option_values import Loss
from webhook.sandbox import objects

LARGE = machine("large", 4.0, 8)
SPOT = {"karpenter.sh/capacity-type": "spot"}
_numbers = itertools.count()


def node(name, zone="a", kind="large", labels=None, **details):
    return objects.node(
        name, zone, cpu=8, labels={INSTANCE_TYPE: kind, **(labels or {})}, **details
    )


def running(name, host, kind="StatefulSet", cpu=1, **details):
    pod = objects.pod(
        "default",
        f"{name}-{host}" if kind == "Node" else f"{name}-{next(_numbers)}",
        app=name,
        nodeName=host,
        cpu=cpu,
        **details,
    )
    pod["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return pod


@pytest.fixture
def today(planned):
    return lambda types, *manifests, **options: planned(manifests, types, **options)


def ladder(report):
    return {each.assumption: each.hourly_cost for each in report.saving.assumptions}


def test_nodes_that_no_catalogue_replaces_are_named_with_their_pods(today):
    control_plane = [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
    report = today(
        [LARGE],
        node("linux"),
        node("win", labels={"kubernetes.io/os": "windows"}),
        node("far", "z", labels={"eks.amazonaws.com/compute-type": "fargate"}),
        node("master", taints=control_plane),
        *(running(f"on-{host}", host) for host in ("linux", "win", "far")),
        running("etcd", "master", "Node"),
        running("huge", "", cpu=99),
    )
    assert (report.pods, report.partial, report.current.hourly_cost) == (1, True, 4)
    assert {name: why[:26] for name, why in left_out(report).items()} == {
        "Node win": "it runs on Windows",
        "Node far": "it runs on Fargate",
        "Node master": "it runs on the control pla",
        "StatefulSet default/on-win": "it runs on Windows",
        "StatefulSet default/on-far": "it runs on Fargate",
        "StatefulSet default/huge": "it fits no instance type: ",
    }


@pytest.mark.parametrize(
    ("selector", "labelled", "charged"),
    [
        ({"karpenter.sh/registered": "true"}, None, 1000),
        ({"karpenter.sh/registered": "true"}, 1, 1000),
        ({"karpenter.sh/registered": "true"}, 0, 0),
        ({"example.com/managed": "yes"}, 3, 1000),
        ({"example.com/managed": "yes"}, 1, 0),
        ({"example.com/managed": "yes"}, None, 0),
        (SPOT, 3, 0),
    ],
)
def test_a_daemon_set_is_charged_if_new_nodes_would_have_its_label(
    today, selector, labelled, charged
):
    nodes = (
        []
        if labelled is None
        else [node(f"n{at}", labels=selector if at < labelled else {}) for at in range(3)]
    )
    report = today(
        [LARGE], app("web", 1), app("agent", 1, "DaemonSet", cpu=1, nodeSelector=selector), *nodes
    )
    assert report.resources["cpu"].daemon_sets == charged


def test_a_capacity_policy_selects_planned_nodes_by_the_labels_of_todays(today):
    pool = {"pool": "general"}
    policy = resource(
        "kubeballast.io/CapacityPolicy", headroom={"cpu": 4}, nodeSelector={"matchLabels": pool}
    )
    report = today([LARGE], app("web", 6, cpu=1), policy, node("n0", labels=pool))
    assert (fleet_of(report), report.not_modelled) == ({"large": 2}, [])
    report = today([LARGE], app("web", 6, cpu=1), policy)
    assert report.not_modelled == ["CapacityPolicy it, which selects no planned node"]


def test_a_static_pod_on_every_node_is_charged_to_each(today):
    proxies = [running("kube-proxy", host, "Node") for host in ("n0", "n1")]
    report = today([LARGE], node("n0"), node("n1"), *proxies, app("web", 8, cpu=1))
    assert (fleet_of(report), report.resources["cpu"].daemon_sets) == ({"large": 2}, 2000)


def test_what_a_device_plugin_adds_to_a_type_is_on_offer(today):
    shared = node("n0", kind="gpu", allocatable={"nvidia.com/gpu": 4, "example.com/eni": 9})
    pods = app("infer", 8, limits={"nvidia.com/gpu": 1, "example.com/eni": 1})
    assert fleet_of(today([machine("gpu", 9.0, 8, gpus=1)], shared, pods)) == {"gpu": 2}


@pytest.mark.parametrize(
    ("cores", "given", "pods"), [(16, None, 110), (32, None, 250), (32, 400, 400)]
)
def test_eks_caps_the_pods_of_a_node(cores, given, pods):
    instance = machine("m5.big", 1.0, cores, max_pods=737)
    assert Reserves(max_pods=given).allocatable(instance)["pods"] == pods


def test_the_saving_keeps_each_pod_in_its_zone_and_prices_each_assumption(today):
    types = [
        LARGE,
        machine("medium", 3.5, 8),
        machine("graviton", 3.0, 8, arch="arm64"),
        machine("bursting", 1.0, 8, burstable=True, arch="arm64"),
    ]
    hosts = [f"{zone}-{at}" for zone in "abc" for at in range(2)]
    report = today(
        types, *(node(each, each[0]) for each in hosts), *(running("web", each) for each in hosts)
    )
    saving = report.saving
    assert (report.current.hourly_cost, saving.hourly_cost, saving.share) == (24, 12, 0.5)
    assert ladder(report) == {
        "pods may change zone and node pool, and leave their volumes": 4,
        "other instance types": 3.5,
        "every image runs on arm64": 3,
        "burstable types sustain the load": 1,
    }
    worth = saving.monthly_saving + sum(each.monthly_saving for each in saving.assumptions)
    assert worth == (24 - report.hourly_cost) * HOURS_A_MONTH


def test_the_saving_keeps_dedicated_nodes_apart(today):
    taint = {"key": "db", "effect": "NoSchedule"}
    pods = running("web", "n0"), running("db", "n1", tolerations=[{"key": "db"}])
    report = today([LARGE], node("n0"), node("n1", taints=[taint]), node("idle"), *pods)
    assert (report.saving.hourly_cost, report.hourly_cost) == (8, 4)


def test_an_unpriced_node_and_its_pods_are_on_neither_side(today):
    pods = running("web", "n0"), running("web", "n1"), running("big", "odd", cpu=7)
    report = today([LARGE], node("n0"), node("n1"), node("odd", kind="x9.huge"), *pods)
    assert report.current.unpriced == {"odd": "x9.huge"}
    assert (report.current.hourly_cost, report.saving.hourly_cost, report.saving.pods) == (8, 4, 2)
    assert ladder(report)["pods that are new, resized, left out, Pending or on unpriced nodes"] == 8


@pytest.mark.parametrize(("spot_price", "now", "then"), [(1.0, 6, 5), (0.0, 12, 4)])
def test_both_sides_have_spot_prices_or_neither_has(today, spot_price, now, then):
    nodes = node("s0", labels=SPOT), node("s1", labels=SPOT), node("d0")
    pods = (running("web", each["metadata"]["name"]) for each in nodes)
    report = today([LARGE._replace(spot_price=spot_price)], *nodes, *pods)
    assert (report.current.hourly_cost, report.hourly_cost) == (now, then)
    assert any("priced on demand" in line for line in report.not_modelled) is not bool(spot_price)


def test_nodes_without_their_pods_give_a_cost_but_no_saving(today):
    report = today([LARGE], node("n0"), node("n1"), app("web", 1))
    assert (report.current.hourly_cost, report.saving) == (8, None)


def test_a_running_daemon_set_that_fits_nothing_is_left_out_and_the_rest_is_planned(today):
    report = today(
        [LARGE], node("one"), running("web", "one"), running("agent", "", "DaemonSet", cpu=99)
    )
    assert (report.pods, report.partial) == (1, True)
    assert "it needs cpu 99" in left_out(report)["DaemonSet default/agent"]


def test_only_the_running_workloads_whose_zone_rules_conflict_are_left_out(today):
    """Each fits by itself, but both keep to zone a and away from each other."""
    term = {"topologyKey": objects.ZONE, "labelSelector": {"matchLabels": {"pair": "yes"}}}
    apart = {"podAntiAffinity": {REQUIRED: [term]}}
    stuck = {"affinity": apart, "labels": {"pair": "yes"}, "nodeSelector": {objects.ZONE: "a"}}
    spread = objects.spread_by(objects.ZONE)
    report = today(
        [LARGE],
        *(node(zone, zone) for zone in "ab"),
        *(running("web", zone, spread=spread) for zone in "ab"),
        running("one", "a", **stuck),
        running("two", "", **stuck),
    )
    assert report.pods == 2
    assert sorted(left_out(report)) == ["StatefulSet default/one", "StatefulSet default/two"]


def test_a_workload_that_an_impossible_zone_rule_only_counts_is_still_planned(today):
    any_app = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    everyone = objects.spread_by(objects.ZONE, labelSelector=any_app)
    report = today(
        [LARGE],
        *(node(zone, zone) for zone in "ab"),
        *(running("web", "a", nodeSelector={objects.ZONE: "a"}) for _ in range(5)),
        running("odd", "b", spread=everyone),
    )
    assert (report.pods, list(left_out(report))) == (5, ["StatefulSet default/odd"])


def test_a_running_pod_that_accepts_very_many_zones_is_planned_in_the_clusters(today):
    test = {"key": objects.ZONE, "operator": "In", "values": list("abcdefghijkl")}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [test]}]}}}
    report = today([LARGE], node("one"), running("web", "one", affinity=affinity))
    assert (report.pods, report.partial, report.nodes[0].zones) == (1, False, {"a": 1})


def test_a_node_and_a_pod_of_absurd_size_do_not_overflow_the_solver(today):
    vast = objects.node("vast", "a", cpu="9E", memory="8Ei", labels={INSTANCE_TYPE: "large"})
    pods = running("huge", "vast", cpu="9E", memory="8Ei"), running("web", "vast", cpu="100m")
    report = today([LARGE], vast, *pods)
    assert (report.pods, list(left_out(report))) == (1, ["StatefulSet default/huge"])


@pytest.mark.parametrize(
    ("options", "cost"),
    [
        ({}, 4),
        ({"survive": Loss.ZONE}, 8),
        ({"survive": Loss.NODE}, 8),
        ({"min_nodes": 5}, 20),
        ({"headroom": Fraction(1, 2)}, 8),
        ({"reserves": Reserves(max_pods=2)}, 12),
        ({"reserves": Reserves(flat=Fraction(1, 2))}, 8),
        ({"filters": Filters(exclude=["large"])}, 5),
    ],
)
def test_no_row_of_the_saving_is_cheaper_than_the_options_allow(today, options, cost):
    hosts = [f"n{at}" for at in range(6)]
    cluster = [*(node(host) for host in hosts), *(running("web", host) for host in hosts)]
    zones = {"zones": ["a", "b"]} if options.get("survive") is Loss.ZONE else {}
    report = today([LARGE, machine("other", 5.0, 8)], *cluster, **options, **zones)
    assert {report.hourly_cost, report.saving.hourly_cost, *ladder(report).values()} == {cost}
    assert bool(report.saving.assuming) == bool(options)


def test_every_row_of_the_saving_has_an_autoscalers_maximum(planned):
    target = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"}
    scaler = resource("autoscaling/HorizontalPodAutoscaler", scaleTargetRef=target, maxReplicas=20)
    report = planned([node("n0"), running("web", "n0"), scaler], [LARGE], hpa_at_max=True)
    assert (report.saving.pods, report.saving.hourly_cost, report.saving.share) == (20, 12, -2)


def test_the_table_has_no_row_for_a_fleet_that_the_options_rule_out(today, capsys):
    cluster = [each for z in "abc" for each in (node(z, z), running("web", z, cpu=7))]
    print_report(today([LARGE], *cluster, survive=Loss.ZONE))
    text = capsys.readouterr().out
    assert "Under the options given, their 3 pods would fit on 5 large" in text
    assert ("a month more" in text, "nothing changes" in text) == (True, False)
