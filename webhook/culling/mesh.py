"""Lets the culler's requests through Istio to the notebooks of Kubeflow's profiles.

Once any ALLOW policy selects a workload, Istio denies all traffic to that workload that no policy
allows. So if Ballast's manifests held such a policy, applying them could cut off traffic. But a
second ALLOW policy beside a first can only admit more traffic.

The culler therefore creates its policy only beside the one that Kubeflow gives each profile.
Kubeflow's policy is the owner of the culler's, so Kubernetes deletes both together. If a deletion
orphans the culler's policy, the culler finds that policy by its label and deletes it.
"""

import logging
from typing import Any

import msgspec

from webhook.api.errors import InvalidInput
from webhook.kube.client import ApiError, Client, Json, NotFound
from webhook.kube.resources import Resource

log = logging.getLogger(__name__)

POLICIES = Resource("security.istio.io/v1", "AuthorizationPolicy", "authorizationpolicies", True)
PROFILE_POLICY = "ns-owner-access-istio"
_LABELS = {"app.kubernetes.io/managed-by": "ballast-culler"}


class MeshAccess:
    def __init__(self, client: Client, name: str, rule: str) -> None:
        """`rule` is one entry of an AuthorizationPolicy's `rules`, as JSON."""
        self._client, self._name = client, name
        self._spec = {"action": "ALLOW", "rules": [_parse_rule(rule)]}
        self._failures: dict[str, str] = {}

    def reconcile(self) -> None:
        profiles, present = self._named(PROFILE_POLICY), self._named(self._name)
        failures = {}
        for namespace in profiles.keys() | present.keys():
            try:
                self._reconcile(namespace, profiles.get(namespace), present.get(namespace))
            except ApiError as error:
                failures[namespace] = str(error)
                if str(error) != self._failures.get(namespace):
                    log.warning("cannot keep the AuthorizationPolicy in %s: %s", namespace, error)
        self._failures = failures

    def _reconcile(self, namespace: str, profile: Json | None, own: Json | None) -> None:
        found = own["metadata"] if own else {}
        is_labelled = _LABELS.items() <= found.get("labels", {}).items()
        is_leaving = profile and "deletionTimestamp" in profile["metadata"]
        if profile and not is_leaving and _denies_by_default(profile):
            owner = {
                "apiVersion": POLICIES.api_version,
                "kind": POLICIES.kind,
                "name": PROFILE_POLICY,
                "uid": profile["metadata"]["uid"],
            }
            is_owned = found.get("ownerReferences") == [owner]
            if not (own and is_labelled and is_owned and own.get("spec") == self._spec):
                metadata: Json = {"namespace": namespace, "name": self._name}
                metadata |= {"labels": _LABELS, "ownerReferences": [owner]}
                self._client.apply(POLICIES, {"metadata": metadata, "spec": self._spec})
        elif is_labelled:
            self._client.delete(POLICIES, self._name, namespace)

    def _named(self, name: str) -> dict[str, Json]:
        """The policies with this name, by namespace.

        The request selects the name, because RBAC can then limit the permission to list to that
        name.
        """
        try:
            found = self._client.list(POLICIES, fields=f"metadata.name={name}")
        except NotFound:  # Istio is not installed.
            return {}
        return {policy["metadata"]["namespace"]: policy for policy in found}


def _denies_by_default(policy: Json) -> bool:
    """Whether it is an enforced ALLOW policy for every workload of its namespace."""
    spec, annotations = policy.get("spec") or {}, policy["metadata"].get("annotations") or {}
    is_narrow = any(spec.get(field) for field in ("selector", "targetRef", "targetRefs"))
    is_enforced = annotations.get("istio.io/dry-run", "false") == "false"
    return spec.get("action", "ALLOW") == "ALLOW" and is_enforced and not is_narrow


def _parse_rule(text: str) -> dict[str, Any]:
    try:
        rule = msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        rule = {}
    if not rule.get("from"):  # Such a rule would admit everyone.
        raise InvalidInput(
            "--istio-rule must be an AuthorizationPolicy's rule in JSON, with `from`"
        )
    return rule
