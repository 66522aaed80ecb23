import pytest

from tests.support.planning import app
from webhook.api.errors import InvalidInput
from webhook.planner.inputs import read_inputs
from webhook.sandbox import objects


def counts(inputs):
    return {group.name: group.count for group in inputs.groups}


def owned(manifest, kind, name):
    manifest["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return manifest


@pytest.mark.parametrize(("at_max", "replicas"), [(False, 2), (True, 9)])
def test_an_autoscaler_sets_the_replicas_of_its_target_alone(write, at_max, replicas):
    target = {"kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 9}
    file = write(
        [
            {"kind": "HorizontalPodAutoscaler", "spec": spec},
            app("web", 5),
            app("web", 5, namespace="other"),
        ]
    )
    assert counts(read_inputs([file], at_max)) == {
        "Deployment default/web": replicas,
        "Deployment other/web": 5,
    }


def test_a_dump_of_a_namespace_counts_each_pod_once(write):
    items = [
        app("web", 2),
        owned(app("web-1", 2, kind="ReplicaSet"), "Deployment", "web"),
        owned(objects.pod("default", "web-1-a"), "ReplicaSet", "web-1"),
        *(owned(objects.pod("default", f"db-{n}", app="db"), "StatefulSet", "db") for n in "01"),
        objects.pod("default", "done") | {"status": {"phase": "Succeeded"}},
    ]
    inputs = read_inputs([write({"kind": "List", "items": items})], hpa_at_max=False)
    assert counts(inputs) == {"Deployment default/web": 2, "StatefulSet default/db": 2}


def test_a_dump_without_replica_sets_counts_each_pod_once_and_no_ended_job(write):
    pod = objects.pod("default", "web-1-a", labels={"pod-template-hash": "1"})
    ended = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    items = [app("web", 2), owned(pod, "ReplicaSet", "web-1"), app("migrate", 1, "Job") | ended]
    groups = read_inputs([write(items)], hpa_at_max=False).groups
    assert [(group.name, group.count) for group in groups] == [("Deployment default/web", 2)]


def test_an_autoscaler_that_cannot_apply_is_named(planned):
    spec = {"scaleTargetRef": {"kind": "Rollout", "name": "web"}, "maxReplicas": 2}
    scaler = {"kind": "HorizontalPodAutoscaler", "spec": spec}
    assert "has no pods here: Rollout default/web" in planned([scaler, app("web", 1)]).warnings[0]
    spec["minReplicas"] = 3
    with pytest.raises(InvalidInput, match="minReplicas is above maxReplicas"):
        planned([scaler, app("web", 1)])


def test_of_two_definitions_the_last_is_used_as_kubectl_would(write):
    inputs = read_inputs(
        [write([app("web", 2)], "a.yaml"), write([app("web", 3)], "b.yaml")], False
    )
    assert counts(inputs) == {"Deployment default/web": 3}
    assert "is defined twice" in inputs.warnings[0]


def test_no_pods_and_absurdly_many_are_both_refused(planned):
    with pytest.raises(InvalidInput, match="found no pods to plan for, only DaemonSets"):
        planned([app("web", 0), app("logs", 1, kind="DaemonSet")])
    with pytest.raises(InvalidInput, match="default/web alone has 2,000,000,000"):
        planned([app("web", 2_000_000_000)])
