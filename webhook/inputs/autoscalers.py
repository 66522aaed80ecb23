"""The range within which a HorizontalPodAutoscaler or a KEDA ScaledObject keeps its target."""

from typing import NamedTuple

from webhook.api.objects import Fields, OwnerReference
from webhook.inputs.fields import Field, PodCount
from webhook.inputs.manifests import Document
from webhook.inputs.operators.batch import KEDA_MOST

PAUSED_AT = "autoscaling.keda.sh/paused-replicas"


class ScaleRange(NamedTuple):
    target: str  # Such as "Deployment shop/web".
    least: int
    most: int


class AutoscalerSpec(Fields):
    scale_target_ref: OwnerReference
    max_replicas: PodCount
    min_replicas: PodCount = 1


class ScaledObjectSpec(Fields):
    scale_target_ref: OwnerReference
    min_replica_count: PodCount = 0
    max_replica_count: PodCount = KEDA_MOST


def scale_range_of(document: Document) -> ScaleRange | None:
    if document.kind == "HorizontalPodAutoscaler":
        spec = document.read_strictly(AutoscalerSpec, "spec")
        target, least, most = spec.scale_target_ref, spec.min_replicas, spec.max_replicas
        if least > most:
            raise document.error("spec: minReplicas is above maxReplicas")
    elif document.kind == "ScaledObject":
        keda = document.read_strictly(ScaledObjectSpec, "spec")
        target, least, most = keda.scale_target_ref, keda.min_replica_count, keda.max_replica_count
        if least > most:
            raise document.error("spec: minReplicaCount is above maxReplicaCount")
        if paused := Field(document.metadata.annotations, "metadata.annotations").at(PAUSED_AT):
            least = most = paused.number(0)
    else:
        return None
    return ScaleRange(
        f"{target.kind or 'Deployment'} {document.namespace}/{target.name}", least, most
    )
