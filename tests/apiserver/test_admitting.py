"""What the files alone say of a pod, and what they leave unknown."""

import pytest

from tests.support.builders import World
from tests.support.planning import app, resource
from webhook.apiserver import Surroundings, admit
from webhook.inputs.manifests import Document
from webhook.inputs.workloads import workload_of
from webhook.scheduling import evaluate


def admitted(manifest, *others):
    around = Surroundings(Document("-", each) for each in others)
    return admit(workload_of(Document("-", manifest)), around)


def namespace(**metadata):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", **metadata}}


def webhook(name, resources=("pods",), **fields):
    hook = {"name": name, "rules": [{"operations": ["CREATE"], "resources": resources}], **fields}
    return resource("admissionregistration.k8s.io/MutatingWebhookConfiguration", "mesh") | {
        "webhooks": [hook]
    }


@pytest.mark.parametrize(
    ("other", "unknowns"),
    [
        (namespace(labels={"istio-injection": "enabled"}), ["the sidecar that Istio injects"]),
        (namespace(labels={"istio-injection": "disabled"}), []),
        (
            namespace(annotations={"scheduler.alpha.kubernetes.io/node-selector": "a=b"}),
            ["what PodNodeSelector adds for its namespace"],
        ),
        (webhook("inject.example.com"), ["what the webhook mesh would add or refuse"]),
        (webhook("inject.example.com", ["services"]), []),
        (webhook("inject.example.com", objectSelector={"matchLabels": {"app": "db"}}), []),
        (webhook("spread.kubeballast.io"), []),
    ],
)
def test_admission_that_only_a_server_can_run_is_named(other, unknowns):
    assert admitted(app("web", 1), other).unknowns == unknowns


def test_a_class_that_no_file_has_may_still_be_in_the_cluster():
    pod = admitted(app("web", 1, priorityClassName="high"))
    assert (pod.refusals, pod.unknowns) == ([], ["PriorityClass high, which is in no file"])


def test_a_refusal_gives_the_numbers():
    limits = resource("LimitRange", "small", limits=[{"type": "Container", "max": {"cpu": 1}}])
    assert admitted(app("web", 1, cpu=2, limits={"cpu": 2}), limits).refusals == [
        "LimitRange small: container app has a cpu request of 2 and a limit of 2, "
        "and the maximum is 1"
    ]


def test_the_baseline_level_refuses_a_privileged_container():
    """The sandbox allows none anywhere, so the comparison with its dry run leaves this out."""
    manifest = app("web", 1)
    manifest["spec"]["template"]["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    baseline = namespace(labels={"pod-security.kubernetes.io/enforce": "baseline"})
    assert admitted(manifest, baseline).refusals == [
        "PodSecurity level baseline forbids a privileged container"
    ]


@pytest.mark.parametrize(("system", "node"), [("windows", "windows"), ("linux", "a-0")])
def test_the_kubelet_takes_only_pods_for_its_own_system(system, node):
    world = World(a=1)
    world.add_node("windows", labels={"kubernetes.io/os": "windows"})
    passing = evaluate(world.view, admitted(app("web", 1, os={"name": system})).record).passing()
    assert [each.name for row, each in world.view.nodes if passing[row]] == [node]
