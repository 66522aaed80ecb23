"""Keeps the callers' credentials: in their Secret, in the webhook configurations, and in memory.

Every replica does this, as it does with certificates, and each write is conditional on the version
that was read.

A credential is replaced by removing it from the Secret. No call is refused meanwhile. The new token
is used only once every replica has had time to read it, and the old one is accepted a while longer.
"""

import hmac
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from cryptography.hazmat.primitives.serialization import Encoding

from webhook.api import webhook_entries
from webhook.api.names import Names
from webhook.kube.client import ApiError, Client, Conflict, Json, NotFound
from webhook.kube.resources import Resource
from webhook.kube.secrets import StoredSecret
from webhook.runtime.certificates import PERIOD, webhook_configurations
from webhook.runtime.rollout import is_rolling_out
from webhook.tls import credentials
from webhook.tls.keychain import Keychain

log = logging.getLogger(__name__)

# Every replica reads the Secret twice in this time.
TIME_TO_SPREAD = 2 * PERIOD
TOKEN_OVERLAP = 15.0
# A kubelet takes up to two minutes to update the second scheduler's copy of the Secret.
CERTIFICATE_OVERLAP = 180.0
# The Secret has this key while replicas from before Ballast had a token are still serving. Those
# answer only the plain paths, and answer anybody. Until they are gone, so do the new replicas.
UPGRADING = "upgrading"

Clock = Callable[[], float]


class Accepted:
    """The current credential, and each earlier one for `overlap` seconds after it was replaced."""

    def __init__(self, overlap: float, clock: Clock) -> None:
        self._overlap, self._clock = overlap, clock
        self._until: dict[bytes, float] = {}
        self.current = b""
        self.current_since = -math.inf

    def __contains__(self, shown: bytes) -> bool:
        for value, until in self._until.items():
            if hmac.compare_digest(shown, value):
                return self._clock() < until
        return False

    def values(self) -> list[bytes]:
        return list(self._until)

    def set(self, value: bytes) -> None:
        now = self._clock()
        # A new dict each time, since requests read the old one meanwhile.
        self._until = {
            old: min(until, now + self._overlap)
            for old, until in self._until.items()
            if now < until
        } | {value: math.inf}
        if value != self.current:
            self.current, self.current_since = value, now


class CallerCredentials:
    """Keeps the callers' credentials current. Call `step` every PERIOD."""

    def __init__(
        self,
        client: Client,
        keychain: Keychain,
        namespace: str,
        names: Names,
        clock: Clock = time.monotonic,
    ) -> None:
        self._client, self._keychain, self._clock = client, keychain, clock
        self._namespace, self._names = namespace, names
        self._open_until = -math.inf
        self.tokens = Accepted(TOKEN_OVERLAP, clock)
        self.scheduler_certificates = Accepted(CERTIFICATE_OVERLAP, clock)
        # The token that the other replicas know too.
        self.token_in_use = ""
        # Set once the API server has been given a path that this replica answers.
        self.ready = False
        self.problem: str | None = None

    @property
    def is_upgrading(self) -> bool:
        return self._clock() < self._open_until

    def step(self) -> None:
        try:
            try:
                self._reconcile()
            except Conflict:  # Another replica wrote first, and what it wrote stands.
                self._reconcile()
        except ApiError as error:
            fix = "; create it, or pass --namespace" if isinstance(error, NotFound) else ""
            cause = webhook_entries.without_tokens(str(error))
            problem = f"cannot manage the callers' credentials: {cause}{fix}"
            if problem != self.problem:
                log.warning("%s", problem)
            self.problem = problem
        else:
            self.problem = None

    def _reconcile(self) -> None:
        # Read these before the Secret, so that a patch on their versions can never put back an
        # older token.
        configurations = webhook_configurations(self._client, self._names)
        published = {
            token
            for configuration in configurations.values()
            for entry in configuration.get("webhooks", ())
            if (token := webhook_entries.token_of(entry))
        }
        data = self._complete_secret(has_published=bool(published))
        self._accept(data)
        token = self.tokens.current.decode()
        is_replacing = bool({*published, self.token_in_use} - {token, ""})
        if is_replacing and self._clock() < self.tokens.current_since + TIME_TO_SPREAD:
            return
        self.token_in_use = token
        if UPGRADING not in data:
            for resource, configuration in configurations.items():
                self._publish(resource, configuration, token)
        self.ready = True

    def _complete_secret(self, *, has_published: bool) -> dict[str, bytes]:
        secret = StoredSecret(self._client, self._namespace, self._names.callers)
        wanted = credentials.completed(secret.data, datetime.now(UTC))
        # Only the first token ever can begin an upgrade, so no later rollout opens the routes.
        is_first = not (has_published or self.token_in_use or credentials.TOKEN in secret.data)
        was_upgrading = wanted.pop(UPGRADING, None) is not None
        if (is_first or was_upgrading) and is_rolling_out(
            self._client, self._namespace, self._names.base
        ):
            wanted[UPGRADING] = b"true"
        if wanted != secret.data:
            secret.write(wanted)
            where = f"{self._namespace}/{self._names.callers}"
            log.info("updated the callers' credentials", extra={"secret": where})
        return wanted

    def _accept(self, data: dict[str, bytes]) -> None:
        self.tokens.set(data[credentials.TOKEN].strip())
        self.scheduler_certificates.set(credentials.certificate_in(data).public_bytes(Encoding.DER))
        self._keychain.invite(self.scheduler_certificates.values())
        if UPGRADING in data:
            self._open_until = self._clock() + TOKEN_OVERLAP

    def _publish(self, resource: Resource, configuration: Json, token: str) -> None:
        """Patch the token in. Unlike an update, a patch cannot bring back what was uninstalled."""
        entries = configuration.get("webhooks", [])
        if (wanted := webhook_entries.with_token(entries, self._namespace, token)) != entries:
            patch = webhook_entries.replacing(configuration, wanted)
            with suppress(NotFound):
                self._client.patch(resource, self._names.base, patch)
                log.info("published the token", extra={"configuration": resource.kind})
