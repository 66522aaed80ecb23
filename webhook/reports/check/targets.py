"""A workload that a change affects, both as the files have it and as the cluster has it."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property

from msgspec.structs import replace

from webhook.api.requests import Demand
from webhook.api.selectors import selector_of
from webhook.apiserver import Surroundings
from webhook.cluster.pod_identity import REVISION_LABELS, Owner, PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.inputs.autoscalers import ScaleRange
from webhook.inputs.fields import Field
from webhook.inputs.rollouts import RolloutSpec, images_digest, read_rollout
from webhook.inputs.workloads import Workload, is_built_in
from webhook.kube import resources
from webhook.kube.isolation import ObjectName
from webhook.reports.check.change import is_hook, name_of_workload
from webhook.reports.check.templates import factory_of, injected_demand, with_sidecars
from webhook.reports.rollouts.controllers import Goal
from webhook.reports.rollouts.pod_factory import PodFactory

_ROLLING_KINDS = {"Deployment", "StatefulSet", "DaemonSet", "Rollout"}
# Kubernetes supports no more pods than this in a cluster.
_MOST_PODS = 150_000


class Scale(StrEnum):
    """The size of each workload that has a HorizontalPodAutoscaler or a ScaledObject."""

    CURRENT = ""
    MINIMUM = "at the autoscaler's minimum"
    MAXIMUM = "at the autoscaler's maximum"


class CheckTarget:
    def __init__(
        self,
        view: ClusterView,
        workload: Workload,
        live: Workload | None,
        surroundings: tuple[Surroundings, Surroundings],
        ranges: tuple[ScaleRange | None, ScaleRange | None],
    ) -> None:
        """In each pair, the first item is from before the change and the second from after it."""
        self.name, self.workload, self.live = name_of_workload(workload), workload, live
        self._view, (self._before, self._after) = view, surroundings
        self._old_range, self.scale_range = ranges
        self.running = _pods_of(view, workload)
        self.spec = self._spec_of(workload)
        self.has_new_domains = False  # A policy in the files sends its next pods elsewhere.
        if max(workload.replicas, ranges[1].most if ranges[1] else 0) > _MOST_PODS:
            raise workload.document.error(f"a cluster can hold at most {_MOST_PODS:,} pods")

    @property
    def is_transient(self) -> bool:
        """Whether the pods only have to be able to start, since they end soon or are suspended."""
        document = self.workload.document
        is_suspended = Field(document.body).at("spec", "suspend").value is True
        return self.name.kind == "CronJob" or is_suspended or is_hook(document)

    @property
    def has_rollouts(self) -> bool:
        return self.name.kind in _ROLLING_KINDS

    @cached_property
    def has_new_template(self) -> bool:
        """Whether the template is known to change, so that applying the file starts a rollout."""
        if not (self.live and self.has_rollouts):
            return False
        if images_digest(self.live.document) not in ("", images_digest(self.workload.document)):
            return True
        return self._new.shape != self._factory(self.live, self._after, is_next=True).shape

    @cached_property
    def is_scheduled_differently(self) -> bool:
        """Whether a template, a default or a policy changes where its next pods may run."""
        today = self.live and self._factory(self.live, self._before, is_next=True)
        return today is not None and (self.has_new_domains or self._new.shape != today.shape)

    @property
    def is_affected(self) -> bool:
        """Whether other objects in the files affect the workload's next pods."""
        is_refused_anew = self.refusals(True) != self.refusals(False)
        return (
            self.is_scheduled_differently
            or is_refused_anew
            or self._new.unknowns != self._old.unknowns
        )

    @property
    def name_in_whatif(self) -> ObjectName:
        """What-if names an operator's pods by the StatefulSet or Deployment that owns them."""
        pod = self._sample or self.next.pod
        return self._view.workload_of(pod) if pod.identity.owner else self.name

    @property
    def omits_size(self) -> bool:
        """Whether the file leaves `replicas` to the cluster."""
        written = Field(self.workload.document.body).at("spec", "replicas")
        return self.live is not None and not written

    @property
    def may_exist(self) -> bool:
        """Whether the workload may be running already. With no cluster to ask, any workload may."""
        return self.live is not None or self._before.client is None

    @cached_property
    def next(self) -> PodFactory:
        return with_sidecars(self._new, self._sidecars)

    @property
    def growth(self) -> int:
        """How many more millicores the workload requests after the change, at its largest size."""
        wanted = self.size(Scale.MAXIMUM, True) * self.next.pod.demand.requests.get("cpu", 0)
        return wanted - sum(pod.demand.requests.get("cpu", 0) for pod in self.running)

    def version(self, is_changed: bool) -> Workload:
        return self.workload if is_changed or self.live is None else self.live

    def refusals(self, is_changed: bool) -> Sequence[str]:
        """Why the API server would refuse the object or its pods."""
        if not is_changed:
            return self._old.refusals if self.live else []
        selector, live = self.spec.selector, self.live and self._spec_of(self.live).selector
        labels = self.workload.pod.metadata.labels or {}
        if selector is None and _is_rolled_out(self.workload):
            return ["it has no selector"]
        if selector and not selector_of(selector).matches(labels):
            return ["its selector does not match its template's labels"]
        if selector and live and selector_of(selector) != selector_of(live):
            return ["its selector cannot be changed"]
        written = Field(self.workload.document.body).at("spec", "strategy")
        if self.spec.strategy.type == "Recreate" and written.at("rollingUpdate"):
            return ["a strategy of Recreate cannot have a rollingUpdate"]
        if self.live and self.name.kind == "StatefulSet":
            if self._new.claims != self._old.claims:
                return ["its volumeClaimTemplates cannot be changed"]
            if _is_in_order(self.workload) != _is_in_order(self.live):
                return ["its podManagementPolicy cannot be changed"]
        return self._new.refusals

    def size(self, scale: Scale, is_changed: bool) -> int:
        workload = self.version(is_changed)
        size, limits = workload.replicas, self.scale_range if is_changed else self._old_range
        if self.live and self.omits_size:
            size = self.live.replicas
        # An autoscaler leaves a workload of zero replicas alone.
        if limits is None or (size == 0 and limits.least):
            return size
        least = min(max(1, limits.least), limits.most)  # Zero pods would show no problem.
        within = min(max(size, limits.least), limits.most)
        return {Scale.CURRENT: within, Scale.MINIMUM: least, Scale.MAXIMUM: limits.most}[scale]

    def goal(self, scale: Scale, is_changed: bool) -> Goal:
        """What the controller works towards. It replaces pods only if their scheduling changes."""
        workload, size = self.version(is_changed), self.size(scale, is_changed)
        if self.live is None or (is_changed and not self.running):
            return self._goal(workload, size, self.next, None)
        same = self._factory(self.live, self._after) if is_changed else self._old
        same = with_sidecars(same, self._sidecars)
        if self._sample and self.name.kind != "DaemonSet":  # A DaemonSet's pod names its node.
            same = same.placed_like(self._sample)
        moves = is_changed and self.has_rollouts and self.is_scheduled_differently
        return self._goal(workload, size, same, self.next if moves else None)

    def later_revision(self, is_changed: bool) -> PodFactory:
        """The same template, as a revision that no pod has yet."""
        name, workload = f"{self.name.name}-later", self.version(is_changed)
        sibling = self._sample.identity if self._sample else None
        if workload.pods.controller == "ReplicaSet":
            owner = Owner("apps/v1", "ReplicaSet", name, f"later/{self.name}")
            sibling = PodIdentity(
                self.name.namespace, dict.fromkeys(REVISION_LABELS, "later"), owner
            )
        around = self._after if is_changed else self._before
        return with_sidecars(factory_of(self._view, workload, around, sibling), self._sidecars)

    def _goal(
        self, workload: Workload, size: int, same: PodFactory, new: PodFactory | None
    ) -> Goal:
        spec, written = self._spec_of(workload), Field(workload.document.body).at("spec")
        strategy = spec.strategy if self.name.kind == "Deployment" else spec.update_strategy
        in_order = _is_in_order(workload)
        first = written.at("ordinals", "start").number(0)
        return Goal(self.name, size, self.running, same, new, strategy, in_order, first)

    @cached_property
    def _new(self) -> PodFactory:
        return self._factory(self.workload, self._after, is_next=True)

    @cached_property
    def _old(self) -> PodFactory:
        assert self.live
        return self._factory(self.live, self._before)

    @cached_property
    def _sample(self) -> PodRecord | None:
        """A pod of the revision that most of the workload's pods have."""
        kinds = Counter((each.identity.owner, each.demand) for each in self.running)
        return max(self.running, key=lambda p: kinds[p.identity.owner, p.demand], default=None)

    @cached_property
    def _sidecars(self) -> Demand | None:
        return injected_demand(self._sample, self._old) if self._sample and self.live else None

    def _factory(self, of: Workload, around: Surroundings, *, is_next: bool = False) -> PodFactory:
        sibling = self._sample.identity if self._sample else None
        if sibling and is_next:  # A new revision of a Deployment has a ReplicaSet of its own.
            is_own = sibling.owner is not None and sibling.owner.kind == self.name.kind
            sibling = replace(sibling, labels={}) if is_own else None
        return factory_of(self._view, of, around, sibling)

    @staticmethod
    def _spec_of(workload: Workload) -> RolloutSpec:
        return read_rollout(workload.document) if _is_rolled_out(workload) else RolloutSpec()


def _is_rolled_out(workload: Workload) -> bool:
    kinds = (each.kind for each in resources.ROLLED_OUT)
    return is_built_in(workload.document) and workload.kind in kinds


def _is_in_order(workload: Workload) -> bool:
    return Field(workload.document.body).at("spec", "podManagementPolicy").text() != "Parallel"


def _pods_of(view: ClusterView, workload: Workload) -> list[PodRecord]:
    name = name_of_workload(workload)
    return [
        pod
        for pod in view.pods.in_namespace(name.namespace)
        if not (pod.terminating or pod.identity.released)
        and (view.workload_of(pod) == name or workload.has_made(pod.namespace, pod.identity.labels))
    ]
