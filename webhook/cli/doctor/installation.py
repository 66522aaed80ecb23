"""Checks that only read: are the installed objects there, and do they agree with each other?"""

import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import yaml
from cryptography import x509

from webhook.api.errors import InvalidInput
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.kube import resources
from webhook.kube.client import Client, Json, NotFound
from webhook.kube.lease import Lease
from webhook.kube.resources import Resource
from webhook.runtime import leader
from webhook.sandbox.shipped import MANIFESTS
from webhook.tls.authority import CLOCK_SKEW, hosts_of, is_signed_by
from webhook.tls.keychain import read_certificates

NAME, SECRET = "ballast", "ballast-tls"
REAPPLY = "apply your kustomization again, as in `kubectl apply -k examples/install`"

_CRDS = (resources.SPREAD_POLICIES, resources.CAPACITY_POLICIES, resources.CLUSTER_INFOS)
_WEBHOOKS = (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)
_SERVICES = Resource("v1", "Service", "services", True)
_CULLER_ROLE = "ballast-culler"
_ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", False
)


@dataclass(frozen=True)
class Installation:
    client: Client
    namespace: str

    @property
    def read_logs(self) -> str:
        return f"read `kubectl -n {self.namespace} logs deployment/{NAME}`"

    def find(self, resource: Resource, name: str = NAME) -> Json | None:
        with suppress(NotFound):
            return self.client.get(resource, name, self.namespace)
        return None

    def webhook(self, resource: Resource) -> Json:
        hooks: list[Json] = (self.find(resource) or {}).get("webhooks", [])
        if not hooks:
            raise Fault(f"there is no {resource.kind} called {NAME}", REAPPLY)
        return hooks[0]

    def check_crds(self) -> str:
        missing = []
        for resource in _CRDS:
            try:
                self.client.request("GET", resource.path(), query={"limit": 1})
            except NotFound:
                missing.append(resource.kind)
        if missing:
            raise Fault(f"missing: {', '.join(missing)}", "run `kubectl apply -f manifests/crds/`")
        return ", ".join(resource.kind for resource in _CRDS)

    def check_rights(self) -> str:
        user = f"system:serviceaccount:{self.namespace}:{NAME}"
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{self.namespace}"]
        needed = list(_shipped_rights(self.namespace))
        missing, roles = [], set()
        for role, right in needed:
            spec = {"user": user, "groups": groups, "resourceAttributes": right}
            review = self.client.create(_ACCESS_REVIEWS, {"metadata": {}, "spec": spec})
            if not review["status"]["allowed"]:
                missing.append(f"{right['verb']} {right['resource']}/{right['subresource']}")
                roles.add(role)
        if missing := [right.rstrip("/") for right in dict.fromkeys(missing)]:
            more = f" and {len(missing) - 4} more" if len(missing) > 4 else ""
            detail = f"{user} cannot {', '.join(missing[:4])}{more}"
            if roles == {_CULLER_ROLE}:
                raise Doubt(detail, f"if you cull notebooks, {REAPPLY}")
            raise Fault(detail, REAPPLY)
        return f"{user} has all {len(needed)}"

    def check_replicas(self) -> str:
        deployment = self.find(resources.DEPLOYMENTS)
        if deployment is None:
            raise Doubt(
                f"there is no Deployment {self.namespace}/{NAME}",
                f"unless Ballast runs outside the cluster, pass --namespace or {REAPPLY}",
            )
        ready, wanted = deployment["status"].get("readyReplicas", 0), deployment["spec"]["replicas"]
        detail = f"{ready} of {wanted} are ready"
        if ready < max(wanted, 1):
            fix = f"read `kubectl -n {self.namespace} describe pods`; check the image and replicas"
            raise (Doubt if ready else Fault)(detail, fix)
        return detail

    def check_webhooks(self) -> str:
        for resource in _WEBHOOKS:
            hook = self.webhook(resource)
            if hook["failurePolicy"] != "Ignore":
                raise Fault(f"the {resource.kind} blocks pods whenever Ballast is down", REAPPLY)
            if (service := hook["clientConfig"].get("service")) is None:
                continue
            called = f"the {resource.kind} calls {service['namespace']}/{service['name']}"
            if service["namespace"] != self.namespace:
                raise Fault(called, f"pass --namespace {service['namespace']}")
            if self.find(_SERVICES, service["name"]) is None:
                raise Fault(f"{called}, and there is no such Service", REAPPLY)
        return "both are installed, and fail open"

    def check_certificates(self) -> str:
        start = f"Ballast writes it once it runs; {self.read_logs}"
        bundles = {
            resource.kind: _parsed(
                self.webhook(resource)["clientConfig"].get("caBundle"),
                f"the caBundle of the {resource.kind}",
                start,
            )
            for resource in _WEBHOOKS
        }
        if (secret := self.find(resources.SECRETS, SECRET)) is None:
            raise Doubt(
                f"there is no Secret {self.namespace}/{SECRET} to check",
                f"unless you pass --tls-cert-file, {self.read_logs}",
            )
        chain = _parsed(secret.get("data", {}).get("tls.crt"), f"the Secret {SECRET}", start)
        leaf, expiry = chain[0], chain[0].not_valid_after_utc
        for kind, bundle in bundles.items():
            if (until := _trusted_until(chain, bundle)) is None:
                raise Fault(f"the caBundle of the {kind} does not trust the certificate", start)
            expiry = min(expiry, until)
        renew = f"its issuer has not renewed it; {self.read_logs}"
        if (host := f"{NAME}.{self.namespace}.svc") not in hosts_of(leaf):
            raise Fault(f"the certificate does not name {host}", "issue one that does")
        if (left := expiry - datetime.now(UTC)) <= timedelta(0):
            raise Fault(f"expired on {expiry:%Y-%m-%d}", renew)
        # Ballast and cert-manager both renew with a third of the lifetime left.
        if left < (leaf.not_valid_after_utc - leaf.not_valid_before_utc - CLOCK_SKEW) / 6:
            raise Doubt(f"expires on {expiry:%Y-%m-%d}", renew)
        return f"trusted by both webhooks, and valid until {expiry:%Y-%m-%d}"

    def check_lease(self) -> str:
        lease = Lease(self.client, self.namespace, NAME)
        if (first := lease.read()) is None:
            deployment = self.find(resources.DEPLOYMENTS)
            if deployment and deployment["spec"]["replicas"] > 1:
                raise Fault(
                    "there are several replicas and no Lease",
                    f"pass --leader-elect to `ballast serve`, or {self.read_logs}",
                )
            if deployment is None and self.find(resources.MUTATING_WEBHOOKS) is None:
                raise Fault("there is none, since Ballast is not installed", REAPPLY)
            return "none, as for a single replica"
        # Watching it change needs no trust in this machine's clock.
        patience = first.spec.lease_duration_seconds or leader.DURATION
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            latest = lease.read()
            if latest and latest.holder and latest.spec.renew_time != first.spec.renew_time:
                return f"held and renewed by {latest.holder}"
            time.sleep(0.25)
        raise Fault(f"nobody renewed it in {patience:.0f} s, so nobody decides", self.read_logs)


def _parsed(encoded: str | None, what: str, fix: str) -> list[x509.Certificate]:
    try:
        return read_certificates(b64decode(encoded or ""), what)
    except InvalidInput as error:
        raise Fault(str(error), fix) from None


def _trusted_until(
    chain: list[x509.Certificate], bundle: list[x509.Certificate]
) -> datetime | None:
    """When the path from the first of `chain`, through the rest, to a CA of `bundle` expires."""
    first, *rest = chain
    ends = [ca.not_valid_after_utc for ca in bundle if is_signed_by(first, ca)]
    if rest and is_signed_by(first, rest[0]) and (further := _trusted_until(rest, bundle)):
        ends.append(further)
    return min(first.not_valid_after_utc, max(ends)) if ends else None


def _shipped_rights(namespace: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Every right that the manifests grant, by role, in the form that an access review takes."""
    for role in yaml.safe_load_all((MANIFESTS / "base" / "rbac.yaml").read_text()):
        yield from (
            (
                role["metadata"]["name"],
                {
                    "namespace": namespace if role["kind"] == "Role" else "",
                    "group": group,
                    "resource": resource.partition("/")[0],
                    "subresource": resource.partition("/")[2],
                    "name": name,
                    "verb": verb,
                },
            )
            for rule in role.get("rules", ())
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])
            for verb in rule["verbs"]
        )
