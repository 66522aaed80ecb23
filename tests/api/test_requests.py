import msgspec
import pytest

from webhook.api.errors import InvalidInput
from webhook.api.objects import Pod
from webhook.cluster.pod_record import record_of
from webhook.cluster.view import ClusterView


def app(cpu, name="app", **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return app(cpu, "sidecar", restartPolicy="Always")


def demand(status=None, **spec):
    return record_of(msgspec.convert({"spec": spec, "status": status or {}}, Pod)).demand


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [app(1), app("500m")]}, 1500),
        ({"initContainers": [app(2)], "containers": [app("100m")]}, 2000),
        ({"initContainers": [sidecar(1), app(3)], "containers": [app(1)]}, 4000),
        ({"initContainers": [app(3), sidecar(1)], "containers": [app(1)]}, 3000),
        ({"initContainers": [sidecar(1)], "containers": [app(1)]}, 2000),
        ({"containers": [app(1)], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [app(1)], "resources": {"requests": {"cpu": 4}}}, 4000),
        ({"containers": [app(1)], "resources": {"limits": {"cpu": 4}}}, 1000),
        ({"containers": [{"name": "app"}], "resources": {"limits": {"cpu": 4}}}, 4000),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2000),
        ({"containers": [app("400u"), app("400u")]}, 1),
    ],
)
def test_effective_requests_follow_the_scheduler(spec, millicores):
    assert demand(**spec).requests == {"cpu": millicores, "pods": 1}


def test_pod_level_resources_never_replace_gpus():
    container = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
    pod = demand(containers=[container], resources={"requests": {"nvidia.com/gpu": 8}})
    assert pod.requests["nvidia.com/gpu"] == 1


@pytest.mark.parametrize(
    ("asked", "actuated", "allocated", "reason", "millicores"),
    [(1, 2, 1, "", 2000), (3, 1, 1, "Deferred", 3000), (9, 1, 2, "Infeasible", 2000)],
)
def test_a_resize_holds_the_most_that_may_be_needed(asked, actuated, allocated, reason, millicores):
    held = app(actuated) | {"allocatedResources": {"cpu": allocated}}
    status = {
        "containerStatuses": [held],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert demand(status, containers=[app(asked)], nodeName="n").requests["cpu"] == millicores
    assert demand(status, containers=[app(asked)]).requests["cpu"] == asked * 1000


@pytest.mark.parametrize(
    ("minor", "reason", "millicores"),
    [(36, "Deferred", 7000), (37, "Deferred", 5000), (37, "Infeasible", 4000)],
)
def test_a_resize_that_moves_cpu_between_containers(minor, reason, millicores):
    held = [app(cpu, name, allocatedResources={"cpu": cpu}) for cpu, name in ((3, "a"), (1, "b"))]
    pod = {
        "metadata": {"namespace": "default", "name": "web"},
        "spec": {"nodeName": "n", "containers": [app(1, "a"), app(4, "b")]},
        "status": {
            "containerStatuses": held,
            "conditions": [{"type": "PodResizePending", "reason": reason}],
        },
    }
    view = ClusterView()
    view.minor_version = minor
    view.see_pod(msgspec.convert(pod, Pod))
    assert view.pods.get("default", "web").demand.requests["cpu"] == millicores


def test_overhead_is_added_only_to_limits_that_exist():
    container = {"resources": {"limits": {"cpu": 1}}}
    pod = demand(containers=[container], overhead={"cpu": 1, "memory": "1Gi"})
    assert pod.limits == {"cpu": 2000}


@pytest.mark.parametrize("cpu", ["lots", "-1"])
def test_a_bad_request_names_its_field(cpu):
    with pytest.raises(InvalidInput, match=r"containers\[app\]\.resources\.requests\.cpu"):
        demand(containers=[app(cpu)])


@pytest.mark.parametrize(
    ("asked", "has", "granted", "reason", "cpu"),
    [
        (1, 3, 2, "", 3000),
        (1, 2, 3, "", 3000),
        (4, 2, 2, "Deferred", 4000),
        (4, 2, 2, "Infeasible", 2000),
    ],
)
def test_pod_level_requests_during_a_resize(asked, has, granted, reason, cpu):
    manifest = {
        "spec": {
            "nodeName": "a",
            "resources": {"requests": {"cpu": asked}},
            "containers": [{"name": "app"}],
        },
        "status": {
            "resources": {"requests": {"cpu": has}},
            "allocatedResources": {"cpu": granted},
            "conditions": [{"type": "PodResizePending", "reason": reason}],
        },
    }
    assert record_of(msgspec.convert(manifest, Pod)).demand.requests["cpu"] == cpu
