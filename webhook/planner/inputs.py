"""Gather the pods to plan for: from manifests, kubesurvival files and a cluster."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from webhook.api.errors import InvalidInput
from webhook.api.files import read_text, source_name
from webhook.api.objects import Node, Pod
from webhook.api.quantity import describe_amount
from webhook.apiserver import Surroundings
from webhook.cluster.kinds import Kind
from webhook.inputs.autoscalers import scale_range_of
from webhook.inputs.manifests import Document, documents_in, files_at
from webhook.inputs.workloads import workload_of
from webhook.kube.isolation import ObjectName
from webhook.kube.resources import AUTOSCALERS, DAEMON_SETS, NODES, PODS, Resource
from webhook.planner import current_fleet
from webhook.planner.attachments import add_storage
from webhook.planner.kubesurvival import add_configuration, is_configuration
from webhook.planner.manifests import ManifestWorkloads, group_of
from webhook.planner.workload import Inputs, Omission, Replicas, autoscaled

if TYPE_CHECKING:
    from webhook.kube.client import Client

_READ = (
    *(Kind.SPREAD_POLICIES, Kind.TEAM_POLICIES, Kind.CAPACITY_POLICIES),
    *(Kind.CLAIMS, Kind.STORAGE_CLASSES, Kind.CSI_NODES),
)


def read_inputs(
    paths: Iterable[str | Path],
    hpa_at_max: bool | None,
    client: "Client | None" = None,
    *,
    server_side: bool = False,
) -> Inputs:
    """Read the files, and the cluster too if there is a client.

    A workload in a file replaces the cluster's workload of the same name. If `hpa_at_max` is None,
    the cluster's own workloads count with the pods that they have now.
    """
    inputs = Inputs(is_at_max=bool(hpa_at_max))
    documents = list(_read_files(inputs, paths))
    if client:
        # This import is slow, because it loads the Kubernetes client.
        from webhook.cluster.sync import snapshot

        documents = [each.in_namespace(client.namespace) for each in documents]
        inputs.view = snapshot(client, _READ)
        inputs.note("for want of the right to list them", inputs.view.unseen)
    around = Surroundings(documents, client)
    around.add_policies_to(inputs.view)
    add_storage(inputs.view.storage, documents)

    manifests = ManifestWorkloads(inputs, documents)
    nodes = [each.read(Node) for each in documents if (each.group, each.kind) == ("", "Node")]
    if client:
        pods = (*manifests.running_pods, *client.list(PODS, into=Pod))
        once = {(pod.metadata.namespace, pod.metadata.name): pod for pod in pods}
        current_fleet.add_current_fleet(
            inputs, nodes + client.list(NODES, into=Node), once.values()
        )
        inputs.warnings += manifests.double_count_warnings()
        _add_daemon_sets(inputs, client, around)
    else:
        current_fleet.add_current_fleet(inputs, nodes, manifests.running_pods)
    manifests.add(around, bool(hpa_at_max), server_side)
    inputs.groups += (each for each in inputs.running if not manifests.describes(each))
    inputs.daemons += (each for each in inputs.running_daemons if not manifests.describes(each))

    scalers = _listed(client, AUTOSCALERS) if client and hpa_at_max is not None else []
    ranges = []
    for document in scalers:
        with inputs.view.skipped.confine(_name_of(document)):
            ranges.append(scale_range_of(document))
    for scale in filter(None, (*ranges, *map(scale_range_of, documents))):
        inputs.scales[scale.target] = scale.most if hpa_at_max else scale.least
    inputs.groups = list(_that_need_nodes(inputs, autoscaled(inputs.groups, inputs.scales)))

    for name in {
        each.record.namespace for each in (*inputs.groups, *inputs.daemons, *inputs.running)
    }:
        inputs.view.set_namespace(name, around.namespace_record(name))
    inputs.refused += around.misplaced()
    for name in manifests.namespaces:
        inputs.refused += _exceeded_quotas(inputs.groups, name, around)
    inputs.note("for want of the right to list them", (each.plural for each in around.unseen))
    inputs.left_out += (Omission(str(e.about), e.message) for e in inputs.view.skipped.failures)
    return inputs


def _read_files(inputs: Inputs, paths: Iterable[str | Path]) -> Iterator[Document]:
    for file in dict.fromkeys(file for path in paths for file in files_at(path)):
        text = read_text(file)
        if not (documents := documents_in(text, source_name(file))):
            inputs.warnings.append(f"{source_name(file)} holds no object")
        for document in documents:
            if is_configuration(document):
                add_configuration(inputs, document, text)
            else:
                yield document


def _name_of(document: Document) -> ObjectName:
    return ObjectName(document.kind, document.namespace, document.metadata.name)


def _listed(client: "Client", resource: Resource) -> list[Document]:
    named = {"apiVersion": resource.api_version, "kind": resource.kind}
    return [Document("the cluster", named | item) for item in client.list(resource)]


def _add_daemon_sets(inputs: Inputs, client: "Client", around: Surroundings) -> None:
    """Add the cluster's DaemonSets, from their templates and their running pods together.

    Only the template says which nodes a DaemonSet selects, and only the pods show injected
    sidecars.
    """
    running = {each.name: each for each in inputs.running_daemons}
    for document in _listed(client, DAEMON_SETS):
        try:
            workload = workload_of(document)
        except InvalidInput as error:
            name = f"DaemonSet {document.namespace}/{document.metadata.name}"
            if name not in running:
                inputs.left_out.append(Omission(name, str(error)))
            continue
        if workload and current_fleet.needs_room(workload.pod):
            with inputs.view.skipped.confine(_name_of(document)):
                group, _ = group_of(workload, around, server_side=False)
                known = running.get(group.name, group)
                running[group.name] = current_fleet.with_larger_requests(group, known)
    inputs.running_daemons = list(running.values())


def _that_need_nodes(inputs: Inputs, groups: Iterable[Replicas]) -> Iterator[Replicas]:
    for group in groups:
        if group.count and (place := current_fleet.unsupported_platform_of(group)):
            inputs.left_out.append(Omission(group.name, f"it runs on {place}"))
            continue
        if group.count and group.placement.device_claims:
            reason = "its pods are counted, but not the devices of their resource claims"
            inputs.left_out.append(Omission(group.name, reason))
        if not group.count and group.name in inputs.scales:
            inputs.left_out.append(Omission(group.name, "it is scaled to zero; see --hpa"))
        yield group


def _exceeded_quotas(
    groups: Sequence[Replicas], namespace: str, around: Surroundings
) -> Iterator[str]:
    own = [group for group in groups if group.record.namespace == namespace]
    for name, quota in around.quotas(namespace, unused=True).items():
        counted = [group for group in own if quota.room_for(group.record) is not None]
        for resource, on_limits, hard in quota.left:
            amounts = (
                (g.record.demand.limits if on_limits else g.requests, g.count) for g in counted
            )
            if (total := sum(each.get(resource, 0) * count for each, count in amounts)) > hard:
                what = f"{'limits.' * on_limits}{resource} {describe_amount(resource, total)}"
                yield (
                    f"some pods of namespace {namespace}: they add up to {what}, and "
                    f"ResourceQuota {name} allows {describe_amount(resource, hard)}"
                )
