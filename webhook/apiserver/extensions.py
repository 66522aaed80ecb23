"""Admission that only the API server can run: webhooks, policies in CEL and optional plugins."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from webhook.api.objects import Fields, LabelSelector, Metadata, Object, Pod
from webhook.api.selectors import Labels, selector_of
from webhook.apiserver.surroundings import Surroundings
from webhook.inputs.fields import Field, Json
from webhook.inputs.manifests import Document
from webhook.kube.errors import ApiError, Forbidden, Unreachable
from webhook.kube.resources import (
    BALLAST_GROUP,
    MUTATING_WEBHOOKS,
    PODS,
    VALIDATING_WEBHOOKS,
    Resource,
)

if TYPE_CHECKING:
    from webhook.kube.client import Client

ADMISSION_POLICIES = Resource(
    MUTATING_WEBHOOKS.api_version, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False
)
# Labels and annotations, on a pod or its namespace, that ask for a sidecar.
INJECTORS = {
    "istio-injection": "Istio",
    "istio.io/rev": "Istio",
    "sidecar.istio.io/inject": "Istio",
    "linkerd.io/inject": "Linkerd",
    "vault.hashicorp.com/agent-inject": "Vault",
    "dapr.io/enabled": "Dapr",
    "sidecar.opentelemetry.io/inject": "OpenTelemetry",
}
# A namespace's annotations for plugins that are off unless the cluster's operator turned them on.
NAMESPACE_PLUGINS = {
    "scheduler.alpha.kubernetes.io/node-selector": "PodNodeSelector",
    "scheduler.alpha.kubernetes.io/defaultTolerations": "PodTolerationRestriction",
    "openshift.io/node-selector": "OpenShift",
}


class _Rule(Fields):
    operations: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class Hook(Fields):
    """A webhook, or the matchConstraints of a policy."""

    name: str = ""
    rules: tuple[_Rule, ...] = ()
    resource_rules: tuple[_Rule, ...] = ()
    namespace_selector: LabelSelector | None = None
    object_selector: LabelSelector | None = None

    def sees(self, namespace: Labels, pod: Labels) -> bool:
        return (
            any(
                {"CREATE", "*"} & {*rule.operations} and {"pods", "*", "*/*"} & {*rule.resources}
                for rule in self.rules + self.resource_rules
            )
            and selector_of(self.namespace_selector).matches(namespace)
            and selector_of(self.object_selector).matches(pod)
        )


class HookConfiguration(Object):
    webhooks: tuple[Hook, ...] = ()


def not_run(pod: Metadata, namespace: Metadata, around: Surroundings) -> Iterator[str]:
    """Describe the admission that Ballast does not run, and that may change or refuse this pod."""
    hint = "; see --server-side" if around.client else ""
    labels = namespace.labels or {}, pod.labels or {}
    if hooks := [name for name, hook in _hooks(around) if hook.sees(*labels)]:
        yield f"what {', '.join(dict.fromkeys(hooks))} would add or refuse{hint}"
    notes = namespace.annotations or {}
    asked = {**labels[0], **notes, **labels[1], **(pod.annotations or {})}
    for injector in dict.fromkeys(
        name
        for key, name in INJECTORS.items()
        if asked.get(key, "false") not in ("false", "disabled")
    ):
        yield f"the sidecar that {injector} injects{hint}"
    for key, plugin in NAMESPACE_PLUGINS.items():
        if notes.get(key):
            yield f"what {plugin} adds for its namespace{hint}"


def _hooks(around: Surroundings) -> Iterator[tuple[str, Hook]]:
    for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        for name, document in around.all(resource).items():
            for hook in document.read(HookConfiguration).webhooks:
                if not hook.name.endswith(BALLAST_GROUP):
                    yield f"the webhook {name}", hook
    for name, document in around.all(ADMISSION_POLICIES).items():
        yield f"the admission policy {name}", document.read(Hook, "spec", "matchConstraints")


def dry_run(client: "Client", pod: Json) -> Pod | str:
    """The pod as the API server would store it, or why it would not. Nothing is stored."""
    spec = Field(pod).at("spec")
    # Kustomize and operators fill in images later, and no image changes where a pod fits.
    containers = {
        key: [
            {"name": f"{key.lower()}-{at}", "image": "unset"} | each.json()
            for at, each in enumerate(spec.at(key).each())
        ]
        for key in ("containers", "initContainers")
    }
    try:
        stored = client.create(PODS, pod | {"spec": spec.json() | containers}, dry_run=True)
    except Unreachable:
        raise
    except ApiError as error:
        if isinstance(error, Forbidden) and " cannot create " in str(
            error
        ):  # The user was refused, not the pod.
            raise
        return str(error)
    return Document("the dry run", stored).read(Pod)
