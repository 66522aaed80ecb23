"""What the chart renders for each kind of value, and what it refuses."""

import json
import shutil
from importlib.metadata import version

import pytest
import yaml

from tests.shipping import generate
from tests.support import helm
from tests.support.installs import CHECKOUT
from webhook.api.selectors import parse_selector
from webhook.cli.app import build
from webhook.kube.client import Forbidden
from webhook.kube.resources import PODS

pytestmark = pytest.mark.slow

EVERYTHING = {
    "nameOverride": "keel",
    "namespaceOverride": "default",
    "image": {"registry": "example.com:5000", "digest": "sha256:" + "a" * 64},
    "imagePullSecrets": [{"name": "login"}],
    "port": 10250,
    "surgeEvictions": True,
    "rebalance": {"mode": False, "after": "1h30m", "atOnce": 20},
    "webhook": {
        "excludedNamespaces": ["123", "no"],
        "namespaceSelector": {"matchLabels": {"kubeballast.io/enabled": "true"}},
    },
    "schedulerNames": ["ballast-scheduler", "gke.io/optimize-utilization-scheduler"],
    "certManager": {"enabled": True},
    "clientCA": {"configMapName": "clients", "allowedNames": ["kube-apiserver"]},
    "networkPolicy": {"allowedCIDRs": ["172.16.0.0/28", "fd00::/64"]},
    "culler": {"runAs": "Deployment", "settings": {"ENABLE_CULLING": True, "MAX_AGE": 10000000}},
    "scheduler": {"enabled": True, "clientCertSecretName": "client"},
    "serviceMonitor": {"enabled": True, "endpointConfig": {"interval": "30s"}},
    "prometheusRule": {"enabled": True},
    "grafanaDashboard": {"enabled": True},
    "extraArgs": ["--no-rescue"],
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "tolerations": [{"operator": "Exists"}],
    "commonLabels": {"team": "platform"},
    "commonAnnotations": {"owner": "a: b"},
    "extraObjects": [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}-x"}}
    ],
}


def render(values=None, *flags, **options):
    return helm.by_name(helm.template(values, *flags, **options))


def pod_of(objects, name="ballast"):
    return objects["Deployment", name]["spec"]["template"]["spec"]


def parsed_flags(container):
    command, *flags = container["args"]
    return build().commands[command].make_context(command, flags).params


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def test_the_generated_manifests_are_current():
    stale = [name for name, text in generate.files() if (CHECKOUT / name).read_text() != text]
    assert stale == [], f"edit manifests/chart/templates, and run {generate.COMMAND}"


@pytest.mark.parametrize(
    ("folder", "values"),
    [
        (".", {}),
        ("overlays/audit", {"mode": "Audit"}),
        ("overlays/rebalance", {"rebalance": {"mode": "Enforce"}}),
        ("overlays/surge-evictions", {"surgeEvictions": True}),
    ],
)
def test_kustomize_gives_what_the_chart_gives(control_plane, folder, values):
    def essence(objects):
        for item in objects.values():
            del item["metadata"]
        for container in pod_of(objects)["containers"]:
            container.pop("imagePullPolicy", None)
        return objects

    kustomized = helm.by_name(control_plane.kubectl("kustomize", generate.MANIFESTS / folder))
    del kustomized["Namespace", "ballast-system"]
    assert essence(kustomized) == essence(render(values, "--no-hooks"))


def test_surge_evictions_bring_the_right_to_evict_and_the_hook_that_ends_moves():
    objects = render({"surgeEvictions": True, "rebalance": {"mode": "Off"}})
    assert objects["ClusterRole", "ballast-rebalance"]["rules"][0]["resources"] == ["pods/eviction"]
    assert ("Job", "ballast-release") in objects


@pytest.mark.parametrize("mode", ["Audit", "Off"])
def test_no_value_grants_a_right_to_change_pods_outside_enforce_mode(mode):
    values = EVERYTHING | {"mode": mode, "rebalance": {"mode": "Enforce", "grantRights": True}}
    rules = [
        rule for item in render(values, "--no-hooks").values() for rule in item.get("rules", ())
    ]
    on_pods = (rule for rule in rules if any(each.startswith("pods") for each in rule["resources"]))
    assert {verb for rule in on_pods for verb in rule["verbs"]} == {"get", "list", "watch"}


def test_renders_are_identical_and_hold_no_certificate(everything):
    first, second = (helm.template(EVERYTHING) for _ in range(2))
    assert first == second
    assert "caBundle:" not in first
    assert "Secret" not in {kind for kind, _ in everything}
    helm.helm("lint", "--strict", helm.CHART, values=EVERYTHING)


def test_an_api_server_accepts_every_object(control_plane, everything):
    others = ("cert-manager.io", "monitoring.coreos.com")  # Their CRDs are not installed here.
    items = [
        item
        for item in everything.values()
        if not item["apiVersion"].startswith(others)
        and "helm.sh/hook" not in item["metadata"].get("annotations", ())
    ]
    apply = "apply", "--dry-run=server", "--validate=strict", "-o=name", "-f", "-"
    accepted = control_plane.kubectl(*apply, stdin="\n".join(map(json.dumps, items)))
    assert len(accepted.split()) == len(items) > 25


def test_host_network_needs_the_privileged_level_that_the_notes_name(cluster):
    spec = pod_of(render({"hostNetwork": True}))
    del spec["serviceAccountName"], spec["priorityClassName"], spec["topologySpreadConstraints"]

    def create_at(level):
        namespace = cluster.add_namespace({"pod-security.kubernetes.io/enforce": level})
        pod = {"metadata": {"name": "ballast", "namespace": namespace}, "spec": spec}
        return cluster.client.create(PODS, pod, dry_run=True)

    with pytest.raises(Forbidden, match="hostNetwork"):
        create_at("baseline")
    assert create_at("privileged")["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_the_values_reach_flags_that_exist(everything):
    (webhook,) = pod_of(everything, "keel")["containers"]
    flags = parsed_flags(webhook)
    assert (flags["name"], flags["listen"], flags["rescue"]) == ("keel", ":10250", False)
    assert [flags[f"rebalance{each}"] for each in ("", "_after", "_at_once")] == [
        "Off",
        "1h30m",
        20,
    ]
    assert webhook["image"] == "example.com:5000/kube-ballast:0.1.0@sha256:" + "a" * 64
    selector = parse_selector(flags["namespaces"])
    opted_in = {"kubeballast.io/enabled": "true"}
    for name, selected in [("shop", True), ("default", False), ("123", False), ("no", False)]:
        assert selector.matches(opted_in | {"kubernetes.io/metadata.name": name}) == selected
    (culler,) = pod_of(everything, "keel-culler")["containers"]
    assert parsed_flags(culler)["name"] == "keel"
    assert {"name": "MAX_AGE", "value": "10000000"} in culler["env"]


def test_an_override_leaves_no_default_name_or_namespace(everything):
    assert [name for _, name in everything if name.startswith("ballast")] == ["ballast-x"]
    assert "ballast-system" not in json.dumps(list(everything.values()))
    assert "keel.default.svc" in everything["Certificate", "keel"]["spec"]["dnsNames"]


def test_every_test_hook_has_the_test_pods_name_or_helm_test_with_logs_would_fail():
    hooks = render().keys() - render(None, "--skip-tests").keys()
    assert hooks == {("List", "ballast-test"), ("Pod", "ballast-test")}


def test_the_chart_carries_the_packages_version():
    chart = yaml.safe_load((helm.CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version("kube-ballast")


def test_prometheus_is_led_to_every_ops_port(everything):
    monitor = everything["ServiceMonitor", "keel"]["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    ports = [
        port["name"]
        for (kind, _), item in everything.items()
        if kind == "Service" and wanted <= item["metadata"]["labels"].items()
        for port in item["spec"]["ports"]
    ]
    assert sorted(ports) == sorted(e["port"] for e in monitor["endpoints"]) == ["culler-ops", "ops"]
    alerts = yaml.safe_load((generate.MANIFESTS / "monitoring" / "alerts.yaml").read_text())
    assert everything["PrometheusRule", "keel"]["spec"] == alerts
    assert json.loads(everything["ConfigMap", "keel-dashboard"]["data"]["ballast.json"])["panels"]


@pytest.mark.parametrize(
    ("values", "flags", "tag"),
    [
        ("mode: Off", ["--set=image.tag=7"], "7"),
        ("{mode: Off, image: {tag: 20260101}}", [], "20260101"),
    ],
)
def test_yaml_and_the_command_line_may_read_a_string_as_something_else(values, flags, tag):
    webhook, culler = pod_of(render(values, *flags))["containers"]
    assert webhook["image"] == f"kube-ballast:{tag}"
    assert (parsed_flags(webhook)["mode"], parsed_flags(culler)["dry_run"]) == ("Off", True)


def test_managed_platforms_find_nothing_to_refuse():
    """OpenShift assigns the user, Autopilot guards kube-system, and 1.29 has no /readyz."""
    flags = "--api-versions=security.openshift.io/v1", "--kube-version=v1.29.8-eks-2d5f260"
    objects = render({"scheduler": {"enabled": True}}, *flags)
    assert "runAsUser" not in json.dumps(list(objects.values()))
    assert "kube-system" not in {item["metadata"].get("namespace") for item in objects.values()}
    (scheduler,) = pod_of(objects, "ballast-scheduler")["containers"]
    assert scheduler["image"].endswith(":v1.29.8")
    assert scheduler["readinessProbe"]["httpGet"]["path"] == "/healthz"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("replicas: 3", "replicas"),
        ("mode: enforce", "mode"),
        ("mode: On", "mode"),
        ("rebalance: {mode: On}", "rebalance.mode"),
        ("rebalance: {after: 300}", "rebalance.after"),
        ("image: {pullpolicy: Never}", "pullpolicy"),
        ("image: {tag: 1.10}", "image.tag"),
        ("image: {tag: 2.0}", "image.tag"),
        ("image: {repository: 'example.com/ballast:1'}", "repository"),
        ("port: 443", "port"),
        ("port: 8080", "opsPort"),
        ("{hostNetwork: true, port: 10250}", "kubelet"),
        ("networkPolicy: {allowedCIDRs: [10.0.0.1]}", "allowedCIDRs"),
        ("resources: {limits: {memory: 1GB}}", "memory"),
        ("culler: {settings: {CULL_IDLE_TIME: soon}}", "CULL_IDLE_TIME"),
        ("culler: {settings: {ENABLE_CULING: true}}", "ENABLE_CULING"),
        ("culler: {jupyterhub: {url: 'http://hub'}}", "tokenSecret.name"),
        ("culler: {settings: {GROUP_IDLE_TIME: 1h}}", "GROUP_IDLE_TIME"),
        ("extraArgs: [--mode=Audit]", "set mode"),
        ("podLabels: {version: 1}", "version"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    with pytest.raises(helm.HelmError, match=named):
        helm.template(values)


def test_it_works_as_a_subchart_under_an_alias(tmp_path):
    shutil.copytree(helm.CHART, tmp_path / "charts" / "ballast")
    dependency = {"name": "ballast", "version": "*", "alias": "keel", "condition": "keel.enabled"}
    parent = {"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    values = {"global": {"region": "eu"}, "keel": {"enabled": True, "mode": "Audit"}}
    assert parsed_flags(pod_of(render(values, chart=tmp_path))["containers"][0])["mode"] == "Audit"
    assert render({"keel": {"enabled": False}}, chart=tmp_path) == {}


def test_the_gitops_examples_hold_valid_values_and_leave_both_bundles_alone():
    folder = CHECKOUT / "examples" / "gitops"
    argo = helm.by_name((folder / "argo-cd.yaml").read_text())["Application", "ballast"]["spec"]
    flux = helm.by_name((folder / "flux.yaml").read_text())["HelmRelease", "ballast"]["spec"]
    assert argo["source"]["helm"]["valuesObject"] == flux["values"]
    kinds = {kind for (kind, _), item in render(flux["values"]).items() if "webhooks" in item}
    assert kinds == {rule["kind"] for rule in argo["ignoreDifferences"] if "caBundle" in str(rule)}
    ignored = flux["driftDetection"]["ignore"]
    assert kinds == {rule["target"]["kind"] for rule in ignored if "caBundle" in str(rule)}
