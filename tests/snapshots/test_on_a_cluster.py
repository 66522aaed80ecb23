"""Snapshots and dumps of a real control plane."""

import gzip
import json
import re

from tests.snapshots import parity
from tests.support import volumes
from tests.support.cluster import by_zone
from tests.support.in_process import call_ballast, json_from
from tests.support.waiting import eventually
from webhook.kube import resources
from webhook.sandbox import objects
from webhook.sandbox.objects import ZONE

SECRET = "hunter2"
# A pod's fields that scheduling and admission do not read.
PLANTED = {
    "hostname": SECRET,
    "subdomain": SECRET,
    "imagePullSecrets": [{"name": SECRET}],
    "hostAliases": [{"ip": "192.0.2.1", "hostnames": [SECRET]}],
    "dnsConfig": {"searches": [SECRET], "options": [{"name": SECRET, "value": SECRET}]},
    "securityContext": {
        "seLinuxOptions": {"user": SECRET},
        "seccompProfile": {"type": "Localhost", "localhostProfile": SECRET},
        "windowsOptions": {"gmsaCredentialSpec": SECRET},
    },
    "readinessGates": [{"conditionType": SECRET}],
    "volumes": [
        {"name": "a", "secret": {"secretName": SECRET}},
        {"name": "b", "configMap": {"name": SECRET}},
        {"name": "c", "hostPath": {"path": f"/{SECRET}"}},
        {"name": "d", "csi": {"driver": SECRET, "volumeAttributes": {SECRET: SECRET}}},
        {"name": "e", "nfs": {"server": SECRET, "path": f"/{SECRET}"}},
        {"name": "f", "gcePersistentDisk": {"pdName": SECRET, "readOnly": True}},
        volumes.ephemeral("g"),
    ],
}
PLANTED["volumes"][-1]["ephemeral"]["volumeClaimTemplate"]["metadata"] = {
    "annotations": {SECRET: SECRET}
}
CALL = {"httpGet": {"port": 80, "path": SECRET, "httpHeaders": [{"name": "a", "value": SECRET}]}}
CONTAINER = {
    "image": SECRET,
    "command": [SECRET],
    "args": ["serve", SECRET, f"--password={SECRET}", "--mode", SECRET, "--scheduler-name", SECRET],
    "workingDir": SECRET,
    "env": [
        {"name": SECRET, "value": SECRET},
        {"name": "BALLAST_MODE", "value": SECRET},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": SECRET, "key": SECRET}}},
    ],
    "envFrom": [{"secretRef": {"name": SECRET}}],
    "ports": [{"name": SECRET, "containerPort": 80}],
    "volumeMounts": [{"name": "a", "mountPath": f"/{SECRET}", "subPath": SECRET}],
    "terminationMessagePath": f"/{SECRET}",
}


def test_every_command_answers_from_a_snapshot_as_from_the_cluster(
    cluster, ballast, tmp_path, seed
):
    with volumes.provisioner(cluster.client, ZONE):
        assert parity.differences(cluster, parity.build(cluster, seed), tmp_path) == []
    assert json.loads((tmp_path / "a.json").read_text())["origin"]["ballastEnforced"]
    [hook, *_] = cluster.client.get(resources.MUTATING_WEBHOOKS, "ballast")["webhooks"]
    text = (tmp_path / "a.json").read_text()
    assert "/mutate" not in text
    assert hook["clientConfig"]["caBundle"] not in text
    hidden = gzip.decompress((tmp_path / "hidden.json.gz").read_bytes()).decode()
    assert not re.search(rf"\b(s{seed}|w0|lone|scratch|urgent|zonal|127\.0\.0\.1)\b", hidden)


def test_no_secret_in_a_pod_or_a_template_is_saved(cluster, tmp_path):
    web = objects.deployment(cluster.namespace, "web", 1, annotations={SECRET: SECRET}, **PLANTED)
    template = web["spec"]["template"]
    probes = {"livenessProbe": CALL, "lifecycle": {"preStop": {"exec": {"command": [SECRET]}}}}
    template["spec"]["containers"][0] |= CONTAINER | probes
    template["spec"]["initContainers"] = [{"name": "init"} | CONTAINER]
    template["metadata"]["finalizers"] = [f"example.com/{SECRET}"]
    once = template | {"spec": template["spec"] | {"restartPolicy": "Never"}}
    nightly = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": once}}}
    cluster.apply(web)
    cluster.create(web | {"apiVersion": "batch/v1", "kind": "CronJob", "spec": nightly})
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}})
    [pod] = eventually(cluster.pods)
    ended = {"terminated": {"exitCode": 1, "message": SECRET}}
    status = {
        "message": SECRET,
        "conditions": [{"type": "Ready", "status": "False", "message": SECRET}],
        "containerStatuses": [
            {"name": "app", "image": SECRET, "imageID": SECRET, "lastState": ended}
        ],
    }
    name = pod["metadata"]["name"]
    cluster.client.patch(
        resources.PODS, name, {"status": status}, cluster.namespace, subresource="status"
    )

    parity.save(tmp_path / "saved.json", "--kubeconfig", cluster.kubeconfig)
    text = (tmp_path / "saved.json").read_text()
    assert name in text
    assert re.findall(f".{{0,60}}{SECRET}", text) == []
    assert "last-applied" not in text


def test_what_kubectl_prints_answers_as_the_cluster_and_a_lacking_kind_never_passes(
    cluster, tmp_path
):
    cluster.add_zones(a=1, b=1, c=1)
    cluster.deploy(replicas=3, spread=by_zone(nodeTaintsPolicy="Honor"))
    lose, drain = (
        ("whatif", "lose", ZONE, "--stock"),
        ("whatif", "drain", "-l", f"{ZONE}=a", "--stock"),
    )
    live = json_from(*lose, "--kubeconfig", cluster.kubeconfig)
    kinds = "nodes,namespaces,pods,replicasets,deployments"
    for form in ("json", "yaml"):
        (path := tmp_path / f"list.{form}").write_text(
            cluster.kubectl("get", kinds, "-A", "-o", form)
        )
        assert json_from(*lose, "--snapshot", path)["scenarios"] == live["scenarios"]
        done = call_ballast(*drain, "--check", "--snapshot", path)
        assert done.returncode == 1
        assert "poddisruptionbudgets" in done.stderr
        assert "poddisruptionbudgets" in json_from("check", "--snapshot", path)["missing"]

    cluster.kubectl("cluster-info", "dump", "-A", f"--output-directory={tmp_path / 'whole'}")
    whole = json_from(*lose, "--snapshot", tmp_path / "whole")
    assert (whole["scenarios"], whole["skipped"]) == (live["scenarios"], [])
    assert not whole["survives"]
    cluster.kubectl("cluster-info", "dump", f"--output-directory={tmp_path / 'part'}")
    [gap] = json_from(*lose, "--snapshot", tmp_path / "part")["skipped"]
    assert "--all-namespaces" in gap["message"]


def test_a_kind_that_was_refused_is_still_unknown_in_the_snapshot(cluster, tmp_path):
    cluster.add_zones(a=1, b=1)
    rules = [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "few-rights"}}
    cluster.create(rbac | {"kind": "ClusterRole", "rules": rules})
    role = {"kind": "ClusterRole", "name": "few-rights"}
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}]
    cluster.create(rbac | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects})
    live = "--kubeconfig", cluster.sandbox.kubeconfig_for(cluster.namespace, "default")
    eventually(lambda: parity.save(tmp_path / "few.json", *live), None)

    for question in (("whatif", "lose", ZONE), ("capacity",), ("workloads", "-A")):
        assert json_from(*question, "--snapshot", tmp_path / "few.json") == json_from(
            *question, *live
        )
    verdict = json_from("check", "--snapshot", tmp_path / "few.json")
    assert not verdict["passes"]
    assert "poddisruptionbudgets" in verdict["missing"]
