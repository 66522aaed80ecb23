"""Writes every manifest that is a copy of another: python -m tests.shipping.generate

The chart's templates are the source of the Kustomize form. The CRDs, alerts and dashboard go the
other way, since a chart can read no file outside its folder.
"""

import re
import subprocess

import yaml

from tests.shipping import team_crd
from tests.support import helm
from tests.support.installs import CHECKOUT
from webhook.sandbox import programs

COMMAND = "python -m tests.shipping.generate"
MANIFESTS = CHECKOUT / "manifests"
SCHEDULER_TAG = "v1.34.3"

# Labels and fields that serve Helm alone. Kubernetes' default pull policy follows the image's tag.
_HELM_ONLY = re.compile(
    r"^  labels:\n(    .*\n)+|^ +imagePullPolicy: .*\n|^ +annotations:\n +checksum/config: .*\n",
    re.MULTILINE,
)


def _aggregation_labels(found):
    """The only labels that mean something to Kubernetes."""
    kept = re.findall(r"^    rbac\.authorization\.k8s\.io/.*\n", found[0], re.MULTILINE)
    return "".join(["  labels:\n", *kept]) if kept else ""


def _documents(values, namespace="ballast-system"):
    """The chart's objects as text, so that comments survive, each with its template's name."""
    text = helm.template(values, "--no-hooks", namespace=namespace)
    parts = re.split(r"^---\n# Source: ballast/templates/(.*)\.yaml\n", text, flags=re.MULTILINE)
    return [
        (source, _HELM_ONLY.sub(_aggregation_labels, body).strip() + "\n")
        for source, body in zip(parts[1::2], parts[2::2], strict=True)
    ]


def _file(documents, *sources, kinds=r"\w+"):
    bodies = [
        body
        for source, body in documents
        if source in sources and re.search(f"^kind: ({kinds})$", body, re.MULTILINE)
    ]
    return f"# Generated from manifests/chart by `{COMMAND}`.\n" + "---\n".join(bodies)


def _base():
    chart = _documents({})
    yield "manifests/base/rbac.yaml", _file(chart, "rbac", "culler/rbac", "moves/rbac")
    for name in (
        "team-roles",
        "deployment",
        "service",
        "availability",
        "network-policy",
        "webhooks",
    ):
        yield f"manifests/base/{name}.yaml", _file(chart, name)


def _second_scheduler():
    chart = _documents({"scheduler": {"enabled": True, "image": {"tag": SCHEDULER_TAG}}})
    folder, source = "manifests/scheduler/second", "scheduler/deployment"
    config = yaml.safe_load(_file(chart, source, kinds="ConfigMap"))["data"]["config.yaml"]
    yield f"{folder}/config.yaml", _file(chart) + config
    yield f"{folder}/rbac.yaml", _file(chart, "scheduler/rbac")
    yield f"{folder}/deployment.yaml", _file(chart, source, kinds="Deployment|PodDisruptionBudget")


def _culler_alone():
    values = {
        "culler": {"runAs": "Deployment"},
        "podAnnotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "8081"},
    }
    chart, folder = _documents(values, "ballast-culler"), "manifests/culler"
    # Not the sidecar's ClusterRole, so that either can be installed or removed without the other.
    wide = _file(chart, "culler/rbac", kinds="ClusterRole|ClusterRoleBinding")
    wide = wide.replace('\n  name: "ballast-culler"', '\n  name: "ballast-culler-standalone"')
    own = _file(chart, "culler/rbac", kinds="ServiceAccount|Role|RoleBinding").partition("\n")[2]
    yield f"{folder}/base/rbac.yaml", f"{wide}---\n{own}"
    yield f"{folder}/base/deployment.yaml", _file(chart, "culler/deployment", kinds="Deployment")
    for mode, ambient in (("istio", False), ("istio-ambient", True)):
        values["culler"]["istio"] = {"enabled": True, "ambient": ambient}
        chart = _documents(values, "ballast-culler")
        # Named apart from the chart's, as the ClusterRole above is.
        mesh = _file(chart, "culler/istio").replace("culler-istio", "culler-standalone-istio")
        yield f"{folder}/{mode}/mesh.yaml", mesh
        (flag,) = re.findall("'--istio-rule=.*'", _file(chart, "culler/deployment"))
        patch = f"- op: add\n  path: /spec/template/spec/containers/0/args/-\n  value: {flag}\n"
        yield f"{folder}/{mode}/rule.yaml", _file(chart) + patch


def _cert_manager():
    chart = _documents({"certManager": {"enabled": True}})
    yield "certs/component/cert-manager.yaml", _file(chart, "cert-manager")


def _surge_evictions():
    chart = _documents({"surgeEvictions": True})
    found = _file(chart, "webhooks", kinds="ValidatingWebhookConfiguration")
    patch = [{"op": "add", "path": "/webhooks/0", "value": yaml.safe_load(found)["webhooks"][0]}]
    text = _file(chart) + yaml.safe_dump(patch, sort_keys=False, default_flow_style=None)
    yield "manifests/components/surge-evictions/webhook.yaml", text


def _kube_system():
    chart = _documents({"webhook": {"kubeSystemPods": [{"kubeballast.io/enabled": "true"}]}})
    found = yaml.safe_load(_file(chart, "webhooks", kinds="MutatingWebhookConfiguration"))
    (flag,) = re.findall('"(--kube-system-pods=.*)"', _file(chart, "deployment"))
    for name, path, value in (
        ("webhook", "/webhooks/-", found["webhooks"][-1]),
        ("flag", "/spec/template/spec/containers/0/args/-", flag),
    ):
        patch = [{"op": "add", "path": path, "value": value}]
        text = yaml.safe_dump(patch, sort_keys=False, width=200)
        yield f"manifests/components/kube-system/{name}.yaml", _file(chart) + text


def _team_crd():
    yield "manifests/crds/namespacedspreadpolicies.yaml", team_crd.text(COMMAND)


def _chart_files():
    for path in sorted(MANIFESTS.glob("crds/*.yaml")):
        yield f"manifests/chart/files/crds/{path.name}", path.read_text()
    for name in ("alerts.yaml", "grafana.json"):
        yield f"manifests/chart/files/{name}", (MANIFESTS / "monitoring" / name).read_text()


def _example():
    """Whole, so that the folder can be copied out of the checkout."""
    kubectl = programs.install(programs.CONTROL_PLANE) / "kubectl"
    argv = [kubectl, "kustomize", MANIFESTS / "overlays" / "audit"]
    rendered = subprocess.check_output(argv, text=True, env={})
    yield "examples/install/ballast.yaml", rendered
    yield "examples/install/references.yaml", (MANIFESTS / "base/references.yaml").read_text()


def files():
    """Each path and its text. Lazy, since later ones are made from earlier ones."""
    parts = (_base, _second_scheduler, _culler_alone, _cert_manager, _surge_evictions)
    yield from _team_crd()
    for part in (_chart_files, *parts, _kube_system, _example):
        yield from part()


if __name__ == "__main__":
    for name, text in files():
        (CHECKOUT / name).write_text(text)
