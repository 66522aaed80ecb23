"""The objects that affect a new pod: those in the same files, laid over those of a cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from webhook.api import dra
from webhook.api.capacity_policy import CapacityPolicyObject, CapacityPolicySpec, capacity_policy_of
from webhook.api.objects import Object
from webhook.api.spread_policy import (
    NamespacedSpreadPolicySpec,
    SpreadPolicyObject,
    SpreadPolicySpec,
    spread_policy_of,
)
from webhook.cluster.device_records import ResourceClaimRecord
from webhook.cluster.namespaces import NamespaceRecord, namespace_record_of
from webhook.cluster.quota import Quota, ResourceQuota, quota_of
from webhook.cluster.view import ClusterView
from webhook.inputs.fields import Field
from webhook.inputs.manifests import Document
from webhook.kube.errors import Forbidden, NotFound
from webhook.kube.resources import (
    CLAIM_TEMPLATES,
    DEVICE_CLASSES,
    DRA,
    NAMESPACES,
    QUOTAS,
    RESOURCE_CLAIMS,
    TEAM_POLICIES,
    Resource,
)

if TYPE_CHECKING:  # This import takes as long as a small plan, which may need no cluster.
    from webhook.kube.client import Client

_ByName = dict[str, Document]
_NAMESPACE = re.compile("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class Surroundings:
    def __init__(self, documents: Iterable[Document] = (), client: "Client | None" = None) -> None:
        self.client = client
        self.unseen: dict[Resource, None] = {}  # The kinds that the cluster would not list.
        self._written: defaultdict[str, list[Document]] = defaultdict(list)
        self._filed: dict[Resource, defaultdict[str, _ByName]] = {}  # By namespace.
        self._listed: dict[tuple[Resource, str], _ByName] = {}
        self._listed_at_once: set[Resource] = set()
        for document in documents:
            self._written[document.kind].append(document)

    def all(self, resource: Resource, namespace: str = "") -> _ByName:
        """The objects by name. An object in a file replaces the cluster's of the same name."""
        return self.live(resource, namespace) | self.written(resource, namespace)

    def written(self, resource: Resource, namespace: str = "") -> _ByName:
        if resource not in self._filed:
            filed = self._filed[resource] = defaultdict[str, _ByName](dict)
            for each in self._written[resource.kind]:
                filed[each.namespace if resource.namespaced else ""][each.metadata.name] = each
        return self._filed[resource][namespace if resource.namespaced else ""]

    def live(self, resource: Resource, namespace: str = "") -> _ByName:
        key = resource, namespace if resource.namespaced else ""
        if key not in self._listed and resource not in self._listed_at_once:
            self._listed[key] = {each.metadata.name: each for each in self._list(*key)}
        return self._listed.get(key, {})

    def list_at_once(self, resource: Resource) -> None:
        """List a kind with one request, for a caller that will ask about every namespace."""
        if resource not in self._listed_at_once:
            self._listed_at_once.add(resource)
            for each in self._list(resource, ""):
                self._listed.setdefault((resource, each.namespace), {})[each.metadata.name] = each

    def lacks(self, resource: Resource, name: str, namespace: str = "") -> bool:
        """Whether an object is certain not to exist. Without a cluster that is never certain."""
        is_absent = name not in self.all(resource, namespace)
        return is_absent and self.client is not None and resource not in self.unseen

    def namespace(self, name: str) -> Document:
        """A Namespace with the files applied. It keeps labels and annotations that they omit."""
        labels, notes = {"kubernetes.io/metadata.name": name}, dict[str, str]()
        body = {}
        for found in (self.written(NAMESPACES), self.live(NAMESPACES)):
            if name in found:
                body, metadata = found[name].body, found[name].metadata
                labels, notes = (
                    (metadata.labels or {}) | labels,
                    (metadata.annotations or {}) | notes,
                )
        return Document("", body | {"metadata": {"labels": labels, "annotations": notes}})

    def namespace_record(self, name: str) -> NamespaceRecord:
        return namespace_record_of(self.namespace(name).read(Object))

    def quotas(self, namespace: str, *, unused: bool = False) -> dict[str, Quota]:
        """A namespace's quotas, with the usage that the cluster reports unless `unused` is set."""
        quotas = {}
        for name, document in self.all(QUOTAS, namespace).items():
            document.read(ResourceQuota)
            live = None if unused else self.live(QUOTAS, namespace).get(name)
            used = Field(live and live.body).at("status", "used").json()
            status = {"hard": Field(document.body).at("spec", "hard").json(), "used": used}
            whole = document._replace(body=document.body | {"status": status})
            quotas[name] = whole.explaining(quota_of, whole.read(ResourceQuota))
        return quotas

    def misplaced(self) -> Iterator[str]:
        """The objects in the files whose namespace cannot exist, so that they apply to nothing."""
        for each in (each for documents in self._written.values() for each in documents):
            name = each.explaining(Field(each.body).at, "metadata", "namespace").value
            if name and not _NAMESPACE.fullmatch(str(name)):
                yield f"{each.kind} {each.metadata.name}: {str(name)[:70]!r} is no valid namespace"

    def add_policies_to(self, view: ClusterView) -> None:
        """Add the files' policies to a view. Like the cluster, this refuses an invalid one."""
        for document in self._written["SpreadPolicy"] + self._written[TEAM_POLICIES.kind]:
            is_teams = document.kind == TEAM_POLICIES.kind
            spec = _spec(document, NamespacedSpreadPolicySpec if is_teams else SpreadPolicySpec)
            spread = spread_policy_of(
                SpreadPolicyObject(document.metadata, spec), document.namespace if is_teams else ""
            )
            if spread.error:
                raise document.error(spread.error)
            view.spread_policies.set(spread.name, spread)
        for document in self._written["CapacityPolicy"]:
            capacity = capacity_policy_of(
                CapacityPolicyObject(document.metadata, _spec(document, CapacityPolicySpec))
            )
            if capacity.error:
                raise document.error(capacity.error)
            view.capacity_policies.set(capacity.name, capacity)

    def add_devices_to(self, view: ClusterView, namespace: str) -> None:
        """Add the files' device classes, templates and claims. An existing claim is not changed."""
        table = view.devices
        for name, document in self.written(DEVICE_CLASSES).items():
            table.set_class(name, document.read_strictly(dra.DeviceClassSpec, "spec"))
        for name, document in self.written(CLAIM_TEMPLATES, namespace).items():
            table.templates.store(namespace, name, _device_claim(document, "spec", "spec"))
        for name, document in self.written(RESOURCE_CLAIMS, namespace).items():
            if table.claims.find(namespace, name) is None:
                table.set_claim(
                    namespace, name, ResourceClaimRecord(_device_claim(document, "spec"))
                )

    def _list(self, resource: Resource, namespace: str) -> list[Document]:
        try:
            items = self.client.list(resource, namespace) if self.client else []
        except NotFound:  # An older cluster does not serve this kind.
            items = []
        except Forbidden:
            items, self.unseen[resource] = [], None
        named = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [Document("the cluster", named | item) for item in items]


def _spec(document: Document, into: type) -> object:
    """A hand-written spec, as the API server would send it."""
    return msgspec.to_builtins(document.read_strictly(into, "spec"))


def _device_claim(document: Document, *path: str) -> dra.DeviceClaim:
    claim = document.read_strictly(dra.DeviceClaim, *path, "devices")
    where = ".".join((*path, "devices", "requests"))
    if not claim.requests:
        raise document.error(f"{where}: there is none, so it asks for no device")
    for index, request in enumerate(claim.requests):
        if not request.alternatives:
            raise document.error(f"{where}[{index}]: needs exactly or firstAvailable, as in {DRA}")
        for each in request.alternatives:
            if each.allocation_mode not in ("ExactCount", "All") or each.count < 1:
                raise document.error(f"{where}[{index}]: ask for a count above 0, or for All")
    return claim
