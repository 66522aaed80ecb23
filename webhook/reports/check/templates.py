"""A workload's template as the pods that it would make, and how it differs from the cluster's."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import astuple, replace

from webhook.admission import Surroundings, admit
from webhook.api.requests import Amounts, Demand
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import VolumeRequest
from webhook.inputs.fields import Field
from webhook.inputs.workloads import Workload


class PodMould(NamedTuple):
    """Makes the pods of one revision."""

    pod: PodRecord
    claims: tuple[tuple[str, VolumeRequest], ...]  # A StatefulSet's templates, by name.
    refusals: list[str]
    unknowns: list[str]

    @property
    def shape(self) -> tuple[object, ...]:
        """All that decides where its pods run, and how they may be moved."""
        pod = self.pod
        return (
            *(astuple(pod.placement), astuple(pod.demand), pod.claims, pod.eviction),
            *(pod.identity.labels, pod.identity.ignored, pod.identity.survive),
        )

    def make(self, name: str) -> PodRecord:
        claims = (*(f"{template}-{name}" for template, _ in self.claims), *self.pod.claims)
        return replace(self.pod, name=name, claims=claims, ready=True)

    def placed_like(self, running: PodRecord) -> "PodMould":
        """What-if tells by these two that pods are alike. Only a running pod shows all of them."""
        is_same = astuple(running.demand) == astuple(self.pod.demand)
        demand = running.demand if is_same else self.pod.demand
        return self._replace(pod=replace(self.pod, placement=running.placement, demand=demand))

    def with_more(self, extra: Demand | None) -> "PodMould":
        if extra is None:
            return self
        sums = (dict(Counter(a) + Counter(b)) for a, b in _parts(self.pod.demand, extra))
        return self._replace(pod=replace(self.pod, demand=Demand(*sums)))


def mould_of(
    view: ClusterView, workload: Workload, around: Surroundings, sibling: PodIdentity | None
) -> PodMould:
    """With a sibling, its pods have the sibling's owner and revision."""
    nodes = [node for _, node in view.nodes] if _asks_for_devices(workload) else []
    pod, refusals, unknowns = admit(workload, around, sibling, nodes)
    written = Field(workload.document.body).at("spec", "volumeClaimTemplates").each()
    names = {each.at("metadata", "name").text("data") for each in written}
    claims = tuple(each for each in pod.placement.ephemeral if each[0] in names)
    if claims:
        rest = tuple(each for each in pod.placement.ephemeral if each[0] not in names)
        pod = replace(pod, placement=replace(pod.placement, ephemeral=rest))
    return PodMould(pod, claims, refusals, unknowns)


def injected(running: PodRecord, template: PodMould) -> Demand | None:
    """What a running pod asks for beyond its template, as it does when a webhook adds a sidecar."""
    parts = _parts(running.demand, template.pod.demand)
    extra = [dict(Counter(pod) - Counter(written)) for pod, written in parts]
    return Demand(*extra) if any(extra) else None


def _parts(first: Demand, second: Demand) -> "zip[tuple[Amounts, Amounts]]":
    return zip(astuple(first), astuple(second), strict=True)


def _asks_for_devices(workload: Workload) -> bool:
    resources = (each.resources for each in workload.pod.spec.containers or () if each.resources)
    return any("/" in name for each in resources for name in (each.limits or each.requests or ()))
