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
            metavar="HOST:PORT", help="Plain HTTP: /healthz, /readyz, /metrics. Not with --once."
        ),
    ] = ":8081",
    once: Annotated[
        bool, typer.Option("--once", help="Check every notebook, print the verdicts, and exit.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Change no notebook. Works without ENABLE_CULLING.")
    ] = False,
    notebook_url: Annotated[
        str | None,
        typer.Option(
            metavar="TEMPLATE",
            help="A notebook's base URL, with {namespace} and {name}. Without it: its Service.",
        ),
    ] = None,
    workspace_url: Annotated[
        str | None,
        typer.Option(metavar="TEMPLATE", help="The same for Workspaces, if theirs differs."),
    ] = None,
    jupyterhub_url: JupyterHubUrl = None,
    kubeflow: Annotated[
        bool,
        typer.Option("--kubeflow", help="Beside a hub, cull Notebooks and Workspaces too."),
    ] = False,
    state_file: StateFile = None,
    istio_rule: Annotated[
        str | None,
        typer.Option(
            metavar="JSON",
            help="Keep an Istio ALLOW policy with this rule in each Kubeflow profile's namespace, "
            "even in a dry run. Not with --once.",
        ),
    ] = None,
    leader_elect: Annotated[
        bool, typer.Option("--leader-elect", help="Act only while holding a Lease.")
    ] = False,
    namespace: Annotated[
        str,
        typer.Option(
            metavar="NS", help="Where the Lease and a hub's clocks are. All namespaces are culled."
        ),
    ] = "ballast-system",
    name: Name = DEFAULT_NAME,
    output: Output = Format.TABLE,
) -> None:
    """Warn of, then stop, the Notebooks, Workspaces and JupyterHub servers that nobody uses.

    Settings are environment variables, named as in Kubeflow: ENABLE_CULLING (false),
    CULL_IDLE_TIME or IDLE_TIME (1440), IDLENESS_CHECK_PERIOD or CULLING_CHECK_PERIOD (1) and
    CLUSTER_DOMAIN. Times are minutes, or durations such as 90s and 2h. docs/culling.md has all.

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
