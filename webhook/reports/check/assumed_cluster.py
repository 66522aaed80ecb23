"""The cluster that `check` assumes when it is given none: ample nodes in three zones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice

from webhook.api.objects import Metadata, OwnerReference, Pod, PodSpec
from webhook.api.selectors import HOSTNAME, ZONE, Requirement
from webhook.apiserver import Surroundings, admit
from webhook.cluster.node_record import NodeRecord
from webhook.cluster.pod_record import PodRecord, record_of
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import (
    ClaimRecord,
    ClassRecord,
    PersistentVolume,
    Reach,
    StorageClass,
    VolumeRequest,
    class_record_of,
    volume_record_of,
)
from webhook.inputs.fields import Field
from webhook.kube import resources
from webhook.reports.check.change import Change
from webhook.scheduling.node_selection import alternatives

ASSUMPTION = (
    "There is no cluster, so it assumes ample nodes in three zones, with the labels, the storage "
    "classes, the claims and the neighbours that the manifests ask for."
)
_ZONES, _AMPLE, _MOST_IN_A_ZONE = 3, 1 << 50, 1600
_ZONAL_CLASS = ClassRecord(waits_for_pod=True, driver="assumed", reaches=())


def assumed_view(change: Change) -> ClusterView:
    view, around = ClusterView(clock=lambda: 0.0), Surroundings(change.documents)
    pods = [admit(each, around).record for each in change.workloads]
    zonal = _zone_requirements(pods, change)
    zones, keys = _zone_names(zonal), {key for pod in pods for key in _topology_keys(pod)}
    keys.update(each.key for each in zonal)
    offered = {"cpu", "memory", "pods"}.union(*(pod.demand.requests for pod in pods))

    pools = dict.fromkeys([(), *map(_labels_for, pods)])
    most = {scale.target: scale.most for _, scale in change.scale_ranges}
    exclusive_pods = 0  # Each of these pods may need a node to itself.
    for workload, pod in zip(change.workloads, pods, strict=True):
        if _may_need_its_own_node(pod) and workload.kind != "DaemonSet":
            exclusive_pods += max(
                workload.replicas, workload.pods.most or 0, most.get(str(workload), 0)
            )
    for number, labels in enumerate(pools):
        for place, zone in enumerate(zones):
            for index in range(min(2 + exclusive_pods, _MOST_IN_A_ZONE // len(pools) + 2)):
                name = f"node-{place + 1}-{number}-{index}"
                spread = {key: _domain(key, zone, name) for key in keys}
                own = spread | dict(labels) | {ZONE: zone, HOSTNAME: name}
                view.add_node(NodeRecord(name, own, dict.fromkeys(offered, _AMPLE)))
    for host in sorted({value for pod in pods for value in _named(pod, HOSTNAME, "metadata.name")}):
        at = {ZONE: zones[0], HOSTNAME: host}
        view.add_node(NodeRecord(host, at, dict.fromkeys(offered, _AMPLE)))
    _add_storage(view, pods, around)
    _add_affinity_targets(view, pods)
    return view


def _requirements(pod: PodRecord) -> Iterator[Requirement]:
    for term in alternatives(pod.placement.rules):
        yield from (*term.labels.requirements, *term.fields.requirements)


def _named(pod: PodRecord, *keys: str) -> list[str]:
    asked = (each for each in _requirements(pod) if each.key in keys and each.operator == "In")
    return [value for each in asked for value in each.values]


def _zone_requirements(pods: list[PodRecord], change: Change) -> list[Requirement]:
    """What pods, volumes and StorageClasses require of any label that names a zone."""
    tests = [each for pod in pods for each in _requirements(pod)]
    for document in change.documents:
        reaches: tuple[Reach, ...] = ()
        if document.kind == "StorageClass":
            reaches = document.explaining(class_record_of, document.read(StorageClass)).reaches
        elif document.kind == "PersistentVolume":
            reaches = document.explaining(volume_record_of, document.read(PersistentVolume)).reaches
        tests += (each for reach in reaches for term in reach for each in term.labels.requirements)
    return [each for each in tests if _is_zonal(each.key)]


def _is_zonal(key: str) -> bool:
    return "zone" in key.lower()


def _zone_names(tests: list[Requirement]) -> list[str]:
    named = sorted({zone for each in tests if each.operator == "In" for zone in each.values})
    others = (name for number in count(1) if (name := f"zone-{number}") not in named)
    return [*named, *islice(others, max(0, _ZONES - len(named)))]


def _add_affinity_targets(view: ClusterView, pods: list[PodRecord]) -> None:
    """If a pod affinity asks for pods that are in no file, assume that every node runs one."""
    terms = dict.fromkeys(term for pod in pods for term in pod.placement.affinity)
    for number, term in enumerate(terms):
        if not any(term.selector.matches(pod.identity.labels) for pod in pods):
            name, labels = f"assumed-{number}", dict(_labels_meeting(term.selector.requirements))
            owners = (OwnerReference("apps/v1", "DaemonSet", name, name, controller=True),)
            for _, node in [*view.nodes]:
                own, namespace = f"{name}-{node.name}", next(iter(term.namespaces), "default")
                metadata = Metadata(own, "", namespace, own, labels=labels, owner_references=owners)
                view.add_pod(record_of(Pod(metadata, PodSpec(node_name=node.name))))


def _topology_keys(pod: PodRecord) -> list[str]:
    placement = pod.placement
    terms = (*placement.affinity, *placement.anti_affinity)
    return [each.key for each in placement.constraints] + [each.key for each in terms]


def _domain(key: str, zone: str, node: str) -> str:
    """A node's value of a topology key. If Ballast does not know the key, each node is a domain."""
    return zone if _is_zonal(key) else "region" if "region" in key.lower() else node


def _may_need_its_own_node(pod: PodRecord) -> bool:
    placement = pod.placement
    return bool(placement.host_ports) or any(each.key != ZONE for each in placement.anti_affinity)


def _labels_for(pod: PodRecord) -> tuple[tuple[str, str], ...]:
    """The labels of a node that meets the pod's first node selector term, if any node could."""
    tests = [e for term in alternatives(pod.placement.rules)[:1] for e in term.labels.requirements]
    return _labels_meeting([e for e in tests if not (_is_zonal(e.key) or e.key == HOSTNAME)])


def _labels_meeting(tests: Sequence[Requirement]) -> tuple[tuple[str, str], ...]:
    labels = {}
    for key in sorted({each.key for each in tests}):
        own = [each for each in tests if each.key == key]
        candidates = [None, *(value for each in own for value in each.values), "true"]
        for each in own:
            with suppress(ValueError, IndexError):
                candidates += (str(int(each.values[0]) + step) for step in (1, -1))
        if value := next((c for c in candidates if all(each.accepts(c) for each in own)), None):
            labels[key] = value
    return tuple(labels.items())


def _add_storage(view: ClusterView, pods: list[PodRecord], around: Surroundings) -> None:
    storage = view.storage
    storage.set_class("default", _ZONAL_CLASS._replace(default_since=""))
    classes = [request.storage_class for pod in pods for _, request in pod.placement.ephemeral]
    for pod in pods:
        written = around.written(resources.CLAIMS, pod.namespace)
        for name in pod.claims:
            if name in written:
                classes.append(Field(written[name].body).at("spec", "storageClassName").text())
            else:  # The claim is in no file, so nothing says that it ties the pod to a zone.
                shared = VolumeRequest(None, access_modes=frozenset({"ReadWriteMany"}))
                storage.set_claim(pod.namespace, name, ClaimRecord("", shared))
    for name in {each or "" for each in classes} - {"default"}:
        storage.set_class(name, _ZONAL_CLASS)
