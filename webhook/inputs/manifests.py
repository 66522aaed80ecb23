"""The one reader of Kubernetes manifests: files, folders and standard input, as YAML or JSON."""

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from webhook.api.documents import MAX_DEPTH, parse_documents
from webhook.api.errors import InvalidInput
from webhook.api.files import STDIN, read_text, source_name
from webhook.api.objects import Fields, Object, Pod
from webhook.api.requests import demand_of
from webhook.api.selectors import Labels
from webhook.inputs import lenient
from webhook.inputs.mistakes import bad_values, is_slip, stray_fields

T = TypeVar("T")

_SUFFIXES = (".yaml", ".yml", ".json")

# The path from an object of each kind to the spec that holds its count and its template.
_CONTROLLERS = {
    "Deployment": ("spec",),
    "StatefulSet": ("spec",),
    "ReplicaSet": ("spec",),
    "ReplicationController": ("spec",),
    "DaemonSet": ("spec",),
    "Job": ("spec",),
    "CronJob": ("spec", "jobTemplate", "spec"),
}
WORKLOAD_KINDS = ("Pod", *_CONTROLLERS)
# Custom resources reuse these names: Volcano has a Job of another shape.
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class Document(NamedTuple):
    """One object as it was written, and the file that it came from."""

    source: str
    body: dict[str, Any]

    @property
    def kind(self) -> str:
        kind = self.body.get("kind")
        return kind if isinstance(kind, str) else ""

    def read(self, into: type[T], *path: str) -> T:
        """Decode the object, or its field at `path`. An absent field reads as an empty one."""
        value = self._at(path)
        try:
            return lenient.convert(value, into, ".".join(path))
        except InvalidInput as error:
            raise self.error(str(error)) from None

    def read_strictly(self, into: type[T], *path: str) -> T:
        """The same, but a field that is misspelt or at the wrong depth is an error too."""
        if stray := next(stray_fields(self._at(path), into, ".".join(path)), None):
            raise self.error(stray)
        return self.read(into, *path)

    def _at(self, path: tuple[str, ...]) -> Any:
        value: Any = self.body
        for depth, key in enumerate(path):
            if not isinstance(value, dict):
                raise self.error(f"{'.'.join(path[:depth])}: expected object")
            value = {} if value.get(key) is None else value[key]
        return value

    def error(self, problem: str) -> InvalidInput:
        """An error that names the file and the object."""
        metadata = self.body.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        subject = f"{self.kind} {name if isinstance(name, str) else ''}".strip()
        return InvalidInput(": ".join(filter(None, (self.source, subject, problem))))


class Workload(NamedTuple):
    """A Pod, or an object that makes pods."""

    source: str
    kind: str
    name: str
    namespace: str  # "default" where the manifest gives none.
    replicas: int  # The pods that run at once; for a DaemonSet, on each node.
    pod: Pod  # The template, with the workload's namespace filled in.
    document: Document

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    @property
    def spec_path(self) -> tuple[str, ...]:
        """Where the pod's spec is in the document."""
        return ("spec",) if self.kind == "Pod" else (*_CONTROLLERS[self.kind], "template", "spec")

    @property
    def has_claim_templates(self) -> bool:
        return bool(self.document.body["spec"].get("volumeClaimTemplates"))


class _ControllerSpec(Fields, frozen=True):
    replicas: _Count = 1
    parallelism: _Count = 1
    completions: _Count | None = None


def read_documents(paths: Iterable[str | Path]) -> list[Document]:
    """Every object in these files and folders, with Lists opened. `-` is standard input."""
    files = dict.fromkeys(file for path in paths for file in files_at(path))
    return [each for file in files for each in documents_in(read_text(file), source_name(file))]


def read_workloads(paths: Iterable[str | Path]) -> list[Workload]:
    """The Pods and pod controllers among `read_documents(paths)`, in the order written."""
    return [workload for each in read_documents(paths) if (workload := workload_of(each))]


def choose_workload(file: Path, wanted: str | None) -> Workload:
    """The one workload in a file, or the one called `wanted`, with or without its kind."""
    workloads = read_workloads([file])
    if not workloads:
        raise InvalidInput(f"{source_name(file)} holds no Pod, Deployment, Job or other workload")
    names = [f"{each.kind}/{each.name}" for each in workloads]
    if len(set(names)) < len(names):
        names = [f"{each.kind}/{each.namespace}/{each.name}" for each in workloads]
    chosen = [
        each
        for each, name in zip(workloads, names, strict=True)
        if wanted is None
        or wanted.lower() in map(str.lower, (name, each.name, f"{each.kind}/{each.name}"))
    ]
    if len(chosen) != 1:
        listed = ", ".join(names[:10]) + ", ..." * (len(names) > 10)
        lacking = "" if chosen else f"no {wanted}, only "
        raise InvalidInput(
            f"{source_name(file)} holds {lacking}{listed}; choose one with --workload"
        )
    if any(each.max_skew < 1 for each in chosen[0].pod.spec.topology_spread_constraints or ()):
        raise chosen[0].document.error("topologySpreadConstraints: maxSkew must be at least 1")
    return chosen[0]


def files_at(path: str | Path) -> list[Path]:
    """The file itself, or the manifests anywhere in a folder, hidden ones aside."""
    root = Path(path)
    try:
        if str(path) == STDIN or not root.is_dir():
            return [root]
    except OSError as error:
        raise InvalidInput(f"cannot read {str(path)[:200]}: {error.strerror}") from None
    files = sorted(
        file
        for file in root.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(root).parts)
    )
    if not files:
        raise InvalidInput(f"{root} holds no .yaml, .yml or .json file")
    return files


def documents_in(text: str, source: str) -> list[Document]:
    return [each for value in parse_documents(text, source) for each in _objects(value, source)]


def _objects(value: Any, source: str, kind: str = "", depth: int = 0) -> Iterator[Document]:
    """Open Lists. The items of a PodList from the API do not repeat their kind."""
    if depth > MAX_DEPTH:
        raise InvalidInput(f"{source}: lists are nested more than {MAX_DEPTH} deep")
    if isinstance(value, list):
        for item in value:
            yield from _objects(item, source, kind, depth + 1)
    elif isinstance(value, dict):
        document = Document(source, {"kind": kind} | value if kind else value)
        if document.kind.endswith("List") and "items" in value:
            yield from _objects(value["items"], source, document.kind[:-4], depth + 1)
        else:
            yield document
    elif value is not None:
        found = str(value)[:40]
        raise InvalidInput(f"{source}: expected an object with a `kind`, but found {found!r}")


def workload_of(document: Document, labels: Labels | None = None) -> Workload | None:
    """The workload that an object describes, or None for a kind that runs no pods.

    `labels` are added to those of its template.
    """
    kind = document.kind
    group = str(document.body.get("apiVersion") or "").rpartition("/")[0]
    if group not in _BUILT_IN_GROUPS:
        return None
    if kind not in WORKLOAD_KINDS:
        _refuse_near_miss(document)
        return None

    metadata = document.read_strictly(Object).metadata
    template: tuple[str, ...] = ()
    replicas = 1
    if kind != "Pod":
        template = (*_CONTROLLERS[kind], "template")
        replicas = _replicas(kind, document.read_strictly(_ControllerSpec, *_CONTROLLERS[kind]))
    pod = document.read_strictly(Pod, *template)
    spec = ".".join((*template, "spec"))
    if not pod.spec.containers:
        raise document.error(f"{spec}.containers is missing; check the indentation")
    try:
        demand_of(pod.spec)
    except InvalidInput as error:
        raise document.error(f"{spec}.{error}") from None
    if mistake := next(bad_values(pod.spec), None):
        raise document.error(f"{spec}.{mistake}")

    namespace = metadata.namespace or "default"
    labelled = {**(labels or {}), **(pod.metadata.labels or {})} or None
    pod = replace(pod, metadata=replace(pod.metadata, namespace=namespace, labels=labelled))
    name = metadata.name or metadata.generate_name or "unnamed"
    return Workload(document.source, kind, name, namespace, replicas, pod, document)


def _refuse_near_miss(document: Document) -> None:
    """Skipping `kind: deployment` like a Service would leave its pods out in silence."""
    written = unicodedata.normalize("NFKC", document.kind[:60]).strip()
    for kind in WORKLOAD_KINDS:
        if is_slip(written, kind):
            raise document.error(f"write the kind as {kind}")
    if not document.kind and "apiVersion" in document.body and "spec" in document.body:
        raise document.error("an object has no `kind`")


def _replicas(kind: str, spec: _ControllerSpec) -> int:
    if kind in ("Job", "CronJob"):
        if spec.completions is None:
            return spec.parallelism
        return min(spec.parallelism, spec.completions)
    return 1 if kind == "DaemonSet" else spec.replicas
