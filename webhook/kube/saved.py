"""A cluster's lists as they were saved, read through the same calls as the API server's.

Whatever takes a `Client` therefore answers from a file too, with the code that it always runs.
"""

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, Object
from webhook.api.selectors import parse_selector
from webhook.api.timestamps import parse_timestamp
from webhook.kube.client import Client, Page
from webhook.kube.decoding import decoder_of
from webhook.kube.errors import Forbidden, NotFound
from webhook.kube.isolation import Failure
from webhook.kube.resources import Resource

Items = list[msgspec.Raw]
_decode_object = decoder_of(Object)


class NotSaved(Forbidden):
    """The file says nothing of this kind, so there may be any number of such objects."""


class ListScope(Fields):
    """Which objects of a kind were asked for. By default, all."""

    namespace: str = ""
    labels: str = ""
    fields: str = ""


class Origin(Fields):
    """Where and when the lists were read."""

    taken: str
    cluster: str = ""
    kubernetes_version: str = ""
    ballast_version: str = ""
    ballast_enforced: bool | None = None
    anonymised: bool = False
    default_namespace: str = "default"
    namespaces: tuple[str, ...] = ()
    has_every_namespace: bool = True


class SavedList(NamedTuple):
    pages: Callable[[], Iterable[Items]] = tuple
    refused: str = ""  # What the API server said, if it would not list them.
    is_served: bool = True


class ListName(NamedTuple):
    group: str
    kind: str
    scope: ListScope = ListScope()

    @classmethod
    def of(cls, api_version: str, kind: str, scope: ListScope = ListScope()) -> "ListName":  # noqa: B008
        return cls(api_version.rpartition("/")[0], kind, scope)


class SavedCluster(Client):
    def __init__(self, source: str, origin: Origin, lists: Mapping[ListName, SavedList]) -> None:
        self.source, self.origin, self._lists = source, origin, lists
        self.host, self.namespace = origin.cluster or source, origin.default_namespace
        self._taken = parse_timestamp(origin.taken) or 0.0
        self.gaps: builtins.list[Failure] = []  # What every answer from it must say that it lacks.

    def clock(self) -> float:
        return self._taken

    def close(self) -> None:
        """It holds no connection."""

    def holds(self, resource: Resource) -> bool:
        return ListName.of(resource.api_version, resource.kind) in self._lists

    def serves(self, resource: Resource) -> bool:
        found = self._lists.get(ListName.of(resource.api_version, resource.kind))
        return found is None or found.is_served

    def pages(
        self, resource: Resource, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> Iterator[Page]:
        scope = ListScope((resource.namespaced and namespace) or "", labels, fields)
        name = ListName.of(resource.api_version, resource.kind, scope)
        found = self._lists.get(name) or self._lists.get(name._replace(scope=ListScope()))
        if found is None:
            raise NotSaved(f"{self.source} holds no list of {resource.plural}")
        if found.refused:
            raise Forbidden(found.refused)
        if not found.is_served:
            raise NotFound(f"the cluster did not serve {resource.plural}")
        yield Page()  # As from the API server, even an empty list has a page.
        is_wanted = None if name in self._lists else _test_of(scope)
        for items in found.pages():
            yield Page(items=[*filter(is_wanted, items)] if is_wanted else [*items])

    def list(self, resource: Resource, namespace: str | None = None, **options: Any) -> Any:
        try:
            return super().list(resource, namespace, **options)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"{self.source}: a {resource.kind} is malformed: {error}") from None

    def get(
        self, resource: Resource, name: str, namespace: str | None = None, *, into: Any = dict
    ) -> Any:
        for item in self.list(resource, namespace, fields=f"metadata.name={name}"):
            named = {"apiVersion": resource.api_version, "kind": resource.kind}
            return msgspec.convert(named | item, into)
        raise NotFound(f"{self.source} holds no {resource.kind} {name}")

    def _open(self, *request: Any) -> NoReturn:
        raise InvalidInput(f"this needs a live cluster, and {self.source} is a snapshot")


def _test_of(scope: ListScope) -> Callable[[msgspec.Raw], bool]:
    """Of field selectors, Ballast uses only the one for a name."""
    labels, name = parse_selector(scope.labels), scope.fields.removeprefix("metadata.name=")

    def is_wanted(item: msgspec.Raw) -> bool:
        metadata = _decode_object(item).metadata
        return (
            scope.namespace in ("", metadata.namespace)
            and name in ("", metadata.name)
            and labels.matches(metadata.labels or {})
        )

    return is_wanted
