import io
import json
import re

import pytest
import yaml

from webhook.api.errors import InvalidInput
from webhook.api.files import read_text
from webhook.api.requests import demand_of
from webhook.inputs.manifests import documents_in, read_documents
from webhook.inputs.workloads import choose_workload, workload_of

WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          resources:
            limits: {cpu: 0.5, memory: 1Gi}
"""
TEMPLATE = {"spec": {"containers": [{"name": "app"}]}}


def workloads(text):
    return [found for each in documents_in(text, "in.yaml") if (found := workload_of(each))]


def test_a_deployment_gives_its_template_as_a_pod():
    (web,) = workloads(WEB)
    assert (str(web), web.replicas) == ("Deployment shop/web", 3)
    assert (web.pod.metadata.namespace, web.pod.metadata.labels) == ("shop", {"app": "web"})
    assert demand_of(web.pod.spec).requests == {"cpu": 500, "memory": 1 << 30, "pods": 1}


@pytest.mark.parametrize(
    ("kind", "spec", "replicas"),
    [
        ("Pod", TEMPLATE["spec"], 1),
        ("StatefulSet", {"template": TEMPLATE}, 1),
        ("ReplicaSet", {"replicas": 0, "template": TEMPLATE}, 0),
        ("DaemonSet", {"template": TEMPLATE}, 1),
        ("Job", {"parallelism": 8, "completions": 5, "template": TEMPLATE}, 5),
        ("CronJob", {"jobTemplate": {"spec": {"parallelism": 2, "template": TEMPLATE}}}, 2),
    ],
)
def test_each_kind_counts_the_pods_that_run_at_once(kind, spec, replicas):
    (found,) = workloads(json.dumps({"kind": kind, "spec": spec}))
    assert found.replicas == replicas


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    file = tmp_path / "web.yaml"
    file.write_bytes(f"# café\n{WEB}".replace("\n", "\r\n").encode(encoding))
    assert workload_of(read_documents([file])[0]).pod == workloads(WEB)[0].pod


def test_folders_lists_and_standard_input_are_read_once_each(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git" / "hidden.yaml").write_text(WEB)
    (tmp_path / "a.YML").write_text(f"---\n{WEB}---\n# nothing\n---\nkind: Service\n")
    (tmp_path / "deep" / "b.json").write_text(json.dumps({"kind": "PodList", "items": [TEMPLATE]}))
    stream = json.dumps(yaml.safe_load(WEB), indent="\t") * 2
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stream.encode())))
    kinds = [each.kind for each in read_documents([tmp_path, tmp_path / "a.YML", "-"])]
    assert kinds == ["Deployment", "Service", "Pod", "Deployment", "Deployment"]


def test_nulls_and_unquoted_values_mean_what_their_author_meant():
    text = WEB.replace("{app: web}", "{v: 1.10, n: 2, ok: true, day: 2024-01-02, empty: }")
    text = text.replace("replicas: 3", 'replicas: "3"') + "      nodeName:\n      tolerations:\n"
    (web,) = workloads(text)
    assert web.replicas == 3
    assert web.pod.metadata.labels == {
        "v": "1.10",
        "n": "2",
        "ok": "true",
        "day": "2024-01-02",
        "empty": "",
    }


def test_a_custom_resource_named_like_a_workload_is_not_one():
    assert workloads("apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nspec: {tasks: []}") == []


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD = {
    r"Deployment web: spec.replicas: expected int >= 0": WEB.replace(": 3", ": -3"),
    r"template.spec.containers\[app\].resources.limits.memory: '1GB'": WEB.replace("1Gi", "1GB"),
    r"spec.template.spec.containers is missing": WEB.replace("containers", "pods"),
    r"spec.template.metadata.labels: expected object": WEB.replace("{app: web}", "[web]"),
    r"write the kind as Deployment": WEB.replace("Deployment", "deployment"),
    r"Deploymnet web: write the kind as": WEB.replace("Deployment", "Deploymnet"),
    r"line 14, column 1: 'apiVersion' appears twice": WEB + WEB,
    r"line 5, column 1: .*indent with spaces": WEB.replace("  replicas", "\treplicas"),
    r"helm template": WEB.replace(": 3", ": {{ .Values.replicas }}"),
    r"aliases expand to more than": BOMB,
    r"refers to the value that contains it": "a: &a [*a]",
    r"nested more than 100 deep": "a: " + "[" * 200 + "]" * 200,
    r"line 1, column": "[" * 200_000,
    r"expected an object with a `kind`": "just words",
    r"invalid Unicode character": r'{"kind": "Pod", "metadata": "\ud800"}',
    r"is not valid YAML": "a: " + "9" * 5000,
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_with_its_file_and_field(message):
    with pytest.raises(InvalidInput, match=f"^in.yaml.*{message}"):
        workloads(BAD[message])


def with_field(text):
    return f"{WEB}      {text}\n"


SPREAD = "topologySpreadConstraints: [{topologyKey: zone, %s}]"
TERM = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: %s}}"
MISTAKES = {
    "containers[0].resource: no such field; write resources": WEB.replace("resources", "resource"),
    "resources.limtis: no such field; write limits": WEB.replace("limits", "limtis"),
    "resources.cpu: no such field; expected requests or limits": WEB.replace("limits:", "cpu:"),
    "containers[0].limits does not belong there": WEB.replace("  limits", "limits"),
    "web: spec.replica: no such field; write replicas": WEB.replace("replicas", "replica"),
    "web: spec.nodeSelector does not belong there": WEB + "  nodeSelector: {a: b}",
    "web: replicas does not belong there": WEB + "replicas: 2",
    "metadata.lables: no such field; write labels": WEB.replace("labels", "lables"),
    "node_selector: no such field; write nodeSelector": with_field("node_selector: {a: b}"),
    "containers[app].resources.limits.CPU: no such resource": WEB.replace("cpu", "CPU"),
    "limits.amd.com/gpu: 0.5 is not a whole number": WEB.replace("cpu", "amd.com/gpu"),
    "requests.cpu: 2 is more than the limit of 0.5": with_field("      requests: {cpu: 2}"),
    "tolerations[0].operator: 'exists' is not": with_field("tolerations: [{operator: exists}]"),
    "tolerations[0].effect: 'Noschedule' is not": with_field("tolerations: [{effect: Noschedule}]"),
    "whenUnsatisfiable: 'Never' is not one of": with_field(SPREAD % "whenUnsatisfiable: Never"),
    "[0].topologyKey is missing": with_field("topologySpreadConstraints: [{maxSkew: 1}]"),
    "labelSelector.app: no such field": with_field(SPREAD % "labelSelector: {app: web}"),
    "affinity.nodeAffinity: operator 'in' on 'disk'": with_field(
        TERM % "{nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: in}]}]}"
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_that_would_change_the_answer_in_silence_is_refused(message):
    with pytest.raises(InvalidInput, match=f"^in.yaml: Deployment .*{re.escape(message)}"):
        workloads(MISTAKES[message])


def test_fields_that_are_not_read_may_be_anything():
    container = {"name": "app", "restartPolicyRules": [], "resources": {"claims": [{"name": "a"}]}}
    spec = {"containers": [container], "ephemeralContainers": [], "fieldOfTomorrow": {"cpu": 1}}
    (found,) = workloads(json.dumps({"kind": "Pod", "spec": spec, "status": {"resources": {}}}))
    assert demand_of(found.pod.spec).requests == {"pods": 1}


def test_a_chosen_workload_needs_a_skew_of_at_least_one(tmp_path):
    (tmp_path / "web.yaml").write_text(with_field(SPREAD % "maxSkew: 0"))
    with pytest.raises(InvalidInput, match=r"web: .*Constraints\[0\].maxSkew must be"):
        choose_workload(read_documents([tmp_path / "web.yaml"]), "web.yaml", None)


def test_namesakes_are_told_apart_by_namespace(tmp_path):
    file = tmp_path / "all.yaml"
    file.write_text(f"{WEB}---\n{WEB.replace('shop', 'blog')}")
    assert (
        choose_workload(read_documents([file]), "file", "deployment/blog/web").namespace == "blog"
    )
    with pytest.raises(InvalidInput, match="holds no db, only Deployment/shop/web, Deployment/bl"):
        choose_workload(read_documents([file]), "file", "db")


def test_missing_binary_and_oversized_files_are_refused(tmp_path):
    file = tmp_path / "blob"
    with pytest.raises(InvalidInput, match="No such file"):
        read_text(file)
    file.write_bytes(b"PK\3\4\0\0" * 200_000)
    with pytest.raises(InvalidInput, match="not a text file"):
        read_text(file)
    with pytest.raises(InvalidInput, match="limit of 1 MiB"):
        read_text(file, limit=1 << 20)
