"""From the first release's manifests to the chart, by the steps of docs/install.md.

Those manifests run the last release's image, since their own cannot be built without a compiler.
"""

import json
import re
from pathlib import Path

import pytest

from tests.real_nodes.harness import images, tools
from tests.real_nodes.harness.release import VALUES, Release
from tests.real_nodes.harness.stranger import CLOSED, Stranger
from tests.support.cluster import by_zone
from tests.support.installs import CHECKOUT
from tests.support.waiting import eventually
from webhook.kube import resources
from webhook.sandbox.objects import ZONE

FIRST_RELEASE = Path(__file__).with_name("first_release.yaml")


@pytest.fixture
def release_to_be(cluster):
    """The first release, applied by kubectl and running."""
    release = Release(cluster.sandbox, "ballast-system")
    manifests = FIRST_RELEASE.read_text().replace("kube-ballast:0.1.0", images.LAST_RELEASE)
    manifests = manifests.replace("registry.k8s.io/kube-scheduler:v1.34.3", images.scheduler_name())
    cluster.sandbox.kubectl("apply", "--filename=-", stdin=manifests)
    release.wait()
    yield release
    print(release.logs())
    release.uninstall()
    # Such as the RoleBinding in kube-system, which the chart does not have.
    cluster.sandbox.kubectl("delete", "--ignore-not-found", "--wait=false", "-f", FIRST_RELEASE)


def follow_the_manual(release, folder):
    """Run the page's own commands."""
    page = (CHECKOUT / "docs/install.md").read_text()
    steps = re.search(r"## Move from Kustomize to the chart.*?```sh(.*?)```", page, re.S)[1]
    (folder / "manifests").symlink_to(CHECKOUT / "manifests")
    (folder / "values.yaml").write_text(json.dumps(VALUES))
    env = {
        "PATH": f"{tools.helm().parent}:{tools.kubernetes()}:{tools.SYSTEM_PATH}",
        "HOME": str(folder),
        "KUBECONFIG": str(release.control_plane.kubeconfig),
    }
    tools.run("bash", "-eo", "pipefail", "-c", steps, cwd=folder, env=env)


def test_the_chart_adopts_the_first_release_with_nothing_lost(cluster, release_to_be, tmp_path):
    release, client = release_to_be, cluster.client
    weights = [{"name": "a", "weight": 1}, {"name": "b", "weight": 2}]
    cluster.spread_policy(
        topologyKey=ZONE, domains=weights, podSelector={"matchLabels": {"app": "web"}}
    )
    cluster.capacity_policy(headroom={"cpu": "10%"})
    cluster.kubectl("wait", "spreadpolicy/policy", "--for=condition=Valid", "--timeout=120s")
    web = cluster.deploy(replicas=3, spread=by_zone())
    assert web.pins() == {"a": 1, "b": 2}

    def stored():
        objects = [
            client.get(resources.SECRETS, "ballast-tls", release.namespace),
            *client.list(resources.SPREAD_POLICIES),
            *client.list(resources.CAPACITY_POLICIES),
            *web.pods(),
        ]
        return [(each["metadata"]["uid"], each.get("spec") or each["data"]) for each in objects]

    before = stored()
    follow_the_manual(release, tmp_path)
    release.wait()

    before[2][1]["enforcement"] = "Extender"  # The default of a field that the CRD has gained.
    assert stored() == before
    eventually(Stranger(cluster, release).statuses, CLOSED, timeout=120)
    assert web.scale(6).pins() == {"a": 2, "b": 4}
    for pod in release.pods():
        assert "livenessProbe" not in pod["spec"]["containers"][1]
        assert [status["restartCount"] for status in pod["status"]["containerStatuses"]] == [0, 0]
