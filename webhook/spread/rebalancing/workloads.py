"""The unit that is rebalanced: the pods of one controller, and the settings that apply to them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.api.settings import Mode, Settings
from webhook.api.spread_policy import RebalancePolicy
from webhook.cluster.pod_identity import Owner
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.rules import SpreadRule, rules_for
from webhook.spread.workloads import WorkloadName, bare_group

_BY_CAUTION = list(Mode)


class RebalanceTerms(NamedTuple):
    mode: Mode
    after: float
    evict_first: bool

    def limited_by(self, policies: Iterable[RebalancePolicy]) -> "RebalanceTerms":
        """These terms, changed only in the fields in which a policy is more cautious."""
        mode, after, evict_first = self
        for asked in policies:
            mode = _most_cautious([mode, asked.mode or mode])
            after = max(after, asked.after or 0.0)
            evict_first &= asked.evict_first is not False
        return RebalanceTerms(mode, after, evict_first)

    def exceeded_by(self, asked: RebalancePolicy) -> Iterator[str]:
        """The fields in which a policy asks for more moves than these terms allow."""
        if asked.mode and _most_cautious([asked.mode, self.mode]) is not asked.mode:
            yield "mode"
        if asked.after is not None and asked.after < self.after:
            yield "after"
        if asked.evict_first and not self.evict_first:
            yield "evictFirst"


class SpreadWorkload(NamedTuple):
    name: WorkloadName
    owner: Owner | None
    pods: list[PodRecord]  # There is at least one.
    rules: tuple[SpreadRule, ...]

    @property
    def namespace(self) -> str:
        return self.name.namespace

    @property
    def is_bent(self) -> bool:
        """Whether Ballast has let some of its pods past a hard constraint."""
        return any(pod.bends for pod in self.pods)

    def terms(self, settings: Settings, *, straightening: bool = False) -> RebalanceTerms:
        """A team's policy can only make the cluster's terms more cautious.

        Audit still makes the moves that straighten what Ballast itself bent.
        """
        teams = (rule.policy for rule in self.rules if rule.policy and rule.policy.namespace)
        terms = self.cluster_terms(settings).limited_by(each.rebalance for each in teams)
        if straightening and terms.mode is Mode.AUDIT:
            return terms._replace(mode=_most_cautious([Mode.ENFORCE, settings.mode]))
        return terms

    def cluster_terms(self, settings: Settings) -> RebalanceTerms:
        """A SpreadPolicy overrides the flags, unless rebalancing is Off.

        If several policies apply, the most cautious value wins. A SpreadPolicy's terms apply even
        where a team's policy has replaced its spread rule. A SpreadPolicy in Audit mode can forbid
        moves, but can allow none.
        """
        policies = (rule.policy for rule in self.rules if rule.policy)
        clusters = (each.overridden if each.namespace else each for each in policies)
        every = [each for each in clusters if each]
        own = [each.rebalance for each in every if not each.audit]
        mode = _most_cautious([each.mode for each in own if each.mode] or [settings.rebalance])
        if settings.rebalance is Mode.OFF:
            mode = Mode.OFF
        waits = [each.after for each in own if each.after is not None]
        evictions = [each.evict_first for each in own if each.evict_first is not None]
        terms = RebalanceTerms(
            _most_cautious([mode, settings.mode]),
            max(waits, default=settings.rebalance_after),
            bool(evictions) and all(evictions),
        )
        return terms.limited_by(each.rebalance for each in every if each.audit)


def replicas_of(view: ClusterView, namespace: str, owner: Owner) -> SpreadWorkload | None:
    if not (pods := list(view.pods.owned_by(namespace, owner))):
        return None
    name = WorkloadName(namespace, *view.controllers.workload_of(namespace, owner))
    return SpreadWorkload(name, owner, pods, rules_for(view, pods[0]))


def spread_workloads(view: ClusterView) -> Iterator[SpreadWorkload]:
    """The workloads with a spread constraint or policy. Bare pods that are alike count as one."""
    seen = set()
    for pod, _ in view.pods.samples():
        identity, workload = pod.identity, None
        if identity.belongs_to_node or identity.owner in seen:
            continue
        with view.skipped.confine(view.workload_of(pod)):
            workload = _spread_workload_of(view, pod)
        if workload:
            if workload.owner:
                seen.add(workload.owner)
            yield workload


def _spread_workload_of(view: ClusterView, pod: PodRecord) -> SpreadWorkload | None:
    if not (pod.placement.constraints or rules_for(view, pod)):
        return None
    if owner := pod.identity.owner:
        return replicas_of(view, pod.namespace, owner)
    group = bare_group(pod)
    name = WorkloadName(pod.namespace, "Pods", str(group.selector) if group else pod.name)
    return SpreadWorkload(name, None, [pod], rules_for(view, pod))


def _most_cautious(modes: list[Mode]) -> Mode:
    return min(modes, key=_BY_CAUTION.index)
