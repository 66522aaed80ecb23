"""Each thing that an autoscaler publishes is optional, and is read with the shipped rights."""

import threading

from tests.support import published
from tests.support.waiting import eventually
from webhook.cluster.autoscalers import could_hide_a_failure
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.sync import snapshot, watches
from webhook.kube.client import connect
from webhook.kube.resources import CONFIG_MAPS, EC2_NODE_CLASSES, EVENTS, NODE_POOLS


def test_a_command_reads_every_source_and_names_what_it_cannot_parse(cluster, installed):
    for resource in (NODE_POOLS, EC2_NODE_CLASSES):
        published.define(cluster.client, resource)
    cluster.create(published.node_pool("good"))
    cluster.create(published.node_pool("bad", limits={"cpu": "plenty"}))
    cluster.create(published.node_class("a", "b"))
    cluster.create(published.autoscaler_binding(cluster.namespace))
    cluster.create(published.autoscaler_status("ng-a", namespace=cluster.namespace))
    broken = published.autoscaler_status(namespace=cluster.add_namespace())
    cluster.create(broken | {"data": {"status": "nodeGroups: 7"}})
    shift = cluster.create(published.zonal_shift("elsewhere"))
    try:
        view = snapshot(connect(installed.kubeconfig))
    finally:
        cluster.client.delete(EVENTS, shift["metadata"]["name"], "default")
        for namespace in (cluster.namespace, broken["metadata"]["namespace"]):
            cluster.client.delete(CONFIG_MAPS, broken["metadata"]["name"], namespace)
    found = view.autoscalers
    assert (list(found.pools), [group.name for group in found.groups]) == (["good"], ["ng-a"])
    assert found.class_zones == {("EC2NodeClass", "default"): {"a": "id-a", "b": "id-b"}}
    assert (found.shifted, found.refused, view.unseen) == ({"elsewhere"}, set(), [])
    assert [(each.kind, each.name) for each in view.skipped.failures] == [
        ("ConfigMap", "cluster-autoscaler-status"),
        ("NodePool", "bad"),
    ]
    assert not could_hide_a_failure(view.skipped.failures)


def test_a_reader_is_told_only_of_refused_kinds_that_the_cluster_has(cluster):
    published.define(cluster.client, NODE_POOLS)
    nobody = connect(cluster.sandbox.kubeconfig_for(cluster.namespace, "default"))
    view = snapshot(nobody, (Kind.NODE_POOLS, Kind.AUTO_MODE_NODE_CLASSES))
    assert (view.autoscalers.refused, view.unseen) == ({Kind.NODE_POOLS}, [])


def test_a_watch_believes_a_status_once_its_namespace_has_the_binding(cluster, installed):
    live, stop = LiveView(), threading.Event()
    kinds = Kind.AUTOSCALER_STATUS, Kind.AUTOSCALER_BINDINGS
    for watch in watches(connect(installed.kubeconfig), live, kinds).values():
        threading.Thread(target=watch.run, args=(stop,), daemon=True).start()
    try:
        status = cluster.create(published.autoscaler_status("ng-a", namespace=cluster.namespace))
        eventually(lambda: cluster.namespace in live.fork().autoscalers.untrusted)
        assert not live.fork().autoscalers.is_present
        cluster.create(published.autoscaler_binding(cluster.namespace))
        eventually(lambda: live.fork().autoscalers.is_present)
        cluster.client.delete(CONFIG_MAPS, status["metadata"]["name"], cluster.namespace)
        eventually(lambda: not live.fork().autoscalers.is_present)
    finally:
        stop.set()
