"""Resources that keep a number of replicas running, as a Deployment does."""

from collections.abc import Iterator

from webhook.api.errors import InvalidInput
from webhook.inputs.fields import Field
from webhook.inputs.manifests import Document
from webhook.inputs.operators.pod_sets import CustomResource, PodSet, flat_template, labelled

# What KServe gives a container that leaves one of these out.
_KSERVE_REQUESTS = {"cpu": "1", "memory": "2Gi"}
_KSERVE_MODELS = (
    *("model", "sklearn", "xgboost", "tensorflow", "pytorch", "triton", "onnx", "huggingface"),
    *("pmml", "lightgbm", "paddle", "art"),
)


def like_a_deployment(written: CustomResource) -> Iterator[PodSet]:
    spec = written.spec
    yield PodSet("", spec.at("replicas").number(1), spec.at("template").json(), is_complete=True)


def has_a_deployments_shape(document: Document) -> bool:
    """Whether the spec has replicas and a template with containers. Many operators copy that."""
    match document.body:
        case {"spec": {"replicas": int(), "template": {"spec": {"containers": [_, *_]}}}}:
            return True
    return False


def deployment_config(written: CustomResource) -> Iterator[PodSet]:
    for pods in like_a_deployment(written):
        yield pods._replace(
            operator_labels={"deploymentconfig": written.name}, controller="ReplicationController"
        )


def rollout(written: CustomResource) -> Iterator[PodSet]:
    holder = written.spec
    if reference := written.spec.at("workloadRef"):
        kind, name = reference.at("kind").text(), reference.at("name").text()
        found = [each for each in written.beside(kind) if each.metadata.name == name]
        if not found:
            raise InvalidInput(f"its workloadRef is {kind} {name}, which is in no file")
        holder = Field(found[-1].body).at("spec")
    replicas, template = written.spec.at("replicas").number(1), holder.at("template").json()
    yield PodSet("", replicas, template, controller="ReplicaSet", is_complete=True)


def scaled_down_by(document: Document) -> tuple[str, str] | None:
    """The kind and name of the workload that a Rollout takes over, and scales to zero."""
    if (document.group, document.kind) != ("argoproj.io", "Rollout"):
        return None
    reference = Field(document.body).at("spec", "workloadRef")
    if reference.at("scaleDown").text("never") == "never":
        return None
    return reference.at("kind").text(), reference.at("name").text()


def knative_service(written: CustomResource) -> Iterator[PodSet]:
    """A revision starts with one pod even if it may then scale to zero."""
    template = written.spec.at("template")
    notes = template.at("metadata", "annotations")

    def scale(bound: str) -> int:
        current, former = (f"autoscaling.knative.dev/{bound}{end}" for end in ("-scale", "Scale"))
        return (notes.at(current) or notes.at(former)).number(0)

    operator_labels = {"serving.knative.dev/service": written.name}
    least = max(scale("min"), 1)
    yield PodSet(
        "", least, template.json(), operator_labels, max(scale("max"), least), "ReplicaSet"
    )


def inference_service(written: CustomResource) -> Iterator[PodSet]:
    if written.spec.at("predictor", "workerSpec"):
        raise InvalidInput("the pods of a workerSpec depend on its serving runtime")
    for role in ("predictor", "transformer", "explainer"):
        if not (component := written.spec.at(role)):
            continue
        template = flat_template(component, "kserve-container")
        main, *others = template["spec"]["containers"]
        if model := next(filter(None, map(component.at, _KSERVE_MODELS)), None):
            main = main | model.only("resources")
        elif others and not main["resources"].get("requests") and len(main) == 2:
            main, *others = others  # The first container is the server, whatever its name.
        resources = Field(main).at("resources")
        limits = resources.at("limits").json()
        requests = _KSERVE_REQUESTS | limits | resources.at("requests").json()
        main = main | {"resources": {"requests": requests, "limits": limits}}
        template["spec"]["containers"] = [main, *others]
        least = component.at("minReplicas").number(1)
        most = max(component.at("maxReplicas").number(0), least, 1)
        operator_labels = {"serving.kserve.io/inferenceservice": written.name, "component": role}
        template = labelled(template, component.at("labels").json())
        yield PodSet(role, least, template, operator_labels, most, "ReplicaSet")


def leader_worker_set(written: CustomResource) -> Iterator[PodSet]:
    groups, templates = (
        written.spec.at("replicas").number(1),
        written.spec.at("leaderWorkerTemplate"),
    )
    worker, operator_labels = (
        templates.at("workerTemplate"),
        {"leaderworkerset.sigs.k8s.io/name": written.name},
    )
    for role, each, template in (
        ("leader", 1, templates.at("leaderTemplate") or worker),
        ("worker", max(templates.at("size").number(1) - 1, 0), worker),
    ):
        yield PodSet(
            role,
            groups * each,
            template.json(),
            operator_labels,
            None,
            "StatefulSet",
            is_complete=True,
        )


def notebook(written: CustomResource) -> Iterator[PodSet]:
    is_stopped = "kubeflow-resource-stopped" in (written.document.metadata.annotations or {})
    template, operator_labels = written.spec.at("template").json(), {"notebook-name": written.name}
    yield PodSet(
        "",
        int(not is_stopped),
        template,
        operator_labels,
        controller="StatefulSet",
        is_complete=True,
    )
