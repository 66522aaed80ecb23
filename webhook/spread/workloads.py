"""Groups pods into the workloads that people know."""

from collections import defaultdict
from typing import NamedTuple

from webhook.cluster.pod_record import PodRecord
from webhook.cluster.tally import PodGroup
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName

# One pod of each identity, with the number of pods like it. The largest number comes first.
Samples = list[tuple[PodRecord, int]]


class WorkloadName(NamedTuple):
    namespace: str
    kind: str
    name: str

    @property
    def object_name(self) -> ObjectName:
        return ObjectName(self.kind, self.namespace, self.name)


def by_workload(view: ClusterView, namespace: str | None = None) -> dict[WorkloadName, Samples]:
    """Group the pods by workload, with all revisions together. A node's own pods are left out."""
    workloads: dict[WorkloadName, Samples] = defaultdict(list)
    for pod, size in sorted(view.pods.samples(namespace), key=lambda sample: -sample[1]):
        identity = pod.identity
        if identity.belongs_to_node:
            continue
        if identity.owner:
            known_as = view.controllers.workload_of(pod.namespace, identity.owner)
        elif group := bare_group(pod):
            known_as = "Pods", str(group.selector)
        else:
            continue
        workloads[WorkloadName(pod.namespace, *known_as)].append((pod, size))
    return workloads


def bare_group(pod: PodRecord) -> PodGroup | None:
    """The group of a pod with no controller.

    Only a spread constraint makes such pods a workload.
    """
    for constraint in pod.placement.constraints:
        selector = constraint.selector_for(pod.identity.labels)
        if selector and selector.matches(pod.identity.labels):
            return PodGroup(pod.namespace, selector)
    return None
