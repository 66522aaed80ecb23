import json

import pytest

from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from webhook.cli.subject import reference_in
from webhook.sandbox import objects


def explain(cluster, *arguments):
    return run_ballast(
        "explain", *arguments, f"--kubeconfig={cluster.kubeconfig}", "-n", cluster.namespace
    )


def test_explain_gives_each_domains_count_and_verdict_for_a_pod_and_a_manifest(cluster, tmp_path):
    cluster.add_zones(a=1, b=1, c=1, d=1)
    cluster.cordon("d-0")
    cluster.create_pod("filler", cpu=16, nodeName="c-0")
    cluster.create_pod("web-0", app="web", nodeName="a-0", spread=by_zone())
    manifest = tmp_path / "web.json"
    manifest.write_text(
        json.dumps(objects.deployment(cluster.namespace, "web", 3, spread=by_zone()))
    )

    answer = json.loads(explain(cluster, manifest, "-o", "json").stdout)
    assert (answer["choice"], answer["reason"]) == ({objects.ZONE: "b"}, "LeastLoaded")
    assert [
        (each["name"], each["pods"], each["why"]) for each in answer["rules"][0]["domains"]
    ] == [
        ("a", 1, "would exceed maxSkew"),
        ("b", 0, "viable"),
        ("c", 0, "no room"),
        ("d", 0, "every node is cordoned"),
    ]

    lines = [" ".join(line.split()) for line in explain(cluster, "web-0").stdout.splitlines()]
    assert "Node: a-0" in lines
    assert "c-0 0 not enough cpu (needs 0.1; 0 of 16 free)" in lines


def test_explain_knows_that_a_deployments_pods_can_be_rescued(cluster, tmp_path):
    cluster.add_zones(a=1, b=1)
    manifest = tmp_path / "web.json"
    soft = objects.deployment(cluster.namespace, "web", 3, spread=by_zone(hard=False))
    manifest.write_text(json.dumps(soft))
    assert (
        objects.ZONE in json.loads(explain(cluster, "-f", manifest, "-o", "json").stdout)["choice"]
    )


def test_a_deployed_workload_counts_its_live_pods_from_a_file_or_by_name(cluster, tmp_path):
    cluster.add_zones(a=1)
    cluster.deploy("web", replicas=3)
    cluster.add_zones(b=1)
    cluster.spread_policy(topologyKey=objects.ZONE)
    manifest = tmp_path / "web.json"
    manifest.write_text(json.dumps(objects.deployment(cluster.namespace, "web", 3)))
    for subject in (manifest, "deployment/web"):
        answer = json.loads(explain(cluster, subject, "-o", "json").stdout)
        assert [each["pods"] for each in answer["rules"][0]["domains"]] == [3, 0]
        assert answer["choice"] == {objects.ZONE: "b"}
    assert (
        f"no StatefulSet web in namespace {cluster.namespace}" in explain(cluster, "sts/web").stderr
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("deploy/web", "Deployment"),
        ("Deployments.apps/web", "Deployment"),
        ("rollout.argoproj.io/web", "Rollout"),
        ("cj/web", "CronJob"),
        ("deployment/web.yaml", None),
        ("charts/web", None),
    ],
)
def test_a_workload_is_named_as_kubectl_names_it(text, kind):
    reference = reference_in(text)
    assert (reference and reference.resource.kind) == kind


def test_explain_names_a_pod_that_is_not_there(cluster):
    done = explain(cluster, "nobody")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"no unfinished pod nobody in namespace {cluster.namespace}" in done.stderr
