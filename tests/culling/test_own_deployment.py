"""manifests/culler. No Istio runs here, so its objects are checked against what the culler does."""

import json
from fnmatch import fnmatch

from tests.culling.servers import AS_CODE_SERVER, DAY, CodeServer, OpenDataHub, Recorded, refused
from webhook.culling.notebook import Key
from webhook.sandbox import shipped


def test_its_own_rights_and_the_mesh_policy_are_enough_to_cull(kubeflow, cluster, jupyter):
    objects = {item["kind"]: item for item in shipped.render(cluster.sandbox, "culler/istio")}
    policy, sidecar = objects.pop("AuthorizationPolicy"), objects.pop("Sidecar")
    deployment = objects.pop("Deployment")
    cluster.sandbox.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, objects.values())))
    cluster.sandbox.kubectl("apply", "--dry-run=server", "-f", "-", stdin=json.dumps(deployment))
    pod, namespace = deployment["spec"]["template"], deployment["metadata"]["namespace"]
    account = pod["spec"]["serviceAccountName"]
    (rule,) = policy["spec"]["rules"]

    def behind_the_policy(server):
        def answer(path):
            paths = rule["to"][0]["operation"]["paths"]
            allowed = any(fnmatch(path.partition("?")[0], each) for each in paths)
            return server(path) if allowed else refused(path)

        return answer

    for name, kind in [("jupyter", Recorded), ("code", CodeServer), ("odh", OpenDataHub)]:
        marks = AS_CODE_SERVER if kind is CodeServer else {}
        kubeflow.add(name, behind_the_policy(kind(2 * DAY)), annotations=marks)
    jupyter.run_cell(jupyter.start_kernel())
    kubeflow.add("real", behind_the_policy(jupyter.forward), annotations={Key.IDLE_TIME: "1ms"})
    kubeflow.kubeconfig = cluster.sandbox.kubeconfig_for(namespace, account)

    kubeflow.once("--leader-elect", f"--namespace={namespace}")

    assert kubeflow.stopped() == {"jupyter", "code", "odh", "real"}
    assert kubeflow.events("jupyter") == ["Culled"]
    assert rule["from"] == [
        {"source": {"principals": [f"cluster.local/ns/{namespace}/sa/{account}"]}}
    ]
    assert sidecar["spec"]["workloadSelector"]["labels"] == pod["metadata"]["labels"]
    assert objects["Namespace"]["metadata"]["labels"]["istio-injection"] == "enabled"


def test_the_ambient_policy_names_nothing_that_needs_a_waypoint(cluster):
    objects = {i["kind"]: i for i in shipped.render(cluster.sandbox, "culler/istio-ambient")}
    (rule,) = objects["AuthorizationPolicy"]["spec"]["rules"]
    assert rule["to"] == [{"operation": {"ports": ["8888"]}}]
    assert objects["Namespace"]["metadata"]["labels"]["istio.io/dataplane-mode"] == "ambient"
    assert "Sidecar" not in objects
