"""Each rule between pods by itself. test_agreement_with_the_scheduler.py proves them together."""

import msgspec
import pytest

from tests.spread.claims import DATA, IN_A, claim
from tests.support import volumes
from tests.support.builders import World, bare, pin_of, reason_of, replica
from tests.support.cluster import by_zone
from webhook.api.objects import Pod
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import record_of
from webhook.reports.fit import fit
from webhook.scheduling import evaluate

EVERY_NODE = {"a-0", "a-1", "b-0"}


@pytest.fixture
def world():
    world = World(a=2, b=1)
    for name in ("default", "other"):
        labels = {"kubernetes.io/metadata.name": name}
        world.put(Kind.NAMESPACES, {"metadata": {"name": name, "labels": labels}})
    return world


def required(kind, app, key=HOSTNAME, **fields):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app} if app else {}}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term | fields]}}


def away_from(app, key=HOSTNAME, **fields):
    return required("podAntiAffinity", app, key, **fields)


def beside(app, key=HOSTNAME, **fields):
    return required("podAffinity", app, key, **fields)


def named(namespace):
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def with_port(pod, **port):
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80} | port]
    return pod


def record(pod):
    return record_of(msgspec.convert(pod, Pod))


def open_to(world, pod):
    passing = evaluate(world.view, record(pod)).passing()
    return {node.name for row, node in world.view.nodes if passing[row]}


@pytest.mark.parametrize(
    ("affinity", "home", "nodes"),
    [
        (away_from("db"), "default", {"a-1", "b-0"}),
        (away_from("db", ZONE), "default", {"b-0"}),
        (away_from("db", "rack"), "default", EVERY_NODE),
        (away_from("db"), "other", EVERY_NODE),
        (away_from("db", namespaces=["other"]), "other", {"a-1", "b-0"}),
        (away_from("db", namespaces=["other"]), "default", EVERY_NODE),
        (away_from("db", namespaceSelector={}), "other", {"a-1", "b-0"}),
        (away_from("db", namespaceSelector=named("default")), "other", EVERY_NODE),
        (away_from(None, matchLabelKeys=["app"]), "default", EVERY_NODE),
        (away_from(None, mismatchLabelKeys=["app"]), "default", {"a-1", "b-0"}),
        (beside("db"), "default", {"a-0"}),
        (beside("db", ZONE), "default", {"a-0", "a-1"}),
        (beside("db"), "other", set()),
        (beside("web"), "default", EVERY_NODE),  # The first of its kind may go anywhere.
    ],
)
def test_a_pods_own_terms(world, affinity, home, nodes):
    world.see(bare("db"), "a-0", namespace=home)
    assert open_to(world, bare(affinity=affinity)) == nodes


@pytest.mark.parametrize("kind", ["ReplicaSet", "DaemonSet"])
def test_a_running_pods_anti_affinity_keeps_others_away(world, kind):
    world.see(replica("agent", kind=kind, affinity=away_from("web")), "a-0")
    assert open_to(world, bare()) == {"a-1", "b-0"}
    assert "a-0" not in [node.name for node in fit(world.view, record(bare())).nodes]


def test_a_pending_pods_anti_affinity_stops_no_pin_elsewhere(world):
    loner = bare("loner", affinity=away_from(None, namespaceSelector=named("other")))
    world.see(loner, namespace="other", unschedulable=True)
    assert world.burst(replica(spread=by_zone()), 4) == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    ("held", "wanted", "clashes"),
    [
        ({}, {}, True),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"hostPort": 81}, False),
        ({}, {"hostIP": "127.0.0.1"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}, False),
    ],
)
def test_host_ports(world, held, wanted, clashes):
    world.see(with_port(bare("proxy"), **held), "a-0")
    assert ("a-0" not in open_to(world, with_port(bare(), **wanted))) == clashes


def limit_disks(world, **limits):
    world.put(Kind.STORAGE_CLASSES, volumes.storage_class("disk"))
    for node, limit in limits.items():
        world.put(Kind.CSI_NODES, volumes.csi_node(node.replace("_", "-"), limit))


def test_each_pod_takes_its_own_ephemeral_volumes_from_the_attach_limit(world):
    limit_disks(world, a_0=1, a_1=2, b_0=5)
    pod = bare(volumes=[volumes.ephemeral(name, "disk") for name in "xy"])
    answer = fit(world.view, record(pod))
    assert {node.name: node.fits for node in answer.nodes} == {"a-1": 1, "b-0": 2}


@pytest.mark.parametrize("fate", [{"status": {"phase": "Lost"}}, {"deletionTimestamp": "now"}])
def test_a_claim_that_is_gone_closes_every_node(world, fate):
    claim(world, IN_A)
    assert open_to(world, bare(volumes=DATA)) == {"a-0", "a-1"}
    metadata = {"name": "data", "namespace": "default"}
    world.put(Kind.CLAIMS, {"metadata": metadata | fate, "spec": {"volumeName": "pv-data"}} | fate)
    assert open_to(world, bare(volumes=DATA)) == set()


@pytest.mark.parametrize(
    "make",
    [
        lambda **spread: replica(affinity=away_from("web"), **spread),
        lambda **spread: with_port(replica(**spread)),
        lambda **spread: replica(volumes=[volumes.ephemeral("scratch", "disk")], **spread),
    ],
)
def test_reservations_hold_nodes_ports_and_disks(make):
    world = World(a=3, b=1)
    limit_disks(world, a_0=1, a_1=1, a_2=1, b_0=1)
    pod = make(spread=by_zone(hard=False))
    assert world.burst(pod, 4) == {"a": 3, "b": 1}
    assert (pin_of(last := world.admit(pod)), reason_of(last)) == (None, "NoRoom")


def test_a_pod_follows_the_pods_that_it_must_be_beside(world):
    world.see(bare("cache"), "b-0")
    pod = replica(spread=by_zone(hard=False), affinity=beside("cache", ZONE))
    assert world.burst(pod, 3) == {"b": 3}
