"""Releases the pods whose evictions are held."""

from math import ceil

from msgspec.structs import replace

from webhook.api.annotations import Annotation, DrainNote
from webhook.cluster.evictions import EvictionRequest, MoveStage
from webhook.cluster.live import LiveView
from webhook.cluster.pod_identity import owner_of
from webhook.kube.client import ApiError, Client, Conflict
from webhook.kube.isolation import OUTAGES, Isolation
from webhook.spread.drains import needs, progress, spare_nodes
from webhook.spread.rebalancing import writes
from webhook.spread.rebalancing.batches import in_parallel
from webhook.spread.rebalancing.events import DRAIN_MOVES, Announcer
from webhook.spread.rebalancing.starting import WATCH_LAG, note_for
from webhook.spread.rebalancing.undo_right import UndoRight

# The most moves that one step starts. Between two steps, the loop can finish other moves.
_BATCH = 128


class DrainStarter:
    def __init__(
        self, client: Client, live: LiveView, announcer: Announcer, undo_right: UndoRight
    ) -> None:
        self._client, self._live = client, live
        self._announcer, self._undo_right = announcer, undo_right
        self._isolation = Isolation("drains")

    def step(self) -> None:
        with self._live as view:
            wanted = [each for each in view.evictions if each.stage is MoveStage.WANTED]
        if due := self._isolation.in_turn(wanted, lambda each: each.pod.object_name)[:_BATCH]:
            self._undo_right.take(until=self._live.clock() + WATCH_LAG)
            in_parallel(self._start, due)

    def _start(self, request: EvictionRequest) -> None:
        with self._isolation.confine(request.pod.object_name):
            try:
                stage = self._release(request)
            except Conflict:
                return  # The pod has just changed, and the next step reads it again.
            except OUTAGES:
                raise
            except ApiError as error:
                stage = MoveStage.FAILED
                self._report(request, error)
            with self._live as view:
                latest = view.evictions.get(request.replica_set, request.pod)
                if latest and latest.stage is MoveStage.WANTED:
                    view.evictions.keep(latest.at(stage, view.clock()))

    def _release(self, request: EvictionRequest) -> MoveStage:
        seen = request.pod
        pod = writes.read_pod(self._client, seen.namespace, seen.name, seen.uid)
        if pod is None or owner_of(pod.metadata) != request.replica_set:
            return MoveStage.NONE
        notes = pod.metadata.annotations or {}
        with self._live as view:
            if (subject := needs.with_deployment(view, seen)) is None:
                return MoveStage.NONE
            note = note_for(seen.uid, request.replica_set, subject.deployment, view.clock())
            deadline = max(note.deadline, ceil(request.held_until))
            added = spare_nodes.annotation_for(
                view, seen, pod, hold_ends=request.held_until, move_ends=deadline
            )
            drain = DrainNote(
                held_until=ceil(request.held_until),
                must_serve=request.must_serve,
                node_was_draining=needs.is_draining(view, seen.node),
                grace_seconds=request.grace_seconds,
                excess=progress.hard_excess(view, seen, note),
                replaced=next((Annotation(key, notes.get(key)) for key in added), None),
            )
        note = replace(note, deadline=deadline, drain=drain)
        writes.release(self._client, pod.metadata, subject.owner, note, added)
        message = f"Holding the eviction of {seen.name} from {seen.node} until it is replaced"
        self._announcer.say(seen.namespace, subject.owner, "EvictionHeld", message)
        return MoveStage.SENT

    def _report(self, request: EvictionRequest, error: ApiError) -> None:
        with self._live as view:
            subject = needs.with_deployment(view, request.pod)
        DRAIN_MOVES.labels("NotStarted").inc()
        message = f"Cannot start a replacement for {request.pod.name} first: {error}"
        owner = subject.owner if subject else None
        self._announcer.say(request.pod.namespace, owner, "MoveFailed", message, warning=True)
