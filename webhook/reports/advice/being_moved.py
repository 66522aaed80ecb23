"""Why Ballast would not move a steered workload's running pods, and what to change."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.selectors import EVERYTHING
from webhook.api.settings import Mode, Settings
from webhook.cluster.eviction_terms import DISPOSABLE_VOLUMES
from webhook.cluster.kinds import Kind
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.decisions import Reason
from webhook.spread.rebalancing import eligibility
from webhook.spread.rebalancing.planning import plan_workload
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
_WAIT = "nothing; its moves start once that has passed"


class MoveStep(NamedTuple):
    reason: str
    meaning: str
    advice: str


class MoveAdvisor:
    def __init__(self, view: ClusterView, settings: Settings | None) -> None:
        """With no `settings`, only the workload's own obstacles are found."""
        self._fork, self._settings = view.fork(), settings

    def step_for(self, pod: PodRecord, *, is_skewed: bool) -> MoveStep | None:
        """The step to take, if any. The rebalancing mode matters only to a skewed workload."""
        fork, owner, settings = self._fork, pod.identity.owner, self._settings
        kind, namespace, name = fork.workload_of(pod)
        workload = (owner and replicas_of(fork, namespace, owner)) or SpreadWorkload(
            WorkloadName(namespace, kind, name), None, [pod], rules_for(fork, pod)
        )
        steps = list(self._lasting_obstacles(workload))
        if steps and steps[0].reason in _FOR_GOOD:
            if steps[0].reason == SkipReason.NOT_REPLACEABLE and owner and not owner.tolerates_pins:
                steps[0] = steps[0]._replace(advice=_BY_HAND)
            return steps[0] if is_skewed else None
        if settings and is_skewed:
            steps += self._obstacles_today(workload, settings, may_plan=not steps)
        advice = "; and ".join(dict.fromkeys(each.advice for each in steps))
        return steps[0]._replace(advice=advice) if steps else None

    def _lasting_obstacles(self, workload: SpreadWorkload) -> Iterator[MoveStep]:
        fork, pod = self._fork, workload.pods[0]
        settings = self._settings or Settings(namespaces=EVERYTHING)
        never = eligibility.why_never(fork, workload, settings)
        for skip in filter(None, (never, eligibility.why_pod_is_skipped(fork, pod))):
            yield _step(skip)
            if skip.reason in _FOR_GOOD:
                return
        no_surge = eligibility.why_no_surge(fork, workload)
        if no_surge and not workload.terms(settings).evict_first:
            yield from (_step(no_surge, advice) for advice in self._to_surge(workload))

    def _to_surge(self, workload: SpreadWorkload) -> Iterator[str]:
        """How to let a replacement start first.

        Evicting first costs a pod, so it is the last resort.
        """
        fork, (namespace, kind, name) = self._fork, workload.name
        deployment = fork.controllers.by_kind[Kind.DEPLOYMENTS].find(namespace, name)
        if kind == "Deployment" and deployment:
            strategy = deployment.strategy._replace(surges=True)
            surging = deployment._replace(strategy=strategy)
            fork.set_controller(Kind.DEPLOYMENTS, namespace, name, surging)
            rest = eligibility.why_no_surge(fork, workload)
            fork.set_controller(Kind.DEPLOYMENTS, namespace, name, deployment)
            if rest is None or TEMPLATE_HASH in rest.detail:
                if not deployment.strategy.surges:
                    yield "set its strategy to RollingUpdate with `maxSurge: 1`"
                if rest:
                    yield f"take {TEMPLATE_HASH} out of its Services' and budgets' selectors"
                return
        policies = [rule.policy for rule in workload.rules if rule.policy]
        refusing = [each.title for each in policies if each.rebalance.evict_first is False]
        yield from (f"remove `rebalance.evictFirst: false` from {each}" for each in refusing)
        clusters = filter(None, (each.overridden if each.namespace else each for each in policies))
        title = next((each.title for each in clusters if not each.audit), None)
        where = title or f"a SpreadPolicy that selects it by {_keys(workload)}"
        yield f"if it can run a pod short, set `rebalance.evictFirst: true` in {where}"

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
            if mode is Mode.OFF:
                yield _step(Skip(SkipReason.OFF), advice)
            else:
                yield MoveStep(Reason.AUDITED.value, "rebalancing only reports its moves", advice)


def _to_enforce(workload: SpreadWorkload, settings: Settings) -> Iterator[str]:
    own = [rule.policy for rule in workload.rules if rule.policy]
    policies = [*own, *filter(None, (each.overridden for each in own))]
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
