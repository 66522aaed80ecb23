"""Kubeflow Workspaces (Notebooks 2.0). Their WorkspaceKind holds the ports and the resources."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from webhook.api.errors import InvalidInput
from webhook.api.objects import Container, Fields, Object, PodSpec, Resources
from webhook.api.requests import demand_of
from webhook.culling.changes import Patch
from webhook.culling.evidence import NotebookProblem, ProblemCause, Server
from webhook.culling.notebook import Notebook, ServerAddress
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.target import MayWrite
from webhook.culling.targets.custom import (
    CustomObject,
    CustomResourceTarget,
    bare_notebook,
    read_part,
)
from webhook.culling.targets.tables import GroupedTable, ObjectKey, ObjectTable
from webhook.kube.client import Client
from webhook.kube.resources import SERVICES, Resource
from webhook.runtime.supervisor import Supervisor

WORKSPACES = Resource("kubeflow.org/v1beta1", "Workspace", "workspaces", True)
WORKSPACE_KINDS = Resource("kubeflow.org/v1beta1", "WorkspaceKind", "workspacekinds", False)
POD_LABEL = "notebooks.kubeflow.org/workspace-name"


class _ChosenOptions(Fields):
    image_config: str = ""
    pod_config: str = ""


class _WorkspaceTemplate(Fields):
    options: _ChosenOptions = _ChosenOptions()


class WorkspaceSpec(Fields):
    paused: bool = False
    kind: str = ""
    pod_template: _WorkspaceTemplate = _WorkspaceTemplate()


class _WorkspacePod(Fields):
    name: str = ""


class _WorkspaceActivity(Fields):
    rules: dict[str, dict[str, Any]] = {}  # noqa: RUF012


class WorkspaceStatus(Fields):
    # Milliseconds since the epoch, and 0 until the Workspace first runs.
    last_running_time: int = 0
    pod_template_pod: _WorkspacePod = _WorkspacePod()
    activity: _WorkspaceActivity = _WorkspaceActivity()


class _HttpProxy(Fields):
    remove_path_prefix: bool = False


class _KindPort(Fields):
    id: str = ""
    port: int = 0
    http_proxy: _HttpProxy = _HttpProxy()


class _OptionSpec(Fields):
    image: str = ""
    ports: tuple[_KindPort, ...] = ()
    resources: Resources | None = None


class _OptionValue(Fields):
    id: str = ""
    spec: _OptionSpec = _OptionSpec()


class _OptionValues(Fields):
    values: tuple[_OptionValue, ...] = ()

    def named(self, name: str) -> _OptionSpec:
        return next((each.spec for each in self.values if each.id == name), _OptionSpec())


class _PodConfig(Fields):
    resources: Resources | None = None


class _NamedPodConfig(Fields):
    id: str = ""
    spec: _PodConfig = _PodConfig()


class PodConfigs(Fields):
    """The part of a WorkspaceKind's options that says what a Workspace requests, without images."""

    values: tuple[_NamedPodConfig, ...] = ()


class _KindOptions(Fields):
    image_config: _OptionValues = _OptionValues()
    pod_config: _OptionValues = _OptionValues()


class _JupyterProbe(Fields):
    port_id: str = ""


class _ActivityProbe(Fields):
    jupyter: _JupyterProbe = _JupyterProbe()


class KindTemplate(Fields):
    ports: tuple[_KindPort, ...] = ()
    options: _KindOptions = _KindOptions()
    activity_probe: _ActivityProbe = _ActivityProbe()


class _KindSpec(Fields):
    pod_template: KindTemplate = KindTemplate()


class WorkspaceNotebook(Notebook, frozen=True, gc=False):
    workspace_kind: str = ""
    image_config: str = ""


class _LabelledService(NamedTuple):
    name: str
    owner_uid: str


class KubeflowWorkspaces(CustomResourceTarget):
    resource = WORKSPACES
    pod_labels = POD_LABEL

    def __init__(
        self,
        client: Client,
        supervisor: Supervisor,
        may_write: MayWrite,
        urls: UrlTemplate | None,
        cluster_domain: str,
    ) -> None:
        super().__init__(client, supervisor, may_write)
        self._urls, self._domain = urls, cluster_domain
        self._kinds = ObjectTable(kind_template)
        self._services = GroupedTable(_labelled_service, self.claimed_by)
        self.watches.add(WORKSPACE_KINDS, CustomObject, self._kinds, optional=True)
        if urls is None:
            self.watches.add(SERVICES, Object, self._services, labels=POD_LABEL)

    @staticmethod
    def read(item: CustomObject) -> Notebook:
        bare, metadata = bare_notebook(WORKSPACES, item.metadata), item.metadata
        spec, status = (
            read_part(item.spec, WorkspaceSpec),
            read_part(item.status, WorkspaceStatus),
        )
        pod, chosen = status.pod_template_pod.name, spec.pod_template.options
        has_own_rule = status.activity.rules.get("pauseWorkspace", {}).get("eligibleAfter")
        return WorkspaceNotebook(
            bare.ref,
            bare.uid,
            bare.version,
            bare.annotations,
            created=bare.created,
            stopped=spec.paused,
            started=status.last_running_time / 1000 or None,
            owner=(metadata.annotations or {}).get("notebooks.kubeflow.org/created-by", ""),
            profile=chosen.pod_config,
            pod_key=(metadata.namespace, pod) if pod else None,
            other_culler_seen=math.inf if has_own_rule and not spec.paused else None,
            workspace_kind=spec.kind,
            image_config=chosen.image_config,
        )

    @staticmethod
    def switch(annotations: Patch, stopped: bool, now: float) -> dict[str, Any]:
        return {"metadata": {"annotations": annotations}, "spec": {"paused": stopped}}

    def locate(self, notebook: Notebook) -> Notebook:
        assert isinstance(notebook, WorkspaceNotebook)
        return replace(with_requests(notebook, self._kinds.rows), address=self._address(notebook))

    def _address(self, workspace: WorkspaceNotebook) -> ServerAddress | NotebookProblem:
        kind = self._kinds.rows.get(("", workspace.workspace_kind), KindTemplate())
        image = kind.options.image_config.named(workspace.image_config)
        probed = kind.activity_probe.jupyter.port_id
        port = min(image.ports, key=lambda each: each.id != probed, default=_KindPort())
        at_root = any(p.id == port.id and p.http_proxy.remove_path_prefix for p in kind.ports)
        hint = Server.JUPYTER if probed else Server.CODE_SERVER if at_root else None
        if "rstudio" in image.image.lower():
            hint = Server.RSTUDIO
        if self._urls:
            owns_root = not (self._urls.shares_origin and hint is Server.JUPYTER)
            return ServerAddress(self._urls.fill(workspace.ref), hint, owns_root)

        namespace, name, _ = workspace.ref
        owned = [
            s for s in self._services.members((namespace, name)) if s.owner_uid == workspace.uid
        ]
        if not (owned and port.port):
            detail = "its WorkspaceKind gives its image no port" if owned else "it has no Service"
            return NotebookProblem(ProblemCause.UNREACHABLE, detail, "see the Workspace's status")
        path = "" if at_root else f"/workspace/connect/{namespace}/{name}/{port.id}"
        host = f"{owned[0].name}.{namespace}.svc.{self._domain}"
        return ServerAddress(f"http://{host}:{port.port}{path}", hint)


def kind_template(item: CustomObject) -> KindTemplate:
    return read_part(item.spec, _KindSpec).pod_template


def with_requests(workspace: Notebook, kinds: Mapping[ObjectKey, KindTemplate]) -> Notebook:
    assert isinstance(workspace, WorkspaceNotebook)
    kind = kinds.get(("", workspace.workspace_kind), KindTemplate())
    container = Container(resources=kind.options.pod_config.named(workspace.profile).resources)
    with suppress(InvalidInput):
        return replace(workspace, requests=demand_of(PodSpec(containers=(container,))).requests)
    return workspace


def _labelled_service(service: Object) -> _LabelledService:
    owner = service.metadata.controller
    return _LabelledService(service.metadata.name, owner.uid if owner else "")
