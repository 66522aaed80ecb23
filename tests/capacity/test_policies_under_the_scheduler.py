"""CapacityPolicy end to end: the real scheduler and API server calling `ballast serve`."""

from collections import Counter

import pytest

from tests.support.scheduling import guard_is_on
from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.kube.client import ApiError
from webhook.kube.resources import CAPACITY_POLICIES, NODES, PODS
from webhook.sandbox.objects import pod_template

GPU = "nvidia.com/gpu"


def enforce(cluster, name="policy", **spec):
    """Create a policy, and wait until its status shows that Ballast has read it."""
    cluster.capacity_policy(name, **spec)
    nodes = len(cluster.client.list(NODES))
    eventually(lambda: status_of(cluster, name).get("nodes"), nodes)
    eventually(lambda: guard_is_on(cluster.client))


def status_of(cluster, name):
    return cluster.client.get(CAPACITY_POLICIES, name).get("status", {})


def placed(cluster):
    """Pods by node, and under None those that the scheduler has given up on."""
    settled = (pod for pod in cluster.pods() if pod["spec"].get("nodeName") or unschedulable(pod))
    return Counter(pod["spec"].get("nodeName") for pod in settled)


def test_a_burst_of_120_ends_with_exactly_8_on_each_node(cluster, ballast):
    nodes = cluster.add_zone("a", 10, cpu=10)
    enforce(cluster, headroom={"cpu": "20%"})
    cluster.sandbox.scheduler.kill()
    cluster.deploy(replicas=120, cpu=1, wait=False)
    eventually(lambda: len(cluster.pods()), 120)

    cluster.sandbox.restart_scheduler()

    eventually(lambda: placed(cluster), dict.fromkeys(nodes, 8) | {None: 40})
    eventually(lambda: ballast.metric("ballast_pods_held_by_policy"), 40)
    eventually(lambda: ballast.metric("ballast_binding_charges"), 0)
    assert ballast.get("/api/v1/cluster")["heldByPolicy"]["count"] == 40


def test_of_three_pods_at_once_exactly_one_takes_the_last_room(cluster, ballast):
    cluster.add_node("only", cpu=10)
    enforce(cluster, headroom={"cpu": 2})
    cluster.create_pod("resident", cpu=6, nodeName="only")
    eventually(lambda: ballast.metric("ballast_node_free_cpu_cores", node="only"), 4)

    cluster.deploy(replicas=3, cpu=2, wait=False)

    eventually(lambda: placed(cluster), {"only": 2, None: 2})


def test_a_held_pod_says_why_and_starts_soon_after_the_policy_is_relaxed(cluster, ballast):
    cluster.add_zone("a", 3, cpu=4)
    enforce(cluster, headroom={"cpu": "50%"})
    cluster.create_pod("large", cpu=3)

    reason = "3 node(s) must keep cpu free (CapacityPolicy headroom)"
    assert reason in cluster.why_pending("large")
    assert reason in eventually(lambda: cluster.events("large", "FailedScheduling"))[0]["message"]
    (event,) = eventually(lambda: cluster.events("large", "HeldByPolicy"))
    assert event["message"].startswith("CapacityPolicy policy keeps this pod off")
    assert "will add no node" in event["message"]

    cluster.client.patch(CAPACITY_POLICIES, "policy", {"spec": {"headroom": {"cpu": 0.5}}})
    assert cluster.node_of("large")


def test_a_daemonset_pod_reaches_a_node_that_is_past_its_headroom(cluster, ballast):
    cluster.add_node("only", cpu=4)
    enforce(cluster, headroom={"cpu": "100%"})
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": pod_template("agent")}

    cluster.create(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}
    )

    eventually(lambda: placed(cluster), {"only": 1})


@pytest.mark.parametrize(
    "spec",
    [
        {"keepPerFree": {GPU: {"cpu": 8}}},
        {"keepPerFree": {GPU: {"cpu": 8}}, "mode": "Score"},
        {"pack": [GPU]},
    ],
    ids=["enforced", "scored", "packed"],
)
def test_a_cpu_pod_does_not_strand_idle_gpus(cluster, ballast, spec):
    # The GPU node has more memory, which makes it the scheduler's own favourite.
    cluster.add_node("gpu", cpu=16, memory="256Gi", allocatable={GPU: 2})
    cluster.add_node("cpu", cpu=16, memory="32Gi")
    enforce(cluster, **spec)

    cluster.create_pod("batch", cpu=14, memory="16Gi")
    assert cluster.node_of("batch") == "cpu"
    for name in ("train-0", "train-1"):
        cluster.create_pod(name, cpu=8, limits={GPU: 1})
        assert cluster.node_of(name) == "gpu"


def test_a_scheduler_without_the_extender_is_never_refused(cluster, ballast):
    cluster.add_node("only", cpu=4)
    enforce(cluster, headroom={"cpu": "50%"})
    before = ballast.metric("ballast_bindings_total", outcome="Refused")
    cluster.sandbox.configure_scheduler(None)

    cluster.deploy(replicas=4, cpu=1)

    assert placed(cluster) == {"only": 4}
    assert ballast.metric("ballast_bindings_total", outcome="Refused") == before


def test_a_binding_that_fails_after_admission_gives_its_room_back(cluster, ballast):
    cluster.add_node("only", cpu=4)
    enforce(cluster, headroom={"cpu": "50%"})
    # The API server refuses to bind a gated pod, but only after it has asked the webhooks.
    cluster.create_pod("gated", cpu=2, schedulingGates=[{"name": "example.com/wait"}])
    binding = {"metadata": {"name": "gated"}, "target": {"kind": "Node", "name": "only"}}

    def is_charged():
        with pytest.raises(ApiError, match="schedulingGates"):
            cluster.client.request(
                "POST", PODS.path(cluster.namespace, "gated", "binding"), binding
            )
        return ballast.metric("ballast_binding_charges")

    eventually(is_charged)
    cluster.create_pod("next", cpu=2)
    assert "headroom" in cluster.why_pending("next")
    assert cluster.node_of("next") == "only"


def test_nothing_is_evicted_for_a_node_that_the_filter_would_refuse(cluster, ballast):
    cluster.add_node("only", cpu=10)
    enforce(cluster, headroom={"cpu": 2})
    cluster.create(
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "urgent"},
            "value": 1000,
        }
    )
    cluster.create_pod("victim", cpu=8)
    cluster.node_of("victim")
    before = ballast.metric("ballast_preemption_nodes_dropped_total")

    cluster.create_pod("too-large", cpu=9, priorityClassName="urgent")
    cluster.why_pending("too-large")
    assert ballast.metric("ballast_preemption_nodes_dropped_total") > before
    assert "deletionTimestamp" not in cluster.pod("victim")["metadata"]

    cluster.create_pod("fitting", cpu=8, priorityClassName="urgent")
    assert cluster.node_of("fitting") == "only"


def test_pods_still_bind_when_ballast_is_down(cluster, ballast):
    cluster.add_node("only", cpu=4)
    enforce(cluster, headroom={"cpu": "100%"})
    ballast.kill()

    cluster.create_pod("web")

    assert cluster.node_of("web") == "only"


def test_the_guard_is_called_only_while_a_policy_needs_it(cluster, ballast):
    ballast.start()  # It would stay on for some seconds after an earlier test's policy.
    cluster.add_node("only")
    eventually(lambda: guard_is_on(cluster.client), False)
    cluster.deploy("free", replicas=2)
    assert ballast.metric("ballast_bindings_total") == 0

    enforce(cluster, headroom={"cpu": 1})
    cluster.deploy("guarded", replicas=2)

    assert ballast.metric("ballast_bindings_total") == 2
