"""The objects that show how Ballast itself is installed.

A webhook's address holds a token, and a container's arguments may hold anything. So Ballast keeps
neither.
"""

from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import force_setattr

from webhook.api.names import EVICTION_WEBHOOK, KUBE_SYSTEM, SPREAD_WEBHOOK
from webhook.api.objects import Fields, LabelSelector, Object
from webhook.api.selectors import Selector, selector_of

_FLAGS = ("mode", "rebalance", "scheduler-name")
_VARIABLES = {"BALLAST_" + flag.upper().replace("-", "_"): flag for flag in _FLAGS}


class _ServiceReference(Fields):
    namespace: str = ""
    name: str = ""


class _ClientConfig(Fields):
    service: _ServiceReference | None = None


class _Webhook(Fields):
    name: str = ""
    client_config: _ClientConfig = _ClientConfig()
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None


class WebhookConfiguration(Object):
    webhooks: tuple[_Webhook, ...] | None = None


class SpreadWebhook(NamedTuple):
    """The entry by which the API server sends new pods to Ballast."""

    service: tuple[str, str] | None  # Its namespace and name. None if the entry has a URL.
    namespaces: Selector
    pods: Selector
    # The selectors of the further entries, one for each workload in kube-system that has opted in.
    kube_system_pods: tuple[Selector, ...] = ()


def spread_webhook_of(configuration: WebhookConfiguration) -> SpreadWebhook | None:
    """Ballast's spread webhook, or None if the configuration is not Ballast's."""
    entries = configuration.webhooks or ()
    opted_in = (each.object_selector for each in entries if each.name.startswith(KUBE_SYSTEM))
    for entry in entries:
        if entry.name == SPREAD_WEBHOOK:
            service = entry.client_config.service
            return SpreadWebhook(
                (service.namespace, service.name) if service else None,
                selector_of(entry.namespace_selector),
                selector_of(entry.object_selector),
                tuple(map(selector_of, opted_in)),
            )
    return None


def sends_evictions(configuration: WebhookConfiguration) -> bool | None:
    """True if the configuration has Ballast's entry for evictions, and otherwise None."""
    return any(entry.name == EVICTION_WEBHOOK for entry in configuration.webhooks or ()) or None


class _EnvVar(Fields):
    name: str = ""
    value: str | None = None  # None if it comes from a ConfigMap or a Secret.


class _ServeContainer(Fields):
    args: tuple[str, ...] | None = None
    env: tuple[_EnvVar, ...] | None = None
    env_from: tuple[Fields, ...] | None = None

    def __post_init__(self) -> None:
        """Keep only the settings of `ballast serve` that an answer depends on."""
        args, env = None, None
        if "serve" in (self.args or ()):
            words = (word for argument in self.args or () for word in argument.split("=", 1))
            given = (pair for pair in pairwise(words) if pair[0].removeprefix("--") in _FLAGS)
            args = ("serve", *map("=".join, given))
            env = tuple(each for each in self.env or () if each.name in _VARIABLES)
        force_setattr(self, "args", args)
        force_setattr(self, "env", env)


class NamedObjects(Fields):
    """The objects that a pod's spec names, and without which the pod cannot be created."""

    service_account_name: str = ""
    priority_class_name: str = ""
    runtime_class_name: str = ""

    @property
    def has_account(self) -> bool:
        """Whether the spec names a ServiceAccount other than the default one."""
        return self.service_account_name not in ("", "default")


class _BareSpec(NamedObjects):
    node_name: str = ""


class BareTemplate(Fields):
    """The little that Ballast reads of most controllers' pod templates."""

    spec: _BareSpec = _BareSpec()


class _ServePodSpec(_BareSpec):
    containers: tuple[_ServeContainer, ...] = ()


class PodTemplate(BareTemplate):
    spec: _ServePodSpec = _ServePodSpec()


class ServeFlags(NamedTuple):
    """The flags that a Deployment passes to `ballast serve`: "" if default, None if unknown."""

    mode: str | None
    rebalance: str | None
    scheduler_name: str | None


def serve_flags_of(template: PodTemplate) -> ServeFlags | None:
    container = next((each for each in template.spec.containers if each.args), None)
    if container is None:
        return None
    values: dict[str, str | None] = dict.fromkeys(_FLAGS, None if container.env_from else "")
    values |= {_VARIABLES[each.name]: each.value for each in container.env or ()}
    for flag in _FLAGS:
        prefix = f"--{flag}="
        if given := [a.removeprefix(prefix) for a in container.args or () if a.startswith(prefix)]:
            values[flag] = " ".join(given) if flag == "scheduler-name" else given[-1]
    return ServeFlags(*values.values())
