"""Which node `pack` prefers."""

import pytest

from tests.support import devices as dra
from tests.support.extender import GPU, Scheduling, pod


def gpu_pod(gpus, cpu):
    return pod(cpu=cpu, limits={GPU: gpus})


def packed(mode="Enforce", **nodes):
    """Each node is given as its CPUs and GPUs."""
    world = Scheduling()
    for name, (cpu, gpus) in nodes.items():
        world.add_node(name, cpu=cpu, allocatable={GPU: gpus})
    world.capacity_policy(pack=[GPU], mode=mode)
    return world


@pytest.mark.parametrize("mode", ["Enforce", "Score"])
def test_a_small_pod_leaves_whole_nodes_whole(mode):
    world = packed(mode, whole=(96, 8), started=(96, 8))
    world.see(gpu_pod(1, cpu=8), "started")
    assert world.favourites(gpu_pod(1, cpu=8)) == ["started"]


def test_a_cpu_pod_goes_where_the_gpus_do_not_need_the_cpus():
    world = packed(dense=(48, 4), spare=(104, 2), plain=(96, 8))
    world.see(gpu_pod(1, cpu=12), "plain")
    assert world.favourites(pod(cpu=32)) == ["spare"]


def test_the_only_node_for_a_rare_large_pod_is_kept_for_it():
    world = packed(large=(128, 8), a=(96, 8), b=(96, 8))
    world.see(gpu_pod(8, cpu=120))
    assert world.favourites(gpu_pod(8, cpu=64)) == ["a", "b"]


def test_the_clusters_own_shapes_decide():
    def favourite(cpus_for_a_gpu):
        world = packed(one=(20, 1), two=(40, 2), elsewhere=(64, 1))
        world.see(gpu_pod(1, cpu=cpus_for_a_gpu), "elsewhere")
        scores = world.scores(pod(cpu=10), ["one", "two"])
        return max(scores, key=scores.get)

    assert (favourite(10), favourite(15)) == ("one", "two")


def test_nodes_with_no_gpu_at_stake_are_left_to_the_scheduler():
    world = packed(small=(8, 0), large=(64, 0), gpu=(16, 2))
    assert world.favourites(pod(cpu=4)) == ["small", "large"]


def test_an_audited_policy_does_not_pack():
    world = packed("Audit", whole=(96, 8), small=(16, 1))
    assert world.favourites(gpu_pod(1, cpu=8)) == ["whole", "small"]


def test_scores_are_whole_numbers_from_0_to_10():
    world = packed(**{f"n{n}": (8 * n, n) for n in range(1, 9)})
    scores = world.scores(gpu_pod(2, cpu=4))
    assert {type(score) for score in scores.values()} == {int}
    assert (scores.pop("n1"), min(scores.values()), max(scores.values())) == (0, 1, 10)


def test_a_cpu_pod_stays_off_the_only_large_node_before_any_large_pod_has_come():
    world = packed(large=(128, 8), a=(96, 8), b=(96, 8), c=(96, 8))
    world.see(gpu_pod(1, cpu=11), "a")
    assert "large" not in world.favourites(pod(cpu="12500m"))


def test_a_device_class_is_packed_by_its_claims_and_a_broken_one_changes_nothing():
    world, two = Scheduling(a=3), dra.template("two", dra.exactly(2))
    slices = (dra.resource_slice(f"a-{n}", 4) for n in range(3))
    dra.show(world, two, dra.device_class(), *slices)
    dra.show(world, dra.device_class("broken.example.com", "device.nope", driver=dra.DRIVER))
    world.capacity_policy(pack=[dra.DRIVER, "broken.example.com"])
    wanting = pod(resourceClaims=dra.using(two))
    assert len(world.favourites(wanting)) == 3

    dra.show(world, dra.allocated(dra.claim("c"), "a-1", "gpu-0", "gpu-1"))

    assert world.favourites(wanting) == ["a-1"]
