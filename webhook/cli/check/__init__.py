"""`ballast check`: would a change break a rollout, the survival of a zone's loss, or a drain?"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, SnapshotFile
from webhook.cli.output import print_data, print_file, progress


class CheckFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    JUNIT = "junit"
    GITHUB = "github"
    MARKDOWN = "markdown"
    HTML = "html"


def command(
    manifests: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[MANIFESTS]...", help="Files, folders, or - for standard input."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    no_cluster: Annotated[
        bool,
        typer.Option(
            "--no-cluster", help="Read no cluster. Assume three zones that have room for every pod."
        ),
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NS",
            help="The namespace for a manifest that names no namespace. The default is the "
            "context's namespace.",
        ),
    ] = None,
    stock: Annotated[
        bool, typer.Option("--stock", help="Answer as if Ballast were not installed.")
    ] = False,
    with_ballast: Annotated[
        bool,
        typer.Option("--with-ballast", help="Answer as if Ballast were running in Enforce mode."),
    ] = False,
    output: Annotated[
        CheckFormat, typer.Option("--output", "-o", case_sensitive=False, help="The output format.")
    ] = CheckFormat.TABLE,
) -> None:
    """Fail if a change would stall a rollout, block a drain, or not survive a zone's loss.

    With no manifests, the command judges the cluster as it is. It only reads the cluster. The exit
    code is 0 if the check passes, and 1 if it fails.

    Example: ballast check manifests/ --snapshot staging.json.gz
    """
    from webhook.cli.check import formats, page, table
    from webhook.cli.check.run import verdict_on

    if stock and with_ballast:
        raise typer.BadParameter("give either --stock or --with-ballast")
    if no_cluster and (kubeconfig or context or snapshot_file):
        raise typer.BadParameter("--no-cluster goes with no snapshot, kubeconfig or context")
    if "-" in map(str, manifests or ()) and str(snapshot_file) == "-":
        raise typer.BadParameter("only the manifests or the snapshot can be on standard input")
    source = None if no_cluster else (kubeconfig, context, snapshot_file)
    enforces = with_ballast if stock or with_ballast else None
    verdict = verdict_on(manifests or [], source, namespace, enforces)

    writers = {
        CheckFormat.JUNIT: formats.as_junit,
        CheckFormat.GITHUB: formats.as_annotations,
        CheckFormat.MARKDOWN: formats.as_markdown,
        CheckFormat.HTML: page.as_html,
    }
    if output is CheckFormat.TABLE:
        table.print_verdict(verdict)
    else:
        if output in writers:
            print_file(writers[output](verdict))
        else:
            print_data(verdict, output)
        if verdict.cluster.source == "assumed":
            progress(verdict.assumptions[0])
        progress(verdict.headline)
    if not verdict.passes:
        raise typer.Exit(1)
