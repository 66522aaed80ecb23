"""Ballast without its API server, or without its rights there."""

from tests.support.cluster import by_zone
from tests.support.relay import Relay
from tests.support.serving import Pair, kubeconfig_through, pin_of
from tests.support.waiting import eventually
from webhook.kube.resources import NODES
from webhook.kube.watch import STALE_AFTER
from webhook.sandbox import launcher, loopback


def test_pods_are_pinned_again_after_an_api_server_restart(cluster, installed):
    cluster.add_zones(a=1, b=1, c=1)
    with Pair(cluster.sandbox, installed.port) as pair:
        eventually(lambda: pin_of(cluster))
        cluster.sandbox.api_server.kill()
        try:
            eventually(lambda: all(r.metric("ballast_cache_stale") for r in pair.replicas))
            assert all(replica.ready for replica in pair.replicas)
        finally:
            cluster.sandbox.start_api_server()
        eventually(lambda: all(pin_of(cluster) for _ in range(10)), timeout=30)
        assert cluster.deploy(replicas=30, spread=by_zone()).pins() == {"a": 10, "b": 10, "c": 10}


def test_a_silent_watch_is_noticed_and_recovered_from(cluster, installed):
    cluster.add_zones(a=1, b=1)
    with Relay([cluster.sandbox.port]) as network:
        replica = launcher.Replica(cluster.sandbox, installed.port)
        replica.kubeconfig = kubeconfig_through(network, replica.kubeconfig)
        replica.start()
        try:
            eventually(lambda: pin_of(cluster) in ("a", "b"))
            network.stall()
            cluster.add_zones(c=1, d=1)
            for node in ("a-0", "b-0"):
                cluster.client.delete(NODES, node)
            eventually(lambda: replica.metric("ballast_cache_stale"), 1, timeout=STALE_AFTER + 10)
            assert pin_of(cluster) is None
            assert replica.ready

            network.resume()
            eventually(lambda: pin_of(cluster) in ("c", "d"))
        finally:
            replica.kill()


def test_a_missing_right_is_named_and_a_late_grant_is_picked_up(cluster):
    replica = launcher.Replica(cluster.sandbox)
    replica.kubeconfig = cluster.sandbox.kubeconfig_for(cluster.namespace, "default")
    replica.start(f"--namespace={cluster.namespace}", wait=False)
    try:
        replica.process.wait_until(lambda: loopback.answers(replica.ops_port, "/healthz"))
        eventually(lambda: b"grant that right" in loopback.get(replica.ops_port, "/readyz")[1])
        assert not replica.ready

        cluster.create(
            {
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "ClusterRoleBinding",
                "metadata": {"name": "late"},
                "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [
                    {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
                ],
            }
        )
        eventually(lambda: replica.ready)
    finally:
        replica.kill()
