"""The culler under Istio, in each form that is shipped. The API server and its rights are real."""

import json

import pytest

from tests.culling.istio import ROOT_NAMESPACE, Request, is_allowed
from tests.culling.servers import AS_CODE_SERVER, DAY, CodeServer, OpenDataHub, Recorded, refused
from tests.support import helm
from tests.support.waiting import eventually
from webhook.culling.mesh import POLICIES, PROFILE_POLICY, MeshAccess
from webhook.culling.notebook import Key
from webhook.kube.client import ApiError, connect
from webhook.sandbox import shipped
from webhook.sandbox.notebooks import install_crd

NAME = "ballast-culler"
CULLER = f"cluster.local/ns/{NAME}/sa/{NAME}"
STRANGER = "cluster.local/ns/other/sa/default"


def rendered(sandbox, form):
    if form.startswith("culler/"):
        return shipped.render(sandbox, form)
    culler = {"runAs": "Deployment", "istio": {"enabled": True, "ambient": "ambient" in form}}
    return helm.by_name(helm.template({"culler": culler}, namespace=NAME)).values()


def rule_flag(objects):
    (pod,) = (
        each["spec"]["template"]["spec"]
        for each in objects
        if (each["kind"], each["metadata"]["name"]) == ("Deployment", NAME)
    )
    (flag,) = (arg for arg in pod["containers"][0]["args"] if arg.startswith("--istio-rule="))
    return flag


def policy(namespace, name=PROFILE_POLICY, annotations=None, **spec):
    metadata = {"namespace": namespace, "name": name, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": spec}


def profile_policy(namespace, **more):
    return policy(namespace, rules=[{"from": [{"source": {"namespaces": [namespace]}}]}], **more)


@pytest.fixture
def install(cluster):
    """Applies a Kustomize folder, less what needs a mesh or a kubelet, and returns its objects."""
    sandbox, applied = cluster.sandbox, []

    def install(folder):
        objects = shipped.render(sandbox, folder)
        applied.extend(each for each in objects if each["kind"] not in ("Sidecar", "Deployment"))
        sandbox.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, applied)))
        return objects

    install_crd(sandbox, POLICIES)
    yield install
    sandbox.kubectl("delete", "authorizationpolicies", "--all", "--all-namespaces")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["chart", "chart-ambient", "culler/istio", "culler/istio-ambient"])
def test_no_form_changes_anyone_elses_traffic_and_each_lets_the_culler_in(cluster, install, form):
    objects, client = rendered(cluster.sandbox, form), cluster.client
    # What each namespace has before. Only the first is a profile as Kubeflow makes it.
    own = {
        "profile": {},
        "selecting": {"selector": {"matchLabels": {"app": "other"}}},
        "denying": {"action": "DENY"},
        "trying": {"annotations": {"istio.io/dry-run": "true"}},
        "plain": None,
    }
    spaces = {name: f"{cluster.namespace}-{name}" for name in own}
    for name, details in own.items():
        cluster.sandbox.add_namespace(spaces[name])
        if details is not None:
            client.create(POLICIES, profile_policy(spaces[name], **details))
    before = client.list(POLICIES)

    access = MeshAccess(client, NAME, rule_flag(objects).partition("=")[2])
    access.reconcile()

    after = [*client.list(POLICIES), *(o for o in objects if o["kind"] == POLICIES.kind)]
    requests = [
        Request(caller, namespace, path, method)
        for namespace in spaces.values()
        for caller in (STRANGER, f"cluster.local/ns/{namespace}/sa/default")
        for method, path in (("GET", "/nb/api/status"), ("POST", "/pay"))
    ]
    probe = Request(CULLER, spaces["profile"], "/nb/api/status")
    for mesh in ([], [policy(ROOT_NAMESPACE, "global-deny-all")]):
        changed = [
            r for r in requests if is_allowed(mesh + after, r) != is_allowed(mesh + before, r)
        ]
        assert changed == []
        assert (is_allowed(mesh + before, probe), is_allowed(mesh + after, probe)) == (False, True)
    # Without a waypoint, ambient mode cannot tell one method from another.
    assert is_allowed(after, probe._replace(method="POST")) == ("ambient" in form)
    assert any(each["kind"] == "Sidecar" for each in objects) == ("ambient" not in form)

    client.delete(POLICIES, PROFILE_POLICY, spaces["profile"])
    access.reconcile()
    assert is_allowed(client.list(POLICIES), Request(STRANGER, spaces["profile"]))


@pytest.mark.parametrize("fate", ["gone", "terminating", "narrowed"])
def test_an_orphaned_policy_is_deleted_and_someone_elses_is_not(cluster, install, fate):
    client, namespace = cluster.client, cluster.namespace
    access = MeshAccess(client, NAME, rule_flag(install("culler/istio")).partition("=")[2])
    client.create(POLICIES, policy(NAME, NAME))
    client.create(POLICIES, profile_policy(namespace))
    access.reconcile()

    # The garbage collector does this for `kubectl delete --cascade=orphan`.
    client.patch(POLICIES, NAME, {"metadata": {"ownerReferences": None}}, namespace)
    change = {
        "gone": {},
        "terminating": {"metadata": {"finalizers": ["example.com/wait"]}},
        "narrowed": {"spec": {"selector": {"matchLabels": {"app": "other"}}}},
    }
    client.patch(POLICIES, PROFILE_POLICY, change[fate], namespace)
    if fate != "narrowed":
        client.delete(POLICIES, PROFILE_POLICY, namespace)
    access.reconcile()
    if fate == "terminating":
        client.patch(POLICIES, PROFILE_POLICY, {"metadata": {"finalizers": None}}, namespace)

    left = client.list(POLICIES, fields=f"metadata.name={NAME}")
    assert [each["metadata"]["namespace"] for each in left] == [NAME]


@pytest.mark.parametrize("folder", ["culler/istio-ambient", "culler/istio"])
def test_the_culler_can_write_no_other_policy(cluster, install, folder):
    rule = rule_flag(install(folder)).partition("=")[2]
    client = connect(cluster.sandbox.kubeconfig_for(NAME, NAME), None)
    cluster.sandbox.kubectl(
        "apply",
        "-f",
        "-",
        stdin=json.dumps(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ROOT_NAMESPACE}}
        ),
    )
    cluster.client.create(POLICIES, profile_policy(cluster.namespace))

    def written():
        MeshAccess(client, NAME, rule).reconcile()
        return cluster.client.list(POLICIES, fields=f"metadata.name={NAME}")

    (own,) = eventually(written)

    def is_refused(spec=None, **metadata):
        kept = {key: own["metadata"][key] for key in ("namespace", "name", "ownerReferences")}
        try:
            client.apply(
                POLICIES, {"metadata": kept | metadata, "spec": own["spec"] | (spec or {})}
            )
        except ApiError:
            return True
        return False

    eventually(lambda: is_refused({"rules": [{}]}) and not is_refused())
    assert is_refused({"action": "DENY"})
    assert is_refused({"rules": [json.loads(rule.replace(CULLER, "*"))]})
    assert is_refused(ownerReferences=[])
    assert is_refused(name=PROFILE_POLICY)
    assert is_refused(namespace=ROOT_NAMESPACE)


def test_its_own_rights_and_its_policy_are_enough_to_cull(kubeflow, cluster, jupyter, install):
    objects = {item["kind"]: item for item in install("culler/istio")}
    deployment = objects["Deployment"]
    cluster.sandbox.kubectl("apply", "--dry-run=server", "-f", "-", stdin=json.dumps(deployment))
    cluster.client.create(POLICIES, profile_policy(cluster.namespace))

    def in_the_mesh(server):
        def answer(path):
            request = Request(CULLER, cluster.namespace, path)
            return (server if is_allowed(cluster.client.list(POLICIES), request) else refused)(path)

        return answer

    for name, kind in [("jupyter", Recorded), ("code", CodeServer), ("odh", OpenDataHub)]:
        marks = AS_CODE_SERVER if kind is CodeServer else {}
        kubeflow.add(name, in_the_mesh(kind(2 * DAY)), annotations=marks)
    jupyter.run_cell(jupyter.start_kernel())
    kubeflow.add("real", in_the_mesh(jupyter.forward), annotations={Key.IDLE_TIME: "1ms"})
    kubeflow.kubeconfig = cluster.sandbox.kubeconfig_for(NAME, NAME)

    kubeflow.start(rule_flag([deployment]), ENABLE_CULLING="false")
    eventually(lambda: len(cluster.client.list(POLICIES)), 2)
    kubeflow.once("--leader-elect", f"--namespace={NAME}", CULL_UNMEASURED_TERMINALS="true")

    assert kubeflow.stopped() == {"jupyter", "code", "odh", "real"}
    assert kubeflow.events("jupyter") == ["Culled"]
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    assert objects["Sidecar"]["spec"]["workloadSelector"]["labels"] == labels
    assert objects["Namespace"]["metadata"]["labels"]["istio-injection"] == "enabled"
