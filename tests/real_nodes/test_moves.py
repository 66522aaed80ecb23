"""A client that calls a Service without pause sees no failure while its only pod is moved."""

import pytest

from tests.support.rebalancing import add_budget, messages
from tests.support.waiting import eventually
from webhook.sandbox.objects import IMAGE, ZONE

# Slow to start, so that a gap would show. It serves on while proxies learn that it is leaving.
SERVE = (
    "/busybox sleep 2; /busybox hostname > /www/index.html; exec /busybox httpd -f -p 8080 -h /www"
)
SERVER = {
    "name": "web",
    "image": IMAGE,
    "command": ["/busybox", "sh", "-c", SERVE],
    "volumeMounts": [{"name": "www", "mountPath": "/www"}],
    "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
}
CALL = """while :; do
  /busybox timeout 10 /busybox wget -qO- http://{address}/ || echo FAILED
  /busybox usleep 50000
done"""


@pytest.mark.helm("--set=rebalance.mode=Enforce", "--set=rebalance.after=1s")
def test_no_request_fails_while_the_only_pod_is_moved(cluster, ballast):
    selector = {"matchLabels": {"app": "web"}}
    cluster.spread_policy(topologyKey=ZONE, podSelector=selector, domains=[{"name": "a"}])
    cluster.kubectl("wait", "spreadpolicy/policy", "--for=condition=Valid", "--timeout=120s")
    volumes = [{"name": "www", "emptyDir": {}}]
    web = cluster.deploy(
        replicas=1, containers=[SERVER], volumes=volumes, terminationGracePeriodSeconds=6
    )
    add_budget(cluster, maxUnavailable=0)
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]}
    service = cluster.create(
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}
    )
    command = ["/busybox", "sh", "-c", CALL.format(address=service["spec"]["clusterIP"])]
    cluster.create_pod(
        "client", containers=[{"name": "client", "image": IMAGE, "command": command}]
    )
    cluster.node_of("client")
    (old,) = (pod["metadata"]["name"] for pod in web.pods())

    def answers():
        """From the first that succeeded."""
        return "".join(cluster.kubectl("logs", "client").partition(old)[1:]).splitlines()

    eventually(answers, timeout=120)
    cluster.kubectl(
        "patch", "spreadpolicy/policy", "--type=merge", '-p={"spec":{"domains":[{"name":"b"}]}}'
    )
    eventually(lambda: messages(cluster, "Moved"), timeout=180)
    eventually(lambda: len(cluster.pods("app=web")), 1)
    calls = len(answers())
    eventually(lambda: len(answers()) > calls + 5)

    (new,) = (pod["metadata"]["name"] for pod in web.pods())
    assert web.pods_by_zone() == {"b": 1}
    assert set(answers()) == {old, new}
