"""From flags to targets. A new platform is named here, and nowhere else."""

import logging
import os
import re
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
from webhook.kube.config import is_configured
from webhook.runtime.supervisor import Supervisor

log = logging.getLogger(__name__)


class CullOptions(NamedTuple):
    kubeconfig: Path | None
    context: str | None
    notebook_url: str | None
    workspace_url: str | None
    jupyterhub_url: str | None
    kubeflow: bool
    state_file: Path | None
    dry_run: bool
    leader_elect: bool
    namespace: str
    names: Names

    @property
    def culls_kubeflow(self) -> bool:
        """Beside a hub, a cluster may be named only for the hub's pods and clocks."""
        has_urls = self.notebook_url or self.workspace_url
        is_described = bool(has_urls and (self.kubeconfig or self.context))
        return self.kubeflow or not self.jupyterhub_url or is_described

    @property
    def uses_cluster(self) -> bool:
        """A kubeconfig that is merely at hand may name any cluster, so a hub alone ignores it."""
        is_asked = self.culls_kubeflow or self.leader_elect or self.kubeconfig or self.context
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")
        return bool(is_asked) or (in_pod and is_configured(None, None))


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
    cluster = re.sub(r"//[^/]*@", "//", client.host) if client else ""
    if client and options.culls_kubeflow:
        log.info("target: the Notebooks and Workspaces of the cluster at %s", cluster)
        targets.append(KubeflowNotebooks(client, supervisor, may_write, notebook_urls))
        targets.append(
            KubeflowWorkspaces(client, supervisor, may_write, given, settings.cluster_domain)
        )
    if options.jupyterhub_url:
        api = HubApi(options.jupyterhub_url, settings)
        log.info("target: the servers of the JupyterHub at %s", api.base)
        if client is None:
            log.info("no cluster is used; --kubeconfig adds the pods' limits, GPUs and CPU use")
        elif not options.culls_kubeflow:
            log.info(
                "the hub's pods are read from the cluster at %s; "
                "its Notebooks and Workspaces are culled only with --kubeflow",
                cluster,
            )
        ledger = Ledger(_store(options, client, api))
        pods = HubPods(client, supervisor) if client else None
        targets.append(JupyterHubServers(api, ledger, pods, settings, may_write))
    return targets


def _store(options: CullOptions, client: Client | None, api: HubApi) -> ClockStore:
    if options.state_file:
        return FileStore(options.state_file)
    if client:
        return ConfigMapStore(client, options.namespace, f"{options.names.culler}-clocks", api.base)
    return FileStore.for_hub(api.base)
