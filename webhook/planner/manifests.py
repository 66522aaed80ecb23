"""Finds the workloads in manifest files, and notes the objects whose pods cannot be counted."""

from collections.abc import Sequence
from dataclasses import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Metadata, Pod, PodStatus
from webhook.apiserver import AdmittedPod, Surroundings, admit
from webhook.inputs.manifests import Document
from webhook.inputs.operators.serving import scaled_down_by
from webhook.inputs.podless import runs_no_pods
from webhook.inputs.workloads import Workload, is_built_in, workloads_in
from webhook.planner.current_fleet import needs_room
from webhook.planner.workload import Inputs, Omission, Replicas, replicas_of

_AUTOSCALERS = ("HorizontalPodAutoscaler", "ScaledObject")


def group_of(
    workload: Workload, around: Surroundings, server_side: bool
) -> tuple[Replicas, AdmittedPod]:
    pod = admit(workload, around, server_side=server_side)
    return replicas_of(str(workload), workload.replicas, pod.record, workload.pod.spec), pod


class ManifestWorkloads:
    """The workloads in the files, with each pod counted once.

    For example, `kubectl get all` lists a Deployment, its ReplicaSets and their pods. Only the
    Deployment is counted.
    """

    def __init__(self, inputs: Inputs, documents: Sequence[Document]) -> None:
        self._inputs = inputs
        # The pods in the files that were exported from a cluster.
        self.running_pods: list[Pod] = []
        found: dict[str, list[Workload]] = {}
        unread: dict[str, str] = {}
        for at, document in enumerate(documents):
            try:
                workloads = workloads_in(document, documents)
            except InvalidInput as error:
                if is_built_in(document):
                    raise
                unread[_title(document)] = str(error).removeprefix(f"{document.error('')}: ")
                continue
            if workloads is not None:
                name = _title(document) if document.metadata.name else f"#{at}"
                if name in found:
                    inputs.warnings.append(
                        f"{name} is defined twice; the last, in {document.source}, is used"
                    )
                found[name] = workloads
            elif document.kind == "VerticalPodAutoscaler":
                inputs.note("requests set by a VerticalPodAutoscaler", [_title(document)])
            elif document.kind not in _AUTOSCALERS and not runs_no_pods(document):
                unread[_title(document)] = _why_unknown(document)

        self._names = set(found)
        self._marked = [
            each for some in found.values() for each in some if each.pods.operator_labels
        ]
        every = [each for some in found.values() for each in some]
        owners = {_owner(each.document.metadata) for each in every}
        inputs.left_out += (Omission(*each) for each in unread.items() if each[0] not in owners)
        taken_over = {
            f"{target[0]} {each.namespace}/{target[1]}"
            for each in every
            if (target := scaled_down_by(each.document))
        }
        self._workloads = []
        for each in every:
            if each.kind == "Pod" and (each.pod.metadata.controller or each.pod.metadata.uid):
                self.running_pods.append(each.pod)
                self._names.discard(str(each))
            elif (
                str(each) not in taken_over
                and not self._is_counted_by_owner(each)
                and not _ended(each)
            ):
                self._workloads.append(each)

    @property
    def namespaces(self) -> list[str]:
        return sorted({each.namespace for each in self._workloads})

    def describes(self, running: Replicas) -> bool:
        """Whether a workload in the files stands for these running pods."""
        namespace, owner = running.record.namespace, running.record.identity.owner
        return (
            running.name in self._names
            or (owner is not None and f"{owner.kind} {namespace}/{owner.name}" in self._names)
            or any(each.has_made(namespace, running.labels) for each in self._marked)
        )

    def double_count_warnings(self) -> list[str]:
        """A warning for each workload whose running pods `describes` may fail to recognize."""
        unmarked = (
            each
            for each in self._workloads
            if not (each.pods.operator_labels or each.pods.is_complete)
        )
        return [f"if {each} runs already, its pods may be counted twice" for each in unmarked]

    def add(self, around: Surroundings, at_max: bool, server_side: bool) -> None:
        inputs = self._inputs
        for workload in self._workloads:
            group, pod = group_of(workload, around, server_side)
            group = replace(group, is_required=is_built_in(workload.document))
            (inputs.daemons if workload.kind == "DaemonSet" else inputs.groups).append(group)
            if (most := workload.pods.most) is not None:
                inputs.scales[group.name] = most if at_max else workload.replicas
            if workload.replicas:
                inputs.refused += (f"{workload}: {refusal}" for refusal in pod.refusals)
            for unknown in pod.unknowns:
                inputs.note(unknown, [group.name])

    def _is_counted_by_owner(self, workload: Workload) -> bool:
        metadata = workload.document.metadata
        if metadata.controller is None:
            return False
        labels = workload.pod.metadata.labels or {}
        return _owner(metadata) in self._names or (
            is_built_in(workload.document)
            and any(each.has_made(workload.namespace, labels) for each in self._marked)
        )


def _title(document: Document) -> str:
    if not document.kind or document.kind == "Kustomization":
        return document.source
    return f"{document.kind} {document.namespace}/{document.metadata.name or 'unnamed'}"


def _why_unknown(document: Document) -> str:
    if document.kind == "Kustomization":
        return "it is not applied; pipe in the output of `kubectl kustomize`"
    if not document.kind:
        return "it has an object with no kind"
    return "Ballast does not know what pods this kind runs"


def _owner(metadata: Metadata) -> str:
    owner = metadata.controller
    return f"{owner.kind} {metadata.namespace or 'default'}/{owner.name}" if owner else ""


def _ended(workload: Workload) -> bool:
    """Whether a workload will run no more pods, such as a finished Job from a cluster's export."""
    return not needs_room(workload.pod) or (
        workload.kind.endswith("Job")
        and any(
            each.type in ("Complete", "Succeeded", "Failed") and each.status == "True"
            for each in workload.document.read(PodStatus, "status").conditions or ()
        )
    )
