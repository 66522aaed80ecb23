"""Sees each released pod out: evicted once its replacement serves, or back in its ReplicaSet.

It runs in every mode, so that a move outlives neither a crash nor a switch to Off.
"""

from contextlib import suppress

from webhook.api import annotations
from webhook.api.annotations import MoveNote
from webhook.api.duration import format_duration
from webhook.api.objects import Pod
from webhook.api.settings import Settings
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.live import LiveView
from webhook.cluster.pod_record import PodRecord
from webhook.kube.client import ApiError, Client, Conflict, NotFound
from webhook.kube.isolation import Isolation
from webhook.spread.rebalancing import progress, undoing, writes
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.progress import UndoCause
from webhook.spread.rebalancing.telling import MOVED, MOVES, RELEASED, Announcer
from webhook.spread.rebalancing.workloads import SpreadWorkload

# A budget's status lags a moment behind the replacement's readiness. Longer, and it is a refusal.
_ASK_AGAIN, _EVICTION_TIME = 0.5, 60.0
_BLAMELESS = (UndoCause.OFF, UndoCause.CHANGED, UndoCause.NODES_UNREADY)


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
        for pod in self._isolation.in_turn(released.values(), lambda each: each.object_name):
            # After a conflict the pod has changed, and the watch will say how.
            if pod.move and pod.uid not in self._not_before:
                with self._isolation.confine(pod.object_name), suppress(Conflict, NotFound):
                    self._advance(pod, pod.move, now)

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
        if (old := writes.read_released(self._client, pod.namespace, pod.name, pod.uid)) is None:
            return
        try:
            writes.evict(self._client, old)
        except (Conflict, NotFound):
            raise
        except ApiError as error:
            self._not_before[pod.uid] = now + _ASK_AGAIN
            if now > self._refused_since.setdefault(pod.uid, now) + _EVICTION_TIME:
                self._undo(pod, UndoCause.NOT_EVICTED, f" ({error})")
            return
        MOVES.labels(MOVED).inc()
        message = (
            f"Evicted {pod.name}, now that {new.metadata.name} is Ready on {new.spec.node_name}"
        )
        self._announcer.say(pod.namespace, pod.identity.owner, "Moved", message)

    def _undo(self, pod: PodRecord, cause: UndoCause, detail: str = "") -> None:
        if (old := writes.read_released(self._client, pod.namespace, pod.name, pod.uid)) is None:
            return
        # After a scale-down, the deletion costs say best which pod is spare.
        undoing.undo(self._client, old, keep_old=cause is not UndoCause.CHANGED)
        MOVES.labels(cause).inc()
        name, is_failure = progress.workload_name_of(pod), cause not in _BLAMELESS
        message = f"{pod.name} stays on {pod.node}: {cause.meaning}{detail}"
        if is_failure:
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
