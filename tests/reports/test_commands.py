"""`ballast capacity` and `ballast fit`, run as a user runs them, with no Ballast server."""

import csv
import json
from pathlib import Path

import pytest
import yaml

from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.extender import GPU
from tests.support.waiting import eventually
from tests.support.workload import unschedulable
from webhook.sandbox import objects

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples" / "capacity"
WORKER = EXAMPLES / "worker.yaml"


def output_of(*arguments, kubeconfig):
    done = run_ballast(*arguments, f"--kubeconfig={kubeconfig}")
    assert done.returncode == 0, done.stderr
    return done.stdout


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def reader_of(cluster, *resources):
    """A kubeconfig that may list these resources, and do nothing else."""
    name, listed = f"reader-{cluster.namespace}", ",".join(resources)
    for arguments in (
        ("clusterrole", name, "--verb=list", f"--resource={listed}"),
        (
            "clusterrolebinding",
            name,
            f"--clusterrole={name}",
            f"--serviceaccount={cluster.namespace}:default",
        ),
    ):
        cluster.apply(cluster.kubectl("create", *arguments, "--dry-run=client", "-o", "yaml"))
    path = cluster.sandbox.kubeconfig_for(cluster.namespace, "default")
    eventually(lambda: run_ballast("capacity", f"--kubeconfig={path}").returncode, 0)
    return path


def test_every_format_tells_the_same_story(cluster, tmp_path):
    cluster.add_node("gpu", "a", cpu=8, memory="32Gi", allocatable={GPU: 2})
    cluster.add_node("plain", "b", cpu=4, memory="8Gi")
    cluster.cordon("plain")
    cluster.create_pod("train", cpu=6, memory="8Gi", limits={GPU: 1}, nodeName="gpu")

    def capacity(*flags):
        return output_of("capacity", *flags, kubeconfig=cluster.kubeconfig)

    report = json.loads(capacity("-o", "json"))
    assert [(n["name"], n["requested"]["cpu"], n["free"]["cpu"]) for n in report["nodes"]] == [
        ("gpu", 6000, 2000),
        ("plain", 0, 4000),
    ]
    assert yaml.safe_load(capacity("-o", "yaml")) == report
    *rows, storage = csv.DictReader(
        capacity("-o", "csv", f"--shared-storage={tmp_path}").splitlines()
    )
    assert storage["resource"] == "shared-storage"
    assert 0 < int(storage["requested"]) <= int(storage["allocatable"])
    assert {(row["node"], row["resource"]): int(row["free"]) for row in rows} == {
        (node["name"], resource): free
        for node in report["nodes"]
        for resource, free in node["free"].items()
    }
    table = lines_of(capacity(f"--shared-storage={tmp_path}"))
    assert "gpu Ready 6/8 (75%) 8Gi/32Gi (25%) 1/110 (0%) 1/2 (50%)" in table
    assert "2 nodes: 1 schedulable, 0 not ready, 1 cordoned, 0 tainted" in table
    assert "schedulable cpu 8 6 0 2 0 2 2 on gpu" in table
    assert any(line.startswith(f"Unusable: 1 free {GPU}") for line in table)
    assert any(line.startswith(f"Shared storage at {tmp_path}: ") for line in table)
    grouped = lines_of(capacity(f"--group-by={objects.ZONE}", "--exclude-pods=app=train"))
    assert "a 1/1 0/8 (0%) 0/32Gi (0%) 0/110 (0%) 0/2 (0%)" in grouped
    assert f"gpu Ready {GPU} 2 1 1 1 0 1" in lines_of(capacity("-o", "wide"))


def test_fit_honours_policies_and_says_so_when_it_may_not_read_them(cluster):
    cluster.add_zone("a", 10, cpu=10)
    cluster.kubectl("apply", "--dry-run=server", "-f", EXAMPLES)
    cluster.apply((EXAMPLES / "headroom.yaml").read_text())
    cluster.apply((EXAMPLES / "gpus.yaml").read_text())

    assert lines_of(output_of("fit", WORKER, kubeconfig=cluster.kubeconfig))[:6] == [
        "80 more pods of Deployment default/worker fit; its manifest asks for 120.",
        "Each requests cpu 1, memory 1Gi.",
        "Runs out: cpu headroom (10 nodes).",
        "",
        "NODE FITS LIMITED BY",
        "a-0 8 cpu headroom",
    ]
    reader = reader_of(cluster, "nodes", "pods")
    answer = json.loads(output_of("fit", WORKER, "-o", "json", kubeconfig=reader))
    assert answer["fits"] == 100
    assert "capacitypolicies, for want of the right to list them" in answer["notModelled"]


def test_under_a_hard_policy_as_many_pods_run_as_fit_said(cluster, ballast):
    cluster.add_zones(a=3, b=2, c=1)
    cluster.spread_policy(topologyKey=objects.ZONE, whenUnsatisfiable="DoNotSchedule")
    web = cluster.deploy(replicas=2, cpu=4)
    flags = "-n", cluster.namespace, "-o", "json"
    answer = json.loads(output_of("fit", "deploy/web", *flags, kubeconfig=cluster.kubeconfig))
    assert answer["fits"] == 12
    web.scale(14)
    cluster.kubectl("scale", "deployment/web", "--replicas=15")
    eventually(lambda: sum(bool(unschedulable(pod)) for pod in cluster.pods()), 1)


def test_explain_counts_a_manifests_pods_by_the_labels_that_its_controller_adds(cluster, tmp_path):
    cluster.add_zones(a=1, b=1)
    by_revision = by_zone(labelSelector={}, matchLabelKeys=["pod-template-hash"])
    manifest = tmp_path / "web.json"
    manifest.write_text(
        json.dumps(objects.deployment(cluster.namespace, "web", 3, spread=by_revision))
    )
    answer = output_of("explain", manifest, "-o", "json", kubeconfig=cluster.kubeconfig)
    assert [rule["topologyKey"] for rule in json.loads(answer)["rules"]] == [objects.ZONE]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            WORKER.read_text().replace("1Gi", "1GB"),
            "bad.yaml: Deployment worker: spec.template.spec.containers[worker].resources"
            ".requests.memory: '1GB' is not a quantity",
        ),
        ((EXAMPLES / "gpus.yaml").read_text(), "bad.yaml holds no "),
        (WORKER.read_text() + "---\n" + WORKER.read_text().replace("worker", "b"), "--workload"),
    ],
    ids=["bad quantity", "no workload", "two workloads"],
)
def test_a_bad_manifest_gets_one_line(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    done = run_ballast("fit", tmp_path / "bad.yaml")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr
