"""Compares each command's answer from a live cluster with its answer from a snapshot of it.

    python -m tests.bench.snapshot_proof [--first 0] [--clusters 100]

Ballast runs in the second half of the clusters, with surge evictions. Every third of those has a
ReservePolicy. Exits 1 if any answer differs.
"""

import argparse
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.snapshots import parity
from tests.support import volumes
from tests.support.cluster import Cluster
from tests.support.waiting import eventually
from webhook.api.annotations import RESERVE
from webhook.kube import resources
from webhook.sandbox import launcher
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.objects import ZONE


def _hold_a_reserve(cluster):
    name = cluster.reserve_policy()["metadata"]["name"]
    eventually(lambda: cluster.client.get(resources.RESERVE_POLICIES, name).get("status"))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--clusters", type=int, default=100)
    args = parser.parse_args(argv)

    seeds, wrong = range(args.first, args.first + args.clusters), 0
    with Sandbox() as sandbox, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        replica = launcher.install(sandbox)
        for seed in seeds:
            if seed == seeds[len(seeds) // 2]:
                replica.start("--surge-evictions")
                launcher.connect(replica)
                stack.enter_context(launcher.evictions_sent_to(replica))
            cluster = Cluster(sandbox)
            with volumes.provisioner(sandbox.client, ZONE, period=1):
                seeded = parity.build(cluster, seed)
                if replica.running and seed % 3 == 0:
                    _hold_a_reserve(cluster)
                found = parity.differences(cluster, seeded, Path(folder))
                held = len(cluster.client.list(resources.PODS, labels=RESERVE))
            for question, live, saved in found:
                print(f"seed {seed}: {' '.join(question)}\n  {live}\n  {saved}", flush=True)
            wrong += bool(found)
            cluster.clean_up()
            print(f"seed {seed} done, with {held} pause pods", file=sys.stderr, flush=True)
    print(f"{len(seeds) - wrong} of {len(seeds)} clusters gave the same answers.")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
