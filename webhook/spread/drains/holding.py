"""Answers one eviction: let it through, or hold it and ask for the pod to be moved.

Nothing here calls the API server. To ask for a move, an answer leaves a request in the view, and
`starting.py` acts on that request.
"""

from math import inf
from typing import NamedTuple

from webhook.api.duration import format_duration
from webhook.api.settings import Settings
from webhook.cluster.evictions import EvictionRequest, MoveStage
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.live import LiveView
from webhook.cluster.view import ClusterView
from webhook.spread.drains import deadlines, needs, progress, surging
from webhook.spread.drains.needs import DeploymentPod
from webhook.spread.drains.verdicts import EvictionReason, Verdict
from webhook.spread.rebalancing.pacing import FIRST_BACKOFF


class Eviction(NamedTuple):
    namespace: str
    name: str
    uid: str | None = None  # The uid that the eviction's preconditions name, if any.
    grace_seconds: int | None = None


class Answer(NamedTuple):
    verdict: Verdict
    refusal: str = ""  # What the caller is told, if the eviction is held.


class _Case(NamedTuple):
    """The pod that is to be evicted, and what Ballast remembers of the requests to evict it."""

    subject: DeploymentPod
    request: EvictionRequest


def answer(live: LiveView, eviction: Eviction, settings: Settings) -> Answer:
    with live as view:
        case = _look_up(view, eviction, settings)
        if isinstance(case, Verdict):
            return Answer(case)
        # From here on the pod counts as leaving, whatever the answer is.
        view.evictions.keep(case.request)
        if case.subject.pod.move or case.request.is_moving:
            return _answer_during_a_move(view, case)
        if not needs.is_serving(view, case.subject.pod):
            return Answer(Verdict(EvictionReason.NOT_SERVING))
        if (need := needs.why_needed(view, case.subject)) is None:
            return Answer(Verdict(EvictionReason.SPARE))
        if obstacle := _why_no_move(view, case):
            return _let_through(view, case, obstacle)
        longest = deadlines.longest_hold(view, case.subject.pod, settings, eviction.grace_seconds)
        if not longest:
            return _let_through(view, case, Verdict(EvictionReason.NO_TIME))
        needed = needs.pods_needed(view, case.subject)
        must_serve = min(needed, needs.count_serving(view, case.subject, at_most=needed) + 1)
        fork = view.fork()
    # The search for a node is slow, so it runs on a fork and does not hold the view's lock.
    obstacle = surging.why_no_place(fork, case.subject.pod, settings)
    with live as view:
        # Other evictions were answered meanwhile, and may have started moves.
        case = case._replace(
            request=view.evictions.get(case.subject.replica_set, case.subject.pod) or case.request
        )
        if case.request.is_moving:
            return _answer_during_a_move(view, case)
        if obstacle := obstacle or _why_no_move(view, case):
            return _let_through(view, case, obstacle)
        now = view.clock()
        request = case.request.at(MoveStage.WANTED, now)._replace(
            held_until=now + longest,
            must_serve=must_serve,
            is_called_off=False,
            node_was_draining=needs.is_draining(view, case.subject.pod.node),
        )
        view.evictions.keep(request)
        return _hold(view, case.subject, need, request.held_until)


def answer_without_a_leader(live: LiveView, eviction: Eviction, settings: Settings) -> Answer:
    """Any replica can go on holding a pod whose move has begun, because the pod records it."""
    with live as view:
        case = _look_up(view, eviction, settings)
        if isinstance(case, Verdict):
            return Answer(case)
        if case.subject.pod.move and case.subject.pod.move.drain:
            return _answer_during_a_move(view, case)
    return Answer(Verdict(EvictionReason.STALE))


def _look_up(view: ClusterView, eviction: Eviction, settings: Settings) -> _Case | Verdict:
    if not view.is_current(FOR_REBALANCING):
        return Verdict(EvictionReason.STALE)
    pod = view.pods.get(eviction.namespace, eviction.name)
    if pod is None or eviction.uid not in (None, pod.uid):
        return Verdict(EvictionReason.UNKNOWN_POD)
    if pod.terminating:
        return Verdict(EvictionReason.NOT_SERVING)
    if (subject := needs.with_deployment(view, pod)) is None:
        return Verdict(EvictionReason.NO_SURGE, "it is not a Deployment's")
    if opt_out := needs.opt_out_of(view, subject, settings):
        return opt_out
    now = view.clock()
    request = view.evictions.get(subject.replica_set, pod)
    request = request or EvictionRequest(pod, subject.replica_set, now)
    if pod.move and not request.is_moving:  # Another leader, or rebalancing, began the move.
        request = progress.request_for(view, subject, pod.move, settings)
    return _Case(subject, request._replace(last_asked=now, grace_seconds=eviction.grace_seconds))


def _why_no_move(view: ClusterView, case: _Case) -> Verdict | None:
    subject, request = case
    is_blocked = needs.blocking_budget(view, subject.pod) is not None
    # A failed move is tried again only if a budget refuses the eviction, since a second hold then
    # delays nothing.
    retry_at = request.stage_since + (FIRST_BACKOFF if is_blocked else inf)
    if request.stage is MoveStage.FAILED and view.clock() < retry_at:
        return Verdict(EvictionReason.FAILED)
    if is_blocked and surging.is_at_max_surge(view, subject):
        return Verdict(EvictionReason.LEFT_TO_BUDGET, "the Deployment is at its maxSurge")
    return surging.why_cannot_surge(view, subject)


def _answer_during_a_move(view: ClusterView, case: _Case) -> Answer:
    subject, request = case
    if not needs.is_serving(view, subject.pod):
        return Answer(Verdict(EvictionReason.NOT_SERVING))
    need = needs.why_needed(view, subject)
    if need is None and not progress.must_stay_ready_first(view, subject):
        return Answer(Verdict(EvictionReason.REPLACED))
    if view.clock() >= request.held_until:
        return Answer(Verdict(EvictionReason.DEADLINE))
    if need and subject.pod.move and progress.is_stuck(view, subject):
        return Answer(Verdict(EvictionReason.STUCK))
    need = need or Verdict(EvictionReason.TOO_FEW, "counting minReadySeconds")
    return _hold(view, subject, need, request.held_until)


def _hold(view: ClusterView, subject: DeploymentPod, need: Verdict, until: float) -> Answer:
    awaited, left = progress.describe_wait(view, subject), format_duration(until - view.clock())
    return Answer(need, f"Ballast is waiting for {awaited}, because {need}. {left} at most remain")


def _let_through(view: ClusterView, case: _Case, obstacle: Verdict) -> Answer:
    needs_no_event = obstacle.reason in (EvictionReason.FAILED, EvictionReason.LEFT_TO_BUDGET)
    if not (needs_no_event or case.request.why_not_held):
        view.evictions.keep(case.request._replace(why_not_held=str(obstacle)))
    return Answer(obstacle)
