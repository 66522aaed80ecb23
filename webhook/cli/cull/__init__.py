"""`ballast cull`: stop idle notebooks, once or for ever."""

from typing import Annotated

import typer

from webhook.api.names import DEFAULT_NAME, Names
from webhook.cli.options import Context, JupyterHubUrl, Kubeconfig, Name, StateFile
from webhook.cli.output import Format, Output, progress


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    ops_listen: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT",
            help="The address on which to serve /healthz, /readyz and /metrics, over plain "
            "HTTP. With --once, nothing is served.",
        ),
    ] = ":8081",
    once: Annotated[
        bool, typer.Option("--once", help="Check every notebook, print the verdicts, and exit.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Report what the culler would do, and change no notebook. This works without "
            "ENABLE_CULLING.",
        ),
    ] = False,
    notebook_url: Annotated[
        str | None,
        typer.Option(
            metavar="TEMPLATE",
            help="The URL at which to reach a notebook, with {namespace} and {name} in it. By "
            "default, the culler uses the notebook's Service.",
        ),
    ] = None,
    workspace_url: Annotated[
        str | None,
        typer.Option(
            metavar="TEMPLATE",
            help="Like --notebook-url, but for Workspaces, if their URLs differ.",
        ),
    ] = None,
    jupyterhub_url: JupyterHubUrl = None,
    kubeflow: Annotated[
        bool,
        typer.Option(
            "--kubeflow",
            help="With --jupyterhub-url, cull Kubeflow's Notebooks and Workspaces too.",
        ),
    ] = False,
    state_file: StateFile = None,
    istio_rule: Annotated[
        str | None,
        typer.Option(
            metavar="JSON",
            help="Maintain an Istio AuthorizationPolicy with this rule in the namespace of each "
            "Kubeflow Profile. The culler does so even in a dry run, but not with --once.",
        ),
    ] = None,
    leader_elect: Annotated[
        bool,
        typer.Option(
            "--leader-elect",
            help="Run as one of several replicas. Only the replica that holds the Lease acts.",
        ),
    ] = False,
    namespace: Annotated[
        str,
        typer.Option(
            metavar="NS",
            help="The namespace of the culler's Lease, and of the ConfigMap that stores a hub's "
            "idle times. The culler still culls notebooks in every namespace.",
        ),
    ] = "ballast-system",
    name: Name = DEFAULT_NAME,
    output: Output = Format.TABLE,
) -> None:
    """Stop the Notebooks, Workspaces and JupyterHub servers that nobody uses, after a warning.

    Settings are environment variables, named as in Kubeflow: ENABLE_CULLING (false),
    CULL_IDLE_TIME or IDLE_TIME (1440), IDLENESS_CHECK_PERIOD or CULLING_CHECK_PERIOD (1) and
    CLUSTER_DOMAIN. A time is a number of minutes, or a duration such as 90s or 2h. docs/culling.md
    lists every setting.

    Example: CULL_IDLE_TIME=8h ballast cull --once --dry-run
    """
    from webhook.cli.cull import run
    from webhook.cli.cull.targets import CullOptions

    options = CullOptions(
        kubeconfig,
        context,
        notebook_url,
        workspace_url,
        jupyterhub_url,
        kubeflow,
        state_file,
        dry_run,
        # A dry run writes no Lease either, and must not take it from the culler that does the work.
        leader_elect and not dry_run,
        namespace,
        Names(name),
    )
    if once:
        if istio_rule:
            progress("warning: --istio-rule has no effect with --once")
        run.once(options, output)
    else:
        run.forever(options, ops_listen, istio_rule)
