"""Two replicas behind a balancer, called by the real API server, through kills and restarts."""

import base64
import contextlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import by_zone
from tests.support.serving import Pair, pin_of, review
from tests.support.waiting import eventually
from webhook.kube.resources import LEASES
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
def load(cluster, clients=4):
    """Dry-run creations from several clients, for as long as the block lasts. Yields the pins."""
    done, pins = threading.Event(), []

    def create():
        while not done.wait(0.01):
            pins.append(pin_of(cluster))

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
    assert web.pins()[None] == 44
    assert cluster.deploy("next", replicas=60, spread=by_zone()).pins() == EVEN


def test_a_rolling_restart_under_load_loses_no_request(cluster, pair):
    before = calls_lost_by(cluster)
    with load(cluster) as pins:
        for replica in (pair.leader(), pair.follower()):  # The Lease changes hands twice.
            assert pair.restart(replica) == 0
        eventually(lambda: all(pins[-10:]))
    assert len(pins) > 50
    assert calls_lost_by(cluster) == before
