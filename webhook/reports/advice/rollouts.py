"""Plays the rollout that a change to a template starts, and says what else it takes to finish.

The old pods keep the old rules until they are gone. A Deployment of up to three replicas stops no
pod before a new one runs, so a change that is right in the end may never get there.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.selectors import EVERYTHING, ZONE, NodeTerm, Selector
from webhook.cluster.budgets import scaled
from webhook.cluster.controllers import UpdateStrategy
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.quota import admitted_by
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import ClaimRecord, VolumeRecord
from webhook.reports.advice.template_changes import TemplateChange, edited, listed
from webhook.scheduling import evaluate, simulate
from webhook.scheduling.filling import fill

# A rollout that has got through this many rounds reuses the room that each round frees.
_ROUNDS = 12
CREATE_AGAIN = "create the pod again"
# The scheduler of 1.34 does not wake a pod when the pod whose anti-affinity repelled it has gone.
_RETRY = "delete any new pod that stays Pending once an old one has gone, to save a 5-minute wait"


class _Pace(NamedTuple):
    surge: int
    unavailable: int


def pods_of_workload(view: ClusterView, pod: PodRecord) -> list[PodRecord]:
    """Of every revision, and not being deleted."""
    workload = view.workload_of(pod)
    samples = (each for each, _ in view.pods.samples(pod.namespace))
    owners = {each.identity.owner for each in samples if view.workload_of(each) == workload}
    if pod.identity.owner is None:
        return [each for each in [view.pods.get(pod.namespace, pod.name)] if each]
    pods = (each for owner in owners if owner for each in view.pods.owned_by(pod.namespace, owner))
    return sorted((each for each in pods if not each.terminating), key=lambda each: each.name)


def roll_out(
    fork: ClusterView,
    pods: Sequence[PodRecord],
    changes: Sequence[TemplateChange],
    *,
    may_renew_volumes: bool = False,
) -> list[str] | None:
    """Change a workload on the fork, and return the steps that the user must take.

    If the new pods would not all run, return None, and leave the fork as it was.
    """
    owner = pods[0].identity.owner
    kind = owner.workload[0] if owner else "Pod"
    if kind == "Deployment":
        further = _deploy(fork, pods, changes)
    else:
        further = _replace_in_turn(fork, pods, changes, may_renew_volumes)
    if further is None:
        return None
    if not any(each.moves for each in changes):
        for pod in pods:
            fork.add_pod(edited(pod, changes))
    return [*(each.action for each in changes), *_by_hand(fork, pods, kind), *further]


def unstalling(view: ClusterView, pods: Sequence[PodRecord], new: PodRecord) -> str | None:
    """For a Deployment whose newest pod finds no node while the pods that it replaces run."""
    deployment = view.controllers.deployment_of(new.namespace, new.identity.owner)
    old = [each for each in pods if each.identity.owner != new.identity.owner]
    if deployment is None or not old:
        return None
    fork, pace = view.fork(), _pace_of(deployment.strategy, deployment.replicas)
    begun = [each for each in pods if each.node and each.identity.owner == new.identity.owner]
    for pod in (each for each in pods if not each.node):
        fork.remove_pod(pod.namespace, pod.name)
    wanted = deployment.replicas - len(begun)
    looser = _Pace(0, max(0, wanted - sum(each.ready for each in old)) + 1)
    if looser.unavailable > pace.unavailable and _rolls(
        fork, old, new.replacement(), wanted, looser
    ):
        return _stop_first(looser.unavailable, deployment.replicas)
    return None


def _by_hand(view: ClusterView, pods: Sequence[PodRecord], kind: str) -> list[str]:
    """What makes the change reach the pods, where the controller does not see to that."""
    namespace, owner = pods[0].namespace, pods[0].identity.owner
    if owner is None:
        return [CREATE_AGAIN]
    known = view.controllers.deployment_of(namespace, owner)
    known = known or view.controllers.get(namespace, owner)
    parent = known and known.parent
    if parent and parent.kind not in ("Deployment", "Rollout"):
        steps = [f"make the change in the {parent.kind} {parent.name}, which owns it"]
    else:
        steps = []
    if kind == "Job":
        steps.append("create the Job again, since its template cannot be changed")
    elif kind in ("ReplicaSet", "ReplicationController") or (
        known and known.strategy.awaits_deletion
    ):
        steps.append("then delete its pods one at a time")
    elif kind == "StatefulSet" and (stuck := [each.name for each in pods if not each.node]):
        steps.append(f"then delete the Pending pod {listed(stuck)}")
    elif known and known.strategy.is_paused:
        steps.append("resume its rollout")
    return steps


def _deploy(
    fork: ClusterView, pods: Sequence[PodRecord], changes: Sequence[TemplateChange]
) -> list[str] | None:
    size, new = len(pods), _next_revision(edited(pods[0].replacement(), changes))
    known = fork.controllers.deployment_of(new.namespace, new.identity.owner)
    pace, steps = _pace_of(known.strategy if known else UpdateStrategy(), size), []
    is_tight = _startable(fork, new, size) < size
    if is_tight and not _rolls(fork.fork(), pods, new, size, pace):
        # Pods that are not Ready are stopped first, and stopping those frees no node.
        least = min(size, sum(not each.ready for each in pods) + 1)
        counts = dict.fromkeys([least, *(n for n in (2, size // 2, size - 1) if least < n < size)])
        works = (n for n in counts if _rolls(fork.fork(), pods, new, size, _Pace(0, n)))
        if (unavailable := next(works, None)) is None:
            return None
        steps.append(_stop_first(unavailable, size))
    if is_tight and len(new.placement.anti_affinity) < len(pods[0].placement.anti_affinity):
        steps.append(_RETRY)
    if any(each.moves for each in changes):
        for pod in pods:
            fork.remove_pod(pod.namespace, pod.name)
        simulate(fork, (replace(new, name=each.name, ready=True) for each in pods), explains=False)
    return steps


def _stop_first(unavailable: int, size: int) -> str:
    price = ", though it is then down for a moment" * (unavailable >= size)
    fields = f"maxSurge: 0 and maxUnavailable: {unavailable}"
    return f"set {fields} in its strategy so that the rollout can finish{price}"


def _pace_of(strategy: UpdateStrategy, size: int) -> _Pace:
    surge = scaled(strategy.max_surge, size, round_up=True)
    unavailable = scaled(strategy.max_unavailable, size, round_up=False)
    return _Pace(surge, unavailable if surge else max(unavailable, 1))


def _rolls(
    fork: ClusterView, pods: Sequence[PodRecord], new: PodRecord, size: int, pace: _Pace
) -> bool:
    """Whether the Deployment controller gets all of the new pods to run.

    Which Ready pod it stops next cannot be foreseen, so this takes the worst: one zone at a time.
    """

    def turn(pod: PodRecord) -> tuple[bool, bool, str, str]:
        node = fork.nodes.get(pod.node)
        return pod.ready, bool(node), node.labels.get(ZONE, "") if node else "", pod.node

    order = sorted(pods, key=turn)
    old, started = list(order), 0
    for _ in range(_ROUNDS):
        stopped = order[: len(order) - len(old)]
        wanted = min(size, size + pace.surge - len(old)) - started
        count = _startable(fork, new, wanted, started, stopped) if wanted > 0 else 0
        names = (f"{new.name}/{started + index}" for index in range(count))
        simulate(fork, (replace(new, name=name) for name in names), explains=False)
        if (started := started + count) >= size:
            return True
        spare = max(0, len(old) + started - (size - pace.unavailable))
        if not (count or old[:spare]):
            return False
        for pod in old[:spare]:
            fork.remove_pod(pod.namespace, pod.name)
        del old[:spare]
    return True


def _startable(
    view: ClusterView, new: PodRecord, most: int, started: int = 0, gone: Sequence[PodRecord] = ()
) -> int:
    """How many more new pods could run now. Quotas are as they were before any pod came or went."""
    if not gone and _has_single_writer(view, new):
        return 0
    quotas = view.quotas.get(new.namespace, {})
    most = min(most, admitted_by(quotas, new, gone)[0] - started)
    return int(fill(evaluate(view, new), most).placed.sum()) if most > 0 else 0


def _has_single_writer(view: ClusterView, pod: PodRecord) -> bool:
    """The scheduler may give the new pod another node, where such a volume cannot be attached."""
    claims = (view.storage.claims.find(pod.namespace, name) for name in pod.claims)
    return any(each and not each.request.is_shared for each in claims)


def _next_revision(pod: PodRecord) -> PodRecord:
    """With a new pod-template-hash, also where matchLabelKeys has put the old one in a selector."""
    labels, placement = pod.identity.labels, pod.placement
    value = labels.get(TEMPLATE_HASH, "") + "+"

    def renamed(selector: Selector) -> Selector:
        return Selector(
            tuple(
                each._replace(values=(value,)) if each.key == TEMPLATE_HASH else each
                for each in selector.requirements
            )
        )

    return replace(
        pod,
        identity=replace(pod.identity, labels={**labels, TEMPLATE_HASH: value}),
        placement=replace(
            placement,
            constraints=tuple(
                each._replace(selector=each.selector and renamed(each.selector))
                for each in placement.constraints
            ),
            affinity=tuple(t._replace(selector=renamed(t.selector)) for t in placement.affinity),
            anti_affinity=tuple(
                t._replace(selector=renamed(t.selector)) for t in placement.anti_affinity
            ),
        ),
    )


def _replace_in_turn(
    fork: ClusterView,
    pods: Sequence[PodRecord],
    changes: Sequence[TemplateChange],
    may_renew_volumes: bool,
) -> list[str] | None:
    """Each old pod is stopped before its successor starts, the highest ordinal first."""
    moves = any(each.moves for each in changes)
    trial, landed, renewed = fork.fork(), list[PodRecord](), list[PodRecord]()
    running = sorted((p for p in pods if p.node), key=lambda pod: -(pod.ordinal or 0))
    waiting = [each for each in pods if not each.node]
    for pod in waiting:
        trial.remove_pod(pod.namespace, pod.name)
    # A StatefulSet replaces no pod while another is Pending, so those must find a node first.
    owner = pods[0].identity.owner
    order = waiting + running if owner and owner.kind == "StatefulSet" else running + waiting
    for old in order if moves or waiting else order[:_ROUNDS]:
        new = replace(edited(old.replacement(), changes), ready=True)
        bound = simulate(trial, [new], explains=False)[0].pod
        if not bound.node and may_renew_volumes and _forget_volumes(trial, new):
            renewed.append(bound := simulate(trial, [new], explains=False)[0].pod)
        if not bound.node:
            return None
        landed.append(bound)
    for pod in landed if moves else ():
        fork.remove_pod(pod.namespace, pod.name)
        fork.add_pod(pod)
    for pod in renewed:
        _move_volumes(fork, pod)
    return [
        f"once the other pods hold all of the data of {pod.name}, delete that pod with its claim "
        f"{listed(pod.claims)}, so that it gets a new volume"
        for pod in renewed
    ]


def _forget_volumes(fork: ClusterView, pod: PodRecord) -> bool:
    """Returns whether the pod's claims, if made again, would get volumes wherever it lands."""
    for name in pod.claims:
        if claim := fork.storage.claims.find(pod.namespace, name):
            fork.storage.set_claim(pod.namespace, name, ClaimRecord("", claim.request))
    return bool(pod.claims) and evaluate(fork, pod).storage is not None


def _move_volumes(fork: ClusterView, pod: PodRecord) -> None:
    """Each new volume is tied to the pod's node by the labels that tied the old one."""
    node = fork.nodes.get(pod.node)
    assert node
    for _, claim in fork.storage.claims_of(pod):
        if claim and (volume := fork.storage.volumes.get(claim.volume)):
            terms = (term for reach in volume.reaches for term in reach)
            keys = {each.key for term in terms for each in term.labels.requirements}
            here = EVERYTHING.requiring({k: v for k, v in node.labels.items() if k in keys})
            fork.storage.set_volume(claim.volume, VolumeRecord(((NodeTerm(here),),), volume.disk))
