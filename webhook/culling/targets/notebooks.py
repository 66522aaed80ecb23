"""Kubeflow Notebooks, and Open Data Hub's workbenches, which are the same kind."""

from typing import Any

from msgspec.structs import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Fields, PodSpec
from webhook.api.requests import Amounts, demand_of
from webhook.api.timestamps import format_timestamp, parse_timestamp
from webhook.culling.changes import Patch
from webhook.culling.evidence import Server
from webhook.culling.notebook import Key, Notebook, ServerAddress
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.target import MayWrite
from webhook.culling.targets.custom import (
    CustomObject,
    CustomResourceTarget,
    bare_notebook,
    read_part,
)
from webhook.kube.client import Client
from webhook.kube.resources import Resource
from webhook.runtime.supervisor import Supervisor

NOTEBOOKS = Resource("kubeflow.org/v1", "Notebook", "notebooks", True)
POD_LABEL = "notebook-name"

# These are the defaults of Kubeflow's web app. An administrator may put any image in any group.
_SERVER_TYPES = {
    "jupyter": Server.JUPYTER,
    "group-one": Server.CODE_SERVER,
    "group-two": Server.RSTUDIO,
}
_OWNERS = ("notebooks.kubeflow.org/creator", "opendatahub.io/username")


class _NotebookTemplate(Fields):
    spec: PodSpec = PodSpec()


class NotebookSpec(Fields):
    template: _NotebookTemplate = _NotebookTemplate()


class _Running(Fields):
    started_at: str | None = None


class _ContainerState(Fields):
    running: _Running | None = None


class NotebookStatus(Fields):
    container_state: _ContainerState = _ContainerState()


class KubeflowNotebooks(CustomResourceTarget):
    resource = NOTEBOOKS
    pod_labels = POD_LABEL

    def __init__(
        self, client: Client, supervisor: Supervisor, may_write: MayWrite, urls: UrlTemplate
    ) -> None:
        super().__init__(client, supervisor, may_write)
        self._urls = urls

    @staticmethod
    def read(item: CustomObject) -> Notebook:
        notebook, annotations = (
            bare_notebook(NOTEBOOKS, item.metadata),
            item.metadata.annotations or {},
        )
        running = read_part(item.status, NotebookStatus).container_state.running
        return replace(
            notebook,
            stopped=Key.STOPPED in annotations,
            requests=_requests(read_part(item.spec, NotebookSpec)),
            started=parse_timestamp(running.started_at) if running else None,
            owner=next((annotations[key] for key in _OWNERS if key in annotations), ""),
            # This is only the likely name. Open Data Hub generates another if the notebook's name
            # is too long.
            pod_key=(notebook.ref.namespace, f"{notebook.ref.name}-0"),
            other_culler_seen=notebook.time(Key.BUILTIN_CHECK),
        )

    @staticmethod
    def switch(annotations: Patch, stopped: bool, now: float) -> dict[str, Any]:
        mark: Patch = {Key.STOPPED: format_timestamp(now) if stopped else None}
        return {"metadata": {"annotations": annotations | mark}}

    def locate(self, notebook: Notebook) -> Notebook:
        hint = _SERVER_TYPES.get(notebook.annotations.get(Key.SERVER_TYPE, ""))
        if hint is None and notebook.annotations.get(Key.REWRITE_URI) == "/":
            # The server is at the root and not under the prefix, as code-server is.
            hint = Server.CODE_SERVER
        owns_root = not (self._urls.shares_origin and hint is Server.JUPYTER)
        address = ServerAddress(self._urls.fill(notebook.ref), hint, owns_root)
        return replace(notebook, address=address)


def _requests(spec: NotebookSpec) -> Amounts:
    try:
        return demand_of(spec.template.spec).requests
    except InvalidInput:
        return {}  # No pod can be created from such a template, so the notebook holds no resources.
