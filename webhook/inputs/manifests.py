"""The one reader of Kubernetes manifests: files, folders and standard input, as YAML or JSON."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from webhook.api.documents import MAX_DEPTH, parse_documents
from webhook.api.errors import InvalidInput
from webhook.api.files import STDIN, read_text, source_name
from webhook.api.objects import Metadata
from webhook.inputs import lenient
from webhook.inputs.mistakes import misplaced_fields

T = TypeVar("T")

_SUFFIXES = (".yaml", ".yml", ".json")


class Document(NamedTuple):
    """One object as it was written, and the file that it came from."""

    source: str
    body: dict[str, Any]

    @property
    def kind(self) -> str:
        kind = self.body.get("kind")
        return kind if isinstance(kind, str) else ""

    @property
    def api_version(self) -> str:
        return str(self.body.get("apiVersion") or "")

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def metadata(self) -> Metadata:
        return self.read(Metadata, "metadata")

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    def in_namespace(self, namespace: str) -> "Document":
        """The object in this namespace, unless it names a namespace of its own."""
        metadata = self.body.get("metadata") or {}
        if not isinstance(metadata, dict) or metadata.get("namespace"):
            return self
        return self._replace(body=self.body | {"metadata": metadata | {"namespace": namespace}})

    def read(self, into: type[T], *path: str) -> T:
        """Decode the object, or its field at `path`. An absent field reads as an empty one."""
        value = self._at(path)
        return self.explaining(lambda: lenient.convert(value, into, ".".join(path)))

    def read_strictly(self, into: type[T], *path: str) -> T:
        """Like `read`, but a field that is misspelt or at the wrong depth is an error too."""
        if mistake := next(misplaced_fields(self._at(path), into, ".".join(path)), None):
            raise self.error(mistake)
        return self.read(into, *path)

    def explaining(self, read: Callable[..., T], *arguments: Any) -> T:
        """Call `read`. If it raises InvalidInput, add the file and the object to the message."""
        try:
            return read(*arguments)
        except InvalidInput as error:
            raise self.error(str(error)) from None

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


def read_documents(paths: Iterable[str | Path]) -> list[Document]:
    """Every object in these files and folders, and in their Lists. `-` is standard input."""
    files = dict.fromkeys(file for path in paths for file in files_at(path))
    return [each for file in files for each in documents_in(read_text(file), source_name(file))]


def files_at(path: str | Path) -> list[Path]:
    """The file itself, or all the manifests under a folder except the hidden ones."""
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
    """The objects in a value, which may be a List. The items of a PodList do not repeat a kind."""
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
