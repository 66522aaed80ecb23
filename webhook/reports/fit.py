"""How many more copies of a pod fit, where, and what runs out first.

The answer is what the scheduler would bind if such pods were created without end and nothing else
changed. It assumes no preemption, no new nodes, and no other Pending pod.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from webhook.api.settings import DEFAULTS, Settings
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.quota import admitted_by
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import Failure
from webhook.reports.faults import despite_faults
from webhook.scheduling import evaluate, simulate
from webhook.scheduling.filling import Filling, fill
from webhook.scheduling.verdicts import UNLIMITED
from webhook.spread import decide
from webhook.spread.rules import SpreadRule
from webhook.spread.scope import is_served

# Under a SpreadPolicy each pod is decided in turn, which takes about a millisecond.
MAX_DECISIONS = 5_000


class NodeFit(msgspec.Struct, rename="camel"):
    name: str
    fits: int
    limited_by: str  # Empty if the count stopped before anything ran out.


class Fit(msgspec.Struct, rename="camel"):
    fits: int
    at_least: bool  # Counting stopped at `fits`, and more pods fit.
    runs_out_first: str | None  # What stops the most nodes that the pod could otherwise use.
    refused: Sequence[str]  # Why the API server would create no such pod.
    room: int | None  # What the nodes would take, if a refusal or a quota admits fewer.
    nodes: list[NodeFit]  # The nodes that take at least one pod, the most first.
    limited_by: dict[str, int]  # The nodes open to the pod, counted by what stops the next pod.
    ruled_out: dict[str, int]  # The other nodes, counted by their first reason.
    not_modelled: list[str]  # With any of these, the real number may differ.
    skipped: list[Failure] = []


def fit(
    view: ClusterView, pod: PodRecord, refusals: Sequence[str] = (), settings: Settings = DEFAULTS
) -> Fit:
    answer = despite_faults(view, pod.object_name, lambda view: _fit(view, pod, refusals, settings))
    answer.skipped = view.skipped.failures
    return answer


def _fit(view: ClusterView, pod: PodRecord, refusals: Sequence[str], settings: Settings) -> Fit:
    nodes, evaluation = view.nodes, evaluate(view, pod)
    eligible, ruled_out = nodes.present.copy(), Counter[str]()
    for obstacle in evaluation.closing_obstacles():
        ruled_out[obstacle.reason] += int((eligible & obstacle.rows).sum())
        eligible &= ~obstacle.rows

    # The bound that allows the fewest pods on each node; on a tie, the scheduler's own.
    bounds = list(evaluation.bounds())
    tightest = np.argmin([np.maximum(each.left // each.need, 0) for each in bounds], axis=0)
    causes = np.array([each.label for each in bounds], object)[tightest]
    is_selected = is_served(view, pod, settings)
    rules = [rule for rule in decide(view, pod).rules if rule.policy and is_selected]
    placed, stopped_by, order_matters, is_cut_short = _fill(view, pod, rules)
    for reason, rows in stopped_by:
        causes[rows] = reason

    room = None
    admitted, gate = (0, "admission") if refusals else _quota(view, pod)
    if admitted < placed.sum():
        room, is_cut_short = None if is_cut_short else int(placed.sum()), False
        placed = _fill(view, pod, rules, admitted).placed
        causes[:] = gate
    if is_cut_short:
        causes[:] = ""
    not_modelled = [*evaluation.not_modelled(), *_not_modelled(view, pod, rules)]
    if order_matters:
        not_modelled.append(
            "the scheduler's order of placement, which matters under several topology rules"
        )
    limited_by = dict(Counter(filter(None, causes[eligible].tolist())).most_common())
    landings = [
        NodeFit(nodes.names[row], int(placed[row]), causes[row]) for row in np.flatnonzero(placed)
    ]
    return Fit(
        fits=sum(landing.fits for landing in landings),
        at_least=bool(is_cut_short),
        runs_out_first=next(iter(limited_by), None),
        refused=refusals,
        room=room,
        nodes=sorted(landings, key=lambda landing: (-landing.fits, landing.name)),
        limited_by=limited_by,
        ruled_out=dict(+ruled_out),
        not_modelled=not_modelled,
    )


def _quota(view: ClusterView, pod: PodRecord) -> tuple[int, str]:
    """How many such pods every ResourceQuota admits, and the name of the tightest quota."""
    room, name = admitted_by(view.quotas.get(pod.namespace, {}), pod)
    return room, f"ResourceQuota {name}"


def _fill(
    view: ClusterView, pod: PodRecord, rules: list[SpreadRule], most: int = UNLIMITED
) -> Filling:
    """Place copies of the pod. Ballast is asked only if a policy makes pods wait for a domain."""
    strict = (rule for rule in rules if rule.constraint.hard and rule.fallback_after is None)
    policy = next((rule.policy for rule in strict if rule.is_policys_own), None)
    if policy is None:
        return fill(evaluate(view, pod), most)

    fork, placed = view.fork(), np.zeros(view.nodes.size, np.int64)
    for number in range(min(most, MAX_DECISIONS)):
        pinned = replace(pod, name=f"{pod.name}/{number}", pin=decide(fork, pod).labels)
        if not (node := simulate(fork, [pinned])[0].pod.node):
            rest = fill(evaluate(fork, pod), 1).stopped_by
            held_back = (policy.title, evaluate(fork, pod).slots() > 0)
            return Filling(placed, [held_back, *rest], False, False)
        placed[fork.nodes.row_of[node]] += 1
    return Filling(placed, [], False, most > MAX_DECISIONS)


def _not_modelled(view: ClusterView, pod: PodRecord, rules: list[SpreadRule]) -> Iterator[str]:
    if pod.placement.gated:
        yield "scheduling gates"
    if pod.placement.scheduler not in DEFAULTS.schedulers:
        yield f"the rules of the scheduler {pod.placement.scheduler}"
    for rule in rules:
        if rule.policy and rule.own and rule.constraint.hard and rule.fallback_after is not None:
            yield f"the pods that {rule.policy.title} lets past maxSkew after a wait"
    for policy_name, error in view.capacity_policies.errors():
        yield f"CapacityPolicy {policy_name}, which is invalid: {error}"
    for _, policy in sorted(view.spread_policies.by_name.items()):
        if policy.error and policy.namespace in ("", pod.namespace):
            yield f"{policy.title}, which is invalid: {policy.error}"
    for resource in view.unseen:
        if resource in (
            Kind.CAPACITY_POLICIES,
            Kind.SPREAD_POLICIES,
            Kind.TEAM_POLICIES,
            Kind.QUOTAS,
        ):
            yield f"{resource}, for want of the right to list them"
