"""Ends each move: evicts the old pod once its replacement is Ready, or else undoes the move.

This runs in every mode, so that moves are also ended after a crash or after a switch to Off.
"""

from contextlib import suppress
from math import inf

from webhook.api import annotations
from webhook.api.annotations import DrainNote, MoveNote
from webhook.api.duration import format_duration
from webhook.api.objects import Pod
from webhook.api.settings import Settings
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import ApiError, Client, Conflict, NotFound
from webhook.kube.isolation import Isolation
from webhook.spread.drains import needs, spare_nodes
from webhook.spread.drains import progress as drain_progress
from webhook.spread.rebalancing import progress, undoing, writes
from webhook.spread.rebalancing.batches import in_parallel
from webhook.spread.rebalancing.events import DRAIN_MOVES, MOVED, MOVES, RELEASED, Announcer
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.progress import UndoCause
from webhook.spread.rebalancing.workloads import SpreadWorkload, replicas_of

# A budget's status lags a moment behind the replacement's readiness, so Ballast repeats a refused
# eviction. It undoes the move if the refusals last for _EVICTION_TIME.
_ASK_AGAIN, _EVICTION_TIME = 0.5, 60.0
# Seconds between two looks at a pod whose eviction is held. There may be hundreds of such pods.
_DRAIN_PERIOD = 0.25
_NOT_FAILURES = (
    *(UndoCause.OFF, UndoCause.CHANGED, UndoCause.NODES_UNREADY),
    *(UndoCause.SURGE_OFF, UndoCause.CALLED_OFF),
)


class Finisher:
    def __init__(
        self,
        client: Client,
        live: LiveView,
        settings: Settings,
        pacing: Pacing,
        announcer: Announcer,
    ) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._pacing, self._announcer = pacing, announcer
        self._not_before: dict[str, float] = {}  # By pod uid.
        self._refused_since: dict[str, float] = {}
        self._isolation = Isolation("rebalance")

    def step(self) -> None:
        with self._live as view:
            released = {u: pod for u, pod in view.pods.released.items() if not pod.terminating}
        RELEASED.set(len(released))
        now = self._live.clock()
        self._not_before = {u: at for u, at in self._not_before.items() if at > now}
        self._refused_since = {u: at for u, at in self._refused_since.items() if u in released}
        due = (pod for pod in released.values() if pod.uid not in self._not_before)
        in_parallel(self._attend_to, self._isolation.in_turn(due, lambda each: each.object_name))

    def _attend_to(self, pod: PodRecord) -> None:
        note, now = pod.move, self._live.clock()
        # After a conflict the pod has changed, and the watch will say how.
        with self._isolation.confine(pod.object_name), suppress(Conflict, NotFound):
            if note and note.drain:
                self._advance_drain(pod, note, note.drain, now)
            elif note:
                self._advance(pod, note, now)

    def _advance_drain(self, pod: PodRecord, note: MoveNote, drain: DrainNote, now: float) -> None:
        """Ballast evicts the pod itself, because some callers, such as a descheduler, ask once."""
        self._not_before[pod.uid] = now + _DRAIN_PERIOD
        with self._live as view:
            cause = drain_progress.why_undo(view, pod, note, drain, self._settings)
            subject = needs.with_deployment(view, pod) if view.is_current(FOR_REBALANCING) else None
            is_spare = subject is not None and needs.why_needed(view, subject) is None
            must_renew = spare_nodes.is_due_for_renewal(view, pod, drain)
        if cause:
            self._undo(pod, cause)
        elif subject and is_spare and self._has_enough_available(subject):
            self._evict(pod, now, drain.grace_seconds)
        elif now > note.deadline:
            self._undo(pod, UndoCause.NOT_READY)
        else:
            self._refused_since.pop(pod.uid, None)  # Other pods may have used up the budget.
            if must_renew:
                self._renew_annotation(pod, now)

    def _renew_annotation(self, pod: PodRecord, now: float) -> None:
        stored = writes.read_pod(self._client, pod.namespace, pod.name, pod.uid)
        if stored and annotations.is_released(stored.metadata):
            writes.annotate(self._client, stored.metadata, spare_nodes.renewed(stored, now))

    def _has_enough_available(self, subject: needs.DeploymentPod) -> bool:
        """Whether the API server confirms that enough pods have been Ready for minReadySeconds."""
        with self._live as view:
            needed = needs.pods_awaited(view, subject)
            serving = list(needs.serving_beside(view, subject))
            owners = filter(None, {pod.identity.owner for pod in serving})
            revisions = [replicas_of(view, subject.pod.namespace, owner) for owner in owners]
        uids, min_ready = {pod.uid for pod in serving}, subject.deployment.strategy.min_ready
        times = sorted(
            progress.available_at([pod], min_ready)
            for revision in filter(None, revisions)
            for pod in writes.read_siblings(self._client, revision)
            if pod.metadata.uid in uids
        )
        enough_at = max(times[:needed], default=0.0) if len(times) >= needed else inf
        now = self._live.clock()
        self._not_before[subject.pod.uid] = min(max(enough_at, now + _DRAIN_PERIOD), now + 2)
        return now >= enough_at

    def _advance(self, pod: PodRecord, note: MoveNote, now: float) -> None:
        with self._live as view:
            cause = progress.why_undo(view, pod, note, self._settings)
            workload = progress.replica_set_of(view, pod, note)
            deployment = view.controllers.get(pod.namespace, pod.identity.owner)
            is_whole = workload is not None and progress.is_whole(view, workload)
            is_current = view.is_current(FOR_REBALANCING)
        if cause:
            self._undo(pod, cause)
        elif workload and deployment and is_whole and is_current:
            self._finish(pod, note, workload, deployment.strategy.min_ready)
        elif now > note.deadline:
            self._undo(pod, UndoCause.NOT_READY)

    def _finish(
        self, pod: PodRecord, note: MoveNote, workload: SpreadWorkload, min_ready: int
    ) -> None:
        siblings, now = writes.read_siblings(self._client, workload), self._live.clock()
        available_at = progress.available_at(siblings, min_ready)
        if len(siblings) != len(workload.pods) or now < available_at:
            if now > note.deadline:
                self._undo(pod, UndoCause.NOT_READY)
            self._not_before[pod.uid] = min(max(available_at, now + _ASK_AGAIN), now + 2)
            return
        new = _newest(siblings, note)
        if not progress.has_helped(self._live.fork(), workload, pod.node, new.spec.node_name):
            self._undo(pod, UndoCause.NO_GAIN)
            return
        if not self._evict(pod, now):
            return
        MOVES.labels(MOVED).inc()
        message = (
            f"Evicted {pod.name}, now that {new.metadata.name} is Ready on {new.spec.node_name}"
        )
        self._announcer.say(pod.namespace, pod.identity.owner, "Moved", message)

    def _evict(self, pod: PodRecord, now: float, grace_seconds: int | None = None) -> bool:
        if (old := writes.read_released(self._client, pod.namespace, pod.name, pod.uid)) is None:
            return False
        try:
            writes.evict(self._client, old, grace_seconds)
        except (Conflict, NotFound):
            raise
        except ApiError as error:
            self._not_before[pod.uid] = now + _ASK_AGAIN
            if now > self._refused_since.setdefault(pod.uid, now) + _EVICTION_TIME:
                self._undo(pod, UndoCause.NOT_EVICTED, f" ({error})")
            return False
        return True

    def _undo(self, pod: PodRecord, cause: UndoCause, detail: str = "") -> None:
        if (old := writes.read_released(self._client, pod.namespace, pod.name, pod.uid)) is None:
            return
        # After a scale-down, the deletion costs say best which pod is spare.
        undoing.undo(self._client, old, keep_old=cause is not UndoCause.CHANGED)
        is_drain = pod.move is not None and pod.move.drain is not None
        (DRAIN_MOVES if is_drain else MOVES).labels(cause).inc()
        name, is_failure = progress.workload_name_of(pod), cause not in _NOT_FAILURES
        # The ReplicaSet of a Deployment that has changed may well delete the pod.
        fate = "is back in its ReplicaSet" if cause is UndoCause.CHANGED else f"stays on {pod.node}"
        message = f"{pod.name} {fate}: {cause.meaning}{detail}"
        if is_failure and not is_drain:
            wait = self._pacing.back_off(name, self._live.clock())
            message += f". No move for {format_duration(wait)}"
        else:
            self._pacing.call_off(name)
        if cause is UndoCause.CHANGED:
            self._pacing.see_change(name, self._live.clock())
        self._announcer.say(pod.namespace, pod.identity.owner, "MoveUndone", message, is_failure)


def _newest(pods: list[Pod], note: MoveNote) -> Pod:
    def recency(pod: Pod) -> tuple[str, bool]:
        pin = annotations.read_pin(pod)
        is_planned = pin is not None and pin.node_selector == dict(note.to)
        return pod.metadata.creation_timestamp or "", is_planned

    return max(pods, key=recency)
