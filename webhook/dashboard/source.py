"""Watches every kind that the user has the right to list, and knows which kinds are missing."""

import time
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from math import inf
from threading import Event
from typing import Any

from webhook.api.reserve_policy import ReservePolicyObject
from webhook.apiserver import Surroundings
from webhook.apiserver.replacements import inadmissible
from webhook.cluster.inadmissible import Inadmissible
from webhook.cluster.kinds import Kind
from webhook.cluster.live import LiveView
from webhook.cluster.sync import read_version, watches
from webhook.cluster.view import ClusterView
from webhook.culling.roster import Roster
from webhook.culling.summary import Summary
from webhook.culling.targets.tables import ObjectTable
from webhook.kube.client import ApiError, Client, Forbidden, NotFound
from webhook.kube.resources import (
    NODES,
    PODS,
    RESERVE_POLICIES,
    SPREAD_POLICIES,
    Resource,
)
from webhook.kube.saved import SavedCluster
from webhook.kube.watch import STALE_AFTER, Watch
from webhook.reports.findings.idle_notebooks import summaries_of
from webhook.runtime.supervisor import Supervisor

# A kind that the user may list but not watch is listed this often, before it can turn stale.
_POLL_SECONDS = STALE_AFTER / 2
# A kind that was refused is tried again this often, since the right may be granted later.
_ASK_AGAIN_SECONDS = 60.0
_ESSENTIAL = (NODES, PODS)


class _ReadRight(Enum):
    NONE = auto()
    LIST = auto()
    WATCH = auto()


class ClusterSource:
    """A live cluster. The dashboard sends its API server nothing but GET requests."""

    is_saved = False

    def __init__(self, client: Client) -> None:
        self.live = LiveView(ClusterView(client.clock))
        self._client = client
        self._roster = Roster(client)
        self._refused: set[Resource] = set()
        self._current_at = time.monotonic()
        self._reserves = ObjectTable[ReservePolicyObject, ReservePolicyObject](lambda each: each)
        self._reserve_watch = Watch(
            client, RESERVE_POLICIES, ReservePolicyObject, self._reserves, optional=True
        )
        self._watches: list[Watch[Any]] = [
            *watches(client, self.live, frozenset(Kind) - {Kind.CLUSTER_INFOS}).values(),
            *self._roster.watches.values(),
            self._reserve_watch,
        ]

    def start(self, supervisor: Supervisor) -> None:
        """Raises ApiError if nodes or pods cannot be listed, as there is then nothing to show."""
        for resource in _ESSENTIAL:
            self._try_list(resource)
        read_version(self._client, self.live)
        for watch in self._watches:
            supervisor.spawn(f"watch-{watch.resource.plural}", partial(self._follow, watch))
        supervisor.every("freshness", 1.0, self._note_freshness)

    @property
    def loading(self) -> list[str]:
        """The resources that have yet to be listed for the first time."""
        return sorted({watch.resource.plural for watch in self._followed() if not watch.listed})

    @property
    def pods_read(self) -> int:
        with self.live as view:
            return len(view.pods)

    @property
    def unseen(self) -> list[str]:
        """The resources that the user has no right to list."""
        return sorted(resource.plural for resource in self._refused.copy())

    @property
    def failing(self) -> dict[str, str]:
        """The error for each resource that has never been listed, apart from nodes and pods."""
        return {
            watch.resource.plural: problem
            for watch in self._watches
            if (problem := watch.problem) and not watch.listed and watch.resource not in _ESSENTIAL
        }

    @property
    def problem(self) -> str | None:
        """Why the page is not current, in one line."""
        for watch in self._followed():
            if watch.problem or (watch.listed and not watch.fresh):
                return watch.problem or f"no word of {watch.resource.plural} from the API server"
        return None

    @property
    def stale_seconds(self) -> int:
        """The time since the last moment at which every watch was known to be current."""
        return int(time.monotonic() - self._current_at)

    @property
    def lacks_crds(self) -> bool:
        """Whether the cluster is known to lack Ballast's CRDs."""
        return any(watch.absent for watch in self._watches if watch.resource == SPREAD_POLICIES)

    def view(self) -> ClusterView:
        """A fork of the live view, in which the kinds that could not be listed are noted."""
        view, missing = self.live.fork(), {*self.unseen, *self.failing}
        for kind in filter(missing.__contains__, Kind):
            view.lack(kind)
        return view

    def inadmissible(self, view: ClusterView) -> Inadmissible:
        """The pods that could not be created again. No watch keeps what this has to list."""
        return inadmissible(view, Surroundings((), self._client))

    def notebooks(self, view: ClusterView) -> list[Summary] | None:
        """None if the cluster has no notebook platform that the user may list."""
        return summaries_of(self._roster, view) if self._roster.has_platform else None

    def reserve_policies(self, view: ClusterView) -> list[ReservePolicyObject]:
        """A policy that cannot be read is left out, and is added to `view.skipped`."""
        view.skipped.include(self._reserve_watch.unreadable)
        return list(self._reserves.rows.copy().values())

    def _followed(self) -> list[Watch[Any]]:
        missing = {*self.unseen, *self.failing}
        return [each for each in self._watches if each.resource.plural not in missing]

    def _note_freshness(self) -> None:
        heard = min(watch.fresh_until for watch in self._followed()) - STALE_AFTER
        # A watch that fails resets its time to zero, so the latest time is remembered here.
        self._current_at = max(self._current_at, heard)

    def _follow(self, watch: Watch[Any], stop: Event) -> None:
        while not stop.is_set():
            try:
                right = self._right_to(watch.resource)
                if right is _ReadRight.NONE:
                    self._refused.add(watch.resource)
                    watch.problem = None
                    stop.wait(_ASK_AGAIN_SECONDS)
                    continue
                self._refused.discard(watch.resource)
                if right is _ReadRight.WATCH:
                    watch.run(stop)
                else:
                    watch.load()
                    stop.wait(_POLL_SECONDS)
            except ApiError as error:
                watch.problem = str(error)
                stop.wait(1.0)

    def _right_to(self, resource: Resource) -> _ReadRight:
        """Find the right by trying a list and a watch. An access review would need a POST."""
        if not _is_allowed(partial(self._try_list, resource)):
            if resource in _ESSENTIAL:
                raise Forbidden(f"the right to list {resource.plural} has gone; log in again")
            return _ReadRight.NONE
        nothing = {"watch": "true", "fieldSelector": "metadata.name=-", "timeoutSeconds": "1"}
        stream = self._client.lines(resource.path(), nothing, timeout=10)
        return _ReadRight.WATCH if _is_allowed(partial(next, stream)) else _ReadRight.LIST

    def _try_list(self, resource: Resource) -> None:
        self._client.request("GET", resource.path(), query={"limit": 1})


class SavedSource(ClusterSource):
    """A snapshot, which is read once and never grows stale."""

    is_saved = True
    _client: SavedCluster

    def start(self, supervisor: Supervisor) -> None:
        read_version(self._client, self.live)
        for watch in self._watches:
            if not _is_allowed(watch.load):
                self._refused.add(watch.resource)
            watch.fresh_until = inf

    @property
    def stale_seconds(self) -> int:
        return 0

    def view(self) -> ClusterView:
        view = super().view()
        view.skipped.include(self._client.gaps({watch.resource for watch in self._watches}))
        return view


def _is_allowed(request: Callable[[], object]) -> bool:
    try:
        request()
    except Forbidden:
        return False
    except NotFound:
        pass  # The CRD is not installed. Its watch waits for it.
    return True
