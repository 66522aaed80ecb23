"""`ballast notebooks`: see what the culler sees, and stop or start a notebook by hand."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from webhook.api.duration import format_duration
from webhook.cli.options import (
    AllNamespaces,
    Context,
    JupyterHubUrl,
    Kubeconfig,
    LabelSelector,
    Namespace,
    SnapshotFile,
    StateFile,
)
from webhook.cli.output import Format, Output, print_data, print_skipped, print_table, progress

app = typer.Typer(rich_markup_mode=None)


class KubeflowKind(StrEnum):
    NOTEBOOK = "notebook"
    WORKSPACE = "workspace"


Names = Annotated[
    list[str],
    typer.Argument(
        metavar="NAME...",
        help="A notebook's NAME or NAMESPACE/NAME. For a JupyterHub server, give USER or "
        "USER/SERVER.",
    ),
]
WhichKind = Annotated[
    KubeflowKind | None,
    typer.Option(
        "--kind",
        case_sensitive=False,
        help="The kind of object, if a Notebook and a Workspace have the same name.",
    ),
]


@app.callback(invoke_without_command=True)
def _group(
    invocation: typer.Context,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: LabelSelector = "",
    output: Output = Format.TABLE,
    jupyterhub_url: JupyterHubUrl = None,
    state_file: StateFile = None,
) -> None:
    """List, stop and start Notebooks, Workspaces and a hub's servers. With no subcommand, list.

    Example: ballast notebooks -A
    """
    if invocation.invoked_subcommand is None:
        list_(
            kubeconfig,
            context,
            snapshot_file,
            namespace,
            all_namespaces,
            selector,
            output,
            jupyterhub_url,
            state_file,
        )
    elif snapshot_file and invocation.invoked_subcommand != "list":
        raise typer.BadParameter("only `notebooks list` can read a snapshot")
    else:
        # As in kubectl, a flag may stand before the subcommand as well as after it.
        given = {name: value for name, value in invocation.params.items() if value}
        invocation.default_map = {invocation.invoked_subcommand: given}


@app.command("list")
def list_(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: LabelSelector = "",
    output: Output = Format.TABLE,
    jupyterhub_url: JupyterHubUrl = None,
    state_file: StateFile = None,
) -> None:
    """Show each notebook's state, idle time, time left and GPUs, as the culler last recorded them.

    A hub's servers have no namespace, so they appear with -A or --jupyterhub-url.

    Example: ballast notebooks list -n team-a -o json
    """
    from webhook.cli.notebooks import run
    from webhook.culling.summary import summarize
    from webhook.kube.isolation import ObjectName, Skipped

    where = run.NotebookSources(kubeconfig, context, jupyterhub_url, state_file, snapshot_file)
    skipped = Skipped()
    notebooks, scope, now = run.find(where, namespace, all_namespaces, selector, skipped)
    rows = []
    for notebook in notebooks:
        ref = notebook.ref
        with skipped.confine(ObjectName(ref.kind, ref.namespace, ref.name)):
            rows.append(summarize(notebook, now))
    if output is not Format.TABLE:
        print_data({"notebooks": rows, "skipped": skipped.failures}, output)
        return
    if not (rows or skipped.failures):
        progress(
            f"No notebooks in namespace {scope}; -A looks in all." if scope else "No notebooks."
        )
    elif rows:
        cells = [
            (
                r.namespace,
                r.name,
                r.state,
                span(r.idle_seconds),
                span(r.seconds_left),
                r.gpus,
                r.note,
            )
            for r in rows
        ]
        header = ("namespace", "name", "state", "idle", "left", "gpus", "note")
        print_notebooks(header, cells, [row.kind for row in rows])
    print_skipped(skipped.failures)


@app.command()
def stop(
    names: Names,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    kind: WhichKind = None,
    jupyterhub_url: JupyterHubUrl = None,
) -> None:
    """Stop notebooks, busy or not. Their volumes stay.

    Example: ballast notebooks stop team-a/training
    """
    from webhook.cli.notebooks import run

    where = run.NotebookSources(kubeconfig, context, jupyterhub_url)
    run.switch(where, names, namespace, kind, stopped=True)


@app.command()
def start(
    names: Names,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    kind: WhichKind = None,
    jupyterhub_url: JupyterHubUrl = None,
) -> None:
    """Start stopped notebooks. Each one's idle time begins again from zero.

    Example: ballast notebooks start training -n team-a
    """
    from webhook.cli.notebooks import run

    where = run.NotebookSources(kubeconfig, context, jupyterhub_url)
    run.switch(where, names, namespace, kind, stopped=False)


def span(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def print_notebooks(
    header: Sequence[str], rows: Sequence[Sequence[object]], kinds: Sequence[str]
) -> None:
    """Print rows that start with the namespace. The kind gets a column only if that helps."""
    rows = [(row[0] or "-", *row[1:]) for row in rows]
    if set(kinds) <= {"Notebook"}:
        print_table(header, rows)
    else:
        print_table(("kind", *header), ((k, *row) for k, row in zip(kinds, rows, strict=True)))
