"""Turns the culler's flags into targets. A new platform is named here, and nowhere else."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.names import Names
from webhook.culling.probes.address import UrlTemplate
from webhook.culling.settings import CullSettings
from webhook.culling.target import MayWrite, Target
from webhook.culling.targets.jupyterhub.api import HubApi
from webhook.culling.targets.jupyterhub.ledger import Ledger
from webhook.culling.targets.jupyterhub.pods import HubPods
from webhook.culling.targets.jupyterhub.servers import JupyterHubServers
from webhook.culling.targets.jupyterhub.stores import (
    ClockStore,
    ConfigMapStore,
    FileStore,
    StoreInUse,
)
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
    def names_cluster(self) -> bool:
        """Whether the user named a cluster.

        A default kubeconfig may be for any, so it names none.
        """
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ and not os.environ.get("KUBECONFIG")
        is_asked = self.kubeflow or self.leader_elect or self.kubeconfig or self.context
        return bool(is_asked) or not self.jupyterhub_url or (in_pod and is_configured(None, None))

    @property
    def culls_kubeflow(self) -> bool:
        """Whether to cull Kubeflow.

        Beside a hub, a cluster may be named only for the hub's sake.
        """
        return bool(
            self.kubeflow or self.notebook_url or self.workspace_url or not self.jupyterhub_url
        )

    @property
    def uses_cluster(self) -> bool:
        """Whether to read a cluster. Even an unnamed one is, as its pods may exempt hub servers."""
        return self.names_cluster or is_configured(None, None)


def targets_for(
    options: CullOptions,
    client: Client | None,
    settings: CullSettings,
    supervisor: Supervisor,
    may_write: MayWrite,
) -> list[Target]:
    """Build the targets, without sending any request. Raises InvalidInput for a bad flag."""
    if options.culls_kubeflow and not options.names_cluster:
        flag = "--notebook-url" if options.notebook_url else "--workspace-url"
        raise InvalidInput(
            f"{flag} is for a cluster's notebooks, but only a hub is named; "
            f"add --kubeflow to cull those of the current context, or drop {flag}"
        )
    if options.state_file and not options.jupyterhub_url:
        log.warning("--state-file has no effect without --jupyterhub-url")
    given = UrlTemplate(options.notebook_url) if options.notebook_url else None
    notebook_urls = given or UrlTemplate.in_cluster(settings.cluster_domain)
    if options.workspace_url:
        given = UrlTemplate(options.workspace_url, "--workspace-url")

    targets: list[Target] = []
    if client and options.culls_kubeflow:
        log.info("target: the Notebooks and Workspaces of the cluster at %s", client.host)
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
                client.host,
            )
        ledger = Ledger(_store(options, client, api))
        pods = HubPods(client, supervisor, options.names_cluster) if client else None
        targets.append(JupyterHubServers(api, ledger, pods, settings, may_write))
    return targets


def _store(options: CullOptions, client: Client | None, api: HubApi) -> ClockStore:
    if options.state_file:
        return FileStore(options.state_file)
    file = FileStore.for_hub(api.base)
    if client is None:
        return file
    name = f"{options.names.culler}-clocks"
    config_map = ConfigMapStore(client, options.namespace, name, api.base)
    return config_map if options.names_cluster else StoreInUse(config_map, file)
