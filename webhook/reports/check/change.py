"""The manifests to apply, grouped by what each one does to a cluster's pods."""

from collections.abc import Iterable
from pathlib import Path

from webhook.api.errors import InvalidInput
from webhook.api.files import read_text, source_name
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import resources_of_view
from webhook.inputs.autoscalers import ScaleRange, scale_range_of
from webhook.inputs.manifests import Document, documents_in, files_at
from webhook.inputs.podless import runs_no_pods
from webhook.inputs.positions import Position, positions_in
from webhook.inputs.workloads import Workload, workloads_in
from webhook.kube.isolation import ObjectName
from webhook.kube.resources import RESERVE_POLICIES

_HOOK = "helm.sh/hook"
_NOT_APPLIED_BY_HELM = {"test", "test-success", "pre-delete", "post-delete"}
_CLUSTER_SCOPED = {"PriorityClass", "RuntimeClass", RESERVE_POLICIES.kind} | {
    each.kind for each in resources_of_view().values() if not each.namespaced
}
# If the files have an object of one of these kinds, `with_objects` puts it in the view.
_APPLIED = (
    *(Kind.NAMESPACES, Kind.QUOTAS, Kind.BUDGETS, Kind.NODE_POOLS),
    *(Kind.CLAIMS, Kind.VOLUMES, Kind.STORAGE_CLASSES),
    *(Kind.DEVICE_CLASSES, Kind.RESOURCE_CLAIMS, Kind.CLAIM_TEMPLATES),
    *(Kind.SPREAD_POLICIES, Kind.TEAM_POLICIES, Kind.CAPACITY_POLICIES),
    *(Kind.WEBHOOKS, Kind.VALIDATING_WEBHOOKS),
)
# These kinds are passed over in silence. Most charts have some of them, and they place no pod.
_IGNORED = (
    *(Kind.SERVICES, Kind.AUTOSCALER_STATUS, Kind.AUTOSCALER_BINDINGS, Kind.POOL_EVENTS),
    Kind.CLUSTER_INFOS,
)
# Any other kind in the view may change an answer, so the verdict says that it was not applied.
# A ReservePolicy is not in the view, but it decides which nodes an autoscaler adds or keeps.
_NOT_APPLIED = {RESERVE_POLICIES.kind} | {
    each.kind for kind, each in resources_of_view().items() if kind not in (*_APPLIED, *_IGNORED)
}


def name_of(document: Document) -> ObjectName:
    namespace = "" if document.kind in _CLUSTER_SCOPED else document.namespace
    metadata = document.metadata
    return ObjectName(document.kind, namespace, metadata.name or metadata.generate_name)


def is_hook(document: Document) -> bool:
    """Whether this is a Job or a Pod that Helm waits for. A hook of any other kind stays."""
    return document.kind in ("Job", "Pod") and _HOOK in (document.metadata.annotations or ())


class Change:
    """Reading the manifests needs no cluster, so a bad file is reported at once."""

    def __init__(self, paths: Iterable[str | Path] = ()) -> None:
        self.files: list[str] = []
        self._written: list[tuple[Document, Position]] = []
        for file in dict.fromkeys(file for path in paths for file in files_at(path)):
            self._read(read_text(file), source_name(file))
        if self.files and not self._written:
            # A renderer that failed prints nothing, and that must not pass.
            raise InvalidInput(f"there is no object in {', '.join(self.files[:5])}")
        self.set_namespace("default")

    def set_namespace(self, namespace: str) -> None:
        """Set the namespace of the objects that name none, and group the objects again.

        If two objects have the same name, the later one wins, as it does with `kubectl apply`.
        """
        placed = [(each.in_namespace(namespace), at) for each, at in self._written]
        latest = {(each.group, name_of(each)): each for each, _ in placed}
        self.positions = {name_of(each): at for each, at in placed}
        self.documents = [each for each in latest.values() if not self._is_made_by_another(each)]
        self.workloads: list[Workload] = []
        self.scale_ranges: list[tuple[Document, ScaleRange]] = []
        self.unknown: list[ObjectName] = []  # Ballast cannot tell how these objects affect pods.
        for each in self.documents:
            if scale := scale_range_of(each):
                self.scale_ranges.append((each, scale))
            elif (workloads := workloads_in(each, self.documents)) is not None:
                self.workloads += workloads
                self.positions |= {
                    name_of_workload(w): self.positions[name_of(each)] for w in workloads
                }
            elif each.kind in _NOT_APPLIED or not runs_no_pods(each):
                self.unknown.append(name_of(each))

    @property
    def has_volumes(self) -> bool:
        claims = (each.claim_templates for each in self.workloads)
        volumes = (volume for each in self.workloads for volume in each.pod.spec.volumes or ())
        return any(claims) or any(v.persistent_volume_claim or v.ephemeral for v in volumes)

    def _is_made_by_another(self, document: Document) -> bool:
        """Whether its controller is in the files too, as in the output of `kubectl get all`."""
        owner = document.metadata.controller
        return owner is not None and (owner.kind, document.namespace, owner.name) in self.positions

    def _read(self, text: str, source: str) -> None:
        self.files.append(source)
        documents, positions = documents_in(text, source), positions_in(text, source)
        for each in documents:
            if each.kind == "Kustomization" and each.group.startswith("kustomize.config"):
                raise each.error("render it first: kustomize build DIR | ballast check -")
            if each.kind == "Snapshot" and not each.api_version:
                raise each.error("this is no manifest; give it as --snapshot")
            if not each.kind:
                raise each.error("an object has no `kind`; render a chart with `helm template`")
            metadata = each.metadata
            if not (metadata.name or metadata.generate_name):
                raise each.error("metadata.name is missing")
            hooks = (metadata.annotations or {}).get(_HOOK, "").replace(",", " ").split()
            if not (hooks and _NOT_APPLIED_BY_HELM.issuperset(hooks)):
                key = each.kind, metadata.namespace, metadata.name
                self._written.append((each, positions.get(key, Position(source))))


def name_of_workload(workload: Workload) -> ObjectName:
    return ObjectName(workload.kind, workload.namespace, workload.name)
