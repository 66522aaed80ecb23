"""Opens a snapshot, the output of `kubectl get`, or the folder of `kubectl cluster-info dump`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec

from webhook.api import files
from webhook.api.documents import parse_documents
from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, Metadata, Object
from webhook.api.timestamps import format_timestamp, parse_timestamp
from webhook.cluster.sync import resources_of_view
from webhook.inputs.manifests import files_at
from webhook.kube.client import PAGE_SIZE, Page
from webhook.kube.decoding import decoder_of
from webhook.kube.resources import NODES, PODS
from webhook.kube.saved import Items, ListName, ListScope, Origin, SavedCluster, SavedList
from webhook.snapshots import layout
from webhook.snapshots.spool import Spool, spooled, truncated_error

# A function that shows, under a title, how far a loop over some things has come.
ShowProgress = Callable[[Iterable[Any], str], Iterable[Any]]

_TIMESTAMP = re.compile(rb'"(?:creationTimestamp|last(?:Heartbeat|Transition)Time)": ?"([^"]{20})"')
_FORMAT = re.compile(rb'\{"kind":"Snapshot","format":(\d{1,9})\b')
# Every cluster has this namespace, and kubectl dumps it only with --all-namespaces.
_IN_A_WHOLE_DUMP = "kube-public"
_SEVERAL_DOCUMENTS = re.compile(rb"^}\r?\n{|^==== START logs for ", re.MULTILINE)
_WANTED = "a snapshot, the output of `kubectl get -o json` or `-o yaml`, or a dump's folder"


class _Value(Fields):
    """A snapshot, a list or an object."""

    api_version: str = ""
    kind: str = ""
    metadata: Metadata | None = None
    items: Items | msgspec.UnsetType | None = msgspec.UNSET


class _FormatNumber(Fields):
    format: int


class _StoredList(Fields):
    api_version: str
    kind: str
    items: Items
    scope: ListScope = ListScope()
    refused: str = ""
    served: bool = True


class _Snapshot(Fields):
    origin: Origin
    items: list[_StoredList]


class _NodeStatus(Fields):
    images: Items | None = None


class _Node(Fields):
    status: _NodeStatus = _NodeStatus()


_decode_node = decoder_of(_Node)
_decode_value, _decode_items = decoder_of(_Value), decoder_of(Items)
_decode_objects, _decode_page = decoder_of(list[Object]), decoder_of(Page)


def open_snapshot(path: Path, track: ShowProgress = lambda things, _: things) -> SavedCluster:
    source, dump, max_bytes = files.source_name(path), _Dump(), layout.MAX_BYTES
    paths = files_at(path)
    for file in paths:
        spool, size = spooled(file, max_bytes)
        max_bytes -= size
        try:
            if saved := _read_file(spool, files.source_name(file), dump, track):
                if len(paths) > 1:
                    raise InvalidInput(f"{source} holds the snapshot {saved.source}; name that")
                break
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidInput(f"{files.source_name(file)} is damaged: {error}") from None
    else:
        namespaces = {each.parent.name for each in paths if each.stem == PODS.plural}
        is_dump = path not in paths and namespaces and path.name not in namespaces
        is_whole = _IN_A_WHOLE_DUMP in namespaces if is_dump else not dump.is_of_one_namespace
        saved = dump.as_cluster(source, is_whole)

    if lacking := [each.plural for each in (NODES, PODS) if not saved.holds(each)]:
        raise InvalidInput(
            f"{source} holds no {' and no '.join(lacking)}; save the cluster with "
            "`ballast snapshot`, or name them in `kubectl get`"
        )
    return saved


def _read_file(
    spool: Spool, source: str, dump: "_Dump", track: ShowProgress
) -> SavedCluster | None:
    """Return the file's cluster if the file is a snapshot. Otherwise add it to the dump."""
    runs: list[tuple[int, int]] = []
    if stored := _FORMAT.match(spool.read(0, 100)):
        _require_known(int(stored[1]), source)
        text = _without_objects(spool, runs)
    else:
        text = spool.read()
    for each in _documents(text, source):
        if _decode_value(each).kind == layout.KIND:
            _require_known(decoder_of(_FormatNumber)(each).format, source)
            return _as_cluster(decoder_of(_Snapshot)(each), source, spool, runs, track)
        dump.add(each, source)
    return None


def _require_known(format_: int, source: str) -> None:
    if format_ > layout.FORMAT:
        raise InvalidInput(
            f"{source} is a snapshot of the newer format {format_}, and this release reads "
            f"up to format {layout.FORMAT}; upgrade Ballast"
        )
    if format_ < 1:
        raise InvalidInput(f"{source} is damaged: there is no format {format_}")


def _without_objects(spool: Spool, runs: list[tuple[int, int]]) -> bytes:
    """The file's text, with a number in place of each run of objects.

    The number is an index into `runs`, to which this adds each run's position and length. The
    objects are then read from the spool a page at a time, and are never all in memory.
    """
    kept: list[bytes] = []
    position = length = 0
    spool.file.seek(0)
    for line in spool.file:
        if line.startswith(layout.OBJECT_OPENING) and line.endswith((b"},\n", b"},\r\n")):
            if length % PAGE_SIZE == 0:
                kept.append(b"%d,\n" % len(runs))
                runs.append((position, 0))
            runs[-1], length = (runs[-1][0], runs[-1][1] + len(line)), length + 1
        else:
            kept.append(line)
            length = 0
        position += len(line)
    return b"".join(kept)


def _documents(text: bytes, source: str) -> Items:
    """The file's documents, each as JSON.

    A JSON file is not parsed into Python objects, so it may be far larger than a YAML file.
    """
    is_truncated = False
    try:
        whole = decoder_of(msgspec.Raw)(text)
        return _decode_items(whole) if text.lstrip().startswith(b"[") else [whole]
    except msgspec.DecodeError as error:
        is_truncated = "truncated" in str(error) and text.lstrip().startswith(b"{")
        if _SEVERAL_DOCUMENTS.search(text):
            raise InvalidInput(
                f"{source} holds several documents or logs; save each list in a file of one "
                "folder, as `kubectl cluster-info dump --output-directory` does"
            ) from None
    if is_truncated:
        raise truncated_error(source)
    if len(text) > files.MAX_BYTES:
        raise InvalidInput(
            f"{source} is not one JSON document in UTF-8, and the limit for any other text is "
            f"{files.MAX_BYTES >> 20} MiB; use `ballast snapshot` or `kubectl get -o json`"
        )
    values = parse_documents(files.decode_text(text, source), source)
    if not values or not all(isinstance(each, dict) for each in values):
        raise InvalidInput(f"{source} holds no Kubernetes objects; name {_WANTED}")
    try:
        return [msgspec.Raw(msgspec.json.encode(each)) for each in values]
    except TypeError as error:
        raise InvalidInput(f"{source} holds what no Kubernetes object can: {error}") from None


def _as_cluster(
    snapshot: _Snapshot, source: str, spool: Spool, runs: list[tuple[int, int]], track: ShowProgress
) -> SavedCluster:
    def text_of(item: msgspec.Raw) -> bytes:
        if not (text := bytes(item)).isdigit():
            return b"[%b]" % text
        if int(text) >= len(runs):
            raise msgspec.DecodeError("a list holds a number")
        return b"[%b]" % spool.read(*runs[int(text)]).rstrip(b",\r\n")

    def pages(items: Items, title: str) -> Iterator[Items]:
        return (_decode_items(text_of(item)) for item in track(items, title))

    if parse_timestamp(snapshot.origin.taken) is None:
        raise msgspec.DecodeError("origin.taken is not a time")
    lists = {}
    for each in snapshot.items:
        kind = each.kind.removesuffix("List")
        for item in track(each.items, f"Checking {source}"):
            if not all(one.metadata.name for one in _decode_objects(text_of(item))):
                raise msgspec.DecodeError(f"a {kind} has no name")
        lists[ListName.of(each.api_version, kind, each.scope)] = SavedList(
            each.api_version,
            partial(pages, each.items, f"Reading each {kind}"),
            each.refused,
            each.served,
        )
    return SavedCluster(source, snapshot.origin, lists)


@lru_cache(maxsize=256)
def _misspelt(kind: str) -> str | None:
    """The known kind that this one misspells only in case or punctuation, if there is one."""
    plain = re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).lower()
    known = (each.kind for each in resources_of_view().values())
    return next((each for each in known if each.lower() == plain and each != kind), None)


class _Dump:
    """The objects that kubectl printed. A kind was read if it has an object or its own list."""

    def __init__(self) -> None:
        self._objects = defaultdict[ListName, dict[str, msgspec.Raw]](dict)
        self._versions: dict[ListName, str] = {}
        self._newest = b""

    def add(self, text: msgspec.Raw, source: str) -> None:
        self._newest = max(self._newest, *_TIMESTAMP.findall(memoryview(text)), b"")
        value = _decode_value(text)
        if not value.kind and value.items is not msgspec.UNSET:
            raise truncated_error(source)  # kubectl prints a list's kind after its items.
        if value.items is msgspec.UNSET or not value.kind.endswith("List"):
            if value.kind and "List".startswith(value.kind):
                raise truncated_error(source)
            self._put(text, "", "", source)
            return
        if kind := value.kind.removesuffix("List"):
            self._objects_of(value.api_version, kind)
        if _decode_page(text).metadata.token:
            raise InvalidInput(f"{source} holds only one page of a longer list")
        for item in value.items or ():
            self._put(item, value.api_version, kind, source)

    def _put(self, text: msgspec.Raw, api_version: str, kind: str, source: str) -> None:
        """Add one object. `kind` is the list's, as the items of a PodList do not repeat theirs."""
        value = _decode_value(text)
        kind, metadata = value.kind or kind, value.metadata
        if not (kind and metadata and metadata.name):
            raise InvalidInput(f"{source} holds an object with no kind or no name; name {_WANTED}")
        if meant := _misspelt(kind):  # Otherwise the object would be left out in silence.
            raise InvalidInput(f"{source}: write the kind {kind[:40]!r} as {meant}")
        if kind == PODS.kind and not (metadata.uid and metadata.namespace):
            raise InvalidInput(
                f"{source}: Pod {metadata.name} has no uid or no namespace, so it is not from a "
                "cluster; `ballast check` takes manifests as its arguments"
            )
        objects = self._objects_of(value.api_version or api_version, kind)
        objects[f"{metadata.namespace}/{metadata.name}"] = text

    def _objects_of(self, api_version: str, kind: str) -> dict[str, msgspec.Raw]:
        name = ListName.of(api_version, kind)
        self._versions[name] = api_version
        return self._objects[name]

    @property
    def is_of_one_namespace(self) -> bool:
        """Whether `kubectl get` was run without -A.

        A cluster with real kubelets has system pods, and so more than one namespace. Only a real
        kubelet reports images.
        """
        spaces = {key.partition("/")[0] for objects in self._objects.values() for key in objects}
        nodes = self._objects.get(ListName.of(NODES.api_version, NODES.kind), {}).values()
        return len(spaces - {""}) == 1 and any(_decode_node(each).status.images for each in nodes)

    def as_cluster(self, source: str, has_every_namespace: bool) -> SavedCluster:
        """A dump does not say when it was made, so its newest timestamp stands in for that."""
        pods = self._objects.get(ListName.of(PODS.api_version, PODS.kind), ())
        origin = Origin(
            taken=format_timestamp(parse_timestamp(self._newest.decode(errors="replace")) or 0),
            namespaces=tuple(sorted({key.partition("/")[0] for key in pods})),
            has_every_namespace=has_every_namespace,
        )
        lists = {  # The objects are sorted as the API server sorts them, as order breaks ties.
            name: SavedList(
                self._versions[name], partial(iter, [[objects[key] for key in sorted(objects)]])
            )
            for name, objects in self._objects.items()
        }
        return SavedCluster(source, origin, lists)
