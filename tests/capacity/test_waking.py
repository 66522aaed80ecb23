"""Which waiting pods are sent back to the scheduler, against a real API server."""

import contextlib

from tests.support.extender import Scheduling
from tests.support.waiting import eventually
from webhook.api.objects import Pod
from webhook.capacity.controllers.waker import RETRY_ANNOTATION, Waker
from webhook.kube.client import Forbidden, connect
from webhook.kube.resources import PODS

REASON = "1 node(s) must keep cpu free (CapacityPolicy headroom)"


def waiting(cluster, world, name, message=REASON):
    """A pod with a scheduler's verdict, in the cluster and in the state."""
    cluster.create_pod(name, cpu=3, schedulerName="nobody")
    verdict = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    status = {"status": {"conditions": [verdict | {"message": message}]}}
    cluster.client.patch(PODS, name, status, cluster.namespace, subresource="status")
    world.view.see_pod(cluster.client.get(PODS, name, cluster.namespace, into=Pod))
    return cluster.pod(name)


def touches(cluster):
    notes = {pod["metadata"]["name"]: pod["metadata"].get("annotations") for pod in cluster.pods()}
    return {name: note[RETRY_ANNOTATION] for name, note in notes.items() if note}


def test_pods_that_an_earlier_process_held_are_woken_once_for_each_term(cluster):
    world = Scheduling()
    waiting(cluster, world, "held")
    waiting(cluster, world, "too-large", "1 Insufficient cpu")
    waker = Waker(cluster.client, world.live)

    waker.step()
    first = touches(cluster)
    assert list(first) == ["held"]
    world.now += 60
    waker.step()
    assert touches(cluster) == first
    world.view.take_over()
    waker.step()
    assert touches(cluster)["held"] > first["held"]


def test_a_pod_that_may_not_be_touched_keeps_no_other_asleep(cluster):
    for arguments in (
        ("role", "waker", "--verb=patch", "--resource=pods", "--resource-name=plain"),
        ("rolebinding", "waker", "--role=waker", f"--serviceaccount={cluster.namespace}:default"),
    ):
        cluster.kubectl("create", *arguments, f"--namespace={cluster.namespace}")
    client = connect(cluster.sandbox.kubeconfig_for(cluster.namespace, "default"))
    world = Scheduling()
    world.add_node("n", cpu=4)
    world.capacity_policy(headroom={"cpu": 2})
    for name in ("protected", "plain"):
        assert world.passing(waiting(cluster, world, name)) == []
    world.view.capacity_policies.set("policy", None)

    def may_patch():
        with contextlib.suppress(Forbidden):
            return client.patch(PODS, "plain", {}, cluster.namespace)

    eventually(may_patch)
    Waker(client, world.live).step()

    assert (list(touches(cluster)), world.view.bindings.refused) == (["plain"], {})
