"""Where a command that only reads gets its cluster: from the API server, or from a snapshot."""

import time
from pathlib import Path

import typer

from webhook.api.duration import format_duration
from webhook.cli.output import progress, tracked
from webhook.cluster.kinds import FOR_DEVICES, SINCE, Kind
from webhook.cluster.sync import resources_of_view
from webhook.kube.client import Client, connect
from webhook.kube.saved import SavedCluster
from webhook.snapshots.reading import open_snapshot

_OLD = 7 * 86400
# An answer that does need one of these kinds says so itself.
_SELDOM_NEEDED = {*FOR_DEVICES, *SINCE, Kind.CLUSTER_INFOS, Kind.AUTOSCALER_BINDINGS}


def open_cluster(kubeconfig: Path | None, context: str | None, snapshot: Path | None) -> Client:
    if snapshot is None:
        return connect(kubeconfig, context)
    if kubeconfig or context:
        raise typer.BadParameter("give either --snapshot, or --kubeconfig and --context")
    saved = open_snapshot(snapshot, tracked)
    age = time.time() - saved.clock()
    progress(f"{'warning: this is an old snapshot. ' * (age > _OLD)}Reading {describe(saved)}.")
    lacking = [
        kind
        for kind, resource in resources_of_view().items()
        if not saved.holds(resource) and kind not in _SELDOM_NEEDED
    ]
    if lacking:
        progress(f"warning: {saved.source} does not say whether there are {', '.join(lacking)}")
        progress("Unlike kubectl, `ballast snapshot` also records the kinds with no objects.")
    return saved


def describe(saved: SavedCluster) -> str:
    """Describe a snapshot, as in "staging as of 2026-03-01T09:00:00Z, 3d ago"."""
    age = max(0.0, time.time() - saved.clock())
    unit = next(each for each in (86400, 3600, 60, 1) if age >= each or each == 1)
    name = saved.host if saved.host.isprintable() else ascii(saved.host)
    return f"{name} as of {saved.origin.taken}, {format_duration(age // unit * unit)} ago"
