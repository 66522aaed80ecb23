from collections import Counter
from fractions import Fraction

import pytest

from tests.support.cluster import by_hostname, by_zone
from tests.support.planning import app, avoiding, fleet_of, machine
from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE
from webhook.planner.allocatable import Reserves
from webhook.planner.option_values import Loss
from webhook.sandbox.objects import pod, spread_by

SMALL, LARGE = machine("small", 1.0, 2), machine("large", 3.0, 8)
GPU = machine("gpu", 9.0, 8, gpus=2, gpu_manufacturer="NVIDIA")
ARM = machine("arm", 0.5, 2, arch="arm64")


def pods_by_zone(report, name):
    zones = Counter()
    for each in report.placement:
        zones[each.zone] += each.count * each.pods.get(f"Deployment default/{name}", 0)
    return +zones


def test_types_are_mixed_unless_one_is_asked_for(on):
    web = app("web", 9, cpu=1)
    assert fleet_of(on([SMALL, LARGE], web)) == {"large": 1, "small": 1}
    single = on([SMALL, LARGE], web, single_type=True)
    assert (fleet_of(single), single.lower_bound) == ({"small": 5}, 5.0)
    assert [choice.hourly_cost for choice in single.alternatives] == [6.0]


def test_a_gpu_given_only_as_a_limit_is_planned_for(on):
    report = on([SMALL, GPU], app("train", 3, limits={"nvidia.com/gpu": 1}))
    assert (fleet_of(report), report.limited_by) == ({"gpu": 2}, "nvidia.com/gpu")


def test_pod_slots_count_daemon_sets_too(on):
    types = [machine("few", 1.0, 64, max_pods=5)]
    report = on(types, app("web", 9), app("logs", 1, kind="DaemonSet"))
    assert (fleet_of(report), report.limited_by) == ({"few": 3}, "pods")


def test_a_daemon_set_is_charged_only_where_it_matches(on):
    agent = app("agent", 1, "DaemonSet", cpu=1, nodeSelector={"kubernetes.io/arch": "arm64"})
    assert fleet_of(on([SMALL, ARM], app("web", 2, cpu=2), agent)) == {"small": 2}
    report = on([ARM], app("web", 2, cpu=1), agent)
    assert (fleet_of(report), report.resources["cpu"].daemon_sets) == ({"arm": 2}, 2000)


def test_labels_that_no_catalogue_knows_become_node_pools(on):
    pools = [app(name, 1, nodeSelector={"team": name}) for name in ("red", "blue")]
    report = on([SMALL], *pools, app("anywhere", 2))
    assert sorted(each.labels["team"] for each in report.placement) == ["blue", "red"]
    assert fleet_of(report) == {"small": 2}


@pytest.mark.parametrize(
    ("replicas", "skew", "nodes"), [(5, 1, 5), (5, 2, 3), (6, 3, 2), (2, 9, 1)]
)
def test_hostname_spread_takes_replicas_over_skew_nodes(on, replicas, skew, nodes):
    report = on([SMALL, LARGE], app("web", replicas, spread=by_hostname(maxSkew=skew)))
    assert (fleet_of(report), report.optimal) == ({"small": nodes}, True)


def test_a_spread_counts_the_pods_of_every_workload_that_it_selects(on):
    shared = {"labels": {"tier": "edge"}}
    spread = by_hostname(maxSkew=2, labelSelector={"matchLabels": {"tier": "edge"}})
    report = on([SMALL], app("a", 3, spread=spread, **shared), app("b", 3, spread=spread, **shared))
    assert fleet_of(report) == {"small": 3}
    assert report.limited_by.startswith("at most 2 to a node of Deployment default/a")


def test_zone_spread_puts_nodes_in_every_zone(on):
    web = app("web", 7, spread=by_zone())
    assert sorted(pods_by_zone(on([SMALL], web), "web").values()) == [2, 2, 3]
    assert pods_by_zone(on([SMALL], web, zones=["x", "y"]), "web").keys() == {"x", "y"}


def test_a_zone_selector_names_a_zone(on):
    report = on([SMALL], app("db", 1, nodeSelector={ZONE: "eu-west-1c"}))
    assert report.nodes[0].zones == {"eu-west-1c": 1}


def test_anti_affinity_reaches_only_the_namespaces_that_it_names(on):
    noisy = app("noisy", 1, namespace="other")
    assert fleet_of(on([SMALL], app("db", 1, affinity=avoiding("noisy")), noisy)) == {"small": 1}
    everywhere = avoiding("noisy", namespaceSelector={})
    assert fleet_of(on([SMALL], app("db", 1, affinity=everywhere), noisy)) == {"small": 2}


def test_pods_with_one_host_port_never_share_a_node(on):
    proxies = [app("a", 2), app("b", 1)]
    for each in proxies:
        each["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"hostPort": 443}]
    assert fleet_of(on([SMALL], *proxies)) == {"small": 3}


def test_on_the_host_network_a_container_port_is_a_host_port(on):
    proxy = app("proxy", 3, hostNetwork=True)
    assert fleet_of(on([SMALL], proxy)) == {"small": 1}
    proxy["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
    assert fleet_of(on([SMALL], proxy)) == {"small": 3}


@pytest.mark.parametrize(
    ("allowed", "namespace", "nodes"),
    [
        ({"defaultRequest": {"cpu": 2}, "default": {"cpu": "100m"}}, "default", 3),
        ({"default": {"cpu": 2}}, "default", 3),
        ({"max": {"cpu": 2}}, "default", 3),
        ({"min": {"cpu": 2}}, "default", 3),
        ({"default": {"cpu": 2}}, "other", 1),
    ],
)
def test_a_limit_range_gives_requests_to_its_namespaces_pods(on, allowed, namespace, nodes):
    web = app("web", 3)
    del web["spec"]["template"]["spec"]["containers"][0]["resources"]
    limits = {"limits": [allowed | {"type": "Container"}]}
    limit_range = {"kind": "LimitRange", "metadata": {"namespace": namespace}, "spec": limits}
    assert fleet_of(on([SMALL], web, limit_range)) == {"small": nodes}


def test_a_runtime_class_adds_its_overhead(on):
    kata = {"kind": "RuntimeClass", "metadata": {"name": "kata"}}
    kata["overhead"] = {"podFixed": {"cpu": 1}}
    report = on([SMALL], app("boxed", 3, cpu=1, runtimeClassName="kata"), kata)
    assert (fleet_of(report), report.not_modelled) == ({"small": 3}, [])


def test_a_job_may_select_the_label_that_its_controller_adds(on):
    own = avoiding("", labelSelector={"matchLabels": {"job-name": "train"}})
    job = app("train", 1, "Job", affinity=own)
    job["spec"]["parallelism"] = 3
    assert fleet_of(on([SMALL], job)) == {"small": 3}


@pytest.mark.parametrize(("keys", "nodes"), [("matchLabelKeys", 3), ("mismatchLabelKeys", 2)])
def test_label_keys_narrow_an_anti_affinity(on, keys, nodes):
    tenants = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    affinity = avoiding("", labelSelector=tenants, **{keys: ["app"]})
    report = on([SMALL], app("a", 3, affinity=affinity), app("b", 3, affinity=affinity))
    assert fleet_of(report) == {"small": nodes}


def test_a_spread_by_revision_counts_one_deployment_alone(on):
    edge = {"tier": "edge"}
    spread = by_hostname(labelSelector={"matchLabels": edge}, matchLabelKeys=["pod-template-hash"])
    both = [app(name, 2, spread=spread, labels=edge) for name in "ab"]
    assert fleet_of(on([SMALL], *both)) == {"small": 2}


def test_bare_pods_that_avoid_each_other_are_one_shape(on, monkeypatch):
    monkeypatch.setattr("webhook.planner.formulation.MAX_SHAPES", 1)
    pods = [pod("default", f"p{at}", app="x", affinity=avoiding("x")) for at in range(400)]
    report = on([SMALL], *pods)
    assert (fleet_of(report), report.optimal) == ({"small": 400}, True)


def test_pods_that_one_workload_avoids_may_share_a_node_with_each_other(on):
    edge = {"tier": "edge"}
    shy = app("shy", 2, labels=edge, affinity=avoiding("", labelSelector={"matchLabels": edge}))
    others = [app(name, 2, labels=edge) for name in "ab"]
    assert fleet_of(on([SMALL], shy, *others)) == {"small": 3}


@pytest.mark.parametrize("crowded", "abc")
def test_a_single_type_need_not_fit_in_a_zone_that_pods_can_do_without(on, crowded):
    agent = app("agent", 1, "DaemonSet", cpu=2, nodeSelector={ZONE: crowded})
    db = app("db", 2, cpu=1, affinity=avoiding("db", key=ZONE))
    report = on([SMALL, LARGE], db, agent, single_type=True, zones=list("abc"))
    assert (fleet_of(report), report.lower_bound) == ({"small": 2}, 2.0)


def test_headroom_and_a_minimum_add_nodes(on):
    web = app("web", 8, cpu=1)
    assert fleet_of(on([LARGE], web, headroom=Fraction(1, 10))) == {"large": 2}
    report = on([SMALL, LARGE], web, min_nodes=3)
    assert (fleet_of(report), report.optimal) == ({"small": 4}, True)


def test_a_priced_root_volume_favours_fewer_nodes_and_holds_storage(on):
    disk = Reserves(flat=Fraction(0), root_volume=100 << 30)
    report = on([SMALL, LARGE], app("web", 4, cpu=1), reserves=disk, volume_price=14.6)
    assert (fleet_of(report), report.hourly_cost) == ({"large": 1}, 5.0)
    hungry = app("cache", 3, requests={"ephemeral-storage": "40Gi"})
    assert fleet_of(on([SMALL], hungry, reserves=disk)) == {"small": 2}


def test_surviving_a_node_prefers_small_nodes_when_the_spare_is_cheaper(on):
    report = on([SMALL, LARGE], app("web", 8, cpu=1), survive=Loss.NODE)
    assert (fleet_of(report), report.optimal) == ({"small": 5}, True)


def test_surviving_a_node_under_a_zone_spread_takes_a_spare_in_each_zone(on):
    report = on([SMALL, LARGE], app("web", 3, cpu=1, spread=by_zone()), survive=Loss.NODE)
    assert list(report.nodes[0].zones.values()) == [2, 2, 2]


def test_surviving_a_zone_takes_half_as_much_again_and_keeps_the_spread(on):
    report = on([SMALL], app("web", 12, cpu=1, spread=by_zone()), survive=Loss.ZONE)
    assert (list(report.nodes[0].zones.values()), report.optimal) == ([3, 3, 3], True)
    assert list(pods_by_zone(report, "web").values()) == [4, 4, 4]
    assert "zone rules may keep Deployment default/web Pending" in report.warnings[0]


def test_surviving_a_zone_does_not_triple_the_room_for_single_pods(on):
    singles = [app(f"app{at}", 1, cpu=2) for at in range(6)]
    assert fleet_of(on([SMALL], *singles, survive=Loss.ZONE)) == {"small": 9}


def test_what_is_not_modelled_is_named(on):
    report = on(
        [SMALL],
        app("soft", 2, spread=by_zone(hard=False)),
        app("racks", 2, spread=spread_by("example.com/rack")),
        app("named", 1, nodeSelector={"kubernetes.io/hostname": "n1"}),
        app("disk", 1, requests={"ephemeral-storage": "1Gi", "example.com/fpga": 1}),
        app("boxed", 1, runtimeClassName="kata"),
        app("shy", 1, "DaemonSet", affinity=avoiding("soft")),
        ignored_resources=["example.com/fpga"],
    )
    assert [line.partition(": ")[0] for line in report.not_modelled] == [
        "RuntimeClass kata, which is in no file",
        "requests for ephemeral-storage, without --root-volume",
        "requests for example.com/fpga",
        "spread that is only preferred (ScheduleAnyway)",
        "spread over example.com/rack",
        "a choice of node by name",
        "the anti-affinity of a DaemonSet",
    ]


def in_zones(names):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": list(names)}]}
    required = {"nodeSelectorTerms": [term]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


IMPOSSIBLE = {
    "default/web fits no instance type: it needs cpu 9, .* is 8, on large": {"cpu": 9},
    "it needs nvidia.com/gpu 1, which no candidate has": {"limits": {"nvidia.com/gpu": 1}},
    "it needs memory .*Ei": {"memory": "9e99"},
    "no candidate has the labels kubernetes.io/arch=s390x": {
        "nodeSelector": {"kubernetes.io/arch": "s390x"}
    },
    "has 4 pods, but its zone rules allow only 3": {"affinity": avoiding("web", key=ZONE)},
    "its zone rules allow only 3 in 3 zones": {"spread": by_zone(minDomains=4)},
    "name 11 zones, and the limit is 10": {"affinity": in_zones("abcdefghijk")},
    "web: .*maxSkew must be at least 1": {"spread": by_zone(maxSkew=0)},
}


@pytest.mark.parametrize("message", IMPOSSIBLE)
def test_a_pod_that_cannot_be_placed_is_named_with_the_cause(on, message):
    with pytest.raises(InvalidInput, match=message):
        on([SMALL, LARGE], app("web", 4, **IMPOSSIBLE[message]))


def test_a_daemon_set_that_leaves_no_room_is_named_with_the_resource(on):
    arm = {"nodeSelector": {"kubernetes.io/arch": "arm64"}}
    with pytest.raises(InvalidInput, match=r"web fits .* arm lacks the cpu 3 for DaemonSet"):
        on([SMALL, ARM], app("web", 1, **arm), app("logs", 1, "DaemonSet", cpu=3, **arm))
    with pytest.raises(InvalidInput, match="default/logs; pass --ignore-resource a/fuse"):
        on([SMALL], app("web", 1), app("logs", 1, "DaemonSet", limits={"a/fuse": 1}))


def test_a_pod_tied_to_a_zone_cannot_survive_its_loss(on):
    with pytest.raises(InvalidInput, match="default/db may run in only some zones"):
        on([SMALL], app("db", 1, nodeSelector={ZONE: "a"}), survive=Loss.ZONE)
