"""Two replicas behind a balancer, called by the real API server, through kills and restarts."""

import base64
import contextlib
import itertools
import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.builders import pin_of as pinned_zone
from tests.support.cluster import by_zone
from tests.support.serving import Pair, forget, pin_of, review
from tests.support.waiting import eventually
from webhook.kube.lease import HAND_OVER
from webhook.kube.resources import LEASES, PODS
from webhook.sandbox import objects
from webhook.sandbox.shipped import NAMESPACE

EVEN = {"a": 20, "b": 20, "c": 20}


@pytest.fixture
def pair(cluster, installed):
    cluster.add_zones(a=4, b=3, c=2)
    with Pair(cluster.sandbox, installed.port) as pair:
        eventually(lambda: pin_of(cluster))
        yield pair
        print(*(replica.process.output()[-4000:] for replica in pair.replicas), sep="\n")


def ask(replica, cluster):
    """The response to a dry run sent straight to one replica."""
    pod = objects.pod(cluster.namespace, "direct", spread=by_zone())
    return replica.post("/mutate", review(pod, dry_run=True))["response"]


def calls_lost_by(cluster):
    """The API server's own count of calls that got no answer."""
    lines = cluster.client.request("GET", "/metrics").decode().splitlines()
    name = "apiserver_admission_webhook_fail_open_count"
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


@contextlib.contextmanager
def load(create_one, clients=3):
    """Creations from several clients, for as long as the block lasts. Yields their results."""
    done, pins = threading.Event(), []

    def create():
        while not done.wait(0.1):
            pins.append(create_one())

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(create) for _ in range(clients)]
        try:
            yield pins
        finally:
            done.set()
    for client in running:
        client.result()


def test_a_burst_is_pinned_exactly_whichever_replica_is_called(cluster, pair):
    pair.balancer.cut()
    web = cluster.deploy(replicas=60, spread=by_zone())
    assert web.pins() == web.pods_by_zone() == EVEN
    assert pair.follower().metric("ballast_forwarded_total") > 0


def test_a_follower_gives_the_leaders_answer_and_fails_open_without_it(cluster, pair):
    leader, follower = pair.leader(), pair.follower()
    assert objects.ZONE in base64.b64decode(ask(follower, cluster)["patch"]).decode()
    assert follower.request("POST", "/mutate", b"{")[0] == 400
    assert follower.request("POST", "/mutate", b"[" * 600 + b"]" * 600)[1].endswith(b"deep\n")
    assert follower.request("POST", "/filter", b"[%b0]" % (b"0," * 7_000_000))[0] == 413

    leader.process.send_signal(signal.SIGSTOP)
    response = ask(follower, cluster)
    assert (response["allowed"], "patch" in response) == (True, False)
    assert follower.metric("ballast_fail_open_total", reason="LeaderUnreachable") == 1
    logged = map(json.loads, follower.process.output().splitlines())
    assert response["uid"] in [line.get("uid") for line in logged]

    leader.process.send_signal(signal.SIGCONT)
    eventually(lambda: "patch" in ask(follower, cluster))


def test_killing_the_follower_in_a_burst_keeps_it_even(cluster, pair):
    follower = pair.follower()
    web = cluster.deploy(replicas=60, spread=by_zone(), wait=False)
    eventually(lambda: len(web.pods()) >= 5, interval=0.005)
    follower.kill()
    assert web.wait().pods_by_zone() == EVEN


def test_a_takeover_in_the_middle_of_a_burst_keeps_it_even(cluster, pair):
    """The scheduler is held, so that the pods of both leaders, and of neither, wait together."""
    leader = pair.leader()
    cluster.sandbox.scheduler.send_signal(signal.SIGSTOP)
    try:
        web = cluster.deploy(replicas=16, spread=by_zone(), wait=False)
        eventually(lambda: len(web.pods()), 16)
        leader.kill()
        web.scale(40, wait=False)
        eventually(lambda: len(web.pods()), 40)
        # Spares the wait for the Lease to lapse, which test_election.py covers.
        cluster.client.patch(LEASES, "ballast", {"spec": {"leaseDurationSeconds": 1}}, NAMESPACE)
        eventually(lambda: pin_of(cluster))  # Other groups are pinned again.
        web.scale(60, wait=False)
        eventually(lambda: len(web.pods()), 60)
    finally:
        cluster.sandbox.scheduler.send_signal(signal.SIGCONT)
    assert web.wait().pods_by_zone() == EVEN
    assert web.pins()[None] == 24  # Only those that were created while nobody led.
    assert cluster.deploy("next", replicas=60, spread=by_zone()).pins() == EVEN


def test_a_rolling_restart_leaves_no_creation_unpinned(cluster, pair):
    """Under a hard constraint, only exact counts across both hand-overs keep the pods even."""
    before, serials = calls_lost_by(cluster), itertools.count()

    def create():
        pod = objects.pod(cluster.namespace, f"web-{next(serials)}", app="web", spread=by_zone())
        return pinned_zone(cluster.client.create(PODS, pod))

    for index in range(6):  # Room for every pod, however long the restarts take.
        cluster.add_node(f"large-{index}", "abc"[index % 3], cpu=1000, memory="1000Gi", pods=5000)
    with load(create) as pins:
        for replica in (pair.leader(), pair.follower()):  # The Lease changes hands twice.
            assert pair.restart(replica) == 0
    by_pin = Counter(pins)
    assert set(by_pin) == {"a", "b", "c"}
    assert max(by_pin.values()) - min(by_pin.values()) <= 1
    assert calls_lost_by(cluster) == before


def test_the_last_replica_decides_to_the_end_of_its_drain(cluster, installed):
    cluster.add_zones(a=1, b=1)
    forget(cluster.sandbox, lease=True)
    installed.start("--leader-elect", "--drain=30s")
    installed.process.send_signal(signal.SIGTERM)
    lease = partial(cluster.client.get, LEASES, "ballast", NAMESPACE)
    eventually(lambda: HAND_OVER in lease()["metadata"].get("annotations", ()))
    assert "patch" in ask(installed, cluster)
    installed.kill()
