"""The workload that `fit` or `explain` is about: in a file, or in the cluster as KIND/NAME."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from webhook.api.errors import BallastError
from webhook.api.files import STDIN, source_name
from webhook.apiserver import AdmittedPod, Surroundings
from webhook.cli.output import READING, progress_bar
from webhook.cluster.sync import need_storage, snapshot
from webhook.cluster.view import ClusterView
from webhook.inputs.manifests import Document, read_documents
from webhook.inputs.workloads import Workload, choose_workload
from webhook.kube import resources
from webhook.kube.client import Client, NotFound
from webhook.kube.resources import Resource
from webhook.reports.from_manifest import pod_from_manifest

# By kubectl's short name.
_KINDS = {
    "po": resources.PODS,
    "deploy": resources.DEPLOYMENTS,
    "sts": resources.STATEFUL_SETS,
    "rs": resources.REPLICA_SETS,
    "job": resources.JOBS,
    "ds": resources.DAEMON_SETS,
    "cj": resources.CRON_JOBS,
    "rc": resources.REPLICATION_CONTROLLERS,
    "ro": resources.ROLLOUTS,
}


class Reference(NamedTuple):
    resource: Resource
    name: str


class Subject(NamedTuple):
    view: ClusterView
    workload: Workload
    pod: AdmittedPod


def is_file(text: str) -> bool:
    return text == STDIN or text.endswith((".yaml", ".yml", ".json")) or Path(text[:255]).is_file()


def reference_in(text: str) -> Reference | None:
    """Parse deployment/web, deploy/web or deployments.apps/web, unless a file has that name."""
    match = re.fullmatch(r"([A-Za-z]+)(?:\.[\w.]+)?/([^/]+)", text)
    if match is None or is_file(text):
        return None
    for short, resource in _KINDS.items():
        if match[1].lower() in (short, resource.kind.lower(), resource.plural):
            return Reference(resource, match[2])
    return None


@progress_bar(READING)
def load(
    source: Path | Reference,
    wanted: str | None,
    connect: Callable[[], Client],
    namespace: str | None,
    server_side: bool,
) -> Subject:
    if isinstance(source, Path):
        documents, name = read_documents([source]), source_name(source)
        # Report a bad file before connecting to a cluster.
        choose_workload(documents, name, wanted)
    client = connect()
    namespace = namespace or client.namespace
    if isinstance(source, Path):
        documents = [each.in_namespace(namespace) for each in documents]
    else:
        documents, name = _fetch(client, source, namespace), "the cluster"
        wanted = f"{source.resource.kind}/{source.name}"
    workload, view = choose_workload(documents, name, wanted), snapshot(client)
    around = Surroundings(documents, client)
    pod = pod_from_manifest(view, workload, around, server_side=server_side)
    if pod.record.has_volumes:
        need_storage(client, view)
    return Subject(view, workload, pod)


def _fetch(client: Client, reference: Reference, namespace: str) -> list[Document]:
    """The object, and the one whose template a Rollout borrows."""
    resource, name = reference
    try:
        body = client.get(resource, name, namespace)
    except NotFound:
        raise BallastError(
            f"no {resource.kind} {name} in namespace {namespace}; check the name and -n"
        ) from None
    borrowed = body.get("spec", {}).get("workloadRef")
    lender = borrowed and reference_in(f"{borrowed.get('kind')}/{borrowed.get('name')}")
    found = [Document("the cluster", body)]
    if lender and lender.resource is not resource:
        found += _fetch(client, lender, namespace)
    return found
