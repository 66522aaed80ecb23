"""From flags to targets. A new platform is named here, and nowhere else."""

from pathlib import Path
from typing import NamedTuple

from webhook.api.names import Names
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.settings import CullSettings
from webhook.culling.target import MayWrite, Target
from webhook.culling.targets.jupyterhub.api import HubApi
from webhook.culling.targets.jupyterhub.ledger import Ledger
from webhook.culling.targets.jupyterhub.pods import HubPods
from webhook.culling.targets.jupyterhub.servers import JupyterHubServers
from webhook.culling.targets.jupyterhub.stores import ClockStore, ConfigMapStore, FileStore
from webhook.culling.targets.notebooks import KubeflowNotebooks
from webhook.culling.targets.workspaces import KubeflowWorkspaces
from webhook.kube.client import Client
from webhook.runtime.supervisor import Supervisor


class CullOptions(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    notebook_url: str | None
    workspace_url: str | None
    jupyterhub_url: str | None
    state_file: Path | None
    dry_run: bool
    leader_elect: bool
    namespace: str
    names: Names


def targets_for(
    options: CullOptions,
    client: Client | None,
    settings: CullSettings,
    supervisor: Supervisor,
    may_write: MayWrite,
) -> list[Target]:
    """Raises InvalidInput for a bad flag. Nothing is sent yet."""
    given = UrlTemplate(options.notebook_url) if options.notebook_url else None
    notebook_urls = given or UrlTemplate.in_cluster(settings.cluster_domain)
    if options.workspace_url:
        given = UrlTemplate(options.workspace_url, "--workspace-url")

    targets: list[Target] = []
    if client:
        targets.append(KubeflowNotebooks(client, supervisor, may_write, notebook_urls))
        targets.append(
            KubeflowWorkspaces(client, supervisor, may_write, given, settings.cluster_domain)
        )
    if options.jupyterhub_url:
        api = HubApi(options.jupyterhub_url, settings)
        ledger = Ledger(_store(options, client, api))
        pods = HubPods(client, supervisor) if client else None
        targets.append(JupyterHubServers(api, ledger, pods, settings, may_write))
    return targets


def _store(options: CullOptions, client: Client | None, api: HubApi) -> ClockStore:
    if options.state_file:
        return FileStore(options.state_file)
    if client:
        return ConfigMapStore(client, options.namespace, f"{options.names.culler}-clocks")
    return FileStore.for_hub(api.base)
