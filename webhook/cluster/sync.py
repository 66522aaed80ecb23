"""Feeds the cluster state from the API server: once for a command, for ever for a server."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from webhook.api.capacity_policy import CapacityPolicyObject, capacity_policy_of
from webhook.api.cluster_info import ClusterInfoObject, cluster_info_of
from webhook.api.objects import Metadata, Node, Object, Pod
from webhook.api.spread_policy import SpreadPolicyObject, spread_policy_of
from webhook.cluster import storage
from webhook.cluster.node_record import node_record_of
from webhook.cluster.owners import Controller, controller_record_of, namespace_record_of
from webhook.cluster.quota import ResourceQuota, quota_of
from webhook.cluster.view import ClusterView
from webhook.kube import resources
from webhook.kube.client import Client, Forbidden
from webhook.kube.resources import Resource
from webhook.kube.watch import Watch
from webhook.runtime.supervisor import Supervisor

T = TypeVar("T", bound=Object)
R = TypeVar("R")

Names = dict[str, set[str]]  # By namespace, which is "" for a cluster-scoped kind.


class _Feed(Generic[T]):
    """A watch's sink. It locks for one object at a time, so a relist never holds up a request."""

    def __init__(
        self,
        view: ClusterView,
        put: Callable[[T], object],
        remove: Callable[[str, str], object],
        names: Callable[[], Names],
    ) -> None:
        self._lock = view.lock
        self._put, self._remove, self._names = put, remove, names
        self._unlisted: Names = {}

    def begin_list(self) -> None:
        self._unlisted = self._names()  # No other thread adds or removes objects of this kind.

    def put(self, item: T) -> None:
        if unlisted := self._unlisted.get(item.metadata.namespace):
            unlisted.discard(item.metadata.name)
        with self._lock:
            self._put(item)

    def remove(self, metadata: Metadata) -> None:
        with self._lock:
            self._remove(metadata.namespace, metadata.name)

    def end_list(self) -> None:
        unlisted, self._unlisted = self._unlisted, {}
        for namespace, names in unlisted.items():
            for name in names:
                self.remove(Metadata(name=name, namespace=namespace))


def _cluster_scoped(
    view: ClusterView,
    convert: Callable[[T], R],
    names: Iterable[str],
    store: Callable[[str, R | None], object],
) -> _Feed[T]:
    return _Feed(
        view,
        lambda item: store(item.metadata.name, convert(item)),
        lambda _, name: store(name, None),
        lambda: {"": set(names)},
    )


def _by_name(view: ClusterView, convert: Callable[[T], R], records: dict[str, R]) -> _Feed[T]:
    def store(name: str, record: R | None) -> None:
        if record is None:
            records.pop(name, None)
        else:
            records[name] = record

    return _cluster_scoped(view, convert, records, store)


def _by_namespace(
    view: ClusterView, convert: Callable[[T], R], records: dict[str, dict[str, R]]
) -> _Feed[T]:
    def put(item: T) -> None:
        records.setdefault(item.metadata.namespace, {})[item.metadata.name] = convert(item)

    def remove(namespace: str, name: str) -> None:
        records.get(namespace, {}).pop(name, None)
        if not records.get(namespace, True):
            del records[namespace]

    return _Feed(view, put, remove, lambda: _names(records))


def _names(records: dict[str, dict[str, Any]]) -> Names:
    return {namespace: set(names) for namespace, names in records.items()}


def watches(client: Client, view: ClusterView) -> dict[Resource, Watch[Any]]:
    """A watch for everything that the state holds."""
    c, nodes, capacity = view, view.nodes, view.capacity_policies

    def node_names() -> Names:
        with c.lock:  # Pods allot rows too.
            return {"": {node.name for _, node in nodes}}

    feeds: dict[Resource, tuple[type[Object], _Feed[Any]]] = {
        resources.NODES: (
            Node,
            _Feed(
                c, lambda n: nodes.put(node_record_of(n)), lambda _, n: nodes.remove(n), node_names
            ),
        ),
        resources.PODS: (
            Pod,
            _Feed(c, c.put_pod, c.remove_pod, lambda: _names(c.pods.by_namespace)),
        ),
        resources.NAMESPACES: (
            Object,
            _cluster_scoped(c, namespace_record_of, c.namespaces, c.set_namespace),
        ),
        resources.REPLICA_SETS: (
            Controller,
            _by_namespace(c, controller_record_of, c.replica_sets),
        ),
        resources.STATEFUL_SETS: (
            Controller,
            _by_namespace(c, controller_record_of, c.stateful_sets),
        ),
        resources.QUOTAS: (ResourceQuota, _by_namespace(c, quota_of, c.quotas)),
        resources.CLAIMS: (storage.Claim, _by_namespace(c, storage.claim_record_of, c.claims)),
        resources.VOLUMES: (storage.PersistentVolume, _by_name(c, storage.reaches_of, c.volumes)),
        resources.STORAGE_CLASSES: (
            storage.StorageClass,
            _by_name(c, storage.class_record_of, c.storage_classes),
        ),
        resources.SPREAD_POLICIES: (
            SpreadPolicyObject,
            _cluster_scoped(c, spread_policy_of, c.spread_policies.by_name, c.set_spread_policy),
        ),
        resources.CAPACITY_POLICIES: (
            CapacityPolicyObject,
            _cluster_scoped(c, capacity_policy_of, capacity.by_name, capacity.set),
        ),
        resources.CLUSTER_INFOS: (ClusterInfoObject, _by_name(c, cluster_info_of, c.cluster_infos)),
    }
    return {
        resource: Watch(client, resource, into, feed, optional=_is_custom(resource))
        for resource, (into, feed) in feeds.items()
    }


def _is_custom(resource: Resource) -> bool:
    return resource.api_version.startswith("kubeballast.io/")


class ClusterSync:
    """Keeps a Cluster equal to the API server's, and tells it when it is not."""

    def __init__(self, client: Client, view: ClusterView) -> None:
        self.watches = watches(client, view)
        view.is_fresh = self._is_fresh

    def start(self, supervisor: Supervisor) -> None:
        for resource, watch in self.watches.items():
            supervisor.spawn(f"watch-{resource.plural}", watch.run)

    @property
    def ready(self) -> bool:
        """Whether everything has been listed at least once."""
        return all(watch.listed for watch in self.watches.values())

    @property
    def problem(self) -> str | None:
        """Why the state is not fresh, in one line."""
        for resource, watch in self.watches.items():
            if not watch.fresh:
                return watch.problem or f"waiting for {resource.plural}"
        return None

    def _is_fresh(self) -> bool:
        now = time.monotonic()
        for watch in self.watches.values():  # noqa: SIM110 (twice as fast, on every request)
            if watch.fresh_until <= now:
                return False
        return True


def snapshot(client: Client) -> ClusterView:
    """The cluster as it is now. Only the rights to list nodes and pods are essential."""
    view = ClusterView()
    for resource, watch in watches(client, view).items():
        try:
            watch.load()
        except Forbidden:
            if resource in (resources.NODES, resources.PODS):
                raise
            view.unseen.append(resource.plural)
    return view
