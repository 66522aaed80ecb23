"""Reads an installed Ballast's settings off its objects, for commands that answer as it would."""

from dataclasses import replace

import msgspec

from webhook.api.settings import DEFAULTS, Settings
from webhook.cli.doctor.installation import Installation, locate
from webhook.cluster.installation import WebhookConfiguration, spread_webhook_of
from webhook.kube.client import Client, Forbidden
from webhook.kube.resources import MUTATING_WEBHOOKS

_ASSUMED = "This is what it would do in Enforce mode, with its defaults."


def installed_settings(client: Client) -> tuple[Settings | None, str | None]:
    """The settings, or else a sentence that says why there are none."""
    installation = Installation(client, *locate(client, None, None))
    try:
        found = installation.find(MUTATING_WEBHOOKS)
        webhook = found and spread_webhook_of(msgspec.convert(found, WebhookConfiguration))
        if not webhook:
            return None, f"Ballast is not installed. {_ASSUMED}"
        declared = installation.declared_settings()
    except Forbidden:
        return None, f"You may not read Ballast's webhook or its Deployment. {_ASSUMED}"
    settings = Settings(
        declared.mode,
        namespace=installation.namespace,
        schedulers=frozenset(declared.schedulers),
        namespaces=webhook.namespaces,
        kube_system_pods=webhook.kube_system_pods,
        rebalance=declared.rebalance,
    )
    return settings, None


def installed_scope(client: Client) -> Settings:
    """The default settings, with the installed webhook's choice of namespaces and pods."""
    found = installed_settings(client)[0] or DEFAULTS
    return replace(DEFAULTS, namespaces=found.namespaces, kube_system_pods=found.kube_system_pods)
