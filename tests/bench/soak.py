"""Memory under churn, at 5,000 nodes and 150,000 pods. It must level off, whatever has been seen.

    python -m tests.bench.soak [--rounds 8]

Each round replaces 50,000 pods, and adds what a cache might keep for ever: refused pods with
selectors of their own, a node that changes before each new workload, and new resource names.
"""

import argparse
import itertools
import time

from tests.bench.scale.inventory import Inventory
from tests.bench.scale.worker import Feed, memory
from webhook.api.settings import Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.view import ClusterView
from webhook.server.mutate import Mutator


class Churn:
    def __init__(self):
        self.now, self.inventory = time.time(), Inventory()
        self.live = LiveView(ClusterView(clock=lambda: self.now))
        self.feed = Feed(self.inventory, self.live)
        self.mutator = Mutator(self.live, Settings(), patience=0)
        self.serials = itertools.count(self.inventory.groups)

    def refuse(self, count, *, relabel=False):
        """A hundred pods a second, which are admitted and never created."""
        for serial in itertools.islice(self.serials, count):
            self.now += 0.01
            with self.live as view:
                view.expire()
                if serial % 500 == 0:
                    view.forget_old_history()
                if relabel:
                    node = view.nodes.get("node-0")
                    view.add_node(node._replace(labels={**node.labels, "stamp": str(serial)}))
            assert b'"patch"' in self.mutator.handle(self.inventory.review(serial))

    def ask_for_new_resources(self, count):
        pods = self.feed.watches[Kind.PODS]
        for serial in itertools.islice(self.serials, count):
            pod = self.inventory.pod(10).replace(b'-0000a"', b'-passing"')
            pod = pod.replace(b'"memory":"256Mi"', b'"example.com/thing-%d":"1"' % serial)
            for verb in (b"ADDED", b"DELETED"):
                pods.feed(b'{"type":"%s","object":%s}' % (verb, pod))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=8)
    churn = Churn()
    rounds = parser.parse_args(argv).rounds
    churn.feed.load()
    print(f"Loaded: {memory()['now']:.0f} MiB")
    for number in range(rounds):
        seconds = churn.feed.absorb(100_000)
        churn.refuse(10_000)
        churn.refuse(500, relabel=True)
        churn.ask_for_new_resources(500)
        rate = 100_000 / seconds
        print(
            f"Round {number + 1}: {memory()['now']:.0f} MiB, {rate:,.0f} events a second",
            flush=True,
        )


if __name__ == "__main__":
    main()
