"""What 2,000 NamespacedSpreadPolicies cost, beside one.

    python -m tests.bench.teams [--policies 2000] [--namespaces 200] [--calls 2000]

Two control planes have the same namespaces and the same running pods, and each has a real
`ballast serve`. One has a single policy, and the other has a policy for every pod. Once Ballast has
written every status, the two sides take turns to admit pods that the first policy selects.

Exits 1 if an admission takes over 1.1 times as long, or Ballast needs over 10 MiB more.
"""

import argparse
import contextlib
import itertools
import json
import re
import sys
import time
from pathlib import Path

from tests.bench.scale.client import take_turns
from tests.support.builders import patched, pin_of, replica, review_of
from tests.support.scheduling import create_all
from tests.support.waiting import eventually
from webhook.api.settings import Settings
from webhook.kube.client import Forbidden
from webhook.kube.resources import NAMESPACES, NODES, PODS, TEAM_POLICIES
from webhook.sandbox import launcher, objects
from webhook.sandbox.control_plane import Sandbox
from webhook.server.narrowing import MatchCondition

MAX_RATIO, MAX_MEBIBYTES = 1.1, 10
NODE_COUNT = 30


class Side:
    def __init__(self, sandbox, policies, args):
        self.client, self.replica = sandbox.client, launcher.install(sandbox)
        self.revisions = itertools.count()
        homes = [f"team-{n}" if n else "default" for n in range(args.namespaces)]
        apps = [(homes[n % len(homes)], f"app-{n}") for n in range(args.policies)]
        nodes = [objects.node(f"node-{n}", f"zone-{n % 3}", pods=1000) for n in range(NODE_COUNT)]
        create_all(self.client, NODES, nodes)
        create_all(self.client, NAMESPACES, [{"metadata": {"name": each}} for each in homes[1:]])
        for home in homes:
            eventually(lambda at=home: self._accepts(objects.pod(at, "probe")), timeout=300)
        create_all(self.client, PODS, [_running(n, *app) for n, app in enumerate(apps)])
        create_all(self.client, TEAM_POLICIES, [_policy(*app) for app in apps[:policies]])

    def start(self):
        self.replica.start()
        launcher.wait_until_called(self.replica)

    def settle(self):
        condition = MatchCondition(self.client, Settings())
        eventually(lambda: not condition.change(lambda same: same).opening)
        while not all("status" in each for each in self.client.list(TEAM_POLICIES)):
            time.sleep(2)  # Each list is large, so it is not polled as `eventually` would.
        self.replica.catch_up()

    def connect(self):
        """Ballast closes a connection that stays silent, so this comes just before the calls."""
        self.connection, self.headers = self.replica.connection(), self.replica.headers()

    def next_pod(self, _, revision="abc"):
        pod = replica("app-0", revision)
        body = json.dumps(review_of(pod, dry_run=True))
        started = time.perf_counter()
        self.connection.request("POST", "/mutate", body, self.headers)
        reply = self.connection.getresponse().read()
        took = time.perf_counter() - started
        assert pin_of(patched(pod, json.loads(reply))), "only a pinned pod may be timed"
        return took

    def first_pod(self, number):
        return self.next_pod(number, revision=f"r{next(self.revisions)}")

    def through_the_api_server(self, _):
        started = time.perf_counter()
        created = self.client.create(PODS, replica("app-0"), dry_run=True)
        took = time.perf_counter() - started
        assert pin_of(created), "only a pinned pod may be timed"
        return took

    def mebibytes(self, field):
        status = Path(f"/proc/{self.replica.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024

    def _accepts(self, pod):
        """A namespace takes pods once it has its ServiceAccount."""
        with contextlib.suppress(Forbidden):
            return self.client.create(PODS, pod, dry_run=True)
        return None


def _running(number, namespace, app):
    return objects.pod(namespace, app, app=app, cpu="10m", nodeName=f"node-{number % NODE_COUNT}")


def _policy(namespace, app):
    domains = [{"name": f"zone-{n}", "weight": n + 1} for n in range(3)]
    selector = {"matchLabels": {"app": app}}
    spec = {"topologyKey": objects.ZONE, "podSelector": selector, "domains": domains}
    return {"metadata": {"name": app, "namespace": namespace}, "spec": spec}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--policies", type=int, default=2000)
    parser.add_argument("--namespaces", type=int, default=200)
    parser.add_argument("--calls", type=int, default=2000, help="of each kind, on each side")
    args, verdicts = parser.parse_args(argv), []
    with Sandbox() as first, Sandbox() as second:
        sides = {"one": Side(first, 1, args), "many": Side(second, args.policies, args)}
        for step in (Side.start, Side.settle, Side.connect):
            for side in sides.values():
                step(side)
        for title, call in (
            ("/mutate", "next_pod"),
            ("/mutate for a workload's first pod", "first_pod"),
            ("A dry-run creation through the API server", "through_the_api_server"),
        ):
            ms = take_turns({name: getattr(s, call) for name, s in sides.items()}, args.calls)
            ratio = ms["many"] / ms["one"]
            print(f"{title}: {ms['one']:.3f} ms with one, {ms['many']:.3f} ms; {ratio:.2f}x")
            verdicts.append(ratio <= MAX_RATIO)
        for title, field in (("Resident memory", "VmRSS"), ("Its peak", "VmHWM")):
            one, many = (side.mebibytes(field) for side in sides.values())
            print(f"{title}: {one:.1f} MiB with one, {many:.1f} MiB; {many - one:+.1f} MiB")
            verdicts.append(many - one <= MAX_MEBIBYTES)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
