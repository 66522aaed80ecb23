"""Plans under SpreadPolicies and CapacityPolicies, and on spot nodes."""

from collections import Counter

import pytest

from tests.support.builders import World, replica
from tests.support.cluster import by_zone
from tests.support.planning import app, fleet_of, machine, resource
from webhook.api.errors import InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.planner.option_values import Loss

MARKET = "karpenter.sh/capacity-type"
SMALL, LARGE = machine("small", 1.0, 2), machine("large", 3.0, 8)
BARGAIN = machine("small", 1.0, 2, spot_price=0.25)


def spread(key=ZONE, **spec):
    return resource("kubeballast.io/SpreadPolicy", key.rpartition("/")[2], topologyKey=key, **spec)


def capacity(**spec):
    return resource("kubeballast.io/CapacityPolicy", **spec)


def pods_by(report, key):
    pods = Counter()
    for each in report.placement:
        pods[each.zone if key == ZONE else each.labels.get(key)] += each.count * sum(
            each.pods.values()
        )
    return +pods


def choosing(operator, *values):
    term = {"matchExpressions": [{"key": MARKET, "operator": operator, "values": values}]}
    required = {"nodeSelectorTerms": [term]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


@pytest.mark.parametrize("own", [(), by_zone(hard=False)], ids=["no constraint", "a soft one"])
@pytest.mark.parametrize("when", ["DoNotSchedule", "ScheduleAnyway"])
def test_a_zone_policy_puts_nodes_in_every_zone(on, when, own):
    report = on([LARGE], app("web", 6, spread=own), spread(whenUnsatisfiable=when, maxSkew="1"))
    assert (list(pods_by(report, ZONE).values()), report.not_modelled) == ([2, 2, 2], [])


@pytest.mark.parametrize(
    ("policy", "namespace", "note"),
    [
        (spread(mode="Audit"), "default", "SpreadPolicy zone, which is in Audit mode"),
        (spread(), "kube-system", "SpreadPolicy zone, since Ballast leaves the namespace alone"),
        (
            spread(HOSTNAME),
            "default",
            "SpreadPolicy hostname, which spreads over nodes as they come",
        ),
        (spread("rack"), "default", "SpreadPolicy rack, since no value of rack is known"),
    ],
)
def test_a_policy_that_is_not_followed_is_named(on, policy, namespace, note):
    report = on([LARGE], app("web", 6, namespace=namespace), policy)
    assert fleet_of(report) == {"large": 1}
    assert report.not_modelled[0].startswith(note)


def test_an_invalid_policy_in_a_file_is_an_error(on):
    with pytest.raises(InvalidInput, match=r"SpreadPolicy zone: .*maxSkew"):
        on([LARGE], app("web", 6), spread(maxSkew=0))


@pytest.mark.parametrize("replicas", [1, 2, 3, 10, 47])
def test_weighted_domains_get_the_pods_that_admission_would_pin_there(on, replicas):
    domains = [{"name": "spot", "weight": 7}, {"name": "on-demand", "weight": 3, "min": 2}]
    world = World()
    for each in domains:
        world.add_node(each["name"], labels={MARKET: each["name"]})
    world.add_policy(topologyKey=MARKET, domains=domains)
    report = on([BARGAIN], app("web", replicas), spread(MARKET, domains=domains))
    assert pods_by(report, MARKET) == world.burst(replica(), replicas, MARKET)


def test_a_share_of_spot_and_a_zone_spread_hold_together(on):
    halves = spread(MARKET, domains=[{"name": "spot"}, {"name": "on-demand"}])
    for options in ({}, {"single_type": True}, {"survive": Loss.NODE}, {"survive": Loss.ZONE}):
        report = on([BARGAIN, LARGE], app("web", 12, cpu=1), halves, spread(), **options)
        assert pods_by(report, MARKET) == {"spot": 6, "on-demand": 6}
        assert max(pods_by(report, ZONE).values()) == 4


@pytest.mark.parametrize(
    ("policy", "nodes"),
    [
        (capacity(headroom={"cpu": "25%"}), 4),
        (capacity(headroom={"cpu": 4}), 6),
        (capacity(headroom={"cpu": 4}, mode="Audit"), 3),
        (capacity(headroom={"cpu": 4}, nodeSelector={"matchLabels": {"pool": "other"}}), 3),
        (capacity(headroom={"cpu": 4}, exempt={"podSelector": {"matchLabels": {"app": "web"}}}), 3),
        (capacity(maxLimitRatio={"cpu": 1.5}), 4),
    ],
)
def test_a_capacity_policy_keeps_room_free(on, policy, nodes):
    report = on([LARGE], app("web", 24, cpu=1, limits={"cpu": 2}), policy)
    assert (fleet_of(report), report.optimal) == ({"large": nodes}, True)


def test_daemon_sets_count_against_headroom_but_its_placeholders_do_not(on):
    placeholder = app("held", 1, "DaemonSet", cpu=2, labels={"kubeballast.io/placeholder": "it"})
    manifests = app("web", 12, cpu=1), app("logs", 1, "DaemonSet", cpu=2), placeholder
    report = on([LARGE], *manifests, capacity(headroom={"cpu": 2}))
    assert (fleet_of(report), report.limited_by) == (
        {"large": 3},
        "a CapacityPolicy's cpu headroom",
    )


def test_cpu_that_is_kept_for_gpus_goes_to_no_other_pod(on):
    gpu, keep = machine("gpu", 9.0, 8, gpus=2), capacity(keepPerFree={"nvidia.com/gpu": {"cpu": 4}})
    manifests = app("train", 1, cpu=1, limits={"nvidia.com/gpu": 1}), app("web", 4, cpu=1)
    assert fleet_of(on([SMALL, gpu], *manifests)) == {"gpu": 1}
    assert fleet_of(on([SMALL, gpu], *manifests, keep)) == {"gpu": 1, "small": 2}


@pytest.mark.parametrize(
    ("wish", "spot"),
    [
        ({"nodeSelector": {MARKET: "spot"}}, 1),
        ({"nodeSelector": {"eks.amazonaws.com/capacityType": "SPOT"}}, 1),
        ({"nodeSelector": {"cloud.google.com/gke-spot": "true"}}, 1),
        (choosing("In", "on-demand", "spot"), 1),
        (choosing("NotIn", "on-demand"), 1),
        (choosing("NotIn", "spot"), 0),
        ({"nodeSelector": {MARKET: "on-demand"}}, 0),
        ({}, 0),
    ],
)
def test_only_pods_that_ask_for_spot_get_its_price(on, wish, spot):
    report = on([BARGAIN], app("batch", 2, cpu=1, **wish), app("web", 2, cpu=1))
    assert (report.nodes[0].spot, report.hourly_cost) == (spot, 2 - 0.75 * spot)
    assert (report.not_modelled, report.warnings) == ([], [])


def test_spot_nodes_with_no_spot_price_are_priced_on_demand_and_said_to_be(on):
    report = on([SMALL], app("batch", 2, cpu=1, nodeSelector={MARKET: "spot"}))
    assert (report.hourly_cost, report.nodes[0].spot) == (1, 1)
    assert report.not_modelled == [
        "spot prices, so spot nodes are priced on demand; "
        "the catalogue has no spot_usd_per_hour for small"
    ]
