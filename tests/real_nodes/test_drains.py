"""What a client of a single replica's Service sees while `kubectl drain` takes its node."""

import pytest

from tests.real_nodes.test_moves import SERVE, SERVER, CalledService
from tests.support.waiting import eventually
from webhook.kube.evictions import answers_eviction_probe

# A terminating pod serves through its preStop delay, so a gap shows only if a start takes longer.
SLOW_SERVER = SERVER | {"command": ["/busybox", "sh", "-c", f"/busybox sleep 6; {SERVE}"]}


def answers_through_a_drain(cluster):
    service = CalledService(cluster, SLOW_SERVER, is_guarded=False)
    (node,) = service.web.pods_by_node()
    try:
        drain = ("drain", node, "--pod-selector=app=web", "--delete-emptydir-data")
        cluster.kubectl(*drain, "--timeout=180s")
        service.web.wait()
        (new,) = (pod["metadata"]["name"] for pod in service.web.pods())
        eventually(lambda: new in service.answers(), timeout=120)
        assert node not in service.web.pods_by_node()
    finally:
        cluster.uncordon(node)
    answers = service.answers()
    print(f"{answers.count('FAILED')} of {len(answers)} calls failed")
    return set(answers) - {service.old, new}


@pytest.mark.helm("--set=surgeEvictions=true")
def test_with_ballast_no_request_fails(cluster, ballast):
    eventually(lambda: answers_eviction_probe(cluster.client, cluster.namespace))
    assert answers_through_a_drain(cluster) == set()


def test_under_stock_some_do(cluster):
    assert "FAILED" in answers_through_a_drain(cluster)
