"""Builds the pod that a manifest would create next, as a sibling of the workload's running pods."""

from collections import Counter

from msgspec.structs import replace

from webhook.apiserver import AdmittedPod, Surroundings, admit
from webhook.cluster.controllers import ControllerRecord, kind_of
from webhook.cluster.pod_identity import PodIdentity
from webhook.cluster.view import ClusterView
from webhook.inputs.workloads import Workload


def pod_from_manifest(
    view: ClusterView, workload: Workload, around: Surroundings, *, server_side: bool = False
) -> AdmittedPod:
    """Admit a manifest's pod.

    The view gains what applying the files would add: policies, quotas, claims and an owner.
    """
    namespace, sibling = workload.namespace, _sibling(view, workload)
    pod = admit(
        workload, around, sibling, [node for _, node in view.nodes], server_side=server_side
    )
    around.add_policies_to(view)
    around.add_devices_to(view, namespace)
    view.set_namespace(namespace, around.namespace_record(namespace))
    for name, quota in around.quotas(namespace).items():
        view.quotas.store(namespace, name, quota)
    owner = pod.record.identity.owner
    if owner and not sibling and (kind := kind_of(owner)):
        view.set_controller(
            kind, namespace, owner.name, ControllerRecord(owner.uid, workload.replicas)
        )
    pod.unknowns.extend(around.misplaced())
    pod.unknowns.extend(
        f"{each.plural}, for want of the right to list them" for each in around.unseen
    )
    return pod._replace(record=replace(pod.record, name=workload.name))


def _sibling(view: ClusterView, workload: Workload) -> PodIdentity | None:
    """A pod of the revision that most of the workload's running pods have."""
    written = (workload.pod.metadata.labels or {}).items()

    def is_its_own(pod: PodIdentity) -> bool:
        if pod.owner is None or pod.released:
            return False
        if workload.has_made(pod.namespace, pod.labels):
            return written <= pod.labels.items()
        parent = view.controllers.workload_of(pod.namespace, pod.owner)
        return (workload.kind, workload.name) in (parent, (pod.owner.kind, pod.owner.name))

    running = (
        pod.identity for pod in view.pods.in_namespace(workload.namespace) if not pod.terminating
    )
    siblings = list(filter(is_its_own, running))
    owners = Counter(each.owner for each in siblings)
    return max(siblings, key=lambda each: owners[each.owner], default=None)
