"""Keeps the stage of each held eviction up to date, and reports how the eviction ended."""

from typing import NamedTuple

from webhook.api.settings import Settings
from webhook.cluster.evictions import EvictionRequest, MoveStage
from webhook.cluster.live import LiveView
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.drains import needs, progress
from webhook.spread.rebalancing.batches import in_parallel
from webhook.spread.rebalancing.events import DRAIN_MOVES, HELD, MOVED, Announcer
from webhook.spread.rebalancing.starting import WATCH_LAG

EVICTED_FIRST = "EvictedFirst"


class _Event(NamedTuple):
    namespace: str
    about: Owner
    reason: str
    message: str
    warning: bool = False


class DrainFollower:
    def __init__(self, live: LiveView, settings: Settings, announcer: Announcer) -> None:
        self._live, self._settings, self._announcer = live, settings, announcer
        # The uids of the pods that already have an EvictionNotHeld Event.
        self._reported: set[str] = set()

    def step(self) -> None:
        with self._live as view:
            self._adopt_moves(view)
            requests = list(view.evictions)
            events = [_follow(view, each) for each in requests if each.stage is not MoveStage.NONE]
            not_held = {each.pod.uid: each for each in requests if each.why_not_held}
            events += [
                _report_not_held(view, not_held[uid]) for uid in not_held.keys() - self._reported
            ]
        self._reported = set(not_held)
        HELD.set(sum(each.is_moving for each in requests))
        in_parallel(lambda each: self._announcer.say(*each), list(filter(None, events)))

    def _adopt_moves(self, view: ClusterView) -> None:
        """Start to follow the moves that an earlier leader began."""
        for pod in view.pods.released.values():
            if not (pod.move and pod.move.drain) or pod.terminating:
                continue
            subject = needs.with_deployment(view, pod)
            if subject and view.evictions.get(subject.replica_set, pod) is None:
                view.evictions.keep(progress.request_for(view, subject, pod.move, self._settings))


def _follow(view: ClusterView, request: EvictionRequest) -> _Event | None:
    """Update one request from what the watch shows. Returns an Event once the pod has left."""
    now, pod = view.clock(), view.pods.get(request.pod.namespace, request.pod.name)
    if pod is None or pod.uid != request.pod.uid or pod.terminating:
        view.evictions.keep(request.at(MoveStage.NONE, now))
        has_begun = request.stage in (MoveStage.SENT, MoveStage.UNDER_WAY)
        was_undone = pod is not None and pod.uid == request.pod.uid and not pod.move
        return _report_ending(view, request) if has_begun and not was_undone else None
    if (stage := _stage_of(request, pod, now)) is not request.stage:
        request = request.at(stage, now)._replace(pod=pod)
    if needs.is_draining(view, pod.node):  # The watch may show a cordon after the first eviction.
        request = request._replace(node_was_draining=True)
    elif request.node_was_draining:
        request = request._replace(is_called_off=True)
    if request.is_called_off and stage in (MoveStage.WANTED, MoveStage.FAILED):
        view.evictions.forget(request)  # The next drain starts afresh.
    else:
        view.evictions.keep(request)
    return None


def _stage_of(request: EvictionRequest, pod: PodRecord, now: float) -> MoveStage:
    if pod.move:
        return MoveStage.UNDER_WAY
    if request.stage is MoveStage.UNDER_WAY:
        # The move has been undone. If rebalancing had begun it, the eviction gets a new move.
        undone = request.pod.move
        return MoveStage.FAILED if undone and undone.drain else MoveStage.WANTED
    is_overdue = now > max(request.held_until, request.stage_since + WATCH_LAG)
    return MoveStage.FAILED if is_overdue else request.stage


def _report_ending(view: ClusterView, request: EvictionRequest) -> _Event | None:
    pod = request.pod
    subject = needs.with_deployment(view, pod)
    if subject is None or (pod.move and not pod.move.drain):  # Rebalancing reports its own moves.
        return None
    if needs.has_enough_without(view, subject):
        DRAIN_MOVES.labels(MOVED).inc()
        message = f"{pod.name} has left {pod.node}, now that enough other pods are Ready"
        return _Event(pod.namespace, subject.owner, MOVED, message)
    DRAIN_MOVES.labels(EVICTED_FIRST).inc()
    message = f"{pod.name} has left {pod.node} before its replacement was Ready"
    return _Event(pod.namespace, subject.owner, EVICTED_FIRST, message, warning=True)


def _report_not_held(view: ClusterView, request: EvictionRequest) -> _Event | None:
    if (subject := needs.with_deployment(view, request.pod)) is None:
        return None
    message = f"The eviction of {request.pod.name} was not held: {request.why_not_held}"
    return _Event(request.pod.namespace, subject.owner, "EvictionNotHeld", message, warning=True)
