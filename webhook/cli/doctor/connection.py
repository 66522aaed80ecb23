"""Checks that the API server reaches the webhook. It fails open, so nothing else would tell."""

import time
from contextlib import suppress

from webhook.api.probe import PROBE_ANNOTATION
from webhook.api.webhook_entries import declared_conditions
from webhook.cli.doctor import probe
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import REAPPLY, Installation
from webhook.cli.doctor.service import check_service
from webhook.kube.client import Forbidden, Json, NotFound
from webhook.kube.resources import MUTATING_WEBHOOKS

_STRICT_WEBHOOK = "doctor.kubeballast.io"
_TAKES_EFFECT = 5.0  # The API server learns of a new configuration by watch.

_NETWORK = (
    "let the control plane reach the pods' port, in the firewall and in networkPolicy.allowedCIDRs "
    "and allowedPeers. Private GKE admits port 10250; EKS with an overlay network needs hostNetwork"
)
# Words in the API server's error, what they mean, and the fix. The first that matches counts.
_CAUSES = (
    (
        ("remote error: tls",),
        "Ballast turns away the API server's client certificate",
        "its certificate must be from the chart's clientCA: docs/certificates.md",
    ),
    (
        ("provide credentials",),
        "Ballast turns away the API server, which calls it with no token or a wrong one",
        "see the `credentials` check",
    ),
    (
        ("unknown authority", "root certificates"),
        "the caBundle holds the wrong CA",
        "Ballast or cert-manager writes it; see the `certificates` and `rights` checks",
    ),
    (
        ("x509",),
        "the API server refuses Ballast's certificate",
        "see the `certificates` check, and that --name and --namespace are the Service's",
    ),
    (
        ("no endpoints available",),
        "the Service has no ready endpoints",
        "compare its selector and targetPort with Ballast's pods",
    ),
    (
        ("connection refused",),
        "nothing listens on the port that the API server calls",
        "check that Ballast runs, and that the Service's targetPort is the port of --listen",
    ),
    (
        ("HTTP response to HTTPS", "not look like a TLS handshake"),
        "the API server calls a port that does not speak TLS",
        "make the Service's targetPort the port of --listen, not that of --ops-listen",
    ),
    (
        ("could not find the requested resource",),
        "the configuration calls a path that Ballast does not serve",
        REAPPLY,
    ),
    (
        ("deadline exceeded", "timeout", "Timeout"),
        "calls time out: the network path drops them, or Ballast has stalled",
        _NETWORK,
    ),
)


def check_connection(ballast: Installation) -> str:
    return probe.in_some_namespace(ballast, lambda namespace: _check_in(ballast, namespace))


def _check_in(ballast: Installation, namespace: str) -> str:
    pod = probe.new_pod(namespace, asking=True)
    if answer := probe.ask(ballast, pod):
        return f"the API server called the webhook, which is in {answer.mode} mode"
    hook = ballast.webhook(MUTATING_WEBHOOKS)
    if service := hook["clientConfig"].get("service"):
        check_service(ballast, service)
        if not hook["clientConfig"].get("caBundle"):
            raise Fault(
                "the caBundle is empty, so the API server trusts no certificate of Ballast's",
                f"Ballast or cert-manager writes it; {ballast.read_logs}",
            )
    raise _ask_the_api_server(ballast, hook, pod)


def _ask_the_api_server(ballast: Installation, hook: Json, pod: Json) -> Fault:
    """Get the API server's error, by adding a webhook that fails closed for this pod alone."""
    labels = pod["metadata"]["labels"]
    name = f"{ballast.names.base}-doctor-{labels[PROBE_ANNOTATION]}"
    strict = hook | {
        "name": _STRICT_WEBHOOK,
        "failurePolicy": "Fail",
        "objectSelector": {"matchLabels": labels},
        "matchConditions": [],
    }
    try:
        ballast.client.create(MUTATING_WEBHOOKS, {"metadata": {"name": name}, "webhooks": [strict]})
    except Forbidden:
        return Fault(
            "no answer came, although the Service is in order: suspect the network path or the CA",
            f"run `ballast doctor` as a cluster administrator, which tells which; or {_NETWORK}",
        )
    try:
        return _await_error(ballast, hook, pod)
    finally:
        with suppress(NotFound):
            ballast.client.delete(MUTATING_WEBHOOKS, name)


def _await_error(ballast: Installation, hook: Json, pod: Json) -> Fault:
    deadline = time.monotonic() + _TAKES_EFFECT
    while time.monotonic() < deadline:
        try:
            answered = probe.ask(ballast, pod)
        except probe.PodRefused as refusal:
            if error := str(refusal).partition(f'"{_STRICT_WEBHOOK}": ')[2]:
                return _explained(error.removeprefix("failed to call webhook: "))
            raise
        if answered and (hook.get("objectSelector") or declared_conditions(hook)):
            return Doubt(
                "the webhook answers, but its objectSelector or matchConditions leave pods out",
                "check that they admit the pods that you want pinned",
            )
        if answered:
            return Doubt("the webhook answered only at a later try", ballast.read_logs)
        time.sleep(0.2)
    return Fault(
        "the API server reaches the webhook, which lets pods through without an answer",
        "it has no leader, cannot reach its leader, or is older than this command; "
        f"see the `lease` check, and {ballast.read_logs}",
    )


def _explained(error: str) -> Fault:
    for signs, cause, fix in _CAUSES:
        # The URL that the error quotes always ends in ?timeout=2s.
        if any(sign in error.replace("?timeout=", "") for sign in signs):
            return Fault(f"{cause} ({error})", fix)
    return Fault(f"the API server cannot call the webhook ({error})", _NETWORK)
