"""Fills a view from the API server: once for a command, for ever for a server."""

import time
from collections.abc import Container, Iterable
from typing import Any, Generic, TypeVar

from webhook.api.objects import Metadata, Object
from webhook.api.versions import minor_version_of
from webhook.cluster.feeds import Feed, Names, feeds_of
from webhook.cluster.kinds import (
    ESSENTIAL,
    FOR_AUTOSCALERS,
    FOR_EVICTION,
    OPTIONAL,
    WATCHED,
    Kind,
    Kinds,
)
from webhook.cluster.live import LiveView
from webhook.cluster.namespaces import namespace_record_of
from webhook.cluster.view import ClusterView
from webhook.kube.client import ApiError, Client, Forbidden, NotFound
from webhook.kube.isolation import Skipped
from webhook.kube.resources import BALLAST_GROUP, DRA, NAMESPACES, SPREAD_POLICIES, Resource
from webhook.kube.saved import NotSaved, SavedCluster
from webhook.kube.watch import Watch
from webhook.runtime.supervisor import Supervisor

T = TypeVar("T", bound=Object)

# Expiry must run often enough that a reservation turns overdue while an admission still waits for
# it.
EXPIRY_PERIOD = 0.1
_TALLY_LIFETIME = 300.0
_VERSION_PERIOD = 60.0  # The control plane can be upgraded while Ballast runs.
_FOR_STORAGE = (
    *(Kind.CLAIMS, Kind.VOLUMES, Kind.STORAGE_CLASSES, Kind.CSI_NODES, Kind.VOLUME_ATTACHMENTS),
)
_OWNERS = {Kind.JOBS: "Job", Kind.STATEFUL_SETS: "StatefulSet"}
_OWNERS |= dict.fromkeys((Kind.REPLICA_SETS, Kind.DEPLOYMENTS), "ReplicaSet")
_NO_KINDS: Kinds = frozenset()
_FOR_PLACEMENT = tuple(kind for kind in WATCHED if kind not in FOR_EVICTION)


class _ViewSink(Generic[T]):
    """Writes a watch's objects to the view.

    It takes the lock for one object at a time, so that a relist never holds up a request.
    """

    def __init__(self, live: LiveView, feed: Feed[T]) -> None:
        self._live, self._feed = live, feed
        self._unlisted: Names = {}

    def begin_list(self) -> None:
        with self._live:
            self._unlisted = self._feed.names()

    def put(self, item: T) -> None:
        if unlisted := self._unlisted.get(item.metadata.namespace):
            unlisted.discard(item.metadata.name)
        if self._feed.read_ahead:
            self._feed.read_ahead(item)
        with self._live:
            self._feed.put(item)

    def remove(self, metadata: Metadata) -> None:
        with self._live:
            self._feed.remove(metadata.namespace, metadata.name)

    def end_list(self) -> None:
        unlisted, self._unlisted = self._unlisted, {}
        for namespace, names in unlisted.items():
            for name in names:
                self.remove(Metadata(name=name, namespace=namespace))


def watches(
    client: Client, live: LiveView, kinds: Container[Kind] = WATCHED
) -> dict[Kind, Watch[Any]]:
    """A watch for each of these kinds."""
    with live as view:
        feeds = feeds_of(view)
    every = {
        kind: Watch(
            client,
            feed.resource,
            feed.decoded_as,
            _ViewSink(live, feed),
            optional=kind in FOR_AUTOSCALERS
            or feed.resource.api_version.startswith((BALLAST_GROUP, DRA)),
            namespace=feed.namespace,
            fields=feed.fields,
        )
        for kind, feed in feeds.items()
        if kind in kinds
    }
    live.unreadable = lambda: [each for watch in every.values() for each in watch.unreadable]
    return every


def read_version(client: Client, live: LiveView) -> None:
    """Tell the view the API server's version, on which some of the scheduler's rules depend."""
    minor = minor_version_of(client.server_version())
    with live as view:
        view.minor_version = minor


class ClusterSync:
    """Keeps a view equal to the API server's state, and tells the view which kinds are stale."""

    def __init__(self, client: Client) -> None:
        self._client, self.live = client, LiveView()
        self.watches = watches(client, self.live)
        self.live.stale = self._stale

    def start(self, supervisor: Supervisor) -> None:
        for kind, watch in self.watches.items():
            supervisor.spawn(f"watch-{kind}", watch.run)
        supervisor.every("expiry", EXPIRY_PERIOD, self._expire)
        supervisor.every("version", _VERSION_PERIOD, lambda: read_version(self._client, self.live))
        supervisor.every("old history", 5.0, self._forget_old_history)
        supervisor.every("tallies", _TALLY_LIFETIME, self._drop_idle_tallies)

    @property
    def ready(self) -> bool:
        """Whether every kind has been listed or refused. Nodes and pods must have been listed."""
        return all(
            watch.listed
            or (watch.forbidden and kind not in ESSENTIAL)
            or (watch.problem and kind in FOR_AUTOSCALERS)
            for kind, watch in self.watches.items()
        )

    @property
    def problem(self) -> str | None:
        """Why the view is not current, in one line."""
        for kind, watch in self.watches.items():
            if not (watch.fresh or kind in OPTIONAL):
                return watch.problem or f"waiting for {kind}"
        return None

    def _stale(self) -> Kinds:
        now = time.monotonic()
        stale = [kind for kind, watch in self.watches.items() if watch.fresh_until <= now]
        return frozenset(stale) if stale else _NO_KINDS

    def _expire(self) -> None:
        with self.live as view:
            view.expire()

    def _forget_old_history(self) -> None:
        with self.live as view:
            view.forget_old_history()

    def _drop_idle_tallies(self) -> None:
        with self.live as view:
            view.pods.tallies.drop_idle()


def resources_of_view() -> dict[Kind, Resource]:
    return {kind: feed.resource for kind, feed in feeds_of(ClusterView()).items()}


def snapshot(
    client: Client, kinds: Iterable[Kind] = _FOR_PLACEMENT, *, or_only: str | None = None
) -> ClusterView:
    """The cluster as it is now. Only the rights to list nodes and pods are essential.

    With `or_only`, the right to list that namespace's pods is enough. A kind that may not be listed
    in all namespaces is then read in that one. If other namespaces' pods were refused, the view's
    `unseen` includes pods.
    """
    view = ClusterView(client.clock)
    view.minor_version = minor_version_of(client.server_version())
    every = watches(client, live := LiveView(view), frozenset(Kind))
    # Few readers may list the bindings, and only a status in an unusual namespace needs them.
    for kind in sorted(kinds, key=lambda kind: kind is Kind.AUTOSCALER_BINDINGS):
        if kind is Kind.AUTOSCALER_BINDINGS and not view.autoscalers.untrusted:
            continue
        try:
            if not _load(every[kind], or_only) and kind is Kind.PODS:
                view.lack(kind)
        except NotSaved:
            if kind in ESSENTIAL:
                raise
            if _could_matter(client, kind, view):
                view.lack(kind)
        except ApiError as error:
            if kind in FOR_AUTOSCALERS or (kind is Kind.TEAM_POLICIES and type(error) is Forbidden):
                # The API server refuses a list before it looks for the CRD.
                if client.serves(every[kind].resource):
                    view.lack(kind)
            elif not isinstance(error, Forbidden):
                raise
            elif or_only and kind is Kind.NAMESPACES and _read_namespace(client, view, or_only):
                continue
            elif kind not in ESSENTIAL or (or_only and kind is Kind.NODES):
                view.lack(kind)
            else:
                raise
    read = (watch.resource for watch in every.values() if watch.listed)
    gaps = client.gaps(read) if isinstance(client, SavedCluster) else []
    view.skipped = Skipped(live.unreadable() + gaps)
    return view


def _load(watch: Watch[Any], or_only: str | None) -> bool:
    """List one kind. Returns whether the list covers every namespace."""
    try:
        watch.load()
    except Forbidden as error:
        is_divisible = watch.resource.namespaced and watch.scope == (None, "", "")
        if not (or_only and is_divisible) or isinstance(error, NotSaved):
            raise
        watch.scope = or_only, "", ""
        watch.load()
        return False
    return True


def _read_namespace(client: Client, view: ClusterView, name: str) -> bool:
    """Get one namespace. The built-in roles let a team get its own, though not list any."""
    try:
        view.set_namespace(name, namespace_record_of(client.get(NAMESPACES, name, into=Object)))
    except (Forbidden, NotFound):
        return False
    return True


def need_storage(client: Client, view: ClusterView) -> None:
    """Mark the storage kinds that a saved cluster lacks as unseen.

    Call this before a question about a new pod with volumes. A dump whose own pods have no volumes
    loads without those kinds.
    """
    if isinstance(client, SavedCluster):
        for kind, resource in resources_of_view().items():
            if kind in _FOR_STORAGE and kind not in view.unseen and not client.holds(resource):
                view.lack(kind)


def _could_matter(client: Client, kind: Kind, view: ClusterView) -> bool:
    """Whether an answer could depend on a kind that a dump lacks.

    `kubectl get` prints nothing for a kind with no objects, so a dump may lack it for that reason.
    """
    if kind in _FOR_STORAGE:
        return any(pod.has_volumes for pod in view.pods)
    if kind is Kind.TEAM_POLICIES:
        return client.serves(SPREAD_POLICIES)
    owners = (pod.identity.owner for pod in view.pods)
    return kind not in _OWNERS or any(each and each.kind == _OWNERS[kind] for each in owners)
