"""NamespacedSpreadPolicy's CRD, which is SpreadPolicy's with the differences below."""

import json

import yaml

from tests.support.installs import CHECKOUT

_STATUS = """
description: For the first 20 workloads that this policy governs, where their pods run and why.
type: array
items:
  type: object
  properties:
    workload: {description: The workload's kind and name., type: string}
    domains:
      description: The workload's pods in each domain, bound or pinned.
      type: object
      additionalProperties: {type: integer}
    skew: {description: The workload's skew., type: integer}
    steered: {description: Whether the next pod would get a pin or a preference., type: boolean}
    reason: {description: Why the workload is or is not steered., type: string}
    message: {description: What the reason means., type: string}
    rebalance: {description: The mode in which the workload's pods are moved., type: string}
"""
_REBALANCE = {
    "mode": (
        "Whether to move the pods. This applies only if it is more cautious than the "
        'cluster\'s mode. Quote "Off" in YAML.'
    ),
    "after": (
        "How long a skew must last before a pod is moved, such as 10m. This applies "
        "only if it is longer than the cluster's setting."
    ),
    "evictFirst": (
        "If false, Ballast never evicts a pod before its replacement is Ready, even if "
        "a SpreadPolicy allows that."
    ),
}


def text(command):
    source = yaml.safe_load((CHECKOUT / "manifests/crds/spreadpolicies.yaml").read_text())
    crd = json.loads(json.dumps(source))  # With no shared parts.
    crd["metadata"]["name"] = "namespacedspreadpolicies.kubeballast.io"
    crd["spec"]["scope"] = "Namespaced"
    crd["spec"]["names"] |= {
        "kind": "NamespacedSpreadPolicy",
        "plural": "namespacedspreadpolicies",
        "singular": "namespacedspreadpolicy",
    }
    (version,) = crd["spec"]["versions"]
    applies = '.status.conditions[?(@.type=="Applies")].reason'
    version["additionalPrinterColumns"].insert(
        -1, {"name": "Applies", "type": "string", "jsonPath": applies}
    )
    schema = version["schema"]["openAPIV3Schema"]
    schema["description"] = "A SpreadPolicy for the pods of its own namespace."
    spec, status = (schema["properties"][part]["properties"] for part in ("spec", "status"))
    del spec["namespaceSelector"], spec["allowOverride"]
    _bound(spec["podSelector"]["properties"])
    for name, description in _REBALANCE.items():
        spec["rebalance"]["properties"][name]["description"] = description
    status["placements"] = yaml.safe_load(_STATUS)
    header = f"# Generated from spreadpolicies.yaml by `{command}`.\n"
    return header + yaml.safe_dump(crd, sort_keys=False, width=200)


def _bound(selector):
    """Anyone who can edit a namespace can write one, so each part has a largest size."""
    selector["matchLabels"]["maxProperties"] = selector["matchExpressions"]["maxItems"] = 16
    term = selector["matchExpressions"]["items"]["properties"]
    term["key"]["maxLength"], term["values"]["maxItems"] = 317, 64
    for value in (term["values"]["items"], selector["matchLabels"]["additionalProperties"]):
        value["maxLength"] = 63
