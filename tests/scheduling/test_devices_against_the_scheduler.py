"""`pytest --seed N` tries other cases."""

from tests.support import device_cases

CASES = 16


def test_as_many_pods_get_devices_as_fit_says_and_on_the_same_nodes(cluster, seed):
    seeds = range(seed * CASES, (seed + 1) * CASES)

    sides = device_cases.compare(cluster.client, cluster.namespace, seeds)

    assert {name: pair for name, pair in sides.items() if pair[0] != pair[1]} == {}
    assert sum(bool(observed) for _, observed in sides.values()) >= CASES / 4
