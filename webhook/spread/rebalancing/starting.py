"""Starts the next move of a workload that is due one."""

from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api.annotations import MoveNote
from webhook.api.duration import format_duration
from webhook.api.objects import Metadata
from webhook.api.settings import Mode, Settings
from webhook.cluster.controllers import ControllerRecord
from webhook.cluster.live import LiveView
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.kube.client import ApiError, Client, Conflict, NotFound
from webhook.kube.isolation import Isolation
from webhook.spread.rebalancing import eligibility, progress, writes
from webhook.spread.rebalancing.events import MOVED, MOVES, Announcer, describe_pin, subject_of
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.planning import Move, WorkloadPlan, plan_workload
from webhook.spread.rebalancing.steering import count_steered_to
from webhook.spread.rebalancing.undo_right import UndoRight
from webhook.spread.rebalancing.workloads import SpreadWorkload, replicas_of
from webhook.spread.workloads import WorkloadName

# A move needs a limit of its own, because a Deployment's progress deadline can be 68 years.
_LONGEST_MOVE = 3600
# Within this many seconds, the watch either shows a released pod or is known to be stale.
WATCH_LAG = 30.0


class _StartedMove(NamedTuple):
    owner: Owner
    move: Move
    deadline: float


class Starter:
    def __init__(
        self,
        client: Client,
        live: LiveView,
        settings: Settings,
        pacing: Pacing,
        announcer: Announcer,
        undo_right: UndoRight,
    ) -> None:
        self._client, self._live, self._settings = client, live, settings
        self._pacing, self._announcer, self._undo_right = pacing, announcer, undo_right
        # Moves with no released pod in the view: the watch is behind, or the pod was evicted first.
        self._started: dict[WorkloadName, _StartedMove] = {}
        self._released: list[PodRecord] = []  # As of the last step.
        self._isolation = Isolation("rebalance")

    def step(self, due: dict[WorkloadName, Owner]) -> None:
        """Look at one workload. It stays in `due` for as long as its moves follow one another."""
        with self._live as view:
            self._started = {n: b for n, b in self._started.items() if _is_unseen(view, n, b)}
            released = list(view.pods.released.values())
            # If somebody has undone a move, as `ballast release` does, do not restart it at once.
            for pod in self._released:
                if pod.uid not in view.pods.released and _is_back(view, pod):
                    self._pacing.see_change(progress.workload_name_of(pod), view.clock())
        self._released = released
        under_way = len(self._started) + sum(not pod.terminating for pod in released)
        if under_way >= self._settings.rebalance_at_once:
            return
        busy = {*self._started, *map(progress.workload_name_of, released)}
        idle = (name for name in due if name not in busy)
        for name in self._isolation.in_turn(idle, lambda each: each.object_name)[:1]:
            owner = due.pop(name)
            with self._isolation.confine(name.object_name):
                if self._consider(self._live.fork(), name, owner):
                    due[name] = owner

    def _consider(self, fork: ClusterView, name: WorkloadName, owner: Owner) -> bool:
        """Returns whether the workload is worth another look soon."""
        if (workload := replicas_of(fork, name.namespace, owner)) is None:
            return False
        planned = plan_workload(fork, workload, self._settings, first_gain=True)
        if planned is None:
            self._pacing.see_balanced(name)
            return False
        (mode, after, _), now = planned.terms(self._settings), fork.clock()
        if not (planned.moves and mode is Mode.ENFORCE):
            return False
        if not self._pacing.is_due(planned, fork.nodes, after, now):
            return False
        if not self._pacing.last_move_helped(planned):
            self._give_up(fork, workload, "The last move left the skew no lower")
            return False
        try:
            if pod := self._confirmed(fork, planned):
                self._begin(fork, planned, owner, pod)
            return pod is not None
        except (Conflict, NotFound):
            return False
        except ApiError as error:
            self._give_up(fork, workload, f"Cannot move {planned.moves[0].pod.name}: {error}")
            return False

    def _confirmed(self, view: ClusterView, planned: WorkloadPlan) -> Metadata | None:
        """The pod to move, if the API server has what the plan saw, and every pod is available.

        Each kind has its own watch, so the view may show pods at rest while it has yet to show
        that their Deployment is being scaled or rolled out.
        """
        workload, uid = planned.workload, planned.moves[0].pod.uid
        pods = writes.read_siblings(self._client, workload)
        min_ready = eligibility.controllers_of(view, workload)[-1].strategy.min_ready
        if {pod.metadata.uid for pod in pods} != {pod.uid for pod in workload.pods}:
            return None
        if view.clock() < progress.available_at(pods, min_ready):
            return None
        for owner in {workload.owner, subject_of(view, workload)}:
            if owner and (seen := view.controllers.get(workload.namespace, owner)):
                stored = writes.read_controller(
                    self._client, workload.namespace, owner.kind, owner.name
                )
                if stored != seen:
                    return None
        return next(pod.metadata for pod in pods if pod.metadata.uid == uid)

    def _begin(self, view: ClusterView, planned: WorkloadPlan, owner: Owner, pod: Metadata) -> None:
        workload, move, now = planned.workload, planned.moves[0], view.clock()
        controller = eligibility.controllers_of(view, workload)[-1]
        subject, note = subject_of(view, workload), note_for(pod.uid, owner, controller, now)
        what = f"{pod.name} from {move.pod.node} to {describe_pin(move.to.pin)}"
        what += "" if len(move.to.rows) else ", on a node that an autoscaler has yet to add"
        if move.surges and subject:
            there = count_steered_to(move.to.pin, workload.pods)
            note = replace(note, to=move.to.pin, pinned_there=there)
            self._undo_right.take(until=now + WATCH_LAG)
            writes.release(self._client, pod, subject, note)
            self._announcer.say(pod.namespace, subject, "MoveStarted", f"Moving {what}")
        else:
            message = f"Evicting first, as a SpreadPolicy allows, to move {what}"
            self._announcer.say(pod.namespace, subject, "MoveStarted", message)
            writes.evict(self._client, pod)
            MOVES.labels(MOVED).inc()
        self._started[workload.name] = _StartedMove(
            owner, move, now + WATCH_LAG if move.surges else note.deadline
        )
        self._pacing.start(planned, now)

    def _give_up(self, view: ClusterView, workload: SpreadWorkload, problem: str) -> None:
        wait = format_duration(self._pacing.back_off(workload.name, view.clock()))
        message, subject = f"{problem}. No move for {wait}", subject_of(view, workload)
        self._announcer.say(workload.namespace, subject, "MoveFailed", message, warning=True)


def note_for(pod_uid: str, owner: Owner, controller: ControllerRecord, now: float) -> MoveNote:
    """The record of a move that starts now. `controller` is the Deployment, if there is one."""
    strategy = controller.strategy
    return MoveNote(
        pod_uid=pod_uid,
        replica_set=owner.name,
        replica_set_uid=owner.uid,
        generation=controller.generation,
        started=int(now),
        deadline=ceil(now) + min(strategy.deadline, _LONGEST_MOVE) + strategy.min_ready,
    )


def _is_back(view: ClusterView, released: PodRecord) -> bool:
    seen = view.pods.get(released.namespace, released.name)
    return seen is not None and seen.uid == released.uid


def _is_unseen(view: ClusterView, name: WorkloadName, started: _StartedMove) -> bool:
    """Whether the move is still in progress, although the view has no released pod for it."""
    old = started.move.pod
    if view.clock() > started.deadline:
        return False
    seen = view.pods.get(old.namespace, old.name)
    if seen and seen.uid == old.uid:
        return not seen.move
    if started.move.surges or not view.controllers.get(name.namespace, started.owner):
        return False
    workload = replicas_of(view, name.namespace, started.owner)
    return not (workload and progress.is_whole(view, workload))
