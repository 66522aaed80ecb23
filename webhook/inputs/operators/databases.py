"""Custom resources for databases, queues and monitoring. Their operators write most of the pod."""

from collections.abc import Iterator

from webhook.api.errors import InvalidInput
from webhook.api.quantity import parse_amount
from webhook.api.selectors import HOSTNAME, Labels
from webhook.inputs.fields import Field, Json
from webhook.inputs.operators.pod_sets import (
    CustomResource,
    PodSet,
    claim_template,
    flat_template,
    labelled,
    template_of,
)

# The memory that ECK gives each kind's main container, if the resource gives it no resources.
ELASTIC = {"Elasticsearch": "2Gi", "Kibana": "1Gi", "Logstash": "2Gi"}

_ELASTIC_DATA = "elasticsearch-data"
_KAFKA_CLUSTER = "strimzi.io/cluster"
_KAFKA_CLIENTS = {
    "KafkaConnect": "connect",
    "KafkaMirrorMaker2": "mirrormaker2",
    "KafkaBridge": "bridge",
}


def kafka(written: CustomResource) -> Iterator[PodSet]:
    spec, name = written.spec, written.name
    labels = (each.metadata.labels or {} for each in written.beside("KafkaNodePool"))
    if not any(each.get(_KAFKA_CLUSTER) == name for each in labels):
        if not spec.at("kafka", "replicas"):
            raise InvalidInput("its brokers are in KafkaNodePools, which are in no file")
        yield _strimzi(spec.at("kafka"), name, "kafka")
    for key, role in (
        ("zookeeper", "zookeeper"),
        ("cruiseControl", "cruise-control"),
        ("kafkaExporter", "kafka-exporter"),
    ):
        if spec.at(key):
            yield _strimzi(spec.at(key), name, role)
    entities = spec.at("entityOperator")
    if keys := entities.only("topicOperator", "userOperator"):
        pods = _strimzi(entities, name, "entity-operator")
        pods.template["spec"]["containers"] = [
            {"name": key.lower(), **entities.at(key).only("resources")} for key in keys
        ]
        yield pods


def kafka_node_pool(written: CustomResource) -> Iterator[PodSet]:
    """A KafkaNodePool takes each setting that it leaves out from its Kafka."""
    cluster = (written.document.metadata.labels or {}).get(_KAFKA_CLUSTER, "")
    inherited: Json = {}
    for each in written.beside("Kafka"):
        if each.metadata.name == cluster:
            inherited = Field(each.body).at("spec", "kafka").only("resources", "template")
    pods = _strimzi(Field(inherited | written.spec.json(), "spec"), cluster, "kafka")
    yield pods._replace(
        role="", operator_labels={**pods.operator_labels, "strimzi.io/pool-name": written.name}
    )


def kafka_client(written: CustomResource) -> Iterator[PodSet]:
    role = _KAFKA_CLIENTS[written.document.kind]
    default = 1 if role == "bridge" else 3
    pods = _strimzi(written.spec, written.name, role)
    yield pods._replace(role="", replicas=written.spec.at("replicas").number(default))


def _strimzi(component: Field, cluster: str, role: str) -> PodSet:
    pod = component.at("template", "pod")
    template = flat_template(Field(pod.json() | component.only("resources"), pod.path), role)
    template = labelled(template, pod.at("metadata", "labels").json())
    operator_labels = {_KAFKA_CLUSTER: cluster, "strimzi.io/name": f"{cluster}-{role}"}
    storage = component.at("storage")
    claims = [
        claim_template(f"data-{index}", each.at("class"), _size(each.at("size")))
        for index, each in enumerate([storage, *storage.at("volumes").each()])
        if each.at("type").text() == "persistent-claim"
    ]
    return PodSet(
        role, component.at("replicas").number(1), template, operator_labels, claims=claims
    )


def elastic(written: CustomResource) -> Iterator[PodSet]:
    kind, spec = written.document.kind, written.spec
    product, is_cluster = kind.lower(), kind == "Elasticsearch"
    operator_labels = {
        f"{product}.k8s.elastic.co/{'cluster-name' if is_cluster else 'name'}": written.name
    }
    for each in spec.at("nodeSets").each() if is_cluster else [spec]:
        pod = each.at("podTemplate")
        default, labels = {"limits": {"memory": ELASTIC[kind]}}, pod.at("metadata", "labels").json()
        template = template_of(pod.at("spec").json(), product, default, labels)
        role, controller = (
            each.at("name").text(),
            "ReplicaSet" if kind == "Kibana" else "StatefulSet",
        )
        pods = PodSet(
            role, each.at("count").number(0), template, operator_labels, controller=controller
        )
        yield _node_set(pods, each, written.name) if is_cluster else pods


def _node_set(pods: PodSet, written: Field, cluster: str) -> PodSet:
    """ECK adds a claim for the data, unless the set has a claim or a volume of that name."""
    claims = [each.json() for each in written.at("volumeClaimTemplates").each()]
    volumes = written.at("podTemplate", "spec", "volumes").each()
    if not claims and all(each.at("name").text() != _ELASTIC_DATA for each in volumes):
        claims.append(claim_template(_ELASTIC_DATA, Field(None), "1Gi"))
    own = {"elasticsearch.k8s.elastic.co/statefulset-name": f"{cluster}-es-{pods.role}"}
    return pods._replace(operator_labels={**pods.operator_labels, **own}, claims=claims)


def prometheus(written: CustomResource) -> Iterator[PodSet]:
    spec, kind = written.spec, written.document.kind
    product = "thanos-ruler" if kind == "ThanosRuler" else kind.lower()
    labels = spec.at("podMetadata", "labels").json() | {"app.kubernetes.io/name": product}
    default = None if kind == "Prometheus" else {"memory": "200Mi"}
    template = labelled(flat_template(spec, product, default), labels)
    pods = spec.at("replicas").number(1) * max(spec.at("shards").number(1), 1)
    claim = spec.at("storage", "volumeClaimTemplate")
    claims = (
        [claim.json()] if claim and not spec.at("storage").only("emptyDir", "ephemeral") else []
    )
    yield PodSet("", pods, template, {product: written.name}, None, "StatefulSet", claims=claims)


def cloud_native_pg(written: CustomResource) -> Iterator[PodSet]:
    """CloudNativePG's `affinity` has its own shape, with the node selector and tolerations."""
    spec, operator_labels = written.spec, {"cnpg.io/cluster": written.name}
    wishes = spec.at("affinity")
    affinity = wishes.only("nodeAffinity")
    is_apart = wishes.at("enablePodAntiAffinity").value is not False
    if is_apart and wishes.at("podAntiAffinityType").text() == "required":
        affinity["podAntiAffinity"] = _avoiding(
            operator_labels, wishes.at("topologyKey").text() or HOSTNAME
        )
    pod = spec.json() | wishes.only("nodeSelector", "tolerations") | {"affinity": affinity}
    template = flat_template(Field(pod, "spec"), "postgres")
    claims = [
        claim_template(
            key.lower(),
            each.at("storageClass") or each.at("pvcTemplate", "storageClassName"),
            _size(each.at("size") or each.at("pvcTemplate", "resources", "requests", "storage")),
        )
        for key in ("storage", "walStorage")
        if (each := spec.at(key))
    ]
    yield PodSet("", spec.at("instances").number(1), template, operator_labels, claims=claims)


def rabbitmq(written: CustomResource) -> Iterator[PodSet]:
    spec = written.spec
    override = spec.at("override", "statefulSet", "spec", "template", "spec").json()
    pod = Field(spec.json() | override, "spec")
    template = flat_template(pod, "rabbitmq", {"cpu": "1", "memory": "2Gi"})
    operator_labels = {
        "app.kubernetes.io/name": written.name,
        "app.kubernetes.io/component": "rabbitmq",
    }
    size = _size(spec.at("persistence", "storage"), "10Gi")
    claim = claim_template("persistence", spec.at("persistence", "storageClassName"), size)
    claims = [claim] if parse_amount("storage", size) else []
    yield PodSet(
        "",
        spec.at("replicas").number(1),
        template,
        operator_labels,
        None,
        "StatefulSet",
        claims=claims,
    )


def _size(written: Field, default: str = "0") -> str:
    """A quantity may be written as a number."""
    return str(written.value) if written else default


def _avoiding(labels: Labels, key: str) -> Json:
    term = {"topologyKey": key, "labelSelector": {"matchLabels": labels}}
    return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
