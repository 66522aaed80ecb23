"""Reads the manifests and the cluster for `ballast check`."""

import gc
from pathlib import Path

from webhook.api.errors import InvalidInput
from webhook.api.settings import DEFAULTS
from webhook.api.timestamps import format_timestamp
from webhook.cli.output import progress_bar
from webhook.cli.source import open_cluster
from webhook.cluster.kinds import Kind
from webhook.cluster.sync import need_storage, snapshot
from webhook.kube.config import is_configured
from webhook.kube.saved import SavedCluster
from webhook.reports.check.assumed_cluster import assumed_view
from webhook.reports.check.change import Change
from webhook.reports.check.checking import check
from webhook.reports.check.verdict import CheckedCluster, CheckVerdict
from webhook.reports.installation import FoundInstallation
from webhook.reports.whatif.assessment import kinds_read

_STOCK = FoundInstallation(None, "This verdict assumes stock Kubernetes, with no Ballast.")
_ENFORCING = FoundInstallation(DEFAULTS, "This verdict assumes that Ballast enforces.")


@progress_bar("Checking")
def verdict_on(
    manifests: list[Path],
    source: tuple[Path | None, str | None, Path | None] | None,
    namespace: str | None,
    enforces: bool | None,
) -> CheckVerdict:
    """`source` is a kubeconfig, a context and a snapshot. If `enforces` is None, it is read."""
    change, assumed = Change(manifests), _ENFORCING if enforces else _STOCK
    gc.disable()  # Forks hold no cycles.
    if source is None or not (source[2] or is_configured(*source[:2])):
        if not manifests:
            raise InvalidInput("there is nothing to check; name manifests, a snapshot or a cluster")
        change.set_namespace(namespace or "default")
        cluster = CheckedCluster(name="no cluster", source="assumed")
        return check(assumed_view(change), change, None, assumed, cluster)

    client = open_cluster(*source)
    change.set_namespace(namespace or client.namespace)
    wanted = kinds_read(is_drain=True, is_stock=enforces is False) | {Kind.QUOTAS}
    taken = format_timestamp(client.clock())
    view = snapshot(client, [kind for kind in Kind if kind in wanted])
    if change.has_volumes:
        need_storage(client, view)
    cluster = CheckedCluster(
        name=source[1] or client.host,
        source="snapshot" if isinstance(client, SavedCluster) else "cluster",
        taken=taken,
        kubernetes_version=client.server_version(),
    )
    return check(view, change, client, None if enforces is None else assumed, cluster)
