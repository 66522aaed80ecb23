"""Reads each wanted list from a cluster, and keeps only the fields that Ballast decodes."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object
from webhook.api.timestamps import format_timestamp
from webhook.cluster.kinds import ESSENTIAL, Kind
from webhook.cluster.sync import snapshot
from webhook.inputs.fields import Json
from webhook.inputs.manifests import Document
from webhook.inputs.rollouts import IMAGES_DIGEST, images_digest
from webhook.kube import resources
from webhook.kube.client import Client, Forbidden, NotFound
from webhook.kube.decoding import decoder_of
from webhook.kube.errors import Unauthorized
from webhook.kube.isolation import Failure, ObjectName, failure_of
from webhook.kube.saved import Items, ListName, NotSaved, Origin, SavedCluster, SavedList
from webhook.snapshots.contents import (
    CONDITIONS_WITH_MESSAGES,
    FOREIGN_ANNOTATIONS,
    WantedList,
    wanted_lists,
)
from webhook.snapshots.reading import ShowProgress
from webhook.snapshots.spool import Spool

_OWN = f"{resources.BALLAST_GROUP}/"
_FLAGS = ("args", "env", "envFrom")
_decode_object, _decode_json = decoder_of(Object), decoder_of(Json)
_decode_items = decoder_of(Items)


def capture(
    client: Client, name: str = "", track: ShowProgress = lambda pages, _: pages
) -> SavedCluster:
    """Read the cluster. The snapshot calls it `name`, or by its address if `name` is empty."""
    origin, spool, unreadable = _origin(client, name), Spool(), list[Failure]()
    lists, own = {}, snapshot(client, [Kind.WEBHOOKS]).spread_webhooks.keys()
    for wanted in wanted_lists(client):
        resource = wanted.resource
        key = ListName.of(resource.api_version, resource.kind, wanted.scope)
        try:
            pages = _read(client, wanted, _reducer(wanted, own), spool, unreadable, track)
            lists[key] = SavedList(resource.api_version, pages)
        except NotSaved:
            continue
        except NotFound:
            lists[key] = SavedList(resource.api_version, is_served=False)
        except Forbidden as error:
            if resource.plural in ESSENTIAL or isinstance(error, Unauthorized):
                raise
            lists[key] = SavedList(resource.api_version, tuple, str(error), client.serves(resource))
    saved = SavedCluster("the snapshot", origin, lists)
    with suppress(Forbidden):
        listed = saved.list(resources.NAMESPACES, into=Object)
        origin = replace(origin, namespaces=tuple(each.metadata.name for each in listed))
    saved.origin = replace(origin, unreadable=(*origin.unreadable, *unreadable))
    return saved


def _origin(client: Client, name: str) -> Origin:
    own = version("kube-ballast")
    if isinstance(client, SavedCluster):
        return replace(client.origin, ballast_version=own)
    return Origin(
        taken=format_timestamp(client.clock()),
        cluster=name or client.host,
        kubernetes_version=client.server_version(),
        ballast_version=own,
        default_namespace=client.namespace,
    )


def _read(
    client: Client,
    wanted: WantedList,
    reduce: Callable[[msgspec.Raw], Json],
    spool: Spool,
    unreadable: list[Failure],
    track: ShowProgress,
) -> Callable[[], Iterator[Items]]:
    resource, scope = wanted.resource, wanted.scope
    pages = client.pages(resource, scope.namespace, scope.labels, scope.fields)
    places = []
    for page in track(pages, "Reading pods") if resource is resources.PODS else pages:
        kept = []
        for item in page.items or ():
            try:
                if _is_needed(resource, reduced := reduce(item)):
                    kept.append(reduced)
            except msgspec.ValidationError as error:
                metadata = _decode_object(item).metadata
                name = ObjectName(resource.kind, metadata.namespace, metadata.name)
                unreadable.append(failure_of(name, error))
        places.append(spool.append(msgspec.json.encode(kept)))
    return partial(_pages, spool, places)


def _is_needed(resource: resources.Resource, kept: Json) -> bool:
    """A ClusterRoleBinding shows who has a role, so only Cluster Autoscaler's are saved."""
    return resource is not resources.CLUSTER_ROLE_BINDINGS or bool(kept.get("subjects"))


def _pages(spool: Spool, places: list[tuple[int, int]]) -> Iterator[Items]:
    return (_decode_items(spool.read(*place)) for place in places)


def _reducer(wanted: WantedList, installations: Collection[str]) -> Callable[[msgspec.Raw], Json]:
    """A function that reduces an object to the fields that are saved.

    It decodes the object and encodes the result, so it cannot keep a field that Ballast does not
    read. Only the Deployment of one of Ballast's own `installations` keeps any flags, and only
    those that say whether Ballast enforces.
    """
    decode, parts = decoder_of(wanted.read_as), [decoder_of(each) for each in wanted.parts]

    handles: dict[str, str] = {}

    def reduce(item: msgspec.Raw) -> Json:
        kept: Json = msgspec.to_builtins(decode(item))
        for part in parts:
            with suppress(msgspec.ValidationError):
                kept = _merged(kept, msgspec.to_builtins(part(item)))
        # Events are ordered by their resourceVersion. In any other kind, it would only spoil a
        # diff.
        if wanted.resource is not resources.EVENTS:
            kept["metadata"].pop("resourceVersion", None)
        if wanted.resource is resources.VOLUMES and (csi := kept.get("spec", {}).get("csi")):
            # A volume's handle may be a URL with a secret in it. Ballast uses it only to tell which
            # volumes share a disk, so the name of the first such volume can stand in for it.
            name = kept["metadata"].get("name", "")
            csi["volumeHandle"] = handles.setdefault(csi.get("volumeHandle", ""), name)
        if wanted.resource in resources.ROLLED_OUT:
            with suppress(InvalidInput):
                kept[IMAGES_DIGEST] = images_digest(Document("", _decode_json(item)))
        _drop_free_text(kept, keeps_flags=kept["metadata"].get("name") in installations)
        return kept

    return reduce


def _merged(first: Any, second: Any) -> Any:
    """Merge what two types have decoded of the same value."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merged(first.get(key), each) for key, each in second.items()}
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return [*map(_merged, first, second)] if len(first) == len(second) else first or second
    return second if first is None else first


def _drop_free_text(value: Json, *, keeps_flags: bool) -> None:
    """Drop flags, messages and unread annotations at any depth, since templates have them too."""
    for key, inner in [*value.items()]:
        if key in _FLAGS and isinstance(inner, tuple | list) and not keeps_flags:
            del value[key]
        elif isinstance(inner, dict):
            if key == "annotations":
                value[key] = _read_annotations(inner)
                if not value[key]:
                    del value[key]
            else:
                _drop_free_text(inner, keeps_flags=keeps_flags)
        elif isinstance(inner, tuple | list):
            for each in (each for each in inner if isinstance(each, dict)):
                if key == "conditions" and each.get("type") not in CONDITIONS_WITH_MESSAGES:
                    each.pop("message", None)
                _drop_free_text(each, keeps_flags=keeps_flags)


def _read_annotations(notes: Json) -> Json:
    return {k: v for k, v in notes.items() if k in FOREIGN_ANNOTATIONS or k.startswith(_OWN)}
