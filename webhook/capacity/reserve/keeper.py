"""Creates and deletes the reserve's pause pods."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from webhook.api.names import Names
from webhook.api.objects import Pod
from webhook.api.requests import Amounts
from webhook.api.reserve_policy import ReservePolicy
from webhook.api.selectors import EVERYTHING
from webhook.api.settings import Mode, Settings
from webhook.capacity import pause_pods
from webhook.capacity.reserve import manifests
from webhook.capacity.reserve.changes import Change, Changes, Creation, Holding
from webhook.capacity.reserve.making_way import MakingWay
from webhook.capacity.reserve.manifests import Room
from webhook.capacity.reserve.overlooked import Overlooked
from webhook.cluster.live import LiveView
from webhook.cluster.reserve_pods import ReservePod, reserve_pod_of
from webhook.kube.client import Client, Forbidden, Json, NotFound
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import PODS, PRIORITY_CLASSES, RESERVE_POLICIES
from webhook.scheduling.taints import is_blocking

log = logging.getLogger(__name__)

_WRITES_A_PASS = 50
_WATCH_LAG = 10.0  # For this long, a new pod counts although the watch has not shown it.


class Keeper:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._changes, self._making_way = Changes(settings), MakingWay(live)
        self._overlooked = Overlooked(live)
        self._isolation = Isolation("reserve", live.clock)
        self._created: dict[str, tuple[ReservePod, float]] = {}  # By name.
        self._class = ObjectName(PRIORITY_CLASSES.kind, "", Names(settings.name).reserve)
        self._owners: Sequence[ReservePolicy] = ()
        self.problem = ""  # Why some pod could not be created or deleted.

    def pods(self) -> list[ReservePod]:
        """The pause pods of this installation of Ballast, including those just created."""
        namespace, prefix = self._settings.namespace, self._class.name
        with self._live as view:
            now, every = view.clock(), view.reserve_pods.copy()
        seen = {
            n: pod for (ns, n), pod in every.items() if ns == namespace and n.startswith(prefix)
        }
        self._created = {
            name: (pod, at)
            for name, (pod, at) in self._created.items()
            if name not in seen and now < at + _WATCH_LAG
        }
        return [*seen.values(), *(pod for pod, _ in self._created.values())]

    def step(
        self, policies: Sequence[ReservePolicy], holding: Holding | None, *, is_frozen: bool
    ) -> None:
        """Move the pause pods towards `holding`, which is None until the reserve has been sized.

        `policies` are the policies that enforce. During an outage the reserve is frozen, and asks
        for no node. It lets go of no room either, because lost pods are replaced only after some
        minutes, and an autoscaler would remove the empty nodes first.
        """
        pods = self.pods()
        if not policies:
            self._write(pods, policies)
            return
        guards = holding is None or holding.guards_new_nodes
        clear = self._making_way.nodes_to_clear(pods, guards_new_nodes=guards)
        lost, free = self._nodes(pods, holding or Holding(), clear)
        in_the_way = [pod for pod in pods if pod.node in clear or pod.node in lost]
        others = [pod for pod in pods if pod.node not in clear and pod.node not in lost]
        changes: Iterable[Change] = ()
        if is_frozen:
            changes = (pod for pod in others if not pod.is_holding)
        elif holding:
            changes = self._changes.towards(holding, others, free, self._live.clock())
        self._write([*in_the_way, *changes], policies)
        if node := self._overlooked.due():
            self._wake_scheduler(node, policies)

    def _wake_scheduler(self, node: str, policies: Sequence[ReservePolicy]) -> None:
        """Put a pod on the node and delete it, since a deletion makes the scheduler try again."""
        with self._isolation.confine(ObjectName(PODS.kind, self._settings.namespace, f"on {node}")):
            if owner := self._owner(policies):
                manifest = manifests.pod(Room({}, EVERYTHING, ()), node, owner, self._settings)
                manifest["spec"]["nodeName"] = node
                created = pause_pods.create(self._client, PODS, manifest)
                self._delete(reserve_pod_of(msgspec.convert(created, Pod)))
                log.info("had the scheduler try a nominated pod again", extra={"node": node})

    def _nodes(
        self, pods: list[ReservePod], holding: Holding, clear: set[str]
    ) -> tuple[set[str], dict[str, Amounts]]:
        """The pods' nodes that are lost, and the free room of each node that may get a pod."""
        with self._live as view:
            records, row_of = view.nodes.records.copy(), view.nodes.row_of.copy()
            usage, waiting = view.nodes.usage.without(), list(view.pods.unbound.values())
        columns = {resource: usage.open(resource).tolist() for resource in usage.allocatable}
        closed = clear | {pod.wait.nominated for pod in waiting if pod.wait}
        nodes = {node.name: node for node in records if node and node.ready is not False}
        free: dict[str, Amounts] = {}
        for name, room in holding.rooms.items():
            if name in closed or (node := nodes.get(name)) is None or node.cordoned:
                continue
            if all(taint in room.taints for taint in filter(is_blocking, node.taints)):
                free[name] = {r: max(0, on[row_of[name]]) for r, on in columns.items()}
        return {pod.node for pod in pods if pod.node and pod.node not in nodes}, free

    def _write(self, changes: Sequence[Change], policies: Sequence[ReservePolicy]) -> None:
        due, owner = self._isolation.in_turn(changes, self._name_of), None
        is_creating = any(isinstance(each, Creation) for each in due)
        if policies and (is_creating or policies != self._owners):
            owner = self._owner(policies)
        for change in islice(due, _WRITES_A_PASS):
            with self._isolation.confine(self._name_of(change)):
                if not isinstance(change, Creation):
                    self._delete(change)
                elif owner:
                    self._create(change, owner)
        wanted = set(map(self._name_of, changes))
        wanted |= {self._class} if any(isinstance(each, Creation) for each in changes) else set()
        self.problem = next((f.message for f in self._isolation.failures if f.about in wanted), "")

    def _owner(self, policies: Sequence[ReservePolicy]) -> Json | None:
        owners = [pause_pods.reference(RESERVE_POLICIES, each.name, each.uid) for each in policies]
        with self._isolation.confine(self._class):
            own = manifests.priority_class(self._settings, owners)
            owner, self._owners = pause_pods.owning_class(self._client, own), policies
            return owner
        return None

    def _name_of(self, change: Change) -> ObjectName:
        if isinstance(change, Creation):
            name = f"for {change.node or f'a node of kind {change.room.node_kind}'}"
        else:
            name = change.name
        return ObjectName(PODS.kind, self._settings.namespace, name)

    def _create(self, creation: Creation, owner: Json) -> None:
        manifest = manifests.pod(creation.room, creation.node, owner, self._settings)
        pod = reserve_pod_of(msgspec.convert(pause_pods.create(self._client, PODS, manifest), Pod))
        self._created[pod.name] = pod, self._live.clock()
        if not creation.node:
            log.info("asked for a node for the reserve", extra={"pod": pod.name})

    def _delete(self, pod: ReservePod) -> None:
        self._created.pop(pod.name, None)
        with suppress(NotFound):
            try:
                namespace = self._settings.namespace
                self._client.delete(PODS, pod.name, namespace, uid=pod.uid, grace_seconds=0)
            except Forbidden:
                if self._settings.mode is Mode.ENFORCE:
                    raise
                # Leaving Enforce mode took that right away. The pods go with their owner.
                self._client.delete(PRIORITY_CLASSES, self._class.name)
