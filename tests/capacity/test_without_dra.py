"""A cluster that does not serve resource.k8s.io, or does not let Ballast read it."""

import json

import pytest

from tests.support.cluster import Cluster, by_zone
from tests.support.commands import run_ballast
from webhook.kube.client import Forbidden, NotFound, connect
from webhook.kube.resources import RESOURCE_SLICES, Resource
from webhook.sandbox import launcher, shipped
from webhook.sandbox.control_plane import Sandbox

pytestmark = pytest.mark.slow

ROLES = Resource("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", False)


def works_as_before(cluster, replica, name, refusal):
    with pytest.raises(refusal):
        connect(replica.kubeconfig).list(RESOURCE_SLICES)
    replica.start()
    launcher.wait_until_called(replica)

    assert cluster.deploy(name, replicas=4, spread=by_zone()).pins() == {"a": 2, "b": 2}
    assert replica.metric("ballast_cache_stale") == 0
    flags = f"--kubeconfig={replica.kubeconfig}", "--output=json"
    totals = json.loads(run_ballast("capacity", *flags).stdout)["totals"]["schedulable"]
    assert totals["allocatable"]["cpu"] == 64_000
    assert not totals.get("devices")
    loss = run_ballast("whatif", "lose", "kubernetes.io/hostname=a-0", "--check", *flags)
    assert loss.returncode == 0, loss.stderr


def test_pins_and_reports_need_neither_the_right_nor_the_api():
    api_server_flags = []
    with Sandbox(api_server_flags=api_server_flags) as sandbox:
        replica, cluster = launcher.install(sandbox), Cluster(sandbox)
        cluster.add_zones(a=2, b=2)
        role = sandbox.client.get(ROLES, shipped.NAME)
        others = [rule for rule in role["rules"] if "resource.k8s.io" not in rule["apiGroups"]]
        sandbox.client.patch(ROLES, shipped.NAME, {"rules": others})
        works_as_before(cluster, replica, "forbidden", Forbidden)

        sandbox.client.patch(ROLES, shipped.NAME, {"rules": role["rules"]})
        api_server_flags.append("--runtime-config=resource.k8s.io/v1=false")
        sandbox.restart_api_server()
        works_as_before(cluster, replica, "absent", NotFound)
