"""An operator's custom resource that already has pods.

Ballast does not read such resources from a cluster. So it compares the file with the running pods.
"""

from functools import cached_property

from msgspec.structs import astuple, replace

from webhook.api.requests import Amounts, Demand
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.volume_records import VolumeRequest
from webhook.inputs.rollouts import STOP_FIRST
from webhook.reports.check.targets import CheckTarget, Scale
from webhook.reports.rollouts.controllers import Goal
from webhook.reports.rollouts.pod_factory import PodFactory


class OperatorTarget(CheckTarget):
    @property
    def has_rollouts(self) -> bool:
        """Ballast does not know how an operator surges, so each pod stops before it is replaced."""
        return False

    def size(self, scale: Scale, is_changed: bool) -> int:
        if (limits := self.scale_range) is None:
            return self.workload.replicas
        return min(max(len(self.running), limits.least), limits.most)

    @cached_property
    def next(self) -> PodFactory:
        """The next pods keep any request that is not in the file, as the operator may add it."""
        written, pod = self._new.pod, self._model
        pairs = zip(astuple(written.demand), astuple(pod.demand), strict=True)
        demand = Demand(*(_larger(*each) for each in pairs))
        if astuple(demand) != astuple(pod.demand) or _rules(written) != _rules(pod):
            placement = replace(written.placement, ephemeral=pod.placement.ephemeral)
            identity = replace(
                pod.identity, labels={**written.identity.labels, **pod.identity.labels}
            )
            pod = replace(pod, identity=identity, demand=demand, placement=placement)
        return self._new._replace(pod=pod, claims=self._own_claims or self._new.claims)

    def goal(self, scale: Scale, is_changed: bool) -> Goal:
        current = self.next._replace(pod=self._model)
        new = None if self.next.pod is self._model else self.next
        goal = Goal(self.name, self.size(scale, True), self.running, current, new, STOP_FIRST)
        if not current.claims:
            return goal
        pods = sorted(self.running, key=lambda each: (each.ordinal or 0, each.name))
        again = [replace(self.next.pod, name=e.name, claims=e.claims, ready=True) for e in pods]
        return goal._replace(successors=again)

    @cached_property
    def _model(self) -> PodRecord:
        """A pod like the running ones, with only the claims that they all share."""
        assert self._sample
        shared = () if self._own_claims else self._sample.claims
        return replace(self._sample.replacement(), claims=shared)

    @cached_property
    def _own_claims(self) -> tuple[tuple[str, VolumeRequest], ...]:
        """The claims that each pod has to itself. An added pod would get claims like these."""
        assert self._sample
        if not (self._new.claims or len({each.claims for each in self.running}) > 1):
            return ()
        claims = self._view.storage.claims_of(self._sample)
        return tuple((name, claim.request) for name, claim in claims if claim)


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in {**second, **first}}


def _rules(pod: PodRecord) -> tuple[object, ...]:
    """The rules that can keep the pod off a node."""
    placement = pod.placement
    hard = [each for each in placement.constraints if each.hard]
    return placement.rules, hard, placement.affinity, placement.anti_affinity, placement.priority
