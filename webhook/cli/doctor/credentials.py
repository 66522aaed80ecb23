"""Checks that each caller has the credential that Ballast expects. No finding quotes one."""

import time
from datetime import UTC, datetime, timedelta

from webhook.api import webhook_entries
from webhook.api.probe import REFUSAL_EVENT, REFUSAL_EVENT_INTERVAL, Caller
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import WEBHOOKS, Installation, flag_values
from webhook.kube.resources import EVENTS
from webhook.kube.secrets import StoredSecret
from webhook.runtime.credentials import UPGRADING
from webhook.tls.credentials import token_in

# A caller that is still being refused has a new Event in each interval.
_RECENT = timedelta(seconds=2 * REFUSAL_EVENT_INTERVAL)


def check_credentials(ballast: Installation) -> str:
    if flag_values(ballast.container("serve"), "client-ca-file"):
        return "every caller must show a certificate from the client CA"
    secret = f"{ballast.namespace}/{ballast.names.callers}"
    data = StoredSecret(ballast.client, ballast.namespace, ballast.names.callers).data
    if (token := token_in(data)) is None:
        raise Doubt(
            f"there is no token in a Secret {secret}",
            f"Ballast writes it once it runs; {ballast.read_logs}",
        )
    if UPGRADING in data:
        raise Doubt(
            "the webhooks and the extender answer anybody while replicas of an older release run",
            f"let `kubectl -n {ballast.namespace} rollout status deploy/{ballast.names.base}` end",
        )
    for resource in WEBHOOKS:
        if (given := webhook_entries.token_of(ballast.webhook(resource))) != token:
            raise Fault(
                f"the {resource.kind} gives the API server {'a wrong' if given else 'no'} token",
                f"Ballast mends that in seconds; see the `rights` check, and {ballast.read_logs}",
            )
    if refusal := recent_refusal(ballast, Caller.SCHEDULER):
        raise Doubt(refusal, f"if that is your scheduler, {how_to_equip_a_scheduler(ballast)}")
    if refusal := recent_refusal(ballast, Caller.API_SERVER):
        raise Doubt(refusal, "the API server now has the right token; find out who else called")
    return f"both webhooks carry the token of {secret}, and no caller was refused lately"


def recent_refusal(ballast: Installation, caller: Caller, patience: float = 0) -> str | None:
    """What Ballast's newest Event says of a refused call to this caller's routes."""
    deadline = time.monotonic() + patience
    while True:
        events = ballast.client.list(EVENTS, ballast.namespace, fields=f"reason={REFUSAL_EVENT}")
        recent = [
            (when, event["message"])
            for event in events
            if event.get("message", "").startswith(caller.described)
            and (when := datetime.fromisoformat(event["lastTimestamp"]))
            > datetime.now(UTC) - _RECENT
        ]
        if recent:
            when, message = max(recent)
            return f"at {when:%H:%M:%S} UTC, {message}"
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.2)


def how_to_equip_a_scheduler(ballast: Installation) -> str:
    return (
        f"give it scheduler.crt and scheduler.key from the Secret {ballast.names.callers}, as the "
        "extender's certFile and keyFile: docs/install.md"
    )
