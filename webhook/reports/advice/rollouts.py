"""What else it takes to finish the rollout that a change to a template starts.

The old pods keep the old rules until they are gone. A Deployment of up to three replicas stops no
pod before a new one runs, so the rollout of a change that would work may never finish.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.selectors import Selector
from webhook.cluster.controllers import UpdateStrategy
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.quota import admitted_by
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import ClaimRecord
from webhook.inputs.rollouts import RollingLimits, Strategy
from webhook.reports.advice.template_changes import TemplateChange, edited, listed
from webhook.reports.rollouts.controllers import Goal, Replicated, RolloutPace, Stateful
from webhook.reports.rollouts.pod_factory import PodFactory
from webhook.reports.rollouts.provisioning import attached_elsewhere
from webhook.reports.rollouts.stage import Stage
from webhook.scheduling import evaluate, simulate
from webhook.scheduling.filling import fill

# A rollout that gets through this many rounds is taken to finish, since it reuses the room that
# each round frees.
_ROUNDS = 12
CREATE_AGAIN = "create the pod again"
# The scheduler of 1.34 does not retry a pod when the pod whose anti-affinity kept it out has gone.
_RETRY = "delete any new pod that stays Pending once an old one has gone, to save a 5-minute wait"


def pods_of_workload(view: ClusterView, pod: PodRecord) -> list[PodRecord]:
    """The pods of every revision of a pod's workload, except those being deleted."""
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
    fork.storage.recount()  # Otherwise each trial would count the same nodes' disks again.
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
    """The step that finishes a rollout whose new pod finds no node while the old pods run."""
    deployment = view.controllers.deployment_of(new.namespace, new.identity.owner)
    old = [each for each in pods if each.identity.owner != new.identity.owner]
    if deployment is None or not old:
        return None
    fork, pace = view.fork(), _pace_of(deployment.strategy, deployment.replicas)
    begun = [each for each in pods if each.node and each.identity.owner == new.identity.owner]
    for pod in (each for each in pods if not each.node):
        fork.remove_pod(pod.namespace, pod.name)
    wanted = deployment.replicas - len(begun)
    unavailable = max(0, wanted - sum(each.ready for each in old)) + 1
    if unavailable > pace.unavailable and _rolls(
        fork, old, new.replacement(), wanted, RolloutPace(0, unavailable)
    ):
        return _stop_first(unavailable, deployment.replicas)
    return None


def _by_hand(view: ClusterView, pods: Sequence[PodRecord], kind: str) -> list[str]:
    """The manual steps that make a change reach the pods, where the controller does not."""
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
    is_tight = not _could_all_start(fork, new, size)
    if is_tight and not _rolls(fork, pods, new, size, pace):
        # Pods that are not Ready are stopped first, and stopping those frees no node.
        least = min(size, sum(not each.ready for each in pods) + 1)
        counts = dict.fromkeys([least, *(n for n in (2, size // 2, size - 1) if least < n < size)])
        works = (n for n in counts if _rolls(fork, pods, new, size, RolloutPace(0, n)))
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


def _pace_of(strategy: UpdateStrategy, size: int) -> RolloutPace:
    limits = RollingLimits(strategy.max_surge, strategy.max_unavailable)
    return RolloutPace.of(Strategy(rolling_update=limits), size)


def _rolls(
    view: ClusterView, pods: Sequence[PodRecord], new: PodRecord, size: int, pace: RolloutPace
) -> bool:
    """Whether the Deployment controller gets all of the new pods to run."""
    factory, strategy = PodFactory(new), Strategy(rolling_update=RollingLimits(*pace))
    goal = Goal(view.workload_of(new), size, [*pods], factory, factory, strategy)
    deployment = Replicated(Stage(view), goal)
    return all(deployment.step() for _ in range(_ROUNDS)) or deployment.setback is None


def _could_all_start(view: ClusterView, new: PodRecord, size: int) -> bool:
    """Whether all the new pods fit beside the old ones. The rollout then needs no simulating."""
    evaluation, quotas = evaluate(view, new), view.quotas.get(new.namespace, {})
    if admitted_by(quotas, new)[0] < size or attached_elsewhere(view, new, evaluation.passing()):
        return False
    return int(fill(evaluation, size).placed.sum()) >= size


def _next_revision(pod: PodRecord) -> PodRecord:
    """The pod with a new pod-template-hash, also in the selectors that matchLabelKeys filled in."""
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
    """Stop each old pod before its successor starts, the highest ordinal first."""
    moves = any(each.moves for each in changes)
    stage, landed, renewed = Stage(fork), list[PodRecord](), list[PodRecord]()
    ordered = sorted(pods, key=lambda pod: pod.ordinal or 0)
    running, waiting = [e for e in ordered if e.node], [e for e in ordered if not e.node]
    for pod in waiting:
        stage.stop(pod)
    # A StatefulSet replaces no pod while another is Pending. Other workloads' pods are deleted by
    # hand.
    owner = pods[0].identity.owner
    groups = [ordered] if owner and owner.kind == "StatefulSet" else [running, waiting]
    for group in filter(None, groups if moves or waiting else [running[-_ROUNDS:]]):
        new = [replace(edited(each.replacement(), changes), ready=True) for each in group]
        factory = PodFactory(new[0])
        goal = Goal(fork.workload_of(new[0]), len(new), group, factory, factory, successors=new)
        controller = Stateful(stage, goal)
        controller.advance()
        while controller.setback:
            pod = controller.setback.pod
            if pod in renewed or not (may_renew_volumes and _forget_volumes(stage.view, pod)):
                return None
            renewed.append(pod)
            controller.advance()
        landed += controller.new
    for pod in landed if moves else ():
        fork.remove_pod(pod.namespace, pod.name)
        fork.add_pod(pod)
    for pod in renewed:
        _copy_volumes(stage.view, fork, pod)
    return [
        f"once the other pods hold all of the data of {pod.name}, delete that pod with its claim "
        f"{listed(pod.claims)}, so that it gets a new volume"
        for pod in renewed
    ]


def _forget_volumes(fork: ClusterView, pod: PodRecord) -> bool:
    """Unbind the pod's claims. Returns whether they would get volumes wherever the pod lands."""
    for name in pod.claims:
        if claim := fork.storage.claims.find(pod.namespace, name):
            fork.storage.set_claim(pod.namespace, name, ClaimRecord("", claim.request))
    return bool(pod.claims) and evaluate(fork, pod).storage is not None


def _copy_volumes(source: ClusterView, fork: ClusterView, pod: PodRecord) -> None:
    for name, claim in source.storage.claims_of(pod):
        if claim and (volume := source.storage.volumes.get(claim.volume)):
            fork.storage.set_volume(claim.volume, volume)
            fork.storage.set_claim(pod.namespace, name, claim)
