"""Why Ballast would not move a steered workload's running pods, and what to change."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.selectors import EVERYTHING
from webhook.api.settings import Mode, Settings
from webhook.api.spread_policy import SpreadPolicy
from webhook.cluster.eviction_terms import DISPOSABLE_VOLUMES
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.decisions import Reason
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.planning import plan_workload
from webhook.spread.rebalancing.rule_skew import excess_of, skews_of
from webhook.spread.rebalancing.skips import Skip, SkipReason
from webhook.spread.rebalancing.workloads import SpreadWorkload, replicas_of
from webhook.spread.rules import rules_for
from webhook.spread.workloads import WorkloadName

_BY_HAND = (
    "if its operator replaces a pod at no cost, delete the pods in its fullest domain one at a "
    "time; Ballast steers each replacement"
)
_ADVICE = {
    SkipReason.OPTED_OUT: "remove {} from the workload, its pod template and its namespace",
    SkipReason.NOT_REPLACEABLE: "nothing; deleting one of its pods would lose that pod's work",
    SkipReason.NOTEBOOK: "nothing; a move would lose its user's work",
    SkipReason.VOLUME: "keep its data on storage that every domain reaches",
    SkipReason.NOT_PINNED: "read `ballast explain` for one of its pods",
    SkipReason.BUDGET: "select its pods with one PodDisruptionBudget, which allows an eviction",
    SkipReason.QUOTA: "raise the ResourceQuota {} by one pod's worth",
    SkipReason.NO_ROOM: "add a node to the domain that is short of its pods",
    SkipReason.NO_GAIN: "add a node that is in an emptiest domain of each of its keys",
}
# No change to the workload or to a setting removes these reasons.
_FOR_GOOD = (SkipReason.NOT_REPLACEABLE, SkipReason.NOTEBOOK)
_RESTART = "restart its rollout, or ask whoever runs Ballast to turn on rebalancing for it"
_WAIT = "nothing; its moves start once that has passed"


class MoveStep(NamedTuple):
    reason: str
    meaning: str
    advice: str


class MoveAdvisor:
    def __init__(self, view: ClusterView, settings: Settings | None) -> None:
        """With no `settings`, only the workload's own obstacles are found."""
        self._fork, self._settings = view.fork(), settings

    def step_for(
        self, pod: PodRecord, recorded_mode: Mode | None, *, is_skewed: bool
    ) -> MoveStep | None:
        """The step to take, if any. The rebalancing mode matters only to a skewed workload.

        A reader who has no `settings` may know that mode from the status of a policy.
        """
        fork, owner, settings = self._fork, pod.identity.owner, self._settings
        kind, namespace, name = fork.workload_of(pod)
        workload = (owner and replicas_of(fork, namespace, owner)) or SpreadWorkload(
            WorkloadName(namespace, kind, name), None, [pod], rules_for(fork, pod)
        )
        if settings and not is_skewed and any(rule.declared for rule in workload.rules):
            # A domain may be short of its minimum, or a pod may be outside the policy's domains.
            is_skewed = bool(excess_of(skews_of(fork, workload)))
        steps = list(self._lasting_obstacles(workload))
        if steps and steps[0].reason in _FOR_GOOD:
            if steps[0].reason == SkipReason.NOT_REPLACEABLE and owner and not owner.tolerates_pins:
                steps[0] = steps[0]._replace(advice=_BY_HAND)
            return steps[0] if is_skewed else None
        if is_skewed and settings:
            steps += self._obstacles_today(workload, settings, may_plan=not steps)
        elif is_skewed and recorded_mode in (Mode.OFF, Mode.AUDIT):
            steps.append(_not_enforced(recorded_mode, _RESTART))
        advice = "; and ".join(dict.fromkeys(each.advice for each in steps))
        return steps[0]._replace(advice=advice) if steps else None

    def _lasting_obstacles(self, workload: SpreadWorkload) -> Iterator[MoveStep]:
        fork, pod = self._fork, workload.pods[0]
        settings = self._settings or Settings(namespaces=EVERYTHING)
        never = eligibility.why_never(fork, workload, settings)
        for skip in filter(None, (never, _why_it_stays(fork, pod))):
            yield _step(skip)
            if skip.reason in _FOR_GOOD:
                return
        no_surge = eligibility.why_no_surge(fork, workload)
        if no_surge and not workload.terms(settings).evict_first:
            # A pod that can start first loses nothing, so evicting first is the last resort.
            to_surge = list(self._to_surge(workload))
            yield from (_step(no_surge, advice) for advice in to_surge or _to_evict_first(workload))
            if refusal := eligibility.why_refused(fork, workload, pod, surges=bool(to_surge)):
                yield _step(refusal)

    def _to_surge(self, workload: SpreadWorkload) -> Iterator[str]:
        """How to let a replacement start first. An operator would undo an edit to its workload."""
        fork, (namespace, kind, name) = self._fork, workload.name
        deployment = fork.controllers.by_kind[Kind.DEPLOYMENTS].find(namespace, name)
        if kind != "Deployment" or deployment is None or deployment.parent:
            return
        surging = deployment._replace(strategy=deployment.strategy._replace(surges=True))
        fork.set_controller(Kind.DEPLOYMENTS, namespace, name, surging)
        rest = eligibility.why_no_surge(fork, workload)
        fork.set_controller(Kind.DEPLOYMENTS, namespace, name, deployment)
        if rest is None or TEMPLATE_HASH in rest.detail:
            if not deployment.strategy.surges:
                yield "set its strategy to RollingUpdate with `maxSurge: 1`"
            if rest:
                yield f"take {TEMPLATE_HASH} out of its Services' and budgets' selectors"

    def _obstacles_today(
        self, workload: SpreadWorkload, settings: Settings, *, may_plan: bool
    ) -> Iterator[MoveStep]:
        mode = workload.terms(settings).mode
        if may_plan and mode is not Mode.OFF:
            # Each plan stays in the fork, since all workloads compete for the same room.
            planned = plan_workload(self._fork, workload, settings, first_gain=True)
            if planned is None:
                return
            if planned.skip and not planned.moves:
                yield _step(planned.skip)
            mode = planned.terms(settings).mode
        for advice in () if mode is Mode.ENFORCE else _to_enforce(workload, settings):
            yield _not_enforced(mode, advice)


def _why_it_stays(view: ClusterView, pod: PodRecord) -> Skip | None:
    """A reader who may not list volumes takes a claim that many nodes can mount to tie no pod."""
    if Kind.VOLUMES in view.unseen and not eligibility.exclusive_claim(view, pod):
        pod = replace(pod, claims=())
    return eligibility.why_pod_is_skipped(view, pod)


def _not_enforced(mode: Mode, advice: str) -> MoveStep:
    if mode is Mode.OFF:
        return _step(Skip(SkipReason.OFF), advice)
    return MoveStep(Reason.AUDITED.value, "rebalancing only reports its moves", advice)


def _policies(workload: SpreadWorkload) -> list[SpreadPolicy]:
    """Those that have a say in its moves, which an overridden SpreadPolicy still has."""
    own = [rule.policy for rule in workload.rules if rule.policy]
    return [*own, *filter(None, (each.overridden for each in own))]


def _to_evict_first(workload: SpreadWorkload) -> Iterator[str]:
    policies = _policies(workload)
    title = next((each.title for each in policies if not (each.namespace or each.audit)), None)
    for policy in policies:
        if policy.rebalance.evict_first is False and policy.title != title:
            yield f"remove `rebalance.evictFirst: false` from {policy.title}"
    where = title or f"a SpreadPolicy that selects it by {_keys(workload)}"
    yield f"if it can run a pod short, set `rebalance.evictFirst: true` in {where}"


def _to_enforce(workload: SpreadWorkload, settings: Settings) -> Iterator[str]:
    policies = _policies(workload)
    for policy in policies:
        if policy.rebalance.mode not in (None, Mode.ENFORCE):
            yield f"set `rebalance.mode: Enforce` in {policy.title}"
    has_a_say = any(each.rebalance.mode and not (each.namespace or each.audit) for each in policies)
    if settings.rebalance is Mode.OFF or (settings.rebalance is Mode.AUDIT and not has_a_say):
        yield "set rebalance.mode to Enforce in Ballast's chart, or use its overlay rebalance"


def _keys(workload: SpreadWorkload) -> str:
    return " or ".join(rule.key for rule in workload.rules)


def _step(skip: Skip, advice: str = "") -> MoveStep:
    if DISPOSABLE_VOLUMES in skip.detail:
        advice = f"if its data may be lost, list it in the pod annotation {DISPOSABLE_VOLUMES}"
    advice = advice or _ADVICE.get(skip.reason, _WAIT).format(skip.detail)
    return MoveStep(skip.reason.value, str(skip), advice)
