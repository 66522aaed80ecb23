"""Read a live cluster for the planner, which itself knows nothing of the API."""

from webhook.api.objects import Fields, Metadata, Node, Object, Pod
from webhook.api.requests import demand_of
from webhook.cli.output import progress
from webhook.cli.plan.flags import Scale
from webhook.kube.client import Client
from webhook.kube.resources import NAMESPACES, NODES, PODS, Resource
from webhook.planner.inputs import AutoscalerSpec, add_running_pods, autoscale
from webhook.planner.workload import Inputs, Replicas

_DAEMON_SETS = Resource("apps/v1", "DaemonSet", "daemonsets", True)
_AUTOSCALERS = Resource(
    "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", True
)


class _PodTemplate(Fields):
    template: Pod


class _DaemonSet(Object, kw_only=True):
    spec: _PodTemplate


class _Autoscaler(Object, kw_only=True):
    spec: AutoscalerSpec


def add_cluster(inputs: Inputs, client: Client, hpa: Scale | None) -> None:
    """Add the cluster's pods. A workload that a file also describes is taken from the file."""
    progress(f"Reading {client.host}")
    live = Inputs()
    # A DaemonSet's pods no longer say which nodes it matches, so its template is read instead.
    pods = (
        pod
        for pod in client.list(PODS, into=Pod)
        if not (pod.metadata.controller and pod.metadata.controller.kind == "DaemonSet")
    )
    add_running_pods(live, pods)
    live.daemons += map(_group_of, client.list(_DAEMON_SETS, into=_DaemonSet))

    given = {group.name for group in (*inputs.groups, *inputs.daemons)}
    inputs.groups += (group for group in live.groups if group.name not in given)
    inputs.daemons += (group for group in live.daemons if group.name not in given)
    inputs.not_modelled += live.not_modelled
    inputs.nodes += client.list(NODES, into=Node)
    namespaces = (each.metadata for each in client.list(NAMESPACES, into=Object))
    inputs.namespaces = {**{n.name: n.labels or {} for n in namespaces}, **inputs.namespaces}
    for each in client.list(_AUTOSCALERS, into=_Autoscaler) if hpa else ():
        inputs.scales = each.spec.scale(each.metadata.namespace, hpa is Scale.MAX) | inputs.scales
    autoscale(inputs)


def _group_of(daemon_set: _DaemonSet) -> Replicas:
    metadata, template = daemon_set.metadata, daemon_set.spec.template
    named = Metadata(namespace=metadata.namespace, labels=template.metadata.labels)
    name = f"DaemonSet {metadata.namespace}/{metadata.name}"
    return Replicas(name, 1, demand_of(template.spec).requests, Pod(named, template.spec))
