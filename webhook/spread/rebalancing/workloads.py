"""The unit that is rebalanced: the pods of one controller, and the settings that apply to them."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.api.settings import Mode, Settings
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


class SpreadWorkload(NamedTuple):
    name: WorkloadName
    owner: Owner | None
    pods: list[PodRecord]  # Never empty.
    rules: tuple[SpreadRule, ...]

    @property
    def namespace(self) -> str:
        return self.name.namespace

    def terms(self, settings: Settings) -> RebalanceTerms:
        """A policy's word stands above the flags, except Off. Among policies, caution wins."""
        own = [rule.policy.rebalance for rule in self.rules if rule.policy]
        mode = _most_cautious([each.mode for each in own if each.mode] or [settings.rebalance])
        if settings.rebalance is Mode.OFF:
            mode = Mode.OFF
        waits = [each.after for each in own if each.after is not None]
        evictions = [each.evict_first for each in own if each.evict_first is not None]
        return RebalanceTerms(
            _most_cautious([mode, settings.mode]),
            max(waits, default=settings.rebalance_after),
            bool(evictions) and all(evictions),
        )


def replicas_of(view: ClusterView, namespace: str, owner: Owner) -> SpreadWorkload | None:
    if not (pods := list(view.pods.owned_by(namespace, owner))):
        return None
    name = WorkloadName(namespace, *view.controllers.workload_of(namespace, owner))
    return SpreadWorkload(name, owner, pods, rules_for(view, pods[0]))


def spread_workloads(view: ClusterView) -> Iterator[SpreadWorkload]:
    """Those that a constraint or a policy may spread. Bare pods that are alike count as one."""
    seen = set()
    for pod, _ in view.pods.samples():
        identity, owner = pod.identity, pod.identity.owner
        if identity.is_daemon or identity.mirror or owner in seen:
            continue
        if not (pod.placement.constraints or rules_for(view, pod)):
            continue
        if owner is None:
            group = bare_group(pod)
            name = WorkloadName(pod.namespace, "Pods", str(group.selector) if group else pod.name)
            yield SpreadWorkload(name, None, [pod], rules_for(view, pod))
        elif replicas := replicas_of(view, pod.namespace, owner):
            seen.add(owner)
            yield replicas


def _most_cautious(modes: list[Mode]) -> Mode:
    return min(modes, key=_BY_CAUTION.index)
