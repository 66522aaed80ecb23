"""Pods that run today, and that the API server would not create again."""

import pytest

from tests.reports.whatif.applying import LOST, in_c, on_c, running_elsewhere, web
from tests.support.in_process import call_ballast, json_from
from tests.support.waiting import eventually
from webhook.api.selectors import ZONE
from webhook.apiserver.classes import RUNTIME_CLASSES
from webhook.apiserver.limit_ranges import LIMIT_RANGES
from webhook.apiserver.pod_security import ENFORCE
from webhook.kube.resources import (
    EVENTS,
    NAMESPACES,
    NODES,
    PODS,
    PRIORITY_CLASSES,
    SERVICE_ACCOUNTS,
)


def deleted(resource, field, **body):
    def case(cluster):
        name, namespace = cluster.namespace, cluster.namespace if resource.namespaced else None
        made = {"metadata": {"name": name} | ({"namespace": name} if namespace else {})} | body
        cluster.client.create(resource, made)
        in_c(cluster, web(cluster, 1, **{field: name}))
        cluster.client.delete(resource, name, namespace)
        return f"{resource.kind} {name} was not found", f"create {resource.kind} {name}"

    return case


def pod_security(cluster):
    in_c(cluster, web(cluster, 1))
    labels = {"metadata": {"labels": {ENFORCE: "restricted"}}}
    cluster.client.patch(NAMESPACES, cluster.namespace, labels)
    return "PodSecurity level restricted forbids", "make its pods meet the level restricted"


def limit_range(cluster):
    in_c(cluster, web(cluster, 1, cpu="100m"))
    limits = [{"type": "Container", "min": {"cpu": "200m"}}]
    metadata = {"name": "large", "namespace": cluster.namespace}
    cluster.client.create(LIMIT_RANGES, {"metadata": metadata, "spec": {"limits": limits}})
    return "the minimum is 200m", "widen LimitRange large"


CASES = {
    "account": deleted(SERVICE_ACCOUNTS, "serviceAccountName"),
    "priority": deleted(PRIORITY_CLASSES, "priorityClassName", value=5),
    "runtime": deleted(RUNTIME_CLASSES, "runtimeClassName", handler="runc"),
    "security": pod_security,
    "limits": limit_range,
}


@pytest.mark.parametrize("case", CASES)
def test_a_pod_that_cannot_be_created_again_does_not_recover(cluster, case, tmp_path):
    cause, remedy = CASES[case](cluster)
    live, saved = ("--kubeconfig", cluster.kubeconfig), tmp_path / "saved.json"
    call_ballast("snapshot", saved, *live)
    for source in (live, ("--snapshot", saved)):
        answer = json_from("whatif", "lose", LOST, *source)
        [row] = answer["scenarios"][0]["workloads"]
        assert (answer["survives"], row["unreplaced"]) == (False, 1)
        assert (cause in row["reasons"][1], remedy in row["remedy"]["action"]) == (True, True)
    call_ballast("snapshot", hidden := tmp_path / "hidden.json", "--snapshot", saved, "--anonymise")
    assert not json_from("whatif", "lose", ZONE, "--snapshot", hidden)["survives"]
    [finding, _] = json_from("check", "--snapshot", saved)["findings"]
    assert (finding["rule"], cause in finding["message"]) == ("zone-loss", True)

    cluster.client.patch(NODES, "c-0", {"spec": {"unschedulable": True}})
    cluster.client.delete(PODS, on_c(cluster)[0]["metadata"]["name"], cluster.namespace)
    eventually(lambda: cluster.client.list(EVENTS, cluster.namespace, fields="reason=FailedCreate"))
    assert running_elsewhere(cluster) == 0


def test_what_a_pod_has_from_old_defaults_does_not_stop_its_replacement(cluster):
    name = cluster.namespace
    metadata, limits = {"name": "usual", "namespace": name}, {"type": "Container"}
    usual = {"metadata": metadata, "spec": {"limits": [limits | {"max": {"cpu": "2"}}]}}
    cluster.client.create(LIMIT_RANGES, usual)
    in_c(cluster, web(cluster, 1, cpu="100m"))
    lower = {"spec": {"limits": [limits | {"max": {"cpu": "1"}}]}}
    cluster.client.patch(LIMIT_RANGES, "usual", lower, name)
    assert on_c(cluster)[0]["spec"]["containers"][0]["resources"]["limits"]["cpu"] == "2"
    assert json_from("whatif", "lose", LOST, "--kubeconfig", cluster.kubeconfig)["survives"]
