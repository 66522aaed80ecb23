"""The pods of custom resources, for the operators whose way of making them is known.

A new operator is one function from its resource to `PodSet`s, and one line in `_READERS`.
"""

from collections.abc import Callable, Iterable, Sequence

from webhook.inputs.fields import Field
from webhook.inputs.manifests import Document
from webhook.inputs.operators import batch, databases, serving
from webhook.inputs.operators.pod_sets import CustomResource, PodSet

_READERS: dict[tuple[str, str], Callable[[CustomResource], Iterable[PodSet]]] = {
    ("argoproj.io", "Rollout"): serving.rollout,
    ("apps.kruise.io", "CloneSet"): serving.like_a_deployment,
    ("apps.kruise.io", "StatefulSet"): serving.like_a_deployment,
    ("apps.kruise.io", "DaemonSet"): serving.like_a_deployment,
    ("apps.openshift.io", "DeploymentConfig"): serving.deployment_config,
    ("serving.knative.dev", "Service"): serving.knative_service,
    ("serving.kserve.io", "InferenceService"): serving.inference_service,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): serving.leader_worker_set,
    ("kubeflow.org", "Notebook"): serving.notebook,
    **{
        ("kubeflow.org", f"{framework}Job"): batch.training_job
        for framework in ("PyTorch", "TF", "MPI", "XGBoost", "Paddle", "MX", "JAX")
    },
    **{("ray.io", f"Ray{kind}"): batch.ray for kind in ("Cluster", "Job", "Service")},
    ("batch.volcano.sh", "Job"): batch.volcano_job,
    ("jobset.x-k8s.io", "JobSet"): batch.job_set,
    ("keda.sh", "ScaledJob"): batch.scaled_job,
    ("kafka.strimzi.io", "Kafka"): databases.kafka,
    ("kafka.strimzi.io", "KafkaNodePool"): databases.kafka_node_pool,
    **{
        ("kafka.strimzi.io", f"Kafka{kind}"): databases.kafka_client
        for kind in ("Connect", "MirrorMaker2", "Bridge")
    },
    **{(f"{kind.lower()}.k8s.elastic.co", kind): databases.elastic for kind in databases.ELASTIC},
    **{
        ("monitoring.coreos.com", kind): databases.prometheus
        for kind in ("Prometheus", "Alertmanager", "ThanosRuler")
    },
    ("postgresql.cnpg.io", "Cluster"): databases.cloud_native_pg,
    ("rabbitmq.com", "RabbitmqCluster"): databases.rabbitmq,
}


def is_known(document: Document) -> bool:
    return (document.group, document.kind) in _READERS


def pod_sets_of(document: Document, others: Sequence[Document]) -> list[PodSet] | None:
    """The resource's pods, or None if Ballast does not know what pods it makes."""
    body = Field(document.body)
    written = CustomResource(document, document.metadata.name or "unnamed", body.at("spec"), others)
    reader = _READERS.get((document.group, document.kind))
    if reader is None and serving.has_a_deployments_shape(document):
        return [pods._replace(is_complete=False) for pods in serving.like_a_deployment(written)]
    return list(reader(written)) if reader else None
