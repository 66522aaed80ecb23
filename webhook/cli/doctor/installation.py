"""Checks that only read: are the installed objects there, and do they agree with each other?"""

import time
from base64 import b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from cryptography import x509

from webhook.api.errors import InvalidInput
from webhook.api.names import DEFAULT_NAME, DEFAULT_NAMESPACE, SPREAD_WEBHOOK, Names
from webhook.api.probe import ProbeAnswer
from webhook.api.settings import Mode, Settings
from webhook.api.webhook_entries import NOTICE_POLICY, VALIDATE_EVICTION, is_superseded, route_of
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.kube import resources
from webhook.kube.client import Client, Forbidden, Json, NotFound
from webhook.kube.lease import Lease
from webhook.kube.resources import SERVICES, Resource
from webhook.runtime import leader
from webhook.tls.authority import CLOCK_SKEW, hosts_of, is_signed_by
from webhook.tls.keychain import read_certificates

REAPPLY = "run `helm upgrade` with your values, or apply your kustomization again"
SECOND_SCHEDULER = "ballast-scheduler"

_CRDS = (
    resources.SPREAD_POLICIES,
    resources.TEAM_POLICIES,
    resources.CAPACITY_POLICIES,
    resources.RESERVE_POLICIES,
    resources.CLUSTER_INFOS,
)
WEBHOOKS = (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)


def locate(client: Client, namespace: str | None, name: str | None) -> tuple[str, Names]:
    """Ballast's namespace and name. What is not given is read from its webhook configuration."""
    if not (namespace and name):
        with suppress(Forbidden):
            for configuration in client.list(resources.MUTATING_WEBHOOKS):
                found = configuration["metadata"]["name"]
                for hook in configuration.get("webhooks", ()):
                    if hook["name"] == SPREAD_WEBHOOK and name in (None, found):
                        home = hook["clientConfig"].get("service", {}).get("namespace")
                        return namespace or home or DEFAULT_NAMESPACE, Names(found)
    return namespace or DEFAULT_NAMESPACE, Names(name or DEFAULT_NAME)


def flag_values(container: Json, flag: str) -> list[str]:
    """The values that a container gives a flag of `ballast`, as arguments or else as a variable."""
    words = [word for argument in container.get("args", ()) for word in argument.split("=", 1)]
    variable = "BALLAST_" + flag.upper().replace("-", "_")
    return [value for word, value in pairwise(words) if word == f"--{flag}"] or [
        each.get("value", "") for each in container.get("env", ()) if each["name"] == variable
    ]


def _mode(container: Json, flag: str, default: Mode) -> Mode:
    given = "".join(flag_values(container, flag)[-1:]).capitalize()
    return next((each for each in Mode if each == given), default)


def _is_on(container: Json, flag: str) -> bool:
    given = [each for each in container.get("args", ()) if each in (f"--{flag}", f"--no-{flag}")]
    if given:
        return bool(given[-1] == f"--{flag}")
    return "".join(flag_values(container, flag)).lower() in ("1", "true", "t", "yes", "y", "on")


@dataclass(frozen=True)
class Installation:
    client: Client
    namespace: str
    names: Names = field(default_factory=Names)
    # The namespace for dry-run pods. None means any that the webhook selects.
    pod_namespace: str | None = None

    @property
    def read_logs(self) -> str:
        return f"read `kubectl -n {self.namespace} logs deployment/{self.names.base}`"

    def find(self, resource: Resource, name: str | None = None) -> Json | None:
        with suppress(NotFound):
            return self.client.get(resource, name or self.names.base, self.namespace)
        return None

    def pod_spec(self) -> Json:
        """The spec of Ballast's pods. It is empty if Ballast runs outside the cluster."""
        deployment = self.find(resources.DEPLOYMENTS)
        return deployment["spec"]["template"]["spec"] if deployment else {}

    def container(self, command: str) -> Json:
        containers = self.pod_spec().get("containers", ())
        return next((each for each in containers if command in each.get("args", ())), {})

    def declared_settings(self) -> ProbeAnswer:
        serve = self.container("serve")
        schedulers = " ".join(flag_values(serve, "scheduler-name")).replace(",", " ").split()
        return ProbeAnswer(
            mode=_mode(serve, "mode", Settings.mode),
            rebalance=_mode(serve, "rebalance", Settings.rebalance),
            schedulers=sorted(schedulers or Settings.schedulers),
            surge_evictions=_is_on(serve, "surge-evictions"),
        )

    def webhook(self, resource: Resource) -> Json:
        """The entry that the API server calls about pods."""
        hooks: list[Json] = (self.find(resource) or {}).get("webhooks", [])
        if not hooks:
            raise Fault(f"there is no {resource.kind} called {self.names.base}", REAPPLY)
        for_pods = [
            hook for hook in hooks if route_of(hook) not in (NOTICE_POLICY, VALIDATE_EVICTION)
        ]
        return next((hook for hook in for_pods if not is_superseded(hook)), hooks[0])

    def eviction_webhook(self) -> Json | None:
        """The entry that the API server calls about evictions, if there is one."""
        hooks: list[Json] = (self.find(resources.VALIDATING_WEBHOOKS) or {}).get("webhooks", [])
        own = [hook for hook in hooks if route_of(hook) == VALIDATE_EVICTION and hook.get("rules")]
        return next((hook for hook in own if not is_superseded(hook)), own[0] if own else None)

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

    def check_replicas(self) -> str:
        deployment = self.find(resources.DEPLOYMENTS)
        if deployment is None:
            raise Doubt(
                f"there is no Deployment {self.namespace}/{self.names.base}",
                f"unless Ballast runs outside the cluster, pass --namespace or {REAPPLY}",
            )
        ready, wanted = deployment["status"].get("readyReplicas", 0), deployment["spec"]["replicas"]
        detail = f"{ready} of {wanted} are ready"
        if ready < max(wanted, 1):
            fix = f"read `kubectl -n {self.namespace} describe pods`; check the image and replicas"
            raise (Doubt if ready else Fault)(detail, fix)
        return detail

    def check_webhooks(self) -> str:
        for resource in WEBHOOKS:
            hook = self.webhook(resource)
            if hook["failurePolicy"] != "Ignore":
                raise Fault(f"the {resource.kind} blocks pods whenever Ballast is down", REAPPLY)
            if (service := hook["clientConfig"].get("service")) is None:
                continue
            called = f"the {resource.kind} calls {service['namespace']}/{service['name']}"
            if service["namespace"] != self.namespace:
                raise Fault(called, f"pass --namespace {service['namespace']}")
            if self.find(SERVICES, service["name"]) is None:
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
            for resource in WEBHOOKS
        }
        if (secret := self.find(resources.SECRETS, self.names.secret)) is None:
            raise Doubt(
                f"there is no Secret {self.namespace}/{self.names.secret} to check",
                f"unless you pass --tls-cert-file, {self.read_logs}",
            )
        chain = _parsed(
            secret.get("data", {}).get("tls.crt"), f"the Secret {self.names.secret}", start
        )
        leaf, expiry = chain[0], chain[0].not_valid_after_utc
        for kind, bundle in bundles.items():
            if (until := _trusted_until(chain, bundle)) is None:
                raise Fault(f"the caBundle of the {kind} does not trust the certificate", start)
            expiry = min(expiry, until)
        renew = f"its issuer has not renewed it; {self.read_logs}"
        if (host := f"{self.names.base}.{self.namespace}.svc") not in hosts_of(leaf):
            raise Fault(f"the certificate does not name {host}", "issue one that does")
        if (left := expiry - datetime.now(UTC)) <= timedelta(0):
            raise Fault(f"expired on {expiry:%Y-%m-%d}", renew)
        # Ballast and cert-manager both renew with a third of the lifetime left.
        if left < (leaf.not_valid_after_utc - leaf.not_valid_before_utc - CLOCK_SKEW) / 6:
            raise Doubt(f"expires on {expiry:%Y-%m-%d}", renew)
        return f"trusted by both webhooks, and valid until {expiry:%Y-%m-%d}"

    def check_lease(self) -> str:
        lease = Lease(self.client, self.namespace, self.names.base)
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
        # Watching the Lease change needs no trust in this machine's clock.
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
