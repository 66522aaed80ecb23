"""The fault run and the fuzz run of docs/reliability.md, at a size that suits every commit."""

from tests.bench import faults, fuzz
from tests.bench.faults import Faults


def test_generated_input_breaks_no_route_and_no_parser(cluster, ballast, tmp_path):
    tally = fuzz.run(cluster, ballast, tmp_path, inputs=3000, seed=3)
    assert tally.failures == {}
    assert set(+tally.accepted) == set(tally.inputs)  # Some of it gets past every decoder.
    assert tally.valid_patches > 50


def test_pods_are_created_and_spread_through_faults(cluster, installed):
    chosen = [Faults.renew_certificate, Faults.kill_follower, Faults.expire_watches]
    waves = faults.run(cluster, installed.port, pods=150, faults=chosen, seed=1)
    assert [wave.failures for wave in waves] == [[], [], []]
    # Only the last fault makes the view stale. The others cut connections, and so drop the calls
    # in flight, and no others. A pod
    # whose answer was lost is counted twice for a while, which looks like a watch that is behind.
    cut = waves[0].unpinned + waves[1].unpinned
    assert set(cut) <= {faults.NO_CALL, "WatchBehind"}
    assert cut.total() < 10
    assert cut.total() + waves[2].unpinned.total() < 50
