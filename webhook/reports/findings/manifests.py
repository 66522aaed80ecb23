"""The manifests that findings offer."""

import hashlib
import re
from collections.abc import Container, Mapping, Sequence

import yaml

from webhook.api.duration import format_duration
from webhook.api.names import DEFAULT_NAMESPACE
from webhook.api.quantity import format_amount
from webhook.api.requests import Amounts
from webhook.api.selectors import ZONE
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.workloads import RunningWorkload, Spread

_IDLE_TIME, _GPU_IDLE_TIME = 8 * 3600, 2 * 3600
_MEBIBYTE = 1 << 20

_NAMING_LABELS = (
    "app",
    "k8s-app",
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/component",
)
# These differ between pods or between releases, so a selector with one would soon select nothing.
_CHANGING_LABEL = re.compile(r"hash$|version$|chart$|pod-name$|index$|uid$|job-name$")


def lasting_labels(samples: Sequence[PodRecord]) -> dict[str, str]:
    """The labels that all of a workload's pods have, and that its next pods will have."""
    first, *others = (pod.identity.as_created.labels for pod in samples)
    shared = {
        key: value
        for key, value in sorted(first.items())
        if not _CHANGING_LABEL.search(key) and all(each.get(key) == value for each in others)
    }
    return {key: value for key, value in shared.items() if key in _NAMING_LABELS} or shared


def spread_policy(
    view: ClusterView, workload: RunningWorkload, samples: Sequence[PodRecord], spread: Spread
) -> str:
    spec = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": workload.namespace}},
        "podSelector": {"matchLabels": lasting_labels(samples)},
        "topologyKey": spread.key,
    }
    remark = "# Its own constraint is enough for Ballast. This adds a status and a skew metric.\n"
    name = f"{workload.namespace} {workload.name}"
    policy = _policy("SpreadPolicy", name, spec, view.spread_policies.by_name)
    return remark + policy if policy and spread.max_skew else policy


def team_policy(view: ClusterView, samples: Sequence[PodRecord]) -> str | None:
    """The plainest policy that spreads a workload by zone. None if its pods share no label."""
    if not (labels := lasting_labels(samples)):
        return None
    _, namespace, name = view.workload_of(samples[0])
    spec = {"podSelector": {"matchLabels": labels}, "topologyKey": ZONE}
    return _policy("NamespacedSpreadPolicy", name, spec, (), namespace)


def capacity_policy(view: ClusterView, kept: Mapping[str, Amounts]) -> str:
    """For each kind of device, `kept` has the CPU and memory to keep beside a free device."""
    quantities = {
        device: {resource: _quantity(resource, amount) for resource, amount in amounts.items()}
        for device, amounts in kept.items()
    }
    spec = {"pack": list(kept), "keepPerFree": quantities}
    return _policy("CapacityPolicy", "keep-gpus-usable", spec, view.capacity_policies.by_name)


def keep_per_free(device: str, kept: Amounts) -> str:
    """The field as one line of YAML, to add to a policy that the user already has."""
    amounts = ", ".join(f"{name}: {_quantity(name, amount)}" for name, amount in kept.items())
    return f"`keepPerFree: {{{device}: {{{amounts}}}}}`"


def culler_settings(view: ClusterView) -> str:
    namespace, deployment = find_culler(view) or (DEFAULT_NAMESPACE, "ballast")
    # This is a ConfigMap of its own, since `kubectl apply` would delete the other keys of the
    # user's. It uses the older name IDLE_TIME, so that the user's limit wins under either name.
    return f"""\
# Needs Ballast installed in this namespace. It turns culling on, so do a dry run first.
# Settings in the chart or the ConfigMap ballast-culler win over these. Afterwards:
#   kubectl -n {namespace} rollout restart deployment/{deployment}
apiVersion: v1
kind: ConfigMap
metadata:
  name: ballast-culler-defaults
  namespace: "{namespace}"
data:
  ENABLE_CULLING: "true"
  IDLE_TIME: {format_duration(_IDLE_TIME)}
  GPU_IDLE_TIME: {format_duration(_GPU_IDLE_TIME)}
"""


def find_culler(view: ClusterView) -> tuple[str, str] | None:
    """The namespace and Deployment in which the culler runs: by itself, or beside the webhook."""
    found = {
        pod.identity.labels.get("app.kubernetes.io/name"): (pod.namespace, owner.workload[1])
        for pod, _ in view.pods.samples()
        if (owner := pod.identity.owner) and owner.workload[0] == "Deployment"
    }
    return found.get("ballast-culler") or found.get("ballast")


def idle_limit(gpus: int) -> int:
    """The idle limit in seconds that `culler_settings` gives a notebook with so many GPUs."""
    return _GPU_IDLE_TIME if gpus else _IDLE_TIME


def _quantity(resource: str, amount: int) -> str:
    return format_amount(resource, amount - amount % _MEBIBYTE if resource == "memory" else amount)


class _Dumper(yaml.CSafeDumper):
    """Also quotes values such as `y` and `1e3`, which kubectl would not read as text."""


_Dumper.add_implicit_resolver("!not-text", re.compile(r"[yYnN]$|\d"), None)


def _policy(
    kind: str, title: str, spec: object, existing: Container[str], namespace: str = ""
) -> str:
    """The policy's name ends in a digest of its spec, so applying it replaces no other policy.

    A policy that exists is not offered again, because the user may have edited it.
    """
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:54].strip("-")
    name = f"{words}-{hashlib.sha256(repr(spec).encode()).hexdigest()[:8]}"
    if name in existing:
        return ""
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    head = {"apiVersion": "kubeballast.io/v1alpha1", "kind": kind, "metadata": metadata}
    text = yaml.dump({**head, "spec": spec}, Dumper=_Dumper, sort_keys=False)
    return f"# Needs Ballast installed.\n{text}"
