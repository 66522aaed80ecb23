"""A client that calls a Service without pause sees no failure, however its pod's move ends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.helm import CHART
from tests.support.rebalancing import (
    Witness,
    add_budget,
    controllers,
    messages,
    released,
    stop_in_a_hurry,
    uids,
)
from tests.support.waiting import eventually
from webhook.kube.resources import JOBS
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
# Outside zone a it runs but never serves, so that its move is still in progress when Ballast stops.
ONLY_IN_A = SERVER | {
    "command": [
        "/busybox",
        "sh",
        "-c",
        f"case $NODE in a*) ;; *) exec /busybox sleep 999;; esac; {SERVE}",
    ],
    "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
}
# A call that comes before kube-proxy's rule leaves a conntrack entry, which would fail a later call
# from the same source port. So the client waits for the rule on another port.
CALL = """until /busybox timeout 10 /busybox wget -qO- http://{address}:81/ >/dev/null 2>&1; do
  /busybox usleep 50000
done
while :; do
  /busybox timeout 10 /busybox wget -qO- http://{address}/ || echo FAILED
  /busybox usleep 50000
done"""

MOVES = ("--set=rebalance.mode=Enforce", "--set=rebalance.after=1s")


class CalledService:
    """One pod behind a Service that a client calls. If guarded, it is in zone a, under a budget."""

    def __init__(self, cluster, server=SERVER, *, is_guarded=True):
        self.cluster = cluster
        if is_guarded:
            selector = {"matchLabels": {"app": "web"}}
            cluster.spread_policy(topologyKey=ZONE, podSelector=selector, domains=[{"name": "a"}])
            cluster.kubectl("wait", "spreadpolicy/policy", "--for=condition=Valid", "--timeout=2m")
            add_budget(cluster, maxUnavailable=0)
        volumes = [{"name": "www", "emptyDir": {}}]
        self.web = cluster.deploy(
            replicas=1, containers=[server], volumes=volumes, terminationGracePeriodSeconds=6
        )
        ports = [{"name": f"port-{port}", "port": port, "targetPort": 8080} for port in (80, 81)]
        spec = {"selector": {"app": "web"}, "ports": ports}
        service = cluster.create(
            {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}
        )
        command = ["/busybox", "sh", "-c", CALL.format(address=service["spec"]["clusterIP"])]
        cluster.create_pod(
            "client", containers=[{"name": "client", "image": IMAGE, "command": command}]
        )
        cluster.node_of("client")
        (self.old,) = (pod["metadata"]["name"] for pod in self.web.pods())
        eventually(self.answers, timeout=120)

    def answers(self):
        """From the first that succeeded."""
        log = self.cluster.kubectl("logs", "client")
        return "".join(log.partition(self.old)[1:]).splitlines()

    def ask_for_zone_b(self):
        patch = '-p={"spec":{"domains":[{"name":"b"}]}}'
        self.cluster.kubectl("patch", "spreadpolicy/policy", "--type=merge", patch)

    def answers_once_one_pod_is_left(self):
        eventually(lambda: len(self.cluster.pods("app=web")), 1)
        calls = len(self.answers())
        eventually(lambda: len(self.answers()) > calls + 5)
        return set(self.answers())


@pytest.mark.helm(*MOVES)
def test_no_request_fails_while_the_only_pod_is_moved(cluster, ballast):
    service = CalledService(cluster)
    service.ask_for_zone_b()
    eventually(lambda: messages(cluster, "Moved"), timeout=180)
    answers = service.answers_once_one_pod_is_left()

    (new,) = (pod["metadata"]["name"] for pod in service.web.pods())
    assert service.web.pods_by_zone() == {"b": 1}
    assert answers == {service.old, new}


def uninstall(ballast):
    ballast.helm("uninstall", "ballast")
    assert leftovers(ballast) == []


def scale_to_zero(ballast):
    ballast.kubectl("scale", "deployment/ballast", "--replicas=0")


def emergency_stop(ballast):
    stop_in_a_hurry(ballast.control_plane, ballast.namespace)


def leftovers(ballast):
    kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles"
    kinds += ",clusterrolebindings,serviceaccounts,jobs,deployments"
    return [name for name in ballast.kubectl("get", kinds, "-o=name").split() if "ballast" in name]


@pytest.mark.helm(*MOVES)
@pytest.mark.parametrize("stop", [scale_to_zero, emergency_stop, uninstall])
def test_stopping_ballast_in_mid_move_leaves_no_pod_behind_and_no_gap(
    cluster, ballast, stop, request
):
    request.addfinalizer(ballast.uninstall)
    service = CalledService(cluster, ONLY_IN_A)
    web, before = service.web, uids(service.web.pods())
    with Witness(cluster) as witness:
        service.ask_for_zone_b()
        eventually(lambda: released(cluster) and len(web.running()) == 2, timeout=180)
        stop(ballast)
        eventually(lambda: controllers(web), ["ReplicaSet"])
        answers = service.answers_once_one_pod_is_left()
    assert (released(cluster), uids(web.pods())) == ([], before)
    assert (witness.fewest_ready, answers) == (1, {service.old})
    assert web.scale(0).pods() == []


def test_an_installation_whose_image_is_missing_can_be_uninstalled(cluster, release):
    release.helm(
        "install",
        "ballast",
        CHART,
        *MOVES,
        "--set=image.pullPolicy=Never",
        "--set=image.tag=missing",
    )
    release.flags = ("unfinished",)
    with ThreadPoolExecutor() as pool:
        uninstalling = pool.submit(release.helm, "uninstall", "ballast")
        (job,) = eventually(lambda: cluster.client.list(JOBS, release.namespace))
        assert job["spec"]["activeDeadlineSeconds"] < 300  # Helm's own time-out.
        # That deadline is brought forward, to save the wait.
        shorter = {"spec": {"activeDeadlineSeconds": 5}}
        cluster.client.patch(JOBS, job["metadata"]["name"], shorter, release.namespace)
        assert "ballast-release" in str(uninstalling.exception())
    assert (leftovers(release), release.helm("list", "--short").strip()) == ([], "")
    eventually(lambda: release.pods("ballast-release"), [])
