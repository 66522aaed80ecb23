"""Resource claims in fit, simulations and pins."""

import subprocess
import sys

import pytest

from tests.support import devices as dra
from tests.support.builders import World, bare, reason_of, replica
from tests.support.cluster import by_zone
from tests.support.devices import DRIVER, device, exactly, resource_slice, show, using
from tests.support.extender import record
from webhook.api.dra import POD_CLAIM_NAME
from webhook.cluster.kinds import Kind
from webhook.reports.fit import fit
from webhook.scheduling.simulation import simulate

ATTRIBUTES = f'device.attributes["{DRIVER}"]'
MEMORY = f'device.capacity["{DRIVER}"].memory'
ONE = dra.template("one")


@pytest.fixture
def world():
    world = World(a=1, b=1, c=1)
    show(world, dra.device_class(), resource_slice("a-0", 4), resource_slice("b-0", 2), ONE)
    return world


def fit_of(world, *claims):
    show(world, *claims)
    return fit(world.view, record(bare(resourceClaims=using(*claims))))


@pytest.mark.parametrize(
    ("selector", "fits"),
    [
        (f'{ATTRIBUTES}.model == "A100" && {ATTRIBUTES}.cores > 100 && {ATTRIBUTES}.ecc', 1),
        (f'{ATTRIBUTES}.model.lowerAscii().matches("^[at]")', 2),
        (f'cel.bind(gpu, {ATTRIBUTES}, gpu.model in ["T4", "L4"])', 1),
        (f'{MEMORY}.compareTo(quantity("16384Mi")) >= 0', 2),
        (f'{MEMORY} == quantity("16384Mi")', 1),
        (f'{MEMORY}.sub(quantity("1Gi")).add(1).isGreaterThan(quantity("79Gi"))', 1),
        (f"{MEMORY}.asInteger() < 17179869185", 1),
        (f'{ATTRIBUTES}.driverVersion.isLessThan(semver("1.10.0"))', 2),
        (f'{ATTRIBUTES}.driverVersion.isGreaterThan(semver("1.10.0-rc.2"))', 1),
        (f'{ATTRIBUTES}.driverVersion == semver("1.9.0+other")', 1),
        (f"{ATTRIBUTES}.driverVersion.minor() == 9", 1),
        (f"{ATTRIBUTES}.?ecc.orValue(false)", 1),
        ('!has(device.attributes["other.example.com"].model)', 2),
        ('"other.example.com" in device.attributes && device.attributes["other.example.com"].x', 0),
    ],
)
def test_a_selector_reads_as_in_kubernetes(selector, fits):
    world = World(a=1)
    large = device("large", "80Gi", "1.10.0-rc.10", model="A100", cores=108, ecc=True)
    small = device("small", "16Gi", "1.9.0+build", model="T4", cores=40)
    show(world, dra.device_class(), resource_slice("a-0", [large, small]))

    answer = fit_of(world, dra.template("t", exactly(1, selector)))

    assert (answer.fits, answer.not_modelled) == (fits, [])


@pytest.mark.parametrize(
    ("selector", "cause"),
    [
        (f"{ATTRIBUTES}.nope == 1", f"fails on {DRIVER}/a-0/gpu-0"),
        ("device.driver ==", "Syntax error"),
        ('url("https://example.com").getHost() == ""', "undeclared reference"),
        (f'{MEMORY} > quantity("1Gi")', "no matching overload"),
        (f'{MEMORY}.isLessThan(quantity("1GB"))', "1GB"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "a semver is not a quantity"),
        ("device.driver", "not true or false"),
    ],
)
def test_a_selector_that_cannot_be_evaluated_is_named_and_spoils_no_other(world, selector, cause):
    broken = dra.template("broken", exactly(1, selector))

    (unknown,) = fit_of(world, broken).not_modelled

    assert selector in unknown
    assert cause in unknown
    assert (
        reason_of(world.admit(replica(spread=by_zone(), resourceClaims=using(broken))))
        == "UnmodelledRule"
    )
    assert fit_of(world, ONE).fits == 6


def test_use_is_counted_from_claims_as_they_come_and_go(world):
    assert fit_of(world, ONE).fits == 6
    show(world, dra.allocated(dra.claim("two"), "a-0", "gpu-0", "gpu-1", users=["x", "y"]))
    show(world, dra.allocated(dra.claim("monitor"), "b-0", "gpu-0", adminAccess=True))
    assert fit_of(world, ONE).fits == 4

    world.view.devices.set_claim("default", "two", None)
    world.view.remove_node("b-0")
    world.add_node("d-0", "d")
    assert fit_of(world, ONE).fits == 4
    show(world, resource_slice("d-0", 3))
    assert fit_of(world, ONE).fits == 7


def test_only_a_pools_newest_generation_counts_and_an_incomplete_one_is_named(world):
    show(world, resource_slice("a-0", 1, name="newer", generation=2, of=2))

    answer = fit_of(world, ONE)

    assert answer.fits == 3
    assert f"device pool {DRIVER}/a-0 is incomplete: it has 1 of 2" in answer.not_modelled[0]


def test_partitions_of_one_card_exclude_each_other_and_a_tainted_device_is_avoided():
    def part(name, memory):
        return device(name, memory) | {
            "consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": memory}}}]
        }

    world, taint = World(a=1), {"key": "broken", "effect": "NoSchedule"}
    card = [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]
    parts = [part("left", "40Gi"), part("right", "40Gi"), part("whole", "80Gi")]
    parts.append(device("ill") | {"taints": [taint]})
    show(
        world, dra.device_class(), resource_slice("a-0", parts, nodeName="a-0", sharedCounters=card)
    )

    assert fit_of(world, ONE).fits == 2
    tolerant = dra.template("t", exactly(tolerations=[{"key": "broken", "operator": "Exists"}]))
    assert fit_of(world, tolerant).fits == 3
    show(world, dra.allocated(dra.claim("c"), "a-0", "whole"))
    assert fit_of(world, ONE).fits == 0


def test_a_simulation_frees_a_removed_pods_devices_and_takes_a_placed_ones(world):
    two = dra.template("two", exactly(2))
    running = world.see(bare(resourceClaims=using(two)), "b-0")
    made = dra.allocated(
        dra.claim("made", exactly(2)), "b-0", "gpu-0", "gpu-1", users=[running.uid]
    )
    made["metadata"] |= {
        "annotations": {POD_CLAIM_NAME: "c0"},
        "ownerReferences": [{"uid": running.uid, "controller": True}],
    }
    show(world, two, made)
    fork, probe = world.view.fork(), record(bare(resourceClaims=using(ONE)))

    fork.remove_pod("default", running.name)
    assert fit(fork, probe).fits == 6
    fork.add_pod(running)
    assert fit(fork, probe).fits == 4

    singles = [record(bare(resourceClaims=using(ONE))) for _ in range(3)]
    landings = simulate(fork, [*singles, record(bare(resourceClaims=using(two)))])
    assert [each.pod.node for each in landings] == ["a-0", "a-0", "a-0", ""]
    assert fit(world.view, probe).fits == 4


def test_a_burst_is_pinned_only_where_devices_are_left(world):
    pod = replica(spread=by_zone(hard=False), resourceClaims=using(ONE))
    world.set_replicas(6)
    assert world.burst(pod, 6) == {"a": 4, "b": 2}


def test_a_pod_that_shares_a_claim_is_left_to_the_scheduler(world):
    for shared in (dra.claim("shared"), dra.allocated(dra.claim("shared"), "b-0", "gpu-0")):
        show(world, shared)
        pod = replica(spread=by_zone(), resourceClaims=using(shared))
        assert reason_of(world.admit(pod)) == "SharedClaim"


def test_with_devices_unreadable_only_pods_that_claim_them_go_unpinned(world):
    world.stall(Kind.RESOURCE_CLAIMS)
    assert (
        reason_of(world.admit(replica(spread=by_zone(), resourceClaims=using(ONE))))
        == "UnmodelledRule"
    )
    assert None not in world.burst(replica("plain", spread=by_zone()), 3)


def test_the_server_does_not_load_cel_until_it_meets_a_selector():
    code = "import sys, webhook.server.replica; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
