"""The pods that a custom resource makes, and the helpers that most of its readers share."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from webhook.api.selectors import Labels
from webhook.inputs.fields import Field, Json
from webhook.inputs.manifests import Document

# The fields of a pod's spec that operators copy from their own, under the same names.
_COPIED = (
    *("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName"),
    *("priorityClassName", "runtimeClassName", "hostNetwork", "containers", "initContainers"),
)


class CustomResource(NamedTuple):
    """A custom resource, and the other objects in the same files."""

    document: Document
    name: str
    spec: Field
    others: Sequence[Document]

    def beside(self, kind: str) -> Iterator[Document]:
        """The objects of a kind in the same namespace."""
        namespace = self.document.namespace
        return (each for each in self.others if each.kind == kind and each.namespace == namespace)


class PodSet(NamedTuple):
    """A number of identical pods."""

    role: str  # Empty if the resource has only one set.
    replicas: int
    template: Json
    # The operator adds these labels, which tell these pods from others.
    operator_labels: Labels = MappingProxyType({})
    # It is set if the resource scales itself. `replicas` is then the minimum.
    most: int | None = None
    controller: str = ""  # The built-in kind that owns the pods, unless the operator owns them.
    is_complete: bool = False  # Whether the operator adds nothing to the template but labels.
    claims: Sequence[Json] = ()  # These are like a StatefulSet's volumeClaimTemplates.


def claim_template(name: str, storage_class: Field, size: str) -> Json:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    named = {"storageClassName": storage_class.text()} if storage_class else {}
    return {"metadata": {"name": name}, "spec": spec | named}


def template_of(
    spec: Json,
    container: str,
    resources: Json | None = None,
    labels: Labels | None = None,
) -> Json:
    """A template with the operator's main container, which gets `resources` if it has none."""
    containers = [each.json() for each in Field(spec, "spec").at("containers").each()]
    main = next((each for each in containers if each.get("name") == container), None)
    if main is None:
        containers.insert(0, main := {"name": container})
    main["resources"] = main.get("resources") or resources
    return {"metadata": {"labels": labels}, "spec": spec | {"containers": containers}}


def flat_template(field: Field, container: str, default: Mapping[str, str] | None = None) -> Json:
    """The template of a resource that has `resources` beside the fields of a pod's spec."""
    resources = field.at("resources").json() or {"requests": default}
    return template_of(field.only(*_COPIED), container, resources)


def labelled(template: Json, labels: Mapping[str, object]) -> Json:
    metadata = Field(template).at("metadata")
    return template | {
        "metadata": metadata.json() | {"labels": {**metadata.at("labels").json(), **labels}}
    }
