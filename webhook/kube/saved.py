"""A cluster's lists as they were saved, read through the same calls as the API server's.

Whatever takes a `Client` therefore answers from a file too, with the same code.
"""

import builtins
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.api.objects import Fields, Object
from webhook.api.selectors import parse_selector
from webhook.api.timestamps import parse_timestamp
from webhook.kube.client import Client, Page
from webhook.kube.decoding import decoder_of
from webhook.kube.errors import Forbidden, NotFound
from webhook.kube.isolation import Cause, Failure
from webhook.kube.resources import Resource

Items = list[msgspec.Raw]
_decode_object, _decode_json = decoder_of(Object), decoder_of(dict[str, Any])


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
    unreadable: tuple[Failure, ...] = ()  # Objects that did not decode, and so were not saved.


class SavedList(NamedTuple):
    api_version: str
    pages: Callable[[], Iterable[Items]] = tuple
    refused: str = ""  # What the API server said, if it refused the list.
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
        self.source, self.origin, self.lists = source, origin, lists
        self.host, self.namespace = origin.cluster or source, origin.default_namespace
        self._split: dict[tuple[str, str], dict[str, Items]] = {}
        self._taken = parse_timestamp(origin.taken) or 0.0

    def clock(self) -> float:
        return self._taken

    def close(self) -> None:
        """There is no connection to close."""

    def server_version(self) -> str:
        return self.origin.kubernetes_version

    def holds(self, resource: Resource) -> bool:
        return bool(self._lists_of(resource))

    def serves(self, resource: Resource) -> bool:
        return all(each.is_served for each in self._lists_of(resource))

    def gaps(self, resources: Iterable[Resource]) -> builtins.list[Failure]:
        """What an answer from these kinds must say that it lacks."""
        kinds = {each.kind for each in resources}
        found = [each for each in self.origin.unreadable if each.kind in kinds]
        if not self.origin.has_every_namespace:
            names = some_of(self.origin.namespaces) or "namespaces with no pod"
            only = f"the dump has only {names}; add --all-namespaces"
            found.append(Failure("Pods", "", "of other namespaces", Cause.REFUSED, only))
        return found

    def pages(
        self, resource: Resource, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> Iterator[Page]:
        scope = ListScope((resource.namespaced and namespace) or "", labels, fields)
        name = ListName.of(resource.api_version, resource.kind, scope)
        found = self.lists.get(name) or self.lists.get(name._replace(scope=ListScope()))
        if found is None:
            raise NotSaved(f"{self.source} holds no list of {resource.plural}")
        if found.refused:
            raise Forbidden(found.refused)
        if not found.is_served:
            raise NotFound(f"the cluster did not serve {resource.plural}")
        yield Page()  # As from the API server, even an empty list has a page.
        if name not in self.lists and scope == ListScope(scope.namespace):
            yield Page(items=[*self._by_namespace(name, found).get(scope.namespace, ())])
            return
        is_wanted = None if name in self.lists else _test_of(scope)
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

    def _by_namespace(self, name: ListName, found: SavedList) -> dict[str, Items]:
        """A list split by namespace. It is cached, since a command goes on to other namespaces."""
        if (key := name[:2]) not in self._split:
            split = defaultdict[str, Items](builtins.list)
            for item in (item for page in found.pages() for item in page):
                split[_decode_object(item).metadata.namespace].append(item)
            self._split[key] = split
        return self._split[key]

    def _lists_of(self, resource: Resource) -> builtins.list[SavedList]:
        wanted = ListName.of(resource.api_version, resource.kind)[:2]
        return [each for name, each in self.lists.items() if name[:2] == wanted]

    def _open(self, *request: Any) -> NoReturn:
        raise InvalidInput(f"this needs a live cluster, and {self.source} is a snapshot")


def _test_of(scope: ListScope) -> Callable[[msgspec.Raw], bool]:
    labels = parse_selector(scope.labels)
    fields = [each.split("=", 1) for each in scope.fields.split(",") if each]

    def is_wanted(item: msgspec.Raw) -> bool:
        metadata = _decode_object(item).metadata
        return (
            scope.namespace in ("", metadata.namespace)
            and all(_field(_decode_json(item), path) == value for path, value in fields)
            and labels.matches(metadata.labels or {})
        )

    return is_wanted


def _field(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
