"""Kubernetes objects, reduced to rows and kept current by watches."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from webhook.api.objects import Metadata, Object
from webhook.culling.notebook import culling_annotations
from webhook.kube.client import Client, Unreachable
from webhook.kube.resources import NAMESPACES, Resource
from webhook.kube.watch import Watch
from webhook.runtime.supervisor import Supervisor

T = TypeVar("T", bound=Object)
V = TypeVar("V")

# A namespace and a name.
ObjectKey = tuple[str, str]


def key_of(metadata: Metadata) -> ObjectKey:
    return metadata.namespace, metadata.name


class ObjectTable(Generic[T, V]):
    """A table that a watch fills.

    Rows are immutable and replaced whole, so readers need no lock.
    """

    def __init__(self, row: Callable[[T], V]) -> None:
        self.rows: dict[ObjectKey, V] = {}
        self._row = row
        self._unlisted: set[ObjectKey] = set()

    def begin_list(self) -> None:
        self._unlisted = set(self.rows)

    def put(self, item: T) -> None:
        self.rows[key_of(item.metadata)] = self._row(item)
        self._unlisted.discard(key_of(item.metadata))

    def remove(self, metadata: Metadata) -> None:
        self._drop(key_of(metadata))

    def end_list(self) -> None:
        for key in self._unlisted:
            self._drop(key)

    def _drop(self, key: ObjectKey) -> None:
        self.rows.pop(key, None)


class GroupedTable(ObjectTable[T, V]):
    """A table that can also list the rows whose labels name one notebook."""

    def __init__(self, row: Callable[[T], V], group: Callable[[Metadata], ObjectKey]) -> None:
        super().__init__(row)
        self._group = group
        self._group_of: dict[ObjectKey, ObjectKey] = {}
        self._members: dict[ObjectKey, frozenset[ObjectKey]] = {}

    def members(self, group: ObjectKey) -> list[V]:
        rows = map(self.rows.get, sorted(self._members.get(group, ())))
        return [row for row in rows if row is not None]

    def put(self, item: T) -> None:
        key, group = key_of(item.metadata), self._group(item.metadata)
        if self._group_of.get(key, group) != group:
            self._drop(key)
        super().put(item)
        self._group_of[key] = group
        self._members[group] = self._members.get(group, frozenset()) | {key}

    def _drop(self, key: ObjectKey) -> None:
        super()._drop(key)
        if (group := self._group_of.pop(key, None)) is None:
            return
        if others := self._members[group] - {key}:
            self._members[group] = others
        else:
            del self._members[group]


class WatchGroup:
    """The watches of one target, including one on namespaces. They start when first needed."""

    def __init__(self, client: Client, supervisor: Supervisor) -> None:
        self.started = False
        self._client, self._supervisor = client, supervisor
        self._watches: list[Watch[Any]] = []
        self._namespaces = ObjectTable[Object, dict[str, str]](_namespace_row)
        self.add(NAMESPACES, Object, self._namespaces)

    def add(
        self,
        resource: Resource,
        into: type[T],
        table: ObjectTable[T, Any],
        *,
        labels: str = "",
        optional: bool = False,
    ) -> Watch[T]:
        watch = Watch(self._client, resource, into, table, labels=labels, optional=optional)
        self._watches.append(watch)
        return watch

    async def follow(self) -> None:
        """Start the watches if needed.

        The first lists are made here, so that their errors are raised.
        """
        if not self.started:
            for watch in self._watches:
                await asyncio.to_thread(watch.load)
            for watch in self._watches:
                self._supervisor.spawn(f"watch-{watch.resource.plural}", watch.run)
            self.started = True
        self.require_fresh()

    def require_fresh(self) -> None:
        for watch in self._watches:
            if not watch.fresh:
                raise Unreachable(
                    f"the watch of {watch.resource.plural} is stale, "
                    "so a limit or a pod may have changed unseen"
                )

    def namespace_annotations(self, name: str) -> dict[str, str]:
        return self._namespaces.rows.get(("", name), {})


def _namespace_row(namespace: Object) -> dict[str, str]:
    # A Kubeflow profile names its owner in this annotation.
    owner = (namespace.metadata.annotations or {}).get("owner")
    return culling_annotations(namespace.metadata) | ({"owner": owner} if owner else {})
