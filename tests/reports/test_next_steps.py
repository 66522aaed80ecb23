"""Each next step for a Pending pod, followed on the real control plane until every pod runs."""

import pytest

from tests.reports.whatif.seeded import stateful_set, term
from tests.support import volumes
from tests.support.advice import follow, is_rolled_out
from tests.support.cluster import by_zone
from tests.support.waiting import eventually
from tests.support.workload import is_running, unschedulable
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.cluster.sync import snapshot
from webhook.reports.explain import explain
from webhook.sandbox import objects

GPU = "nvidia.com/gpu"
CONTROL_PLANE = [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
FOR_GPUS = {"taints": [{"key": GPU, "effect": "NoSchedule"}], "allocatable": {GPU: 1}}
ON_ZONE = f"on its {ZONE} constraint"
STOP_FIRST = "maxSurge: 0 and maxUnavailable: {} in its strategy so that the rollout can finish"


def web(cluster, replicas=1, **details):
    return objects.deployment(cluster.namespace, "web", replicas, **details)


def short_of_cpu_beside_empty_nodes(cluster):
    cluster.add_node("a-0", "a", cpu=4)
    cluster.add_node("control", "a", taints=CONTROL_PLANE)
    cluster.add_node("gpu", "a", **FOR_GPUS)
    cluster.create_pod("filler", cpu=2, nodeName="a-0")
    return web(cluster, cpu=3), 0


def too_large(cluster):
    cluster.add_node("a-0", "a", cpu=4)
    cluster.add_node("control", "a", taints=CONTROL_PLANE)
    return objects.pod(cluster.namespace, "web", cpu=6), 0


def volume_in_a_dead_zone(cluster):
    cluster.add_zones(a=1, c=1)
    cluster.lose("c-0")
    for each in volumes.bound_pair(cluster.namespace, "data", (ZONE, "c")):
        cluster.create(each)
    return web(cluster, volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]), 0


def spread_waits_for_a_full_zone(cluster):
    cluster.add_zone("a", 1)
    cluster.add_zone("b", 1, cpu=1)
    cluster.create_pod("filler", cpu=1, nodeName="b-0")
    return web(cluster, 2, cpu=1, spread=by_zone(minDomains=2)), 1


def spread_waits_for_the_control_plane(cluster):
    cluster.add_zone("a", 1)
    cluster.add_node("control", "b", taints=CONTROL_PLANE)
    return web(cluster, 2, spread=by_zone(matchLabelKeys=["pod-template-hash"])), 1


def too_few_domains(cluster):
    cluster.add_zones(a=1, b=1)
    return stateful_set(web(cluster, 3, spread=by_zone(minDomains=3)), ordered=True), 2


def more_replicas_than_zones(cluster):
    cluster.add_zones(a=1, b=1)
    return web(cluster, 3, affinity={"podAntiAffinity": term(ZONE, "web")}), 2


def gpu_job_without_its_toleration(cluster):
    cluster.add_node("a-0", "a")
    cluster.add_node("gpu", "a", **FOR_GPUS)
    template = objects.pod_template("web", limits={GPU: 1}, restartPolicy="Never")
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "web"}}
    return job | {"spec": {"template": template}}, 0


def cordoned_and_port_taken(cluster):
    cluster.add_zone("a", 1)
    filler, manifest = objects.pod(cluster.namespace, "filler", nodeName="a-0"), web(cluster)
    for spec in (filler["spec"], manifest["spec"]["template"]["spec"]):
        spec["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    cluster.create(filler)
    cluster.cordon("a-0")
    return manifest, 0


CASES = {
    short_of_cpu_beside_empty_nodes: [
        "Free cpu 1 on a-0",
        "add a node like a-0 in a",
        "lower its requests to cpu: 2, if it can run with that",
    ],
    too_large: [
        "Lower its requests to cpu: 4, if it can run with that, and create the pod again",
        "add a larger node, with cpu 6 to spare beside its DaemonSets",
    ],
    volume_in_a_dead_zone: ["Bring c-0 back", "add a node like c-0 in c once that zone works"],
    spread_waits_for_a_full_zone: [
        "Free cpu 1 on b-0",
        "add a node like b-0 in b",
        f"set whenUnsatisfiable: ScheduleAnyway {ON_ZONE}, and remove its minDomains",
    ],
    spread_waits_for_the_control_plane: [
        "Add a node like a-0 in b",
        f"set nodeTaintsPolicy: Honor {ON_ZONE}",
    ],
    too_few_domains: [f"Set minDomains: 2 {ON_ZONE}, and then delete the Pending pod web-2"],
    more_replicas_than_zones: [
        f"Make its pod anti-affinity on {ZONE} preferred, with weight 100, "
        f"and set {STOP_FIRST.format(2)}, "
        "and delete any new pod that stays Pending once an old one has gone, "
        "to save a 5-minute wait"
    ],
    gpu_job_without_its_toleration: [
        f"Let it tolerate {GPU}:NoSchedule, "
        "and create the Job again, since its template cannot be changed",
        "add a node that it may use and that has no such taint",
    ],
    cordoned_and_port_taken: [
        "Uncordon a-0 once its maintenance is over, and move the pod that has the port off a-0",
        "add a node like a-0 in a",
    ],
}


def steps_for(cluster, running):
    """Once so many pods run, and the scheduler has refused the only other one."""

    def refused():
        pods = cluster.pods("app=web")
        assert sum(map(is_running, pods)) == running
        return [each["metadata"]["name"] for each in pods if unschedulable(each)]

    [name] = eventually(refused)
    view = snapshot(cluster.client)
    cause = explain(view, view.pods.get(cluster.namespace, name)).cause
    return cause.next_step.removesuffix(".").split(". Or ")


@pytest.mark.parametrize(
    ("case", "choice"),
    [(case, choice) for case, steps in CASES.items() for choice in range(len(steps))],
)
def test_each_next_step_is_enough_by_itself(cluster, case, choice):
    manifest, running = case(cluster)
    cluster.create(manifest)
    steps = steps_for(cluster, running)
    assert steps == CASES[case]
    manifest = follow(cluster, manifest, steps[choice])
    eventually(lambda: is_rolled_out(cluster, manifest))


def test_a_rollout_that_waits_for_its_own_old_pods_is_told_to_stop_one_first(cluster):
    cluster.add_zone("a", 2)
    apart = {"affinity": {"podAntiAffinity": term(HOSTNAME, "web")}}
    cluster.deploy(replicas=2, **apart).roll_out(wait=False)
    step = steps_for(cluster, running=2)[0]
    assert step == f"Set {STOP_FIRST.format(1)}"
    manifest = follow(cluster, web(cluster, 2, annotations={"rollout": "1"}, **apart), step)
    eventually(lambda: is_rolled_out(cluster, manifest))
