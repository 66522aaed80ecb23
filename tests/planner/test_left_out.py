"""Whatever needs nodes is either counted or named."""

import pytest

from tests.support.planning import app, fleet_of, left_out, machine, resource
from webhook.api.errors import InvalidInput
from webhook.sandbox.objects import pod, pod_template

SMALL = machine("small", 1.0, 2)
WEB = app("web", 2, cpu=1)


def scaled(name, **spec):
    return resource("keda.sh/ScaledObject", scaleTargetRef={"name": name}, **spec)


def test_a_plan_is_partial_only_if_something_that_may_run_pods_is_left_out(on):
    harmless = resource("Service"), resource("cert-manager.io/Certificate")
    assert on([SMALL], WEB, *harmless).partial is False
    report = on(
        [SMALL],
        WEB,
        resource("sparkoperator.k8s.io/SparkApplication", "etl", executor={"instances": 9}),
        resource("argoproj.io/Rollout", "api", workloadRef={"kind": "Deployment", "name": "api"}),
        resource("postgresql.cnpg.io/Cluster", "db", resources={"requests": {"cpu": 3}}),
        app("train", 1, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}]),
        app("iis", 1, os={"name": "windows"}),
    )
    assert (report.partial, report.pods) == (True, 3)
    assert left_out(report) == {
        "SparkApplication default/etl": "Ballast does not know what pods this kind runs",
        "Rollout default/api": "its workloadRef is Deployment api, which is in no file",
        "Cluster default/db": (
            "it fits no instance type: it needs cpu 3, and the most that one has free is 2, "
            "on small"
        ),
        "Deployment default/train": (
            "its pods are counted, but not the devices of their resource claims"
        ),
        "Deployment default/iis": "it runs on Windows",
    }


def test_with_everything_left_out_the_error_names_it(on):
    with pytest.raises(InvalidInput, match="after leaving out Redis default/it"):
        on([SMALL], resource("example.com/Redis"))


@pytest.mark.parametrize(
    ("scaler", "at_max", "pods"),
    [
        (scaled("web", minReplicaCount=10), False, 10),
        (scaled("web", minReplicaCount=10), True, 100),
        (
            scaled("web")
            | {"metadata": {"annotations": {"autoscaling.keda.sh/paused-replicas": "4"}}},
            True,
            4,
        ),
    ],
)
def test_keda_sets_the_replicas(on, scaler, at_max, pods):
    assert on([SMALL], WEB, scaler, hpa_at_max=at_max).pods == pods


def test_a_workload_that_is_scaled_to_zero_is_named(on):
    report = on([SMALL], WEB, app("worker", 3), scaled("worker"))
    assert left_out(report) == {"Deployment default/worker": "it is scaled to zero; see --hpa"}


@pytest.mark.parametrize(("scale_down", "pods"), [("never", 7), ("onsuccess", 5)])
def test_a_rollout_may_take_over_from_its_deployment(on, scale_down, pods):
    reference = {"kind": "Deployment", "name": "web", "scaleDown": scale_down}
    rollout = resource("argoproj.io/Rollout", replicas=5, workloadRef=reference)
    assert on([SMALL], WEB, rollout).pods == pods


def test_a_dump_counts_an_operators_pods_once(on):
    def owned(manifest, kind, name):
        manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
        return manifest

    marks = {"strimzi.io/cluster": "it", "strimzi.io/name": "it-kafka"}
    report = on(
        [SMALL],
        resource("kafka.strimzi.io/Kafka", kafka={"replicas": 2}),
        owned(resource("core.strimzi.io/StrimziPodSet", "it-kafka"), "Kafka", "it"),
        owned(pod("default", "it-kafka-0", labels=marks), "StrimziPodSet", "it-kafka"),
        resource("example.com/Redis"),
        owned(app("redis", 3, "StatefulSet"), "Redis", "it"),
        resource("kubeflow.org/Notebook", "lab", template=pod_template("lab")),
        owned(app("lab", 1, "StatefulSet"), "Notebook", "lab"),
    )
    assert (report.pods, report.partial) == (2 + 3 + 1, False)


def test_what_the_api_server_would_refuse_is_planned_for_and_named(on):
    limits = resource("LimitRange", limits=[{"type": "Container", "default": {"cpu": "500m"}}])
    report = on([SMALL], WEB, limits, resource("ResourceQuota", hard={"requests.cpu": "1500m"}))
    assert report.pods == 2
    assert report.refused == [
        "Deployment default/web: with its namespace's defaults, "
        "containers[app].resources.requests.cpu: 1 is more than the limit of 500m",
        "some pods of namespace default: they add up to cpu 2, and ResourceQuota it allows 1.5",
    ]


def test_huge_pages_come_out_of_a_nodes_memory(on):
    assert fleet_of(on([SMALL], app("dpdk", 3, limits={"hugepages-1Gi": "40Gi"}))) == {"small": 3}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (resource("limitrange"), "write the kind as LimitRange"),
        (
            resource("kubeballast.io/SpreadPolicy.", topologyKey="a"),
            "write the kind as SpreadPolicy",
        ),
        (resource("kubeballast.io/CapacityPolicy", headRoom={"cpu": 1}), "write headroom"),
        (scaled("web", minReplicacount=9), "write minReplicaCount"),
    ],
)
def test_a_slip_that_would_change_the_plan_in_silence_is_an_error(on, manifest, message):
    with pytest.raises(InvalidInput, match=message):
        on([SMALL], WEB, manifest)


def test_a_name_that_the_api_server_would_refuse_is_named(on):
    limits = resource("LimitRange") | {"metadata": {"name": "it", "namespace": "Shop"}}
    assert on([SMALL], app("web", 1, nodeSelector={"pool": "a b"}), limits).refused == [
        "Deployment default/web: its nodeSelector has 'a b' for pool, which no label can be",
        "LimitRange it: 'Shop' is no valid namespace",
    ]
