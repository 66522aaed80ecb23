"""`ballast notebooks`: see what the culler sees, and stop or start a notebook by hand."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.api.duration import format_duration
from webhook.api.errors import BallastError
from webhook.cli.options import AllNamespaces, Context, Kubeconfig, LabelSelector, Namespace
from webhook.cli.output import Format, Output, print_data, print_table, progress

if TYPE_CHECKING:
    from webhook.kube.client import Client

app = typer.Typer(rich_markup_mode=None)

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="NAME or NAMESPACE/NAME.")]
_ATTEMPTS = 5


@app.callback(invoke_without_command=True)
def _group(
    invocation: typer.Context,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: LabelSelector = "",
    output: Output = Format.TABLE,
) -> None:
    """List, stop and start Kubeflow notebooks. With no subcommand, list them.

    Example: ballast notebooks -A
    """
    if invocation.invoked_subcommand is None:
        list_(kubeconfig, context, namespace, all_namespaces, selector, output)
    else:
        # As in kubectl, a flag may stand before the subcommand as well as after it.
        given = {name: value for name, value in invocation.params.items() if value}
        invocation.default_map = {invocation.invoked_subcommand: given}


@app.command("list")
def list_(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: LabelSelector = "",
    output: Output = Format.TABLE,
) -> None:
    """Show each notebook's state, idle time, time left and GPUs, as the culler last recorded them.

    Example: ballast notebooks list -n team-a -o json
    """
    from webhook.culling.inventory import list_notebooks
    from webhook.culling.summary import summarize
    from webhook.kube.client import connect

    client = connect(kubeconfig, context)
    scope = None if all_namespaces else namespace or client.namespace
    now = time.time()
    rows = [summarize(notebook, now) for notebook in list_notebooks(client, scope, selector)]
    if output is not Format.TABLE:
        print_data({"notebooks": rows}, output)
    elif not rows:
        progress(
            f"No notebooks in namespace {scope}; -A looks in all." if scope else "No notebooks."
        )
    else:
        print_table(
            ("namespace", "name", "state", "idle", "left", "gpus", "note"),
            (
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
            ),
        )


@app.command()
def stop(
    names: Names,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Stop notebooks, busy or not. Their volumes stay.

    Example: ballast notebooks stop team-a/training
    """
    from webhook.kube.client import connect

    client = connect(kubeconfig, context)
    for name in names:
        _switch(client, name, namespace, stopped=True)


@app.command()
def start(
    names: Names,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = None,
) -> None:
    """Start stopped notebooks, each with a whole new idle period.

    Example: ballast notebooks start training -n team-a
    """
    from webhook.kube.client import connect

    client = connect(kubeconfig, context)
    for name in names:
        _switch(client, name, namespace, stopped=False)


def span(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def _switch(client: "Client", target: str, namespace: str | None, stopped: bool) -> None:
    from webhook.culling import changes
    from webhook.culling.inventory import NOTEBOOKS
    from webhook.culling.notebook import NotebookObject, Ref, notebook_of
    from webhook.culling.reasons import Rule
    from webhook.kube.client import Conflict, NotFound

    prefix, _, name = target.rpartition("/")
    ref = Ref(prefix or namespace or client.namespace, name)
    if not name or "/" in prefix:
        raise BallastError(f"{target!r} is not a notebook; write NAME or NAMESPACE/NAME")
    for _attempt in range(_ATTEMPTS):
        try:
            notebook = notebook_of(client.get(NOTEBOOKS, name, ref.namespace, into=NotebookObject))
            if notebook.stopped == stopped:
                print(f"{ref} is already {'stopped' if stopped else 'running'}")
                return
            now = time.time()
            patch = changes.start(now)
            if stopped:
                patch = changes.stop(Rule.REQUESTED, "by `ballast notebooks stop`", now)
            metadata = {"resourceVersion": notebook.version, "annotations": patch}
            client.patch(NOTEBOOKS, name, {"metadata": metadata}, ref.namespace)
        except NotFound:
            raise BallastError(f"there is no notebook {ref}; see `ballast notebooks -A`") from None
        except Conflict:
            continue
        print(f"{ref} {'stopped' if stopped else 'started'}")
        return
    raise BallastError(f"{ref} keeps changing; try again")
