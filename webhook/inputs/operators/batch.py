"""Custom resources that run a job. Ballast assumes that all of a job's pods run at once."""

from collections.abc import Iterator

from webhook.inputs.fields import Field
from webhook.inputs.operators.pod_sets import CustomResource, PodSet, labelled

KEDA_MOST = 100  # The default of maxReplicaCount.


def parallel_pods(job: Field) -> int:
    """How many pods the spec of a built-in Job runs at once."""
    parallelism = job.at("parallelism").number(1)
    return min(parallelism, job.at("completions").number(parallelism))


def training_job(written: CustomResource) -> Iterator[PodSet]:
    """Each framework has its own name for the field, such as pytorchReplicaSpecs."""
    operator_labels = {"training.kubeflow.org/job-name": written.name}
    for roles in (
        written.spec.at(key) for key in written.spec.json() if key.endswith("ReplicaSpecs")
    ):
        for role in roles.json():
            own = {"training.kubeflow.org/replica-type": role.lower()}
            template = labelled(roles.at(role, "template").json(), own)
            yield PodSet(
                role.lower(), roles.at(role, "replicas").number(1), template, operator_labels
            )


def ray(written: CustomResource) -> Iterator[PodSet]:
    spec, operator_labels = written.spec, {}
    if written.document.kind == "RayCluster":
        operator_labels = {"ray.io/cluster": written.name}
    elif not (spec := spec.at("rayClusterSpec") or spec.at("rayClusterConfig")):
        return  # The job runs on a Ray cluster that exists already.
    head = labelled(spec.at("headGroupSpec", "template").json(), {"ray.io/node-type": "head"})
    yield PodSet("head", 1, head, operator_labels)
    for group in spec.at("workerGroupSpecs").each():
        name, hosts = group.at("groupName").text("worker"), group.at("numOfHosts").number(1)
        count = max(group.at("replicas").number(0), group.at("minReplicas").number(0))
        most = group.at("maxReplicas").number(count)
        scales = spec.at("enableInTreeAutoscaling").value is True
        own = {"ray.io/node-type": "worker", "ray.io/group": name}
        template = labelled(group.at("template").json(), own)
        yield PodSet(
            name,
            min(count, most) * hosts,
            template,
            operator_labels,
            most * hosts if scales else None,
        )


def volcano_job(written: CustomResource) -> Iterator[PodSet]:
    scheduler = {"schedulerName": written.spec.at("schedulerName").text("volcano")}
    for index, task in enumerate(written.spec.at("tasks").each()):
        name = task.at("name").text(f"default{index}")
        template = task.at("template").json() | {
            "spec": scheduler | task.at("template", "spec").json()
        }
        operator_labels = {"volcano.sh/job-name": written.name, "volcano.sh/task-spec": name}
        yield PodSet(
            name, task.at("replicas").number(0), template, operator_labels, is_complete=True
        )


def job_set(written: CustomResource) -> Iterator[PodSet]:
    operator_labels = {"jobset.sigs.k8s.io/jobset-name": written.name}
    for each in written.spec.at("replicatedJobs").each():
        job = each.at("template", "spec")
        pods, template = (
            each.at("replicas").number(1) * parallel_pods(job),
            job.at("template").json(),
        )
        yield PodSet(
            each.at("name").text(), pods, template, operator_labels, None, "Job", is_complete=True
        )


def scaled_job(written: CustomResource) -> Iterator[PodSet]:
    spec, operator_labels = written.spec, {"scaledjob.keda.sh/name": written.name}
    each, template = parallel_pods(spec.at("jobTargetRef")), spec.at("jobTargetRef", "template")
    least, most = spec.at("minReplicaCount").number(0), spec.at("maxReplicaCount").number(KEDA_MOST)
    yield PodSet(
        "", least * each, template.json(), operator_labels, most * each, "Job", is_complete=True
    )
