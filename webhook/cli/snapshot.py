"""`ballast snapshot`: save what scheduling reads, for other commands to answer from."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import READING, progress, progress_bar, tracked


def command(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="The file to write, or - for standard output. The file is compressed if its "
            "name ends in .gz.",
        ),
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    anonymise: Annotated[
        bool,
        typer.Option(
            "--anonymise", "--anonymize", help="Replace names and label values with made-up ones."
        ),
    ] = False,
) -> None:
    """Save a cluster to a file, which other commands can read with --snapshot.

    The command only reads the cluster. It saves the fields that affect scheduling, so the file has
    no images, environment variables, container arguments or Secrets.

    Example: ballast snapshot staging.json.gz --context staging
    """
    from msgspec.structs import replace

    from webhook.api.files import STDIN
    from webhook.cli.source import open_cluster
    from webhook.cluster.kinds import Kind
    from webhook.cluster.sync import snapshot
    from webhook.reports.installation import installation_of
    from webhook.snapshots.anonymising import anonymised
    from webhook.snapshots.capturing import capture
    from webhook.snapshots.writing import require_replaceable, write_snapshot

    require_replaceable(file)
    client = open_cluster(kubeconfig, context, snapshot_file)
    with progress_bar(READING):
        saved = capture(client, context or "", tracked)
        view = snapshot(saved, Kind)
        saved.origin = replace(saved.origin, ballast_enforced=bool(installation_of(view).settings))
    # A snapshot that goes to the terminal shows its own progress.
    with nullcontext() if str(file) == STDIN else progress_bar("Saving"):
        write_snapshot(anonymised(saved, tracked) if anonymise else saved, file)

    nodes, pods = int(view.nodes.present.sum()), sum(map(len, view.pod_names().values()))
    progress(f"Saved {nodes:,} nodes and {pods:,} pods of {context or client.host}.")
    refused = (name.kind for name, each in saved.lists.items() if each.refused and each.is_served)
    if kinds := ", ".join(dict.fromkeys(refused)):
        progress(f"warning: you may not list {kinds}, so answers from the snapshot lack them too")
