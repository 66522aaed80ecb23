"""List and watch against a real API server."""

import threading
import time

import pytest

from tests.support.waiting import eventually
from webhook.api.errors import InvalidInput
from webhook.api.objects import Object
from webhook.kube import client as kube
from webhook.kube.errors import refusal
from webhook.kube.resources import CLUSTER_INFOS, DEFINITIONS, SPREAD_POLICIES, Resource
from webhook.kube.watch import Watch
from webhook.runtime.supervisor import Supervisor

CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True)


class Names:
    def __init__(self):
        self.names, self.lists = set(), 0

    def begin_list(self):
        self.names = set()

    def put(self, item):
        if item.metadata.name == "odd":
            raise InvalidInput("odd")
        self.names.add(item.metadata.name)

    def remove(self, metadata):
        self.names.discard(metadata.name)

    def end_list(self):
        self.lists += 1


@pytest.fixture
def supervisor():
    supervisor = Supervisor()
    yield supervisor
    supervisor.stop()


def add(cluster, *names):
    for name in names:
        metadata = {"name": name, "namespace": cluster.namespace, "labels": {"test": "yes"}}
        cluster.client.create(CONFIG_MAPS, {"metadata": metadata})


def watch_of(cluster, sink):
    return Watch(
        cluster.client, CONFIG_MAPS, Object, sink, namespace=cluster.namespace, labels="test"
    )


def test_a_watch_lists_by_pages_then_follows_and_skips_odd_objects(
    cluster, supervisor, monkeypatch
):
    monkeypatch.setattr(kube, "PAGE_SIZE", 2)
    add(cluster, "a", "b", "odd", "c", "d")
    sink = Names()
    watch = watch_of(cluster, sink)
    assert not watch.fresh
    supervisor.spawn("watch", watch.run)
    eventually(lambda: watch.fresh)
    add(cluster, "e")
    cluster.client.delete(CONFIG_MAPS, "a", cluster.namespace)
    eventually(lambda: sink.names, {"b", "c", "d", "e"})
    assert sink.lists == 1


def test_an_expired_version_leads_to_a_new_list(cluster, supervisor):
    # The server has cached this kind only since its CRD was installed, long after version 1.
    cluster.spread_policy("a", topologyKey="zone")
    sink = Names()
    watch = Watch(cluster.client, SPREAD_POLICIES, Object, sink)
    first_list = watch.load

    def list_then_fall_far_behind():
        first_list()
        watch.load = first_list
        watch.feed(b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1"}}}')

    watch.load = list_then_fall_far_behind
    supervisor.spawn("watch", watch.run)
    eventually(lambda: (sink.lists, watch.fresh, sink.names), (2, True, {"a"}))


def test_a_watch_that_opens_and_then_stalls_stays_stale_until_one_works(
    cluster, supervisor, monkeypatch
):
    client = kube.connect(cluster.kubeconfig)
    watch = Watch(client, CONFIG_MAPS, Object, Names(), namespace=cluster.namespace)
    real, fresh_when_open = client.lines, []

    def headers_only(*request):
        yield next(real(*request))
        fresh_when_open.append(watch.fresh)
        raise kube.Unreachable("timed out")

    monkeypatch.setattr(client, "lines", headers_only)
    supervisor.spawn("watch", watch.run)
    eventually(lambda: fresh_when_open[:3], [True, False, False])
    monkeypatch.undo()
    eventually(lambda: watch.fresh)


@pytest.mark.parametrize(
    ("code", "list_is_new", "stays_fresh"),
    [(429, True, True), (410, True, True), (500, True, False), (429, False, False)],
)
def test_only_a_new_list_outlasts_a_watch_that_the_server_was_not_ready_for(
    cluster, monkeypatch, code, list_is_new, stays_fresh
):
    client = kube.connect(cluster.kubeconfig)
    watch = Watch(client, CONFIG_MAPS, Object, Names(), namespace=cluster.namespace)
    stop, fresh_in_back_off = threading.Event(), []

    def refuse(*_):
        stop.set()
        raise refusal(b"{}", code)

    monkeypatch.setattr(client, "lines", refuse)
    monkeypatch.setattr(stop, "wait", lambda _: fresh_in_back_off.append(watch.fresh))
    monkeypatch.setattr("webhook.kube.watch._NEW_LIST", 60 if list_is_new else 0)
    watch.run(stop)
    assert fresh_in_back_off == [stays_fresh]


def test_a_missing_crd_is_an_empty_list_only_if_optional(cluster):
    missing = Resource("example.com/v1", "Widget", "widgets", False)
    watch = Watch(cluster.client, missing, Object, Names(), optional=True)
    watch.load()
    assert (watch.absent, watch.fresh) == (True, True)
    with pytest.raises(kube.NotFound):
        Watch(cluster.client, missing, Object, Names()).load()


def test_a_missing_right_is_named_with_its_fix(cluster):
    nobody = kube.connect(cluster.sandbox.kubeconfig_for(cluster.namespace, "default"))
    with pytest.raises(kube.Forbidden, match=r'serviceaccount.* cannot list .*"configmaps".* Role'):
        nobody.list(CONFIG_MAPS)


def test_policies_stay_usable_while_their_crd_is_upgraded(cluster, supervisor):
    client, sink, was_fresh = cluster.client, Names(), []
    name = "clusterinfos.kubeballast.io"
    crd = client.get(DEFINITIONS, name)
    watch = Watch(client, CLUSTER_INFOS, Object, sink)
    sink.begin_list = lambda: was_fresh.append(watch.fresh)
    supervisor.spawn("watch", watch.run)
    began = eventually(lambda: watch.fresh and time.monotonic())
    eventually(lambda: time.monotonic() > began + 2)  # A newer list is trusted in any case.
    lists = len(was_fresh)
    try:
        client.patch(DEFINITIONS, name, {"spec": {"names": {"shortNames": ["upgraded"]}}})
        eventually(lambda: len(was_fresh) > lists)
    finally:
        names = {"shortNames": crd["spec"]["names"].get("shortNames")}
        client.patch(DEFINITIONS, name, {"spec": {"names": names}})
    assert was_fresh[lists]
