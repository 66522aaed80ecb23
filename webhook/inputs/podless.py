"""Recognises the objects that run no pods. Any other object might, so it is always reported."""

import re
from typing import Any

from webhook.inputs.manifests import Document

# Not every group under k8s.io is Kubernetes' own: Spark's operator has one.
_BUILT_IN = re.compile(
    r"[a-z]*|(.*\.)?(admissionregistration|apiextensions|apiregistration|apiserver|authorization"
    r"|certificates|coordination|discovery|events|networking|node|resource|scheduling|storage)"
    r"\.k8s\.io"
)
_GROUPS = (
    *("kubeballast.io", "cert-manager.io", "external-secrets.io", "bitnami.com", "kyverno.io"),
    *("networking.istio.io", "security.istio.io", "telemetry.istio.io", "linkerd.io", "cilium.io"),
    *("traefik.io", "traefik.containo.us", "projectcalico.org", "gatekeeper.sh", "k8s.aws"),
    *("karpenter.sh", "kueue.x-k8s.io", "secrets-store.csi.x-k8s.io", "source.toolkit.fluxcd.io"),
    *("route.openshift.io", "security.openshift.io", "networking.gke.io", "cloud.google.com"),
)
_KINDS = re.compile(
    r"(Pod|Service)Monitor|Probe|(Cluster)?(TriggerAuthentication|ServingRuntime|AnalysisTemplate)"
    r"|(Cluster)?WorkflowTemplate|Kafka(Topic|User|Connector)|AppProject"
)
# An unknown kind with such a name is taken for settings, unless its spec mentions pods.
_SETTINGS = re.compile(r".*(Policy|Rule|Config|Secret|Route|Class|Binding|Dashboard|Datasource)")
_ABOUT_PODS = re.compile("replica|container|image|resources|podTemplate|daemonSet", re.IGNORECASE)


def is_kubernetes_own(group: str) -> bool:
    return bool(_BUILT_IN.fullmatch(group))


def runs_no_pods(document: Document) -> bool:
    group, kind = document.group, document.kind
    if not kind or kind == "Kustomization":
        return False
    return bool(
        is_kubernetes_own(group)
        or f".{group}".endswith(tuple(f".{each}" for each in _GROUPS))
        or _KINDS.fullmatch(kind)
        or (_SETTINGS.fullmatch(kind) and not _mentions_pods(document.body.get("spec")))
    )


def _mentions_pods(spec: Any) -> bool:
    waiting = [spec]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict) and any(_ABOUT_PODS.search(str(key)) for key in value):
            return True
        waiting += (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
    return False
