"""Reads an installed Ballast's settings off its objects, for commands that answer as it would."""

import msgspec

from webhook.api.objects import LabelSelector
from webhook.api.selectors import selector_of
from webhook.api.settings import Settings
from webhook.cli.doctor.installation import Installation, locate
from webhook.kube.client import Client, Forbidden
from webhook.kube.resources import MUTATING_WEBHOOKS

_ASSUMED = "This is what it would do in Enforce mode, with its defaults."


def installed_settings(client: Client) -> tuple[Settings | None, str | None]:
    """The settings, or else a sentence that says why there are none."""
    installation = Installation(client, *locate(client, None, None))
    try:
        hooks = (installation.find(MUTATING_WEBHOOKS) or {}).get("webhooks")
        if not hooks:
            return None, f"Ballast is not installed. {_ASSUMED}"
        declared = installation.declared_settings()
    except Forbidden:
        return None, f"You may not read Ballast's webhook or its Deployment. {_ASSUMED}"
    namespaces = msgspec.convert(hooks[0].get("namespaceSelector", {}), LabelSelector)
    schedulers = frozenset(declared.schedulers)
    return Settings(declared.mode, schedulers=schedulers, namespaces=selector_of(namespaces)), None
