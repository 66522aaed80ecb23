"""Workloads in kube-system opt in one by one, and no cluster waits for Ballast to start."""

import socket

import pytest

from tests.shipping.test_outages import OWNER, StalledBackend
from tests.support import helm
from tests.support.builders import pin_of
from tests.support.cluster import by_zone
from tests.support.commands import run_ballast
from tests.support.waiting import eventually
from webhook.api import annotations
from webhook.api.selectors import parse_selector
from webhook.kube.resources import DEPLOYMENTS, MUTATING_WEBHOOKS, PODS
from webhook.sandbox import launcher, objects, shipped

SYSTEM = "kube-system"
DNS = {"k8s-app": "kube-dns"}
ENABLED = {"kubeballast.io/enabled": "true"}


def from_chart(*workloads, namespace=shipped.NAMESPACE):
    values = {"webhook": {"kubeSystemPods": list(workloads)}, "scheduler": {"enabled": True}}
    return list(helm.by_name(helm.template(values, namespace=namespace)).values())


def opt_in_of(items):
    """The webhook entries and the flags."""
    named = {item["kind"]: item for item in items if item["metadata"]["name"] == "ballast"}
    args = named["Deployment"]["spec"]["template"]["spec"]["containers"][0]["args"]
    return named[MUTATING_WEBHOOKS.kind]["webhooks"][1:], [a for a in args if SYSTEM + "-pods" in a]


def test_the_kustomize_component_is_the_charts_opt_in(control_plane, tmp_path):
    (tmp_path / "manifests").symlink_to(shipped.MANIFESTS)
    (tmp_path / "kustomization.yaml").write_text(
        "resources: [manifests/overlays/audit]\ncomponents: [manifests/components/kube-system]\n"
    )
    rendered = helm.by_name(control_plane.kubectl("kustomize", tmp_path)).values()
    assert opt_in_of(rendered) == opt_in_of(from_chart(ENABLED))
    assert opt_in_of(from_chart()) == ([], [])


def test_ballasts_own_pods_stay_out_even_in_kube_system():
    for name in ("ballast", "ballast-scheduler"):
        own = {"app.kubernetes.io/name": name}
        _, (flag,) = opt_in_of(from_chart(own, namespace=SYSTEM))
        assert not parse_selector(flag.partition("=")[2]).matches(own)


def test_the_whole_namespace_cannot_be_named():
    with pytest.raises(helm.HelmError, match="kubeSystemPods"):
        from_chart({})


@pytest.fixture
def opted_in(cluster, installed):
    """Ballast as the chart runs it with CoreDNS named."""
    client = cluster.client
    entries, flags = opt_in_of(from_chart(DNS))
    (entry,) = shipped.on_loopback({"kind": "", "webhooks": entries}, installed.port)["webhooks"]
    client.patch(
        MUTATING_WEBHOOKS, "ballast", [{"op": "add", "path": "/webhooks/-", "value": entry}]
    )
    installed.start(*flags, "--rescue-after=1s", "--rebalance=Enforce", "--rebalance-after=0s")
    launcher.connect(installed)
    cluster.catch_up = installed.catch_up
    yield installed
    installed.kill()
    kept = client.get(MUTATING_WEBHOOKS, "ballast")["webhooks"]
    kept = [each for each in kept if SYSTEM not in each["name"]]
    client.patch(MUTATING_WEBHOOKS, "ballast", {"webhooks": kept})
    client.request("DELETE", DEPLOYMENTS.path(SYSTEM))
    eventually(lambda: cluster.pods(namespace=SYSTEM), [])


def coredns(cluster, name="coredns", labels=DNS, **details):
    details |= {"priorityClassName": "system-cluster-critical", "spread": by_zone(hard=False)}
    return cluster.deploy(name, namespace=SYSTEM, labels=labels, **details)


def is_pinned(cluster, labels=DNS):
    pod = cluster.create_pod("p", namespace=SYSTEM, labels=labels, spread=by_zone(), dry_run=True)
    return bool(pin_of(pod))


def test_a_workload_that_opts_in_is_pinned_rescued_moved_and_scaled_down_evenly(cluster, opted_in):
    cluster.add_zones(a=2, b=1)
    eventually(lambda: is_pinned(cluster))
    other = coredns(cluster, "other", {}, replicas=2)
    dns = coredns(cluster, replicas=6)
    assert dns.pins() == {"a": 3, "b": 3}

    cluster.add_zones(c=1)
    eventually(dns.pods_by_zone, {"a": 2, "b": 2, "c": 2}, timeout=90)
    eventually(
        lambda: all(annotations.DELETION_COST in p["metadata"]["annotations"] for p in dns.pods())
    )
    assert dns.wait().scale(3).pods_by_zone() == {"a": 1, "b": 1, "c": 1}
    assert not any(pod["metadata"].get("annotations") for pod in other.pods())

    flags = f"--kubeconfig={cluster.kubeconfig}", f"--namespace={SYSTEM}"
    assert "NamespaceNotSelected" not in run_ballast("explain", "deployment/coredns", *flags).stdout
    assert run_ballast("workloads", *flags).stdout.count("no: NamespaceNotSelected") == 1

    cluster.sandbox.scheduler.kill()
    try:
        cluster.client.patch(DEPLOYMENTS, "coredns", {"spec": {"replicas": 6}}, SYSTEM)
        eventually(dns.pins, {"a": 2, "b": 2, "c": 2})
        cluster.lose("c-0")
    finally:
        cluster.sandbox.restart_scheduler()
    eventually(lambda: (len(dns.running()), dns.pins()["c"]), (6, 1), timeout=60)


def test_a_cluster_starts_from_cold_while_ballast_hangs(cluster, opted_in):
    cluster.add_zones(a=1, b=1)
    eventually(lambda: is_pinned(cluster))
    opted_in.kill()
    cluster.catch_up = lambda: None
    daemons, static, own = (objects.pod(SYSTEM, "p", labels=DNS) for _ in range(3))
    daemons["metadata"]["ownerReferences"] = [OWNER | {"kind": "DaemonSet"}]
    static["spec"]["nodeName"] = "a-0"
    own["metadata"]["labels"]["app.kubernetes.io/name"] = "ballast"
    with socket.create_server(("127.0.0.1", opted_in.port)) as listener:
        backend = StalledBackend(listener)
        for pod in (daemons, static, own, objects.pod(SYSTEM, "p")):
            cluster.client.create(PODS, pod, dry_run=True)
        assert backend.calls() == 0
        assert coredns(cluster, replicas=1).pins() == {None: 1}
        assert backend.calls() > 0
        for connection in backend.connections:
            connection.close()
