"""The API server stores objects that are nested deeper than Python can decode."""

from tests.support.waiting import eventually
from webhook.api.objects import Pod
from webhook.cluster.live import LiveView
from webhook.cluster.sync import snapshot, watches
from webhook.kube.resources import PODS
from webhook.runtime.supervisor import Supervisor


def test_a_deeply_nested_pod_is_read_like_any_other(cluster):
    cluster.create_pod("deep", annotations={"note": '[[{"\\'})
    live, supervisor = LiveView(), Supervisor()
    watch = watches(cluster.client, live)["pods"]
    supervisor.spawn("pods", watch.run)
    eventually(lambda: watch.listed)
    fields = '{"f:a":' * 1500 + "{}" + "}" * 1500
    entry = '"manager":"x","operation":"Update","apiVersion":"v1","fieldsType":"FieldsV1"'
    patch = f'{{"metadata":{{"managedFields":[{{{entry},"fieldsV1":{fields}}}]}}}}'
    try:
        cluster.kubectl("patch", "pod", "deep", "--type=merge", "-p", patch)
        path = PODS.path(cluster.namespace, "deep")
        assert cluster.client.request("GET", path).count(b'"f:a"') == 1500
        cluster.create_pod("plain")

        names = {"deep", "plain"}
        assert {
            p.metadata.name for p in cluster.client.list(PODS, cluster.namespace, into=Pod)
        } == names
        assert cluster.pod("deep")["metadata"]["annotations"]["note"] == '[[{"\\'
        assert snapshot(cluster.client).pods.names()[cluster.namespace] == names
        eventually(lambda: live.fork().pods.names()[cluster.namespace], names)
    finally:
        supervisor.stop()
        cluster.kubectl("delete", "pod", "deep", "--force")
