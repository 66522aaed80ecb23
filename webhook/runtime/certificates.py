"""Keeps the keychain current: from files given by flag, or from a Secret that Ballast manages.

Every replica manages the Secret, leader or not, since a leader needs a certificate to be reached.
All writes are conditional on the version read, so replicas that race end up with the same CA.
"""

import hashlib
import logging
import math
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client import Counter, Gauge

from webhook.api.errors import BallastError, InvalidInput
from webhook.api.files import read_text
from webhook.api.names import Names
from webhook.api.webhook_entries import is_addressed_to, without_tokens
from webhook.kube.access import may
from webhook.kube.client import ApiError, Client, Conflict, Json, NotFound
from webhook.kube.resources import (
    DEPLOYMENTS,
    MUTATING_WEBHOOKS,
    VALIDATING_WEBHOOKS,
    Resource,
)
from webhook.kube.secrets import StoredSecret
from webhook.tls.keychain import Keychain, Material
from webhook.tls.rotation import Certificates, Lifetimes, renew

log = logging.getLogger(__name__)

EXPIRY = Gauge(
    "ballast_certificate_expiry_timestamp_seconds",
    "When the served certificate, and the CA that signed it, expire.",
    ["certificate"],
)
ROTATING = Gauge(
    "ballast_ca_rotation_pending",
    "1 while a new CA is in ca.crt but does not sign yet. Give it to kube-scheduler meanwhile.",
)
ERRORS = Counter(
    "ballast_certificate_errors_total", "Failed attempts to load or renew the certificates."
)

BUNDLE_ANNOTATION = "kubeballast.io/ca-bundle"
PERIOD = 2.0
SCHEDULER_PERIOD = 60.0  # How soon a second scheduler that was installed later is noticed.
MAX_PEM_FILE = 1 << 20  # A Secret holds no more.


@dataclass
class Source(ABC):
    """A source of certificates. Call `step` every PERIOD."""

    keychain: Keychain
    problem: str | None = field(default=None, init=False)
    # Set at the end of a round, when callers have also been told what to trust.
    has_certificate: bool = field(default=False, init=False)

    @abstractmethod
    def refresh(self) -> None:
        """Bring the keychain up to date, or raise BallastError and leave it as it is."""

    def step(self) -> None:
        try:
            self.refresh()
        except BallastError as error:
            ERRORS.inc()
            if str(error) != self.problem:
                log.warning("%s", error)
            self.problem = str(error)
        else:
            self.problem = None
        self.has_certificate = self.keychain.expiry is not None


@dataclass
class Files(Source):
    certificate: Path
    key: Path
    authorities: Path | None = None
    client_authorities: Path | None = None

    def refresh(self) -> None:
        material = Material(
            read_pem(self.certificate),
            read_pem(self.key),
            read_pem(self.authorities) if self.authorities else None,
            read_pem(self.client_authorities) if self.client_authorities else None,
        )
        try:
            _load(self.keychain, material)
        except InvalidInput as error:
            raise InvalidInput(
                f"cannot use {self.certificate} with {self.key}: {error}; "
                "`ballast certs` writes a set that works"
            ) from None


@dataclass
class Managed(Source):
    client: Client
    namespace: str
    hosts: Sequence[str]
    lifetimes: Lifetimes
    client_authorities: Path | None = None
    names: Names = field(default_factory=Names)
    # The bundle that the scheduler was last checked against, and when.
    _scheduler_checked: tuple[bytes, float] = field(default=(b"", 0.0), init=False)
    # The bundle that the webhook configurations already held a whole round ago.
    _published: bytes = field(default=b"", init=False)

    def refresh(self) -> None:
        try:
            self._reconcile()
        except ApiError as error:
            fix = "; create it, or pass --namespace" if isinstance(error, NotFound) else ""
            cause = without_tokens(str(error))
            raise BallastError(f"cannot manage certificates: {cause}{fix}") from None

    def _reconcile(self) -> None:
        # Read these before the Secret, so that a patch on their versions can never put back an
        # older bundle.
        configurations = webhook_configurations(self.client, self.names)
        try:
            held = self._renew()
        except Conflict:  # Another replica wrote first, and what it wrote stands.
            held = self._renew()
        ROTATING.set(held.successor is not None)
        data, self._published = held.to_secret(), b""
        clients = read_pem(self.client_authorities) if self.client_authorities else None
        _load(self.keychain, Material(data["tls.crt"], data["tls.key"], held.bundle, clients))
        current = [self._publish(*each, held.bundle) for each in configurations.items()]
        self._restart_scheduler(held.bundle)
        if all(current):
            self._published = held.bundle

    def _renew(self) -> Certificates:
        where = f"{self.namespace}/{self.names.secret}"
        secret = StoredSecret(self.client, self.namespace, self.names.secret)
        if "cert-manager.io/certificate-name" in secret.metadata.get("annotations", {}):
            raise BallastError(
                f"cert-manager owns the Secret {where}; mount it and pass "
                "--tls-cert-file and --tls-key-file, or delete it"
            )
        held = Certificates.from_secret(secret.data)
        published = held is not None and held.bundle == self._published
        held = renew(held, self.hosts, self.lifetimes, datetime.now(UTC), published=published)
        if (wanted := held.to_secret()) != secret.data:
            secret.write(wanted, "kubernetes.io/tls")
            log.info("renewed certificates", extra={"secret": where})
        return held

    def _publish(self, resource: Resource, configuration: Json, bundle: bytes) -> bool:
        """Repair the caBundles, and return whether they were right already.

        This patches, because a patch cannot bring back a configuration that was uninstalled.
        """
        encoded = b64encode(bundle).decode()
        patch = [
            {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": encoded}
            for index, hook in enumerate(configuration.get("webhooks", ()))
            if is_addressed_to(hook, self.namespace)
            and hook["clientConfig"].get("caBundle") != encoded
        ]
        if patch:
            version = configuration["metadata"]["resourceVersion"]
            guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": version}
            with suppress(Conflict, NotFound):
                self.client.patch(resource, self.names.base, [guard, *patch])
                log.info("published the CA bundle", extra={"configuration": resource.kind})
        return not patch

    def _restart_scheduler(self, bundle: bytes) -> None:
        """Restart the shipped second scheduler when the bundle changes, as it reads the CA once.

        The right to do so is installed with that scheduler. Asking for the right first keeps
        refusals out of the audit log of a cluster that has no second scheduler.
        """
        checked, when = self._scheduler_checked
        if bundle == checked and time.monotonic() < when + SCHEDULER_PERIOD:
            return
        name = self.names.scheduler
        if may(self.client, "patch", DEPLOYMENTS, name, self.namespace) and (
            scheduler := _find(self.client, DEPLOYMENTS, name, self.namespace)
        ):
            digest = hashlib.sha256(bundle).hexdigest()[:16]
            notes = scheduler["spec"]["template"]["metadata"].get("annotations", {})
            if notes.get(BUNDLE_ANNOTATION) != digest:
                stamp = {"metadata": {"annotations": {BUNDLE_ANNOTATION: digest}}}
                self.client.patch(DEPLOYMENTS, name, {"spec": {"template": stamp}}, self.namespace)
                log.info("restarting the scheduler for a new CA bundle")
        self._scheduler_checked = (bundle, time.monotonic())


def webhook_configurations(client: Client, names: Names) -> dict[Resource, Json]:
    """The mutating and the validating configuration, as far as they are installed."""
    return {
        resource: found
        for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
        if (found := _find(client, resource, names.base))
    }


def _find(client: Client, resource: Resource, name: str, namespace: str = "") -> Json | None:
    with suppress(NotFound):
        return client.get(resource, name, namespace)
    return None


def read_pem(path: Path) -> bytes:
    """Read a PEM file in whatever encoding it has. PowerShell's `>` writes UTF-16."""
    return read_text(path, MAX_PEM_FILE).encode()


def _load(keychain: Keychain, material: Material) -> None:
    if keychain.load(material) and (expiry := keychain.expiry):
        EXPIRY.labels("serving").set(expiry.serving.timestamp())
        EXPIRY.labels("ca").set(expiry.authority.timestamp() if expiry.authority else math.nan)
        level = logging.INFO if expiry.serving > datetime.now(UTC) else logging.ERROR
        log.log(level, "serving a certificate that is valid until %s", expiry.serving.isoformat())
