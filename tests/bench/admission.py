"""Latency, memory and growth of the webhook at Kubernetes' largest size, through gunicorn and TLS.

python -m tests.bench.admission [latency] [credential] [opa] [load] [growth] [pools] [fork]
"""

import base64
import contextlib
import dataclasses
import itertools
import json
import random
import ssl
import sys
import threading
import time
from pathlib import Path

from tests.bench.scale.client import MUTATE, Caller, keep_busy, take_turns
from tests.bench.scale.inventory import Inventory
from webhook.sandbox import loopback, programs
from webhook.sandbox.objects import ZONE
from webhook.sandbox.processes import Processes, free_port
from webhook.tls import authority

FULL = Inventory()
TENTH = Inventory(nodes=500, pods=15_000, groups=500)
CROWDED = Inventory(groups=10_000, policies=1000)
APART = Inventory(apart=True)
AUTOSCALED = Inventory(pools=200)
WARM_GROUPS = 100
REVIEWS = 10_000  # No two are the same bytes.
_CALLS = (
    ("/mutate, ms", "mutate", 2000),
    ("first pod of a group, ms", "first_of_group", 300),
    ("first pod after a node changes, ms", "first_after_a_change", 100),
    ("/filter, ms", "filter", 100),
)


class Lab:
    def __init__(self, processes):
        self.processes = processes
        ca = authority.new_authority()
        self.pair = authority.issue_server(ca, ["127.0.0.1"]).write(processes.directory, "serving")
        self.tls = ssl.create_default_context(cadata=ca.certificate_pem.decode())

    @contextlib.contextmanager
    def worker(self, inventory):
        worker = Worker(self, inventory)
        yield worker
        worker.process.kill()


class Worker:
    def __init__(self, lab, inventory):
        self.lab, self.inventory = lab, inventory
        self.port, self.ops_port = free_port(), free_port()
        sizes = json.dumps(dataclasses.asdict(inventory))
        module = [sys.executable, "-m", "tests.bench.scale.worker"]
        argv = [*module, str(self.port), str(self.ops_port), *lab.pair, sizes]
        self.process = lab.processes.start("worker", argv, {"PYTHONPATH": str(Path.cwd())})
        self.process.wait_until(lambda: loopback.answers(self.ops_port, "/readyz"))
        self.caller = Caller(self.port, lab.tls)
        self.reviews = [inventory.review(serial % WARM_GROUPS, serial) for serial in range(REVIEWS)]
        self.unsent = itertools.cycle(self.reviews)
        for number in range(3 * WARM_GROUPS):
            self.mutate(number)

    def drive(self, **order):
        return json.loads(self.caller.post("/bench", json.dumps(order).encode())[1])

    def pin(self, review, path=MUTATE):
        took, body = self.caller.post(path, review)
        return took, pinned_zone(json.loads(body))

    def mutate(self, _):
        return self.pin(next(self.unsent))[0]

    def mutate_unchecked(self, _):
        return self.pin(next(self.unsent), "/mutate")[0]

    def empty(self, number):
        return self.caller.post("/empty", self.reviews[number % WARM_GROUPS])[0]

    def first_of_group(self, number):
        return self.pin(self.inventory.review(WARM_GROUPS + number))[0]

    def first_after_a_change(self, number):
        self.caller.post("/relabel", b"")
        return self.mutate(number)

    def filter(self, number):
        names = [f"node-{index}" for index in range(self.inventory.nodes)]
        random.Random(number).shuffle(names)
        body = b'{"Pod":%s,"Nodes":null,"NodeNames":%s}' % (
            self.inventory.submitted(number % WARM_GROUPS),
            json.dumps(names, separators=(",", ":")).encode(),
        )
        return self.caller.post("/filter", body)[0]

    def scrape(self, _=None):
        started = time.perf_counter()
        loopback.get(self.ops_port, "/metrics")
        return time.perf_counter() - started


def pinned_zone(review):
    """Fails for a pod that was not pinned, so that no abstention is timed as a decision."""
    patch = json.loads(base64.b64decode(review["response"]["patch"]))
    return next(op["value"][ZONE] for op in patch if op["path"] == "/spec/nodeSelector")


def latency(lab):
    print(f"A stored pod is {len(FULL.pod(10))} bytes, a review {len(FULL.review(0))}.")
    for pod, inventory in (
        ("a zone constraint", FULL),
        ("an anti-affinity too", APART),
        ("a zone constraint, beside 200 NodePools", AUTOSCALED),
    ):
        with lab.worker(inventory) as worker:
            for title, background in (("quiet", None), ("500 events a second", "trickle")):
                worker.drive(background=background)
                ms = take_turns({"mutate": worker.mutate, "empty": worker.empty}, 4000)
                print(
                    f"Median /mutate with {pod}, {title}: {ms['mutate']:.3f} ms; "
                    f"empty route {ms['empty']:.3f} ms; {ms['mutate'] / ms['empty']:.2f}x"
                )
            worker.drive()
            ms = take_turns({"first": worker.first_of_group, "empty": worker.empty}, 1000)
            print(f"The first pod of a workload: {ms['first'] / ms['empty']:.2f}x")
            worker.drive()
            ms = take_turns({"mutate": paused(worker.mutate), "empty": paused(worker.empty)}, 2000)
            print(
                f"With a pause before each call: {ms['mutate']:.3f} ms; "
                f"empty route {ms['empty']:.3f} ms; {ms['mutate'] / ms['empty']:.2f}x"
            )


def paused(call):
    """Otherwise only /mutate pays for waking an idle core, since only its replies are checked."""

    def after_a_pause(number):
        time.sleep(0.001)
        return call(number)

    return after_a_pause


def credential(lab):
    with lab.worker(FULL) as worker:
        for _ in range(5):
            worker.drive()
            ms = take_turns({"token": worker.mutate, "none": worker.mutate_unchecked}, 2000)
            print(
                f"Median /mutate with its token checked: {ms['token']:.3f} ms; "
                f"with no check {ms['none']:.3f} ms; {ms['token'] / ms['none']:.3f}x"
            )


def opa(lab):
    inventory = Inventory(pods=3000, groups=100)
    data = {"nodes": {}, "pods": {}}
    for node in map(json.loads, map(inventory.node, range(inventory.nodes))):
        data["nodes"][node["metadata"]["name"]] = node
    for pod in map(json.loads, map(inventory.pod, range(inventory.pods))):
        data["pods"].setdefault(pod["metadata"]["namespace"], {})[pod["metadata"]["name"]] = pod
    stored = lab.processes.directory / "data.json"
    stored.write_text(json.dumps(data))
    port, (certificate, key) = free_port(), lab.pair
    flags = [f"--addr=127.0.0.1:{port}", "--log-level=error", "--skip-version-check"]
    flags += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}"]
    # Keeps the data in OPA's evaluation format, which is its fastest setting.
    flags += [
        "--optimize-store-for-read-speed",
        Path(__file__).parent / "scale/spread.rego",
        stored,
    ]
    server = lab.processes.start("opa", [programs.install(["opa"]) / "opa", "run", "-s", *flags])
    server.wait_until(lambda: loopback.answers(port, "/health", lab.tls))
    caller = Caller(port, lab.tls)

    def ask(number):
        took, body = caller.post("/v0/data/spread/review", inventory.review(number % WARM_GROUPS))
        return took, pinned_zone(json.loads(body))

    with lab.worker(inventory) as worker:
        agreed = 0
        for group in range(WARM_GROUPS):
            worker.drive()
            agreed += _pods_in(data, group, ask(group)[1]) == _pods_in(
                data, group, worker.pin(inventory.review(group))[1]
            )
        assert agreed == WARM_GROUPS, "the two policies must choose equally empty zones"
        ms = take_turns({"opa": lambda number: ask(number)[0], "ballast": worker.mutate}, 300)
    server.kill()
    print(
        f"The same decision in OPA: {ms['opa']:.2f} ms; Ballast {ms['ballast']:.3f} ms; "
        f"{ms['opa'] / ms['ballast']:.0f}x faster"
    )


def _pods_in(data, group, zone):
    return sum(
        pod["metadata"]["labels"]["app"] == f"service-{group}"
        and pod["spec"]["nodeSelector"][ZONE] == zone
        for pod in data["pods"].get(f"team-{group}", {}).values()
    )


def load(lab):
    with lab.worker(FULL) as worker:
        callers = [Caller(worker.port, lab.tls) for _ in range(25)]

        def report(title, background=None):
            figures = []
            for path, called in (("/mutate", MUTATE), ("/empty", "/empty")):
                worker.drive(background=background)
                ms = keep_busy(callers, called, worker.reviews, 6000)
                figures.append(
                    f"{path} p50 {ms[3000]:.1f}, p99 {ms[5940]:.1f}, max {ms[-1]:.0f} ms"
                )
            print(f"25 connections, {title}: {'; '.join(figures)}")

        report("during a relist", "relist")
        memory = worker.drive()
        print(
            f"Memory: {memory['bare']:.0f} MiB empty, {memory['now']:.0f} MiB loaded, peak with "
            f"relists {memory['peak']:.0f} MiB"
        )
        report("quiet")
        report("500 events a second", "trickle")

        worker.drive()
        print(f"One scrape of /metrics: {take_turns({'': worker.scrape}, 10)['']:.0f} ms")
        done = threading.Event()
        scraper = threading.Thread(
            target=lambda: [worker.scrape() for _ in iter(done.is_set, True)]
        )
        scraper.start()
        report("scraped without pause")
        done.set()
        scraper.join()


def growth(lab):
    sizes = {"a tenth": TENTH, "full": FULL, "10,000 groups, 1,000 policies": CROWDED}
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(lab.worker(each)) for name, each in sizes.items()}
        rows = {
            title: take_turns({name: getattr(w, call) for name, w in workers.items()}, rounds)
            for title, call, rounds in _CALLS
        }
        states = {name: worker.drive() for name, worker in workers.items()}
    rows["time to ready, s"] = {name: each["seconds"] for name, each in states.items()}
    rows["state, MiB"] = {name: each["now"] - each["bare"] for name, each in states.items()}
    for title, row in rows.items():
        cells = (
            f"{name} {value:.3g} ({value / row['a tenth']:.2f}x)" for name, value in row.items()
        )
        print(f"Growth of {title}: {'; '.join(cells)}")


def pools(lab):
    with lab.worker(FULL) as plain, lab.worker(AUTOSCALED) as autoscaled:
        for title, call, rounds in _CALLS[:-1]:
            turns = {"none": getattr(plain, call), "200": getattr(autoscaled, call)}
            ms = take_turns(turns, rounds)
            print(
                f"With 200 NodePools, {title}: {ms['200']:.3f}; with none {ms['none']:.3f}; "
                f"{ms['200'] / ms['none']:.2f}x"
            )


def fork(lab):
    with lab.worker(FULL) as worker:
        calls = {
            path: lambda _, p=path: worker.caller.post(p, b"")[0] for path in ("/fork", "/empty")
        }
        ms = take_turns(calls, 100)
    print(f"A fork, and a pod removed from it: {ms['/fork'] - ms['/empty']:.1f} ms")


def main(argv):
    parts = {part.__name__: part for part in (latency, credential, opa, load, growth, pools, fork)}
    with Processes() as processes:
        lab = Lab(processes)
        for name in argv or parts:
            parts[name](lab)


if __name__ == "__main__":
    main(sys.argv[1:])
