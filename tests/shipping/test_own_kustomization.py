"""What users build on top of the Kustomize form."""

import json
import os
import re
import shutil

import pytest
import yaml

from tests.support.helm import by_name
from tests.support.installs import CHECKOUT


@pytest.fixture
def build(control_plane, tmp_path):
    def build(**fields):
        for field in fields.keys() & {"resources", "transformers"}:
            fields[field] = [os.path.relpath(CHECKOUT / each, tmp_path) for each in fields[field]]
        (tmp_path / "kustomization.yaml").write_text(json.dumps(fields))
        return by_name(control_plane.kubectl("kustomize", tmp_path))

    return build


def exclusions(objects):
    hooks = [hook for item in objects.values() for hook in item.get("webhooks", ())]
    return [hook["namespaceSelector"]["matchExpressions"][0]["values"] for hook in hooks]


@pytest.mark.parametrize(
    "fields",
    [
        {"resources": ["manifests"]},
        {"resources": ["manifests/overlays/opt-in", "manifests/scheduler/second"]},
        {"resources": ["certs/audit"], "transformers": ["certs/namespace"]},
    ],
)
def test_a_namespace_moves_everything_that_names_it(build, fields):
    objects = build(namespace="platform", **fields)
    assert exclusions(objects) == [["platform", "kube-system"]] * 2
    # The scheduler's --leader-elect-resource-namespace overrides the first. The second is only the
    # name that it checks, which each certificate keeps.
    text = json.dumps(list(objects.values())).replace('resourceNamespace: \\"ballast-system', "")
    assert "ballast-system" not in re.sub(r'ballast\.ballast-system\.svc(?=["\\])', "", text)


@pytest.mark.parametrize("namespace", ["ballast-system", "platform"])
def test_cert_manager_is_asked_for_the_names_that_both_callers_check(build, namespace):
    resources = ["certs", "manifests/scheduler/second"]
    objects = build(namespace=namespace, resources=resources, transformers=["certs/namespace"])
    (config,) = (each["data"] for each in objects.values() if each["kind"] == "ConfigMap")
    checked = yaml.safe_load(config["config.yaml"])["extenders"][0]["tlsConfig"]["serverName"]
    assert checked == "ballast.ballast-system.svc", "the only name in many an issued certificate"
    names = objects["Certificate", "ballast"]["spec"]["dnsNames"]
    assert {checked, f"ballast.{namespace}.svc"} <= set(names)


def test_the_scheduler_for_openshift_names_no_user(build):
    objects = build(resources=["manifests", "manifests/scheduler/openshift"])
    pod = objects["Deployment", "ballast-scheduler"]["spec"]["template"]["spec"]
    assert sorted(pod["securityContext"]) == ["runAsNonRoot", "seccompProfile"]


def test_the_example_works_wherever_it_is_copied(control_plane, tmp_path):
    copy = shutil.copytree(CHECKOUT / "examples" / "install", tmp_path / "mine", symlinks=True)
    with (copy / "kustomization.yaml").open("a") as file:
        file.write("namespace: platform\n")
    objects = by_name(control_plane.kubectl("kustomize", copy))
    assert exclusions(objects) == [["platform", "kube-system"]] * 2


def test_a_patch_still_reaches_the_flags_of_each_container(build):
    patch = [
        {"op": "add", "path": f"/spec/template/spec/containers/{index}/args/-", "value": flag}
        for index, flag in enumerate(["--no-rescue", "--dry-run"])
    ]
    target = {"kind": "Deployment", "name": "ballast"}
    objects = build(
        resources=["manifests"], patches=[{"target": target, "patch": json.dumps(patch)}]
    )
    containers = objects["Deployment", "ballast"]["spec"]["template"]["spec"]["containers"]
    ends = [(each["args"][0], each["args"][-1]) for each in containers]
    assert ends == [("serve", "--no-rescue"), ("cull", "--dry-run")]


@pytest.mark.parametrize("folder", ["manifests/overlays/audit", "certs/audit"])
def test_an_audit_form_may_only_read_pods_and_notebooks(build, folder):
    objects = build(resources=[folder])
    verbs = {
        verb
        for item in objects.values()
        for rule in item.get("rules", ())
        if any(each.startswith(("pods", "notebooks")) for each in rule["resources"])
        for verb in rule["verbs"]
    }
    assert verbs == {"get", "list", "watch"}
    assert "runAsUser" not in json.dumps(list(objects.values()))
