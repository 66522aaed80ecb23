"""Predicts how long recovery takes, and times it under the real node lifecycle controller.

    python -m tests.bench.whatif_times

The controller has its default settings, so this takes about four minutes. Each case has a zone of
its own, whose nodes stop renewing their Leases or are deleted. Exits 1 if a recovery took longer
than predicted or under half as long, or if the verdict on whether it comes at all was wrong.
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import NamedTuple

from tests.reports.whatif.imagined import tolerating
from tests.reports.whatif.seeded import stateful_set, term
from tests.support.waiting import eventually
from tests.support.workload import is_running
from webhook.api.timestamps import parse_timestamp
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import snapshot
from webhook.kube.resources import DEPLOYMENTS, LEASES, NODES, PODS, STATEFUL_SETS
from webhook.reports.whatif.assessment import assess
from webhook.reports.whatif.disruptions import losses
from webhook.sandbox import objects
from webhook.sandbox.control_plane import Sandbox

DOOMED, CASE = "example.com/doomed", "example.com/case"


class Case(NamedTuple):
    name: str
    size: int
    lost: int
    tolerates: int
    is_deleted: bool = False


CASES = [
    Case("one-node-zone", 1, 1, 60),
    Case("whole-zone", 6, 6, 30),
    Case("part-of-a-zone", 8, 4, 10),
    Case("most-of-a-small-zone", 5, 3, 10),
    Case("most-of-a-small-zone-deleted", 5, 3, 300, is_deleted=True),
]


def set_up(client, case):
    """Each node that will be lost gets one pod. Returns the nodes that stay, and the others."""
    names = [f"{case.name}-{index}" for index in range(case.size + case.lost)]
    labels = {CASE: case.name}
    for name in names[: case.lost]:
        client.create(NODES, objects.node(name, case.name, labels=labels | {DOOMED: case.name}))
    details = {"nodeSelector": labels, "tolerations": tolerating(case.tolerates)}
    details["affinity"] = {"podAntiAffinity": term(objects.HOSTNAME, case.name)}
    workload = objects.deployment("default", case.name, case.lost, **details)
    if case.is_deleted:
        client.create(STATEFUL_SETS, stateful_set(workload))
    else:
        client.create(DEPLOYMENTS, workload)
    eventually(lambda: sum(map(is_running, pods_of(client, case))), case.lost, timeout=120)
    for index, name in enumerate(names[case.lost :], case.lost):
        zone = case.name if index < case.size else "elsewhere"
        client.create(NODES, objects.node(name, zone, labels=labels))
    return names[case.lost :], names[: case.lost]


def pods_of(client, case):
    every = client.list(PODS, "default")
    return [pod for pod in every if pod["metadata"]["labels"]["app"] == case.name]


def renew(client, names):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    for name in names:
        metadata = {"name": name, "namespace": "kube-node-lease"}
        client.apply(LEASES, {"metadata": metadata, "spec": {"renewTime": now}})


def keep_alive(client, names, stop):
    while not stop.wait(10):
        renew(client, names)


def predicted(view, case):
    asked = losses(view.nodes, f"{DOOMED}={case.name}", case.is_deleted)
    return assess(view, asked, None, remedies=False).scenarios[0].recovery_seconds


def observed(client, case, old, began):
    new = [pod["metadata"] for pod in pods_of(client, case) if pod["metadata"]["uid"] not in old]
    times = [parse_timestamp(each["creationTimestamp"]) - began for each in new]
    return round(max(times)) if len(times) == case.lost else None


def play(sandbox, cleanup):
    client, nodes = sandbox.client, {case: set_up(sandbox.client, case) for case in CASES}
    view = snapshot(client, Kind)
    said = {case: predicted(view, case) for case in CASES}
    old = {pod["metadata"]["uid"] for pod in client.list(PODS, "default")}
    alive = [name for staying, _ in nodes.values() for name in staying]
    renew(client, alive)
    stop = threading.Event()
    cleanup.enter_context(ThreadPoolExecutor(1)).submit(keep_alive, client, alive, stop)
    cleanup.callback(stop.set)

    controllers = "--controllers=node-lifecycle-controller,taint-eviction-controller"
    flags = f"--kubeconfig={sandbox.kubeconfig}", "--leader-elect=false", "--secure-port=0"
    folder = f"--flex-volume-plugin-dir={sandbox.directory / 'flex'}"
    sandbox.processes.start(
        "node-lifecycle", [sandbox.bin / "kube-controller-manager", controllers, folder, *flags]
    )
    doomed = [name for _, going in nodes.values() for name in going]
    for _ in range(6):  # The controller gives no sign of having started.
        time.sleep(5)
        renew(client, doomed)
    began = time.time()
    for name in (name for case in CASES if case.is_deleted for name in nodes[case][1]):
        client.delete(NODES, name)
    time.sleep(max(filter(None, said.values())) + 40)
    return {case: (said[case], observed(client, case, old, began)) for case in CASES}


def main(argv=None):
    with Sandbox() as sandbox, ExitStack() as cleanup:
        found = play(sandbox, cleanup)
    for case, times in found.items():
        print(
            "{}: predicted {}, took {}".format(
                case.name, *(f"{t} s" if t else "for ever" for t in times)
            )
        )
    agreeing = (
        said / 2 <= took <= said if said and took else said == took for said, took in found.values()
    )
    return int(not all(agreeing))


if __name__ == "__main__":
    sys.exit(main())
