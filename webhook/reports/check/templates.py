"""Turns a workload's template into pods, with the sidecars that its running pods were given."""

from collections import Counter

from msgspec.structs import astuple, replace

from webhook.api.annotations import read_survive
from webhook.api.requests import Amounts, Demand
from webhook.apiserver import Surroundings, admit
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.inputs.workloads import Workload, is_built_in
from webhook.reports.rollouts.pod_factory import PodFactory


def factory_of(
    view: ClusterView, workload: Workload, around: Surroundings, sibling: PodIdentity | None
) -> PodFactory:
    """Admit the template. If there is a `sibling`, the pods get its owner and its revision."""
    nodes = [node for _, node in view.nodes] if _asks_for_devices(workload) else []
    pod, refusals, unknowns = admit(workload, around, sibling, nodes)
    if not is_built_in(workload.document) and pod.identity.survive is None:
        survive = read_survive(workload.document.metadata)
        pod = replace(pod, identity=replace(pod.identity, survive=survive))
    names = {each.at("metadata", "name").text("data") for each in workload.claim_templates}
    claims = tuple(each for each in pod.placement.ephemeral if each[0] in names)
    if claims:
        rest = tuple(each for each in pod.placement.ephemeral if each[0] not in names)
        pod = replace(pod, placement=replace(pod.placement, ephemeral=rest))
    return PodFactory(pod, claims, refusals, unknowns)


def injected_demand(running: PodRecord, template: PodFactory) -> Demand | None:
    """What a running pod requests beyond its template, such as an injected sidecar."""
    parts = _parts(running.demand, template.pod.demand)
    extra = [dict(Counter(pod) - Counter(written)) for pod, written in parts]
    return Demand(*extra) if any(extra) else None


def with_sidecars(factory: PodFactory, extra: Demand | None) -> PodFactory:
    if extra is None:
        return factory
    sums = (dict(Counter(a) + Counter(b)) for a, b in _parts(factory.pod.demand, extra))
    return factory._replace(pod=replace(factory.pod, demand=Demand(*sums)))


def _parts(first: Demand, second: Demand) -> "zip[tuple[Amounts, Amounts]]":
    return zip(astuple(first), astuple(second), strict=True)


def _asks_for_devices(workload: Workload) -> bool:
    resources = (each.resources for each in workload.pod.spec.containers or () if each.resources)
    return any("/" in name for each in resources for name in (each.limits or each.requests or ()))
