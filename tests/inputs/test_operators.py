"""The pods that each known operator makes of its resource."""

import pytest

from tests.support.planning import app, resource
from webhook.api.errors import InvalidInput
from webhook.api.requests import demand_of
from webhook.inputs.manifests import Document
from webhook.inputs.podless import runs_no_pods
from webhook.inputs.workloads import workloads_in
from webhook.sandbox.objects import pod_template

GIB = 1 << 30
TWO = {"resources": {"requests": {"cpu": 2}}}
TEMPLATE = pod_template("x", cpu=2)
OF_KAFKA = {"metadata": {"name": "pool", "labels": {"strimzi.io/cluster": "it"}}}

# Each resource, with any that it refers to, and the pods of each role, which all request 2 CPUs.
KNOWN = [
    ([resource("argoproj.io/Rollout", replicas=5, template=TEMPLATE)], {"it": 5}),
    (
        [
            resource(
                "argoproj.io/Rollout", replicas=5, workloadRef={"kind": "Deployment", "name": "web"}
            ),
            app("web", 0, cpu=2),
        ],
        {"it": 5},
    ),
    ([resource("example.com/Farm", replicas=4, template=TEMPLATE)], {"it": 4}),
    ([resource("apps.kruise.io/CloneSet", template=TEMPLATE)], {"it": 1}),
    ([resource("apps.openshift.io/DeploymentConfig", replicas=2, template=TEMPLATE)], {"it": 2}),
    (
        [
            resource(
                "serving.knative.dev/Service",
                template=pod_template(
                    "x", cpu=2, annotations={"autoscaling.knative.dev/min-scale": "3"}
                ),
            )
        ],
        {"it": 3},
    ),
    (
        [
            resource(
                "serving.kserve.io/InferenceService",
                predictor={"minReplicas": 4, "model": TWO},
                transformer={"containers": [{"name": "mine", **TWO}]},
            )
        ],
        {"it-predictor": 4, "it-transformer": 1},
    ),
    (
        [
            resource(
                "leaderworkerset.x-k8s.io/LeaderWorkerSet",
                replicas=2,
                leaderWorkerTemplate={"size": 4, "workerTemplate": TEMPLATE},
            )
        ],
        {"it-leader": 2, "it-worker": 6},
    ),
    ([resource("kubeflow.org/Notebook", template=TEMPLATE)], {"it": 1}),
    (
        [
            resource(
                "kubeflow.org/TFJob",
                tfReplicaSpecs={
                    "PS": {"template": TEMPLATE},
                    "Worker": {"replicas": 8, "template": TEMPLATE},
                },
            )
        ],
        {"it-ps": 1, "it-worker": 8},
    ),
    (
        [
            resource(
                "ray.io/RayService",
                rayClusterConfig={
                    "headGroupSpec": {"template": TEMPLATE},
                    "workerGroupSpecs": [
                        {
                            "groupName": "tpu",
                            "minReplicas": 2,
                            "numOfHosts": 4,
                            "template": TEMPLATE,
                        }
                    ],
                },
            )
        ],
        {"it-head": 1, "it-tpu": 8},
    ),
    (
        [
            resource(
                "batch.volcano.sh/Job", tasks=[{"name": "ps", "replicas": 2, "template": TEMPLATE}]
            )
        ],
        {"it-ps": 2},
    ),
    (
        [
            resource(
                "jobset.x-k8s.io/JobSet",
                replicatedJobs=[
                    {
                        "name": "w",
                        "replicas": 2,
                        "template": {
                            "spec": {"parallelism": 9, "completions": 3, "template": TEMPLATE}
                        },
                    }
                ],
            )
        ],
        {"it-w": 6},
    ),
    (
        [resource("keda.sh/ScaledJob", minReplicaCount=2, jobTargetRef={"template": TEMPLATE})],
        {"it": 2},
    ),
    (
        [
            resource(
                "kafka.strimzi.io/Kafka",
                kafka={"replicas": 6, **TWO},
                zookeeper={"replicas": 3, **TWO},
                entityOperator={"topicOperator": TWO, "userOperator": {}},
            )
        ],
        {"it-kafka": 6, "it-zookeeper": 3, "it-entity-operator": 1},
    ),
    (
        [
            resource("kafka.strimzi.io/KafkaNodePool", replicas=3) | OF_KAFKA,
            resource("kafka.strimzi.io/Kafka", kafka=TWO),
        ],
        {"pool": 3},
    ),
    (
        [
            resource("kafka.strimzi.io/Kafka", kafka={"replicas": 9}),
            resource("kafka.strimzi.io/KafkaNodePool") | OF_KAFKA,
        ],
        {},
    ),
    ([resource("kafka.strimzi.io/KafkaConnect", replicas=2, **TWO)], {"it": 2}),
    (
        [
            resource(
                "elasticsearch.k8s.elastic.co/Elasticsearch",
                nodeSets=[
                    {
                        "name": "hot",
                        "count": 6,
                        "podTemplate": {"spec": {"containers": [{"name": "elasticsearch", **TWO}]}},
                    }
                ],
            )
        ],
        {"it-hot": 6},
    ),
    ([resource("monitoring.coreos.com/Prometheus", replicas=2, shards=3, **TWO)], {"it": 6}),
    ([resource("postgresql.cnpg.io/Cluster", instances=3, **TWO)], {"it": 3}),
    ([resource("rabbitmq.com/RabbitmqCluster", replicas=3, **TWO)], {"it": 3}),
]


def workloads_of(first, *others):
    documents = [Document("file", each) for each in (first, *others)]
    return workloads_in(documents[0], documents)


@pytest.mark.parametrize(("manifests", "pods"), KNOWN, ids=[each[0]["kind"] for each, _ in KNOWN])
def test_each_role_is_counted(manifests, pods):
    found = workloads_of(*manifests)
    assert {
        each.name: (each.replicas, demand_of(each.pod.spec).requests["cpu"]) for each in found
    } == {name: (count, 2000) for name, count in pods.items()}


@pytest.mark.parametrize(
    "manifest",
    [
        resource(
            "elasticsearch.k8s.elastic.co/Elasticsearch", nodeSets=[{"name": "a", "count": 1}]
        ),
        resource("serving.kserve.io/InferenceService", predictor={"sklearn": {}}),
        resource("rabbitmq.com/RabbitmqCluster"),
    ],
    ids=lambda each: each["kind"],
)
def test_an_operators_default_memory_is_counted(manifest):
    (workload,) = workloads_of(manifest)
    assert demand_of(workload.pod.spec).requests["memory"] == 2 * GIB


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"kafka": {"replicas": "many"}}, "file: Kafka it: spec.kafka.replicas: expected int"),
        ({"kafka": []}, "spec.kafka: expected object"),
        ({"kafka": {"replicas": 1, "resources": {"requests": {"cpu": "x"}}}}, "is not a quantity"),
        ({"kafka": {}}, "its brokers are in KafkaNodePools, which are in no file"),
    ],
)
def test_a_resource_that_cannot_be_read_says_where(spec, message):
    with pytest.raises(InvalidInput, match=message):
        workloads_of(resource("kafka.strimzi.io/Kafka", **spec))


@pytest.mark.parametrize(
    ("manifest", "is_podless"),
    [
        (resource("networking.k8s.io/Ingress"), True),
        (resource("monitoring.coreos.com/ServiceMonitor"), True),
        (resource("acme.cert-manager.io/Order"), True),
        (resource("example.com/BackupPolicy", schedule="daily"), True),
        (resource("nvidia.com/ClusterPolicy", driver={"image": "driver"}), False),
        (resource("helm.toolkit.fluxcd.io/HelmRelease"), False),
        (resource("kustomize.config.k8s.io/Kustomization"), False),
        (resource("example.com/Redis"), False),
    ],
)
def test_only_what_is_known_to_run_no_pods_is_passed_over(manifest, is_podless):
    assert runs_no_pods(Document("file", manifest)) is is_podless
